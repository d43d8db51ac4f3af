"""What a row is read as, and its points, commas, minus signs and gaps, which their places tell."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.pictures.handwriting.segmentation import (
    Mark,
    TextRow,
    box_gaps,
    boxes_of,
    usual_height,
)

UNREAD = "?"


@dataclass(eq=False)
class Symbol:
    """A run of strips, and one way to take it."""

    mark: Mark
    kind: Literal["digit", "sign", "unread"]
    cost: float
    image: Array | None = None  # as the network saw it
    lengths: Array | None = None
    text: str = ""
    is_cut: bool = False  # from a larger mark


@dataclass
class RowReading:
    symbols: list[Symbol]
    margin: float  # by which the best chain of other digits costs more


def commas_in(row: TextRow) -> set[Mark]:
    """The marks that start low beside a digit, and hang below it."""
    tall = [mark for mark in row.marks if mark.height > 0.7 * row.height]
    commas = set()
    for mark in row.marks if tall else []:
        beside = tall[box_gaps(mark, boxes_of(tall)).argmin()]
        top, bottom = ((side - beside.top) / beside.height for side in (mark.top, mark.bottom))
        is_beside = not beside.left < (mark.left + mark.right) / 2 < beside.right
        if is_beside and 0.55 < top < 1.05 and bottom > 1.1 and mark.width < 0.4 * row.height:
            commas.add(mark)
    return commas


def pen_width(mark: Mark) -> float:
    """Twice its area over its outline."""
    own = np.pad(mark.mask(), 1).astype(int)
    return float(2 * own.sum() / np.hypot(*np.gradient(own)).sum())


def sign_for(mark: Mark, beside: Mark, height: float, pen: float) -> str:
    """A small mark is known by its shape and its place. An empty string is a stray touch."""
    middle = ((mark.top + mark.bottom) / 2 - beside.top) / beside.height  # 0 at the top, 1 below
    size, overlap = (
        max(mark.height, mark.width),
        min(mark.right, beside.right) - max(mark.left, beside.left),
    )
    if size > 0.5 * height and len(mark.points) > 2.2 * size * pen:  # more than one stroke
        return UNREAD
    if mark.width > max(0.25 * height, 1.8 * mark.height):
        return "-" if 0.15 < middle < 1.05 and overlap < 0.5 * mark.width else ""
    if 0.6 < middle < 1.4:
        return "," if mark.height > max(0.22 * height, 1.2 * mark.width) else "."
    return UNREAD if size > 0.35 * height and 0 < middle < 1 else ""


def with_signs_named(symbols: list[Symbol], height: float) -> list[Symbol]:
    """From left to right, without the stray touches of the pen."""
    large = [symbol for symbol in symbols if symbol.kind != "sign"]
    if not large:
        return symbols
    boxes = boxes_of([symbol.mark for symbol in large])
    pen = float(np.median([pen_width(symbol.mark) for symbol in large]))
    density = np.median([symbol.mark.mass / len(symbol.mark.points) for symbol in large])
    for symbol in symbols:
        is_ink = symbol.mark.mass > 0.6 * density * len(symbol.mark.points)  # or paper's pattern
        if symbol.kind == "sign" and is_ink:
            beside = large[box_gaps(symbol.mark, boxes).argmin()].mark
            symbol.text = sign_for(symbol.mark, beside, height, pen)
    return [symbol for symbol in symbols if symbol.text]


def row_text(reading: RowReading, names: Mapping[Symbol, str]) -> str:
    """A gap far wider than the others parts two numbers. `names` replace the symbols' own text."""
    marks = [symbol.mark for symbol in reading.symbols]
    spare = [max(0, 0.6 * mark.height - mark.width) / 2 for mark in marks]  # beside a narrow 1
    gaps = [
        marks[n + 1].left - marks[n].right - spare[n] - spare[n + 1] for n in range(len(marks) - 1)
    ]
    usual = float(np.percentile(gaps, 40)) if len(gaps) > 2 else 0
    widest = max(usual_height(marks), 2.2 * usual) if marks else 0
    pieces = [names.get(symbol, symbol.text) for symbol in reading.symbols]
    return "".join(
        " " * (gap > widest) + piece for gap, piece in zip([0, *gaps], pieces, strict=False)
    )
