"""Find out which columns of a table are the pixels, and which is the label."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from capsnet_support.arrays import flat_image_shape
from capsnet_support.basics import Array, CapsNetError
from capsnet_support.messages import note, printable
from capsnet_support.sizes import MIN_IMAGE_SIDE
from capsnet_tools.tables import (
    ID_HEADINGS,
    LABEL_HEADINGS,
    Row,
    chosen_column,
    label_by_heading,
    plain,
)

FEWEST_PIXELS = MIN_IMAGE_SIDE**2
MOST_OTHER_COLUMNS = 50


@dataclass
class Columns:
    pixels: list[int]
    label: int | None
    id: int | None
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


def looks_like_labels(values: Array, neighbours: Array) -> bool:
    """Labels fill a range of whole numbers. A corner's pixel is blank, or like the next pixel."""
    if np.isnan(values).mean() > 0.5:
        return True  # names
    distinct, counts = np.unique(values, return_counts=True)
    if len(distinct) < 2 or (distinct % 1).any() or np.ptp(distinct) >= 2 * len(distinct):
        return False
    if counts.max() > 0.97 * len(values):
        return False
    return not (np.ptp(neighbours) > 0 and np.corrcoef(values, neighbours)[0, 1] > 0.8)


def label_at_an_end(columns: list[int], rows: Iterator[Row], path: Path) -> int:
    """With one column too many for an image, the values tell whether it is the first or last."""
    places = [columns[0], columns[1], columns[-1], columns[-2]]
    whole = (cells for _, cells in rows if len(cells) > max(places))
    ends = np.fromiter((as_number(cells[place]) for cells in whole for place in places), np.float32)
    first, second, last, second_last = ends.reshape(-1, 4).T
    if not len(last) or not looks_like_labels(last, second_last):
        return columns[0]
    if looks_like_labels(first, second):
        first_kinds, last_kinds = len(np.unique(first)), len(np.unique(last))
        if 4 * first_kinds <= last_kinds:
            return columns[0]
        if 4 * last_kinds > first_kinds:
            raise CapsNetError(
                f"the first and the last column of {path} could each be the label; "
                "give --label-column first or --label-column last"
            )
    note(printable(f"Note: the last column of {path} is taken as the label"))
    return columns[-1]


def locate_columns(
    path: Path, cells: list[str], read_rows: Callable[[], Iterator[Row]], choice: str | None = None
) -> Columns:
    """`cells` is the first row, and `read_rows` yields all the rows from that one on."""
    filled = [column for column, cell in enumerate(cells) if cell]
    cells, has_header = cells[: filled[-1] + 1], is_header(cells)
    pixels = numbered_columns(cells) if has_header else list(range(filled[0], len(cells)))
    others = {c: cells[c] for c in sorted({*filled} - {*pixels})}
    if len(others) > MOST_OTHER_COLUMNS:
        raise CapsNetError(f"the pixels' headings in {path} must be alike: pixel0, pixel1, …")
    label, has_spare = None, flat_image_shape(len(pixels) - 1) is not None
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
    unused = [t for c, t in others.items() if c != label and plain(t) not in ID_HEADINGS]
    if unused:
        note(printable(f"Note: these columns of {path} are not used: {', '.join(unused)}"))
    return Columns(pixels, label, ids[0] if ids else None, has_header)
