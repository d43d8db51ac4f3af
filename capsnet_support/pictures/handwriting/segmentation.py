"""Gather the ink into marks, one for each digit, and put them in reading order."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from capsnet_support.arrays import Array
from capsnet_support.pictures.handwriting.ink import FAINTEST_INK, Box

MOST_PIECES = 2000  # the lightest of any more are dust
MANY_DIGITS = 6  # fewer large pieces may all belong to one digit


@dataclass(eq=False)
class Mark:
    points: Array  # [pixels, 2]: rows and columns
    mass: float

    def __post_init__(self) -> None:
        self.top, self.left = self.points.min(axis=0).tolist()
        self.bottom, self.right = (self.points.max(axis=0) + 1).tolist()
        self.height, self.width = self.bottom - self.top, self.right - self.left

    @property
    def box(self) -> Box:
        return slice(self.top, self.bottom), slice(self.left, self.right)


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
    return bool(distances.min() <= near / 3 and np.percentile(distances, 90) <= near)


def is_dust(piece: Mark, shape: tuple[int, ...]) -> bool:
    return bool(max(piece.height, piece.width) < max(6, 0.015 * max(shape)))


def find_pieces(ink: Array) -> list[Mark]:
    """The threshold follows the writing's own strength, whatever a speck or an edge has."""
    faint = pieces_of(ink, FAINTEST_INK)
    writing = [piece for piece in faint if not is_dust(piece, ink.shape)]
    inner = [piece for piece in writing if not hugs_the_edge(piece, ink.shape)]
    if not inner:
        return []
    strength = np.percentile(ink[tuple(joined(inner).points.T)], 90)
    pieces = pieces_of(ink, max(FAINTEST_INK / 2, 0.3 * strength))
    return [piece for piece in pieces if not hugs_the_edge(piece, ink.shape)]


def usual_mark(marks: list[Mark]) -> Mark:
    """Half of all the ink is in lighter marks than this one."""
    by_mass = sorted(marks, key=lambda mark: mark.mass)
    totals = np.cumsum([mark.mass for mark in by_mass])
    return by_mass[int(np.searchsorted(totals, totals[-1] / 2))]


def belongs_to(piece: Mark, mark: Mark, usual_height: float) -> bool:
    """Whether a piece is part of a digit, as the flag of a 5 or half of a broken stroke is.

    `usual_height` is that of the page's digits, or infinite if it has too few to tell.
    """
    short, tall = sorted([piece.height, mark.height])
    size = min(tall, usual_height)
    overlap = min(piece.right, mark.right) - max(piece.left, mark.left)
    rows_apart = max(piece.top, mark.top) - min(piece.bottom, mark.bottom)
    if -overlap > 0.3 * size or rows_apart > 0.3 * size:
        return False
    gap = KDTree(mark.points).query(piece.points[:: len(piece.points) // 200 + 1])[0].min()
    if max(piece.height, piece.width) < 0.12 * size:  # a speck, or a crumb of a faint stroke
        return bool(gap < 0.1 * size)
    if short < 0.4 * size:
        return bool(gap < 0.3 * size)
    if rows_apart > -0.3 * short:  # one above the other
        fits_a_row = short + tall + rows_apart < 1.4 * usual_height
        return bool(overlap > 0 and gap < (0.2 if fits_a_row else 0.07) * size)
    if short < 0.7 * size and overlap > 0:
        return bool(gap < 0.15 * size)
    is_narrow = piece.width + mark.width - overlap < 0.85 * (short + tall + rows_apart)
    if is_narrow and overlap > -0.05 * size and gap < 0.09 * size:  # the two strokes of a 4
        return True
    return bool(overlap > 0.6 * min(piece.width, mark.width) and gap < 0.12 * size)


def gathered(pieces: list[Mark], usual_height: float, shape: tuple[int, ...]) -> list[Mark]:
    """Join each piece to the nearest heavier one that it belongs to."""
    marks: list[Mark] = []
    for piece in pieces:
        middle = piece.points.mean(axis=0)
        owners = [mark for mark in marks if belongs_to(piece, mark, usual_height)]
        if owners:
            owner = min(owners, key=lambda mark: np.hypot(*(mark.points - middle).T).min())
            marks[marks.index(owner)] = joined([owner, piece])
        elif not is_dust(piece, shape):
            marks.append(piece)
    return marks


def find_marks(ink: Array) -> list[Mark]:
    """Each digit's ink, without the specks."""
    pieces = find_pieces(ink)
    if not pieces:
        return []
    usual = usual_mark(pieces)
    heights = [piece.height for piece in pieces if piece.mass > 0.3 * usual.mass]
    usual_height = float(np.median(heights)) if len(heights) >= MANY_DIGITS else np.inf
    marks = gathered(pieces, usual_height, ink.shape)
    marks = gathered(marks, usual_height, ink.shape)  # crumbs may have closed a gap
    if not marks:
        return []
    usual = usual_mark(marks)
    shortest = 0.35 * min(usual.height, usual_height)
    return [mark for mark in marks if mark.mass >= 0.1 * usual.mass and mark.height >= shortest]


def level_fraction(mark: Mark, other: Mark) -> float:
    """How much of the shorter of two marks lies level with the other."""
    level = min(mark.bottom, other.bottom) - max(mark.top, other.top)
    return float(level / min(mark.height, other.height))


def in_rows(marks: list[Mark]) -> list[list[Mark]]:
    """Rows from the top, each from the left. A row may slope: a mark follows its neighbours."""
    rows: list[list[Mark]] = []
    for mark in sorted(marks, key=lambda mark: mark.left + mark.right):
        fractions = [max(level_fraction(mark, other) for other in row[-3:]) for row in rows]
        if max(fractions, default=0) > 0.25:
            rows[int(np.argmax(fractions))].append(mark)
        else:
            rows.append([mark])
    return sorted(rows, key=lambda row: float(np.mean([mark.top + mark.bottom for mark in row])))
