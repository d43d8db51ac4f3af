"""Set images aside, to validate or to test on. The copies of an image stay together."""

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.data.dataset import Split
from capsnet_support.data.hashes import image_hashes
from capsnet_support.errors import CapsNetError

VALIDATION_IMAGES = 5000
VALIDATION_SEED = 42  # fixed, so that every run on one data set validates on the same images


def stratified_sample(labels: Array, groups: Array, fraction: float, seed: int) -> Array:
    """Mark a random fraction of each class's groups: at least one, and never all of them."""
    _, first_rows, group_of_row = np.unique(groups, return_index=True, return_inverse=True)
    originals = np.sort(first_rows)
    rng, chosen = np.random.RandomState(seed), np.zeros(len(labels), bool)
    for label in np.unique(labels[originals]):
        rows = rng.permutation(originals[labels[originals] == label])
        wanted = max(1, round(fraction * len(rows)))
        chosen[rows[: min(wanted, len(rows) - 1)]] = True
    return chosen[first_rows][group_of_row]


def hold_out_validation(train: Split, keep_copies_together: bool = True) -> tuple[Split, Split]:
    groups = image_hashes(train.pixels) if keep_copies_together else np.arange(len(train))
    head = train[:VALIDATION_IMAGES]
    if len(train) >= 10 * VALIDATION_IMAGES and {*head.labels} == {*train.labels}:
        held = np.isin(groups, groups[:VALIDATION_IMAGES])
        if held.sum() == VALIDATION_IMAGES:  # the article's split, unless it would part copies
            return train[VALIDATION_IMAGES:], head
    fraction = min(0.1, VALIDATION_IMAGES / len(train))
    held = stratified_sample(train.labels, groups, fraction, VALIDATION_SEED)
    if not held.any():
        raise CapsNetError(
            "too few training images to validate on; a class needs at least two that differ"
        )
    return train[~held], train[held]
