"""Check arrays of images, and bring them to one form."""

import math
from collections.abc import Sequence

import numpy as np

from capsnet_support.arrays import MIN_IMAGE_SIDE, Array, ImageShape
from capsnet_support.messages import CapsNetError

CHUNK_VALUES = 2**18  # converted at a time, so that no second copy of the data is made


def as_image_shape(shape: tuple[int, ...], name: str) -> ImageShape:
    if len(shape) not in (3, 4) or 0 in shape or (len(shape) == 4 and shape[1] <= 4 < shape[3]):
        raise CapsNetError(
            f"{name} has shape {shape}; it needs one or more images, "
            "as (images, height, width), (images, height, width, channels) or flat squares"
        )
    if min(shape[1:3]) < MIN_IMAGE_SIDE:
        least = f"{MIN_IMAGE_SIDE}×{MIN_IMAGE_SIDE}"
        raise CapsNetError(f"{shape[1]}×{shape[2]} images are too small; the least is {least}")
    return shape[1], shape[2], shape[3] if len(shape) == 4 else 1


def flat_image_shape(values: int) -> ImageShape | None:
    """The square image, grey or colour, that has this many values."""
    for channels in (1, 3):
        side = math.isqrt(values // channels)
        if side * side * channels == values and side >= MIN_IMAGE_SIDE:
            return side, side, channels
    return None


def unflatten(rows: Array, shape: ImageShape) -> Array:
    """[images, values] to images. Colours may lie pixel by pixel or plane by plane."""
    height, width, channels = shape
    by_pixel = rows.reshape(-1, *shape)
    by_plane = rows.reshape(-1, channels, height, width).transpose(0, 2, 3, 1)

    def roughness(images: Array) -> float:  # the wrong reading scrambles neighbours
        sample = images[:: len(images) // 50 + 1].astype(np.float32)
        return float(abs(np.diff(sample, axis=1)).mean() + abs(np.diff(sample, axis=2)).mean())

    return by_plane if channels > 1 and roughness(by_plane) < roughness(by_pixel) else by_pixel


def check_range(low: float, high: float, name: str) -> None:
    if not math.isfinite(low + high):
        raise CapsNetError(f"{name} has NaN or infinite pixels")
    if low < -0.001 or high > 255.001 or 1.001 < high < 2:  # 1.2 is neither white nor nearly black
        raise CapsNetError(f"{name} runs from {low:g} to {high:g}; use 0 to 1 or 0 to 255")


def white_of(images: Array) -> int:
    """Whether a set runs from 0 to 1 or from 0 to 255."""
    return 1 if images.max() < 2 else 255


def as_pixels(
    images: Array, name: str, flat_shape: ImageShape | None = None, white: int | None = None
) -> Array:
    """Bring images in 0 to 1 or 0 to 255 to the form of `Split.pixels`.

    Flat rows are taken to be of `flat_shape` if they fit it, and otherwise square.
    """
    if images.dtype.kind not in "buif":
        raise CapsNetError(f"{name} must hold numbers, not {images.dtype}")
    if images.ndim == 2 and len(images):
        fits = flat_shape and math.prod(flat_shape) == images.shape[1]
        if shape := flat_shape if fits else flat_image_shape(images.shape[1]):
            images = unflatten(images, shape)
    images = images.reshape(-1, *as_image_shape(images.shape, name))
    check_range(float(images.min()), float(images.max()), name)
    scale = 255 // (white or white_of(images))
    if images.dtype == np.uint8 and scale == 1:
        return images
    whole = np.empty(images.shape, np.uint8)
    step = CHUNK_VALUES // images[0].size + 1
    for start in range(0, len(images), step):
        pixels = images[start : start + step].astype(np.float32) * scale
        whole[start : start + step] = rounded = np.rint(pixels)
        if abs(pixels - rounded).max() >= 0.07:  # floats that were bytes are nearer, even float16
            return np.multiply(images, scale, dtype=np.float32, casting="unsafe")
    return whole


def refuse_volumes(shape: tuple[int, ...], name: object) -> None:
    """`shape` is one image's. A last axis as long as a side is a depth, and holds no channels."""
    if shape[2] >= MIN_IMAGE_SIDE and shape[2] in shape[:2]:
        raise CapsNetError(
            f"{name} holds volumes of {'×'.join(map(str, shape))}, and the network takes flat "
            "images; save one slice of each, or up to 16 slices as channels"
        )


def rescaled(pixels: Array, given: Sequence[float], wanted: Sequence[float]) -> Array:
    """Pixels whose 0 and 255 stand for the values `given`, on the scale of the values `wanted`."""
    values = np.linspace(given[0], given[1], 256)
    table = np.rint(np.interp(values, wanted, (0, 255))).astype(np.uint8)
    return np.asarray(table[pixels.astype(np.uint8, copy=False)])
