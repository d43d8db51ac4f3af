"""The digit that a picture's marks make, in MNIST's form: light on black, 20×20, centred."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from capsnet_support.arrays import Array
from capsnet_support.pictures.handwriting.ink import bounds, find_ink, fitted, flatten, scaled
from capsnet_support.pictures.handwriting.marks import Mark, find_marks, joined, writing_among
from capsnet_support.pictures.handwriting.ruled_lines import without_rules
from capsnet_support.pictures.kinds import is_mnist_form

SIDE, BOX, CENTRE = 28, 20, 14
STROKE = 0.11  # a usual MNIST stroke, as a fraction of the digit's size


def centre_of_mass(ink: Array) -> Array:
    rows, columns = ink.sum(axis=1), ink.sum(axis=0)
    return np.array([sums @ np.arange(len(sums)) / sums.sum() for sums in (rows, columns)])


def thicken(digit: Array) -> Array:
    """Widen a pen's line, which would fade away at 20×20, to a stroke like MNIST's."""
    size, margin = 60, 4
    small = scaled(digit, fitted(digit.shape, size))
    large = np.zeros(np.add(small.shape, 2 * margin), np.float32)
    large[margin:-margin, margin:-margin] = small / small.max()
    outline = np.hypot(np.diff(large, axis=0)[:, 1:], np.diff(large, axis=1)[1:]).sum()
    missing = round(STROKE * size - 2 * large.sum() / outline)
    if missing < 2:
        return digit
    widened = ndimage.maximum_filter(large, missing + 1)
    return np.asarray(widened[bounds(widened > 0)])


def as_digit(ink: Array) -> Array:
    """One digit's ink, cut close and of any size, to bytes of [28, 28, 1]."""
    strength = np.percentile(ink[ink > 0.3 * ink.max()], 85)
    return centre(thicken(np.minimum(ink / strength, 1)))[..., None]


def centre(digit: Array) -> Array:
    small = scaled(digit, fitted(digit.shape, BOX), "LANCZOS").clip(0, 1)
    top, left = np.rint(CENTRE - centre_of_mass(small)).astype(int) + SIDE
    canvas = np.zeros((3 * SIDE, 3 * SIDE), np.uint8)  # a lopsided digit may jut out, as in MNIST
    greys = np.rint(255 * small / small.max())
    canvas[top : top + len(small), left : left + small.shape[1]] = greys
    return canvas[SIDE:-SIDE, SIDE:-SIDE]


@dataclass
class Page:
    grey: Array
    paper: Array  # its shade, from 0 to 1
    with_rules: Array  # the ink
    ink: Array  # without the printed lines
    marks: list[Mark]  # the heaviest first
    pale_strokes: list[Mark]
    as_given: Array | None = None  # the picture, if it is in MNIST's form already

    def digit(self, mark: Mark) -> Array:
        """Bytes of [28, 28, 1], without a neighbour's ink that leans into the mark's box."""
        if self.as_given is not None:
            return self.as_given[..., None]
        return as_digit(self.ink[mark.box] * ndimage.maximum_filter(mark.mask(), 3))


def read_page(picture: Image.Image) -> Page:
    grey = flatten(picture)
    for digit in (grey, 255 - grey):
        if is_mnist_form(digit):
            mark = Mark(np.argwhere(digit > 40), digit.sum() / 255)
            return Page(grey, 0 * digit, digit / 255, digit / 255, [mark], [], as_given=digit)
    with_rules, paper = find_ink(grey.astype(np.float32) / 255)
    ink = without_rules(with_rules)
    return Page(grey, paper, with_rules, ink, *find_marks(ink))


def prepare_digit(picture: Image.Image) -> Array | None:
    """Return bytes of [28, 28, 1], or None for a blank page."""
    page = read_page(picture)
    return page.digit(joined(writing_among(page.marks))) if page.marks else None
