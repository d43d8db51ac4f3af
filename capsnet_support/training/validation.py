"""The validation's batches and scores, and whether they are those of a run at chance."""

import math
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.data.dataset import Split
from capsnet_support.data.loading import IN_MEMORY
from capsnet_support.devices.one_device import Feed
from capsnet_support.messages import command
from capsnet_support.run import Run
from capsnet_support.scoring.metrics import balanced_accuracy
from capsnet_support.scoring.network import LOSSES, Network, mean_scores
from capsnet_support.training.auto_settings import is_unbalanced

SATURATED = 0.8  # even an image's shortest capsule is this long
FLAT = 0.01  # its longest and its shortest differ by less


def validation_feeds(network: Network, validation: Split) -> Iterator[Feed]:
    """A loss is a mean over its batch, so to tell the classes apart, each batch has only one."""
    if not network.run.validates_by_class:
        yield from network.feeds(validation)
        return
    for label in np.unique(validation.labels):
        yield from network.feeds(validation[validation.labels == label])


def validation_scores(
    batches: list[dict[str, Any]], by_class: bool
) -> tuple[dict[str, float], Array, Array]:
    """From each batch's SCORES and `y` to the mean scores, the capsules' lengths and the labels."""
    scores, lengths = mean_scores(batches)
    labels = np.concatenate([batch["y"] for batch in batches])
    if by_class:
        batches_of = defaultdict(list)
        for batch in batches:
            batches_of[batch["y"][0]].append(batch)
        means = [mean_scores(own)[0] for own in batches_of.values()]
        scores |= {name: float(np.mean([each[name] for each in means])) for name in LOSSES}
        scores["balanced_accuracy"] = balanced_accuracy(lengths, labels)
    return scores, lengths, labels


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
