"""Gather the ink into connected marks, and the marks into rows.

Which marks make a digit is not decided here, but by the network, in reading.py.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from capsnet_support.arrays import Array
from capsnet_support.pictures.handwriting.ink import FAINTEST_INK, Box, is_strip

MOST_PIECES = 20_000  # a picture with more is no writing
SMALLEST_WRITING = 7  # pixels
INK_THRESHOLD = 0.3  # of the writing's strength
SHORTEST_DIGIT = 0.45  # of its row's height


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

    def mask(self) -> Array:
        """Which pixels of its box are its own."""
        own = np.zeros((self.height, self.width), bool)
        own[self.points[:, 0] - self.top, self.points[:, 1] - self.left] = True
        return own


@dataclass
class TextRow:
    marks: list[Mark]
    height: float  # of its usual digit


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


def is_stroke(mark: Mark) -> bool:
    """As against a speck or a blot, whatever the page's size."""
    size = max(mark.height, mark.width)
    return bool(size >= SMALLEST_WRITING and len(mark.points) < 0.6 * size**2)


def usual_height(marks: list[Mark]) -> float:
    """Half of the ink, dashes apart, is in marks that are no higher."""
    upright = [mark for mark in marks if 4 * mark.height > mark.width] or marks
    upright = sorted(upright, key=lambda mark: mark.height)
    totals = np.cumsum([mark.mass for mark in upright])
    return float(upright[int(np.searchsorted(totals, totals[-1] / 2))].height)


def find_marks(ink: Array) -> list[Mark]:
    """The threshold follows the writing's own strength, whatever a speck or an edge has."""
    faint = [piece for piece in pieces_of(ink, FAINTEST_INK) if is_stroke(piece)]
    inner = [piece for piece in faint if not hugs_the_edge(piece, ink.shape)]
    if not inner:
        return []
    strength, height = np.percentile(ink[tuple(joined(inner).points.T)], 90), usual_height(inner)

    is_close_crop = is_strip(ink.shape) and height > 0.55 * len(ink)

    def is_edge_of_a_box(piece: Mark) -> bool:
        is_like_the_writing = is_close_crop and 0.6 < piece.height / height < 1.4
        is_cut_off = piece.width < 4 and (piece.left == 0 or piece.right == ink.shape[1])
        return hugs_the_edge(piece, ink.shape) and (is_cut_off or not is_like_the_writing)

    pieces = pieces_of(ink, max(FAINTEST_INK / 2, INK_THRESHOLD * strength))
    return [piece for piece in pieces if not is_edge_of_a_box(piece)]


def level_fraction(mark: Mark, other: Mark) -> float:
    """How much of the shorter of two marks lies level with the other."""
    level = min(mark.bottom, other.bottom) - max(mark.top, other.top)
    return float(level / min(mark.height, other.height))


def box_gaps(mark: Mark, others: Array) -> Array:
    """The distances from a mark to other boxes, each given as top, left, bottom and right."""
    top, left, bottom, right = others.T
    down = np.maximum(top - mark.bottom, mark.top - bottom).clip(0)
    across = np.maximum(left - mark.right, mark.left - right).clip(0)
    return np.asarray(np.hypot(2 * down, across))  # a row goes on sideways


def boxes_of(marks: list[Mark]) -> Array:
    return np.array([(mark.top, mark.left, mark.bottom, mark.right) for mark in marks])


def level_groups(marks: list[Mark]) -> list[list[Mark]]:
    """A row may slope, so each mark follows its neighbours on the left."""
    groups: list[list[Mark]] = []
    for mark in sorted(marks, key=lambda mark: mark.left + mark.right):
        levels = [max(level_fraction(mark, other) for other in group[-3:]) for group in groups]
        if max(levels, default=0) > 0.25:
            groups[int(np.argmax(levels))].append(mark)
        else:
            groups.append([mark])
    # The halves of a broken digit lie one just above the other, and are no two rows.
    for group in [group for group in groups if len(group) <= 2]:
        whole = joined(group)
        for other in groups:
            if other is not group and box_gaps(whole, boxes_of(other)).min() < 0.3 * whole.height:
                other += group
                groups.remove(group)
                break
    return groups


def in_rows(marks: list[Mark]) -> list[TextRow]:
    """Rows from the top. The largest writing gathers the small marks near it, and so on down."""
    rows: list[TextRow] = []
    while strokes := [mark for mark in marks if is_stroke(mark)]:
        height = usual_height(strokes)
        tall = {mark for mark in strokes if mark.height >= SHORTEST_DIGIT * height}
        if rows and height < 0.2 * rows[0].height:
            break  # it is dust, beside writing that large
        groups = level_groups([mark for mark in strokes if mark in tall])
        found = [TextRow(group, usual_height(group)) for group in groups]
        owners = [row for row in found for _ in row.marks]
        boxes, far = boxes_of([mark for row in found for mark in row.marks]), list[Mark]()
        for mark in (mark for mark in marks if mark not in tall):
            gaps = box_gaps(mark, boxes)
            nearest = owners[gaps.argmin()]
            (nearest.marks if gaps.min() < nearest.height else far).append(mark)
        rows, marks = rows + found, far
    return sorted(rows, key=lambda row: float(np.mean([m.top + m.bottom for m in row.marks])))
