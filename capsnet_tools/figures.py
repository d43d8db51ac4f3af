"""The figures of the report, the experiments and the notebook, from arrays."""

import textwrap
from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from capsnet_support.arrays import Array
from capsnet_support.messages import printable
from capsnet_tools.routing_trace import Round, strongest_by_place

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
    is_drawn = is_drawn and all(name == printable(name) for name in names)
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
    for axes, score, factor in ((losses, "loss", 1), (accuracy, "accuracy", 100)):
        for colour, (split, label) in enumerate((("train", "training"), ("val", "validation"))):
            if rows := [row for row in history if f"{split}_{score}" in row]:
                values = [factor * row[f"{split}_{score}"] for row in rows]
                axes.plot([row["epoch"] for row in rows], values, f"o-C{colour}", label=label)
        axes.legend()
        axes.set(xlabel="epoch", ylabel=score if factor == 1 else f"{score}, %")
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


def occlusion(images: Array, maps: list[Array], captions: list[str]) -> Figure:
    """Each image, above its map laid over it in grey."""
    figure = Figure((1.5 * len(images), 3.8), layout="constrained")
    columns = figure.subplots(2, len(images), squeeze=False).T
    for (above, below), image, drops, caption in zip(columns, images, maps, captions, strict=True):
        show(above, image)
        above.set_title(caption, fontsize=8)
        show(below, image.mean(axis=-1, keepdims=True))
        limit = max(abs(drops).max(), 1e-6)
        below.imshow(drops, cmap="RdBu_r", vmin=-limit, vmax=limit, alpha=0.65)
        below.set_xlabel(f"±{limit:.2g}")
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


def routing(
    image: Array, rounds: list[Round], grid: Sequence[int], names: list[str], trained: int
) -> Figure:
    """Where the winning class draws its strongest couplings from, and how the lengths grow."""
    winner = int(rounds[trained - 1].lengths.argmax())
    shown = sorted({1, 2, 3, 5, len(rounds)} & {*range(1, len(rounds) + 1)})
    figure = Figure((9, 4.8), layout="constrained")
    halves = figure.add_gridspec(2, 1, height_ratios=(2, 3))
    above, below = figure.add_subfigure(halves[0]), figure.add_subfigure(halves[1])
    first, *cells = above.subplots(1, len(shown) + 1)
    show(first, image)
    for number, axes in zip(shown, cells, strict=True):
        places = strongest_by_place(rounds[number - 1].couplings[:, winner], grid)
        drawn = axes.imshow(places, cmap="Purples", vmin=0, vmax=1)
        axes.set(title=f"round {number}", xticks=[], yticks=[])
    above.colorbar(
        drawn, ax=cells, label=f"strongest coupling\nto {short(names[winner])}", shrink=0.8
    )

    lengths, spread = below.subplots(1, 2)
    numbers, by_class = range(1, len(rounds) + 1), np.array([each.lengths for each in rounds]).T
    for place, label in enumerate(np.argsort(-by_class[:, trained - 1])[:4]):
        lengths.plot(numbers, by_class[label], "o-", color=f"C{place}", label=short(names[label]))
    for percent, label in ((100, "largest"), (99, "99th percentile"), (50, "median")):
        spread.plot(
            numbers, [np.percentile(each.couplings, percent) for each in rounds], "o-", label=label
        )
    for axes, label in ((lengths, "length of the class capsule"), (spread, "coupling")):
        axes.axvline(trained, color="grey", linestyle=":")
        axes.set(xlabel=f"round (trained with {trained})", ylabel=label, ylim=(-0.03, 1.03))
        axes.xaxis.set_major_locator(MaxNLocator(integer=True))
        axes.legend(fontsize=8)
    return figure


def heatmaps(arrays: dict[str, Array], columns: int = 8) -> Figure:
    """Named matrices on one scale: blue to red about zero if any value is negative."""
    rows, limit = -(-len(arrays) // columns), max(abs(each).max() for each in arrays.values())
    is_signed = min(each.min() for each in arrays.values()) < 0
    figure = Figure((9, 1.2 * rows * max(1, 4 / columns) + 0.5), layout="constrained")
    for place, (name, values) in enumerate(arrays.items(), 1):
        axes = figure.add_subplot(rows, columns, place, title=name, xticks=[], yticks=[])
        colours = "RdBu_r" if is_signed else "Blues"
        drawn = axes.imshow(values, cmap=colours, vmin=-limit * is_signed, vmax=limit)
    figure.colorbar(drawn, ax=figure.axes, shrink=0.8)
    return figure


def bars(values: Array, names: list[str], label: str) -> Figure:
    figure = Figure((5.5, 2.2), layout="constrained")
    axes = figure.subplots()
    axes.bar([short(name) for name in names], values)
    axes.set(xlabel="class", ylabel=label)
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


def comparison(errors: dict[str, Array], intervals: dict[str, list[float]], unit: str) -> Figure:
    """The error of each seed or fold, beside the interval of each difference from the first."""
    labels = list(errors)
    figure = Figure((9, 0.35 * len(labels) + 1), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    for row, label in enumerate(labels):
        left.plot(errors[label], [row] * len(errors[label]), "o", color="C0", alpha=0.6)
        if label in intervals:
            low, high = intervals[label]
            right.errorbar((low + high) / 2, row, xerr=(high - low) / 2, fmt="oC1", capsize=3)
    names = drawable_names(labels)
    left.set_yticks(range(len(labels)), names)
    left.set(xlabel=f"test error of each {unit}, %", ylim=(len(labels) - 0.5, -0.5))
    right.axvline(0, color="grey", linestyle=":")
    right.set(xlabel=f"difference from {names[0]}, points, with its 95% interval")
    for axes in (left, right):
        axes.grid(alpha=0.3)
    return figure
