"""Notice a run that has ended at chance, and say why and what to do."""

import math
from pathlib import Path

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.checkpoint.record import Run
from capsnet_support.data.loading import IN_MEMORY
from capsnet_support.messages import command
from capsnet_support.scoring.metrics import balanced_accuracy
from capsnet_support.training.auto_settings import is_unbalanced

SATURATED = 0.8  # even an image's shortest capsule is this long
FLAT = 0.01  # its longest and its shortest differ by less


def is_at_chance(lengths: Array, labels: Array) -> bool:
    """By balanced accuracy, so that always naming the largest class counts as chance."""
    counts = np.unique(labels, return_counts=True)[1]
    chance = 1 / len(counts)
    standard_error = math.sqrt(chance * (1 - chance) * (1 / counts).sum()) / len(counts)
    luck = min(2 * standard_error, 0.1)
    return len(counts) > 1 and balanced_accuracy(lengths, labels) <= chance + luck


def why_at_chance(lengths: Array, labels: Array, class_names: list[str]) -> str:
    """The cause, from the validation images' capsule lengths. Empty if the network has learned."""
    if not is_at_chance(lengths, labels):
        return ""
    causes, answers = [], np.unique(lengths.argmax(axis=1))
    if len(answers) == 1:
        causes.append(f"every answer is the same class, {class_names[answers[0]]}")
    if lengths.min(axis=1).mean() > SATURATED:
        causes.append("the capsules are saturated near length 1, where no gradient passes")
    elif np.ptp(lengths, axis=1).mean() < FLAT:
        causes.append(f"the lengths are flat, with every capsule about {lengths.mean():.2f} long")
    return ", and ".join(causes) or "the lengths do not follow the labels, which may be wrong"


def advice_at_chance(run: Run, train_labels: Array, folder: Path) -> str:
    if is_unbalanced(train_labels) and not run.settings.balance:
        return "The classes differ in size, so try a new run with --balance"
    lower_rate = f"--learning-rate {run.settings.learning_rate / 10:g}"
    if run.settings.stem != "article":
        return f"Try a new run with more --epochs, or with {lower_rate}"
    wider = " or --w-stddev 0.1" if run.settings.w_stddev < 0.1 else ""
    beside = f"{folder.absolute()}-deep"
    deep = command("train", "--preset", "deep", "--data", run.data, "--checkpoint", beside)
    if run.data == IN_MEMORY:
        deep = 'capsnet.fit(data, "deep", checkpoint=...)'
    return f"The article's layers may learn with {lower_rate}{wider}; better, run: {deep}"
