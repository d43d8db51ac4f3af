"""Read all the writing on a page, and keep count of the ink that stays unread."""

import itertools

import numpy as np

from capsnet_support.pictures.handwriting.marks import (
    SHORTEST_DIGIT,
    Mark,
    joined,
    usual_height,
)
from capsnet_tools.reading.chains import are_several_rows, centres_of
from capsnet_tools.reading.characters import CERTAIN, SURE, Character, Guess, characters_of
from capsnet_tools.reading.lone_digit import ink_beside, one_digit
from capsnet_tools.reading.ocr import detect, recognise
from capsnet_tools.reading.opinions import SOME_DIGIT, Judge, settle_line
from capsnet_tools.reading.rows import Row, in_lines, row_around, rows_of, share_out, side_by_side
from capsnet_tools.reading.written_page import WrittenPage, is_busy, is_dust, not_writing

CLOSE_CROP = 0.25  # writing that is this high, against its picture, may be the picture's one row
MOST_MISSED = 1000  # strokes that the detector missed; more are a texture
LEAST_READ = 0.3  # of their ink; if less can be read, they are no writing


def find_rows(page: WrittenPage) -> tuple[list[Row], list[Row], list[Mark]]:
    """The rows that were detected, those made of the marks that were missed, and what is left."""
    set_aside = dict.fromkeys(not_writing(page))
    marks = [mark for mark in page.marks if mark not in set_aside]
    picture, height = page.picture, usual_height(marks)
    # The detector takes a column of digits for one upright row, and cuts the ends off a close crop.
    rows = [row for row in map(Row, detect(picture)) if row.width > 1.2 * row.height]
    is_one_line = len(in_lines(rows)) < 2 and all(2 * row.height > height for row in rows)
    if is_one_line and height > CLOSE_CROP * picture.height:
        tall = [mark for mark in marks if mark.height > SHORTEST_DIGIT * height]
        rows = [row_around(side_by_side(tall, picture)[0], picture, side_margin=4)]

    others = share_out(marks, rows, picture)
    for block in [row for row in rows if are_several_rows(row.marks)]:  # taken for one row
        rows.remove(block)
        others |= dict.fromkeys(block.marks, 0.0)
    missed = [mark for mark, fraction_read in others.items() if fraction_read < 0.3]
    strokes = [mark for mark in missed if mark.is_stroke and not is_dust(mark, height)]
    groups = side_by_side(strokes if len(strokes) <= MOST_MISSED else [], picture)
    groups = [group for group in groups if group[1:] or group[0].size > SHORTEST_DIGIT * height]
    made, grouped = rows_of(groups, picture), {mark for group in groups for mark in group}
    taken = set(missed) - set(share_out([m for m in missed if m not in grouped], made, picture))
    unread = [mark for mark in others if not (mark in taken or is_dust(mark, height))]
    pale = share_out(page.pale_strokes, [Row(row.corners) for row in rows], picture)
    return rows, made, [*set_aside, *unread, *pale, *page.blots]


def is_legible(each: Character) -> bool:
    is_clear = each.guess.probability > SURE or each.opinion.lengths.max() > SOME_DIGIT
    return each.text.isalnum() and is_clear


def rows_of_writing(made: dict[Row, list[Character]], page: WrittenPage) -> list[Row]:
    """A photo, a logo or a stain has marks too, and a few of them look like digits by chance."""

    def are_read(rows: list[Row]) -> bool:
        read = sum(each.mark.mass for row in rows for each in made[row] if is_legible(each))
        return read >= LEAST_READ * sum(mark.mass for row in rows for mark in row.marks)

    if are_read([*made]):
        return [*made]
    if is_busy(page):
        return []
    others = [joined(row.marks) for row in made if not are_read([row])]
    return [
        row
        for row in made
        if are_read([row]) and all(other.gap_to(joined(row.marks)) > row.height for other in others)
    ]


def with_unread(line: list[Character], unread: list[Mark]) -> list[Character]:
    """Unread ink of a character's height is a ? in its place, between two of the line."""
    height, filled = usual_height([each.mark for each in line]), line[:1]
    tall = [mark for mark in unread if SHORTEST_DIGIT * height <= mark.height <= 2 * height]
    tall.sort(key=lambda mark: mark.left)
    x, y = centres_of(tall)
    for before, after in itertools.pairwise(line):
        level = centres_of([before.mark, after.mark])[1].mean()
        is_between = (before.mark.right < x) & (x < after.mark.left) & (abs(y - level) < height / 2)
        filled += [Character(mark, Guess()) for mark in itertools.compress(tall, is_between)]
        filled.append(after)
    return filled


def read_writing(page: WrittenPage, judge: Judge) -> tuple[list[list[Character]], list[Mark]]:
    """The lines of characters, and the marks that are in none of them."""
    digit = one_digit(page, judge) if page.marks else None
    if digit and not digit.is_doubtful:
        return [[digit]], []
    detected, made, unread = find_rows(page)
    found: dict[Row, list[Character]] = {}
    for row in detected + made:
        found[row], left_over = characters_of(row, recognise(row.cut_from(page.picture)))
        unread += left_over

    def characters(rows: list[Row]) -> list[Character]:
        """Where two rows overlap, a character is named in both, and has its ink in one."""
        inked = [(row, each.mark) for row in rows for each in found[row] if each.mark.mass]
        return [
            each
            for row in rows
            for each in found[row]
            if each.mark.mass or all(own is row or mark.gap_to(each.mark) for own, mark in inked)
        ]

    for rows in in_lines(detected + made):
        settle_line(characters(rows), judge)
    written = detected + rows_of_writing({row: found[row] for row in made}, page)
    lines = [line for line in map(characters, in_lines(written)) if any(map(is_legible, line))]
    kept = {each for line in lines for each in line}
    unread += [each.mark for each in characters(detected + made) if each not in kept]
    if digit:
        beside = ink_beside(page)
        is_read = all(each.guess.probability > CERTAIN or each.guess.is_sign for each in kept)
        # One character settles neither the ink beside a digit, nor a clear digit against a letter.
        fewest = 2 if beside or digit.opinion.is_clear else 1
        if not is_read or len(kept) < fewest:
            return [[digit]], [*page.pale_strokes, *page.blots, *beside]
    if lines or not (page.marks or unread or is_busy(page)):
        lines = [with_unread(line, unread) for line in lines]
        placed = {each.mark for line in lines for each in line}
        return lines, [mark for mark in unread if mark not in placed]
    everything = joined(page.marks or [Mark(np.array([(0, 0), page.ink.shape]), mass=0)])
    return [[Character(everything, Guess(), judge([everything])[0])]], []
