"""Take printed lines out of the ink: ruled and squared paper, and a form's boxes.

A stroke can be thin and straight too. But a printed line runs from edge to edge, or far beyond the
writing, or is joined to others in a frame. Lines that run down are found in the transposed ink.
"""

import numpy as np
from scipy import ndimage

from capsnet_support.arrays import Array
from capsnet_support.pictures.handwriting.ink import FAINTEST_INK, bounds, is_strip

FAINTEST_LINE = 0.04
SHORTEST_LINE = 21  # pixels; over this length, a line that slopes or bends is still level


def run_heights(mask: Array) -> Array:
    """For each pixel of a mask, the height of the vertical run that it is in."""
    runs, _ = ndimage.label(mask, [[0, 1, 0]] * 3)
    return np.asarray(np.bincount(runs.ravel())[runs] * mask)


def extents(numbers: Array) -> Array:
    """The tops, bottoms, lefts and rights of numbered regions. Number 0 is the paper."""
    boxes = [(r.start, r.stop, c.start, c.stop) for r, c in ndimage.find_objects(numbers)]
    return np.array([(0, 0, 0, 0), *boxes]).T


class Lines:
    """The stretches of ink that run across, numbered. The other arrays have a value for each."""

    def __init__(self, ink: Array, threshold: float) -> None:
        mask, self.threshold = ink > threshold, threshold
        widened = ndimage.maximum_filter(mask, 3)
        self.numbers, _ = ndimage.label(ndimage.grey_opening(widened, (1, SHORTEST_LINE)))
        top, bottom, left, right = extents(self.numbers)
        self.length = right - left
        upper_edge = (np.diff(mask, axis=0, prepend=False) & mask) * self.numbers

        def usual(values: Array) -> Array:
            found = np.zeros(len(top))
            if (on_edge := upper_edge > 0).any():
                found[1:] = ndimage.median(values[on_edge], upper_edge[on_edge], range(1, len(top)))
            return found

        self.thickness = usual(run_heights(mask))
        self.darkness = usual(ndimage.maximum_filter1d(ink, 5, axis=0))
        is_thin = self.length > np.maximum(SHORTEST_LINE, 10 * self.thickness)
        area = np.bincount(self.numbers.ravel())
        self.is_plain = is_thin & (area < 2 * self.length * (self.thickness + 2))  # as no word is

        margins = np.array([top, left, len(ink) - bottom, ink.shape[1] - right])
        edges_met = (margins <= 2 + 0.02 * min(ink.shape)).sum(axis=0)
        self.crosses = is_thin & (edges_met > 1) & (self.length > min(ink.shape) / 5)
        regions, _ = ndimage.label(widened)
        region_top, region_bottom, *_ = extents(regions)
        height_touched = usual((region_bottom - region_top)[regions])
        self.underlines = is_thin & (self.length > np.maximum(ink.shape[1] / 2, 2 * height_touched))

    def erased(self, ink: Array, is_printed: Array) -> Array:
        """Where the ink is thicker or darker than its line, a stroke crosses it, and stays."""
        own = ndimage.maximum_filter1d(self.numbers * is_printed[self.numbers], 3, axis=0)
        is_bare = run_heights(ink > self.threshold) <= 1.5 * self.thickness[own] + 1
        is_as_faint = ink <= 1.25 * self.darkness[own] + FAINTEST_LINE
        return np.where((own > 0) & is_bare & is_as_faint, 0, ink)


def frames(across: Lines, down: Lines) -> list[Array]:
    """Which lines of each direction make closed boxes, or a comb of boxes with open tops."""
    meet = across.is_plain[across.numbers] & down.is_plain[down.numbers.T]
    pairs = [across.numbers[meet], down.numbers.T[meet]]
    joints, first = np.unique(pairs, axis=1, return_index=True)  # [2, joints]
    in_comb = np.zeros(len(first), bool)
    for lines, numbers, places in zip((across, down), joints, meet.nonzero()[::-1], strict=True):
        for number in np.flatnonzero(np.bincount(numbers) > 3):  # its teeth go from end to end
            own = numbers == number
            in_comb |= own & (np.ptp(places[first[own]]) > 0.8 * lines.length[number])
    for _ in range(4):  # a side of a box meets two others, and so do they
        is_kept = in_comb | (np.minimum(*(np.bincount(each)[each] for each in joints)) > 1)
        joints, in_comb = joints[:, is_kept], in_comb[is_kept]
    return [
        np.isin(range(len(lines.length)), own)
        for lines, own in zip((across, down), joints, strict=True)
    ]


def is_close_crop(ink: Array, cleaned: Array, across: int, down: int) -> bool:
    """Whether the few lines that run from edge to edge are the strokes of one digit."""
    if is_strip(ink.shape) or not 0 < across + down < 3:
        return False
    left = cleaned > max(FAINTEST_INK, 0.5 * ink.max())
    if not left.any():
        return down > 0  # a 1
    return bool((np.divide(left[bounds(left)].shape, ink.shape) > (0.9, 0.5)).all())


def without_rules(ink: Array) -> Array:
    """The dark lines go first, since faint ones may join them into a blot."""
    for threshold in (max(FAINTEST_LINE, 0.3 * ink.max()), FAINTEST_LINE):
        across, down = Lines(ink, threshold), Lines(ink.T, threshold)
        frame_across, frame_down = frames(across, down)
        if is_strip(ink.shape) and down.crosses.sum() <= 3:
            down.crosses[:] = False  # in a close crop of a row, these are 1s
        cleaned = across.erased(ink, across.crosses | across.underlines | frame_across)
        cleaned = down.erased(cleaned.T, down.crosses | frame_down).T
        if not is_close_crop(ink, cleaned, across.crosses.sum(), down.crosses.sum()):
            ink = cleaned
    return ink
