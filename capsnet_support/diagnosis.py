"""Notice a network that does not learn, and say why and what to do."""

import math
from pathlib import Path

import numpy as np

from capsnet_support.basics import Array
from capsnet_support.data import IN_MEMORY
from capsnet_support.messages import command
from capsnet_support.runs import Run
from capsnet_support.scores import balanced_accuracy

SATURATED = 0.8  # even an image's shortest capsule is this long
FLAT = 0.01  # its longest and its shortest differ by less


def is_at_chance(lengths: Array, labels: Array) -> bool:
    """By balanced accuracy, so that always naming the largest class counts as chance."""
    counts = np.unique(labels, return_counts=True)[1]
    chance = 1 / len(counts)
    standard_error = math.sqrt(chance * (1 - chance) * (1 / counts).sum()) / len(counts)
    luck = min(2 * standard_error, 0.1)
    return len(counts) > 1 and balanced_accuracy(lengths, labels) <= chance + luck


def trouble(lengths: Array, labels: Array, stem: str, is_last: bool = False) -> str | None:
    """What is wrong with the validation images' capsule lengths, [images, classes], if anything."""
    at_chance = is_at_chance(lengths, labels)
    is_saturated = lengths.min(axis=1).mean() > SATURATED
    # The deep stem's lengths can be all short or all long at first, while it learns well.
    if stem == "deep" and not at_chance and not (is_last and is_saturated):
        return None
    state = "validation is at chance, and " if at_chance else ""
    if is_saturated:
        return f"{state}the capsules are saturated: all are near length 1, where no gradient passes"
    if np.ptp(lengths, axis=1).mean() < FLAT:
        return f"{state}the lengths are flat: every capsule is about {lengths.mean():.2f} long"
    if not at_chance:
        return None
    if len(np.unique(lengths.argmax(axis=1))) == 1:
        return f"{state}every image gets the same class"
    return f"{state}the lengths do not follow the labels"


def advice(run: Run, folder: Path) -> str:
    lower_rate = f"--learning-rate {run.settings.learning_rate / 10:g}"
    if run.settings.stem == "deep":
        return f"If it stays so, check that the labels fit the images, or try {lower_rate}"
    wider = " or --w-stddev 0.1" if run.settings.w_stddev < 0.1 else ""
    beside = f"{folder.absolute()}-deep"
    deep = command("train", "--preset", "deep", "--data", run.data, "--checkpoint", beside)
    if run.data == IN_MEMORY:
        deep = 'capsnet.fit(data, "deep", checkpoint=...)'
    return f"The article's layers may learn with {lower_rate}{wider}; better, run: {deep}"


def warning(run: Run, folder: Path, found: str) -> str:
    epochs = len(run.history)
    return (
        f"Warning: the network is not learning after {epochs} epoch{'s' * (epochs > 1)}: {found}. "
        + advice(run, folder)
    )
