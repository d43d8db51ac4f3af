"""Train on digits that are only moved, and score on turned, sheared and scaled ones.

Axes: B images, H rows, W columns, C channels.
"""

import functools
import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from numpy.random import RandomState

import capsnet
from capsnet_support.arrays import Array, random_state
from capsnet_support.checkpoint.read import read_run
from capsnet_support.checkpoint.write import save_weights
from capsnet_support.data.augment import resample
from capsnet_support.data.dataset import Dataset, Split
from capsnet_support.settings import Settings
from capsnet_tools.bench.contenders import Contender
from capsnet_tools.bench.results import Results, Row, percent, sampling_error
from capsnet_tools.experiments.canvas import canvas_settings, framed, on_canvas

DEFAULT_DATA, DEFAULT_PRESETS, DEFAULT_MINUTES, PROTOCOL = "mnist", ["deep"], 15.0, 2
MARGIN = 6  # 28×28 becomes 40×40, and a training image moves by up to this much each way
MOST_DEGREES, MOST_SHEAR, SCALES = 20, 0.2, (0.8, 1.25)
ANGLE_BANDS = (0, 5, 10, 15, 20)
SCALE_BANDS = (0.8, 0.9, 1.0, 1.1, 1.25)
PLAIN, TRANSFORMED = "Plain, %", "Transformed, %"
PUBLISHED_STOPPED: list[Row] = [
    {"Network": "The paper, on affNIST: capsules", PLAIN: 99.23, TRANSFORMED: 79},
    {"Network": "The paper, on affNIST: its CNN", PLAIN: 99.22, TRANSFORMED: 66},
]
PUBLISHED_FINAL: list[Row] = [
    {"Network": "Aff-CapsNets, another network, on affNIST", TRANSFORMED: 93.21}
]


@dataclass(frozen=True)
class Transforms:
    """Turn anticlockwise, then shear by adding a fraction of x to y, then scale each axis."""

    scales: Array  # B,2: down and across
    shears: Array  # B
    degrees: Array  # B

    @classmethod
    def random(cls, count: int, rng: RandomState) -> "Transforms":
        return cls(
            rng.uniform(*SCALES, (count, 2)),
            rng.uniform(-MOST_SHEAR, MOST_SHEAR, count),
            rng.uniform(-MOST_DEGREES, MOST_DEGREES, count),
        )

    def apply(self, images: Array) -> Array:
        angles, shears = np.radians(self.degrees)[:, None, None], self.shears[:, None, None]
        scale_y, scale_x = self.scales.T[..., None, None]

        def undo(y: Array, x: Array) -> tuple[Array, Array]:
            y, x = y / scale_y, x / scale_x
            y = y - shears * x
            return np.cos(angles) * y + np.sin(angles) * x, np.cos(angles) * x - np.sin(angles) * y

        return resample(images, [undo])


def placed(images: Array, size: tuple[int, ...], rng: RandomState) -> Array:
    """Put each image's ink at any whole place where it fits on a canvas of `size`."""
    height, width, _ = size
    canvases = np.zeros((len(images), *size), images.dtype)
    for image, canvas in zip(images, canvases, strict=True):
        rows, columns = np.nonzero(image.any(axis=-1))
        if len(rows):
            ink = image[rows.min() : rows.max() + 1, columns.min() : columns.max() + 1]
            ink = ink[:height, :width]  # a picture that filled its frame may have outgrown it
            top = rng.randint(height - ink.shape[0] + 1)
            left = rng.randint(width - ink.shape[1] + 1)
            canvas[top : top + ink.shape[0], left : left + ink.shape[1]] = ink
    return canvases


def moved(split: Split) -> Split:
    """Each framed image at one of the 169 places that training uses."""
    moves = random_state("moves").randint(-MARGIN, MARGIN + 1, (len(split), 2))
    pixels = [  # only the black margin rolls round the edge
        np.roll(image, move, axis=(0, 1)) for image, move in zip(split.pixels, moves, strict=True)
    ]
    return Split(np.stack(pixels), split.labels)


def transformed(split: Split) -> tuple[Split, Transforms]:
    """One transform of each digit, the same for every network and seed."""
    rng, size = random_state("transforms"), split.pixels.shape[1:]
    transforms, pixels = Transforms.random(len(split), rng), []
    for start in range(0, len(split), 500):
        rows = slice(start, start + 500)
        some = Transforms(*(values[rows] for values in vars(transforms).values()))
        roomy = framed(split[rows], MARGIN).images  # so that no ink is lost before it is placed
        pixels.append(placed(np.rint(255 * some.apply(roomy)).astype(np.uint8), size, rng))
    return Split(np.concatenate(pixels), split.labels), transforms


def keep_each_epoch(network: capsnet.Network, split: Split, *, folder: Path) -> dict[str, float]:
    """Which epoch to stop at is known only once the other network has trained too."""
    save_weights(network.session, folder / f"epoch-{len(network.run.history) + 1}", network.run)
    return {}


def arrange(data: Dataset) -> Dataset:
    data = on_canvas(data, MARGIN)
    return replace(data, validation=moved(data.validation))


def contenders(presets: list[str], data: Dataset, seed: int, folder: Path) -> list[Contender]:
    def only_moved(preset: str) -> Settings:
        return replace(canvas_settings(preset, data, seed), shift=MARGIN, fill="black")

    first, *others = (
        Contender(preset, "capsules", folder / preset, only_moved(preset)) for preset in presets
    )

    def with_each_epoch(contender: Contender) -> Contender:
        validation = functools.partial(keep_each_epoch, folder=contender.folder)
        return replace(contender, parts=replace(contender.parts, validation=validation))

    baseline = first.baseline(folder / f"{first.preset}-control")
    return [with_each_epoch(first), with_each_epoch(baseline), *others]


def epochs_at_equal_accuracy(accuracies: list[Array]) -> list[int]:
    """Each network's epoch that comes nearest to the weakest network's best validation accuracy."""
    level = min(each.max() for each in accuracies)
    return [int(abs(each - level).argmin()) + 1 for each in accuracies]


def are_right(network: capsnet.Network, split: Split) -> Array:
    _, lengths = network.score(split)
    return np.asarray(lengths.argmax(axis=1) == split.labels)


def scores(plain: Array, warped: Array) -> Row:
    return {
        PLAIN: percent(plain),
        TRANSFORMED: percent(warped),
        "Its sampling error": sampling_error(warped),
    }


def by_band(outcomes: Mapping[str, Array], values: Array, edges: tuple[float, ...]) -> list[Row]:
    bands = {
        f"{low:g} to {high:g}": (low <= values) & (values < high)
        for low, high in itertools.pairwise(edges)
    }
    return [
        {"Network": label} | {band: percent(right[rows]) for band, rows in bands.items()}
        for label, right in outcomes.items()
    ]


def results(networks: list[Contender], data: Dataset) -> Results:
    from capsnet_tools import figures

    plain, (warped, transforms) = moved(data.test), transformed(data.test)
    final, stopped, outcomes = [], [], {}
    for contender in networks:
        with contender.open() as network:
            outcomes[contender.label] = are_right(network, warped)
            row = scores(are_right(network, plain), outcomes[contender.label])
        final.append({"Network": contender.label} | row | contender.effort())

    compared = networks[:2]  # the first preset and its baseline
    histories = [read_run(contender.folder).history for contender in compared]
    accuracies = [np.array([row["val_accuracy"] for row in history]) for history in histories]
    for contender, epoch in zip(compared, epochs_at_equal_accuracy(accuracies), strict=True):
        with contender.open(f"epoch-{epoch}") as network:
            row = scores(are_right(network, plain), are_right(network, warped))
            stopped.append({"Network": contender.label} | row | {"Steps": network.run.step})

    by_angle = by_band(outcomes, abs(transforms.degrees), ANGLE_BANDS)
    by_scale = by_band(outcomes, transforms.scales.mean(axis=1), SCALE_BANDS)
    tables = {
        f"Accuracy on {len(plain):,} test digits, trained to the end": final + PUBLISHED_FINAL,
        "Stopped at equal plain accuracy on validation": stopped + PUBLISHED_STOPPED,
        "Accuracy, %, by degrees turned either way": by_angle,
        "Accuracy, %, by the mean scale of the two axes": by_scale,
    }
    shown = slice(None, None, len(plain) // 10 + 1)
    examples = np.stack([plain[shown].images, warped[shown].images])
    drawn = {
        "examples": figures.grid(examples, ["plain", "transformed"], [""] * examples.shape[1], 0.8),
        "by-angle": figures.lines(by_angle, "degrees turned", "accuracy, %"),
        "by-scale": figures.lines(by_scale, "scale", "accuracy, %"),
    }
    return Results(tables, drawn)
