"""Prepare pictures of digits as MNIST was prepared: light on black, 20×20, centred by mass."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from capsnet_support.basics import Array
from capsnet_tools.ink import FAINTEST_INK as FAINTEST_INK
from capsnet_tools.ink import bare_paper as bare_paper
from capsnet_tools.ink import bounds, find_ink, fitted, flatten, scaled
from capsnet_tools.ink import noise_level as noise_level
from capsnet_tools.marks import Mark, find_marks, in_rows, joined
from capsnet_tools.rules import without_rules

SIDE, BOX, CENTRE = 28, 20, 14
STROKE = 0.11  # a usual MNIST stroke, as a share of the digit's size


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
    if is_mnist_form(grey):
        return Page(grey / 255, [Mark(np.argwhere(grey > 40), grey.sum() / 255)], grey)
    ink = without_rules(find_ink(grey.astype(np.float32) / 255))
    return Page(ink, find_marks(ink))


def prepare_digit(picture: Image.Image) -> Array | None:
    """Return bytes of [28, 28, 1], or None for a blank page."""
    return read_page(picture).whole()


def centre_of_mass(ink: Array) -> Array:
    return np.array(ndimage.center_of_mass(ink))


def is_mnist_form(grey: Array) -> bool:
    if grey.shape != (SIDE, SIDE) or np.median(grey) > 8 or grey.max() < 200:
        return False
    ink = grey * (grey > 40)  # above JPEG's ringing
    size = max(ink[bounds(ink > 0)].shape)
    return bool(BOX - 6 <= size <= BOX + 2 and abs(centre_of_mass(ink) - CENTRE).max() < 1.2)


def cut_out(ink: Array, mark: Mark) -> Array:
    """A mark's ink, scaled to 0 to 1, without a neighbour's that leans into its box."""
    own = np.zeros((mark.height, mark.width), bool)
    own[tuple((mark.points - np.array([mark.top, mark.left])).T)] = True
    digit = ink[mark.box] * ndimage.maximum_filter(own, 5)
    return np.asarray(np.minimum(digit / np.percentile(digit[own], 85), 1))


def crop_digit(ink: Array) -> Array | None:
    """Cut out the digit, without the specks around it, and scale its ink to 0 to 1."""
    marks = find_marks(ink)
    return cut_out(ink, joined(marks)) if marks else None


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
