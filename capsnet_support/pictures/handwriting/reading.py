"""Read a page's rows, by the judgement of a network whose capsules all stay short on a non-digit.

Each mark is cut into strips, every run of strips is shown to the network, and the chain of runs
that it likes best is the reading. So it joins a broken digit as it parts two that touch. A cost
here is like the logarithm of an improbability.
"""

import itertools
import math
from collections import defaultdict
from collections.abc import Callable
from typing import NamedTuple

from capsnet_support.arrays import Array
from capsnet_support.pictures.handwriting.cuts import slant_of, strips_of
from capsnet_support.pictures.handwriting.page import Page
from capsnet_support.pictures.handwriting.segmentation import (
    SHORTEST_DIGIT,
    Mark,
    TextRow,
    box_gaps,
    boxes_of,
    joined,
)
from capsnet_support.pictures.handwriting.symbols import (
    UNREAD,
    RowReading,
    Symbol,
    commas_in,
    with_signs_named,
)

Judge = Callable[[list[Array]], Array]  # images to their capsules' lengths
NO_DIGIT_BELOW = 0.12  # the length of the longest capsule
SURE = 0.75  # a narrow mark whose capsule is this long is not cut
WIDEST_DIGIT = 1.7  # in heights of its row
MOST_STRIPS = 14  # in one digit
USUAL_DIGIT = 0.55  # of its row's height; a shorter one pays SHORT_COST for each such height
CUT_COST, CUT_ONE_COST, JOIN_COST, GAP_COST = 0.4, 0.8, 0.1, 1.5
TWO_DIGITS, NARROW_CUT_COST = 1.5, 2.0  # a width over height, and the cost of each one less
SHORT_COST, SIGN_COST, TAIL_COST, UNREAD_COST = 6.0, 0.1, 1.0, 2.5


class Strip(NamedTuple):
    mark: Mark
    is_first: bool  # of the connected mark that it was cut from
    is_last: bool
    cut_cost: float  # of a cut after it


class Chain(NamedTuple):
    cost: float
    digits: str
    symbols: tuple[Symbol, ...]


def is_speck(mark: Mark, height: float) -> bool:
    return bool(max(mark.height, mark.width) < max(3, 0.07 * height))


def strips_in(row: TextRow, sure: set[Mark]) -> list[Strip]:
    slant = slant_of(row)
    commas = commas_in(row)
    marks = [m for m in row.marks if not (m in commas or is_speck(m, row.height))]
    strips = []
    for mark in sorted(marks, key=lambda mark: float(mark.points.mean(axis=0) @ [slant, 1])):
        is_whole = mark in sure or mark.height < SHORTEST_DIGIT * row.height
        pieces = [mark] if is_whole else strips_of(mark, slant, row.height)
        # A mark that is no wider than one sign is far more often a letter than two digits.
        cost = CUT_COST + NARROW_CUT_COST * max(0, TWO_DIGITS - mark.width / mark.height)
        for each in pieces:
            is_last = each is pieces[-1]
            strips.append(Strip(each, each is pieces[0], is_last, 0 if is_last else cost))
    return strips


def candidates(
    strips: list[Strip], height: float, sure: set[Mark]
) -> dict[tuple[int, int], list[Symbol]]:
    """The ways to take each run of strips, by its start and stop. A digit's cost is yet to come."""
    found: dict[tuple[int, int], list[Symbol]] = defaultdict(list)
    for start, first in enumerate(strips):
        is_one_mark, joining = True, 0.0
        for stop in range(start + 1, len(strips) + 1):
            run, last = [each.mark for each in strips[start:stop]], strips[stop - 1]
            is_whole = is_one_mark and first.is_first and last.is_last
            if len(run) > 1 and last.is_first:
                gap = box_gaps(last.mark, boxes_of(run[:-1])).min() / height
                if gap > 0.35 or len(sure.intersection(run)) > 1:
                    break
                joining += JOIN_COST + GAP_COST * gap
            is_too_long = (
                len(run) > MOST_STRIPS or last.mark.right - first.mark.left > WIDEST_DIGIT * height
            )
            if is_too_long and not is_whole:
                if is_one_mark and first.is_first and not last.is_last:
                    continue  # to the mark's end, so that all of it can be left unread
                break
            mark, ways = run[0] if len(run) == 1 else joined(run), found[start, stop]
            is_cut = not (first.is_first and last.is_last)
            tallness, cut = mark.height / height, last.cut_cost
            if tallness >= 0.3:
                shortness = SHORT_COST * max(0, USUAL_DIGIT - tallness)
                ways.append(Symbol(mark, "digit", cut + joining + shortness, is_cut=is_cut))
            if is_whole and tallness < 0.6:
                ways.append(Symbol(mark, "sign", SIGN_COST + 3 * max(0, tallness - 0.2)))
            elif tallness >= 0.5:
                extent = max(1, mark.width / height) * (1 if is_whole else 1.2)
                ways.append(Symbol(mark, "unread", cut + joining + UNREAD_COST * extent))
            elif is_one_mark and tallness < 0.25:  # a dash that touches, or the pen's way between
                ways.append(Symbol(mark, "sign", cut + TAIL_COST))
            is_one_mark = is_one_mark and not last.is_last
    return found


def best_chains(ways: dict[tuple[int, int], list[Symbol]], count: int) -> list[Chain]:
    """The two cheapest chains through all the strips that differ in their digits."""
    best: dict[int, list[Chain]] = defaultdict(list, {0: [Chain(0.0, "", ())]})
    for (start, stop), symbols in sorted(ways.items()):
        for chain, symbol in itertools.product(best[start], symbols):
            best[stop].append(
                Chain(
                    chain.cost + symbol.cost, chain.digits + symbol.text, (*chain.symbols, symbol)
                )
            )
        cheapest: dict[str, Chain] = {}
        for chain in sorted(best[stop], key=lambda chain: chain.cost):
            cheapest.setdefault(chain.digits, chain)
        best[stop] = list(cheapest.values())[:2]
    return best[count]


def judged(page: Page, marks: list[Mark], judge: Judge) -> dict[Mark, tuple[Array, Array]]:
    images = [page.digit(mark) for mark in marks]
    return dict(zip(marks, zip(images, judge(images), strict=True), strict=True)) if marks else {}


def read_rows(page: Page, judge: Judge) -> list[RowReading]:
    """The network is asked twice: about the whole marks, and then about all the runs."""
    narrow = [
        mark
        for row in page.rows
        for mark in row.marks
        if mark.height > 0.55 * row.height and mark.width < 1.3 * mark.height
    ]
    seen = judged(page, narrow, judge)
    sure = {mark for mark in narrow if seen[mark][1].max() > SURE or page.as_given is not None}
    strips = [strips_in(row, sure) for row in page.rows]
    ways = [candidates(each, row.height, sure) for each, row in zip(strips, page.rows, strict=True)]
    symbols = [symbol for each in ways for found in each.values() for symbol in found]
    asked = {symbol.mark: None for symbol in symbols if symbol.kind != "sign"}
    seen |= judged(page, [mark for mark in asked if mark not in seen], judge)
    for symbol in symbols:
        if symbol.kind != "sign":
            symbol.image, symbol.lengths = seen[symbol.mark]
            longest = float(symbol.lengths.max())
            is_digit = symbol.kind == "digit" and longest >= NO_DIGIT_BELOW
            symbol.text = str(symbol.lengths.argmax()) if is_digit else UNREAD
            if symbol.kind == "digit":
                symbol.cost += -math.log(min(longest / 0.9, 1)) if is_digit else 2 * UNREAD_COST
                # Any straight piece of another digit makes a good 1.
                symbol.cost += CUT_ONE_COST * (symbol.is_cut and symbol.text == "1")

    readings = []
    for row, own_ways, own_strips in zip(page.rows, ways, strips, strict=True):
        first, *others = best_chains(own_ways, len(own_strips))
        margin = others[0].cost - first.cost if others else math.inf
        found = list(first.symbols)
        for mark in commas_in(row):
            after = sum(each.mark.left + each.mark.right < mark.left + mark.right for each in found)
            found.insert(after, Symbol(mark, "sign", 0))
        readings.append(RowReading(with_signs_named(found, row.height), margin))
    return readings
