"""Weigh the recogniser's reading of a line against the capsule network's, and space the line."""

import itertools
from collections.abc import Callable

import numpy as np

from capsnet_support.pictures.handwriting.marks import SHORTEST_DIGIT, Mark, usual_height
from capsnet_tools.reading.characters import CERTAIN, LIKELY, SURE, UNREAD, Character, Opinion

Judge = Callable[[list[Mark]], list[Opinion]]
FAINT_DIGIT, SOME_DIGIT = 0.2, 0.4  # lengths of the longest capsule
# Each digit's probability is multiplied by one of these, to the power of its capsule's length.
WEIGHT_IN_A_ROW, WEIGHT_ALONE = 50, 100_000
LEAST_PROBABILITY = 0.001
LETTER_WEIGHT = 0.003  # among digits, where an S is more often a 5
APART = 0.45  # a character stands alone if it has gaps of this many of its heights on both sides
WIDEST = 1.2  # of its height, or of its neighbours'; ink that is wider may hold two digits
SLASH = 1.15  # a slash, which both readers often take for a 1, is this much higher than its digits
DIGITS, POINTS_AND_DASHES = set("0123456789"), set(".,-=\N{EM DASH}")


def stand_alone(line: list[Character]) -> list[bool]:
    gaps = [np.inf, *(b.mark.left - a.mark.right for a, b in itertools.pairwise(line)), np.inf]
    return [min(gaps[n : n + 2]) > APART * each.mark.height for n, each in enumerate(line)]


def are_in_numbers(line: list[Character]) -> list[bool]:
    """Whether each character's word has a digit, and no more sure letters than digits."""
    guesses = [each.guess for each in line]
    words = np.cumsum([guess.starts_word for guess in guesses], dtype=int)
    digits = np.bincount(words, [guess.text in DIGITS for guess in guesses])
    letters = np.bincount(words, [g.text.isalpha() and g.probability > SURE for g in guesses])
    return list(digits[words] >= np.maximum(1, letters[words]))


def settle(
    character: Character, is_alone: bool, is_in_number: bool, height: float
) -> tuple[str, bool]:
    """The character's text, and whether it is doubtful. `height` is usual in its line."""
    guess, mark, (lengths, seen, is_clear) = character.guess, character.mark, character.opinion
    if not guess.probability:  # any stray stroke of a neighbour makes a good 1
        is_read = lengths.max() > SOME_DIGIT if is_alone else is_clear and seen != "1"
        return seen if is_read else UNREAD, seen == "1" or not (is_clear and is_alone)
    is_lone_one = is_alone and is_clear and seen == "1" and guess.probability < CERTAIN
    if guess.is_sign and is_lone_one and mark.height > SHORTEST_DIGIT * height:
        return seen, True
    # A slash or a bracket makes a good 1 too, and a dot makes a good 0.
    if guess.is_sign and not (is_clear and seen != "1" and mark.is_stroke):
        return guess.text, guess.probability < (LIKELY if guess.text in POINTS_AND_DASHES else SURE)

    weights = (WEIGHT_ALONE if is_alone else WEIGHT_IN_A_ROW) ** lengths
    scores = weights * (guess.digit_probabilities + LEAST_PROBABILITY)
    own = guess.probability * (LETTER_WEIGHT if is_in_number and not guess.is_sign else 1)
    is_kept = guess.text not in DIGITS and (guess.probability > CERTAIN or own > scores.max())
    text = guess.text if is_kept else str(scores.argmax())
    if is_alone and is_clear:
        return text, seen != text or (seen != guess.text and guess.probability > SURE)
    has_opinion = is_clear or (is_alone and lengths.max() > SOME_DIGIT)
    disagree, needed = text != guess.text or (has_opinion and seen != text), SURE
    if (is_in_number or is_alone) and not (seen == text and lengths.max() > FAINT_DIGIT):
        needed = CERTAIN if mark.width < WIDEST * min(mark.height, height) else np.inf
    return text, disagree or guess.probability < needed or not mark.mass


def settle_line(line: list[Character], judge: Judge) -> None:
    """The capsules are asked about all that may be a digit, and not about the letters of words."""
    cases = list(zip(line, stand_alone(line), are_in_numbers(line), strict=True))
    asked = [each for each, *why in cases if any(why) or each.guess.text in DIGITS | {UNREAD}]
    for each, opinion in zip(asked, judge([each.mark for each in asked]), strict=True):
        each.opinion = opinion
    height = np.median([each.mark.height for each in line if not each.guess.is_sign] or 0)
    for each, is_alone, is_in_number in cases:
        each.text, each.is_doubtful = settle(each, is_alone, is_in_number, height)
    for before, each, after in zip(line, line[1:], line[2:], strict=False):
        is_long = each.mark.height > SLASH * max(before.mark.height, after.mark.height)
        if each.text == "1" and each.guess.probability < CERTAIN and is_long:
            each.text, each.is_doubtful = "/", True


def text_of(line: list[Character]) -> str:
    """Digits that stand evenly apart, as in boxes, are one number. A far wider gap parts two."""
    marks, alone = [each.mark for each in line], stand_alone(line)
    spare = np.array([max(0, 0.6 * m.height - m.width) / 2 for m in marks])  # beside a narrow 1
    gaps = [b.left - a.right for a, b in itertools.pairwise(marks)] - spare[1:] - spare[:-1]
    widest = max(usual_height(marks), 2.2 * np.percentile(gaps, 40) if len(gaps) > 2 else 0)
    text = line[0].text
    for n, (before, each) in enumerate(itertools.pairwise(line)):
        are_lone_digits = alone[n] and alone[n + 1] and {before.text, each.text} <= DIGITS
        is_spaced = gaps[n] > widest or (each.guess.starts_word and not are_lone_digits)
        text += f" {each.text}" if is_spaced else each.text
    return text
