"""Train on digits that are only moved, and score on turned, sheared and scaled ones.

Axes: B images, H rows, W columns, C channels.
"""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from numpy.random import RandomState

from capsnet_support.arrays import Array, random_state
from capsnet_support.checkpoint.read import read_run
from capsnet_support.data.batches import resample
from capsnet_support.data.dataset import Dataset, Split
from capsnet_tools.compare.contenders import Contender
from capsnet_tools.compare.results import Results, Row, percent
from capsnet_tools.compare.scores import Scores, Tested
from capsnet_tools.compare.task import NO_AUGMENTATION, CanvasTask, framed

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
        low, high = np.log(SCALES)  # evenly in the logarithm, so that as many shrink as grow
        return cls(
            np.exp(rng.uniform(low, high, (count, 2))),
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


def epochs_at_equal_accuracy(accuracies: list[Array]) -> list[int]:
    """Each network's epoch that comes nearest to the weakest network's best validation accuracy."""
    level = min(each.max() for each in accuracies)
    return [int(abs(each - level).argmin()) + 1 for each in accuracies]


def accuracies_of(run: Contender, splits: list[Split], inner: str = "") -> list[float]:
    """In %, of the best weights or of a checkpoint inside the run. The last value is its step."""
    with run.open(inner) as network:
        right = [network.score(split)[1].argmax(axis=1) == split.labels for split in splits]
        return [*(100 * float(each.mean()) for each in right), network.run.step]


def stopped_rows(runs: dict[str, list[Contender]], plain: Split, warped: Split) -> list[Row]:
    """The networks of each seed are stopped together, and the table has the seeds' means."""
    runs = {label: each for label, each in runs.items() if each[0].keeps_epochs}
    found: dict[str, list[list[float]]] = {label: [] for label in runs}
    for of_one_seed in zip(*runs.values(), strict=True):
        histories = [read_run(run.folder).history for run in of_one_seed]
        accuracies = [np.array([row["val_accuracy"] for row in each]) for each in histories]
        for run, epoch in zip(of_one_seed, epochs_at_equal_accuracy(accuracies), strict=True):
            found[run.kind].append(accuracies_of(run, [plain, warped], f"epoch-{epoch}"))
    means = {label: np.mean(by_seed, axis=0).tolist() for label, by_seed in found.items()}
    return [
        {"Network": label, PLAIN: on_plain, TRANSFORMED: on_warped, "Steps": round(steps)}
        for label, (on_plain, on_warped, steps) in means.items()
    ]


def by_band(outcomes: Mapping[str, Array], values: Array, edges: tuple[float, ...]) -> list[Row]:
    bands = {
        f"{low:g} to {high:g}": (low <= values) & (values < high)
        for low, high in itertools.pairwise(edges)
    }
    return [
        {"Network": label} | {band: percent(right[:, rows]) for band, rows in bands.items()}
        for label, right in outcomes.items()
    ]


class Affine(CanvasTask):
    name, margin = "affine", MARGIN
    fixed_settings: ClassVar = NO_AUGMENTATION | {"shift": MARGIN, "fill": "black"}

    def arranged(self, data: Dataset) -> Dataset:
        data = super().arranged(data)
        return replace(data, validation=moved(data.validation))

    def tested(self, test: Split, is_seen: Array) -> Tested:
        warped, _ = transformed(test)
        return super().tested(warped, is_seen)

    def contender(self, network: Contender, data: Dataset) -> Contender:
        """Which epoch to stop at is known only once the other networks have trained too."""
        self.refuse_parts(network, "batches", "validation")
        return replace(network, keeps_epochs=True)

    def results(
        self, runs: dict[str, list[Contender]], scores: dict[str, Scores], test: Split
    ) -> Results:
        from capsnet_tools import figures

        rows = next(iter(scores.values())).tests[0].counted
        warped, transforms = transformed(test)
        plain, warped = moved(test)[rows], warped[rows]
        right = {label: ~each.wrong()[0] for label, each in scores.items()}  # each seeds,B
        final: list[Row] = []
        for label, each in scores.items():
            on_plain = float(np.mean([accuracies_of(run, [plain])[0] for run in runs[label]]))
            row = {"Network": label, PLAIN: on_plain, TRANSFORMED: percent(right[label])}
            final.append(row | each.effort())

        stopped = stopped_rows(runs, plain, warped)
        by_angle = by_band(right, abs(transforms.degrees[rows]), ANGLE_BANDS)
        by_scale = by_band(right, transforms.scales[rows].mean(axis=1), SCALE_BANDS)
        tables = {
            "Accuracy, trained to the end": final + PUBLISHED_FINAL,
            "Stopped at equal plain accuracy on validation": stopped + PUBLISHED_STOPPED,
            "Accuracy, %, by degrees turned either way": by_angle,
            "Accuracy, %, by the mean scale of the two axes": by_scale,
        }
        shown = slice(None, None, len(plain) // 10 + 1)
        examples = np.stack([plain[shown].images, warped[shown].images])
        columns = [""] * examples.shape[1]
        drawn = {
            "examples": figures.grid(examples, ["plain", "transformed"], columns, 0.8),
            "by-angle": figures.lines(by_angle, "degrees turned", "accuracy, %"),
            "by-scale": figures.lines(by_scale, "scale", "accuracy, %"),
        }
        return Results(tables, drawn)
