"""Check arrays of images and labels, and bring them to one form."""

import math

import numpy as np

from capsnet_support.basics import Array, CapsNetError, ImageShape
from capsnet_support.sizes import MIN_IMAGE_SIDE


def as_image_shape(shape: tuple[int, ...], name: str) -> ImageShape:
    if len(shape) not in (3, 4) or 0 in shape or (len(shape) == 4 and shape[1] <= 4 < shape[3]):
        raise CapsNetError(
            f"{name} has shape {shape}; it needs one or more images, "
            "as (images, height, width) or (images, height, width, channels)"
        )
    if min(shape[1:3]) < MIN_IMAGE_SIDE:
        raise CapsNetError(
            f"{shape[1]}×{shape[2]} images are too small for the two convolutions, "
            f"which need at least {MIN_IMAGE_SIDE}×{MIN_IMAGE_SIDE}"
        )
    return shape[1], shape[2], shape[3] if len(shape) == 4 else 1


def as_pixels(images: Array, name: str) -> Array:
    """Bring images in 0 to 1 or 0 to 255 to the form of `Split.pixels`."""
    images = images.reshape(-1, *as_image_shape(images.shape, name))
    if images.dtype.kind not in "buif":
        raise CapsNetError(f"{name} must hold numbers, not {images.dtype}")
    low, high = float(images.min()), float(images.max())
    if not math.isfinite(low + high):
        raise CapsNetError(f"{name} has NaN or infinite pixels")
    if low < -0.001 or high > 255.001 or 1.001 < high < 2:  # 1.2 is neither white nor nearly black
        raise CapsNetError(f"{name} runs from {low:g} to {high:g}; use 0 to 1 or 0 to 255")
    if images.dtype == np.uint8 and high > 1:
        return images
    pixels = images.astype(np.float32) * (255 if high < 2 else 1)
    whole = np.rint(pixels)  # floats that were bytes become those bytes again, even from float16
    return whole.astype(np.uint8) if np.abs(pixels - whole).max() < 0.07 else pixels


def as_labels(labels: Array, name: str) -> Array:
    if labels.dtype.kind not in "buif":
        raise CapsNetError(f"{name} must hold class numbers, not {labels.dtype}")
    if labels.ndim == 2 and labels.shape[1] == 1:
        labels = labels[:, 0]
    elif labels.ndim == 2 and np.isin(labels, (0, 1)).all() and (labels.sum(axis=1) == 1).all():
        labels = labels.argmax(axis=1)
    if labels.ndim != 1:
        raise CapsNetError(f"{name}, of shape {labels.shape}, is not a list, a column or one-hot")
    values = labels.astype(np.float64)
    is_class = (values >= 0) & (values < 2**31) & (values == np.rint(values))
    if not is_class.all():
        bad = values[~is_class][0]
        raise CapsNetError(f"label {bad:g} in {name} is out of range; use whole numbers from 0")
    return labels.astype(np.int64)
