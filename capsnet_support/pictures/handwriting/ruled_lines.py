"""Take printed lines out of the ink: ruled and squared paper, and the edges of a form's boxes.

A stroke can be straight too. But it has a free end, and a printed line runs on to the picture's
edge or to another printed line. The functions work on lines that run across; those that run down
are found in the transposed picture.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from capsnet_support.arrays import Array
from capsnet_support.pictures.handwriting.ink import FAINTEST_INK, bounds, is_strip, odd

FAINTEST_LINE = 0.04
STEEPEST = 0.15  # a slope: about 8°
MOST_LINES = 200


@dataclass(eq=False)
class Line:
    runs_down: bool
    columns: Array  # every column from its start to its end
    rows: Array  # the row of its middle in each
    thickness: float

    def points(self) -> Array:
        """[length, 2]: rows and columns in the upright picture."""
        points = np.column_stack([self.rows, self.columns])
        return points[:, ::-1] if self.runs_down else points


def thin_runs(mask: Array, thickest: float) -> tuple[Array, Array, Array]:
    """The middle row, the column and the height of each short vertical run of a mask."""
    changes = np.diff(mask.T.astype(np.int8), prepend=0, append=0)
    (columns, tops), (_, bottoms) = np.nonzero(changes == 1), np.nonzero(changes == -1)
    thin = bottoms - tops <= thickest
    return ((tops + bottoms - 1) / 2)[thin], columns[thin], (bottoms - tops)[thin]


def longest_stretch(is_inked: Array, gap: int) -> Array:
    """The indices of the longest stretch of True, bridging short gaps."""
    inked = np.flatnonzero(is_inked)
    stretches = np.split(inked, np.flatnonzero(np.diff(inked) > gap) + 1)
    longest = max(stretches, key=len)
    return np.arange(longest[0], longest[-1] + 1) if len(longest) else longest


def straight_lines(ink: Array, runs_down: bool) -> list[Line]:
    """A Hough transform: each thin run votes for every line through it."""
    height, width = ink.shape
    shortest, slack = max(20, min(ink.shape) // 5), max(1.0, width / 400)
    # Half of the darkest nearby ink, so that a line's blurred sides do not count as its thickness.
    mask = ink > np.maximum(FAINTEST_LINE, ndimage.maximum_filter1d(ink, 3, axis=0) / 2)
    rows, columns, heights = thin_runs(mask, max(3, min(0.08 * height, 0.04 * max(ink.shape))))
    if len(rows) < shortest:
        return []
    steps = int(STEEPEST * width / slack / 1.5)
    slopes, margin = np.arange(-steps, steps + 1) * 1.5 * slack / width, STEEPEST * width + 1
    bins = int((height + 2 * margin) / slack) + 2

    def votes_of(chosen: Array) -> Array:
        offsets = (rows[chosen] - slope * columns[chosen] + margin for slope in slopes)
        counts = np.array([np.bincount((o / slack).astype(int), minlength=bins) for o in offsets])
        return np.asarray(counts[:, :-1] + counts[:, 1:])

    near_ink = ndimage.maximum_filter1d(mask, odd(2 * slack + 1), axis=0)
    unused, lines = np.ones(len(rows), bool), []
    votes = votes_of(unused)
    for _ in range(MOST_LINES):
        best, offset = np.unravel_index(votes.argmax(), votes.shape)
        if votes[best, offset] < 0.6 * shortest:
            break
        distances = abs(rows - slopes[best] * columns + margin - (offset + 1) * slack)
        on_line = unused & (distances <= slack)
        fitted_rows = np.polyval(np.polyfit(columns[on_line], rows[on_line], 1), np.arange(width))
        is_inked = near_ink[np.rint(fitted_rows).astype(int).clip(0, height - 1), np.arange(width)]
        stretch = longest_stretch(is_inked, max(4, width // 30))
        if len(stretch) >= shortest and np.isin(stretch, columns[on_line]).mean() > 0.4:
            thickness = float(np.median(heights[on_line]))
            lines.append(Line(runs_down, stretch, fitted_rows[stretch], thickness))
        spent = unused & (distances <= 2 * slack)
        votes, unused = votes - votes_of(spent), unused & ~spent
    return lines


def printed_lines(lines: list[Line], ink: Array) -> list[Line]:
    reach = 2 + 0.02 * max(ink.shape)
    marks, _ = ndimage.label(ink > FAINTEST_LINE, np.ones((3, 3)))
    mark_boxes = ndimage.find_objects(marks)

    def edge_distances(points: Array) -> Array:
        return np.asarray(np.minimum(points, np.array(ink.shape) - 1 - points).min(axis=1))

    def crosses_the_picture(line: Line) -> bool:
        return bool(edge_distances(line.points()[[0, -1]]).max() <= reach)

    def underlines(line: Line) -> bool:
        """Whether it is far wider than the writing that it touches is high."""
        touched = marks[tuple(np.rint(line.points()).astype(int).clip(0, limits).T)]
        heights = [mark_boxes[m - 1][0].stop - mark_boxes[m - 1][0].start for m in {*touched} - {0}]
        shortest = max(2 * max(heights, default=0), ink.shape[1] / 2)
        return not line.runs_down and len(line.columns) > shortest

    def is_held(end: Array, line: Line, others: list[Line]) -> bool:
        crossing = (other for other in others if other.runs_down != line.runs_down)
        return edge_distances(end[None])[0] <= reach or any(
            np.hypot(*(other.points() - end).T).min() <= reach for other in crossing
        )

    limits = np.array(ink.shape) - 1
    across = [line for line in lines if crosses_the_picture(line)]
    # The sides of boxes hold each other. A digit may well reach from one ruled line to the next.
    sides = [line for line in lines if line not in across]
    while loose := [
        line for line in sides if not all(is_held(e, line, sides) for e in line.points()[[0, -1]])
    ]:
        sides = [line for line in sides if line not in loose]
    return [line for line in lines if line in across or line in sides or underlines(line)]


def strip_around(line: Line, shape: tuple[int, ...]) -> tuple[Array, Array]:
    """The rows and columns of a line and of a few pixels on each side of it."""
    reach = int(line.thickness / 2 + max(2, shape[1] / 300))
    rows = np.rint(line.rows).astype(int) + np.arange(-reach, reach + 1)[:, None]
    return rows.clip(0, shape[0] - 1), line.columns


def erase(ink: Array, line: Line) -> None:
    """Subtract a line from the ink, and repair the strokes that cross it."""
    place = strip_around(line, ink.shape)
    strip = ink[place]  # [2·reach + 1, length]
    # Most of the line's length is bare, so a low percentile along it is the line alone. A tilted
    # line steps from row to row, so each row also answers for its neighbours.
    widened = ndimage.maximum_filter1d(strip, 3, axis=0)
    window = odd(max(len(line.columns) / 2, min(ink.shape)))
    level = np.array([ndimage.percentile_filter(row, 35, window) for row in widened])
    darker = np.where(strip > 1.25 * level + FAINTEST_LINE, strip, 0)
    on_line = level > FAINTEST_LINE
    repaired = ndimage.grey_closing(darker, (odd(on_line.sum(axis=0).max() + 2), 1))
    slanted = ndimage.grey_closing(ndimage.maximum_filter1d(darker, 3, axis=1), (len(strip), 1))
    ink[place] = np.where(on_line, np.maximum(repaired, np.minimum(slanted, strip)), strip)


def is_tight_crop(ink: Array, cleaned: Array, lines: list[Line]) -> bool:
    """In a picture cut close around a digit, the digit's own strokes run from edge to edge."""
    if len(lines) > 2 or is_strip(ink.shape):
        return False
    left = cleaned > max(FAINTEST_INK, 0.5 * ink.max())
    if left.sum() < 0.02 * (ink > 0.5 * ink.max()).sum():  # the line was all: a 1, if upright
        middles = [line.rows.mean() / ink.shape[1] for line in lines if line.runs_down]
        return len(lines) == 1 and any(0.2 < middle < 0.8 for middle in middles)
    return bool((np.divide(left[bounds(left)].shape, ink.shape) > (0.9, 0.5)).all())


def without_rules(ink: Array) -> Array:
    lines = printed_lines(straight_lines(ink, False) + straight_lines(ink.T, True), ink)
    if not lines:
        return ink
    cleaned = erased(ink, lines)
    if is_tight_crop(ink, cleaned, lines):
        return ink
    printed = [line for line in lines if not is_tall_one(line, ink, cleaned)]
    return cleaned if len(printed) == len(lines) else erased(ink, printed) if printed else ink


def is_tall_one(line: Line, ink: Array, cleaned: Array) -> bool:
    """In a close crop of a row, a 1 runs from edge to edge. It is like the writing beside it."""
    if not (line.runs_down and is_strip(ink.shape)) or cleaned.max() <= FAINTEST_INK:
        return False
    strength = np.percentile(cleaned[cleaned > FAINTEST_INK], 90)
    is_as_dark = np.median(ink.T[strip_around(line, ink.T.shape)].max(axis=0)) > 0.6 * strength
    written_rows = (cleaned > 0.6 * strength).any(axis=1).sum()
    is_inside = 2 < line.rows.mean() < ink.shape[1] - 3
    return bool(is_as_dark and is_inside and written_rows > 0.7 * len(line.columns))


def erased(ink: Array, lines: list[Line]) -> Array:
    cleaned, off_the_lines = ink.copy(), np.ones(ink.shape, bool)
    for line in lines:
        erase(cleaned.T if line.runs_down else cleaned, line)
        marked = off_the_lines.T if line.runs_down else off_the_lines
        marked[strip_around(line, marked.shape)] = False
    # Where two lines cross, a dot is left. A stroke that lies along a line is longer.
    regions, _ = ndimage.label(cleaned > FAINTEST_LINE, np.ones((3, 3)))
    longest_dot = 4 + 3 * max(line.thickness for line in lines)
    for number, box in enumerate(ndimage.find_objects(regions), 1):
        region = regions[box] == number
        if max(region.shape) <= longest_dot and not off_the_lines[box][region].any():
            cleaned[box][region] = 0
    return cleaned
