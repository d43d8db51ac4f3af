"""A picture of one digit is the capsules' to read, however broken its strokes are."""

import string

from capsnet_support.pictures.handwriting.marks import (
    Mark,
    joined,
    tall_among,
    usual_height,
    writing_among,
)
from capsnet_tools.reading.characters import PALE, REACH, SURE, Character, Guess, Opinion
from capsnet_tools.reading.ocr import SHORTEST_ROW, recognise_once
from capsnet_tools.reading.opinions import FAINT_DIGIT, SOME_DIGIT, Judge
from capsnet_tools.reading.rows import row_around
from capsnet_tools.reading.written_page import WrittenPage, is_busy, is_dust, surrounds_writing

LETTERS = set(string.ascii_letters) - {"g"}  # which is how many hands write a 9
RULED_OUT = 0.02  # the recogniser's probability of a digit, when it sees a letter
SMALLEST_POINT = 0.06  # of the digit's height


def ink_beside(page: WrittenPage) -> list[Mark]:
    """The marks that may be a lone digit's sign or point."""
    digit = joined(tall_among(writing_among(page.marks)))

    def is_beside(mark: Mark) -> bool:
        is_ink = mark.size >= max(2, SMALLEST_POINT * digit.height)
        is_near = mark.gap_to(digit) < REACH * digit.height + mark.size
        if not (is_ink and is_near and mark.darkness > PALE * digit.darkness):
            return False
        middle = (mark.left + mark.right) / 2
        if mark.bottom < digit.top + digit.height / 4:  # a 5's flag, or where the pen came down
            return bool(max(mark.left - digit.right, digit.left - mark.right) > digit.height / 8)
        return not digit.left < middle < digit.right

    return list(filter(is_beside, page.marks))


def is_sure(page: WrittenPage, ink: Mark, opinion: Opinion) -> bool:
    """The capsules know no letters, and so take an S for a clear 5. The recogniser knows them."""
    if page.as_given is not None:
        return opinion.is_clear
    row = row_around([ink], page.picture, side_margin=1).cut_from(page.picture)
    guesses = recognise_once(row, shortest=SHORTEST_ROW // 3)  # which takes a third of the time
    guess = guesses[0] if len(guesses) == 1 else Guess()
    if guess.text in LETTERS:
        return opinion.is_clear and guess.digit_probabilities[int(opinion.digit)] > RULED_OUT
    agree = guess.text == opinion.digit and guess.probability > SURE
    return opinion.is_clear or (agree and opinion.lengths.max() > SOME_DIGIT)


def one_digit(page: WrittenPage, judge: Judge) -> Character | None:
    marks = writing_among(page.marks)
    whole, height = joined(marks), usual_height(marks)
    is_all = all(is_dust(mark, whole.height) for mark in set(page.marks) - set(marks))
    if whole.width > 1.2 * whole.height or not is_all or surrounds_writing(marks[0], marks):
        return None
    tall = tall_among(marks)[:10]
    opinion, *of_parts = judge([whole, *(tall if tall[1:] else [])])
    clear = [mark for mark, own in zip(tall, of_parts, strict=False) if own.is_clear]
    are_several = any(clear[0].gap_to(other) > 0.2 * height for other in clear)
    is_digit = opinion.is_clear or (opinion.lengths.max() > FAINT_DIGIT and not is_busy(page))
    if are_several or not is_digit:
        return None
    has_more_ink = page.pale_strokes or page.blots or ink_beside(page)
    is_doubtful = bool(has_more_ink) or not is_sure(page, whole, opinion)
    return Character(whole, Guess(), opinion, opinion.digit, is_doubtful)
