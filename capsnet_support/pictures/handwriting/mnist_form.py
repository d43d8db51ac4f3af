"""Prepare pictures of digits as MNIST was prepared: light on black, 20×20, centred by mass."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from capsnet_support.arrays import Array
from capsnet_support.data.network_form import is_mnist_form
from capsnet_support.pictures.handwriting.ink import find_ink, fitted, flatten, scaled
from capsnet_support.pictures.handwriting.ruled_lines import without_rules
from capsnet_support.pictures.handwriting.segmentation import Mark, find_marks, in_rows, joined

SIDE, BOX, CENTRE = 28, 20, 14
STROKE = 0.11  # a usual MNIST stroke, as a fraction of the digit's size


@dataclass
class Page:
    """A picture's ink and its marks."""

    ink: Array
    marks: list[Mark]
    as_given: Array | None = None  # the picture, if it is in MNIST's form already

    def rows(self) -> list[list[Mark]]:
        return in_rows(self.marks)

    def digit(self, mark: Mark) -> Array:
        """Bytes of [28, 28, 1]."""
        if self.as_given is not None:
            return self.as_given[..., None]
        return centre(thicken(cut_out(self.ink, mark)))[..., None]

    def whole(self) -> Array | None:
        """All the marks as one digit, or None for a blank page."""
        return self.digit(joined(self.marks)) if self.marks else None


def read_page(picture: Image.Image) -> Page:
    grey = flatten(picture)
    for digit in (grey, 255 - grey):
        if is_mnist_form(digit):
            return Page(digit / 255, [Mark(np.argwhere(digit > 40), digit.sum() / 255)], digit)
    ink = without_rules(find_ink(grey.astype(np.float32) / 255))
    return Page(ink, find_marks(ink))


def prepare_digit(picture: Image.Image) -> Array | None:
    """Return bytes of [28, 28, 1], or None for a blank page."""
    return read_page(picture).whole()


def centre_of_mass(ink: Array) -> Array:
    return np.array(ndimage.center_of_mass(ink))


def cut_out(ink: Array, mark: Mark) -> Array:
    """A mark's ink, scaled to 0 to 1, without a neighbour's that leans into its box."""
    own = np.zeros((mark.height, mark.width), bool)
    own[tuple((mark.points - np.array([mark.top, mark.left])).T)] = True
    digit = ink[mark.box] * ndimage.maximum_filter(own, 5)
    return np.asarray(np.minimum(digit / np.percentile(digit[own], 85), 1))


def thicken(digit: Array) -> Array:
    """Widen a pen's line, which would fade away at 20×20, to a stroke like MNIST's."""
    size = 100
    large = np.pad(scaled(digit, fitted(digit.shape, size)), 1)
    large = large / large.max()
    outline = np.hypot(*np.gradient(large)).sum()
    missing = STROKE * size - 2 * large.sum() / outline
    if missing < 3:
        return digit
    radius = round(missing / 2)
    disc = np.hypot(*np.mgrid[-radius : radius + 1, -radius : radius + 1]) <= radius + 0.9
    return np.asarray(ndimage.maximum_filter(np.pad(large, radius), footprint=disc))


def centre(digit: Array) -> Array:
    small = scaled(digit, fitted(digit.shape, BOX), "LANCZOS").clip(0, 1)
    top, left = np.rint(CENTRE - centre_of_mass(small)).astype(int) + SIDE
    canvas = np.zeros((3 * SIDE, 3 * SIDE), np.uint8)  # a lopsided digit may jut out, as in MNIST
    canvas[top : top + len(small), left : left + small.shape[1]] = np.rint(
        255 * small / small.max()
    )
    return canvas[SIDE:-SIDE, SIDE:-SIDE]
