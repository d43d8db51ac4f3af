"""Set images aside to validate on. Related images stay together."""

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.data.dataset import Split
from capsnet_support.data.groups import dealt, groups_of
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


def validation_rows(train: Split, keep_copies_together: bool) -> Array:
    fraction = min(0.1, VALIDATION_IMAGES / len(train))
    if train.groups is not None and any(train.groups):
        shares = 1 - fraction, fraction
        return np.asarray(dealt(train.labels, groups_of(train), shares, VALIDATION_SEED) == 1)
    copies = image_hashes(train.pixels) if keep_copies_together else np.arange(len(train))
    head = train[:VALIDATION_IMAGES]
    if len(train) >= 10 * VALIDATION_IMAGES and {*head.labels} == {*train.labels}:
        held = np.isin(copies, copies[:VALIDATION_IMAGES])
        if held.sum() == VALIDATION_IMAGES:  # the article's split, unless it would part copies
            return held
    return stratified_sample(train.labels, copies, fraction, VALIDATION_SEED)


def hold_out_validation(train: Split, keep_copies_together: bool = True) -> tuple[Split, Split]:
    held = validation_rows(train, keep_copies_together)
    if not held.any():
        raise CapsNetError(
            "too few training images to validate on; a class needs at least two that differ, and "
            "are not in one group"
        )
    return train[~held], train[held]
