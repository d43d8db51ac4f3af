"""Read all the writing on a page, and keep count of the ink that stays unread."""

import numpy as np
from scipy import ndimage

from capsnet_support.pictures.handwriting.marks import (
    SHORTEST_DIGIT,
    Mark,
    joined,
    usual_height,
    writing_among,
)
from capsnet_support.pictures.kinds import is_on_plain_background
from capsnet_tools.reading.characters import CERTAIN, SURE, Character, Guess, characters_of
from capsnet_tools.reading.ocr import detect, recognise
from capsnet_tools.reading.opinions import FAINT_DIGIT, SOME_DIGIT, Judge, settle_line
from capsnet_tools.reading.rows import Row, in_lines, row_around, share_out, side_by_side
from capsnet_tools.reading.written_page import WrittenPage, holds, is_dust

HEAVIEST = 50  # marks, among which a frame is looked for
CLOSE_CROP = 0.25  # writing that is this high, against its picture, may be the picture's one row
MOST_MISSED = 1000  # strokes that the detector missed; more are a texture
LEAST_READ = 0.3  # of their ink; if less can be read, they are no writing


def is_busy(page: WrittenPage) -> bool:
    """Whether its shades vary more than lighting makes them, as a photo's do."""
    sample = np.asarray(page.picture.resize((200, 200)), float)
    detail = sample - ndimage.gaussian_filter(sample, 25)
    return bool(detail.std() > 20 and not is_on_plain_background(sample[..., None]))


def surrounds_writing(mark: Mark, marks: list[Mark]) -> bool:
    """As a frame does, or the edge of the table in a photo."""
    held = [other for other in marks if other.is_stroke and holds(mark, other)]
    return bool(sum(other.size for other in held) > 0.25 * mark.size)


def one_digit(page: WrittenPage, judge: Judge) -> Character | None:
    """A picture of one digit needs only the capsules, however broken its strokes are."""
    marks = writing_among(page.marks)
    whole, height = joined(marks), usual_height(marks)
    is_all = all(is_dust(mark, whole.height) for mark in set(page.marks) - set(marks))
    if whole.width > 1.2 * whole.height or not is_all or surrounds_writing(marks[0], marks):
        return None
    tall = [mark for mark in marks if mark.height >= SHORTEST_DIGIT * height][:10]
    opinion, *of_parts = judge([whole, *(tall if tall[1:] else [])])
    clear = [mark for mark, own in zip(tall, of_parts, strict=False) if own.is_clear]
    are_several = any(clear[0].gap_to(other) > 0.2 * height for other in clear)
    is_digit = opinion.is_clear or (opinion.lengths.max() > FAINT_DIGIT and not is_busy(page))
    if are_several or not is_digit:
        return None
    is_doubtful = bool(page.pale_strokes or page.blots) or not opinion.is_clear
    return Character(whole, Guess(), opinion, opinion.digit, is_doubtful)


def find_rows(page: WrittenPage) -> tuple[list[Row], list[Row], list[Mark]]:
    """The rows that were detected, those made of the marks that were missed, and what is left."""
    frames = [mark for mark in page.marks[:HEAVIEST] if surrounds_writing(mark, page.marks)]
    marks = [mark for mark in page.marks if mark not in frames]
    picture, height = page.picture, usual_height(marks)
    # The detector takes a column of digits for one upright row, and cuts the ends off a close crop.
    rows = [row for row in map(Row, detect(picture)) if row.width > 1.2 * row.height]
    is_one_line = len(in_lines(rows)) < 2 and all(2 * row.height > height for row in rows)
    if is_one_line and height > CLOSE_CROP * picture.height:
        tall = [mark for mark in marks if mark.height > SHORTEST_DIGIT * height]
        rows = [row_around(side_by_side(tall, picture)[0], picture, side_margin=4)]

    others = share_out(marks, rows, picture)
    missed = [mark for mark, fraction_read in others.items() if fraction_read < 0.3]
    strokes = [mark for mark in missed if mark.is_stroke and not is_dust(mark, height)]
    groups = side_by_side(strokes if len(strokes) <= MOST_MISSED else [], picture)
    groups = [group for group in groups if group[1:] or group[0].size > SHORTEST_DIGIT * height]
    made = [row_around(group, picture, side_margin=1) for group in groups]
    taken = set(missed) - set(share_out(missed, made, picture))
    unread = [mark for mark in others if not (mark in taken or is_dust(mark, height))]
    pale = share_out(page.pale_strokes, [Row(row.corners) for row in rows], picture)
    return rows, made, [*frames, *unread, *pale, *page.blots]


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

    def is_legible(each: Character) -> bool:
        is_clear = each.guess.probability > SURE or each.opinion.lengths.max() > SOME_DIGIT
        return each.text.isalnum() and is_clear

    for rows in in_lines(detected + made):
        settle_line(characters(rows), judge)
    # A photo, a drawing or a stain has marks too, and a few of them look like digits by chance.
    read = sum(each.mark.mass for each in characters(made) if is_legible(each))
    is_writing = read >= LEAST_READ * sum(mark.mass for row in made for mark in row.marks)
    lines = [characters(rows) for rows in in_lines(detected + made if is_writing else detected)]
    lines = [line for line in lines if any(map(is_legible, line))]
    kept = {each for line in lines for each in line}
    unread += [each.mark for each in characters(detected + made) if each not in kept]
    if digit and not (kept and all(each.guess.probability > CERTAIN for each in kept)):
        return [[digit]], [*page.pale_strokes, *page.blots]
    if lines or not (page.marks or unread or is_busy(page)):
        return lines, unread
    everything = joined(page.marks or [Mark(np.array([(0, 0), page.ink.shape]), mass=0)])
    return [[Character(everything, Guess(), judge([everything])[0])]], []
