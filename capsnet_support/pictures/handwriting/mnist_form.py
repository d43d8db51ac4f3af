"""Prepare pictures of digits as MNIST was prepared: light on black, 20×20, centred by mass."""

import numpy as np
from scipy import ndimage

from capsnet_support.arrays import Array
from capsnet_support.pictures.handwriting.ink import bounds, fitted, scaled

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
    canvas[top : top + len(small), left : left + small.shape[1]] = np.rint(
        255 * small / small.max()
    )
    return canvas[SIDE:-SIDE, SIDE:-SIDE]
