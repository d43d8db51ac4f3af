"""Find the pictures that are related, and that a split must therefore keep together."""

import re
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.data.class_names import name_key
from capsnet_support.data.groups import Pair, joined, pairs_sharing
from capsnet_support.data.hashes import image_hashes
from capsnet_tools.importers.csv_rows import chosen_column, plain
from capsnet_tools.importers.labelled import Labelled, Tag
from capsnet_tools.importers.look_alikes import look_alike_pairs
from capsnet_tools.importers.picture_files import note_passed_over

GROUP_HEADING = re.compile(r"(id)?(patient|subject|participant)(id|no|nr|num|number|code|name)?")
ROBOFLOW_NAME = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]+")  # its source's name, and a code
NO_GROUPS = "none"  # as --group-column
NOT_KNOWN = ("", "na", "n/a", "nan", "null", "none", "unknown", "-", "?")


def group_columns(headings: list[str], choice: str | None, path: Path) -> list[int]:
    """The columns whose equal cells make rows related. A table may lack the chosen heading."""
    if choice is None:
        return [
            place for place, text in enumerate(headings) if GROUP_HEADING.fullmatch(plain(text))
        ]
    is_place = choice.isdecimal() or choice.lower() in ("first", "last")
    is_here = is_place or plain(choice) in map(plain, headings)
    return [chosen_column(choice, headings, path)] if is_here and choice != NO_GROUPS else []


def column_tags(cells: Iterable[tuple[str, str]]) -> list[Tag]:
    """From a row's group cells, each with its heading."""
    return [
        Tag(f"the column {heading}".strip(), name_key(cell))
        for heading, cell in cells
        if cell.strip().lower() not in NOT_KNOWN
    ]


def roboflow_tags(path: Path, label: str) -> list[Tag]:
    """Each class may have had a source of the same name, such as 1.jpg."""
    match = ROBOFLOW_NAME.fullmatch(path.stem)
    return [Tag("Roboflow's names", f"{name_key(label)}/{match[1]}")] if match else []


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
    for first, second in pairs_sharing((tag.source.casefold(), tag.value) for tag in tags):
        pairs[tags[first].source].append((rows[first], rows[second]))
    pairs["their pixels"] = [
        *pairs_sharing(image_hashes(data.pixels)),
        *look_alike_pairs(data.thumbnails, labels),
    ]
    groups = joined(len(data.pixels), (pair for own in pairs.values() for pair in own))
    return groups, [source for source, own in pairs.items() if own]
