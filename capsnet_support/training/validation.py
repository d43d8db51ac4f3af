"""The validation's batches and scores. With --balance, a large class cannot drown a small one."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.data.dataset import Split
from capsnet_support.model.network import LOSSES, Network, mean_scores
from capsnet_support.scoring.metrics import balanced_accuracy
from capsnet_support.training.one_device import Feed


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
