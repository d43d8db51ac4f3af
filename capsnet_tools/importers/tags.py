"""What a table's columns and the files' names tell of related pictures."""

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from capsnet_support.data.labels import name_key
from capsnet_tools.importers.csv_rows import chosen_column, plain

GROUP_HEADING = re.compile(r"(id)?(patient|subject|participant)(id|no|nr|num|number|code|name)?")
ROBOFLOW_NAME = re.compile(r"(.+)\.rf\.[0-9a-zA-Z]+")  # its source's name, and a code
NO_GROUPS = "none"  # as --group-column
NOT_KNOWN = ("", "na", "n/a", "nan", "null", "none", "unknown", "-", "?")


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
    if choice in (None, NO_GROUPS):  # even unused, such a column is not the label
        return [
            place for place, text in enumerate(headings) if GROUP_HEADING.fullmatch(plain(text))
        ]
    return columns_named(str(choice), headings, path)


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
