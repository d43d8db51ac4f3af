"""Groups of related images, such as copies or one patient's scans, and splits that part none."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from capsnet_support.arrays import Array, random_state
from capsnet_support.data.dataset import Split, image_hashes
from capsnet_support.messages import CapsNetError

Pair = tuple[int, int]  # the rows of two related images
VALIDATION_IMAGES = 5000
VALIDATION_SEED = 42  # fixed, so that every run on one data set validates on the same images


def pairs_sharing(keys: Iterable[Hashable]) -> Iterator[Pair]:
    """Pair each row with the first that has its key. An empty key is shared with none."""
    first_rows: dict[Hashable, int] = {}
    for row, key in enumerate(keys):
        if key and first_rows.setdefault(key, row) != row:
            yield first_rows[key], row


def joined(count: int, pairs: Iterable[Pair]) -> Array:
    """Each row's group, numbered from 0. A relative's relative is in it too."""
    leaders = list(range(count))

    def leader_of(row: int) -> int:
        while leaders[row] != row:
            leaders[row] = leaders[leaders[row]]  # halve the way for the next search
            row = leaders[row]
        return row

    for pair in pairs:
        first, second = sorted(map(leader_of, pair))
        leaders[second] = first
    return np.unique([leader_of(row) for row in range(count)], return_inverse=True)[1]


def groups_of(split: Split) -> Array:
    """The groups that the data records, joined where they hold exact copies of one image."""
    recorded = [] if split.groups is None else split.groups.tolist()
    copies = pairs_sharing(image_hashes(split.pixels))
    return joined(len(split), [*pairs_sharing(recorded), *copies])


def groups_by_class(labels: Array, groups: Array) -> Counter[int]:
    return Counter(label for label, _ in {*zip(labels.tolist(), groups.tolist(), strict=True)})


def dealt(labels: Array, groups: Array, shares: Sequence[float], seed: int) -> Array:
    """Deal whole groups at random into parts, which each get about their share of every class.

    Returns each row's part, as a place in `shares`.
    """
    members = defaultdict(list)
    for row, group in enumerate(groups.tolist()):
        members[group].append(row)
    groups_left, shuffled = groups_by_class(labels, groups), list(members.values())
    random_state("deal", seed).shuffle(shuffled)
    wanted = np.outer(shares, np.bincount(labels))  # [parts, classes]
    held, parts = np.zeros_like(wanted), np.zeros(len(labels), int)
    for rows in shuffled:
        classes, counts = np.unique(labels[rows], return_counts=True)
        fullness = (held[:, classes] + counts / 2) / wanted[:, classes] @ counts
        # The last groups of a class go to the parts that still have none of it.
        lacks = held[:, classes] == 0
        needs = lacks & (lacks.sum(axis=0) >= [groups_left[label] for label in classes])
        part = np.lexsort((fullness, -needs.sum(axis=1)))[0]
        held[part, classes] += counts
        groups_left.subtract(classes.tolist())
        parts[rows] = part
    return parts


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
        raise CapsNetError("too few images to validate on; a class needs two unrelated ones")
    return train[~held], train[held]
