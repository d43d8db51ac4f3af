"""Find the pictures that are related, and that a split must therefore keep together."""

from collections import defaultdict

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.data.dataset import image_hashes
from capsnet_support.data.groups import Pair, joined, pairs_sharing
from capsnet_support.data.labels import name_key
from capsnet_tools.importers.csv_rows import plain
from capsnet_tools.importers.labelled import Labelled
from capsnet_tools.importers.look_alikes import look_alike_pairs
from capsnet_tools.importers.picture_files import note_passed_over


def without_contradictions(data: Labelled) -> Labelled:
    """Leave out each picture that is in two classes."""
    hashes, classes_of = data.hashes, defaultdict(set)
    for picture, label in zip(hashes, data.classes, strict=True):
        classes_of[picture].add(name_key(label))
    is_kept = np.array([len(classes_of[picture]) == 1 for picture in hashes])
    files_of = defaultdict(list)
    for row in np.flatnonzero(~is_kept):
        files_of[hashes[row]].append(data.files[row])
    for files in files_of.values():
        note_passed_over(files, "as one picture in different classes")
    return data if is_kept.all() else data.only(is_kept)


def related_groups(data: Labelled, labels: Array) -> tuple[Array, list[str]]:
    """Return each picture's group, and the means by which relatives were found."""
    rows = [row for row, tags in enumerate(data.tags) for _ in tags]
    tags = [tag for own in data.tags for tag in own]
    pairs: dict[str, list[Pair]] = defaultdict(list)
    for first, second in pairs_sharing((plain(tag.source), tag.value) for tag in tags):
        pairs[tags[first].source].append((rows[first], rows[second]))
    pairs["their pixels"] = [
        *pairs_sharing(image_hashes(data.pixels)),
        *look_alike_pairs(data.thumbnails, labels),
    ]
    groups = joined(len(data.pixels), (pair for own in pairs.values() for pair in own))
    return groups, [source for source, own in pairs.items() if own]
