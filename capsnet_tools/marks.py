"""Gather the ink into marks, one for each digit, and put them in reading order."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import KDTree

from capsnet_support.basics import Array
from capsnet_tools.ink import FAINTEST_INK, Box

MOST_PIECES = 2000  # the lightest of any more are dust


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


def belongs_to(piece: Mark, mark: Mark) -> bool:
    """Whether a piece is part of a digit, as the flag of a 5 or half of a broken stroke is."""
    tall, short = sorted([piece.height, mark.height], reverse=True)
    overlap = min(piece.right, mark.right) - max(piece.left, mark.left)
    rows_apart = max(piece.top, mark.top) - min(piece.bottom, mark.bottom)
    if -overlap > 0.3 * tall or rows_apart > 0.3 * tall:
        return False
    gap = KDTree(mark.points).query(piece.points[:: len(piece.points) // 200 + 1])[0].min()
    if short < 0.45 * tall:
        return bool(gap < 0.3 * tall)
    if rows_apart > -0.3 * short:  # one above the other
        return bool(overlap > 0 and gap < 0.2 * tall)
    if short < 0.7 * tall and overlap > 0:
        return bool(gap < 0.15 * tall)
    return bool(overlap > 0.6 * min(piece.width, mark.width) and gap < 0.12 * tall)


def find_marks(ink: Array) -> list[Mark]:
    """Each digit's ink, without the specks."""
    marks: list[Mark] = []
    for piece in find_pieces(ink):
        middle = piece.points.mean(axis=0)
        owners = [mark for mark in marks if belongs_to(piece, mark)]
        if owners:
            owner = min(owners, key=lambda mark: np.hypot(*(mark.points - middle).T).min())
            marks[marks.index(owner)] = joined([owner, piece])
        elif not is_dust(piece, ink.shape):
            marks.append(piece)
    if not marks:
        return []
    # The mark that holds the middle of all the ink is of the usual size.
    by_mass = sorted(marks, key=lambda mark: mark.mass)
    totals = np.cumsum([mark.mass for mark in by_mass])
    usual = by_mass[int(np.searchsorted(totals, totals[-1] / 2))]
    return [m for m in marks if m.mass >= 0.1 * usual.mass and m.height >= 0.35 * usual.height]


def in_rows(marks: list[Mark]) -> list[list[Mark]]:
    """Rows from the top, each from the left. A row may slope: a mark follows its neighbour."""
    rows: list[list[Mark]] = []
    for mark in sorted(marks, key=lambda mark: mark.left + mark.right):
        shares = [
            (min(mark.bottom, last.bottom) - max(mark.top, last.top))
            / min(mark.height, last.height)
            for *_, last in rows
        ]
        if max(shares, default=0) > 0.25:
            rows[int(np.argmax(shares))].append(mark)
        else:
            rows.append([mark])
    return sorted(rows, key=lambda row: float(np.mean([mark.top + mark.bottom for mark in row])))
