"""Find out which columns of a table are the pixels, and which is the label."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from capsnet_support.data.images import flat_image_shape
from capsnet_support.messages import CapsNetError, note
from capsnet_tools.importers.csv_rows import (
    FEWEST_PIXELS,
    ID_HEADINGS,
    LABEL_HEADINGS,
    SPLIT_HEADINGS,
    Row,
    chosen_column,
    label_by_heading,
    plain,
)
from capsnet_tools.importers.tags import group_columns, may_be_label

MOST_OTHER_COLUMNS = 50


@dataclass
class Columns:
    pixels: list[int]
    label: int | None
    id: int | None
    split: int | None
    groups: list[int]
    unused: list[int]
    has_header: bool


def as_number(cell: str) -> float:
    try:
        return float(cell.replace(",", "."))
    except ValueError:
        return np.nan


def is_header(cells: list[str]) -> bool:
    """Headings are words, or count up as pandas' do: 0, 1, 2…"""
    numbers = np.array([as_number(cell) for cell in cells if cell])
    return bool(np.isnan(numbers).mean() > 0.5 or (np.diff(numbers) == 1).mean() > 0.98)


def numbered_columns(headings: list[str]) -> list[int]:
    """The largest family of headings that differ only in their numbers, in the numbers' order."""
    families = {c: re.sub(r"\d+", "0", text.lower()) for c, text in enumerate(headings) if text}
    ((largest, _),) = Counter(families.values()).most_common(1)
    columns = [column for column, family in families.items() if family == largest]
    return sorted(columns, key=lambda c: [int(n) for n in re.findall(r"\d+", headings[c])])


def label_at_an_end(columns: list[int], rows: Iterator[Row], path: Path) -> int:
    """With one column too many for an image, the label is the end that cannot be a pixel.

    That is a column of words, or else the only end that changes from row to row.
    """
    ends = columns[0], columns[-1]
    values: dict[int, set[str]] = {end: set() for end in ends}
    for _, cells in rows:
        for end in ends if len(cells) > ends[1] else ():
            values[end].add(cells[end].strip())
    of_words = [end for end in ends if all(np.isnan(as_number(cell)) for cell in values[end])]
    changing = [end for end in ends if len(values[end]) > 1]
    not_black = [end for end in ends if any(as_number(cell) for cell in values[end])]
    candidates = of_words or changing or not_black or [ends[0]]
    if len(candidates) > 1:
        raise CapsNetError(
            f"the first and the last column of {path} could each be the label; "
            "give --label-column first or --label-column last"
        )
    return candidates[0]


def locate_columns(
    path: Path,
    cells: list[str],
    read_rows: Callable[[], Iterator[Row]],
    choice: str | None,
    group_choice: str | None,
) -> Columns:
    """`cells` is the first row, and `read_rows` yields all the rows from that one on."""
    filled = [column for column, cell in enumerate(cells) if cell]
    cells, has_header = cells[: filled[-1] + 1], is_header(cells)
    pixels = numbered_columns(cells) if has_header else list(range(filled[0], len(cells)))
    others = {c: cells[c] for c in sorted({*filled} - {*pixels})}
    if len(others) > MOST_OTHER_COLUMNS:
        raise CapsNetError(f"the pixels' headings in {path} must be alike: pixel0, pixel1, …")
    splits = [column for column, text in others.items() if plain(text) in SPLIT_HEADINGS]
    if choice is None or plain(choice) not in SPLIT_HEADINGS:
        others = {column: text for column, text in others.items() if column not in splits}
    groups = group_columns(cells if has_header else [""] * len(cells), group_choice, path)
    pixels = [column for column in pixels if column not in groups]
    label, has_spare = None, flat_image_shape(len(pixels) - 1) is not None
    ungrouped = {column: text for column, text in others.items() if column not in groups}
    if has_spare or label_by_heading(ungrouped) or not any(may_be_label(cells[c]) for c in groups):
        others = ungrouped
    if choice:
        label = chosen_column(choice, cells if has_header else [""] * len(cells), path)
    elif has_spare and not any(plain(text) in LABEL_HEADINGS for text in others.values()):
        rows = read_rows()
        if has_header:
            next(rows)
        label = label_at_an_end(pixels, rows, path)
    elif len(candidates := label_by_heading(others)) > 1:
        names = ", ".join(cells[column] for column in candidates)
        raise CapsNetError(f"{names} in {path} could each be the label; give --label-column")
    elif candidates:
        (label,) = candidates
    pixels = [column for column in pixels if column != label]
    if flat_image_shape(len(pixels)) is None:
        raise CapsNetError(
            f"{path} has {len(pixels)} pixel columns (pixel0, pixel1, …); it needs a square "
            f"number of {FEWEST_PIXELS} or more, or three times one for colour"
        )
    ids = [c for c, text in others.items() if plain(text) in ID_HEADINGS[:2] and c != label]
    split = next((column for column in splits if column != label), None)
    unused = [column for column in others if column != label]
    if headings := [cells[c] for c in unused if plain(cells[c]) not in ID_HEADINGS]:
        note(f"Note: these columns of {path} are not used: {', '.join(headings)}")
    groups = [column for column in groups if column != label]
    return Columns(pixels, label, ids[0] if ids else None, split, groups, unused, has_header)
