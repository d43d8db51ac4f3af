"""The report's figures. Each takes arrays and returns a matplotlib Figure."""

import textwrap
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from capsnet_support.arrays import Array

STYLE = {"text.parse_math": False, "font.size": 9}  # a $ in a class's name is a dollar


def short(name: str) -> str:
    """The whole name, in short lines."""
    return "\n".join(textwrap.wrap(name, 16))


def drawable_names(names: list[str]) -> list[str]:
    """The names, or numbers if any is too long for a figure, or has letters that the font lacks."""
    font = font_manager.get_font(font_manager.findfont(font_manager.FontProperties()))
    letters = {ord(letter) for name in names for letter in name}
    # The font has Hebrew and Arabic, but they would be set backwards.
    is_drawn = letters <= font.get_charmap().keys() and not letters & {*range(0x590, 0x900)}
    is_distinct = len({short(name) for name in names}) == len(names)
    if is_drawn and is_distinct and max(map(len, names)) <= 32:
        return names
    return [f"#{number}" for number in range(1, len(names) + 1)]


def show(axes: Axes, image: Array) -> None:
    """Draw [height, width, channels] with 0 black and 1 white, whatever its own range."""
    shown = image if image.shape[-1] == 3 else image.mean(axis=-1)
    axes.imshow(shown.clip(0, 1), cmap="gray", vmin=0, vmax=1)
    axes.set(xticks=[], yticks=[])


def curves(history: list[dict[str, float]]) -> Figure:
    figure = Figure((9, 3.2), layout="constrained")
    losses, accuracy = figure.subplots(1, 2)
    epochs = [row["epoch"] for row in history]
    for key, label in (("train_loss", "training"), ("val_loss", "validation")):
        losses.plot(epochs, [row[key] for row in history], "o-", label=label)
    accuracy.plot(epochs, [100 * row["val_accuracy"] for row in history], "o-", color="C1")
    losses.legend()
    for axes, label in ((losses, "loss"), (accuracy, "validation accuracy, %")):
        axes.set(xlabel="epoch", ylabel=label)
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.grid(alpha=0.3)
    return figure


def confusion(counts: Array, names: list[str]) -> Figure:
    figure = Figure((6.5, 6), layout="constrained")
    axes = figure.subplots()
    shades = np.log1p(counts)  # so that the few mistakes show beside the diagonal
    axes.imshow(shades, cmap="Blues")
    axes.set(xlabel="predicted", ylabel="label")
    if len(names) <= 30:
        labels = [short(name) for name in names]
        axes.set_xticks(range(len(names)), labels, rotation=90 * (max(map(len, labels)) > 3))
        axes.set_yticks(range(len(names)), labels)
        for row, column in np.argwhere(counts):
            colour = "white" if shades[row, column] > 0.6 * shades.max() else "black"
            axes.text(column, row, counts[row, column], ha="center", va="center", color=colour)
    return figure


def gallery(images: Array, captions: list[str], columns: int = 8) -> Figure:
    rows = -(-len(images) // columns)
    figure = Figure((1.15 * columns, 1.5 * rows), layout="constrained")
    for place, (image, caption) in enumerate(zip(images, captions, strict=True), 1):
        axes = figure.add_subplot(rows, columns, place)
        show(axes, image)
        axes.set_title(caption, fontsize=8)
    return figure


def grid(images: Array, row_names: list[str], column_names: list[str], cell: float) -> Figure:
    """Draw [rows, columns, height, width, channels] as one mosaic with named rows and columns."""
    rows, columns, height, width, channels = images.shape
    figure = Figure(
        (cell * columns + 1.2, cell * rows * height / width + 0.7), layout="constrained"
    )
    axes = figure.subplots()
    show(axes, images.swapaxes(1, 2).reshape(rows * height, columns * width, channels))
    axes.set_xticks((np.arange(columns) + 0.5) * width, [short(name) for name in column_names])
    axes.set_yticks((np.arange(rows) + 0.5) * height, row_names)
    if max(map(len, column_names)) > 5:
        axes.tick_params(axis="x", labelrotation=45)
    return figure


def couplings(image: Array, rounds: list[Array], names: list[str]) -> Figure:
    """Draw each round's [rows, columns, classes] of couplings, a map for each class."""
    figure = Figure((len(names) + 2.6, 1.05 * len(rounds) + 0.6), layout="constrained")
    cells = figure.add_gridspec(len(rounds), len(names) + 1)
    show(figure.add_subplot(cells[:, 0]), image)
    low, high = np.min(rounds) - 1e-6, np.max(rounds) + 1e-6
    for row, maps in enumerate(rounds):
        for column, name in enumerate(names):
            axes = figure.add_subplot(cells[row, column + 1], xticks=[], yticks=[])
            drawn = axes.imshow(maps[..., column], vmin=low, vmax=high)
            axes.set_title(short(name) if row == 0 else "", fontsize=8)
            axes.set_ylabel(f"round {row + 1}" if column == 0 else "")
    figure.colorbar(drawn, ax=figure.axes, label="coupling")
    return figure


def lines(rows: list[dict[str, Any]], across: str, up: str) -> Figure:
    """A line for each row of a table, whose first column names it."""
    figure = Figure((5.5, 3.2), layout="constrained")
    axes = figure.subplots()
    for row in rows:
        name, *values = row.values()
        axes.plot(list(row)[1:], np.array(values, float), "o-", label=name)
    axes.set(xlabel=across, ylabel=up)
    axes.grid(alpha=0.3)
    axes.legend()
    return figure
