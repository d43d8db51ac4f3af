"""The validation's scores, and whether they are those of a run at chance."""

import math
from collections.abc import Callable

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.attaching.check import LOSSES
from capsnet_support.data.dataset import Split
from capsnet_support.scoring.metrics import balanced_accuracy
from capsnet_support.scoring.network import Network

SATURATED = 0.8  # even an image's shortest capsule is this long


def validation_scores(
    network: Network, split: Split, between_batches: Callable[[], None] = lambda: None
) -> tuple[dict[str, float], Array]:
    """As `network.score`. With --balance, a large class cannot drown a small one."""
    if not network.run.validates_by_class:
        return network.score(split, between_batches)
    lengths, by_class = np.zeros((len(split), len(network.run.class_names))), []
    for label in np.unique(split.labels):  # a loss is a mean over its batch, so each has one class
        rows = split.labels == label
        own, lengths[rows] = network.score(split[rows], between_batches)
        by_class.append(own)
    scores = {name: float(np.mean([each[name] for each in by_class])) for name in LOSSES}
    scores["accuracy"] = float(np.mean(lengths.argmax(axis=1) == split.labels))
    return scores | {"balanced_accuracy": balanced_accuracy(lengths, split.labels)}, lengths


def why_at_chance(lengths: Array, labels: Array) -> str:
    """Empty if it has learned. Always naming the largest class counts as chance."""
    counts = np.unique(labels, return_counts=True)[1]
    chance = 1 / len(counts)
    standard_error = math.sqrt(chance * (1 - chance) * (1 / counts).sum()) / len(counts)
    luck = min(2 * standard_error, 0.1)
    if len(counts) < 2 or balanced_accuracy(lengths, labels) > chance + luck:
        return ""
    if lengths.min(axis=1).mean() > SATURATED:
        return "the capsules are saturated"
    return "the answers look random" if np.ptp(lengths.argmax(axis=1)) else "all answers are alike"
