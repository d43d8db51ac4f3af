"""The characters that the recogniser names in a row, and the ink that each was written in."""

import string
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.pictures.handwriting.marks import SHORTEST_DIGIT, Mark, joined, usual_height
from capsnet_tools.reading.rows import Row

UNREAD = "?"
LIKELY, SURE, CERTAIN = 0.4, 0.9, 0.99  # the recogniser's probabilities
# The usual signs. It knows thousands of others, and takes some digits for them.
SIGNS = {*string.punctuation, *"×÷€£¥°·…\N{EN DASH}\N{EM DASH}一"} - {"|"}
SPECK, SMALL, REACH, WIDE = 0.1, 0.3, 0.4, 0.8  # in heights of the row's writing
PALE = 0.7  # of its darkness; a small mark that is paler belongs to the paper's pattern


class Guess(NamedTuple):
    """The recogniser's."""

    text: str = UNREAD
    place: float = 0  # from 0 at the row's start to 1 at its end
    probability: float = 0  # it is 0 for ink that the recogniser passed over
    digit_probabilities: Array = np.zeros(10)
    starts_word: bool = False

    @property
    def is_sign(self) -> bool:
        return self.text in SIGNS


class Opinion(NamedTuple):
    """The capsule network's."""

    lengths: Array = np.zeros(10)
    digit: str = UNREAD
    is_clear: bool = False  # by its run's own threshold of doubt


@dataclass(eq=False)
class Character:
    mark: Mark  # it has no mass if its ink was not found
    guess: Guess
    opinion: Opinion = field(default_factory=Opinion)
    text: str = UNREAD
    is_doubtful: bool = True


def characters_of(row: Row, guesses: list[Guess]) -> tuple[list[Character], list[Mark]]:
    """From left to right. Also returns the small marks that are no part of any character."""
    height = usual_height(row.marks) or row.height
    darkness = joined(row.marks).darkness if row.marks else 0
    places = np.array([guess.place for guess in guesses]) * row.width / height
    is_sign = np.array([guess.is_sign for guess in guesses], bool)
    pieces: list[list[Mark]] = [[] for _ in guesses]
    left_over = []
    for mark in sorted(row.marks, key=lambda mark: -mark.mass):
        is_small = mark.height < SMALL * height
        if mark.size < max(2, SPECK * height) or (is_small and mark.darkness < PALE * darkness):
            continue
        along = row.places(mark.points)[:, 0] * row.width / height
        distances = np.maximum(along.min() - places, places - along.max()).clip(0)
        distances += REACH / 2 * (is_sign != is_small)
        sharers = np.flatnonzero(distances == 0)
        if len(sharers) > 1 and np.ptp(along) > WIDE:  # they touch, and each takes its own side
            nearest = sharers[abs(along[:, None] - places[sharers]).argmin(axis=1)]
            for number in np.unique(nearest):
                is_own = nearest == number
                pieces[number].append(Mark(mark.points[is_own], mark.mass * is_own.mean()))
            continue
        # A character may have more marks, as 5, ÷ and a broken stroke do, in line with its first.
        for number in np.lexsort([abs(places - along.mean()), distances])[:2]:
            own = pieces[number]
            is_near = distances[number] < REACH and (not own or (is_small and is_sign[number]))
            overlap = min(mark.right, own[0].right) - max(mark.left, own[0].left) if own else 0
            if is_near or overlap > mark.width / 4:
                pieces[number].append(mark)
                break
        else:
            left_over.append(mark)

    found = [
        Character(joined(own) if own else row.cell(guess.place), guess)
        for guess, own in zip(guesses, pieces, strict=True)
    ]
    tall = [mark for mark in left_over if mark.height >= SHORTEST_DIGIT * height]
    found += [Character(mark, Guess(UNREAD, row.places(mark.points)[:, 0].mean())) for mark in tall]
    return sorted(found, key=lambda each: each.guess.place), [m for m in left_over if m not in tall]
