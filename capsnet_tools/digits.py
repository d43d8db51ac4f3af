"""Prepare a picture of one digit as MNIST was prepared: light on black, 20×20, centred by mass."""

from collections.abc import Callable

import numpy as np
from PIL import Image, ImageFilter

from capsnet_support.basics import Array

SIDE, BOX, CENTRE = 28, 20, 14
THUMBNAIL = 48  # the paper's shading is estimated at this size
FAINTEST_INK = 0.1  # as a share of the paper's brightness
STROKE = 0.1  # a usual MNIST stroke, as a share of the digit's size


def prepare_digit(picture: Image.Image) -> Array | None:
    """Return bytes of [28, 28, 1], or None for a blank page."""
    grey = flatten(picture)
    if is_mnist_form(grey):
        return grey[..., None]
    digit = crop_digit(find_ink(grey.astype(np.float32) / 255))
    return None if digit is None else centre(thicken(digit))[..., None]


def flatten(picture: Image.Image) -> Array:
    """Grey bytes. On a transparent canvas the ink is whatever was drawn, in any colour."""
    grey, alpha = np.asarray(picture.convert("L")), np.asarray(picture.getchannel("A"))
    drawn = alpha > alpha.max() // 2
    if drawn.all():
        return grey
    if drawn.any() and drawn[bounds(drawn)].mean() > 0.7 and np.ptp(grey[drawn]) > 100:
        return np.where(drawn, grey, np.median(grey[drawn]).astype(np.uint8))  # a cut-out of paper
    return alpha


def bounds(mask: Array) -> tuple[slice, slice]:
    rows, columns = np.flatnonzero(mask.any(axis=1)), np.flatnonzero(mask.any(axis=0))
    return slice(rows[0], rows[-1] + 1), slice(columns[0], columns[-1] + 1)


def centre_of_mass(ink: Array) -> Array:
    return np.asarray((np.indices(ink.shape) * ink).sum(axis=(1, 2)) / ink.sum())


def is_mnist_form(grey: Array) -> bool:
    if grey.shape != (SIDE, SIDE) or np.median(grey) > 8 or grey.max() < 200:
        return False
    ink = grey * (grey > 40)  # above JPEG's ringing
    size = max(ink[bounds(ink > 0)].shape)
    return bool(BOX - 6 <= size <= BOX + 2 and abs(centre_of_mass(ink) - CENTRE).max() < 1.2)


def scaled(values: Array, shape: tuple[int, ...], method: str = "BILINEAR") -> Array:
    picture = Image.fromarray(values.astype(np.float32))
    return np.asarray(picture.resize((shape[1], shape[0]), Image.Resampling[method]))


def fitted(shape: tuple[int, ...], side: int) -> tuple[int, ...]:
    return tuple(max(1, round(length * side / max(shape))) for length in shape)


def filtered(values: Array, radius: int, reduce: Callable[..., Array]) -> Array:
    """Reduce the neighbourhood of each value, along one axis and then the other."""
    for _ in range(2):
        padded = np.pad(values, [(0, 0), (radius, radius)], "symmetric")
        windows = np.lib.stride_tricks.sliding_window_view(padded, 2 * radius + 1, axis=1)
        values = reduce(windows, axis=-1).T
    return values


def find_ink(grey: Array) -> Array:
    """How much each pixel differs from the paper around it, with the noise removed."""
    small = scaled(grey, fitted(grey.shape, THUMBNAIL), "BOX")
    # Ink is what stands out from the usual shade. Make it the dark one.
    if ((grey - scaled(filtered(small, THUMBNAIL // 2, np.median), grey.shape)) ** 3).sum() > 0:
        grey, small = 1 - grey, 1 - small
    paper = scaled(bare_paper(small), grey.shape)
    ink = paper - grey
    ink -= np.median(ink)
    if noise_level(ink) > 0.01 and max(grey.shape) > 100:
        ink = filtered(ink, 1, np.mean)
    return np.where(ink > 4 * noise_level(ink), ink / np.maximum(paper, 0.2), 0)


def bare_paper(grey: Array) -> Array:
    """A morphological closing: it wipes out dark strokes and keeps shadows, which are wider."""
    reach = THUMBNAIL // 5

    def closed(values: Array) -> Array:
        return filtered(filtered(values, reach, np.max), reach + 1, np.min)

    # Shade that meets the picture's edge goes on beyond it, unless it is as dark as ink.
    continued = closed(np.pad(grey, 2 * reach, "edge"))[(slice(2 * reach, -2 * reach),) * 2]
    ended = closed(grey)
    return np.where(continued < 0.5 * ended, ended, continued)


def noise_level(ink: Array) -> float:
    """The standard deviation of the paper, from its lighter half, which holds no ink."""
    return float(np.percentile(ink, 30) - np.percentile(ink, 7))


def crop_digit(ink: Array) -> Array | None:
    """Cut out the digit, without the specks around it, and scale its ink to 0 to 1."""
    if ink.max() < FAINTEST_INK:
        return None
    strong = ink * (ink > max(FAINTEST_INK / 2, 0.3 * ink.max()))
    cells = scaled(strong, fitted(ink.shape, min(128, max(ink.shape))), "BOX")
    marks = connected_marks(filtered(cells > 0, 1, np.max))
    masses = np.bincount(marks.ravel(), cells.ravel())
    kept = scaled((masses >= 0.1 * masses.max())[marks], ink.shape, "NEAREST") > 0
    largest = (strong > 0) & (scaled(marks == masses.argmax(), ink.shape, "NEAREST") > 0)
    extent = min(max(ink[bounds(largest)].shape), (ink[largest] > FAINTEST_INK).sum())
    if extent < max(6, 0.015 * max(ink.shape)):  # only dust or noise
        return None
    strong, ink = strong * kept, ink * kept
    digit = ink[bounds(strong > 0)]
    return np.asarray(np.minimum(digit / np.percentile(strong[strong > 0], 85), 1))


def connected_marks(mask: Array) -> Array:
    """Number the connected regions of a mask from 1."""
    marks = np.zeros(mask.shape, int)
    left = {(row, column) for row, column in np.argwhere(mask).tolist()}
    number = 0
    while left:
        number, frontier = number + 1, [left.pop()]
        while frontier:
            row, column = frontier.pop()
            marks[row, column] = number
            near = {(row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)}
            frontier += near & left
            left -= near
    return marks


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
    picture = Image.fromarray(np.rint(255 * np.pad(large, radius)).astype(np.uint8))
    return np.asarray(picture.filter(ImageFilter.MaxFilter(2 * radius + 1)), np.float32) / 255


def centre(digit: Array) -> Array:
    small = scaled(digit, fitted(digit.shape, BOX), "LANCZOS").clip(0, 1)
    corner = np.rint(CENTRE - centre_of_mass(small)).astype(int)
    top, left = corner.clip(0, SIDE - np.array(small.shape))
    result = np.zeros((SIDE, SIDE), np.uint8)
    result[top : top + len(small), left : left + small.shape[1]] = np.rint(
        255 * small / small.max()
    )
    return result
