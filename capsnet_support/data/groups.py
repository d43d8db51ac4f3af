"""Groups of related images, such as copies or one patient's scans, and splits that part none."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence

import numpy as np

from capsnet_support.arrays import Array, random_state
from capsnet_support.data.dataset import Split
from capsnet_support.data.hashes import image_hashes

Pair = tuple[int, int]  # the rows of two related images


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
    return joined(
        len(split), [*pairs_sharing(recorded), *pairs_sharing(image_hashes(split.pixels))]
    )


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
