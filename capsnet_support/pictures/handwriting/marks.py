"""Gather the ink into connected marks."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from capsnet_support.arrays import Array
from capsnet_support.pictures.handwriting.ink import FAINTEST_INK, Box

MOST_PIECES = 20_000  # a picture with more is no writing
SMALLEST_WRITING, SHORTEST_PALE = 7, 20  # pixels
PALEST_INK, LARGEST_SPECK = 0.025, 3  # as a fraction of the paper's brightness, and in pixels
INK_THRESHOLD = 0.3  # of the writing's strength
SHORTEST_DIGIT = 0.45  # of the writing's usual height


MOST_PARTS = 20  # of one digit


@dataclass(eq=False)
class Mark:
    points: Array  # [pixels, 2]: rows and columns
    mass: float

    def __post_init__(self) -> None:
        self.top, self.left = self.points.min(axis=0).tolist()
        self.bottom, self.right = (self.points.max(axis=0) + 1).tolist()
        self.height, self.width = self.bottom - self.top, self.right - self.left
        self.size, self.darkness = max(self.height, self.width), self.mass / len(self.points)
        # A speck or a blot is no stroke, whatever the page's size.
        self.is_stroke = self.size >= SMALLEST_WRITING and len(self.points) < 0.6 * self.size**2

    @property
    def box(self) -> Box:
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def mask(self) -> Array:
        """Which pixels of its box are its own."""
        own = np.zeros((self.height, self.width), bool)
        own[self.points[:, 0] - self.top, self.points[:, 1] - self.left] = True
        return own

    def gap_to(self, other: "Mark") -> float:
        """Between their boxes. A gap downwards counts twice, since writing goes on sideways."""
        down = max(0, other.top - self.bottom, self.top - other.bottom)
        return math.hypot(2 * down, max(0, other.left - self.right, self.left - other.right))


def joined(marks: list[Mark]) -> Mark:
    return Mark(np.concatenate([mark.points for mark in marks]), sum(mark.mass for mark in marks))


def pieces_of(ink: Array, threshold: float) -> list[Mark]:
    """The connected regions of ink, the heaviest first."""
    strong = ink > threshold
    regions, count = ndimage.label(ndimage.maximum_filter(strong, 2), np.ones((3, 3)))
    regions *= strong
    masses, boxes = np.bincount(regions.ravel(), ink.ravel())[1:], ndimage.find_objects(regions)
    pieces = []
    for index in np.argsort(-masses, kind="stable")[: min(count, MOST_PIECES)]:
        rows, columns = box = boxes[index]
        points = np.argwhere(regions[box] == index + 1) + np.array([rows.start, columns.start])
        pieces.append(Mark(points, masses[index]))
    return pieces


def hugs_the_edge(piece: Mark, shape: tuple[int, ...]) -> bool:
    """As the corner or the side of a form's box does, where a scan was cut a little askew."""
    distances = np.minimum(piece.points, np.array(shape) - 1 - piece.points).min(axis=1)
    near = 0.07 * min(shape)
    if distances.min() > 0 and piece.size < near:  # small writing in the margin of a large page
        return False
    return bool(distances.min() <= near / 3 and np.percentile(distances, 90) <= near)


def usual_height(marks: list[Mark]) -> float:
    """Half of the ink, dashes and blots apart, is in marks that are no higher."""
    strokes = [mark for mark in marks if mark.is_stroke] or marks
    upright = [mark for mark in strokes if 4 * mark.height > mark.width] or strokes
    upright = sorted(upright, key=lambda mark: mark.height)
    totals = np.cumsum([mark.mass for mark in upright])
    return float(upright[int(np.searchsorted(totals, totals[-1] / 2))].height) if marks else 0


def tall_among(marks: list[Mark]) -> list[Mark]:
    height = usual_height(marks)
    return [mark for mark in marks if mark.height >= SHORTEST_DIGIT * height]


def is_speck(mark: Mark) -> bool:
    """Dust is tiny, or else round and solid. A tiny digit has gaps, or is a tall 1."""
    is_solid = len(mark.points) > 0.7 * mark.size**2
    return bool(mark.height <= LARGEST_SPECK or is_solid)


def find_marks(ink: Array) -> tuple[list[Mark], list[Mark]]:
    """The marks, and what may be writing but is too pale or too small to be among them."""

    def inner(threshold: float) -> list[Mark]:
        return [piece for piece in pieces_of(ink, threshold) if not hugs_the_edge(piece, ink.shape)]

    strokes = [piece for piece in inner(FAINTEST_INK) if piece.is_stroke]
    if not strokes:
        # The paler a stroke is, the higher it must be, or it is what a printed line has left.
        pale = [m for m in inner(PALEST_INK) if m.is_stroke and m.height * m.darkness > 0.5]
        tiny = [m for m in inner(max(FAINTEST_INK, ink.max() / 2)) if not is_speck(m)]
        return [], pale or tiny
    # The threshold follows the writing's own strength, whatever a speck or an edge has.
    strength = np.percentile(ink[tuple(joined(strokes).points.T)], 90)
    threshold = max(FAINTEST_INK / 2, INK_THRESHOLD * strength)
    shortest = max(SHORTEST_PALE, SHORTEST_DIGIT * usual_height(strokes))
    pale = [m for m in strokes if m.height > shortest and ink[tuple(m.points.T)].max() <= threshold]
    return inner(threshold), pale


def writing_among(marks: list[Mark]) -> list[Mark]:
    """The marks without the specks around them."""
    height = usual_height(marks)
    tall = tall_among(marks)[:MOST_PARTS]
    left, right = min(mark.left for mark in tall), max(mark.right for mark in tall)

    def belongs(mark: Mark) -> bool:
        is_flag = mark.is_stroke and mark.left < right + 0.1 * height and mark.right > left
        return min(map(mark.gap_to, tall)) < (0.6 if is_flag else 0.2) * height

    return list(filter(belongs, marks))
