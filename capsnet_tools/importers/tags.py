"""What a table's columns and the files' names tell of related pictures."""

import itertools
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from capsnet_support.data.labels import name_key
from capsnet_support.data.names import words_of
from capsnet_support.messages import CapsNetError, quoted
from capsnet_tools.importers.csv_rows import LABEL_HEADINGS, chosen_column, plain

PERSON = re.compile(r"(?<!^in)(?<!out)patient|subj(?!ective)|participant")
IDENTITY = re.compile(r"(patient|subject|subj|participant|id|no|nr|num|number|code|name)$")
TRAITS = {"age", "sex", "gender", "birth", "weight", "height", "position", "orientation"}
TRAITS |= {"diagnosis", "status", "label", "class"}
ROBOFLOW_NAME = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]+")  # its source's name, and a code
NO_GROUPS = "none"  # as --group-column
NOT_KNOWN = ("", "na", "n/a", "nan", "null", "none", "unknown", "-", "?")
BY_PATTERN, BY_PAGES = "the pattern", "a TIFF's pages"
BY_CHANCE = 0.01  # how often a column that says nothing of the classes may pass for groups


class Tag(NamedTuple):
    """Images that share one are related."""

    source: str  # in words, such as "the column patient_id"
    value: str
    is_from_table: bool = False


def columns_named(choice: str, headings: list[str], path: Path) -> list[int]:
    """As `chosen_column`, but one of several tables may lack the heading."""
    is_place = choice.isdecimal() or choice.lower() in ("first", "last")
    is_here = is_place or plain(choice) in map(plain, headings)
    return [chosen_column(choice, headings, path)] if is_here else []


def group_columns(headings: list[str], choice: str | None, path: Path) -> list[int]:
    """The columns whose equal cells make rows related."""
    if choice not in (None, NO_GROUPS):  # even unused, a column of people is not the label
        return columns_named(str(choice), headings, path)
    of_people = [
        place
        for place, text in enumerate(headings)
        if PERSON.search(plain(text)) and TRAITS.isdisjoint(words_of(text))
    ]
    return [place for place in of_people if IDENTITY.search(plain(headings[place]))] or of_people


def may_be_label(heading: str) -> bool:
    """A column of subjects is the label if no other can be, as in a set of faces."""
    return "subject" in plain(heading)


def column_tags(cells: Iterable[tuple[str, str]]) -> list[Tag]:
    """From a row's group cells, each with its heading."""
    return [
        Tag(f"the column {heading}".strip(), name_key(cell), is_from_table=True)
        for heading, cell in cells
        if cell.strip().lower() not in NOT_KNOWN
    ]


def roboflow_tags(path: Path, label: str) -> list[Tag]:
    """Each class may have had a source of the same name, such as 1.jpg."""
    match = ROBOFLOW_NAME.fullmatch(path.stem)
    return [Tag("Roboflow's names", f"{name_key(label)}/{match[1]}")] if match else []


def refuse_merged_cells(cells: Sequence[str], heading: str, path: Path) -> None:
    """A spreadsheet saves merged cells as one value and empty cells, which would join nothing."""
    filled = [cell for cell in cells if cell]
    is_filled_down = any(cell and cell == below for cell, below in itertools.pairwise(cells))
    if filled and not is_filled_down and cells.count("") > len(filled) - len({*filled}):
        raise CapsNetError(
            f"the column {heading} of {path} is filled only on the first row of each group, as "
            "merged cells are saved; fill every row, with NA where the group is not known"
        )


def keeps_to_one(cells: Sequence[str], others: Sequence[object]) -> bool:
    """Whether the rows that share a known value in `cells` always share one in `others`."""
    pairs = {pair for pair in zip(cells, others, strict=True) if pair[0].lower() not in NOT_KNOWN}
    return len(pairs) == len(dict(pairs))


def refuse_unnamed_groups(
    columns: dict[str, list[str]], labels: list[str], tags: list[list[Tag]], path: Path
) -> None:
    """`columns` have each row's cell, by a name for --group-column. `tags` are the known groups."""
    labels = [*map(name_key, labels)]
    counts = Counter(labels)
    same_class = sum((count / len(labels)) ** 2 for count in counts.values())  # for two rows
    groups = [tuple(own) or row for row, own in enumerate(tags)]
    for name, written in columns.items():
        if plain(name) in LABEL_HEADINGS:
            continue
        keys = {cell: name_key(cell) for cell in {*written}}
        cells = [keys[cell] for cell in written]
        known = [cell for cell in cells if cell.lower() not in NOT_KNOWN]
        repeats = len(known) - len({*known})
        could_be_groups = len({*known}) > len(counts) and same_class**repeats < BY_CHANCE
        if could_be_groups and keeps_to_one(cells, labels) and not keeps_to_one(cells, groups):
            raise CapsNetError(
                f"the column {name} of {path} looks like groups of related pictures, since its "
                "values repeat and each keeps to one class; to keep them together, give "
                f"--group-column {quoted(name)}, and else --group-column {NO_GROUPS}"
            )
