"""What a program passes to `network.fetch` and `network.predict`, checked against the run."""

import math
import os
import sys
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from capsnet_support.arrays import Array
from capsnet_support.checkpoint.record import Run
from capsnet_support.data.dataset import Split
from capsnet_support.data.images import as_pixels
from capsnet_support.data.labels import classes_of_run
from capsnet_support.data.loading import check_counts, plain_array
from capsnet_support.data.network_form import in_network_form
from capsnet_support.errors import CapsNetError
from capsnet_support.extras import require


def input_pixels(images: Any, run: Run) -> Array:
    """One image or many, as [images, height, width, channels] in 0 to 255."""
    try:
        images, shape = np.asarray(images), run.image_shape
    except ValueError as error:
        raise CapsNetError("the images differ in shape") from error
    if images.shape in (shape, shape[:2], (math.prod(shape),)):
        images = images[None]
    pixels = as_pixels(images, "the input", shape)
    if pixels.shape[1:] != shape:
        raise CapsNetError(f"images of {images.shape[1:]} do not fit the checkpoint's {shape}")
    return pixels


def as_input(images: Any, labels: ArrayLike | None, run: Run) -> Split:
    """The images as they are. The labels may be any that `fit` took for this run."""
    pixels = input_pixels(images, run)
    if labels is None:
        return Split(pixels, np.zeros(len(pixels), np.int64))
    saved = {"input": plain_array(np.atleast_1d(labels))}
    numbers = classes_of_run(saved, None, run, None, as_in_fit=True).labels["input"]
    check_counts(pixels, numbers, "input")
    return Split(pixels, numbers)


def is_picture_or_path(item: object) -> bool:
    pillow = sys.modules.get("PIL.Image")  # whoever holds a Pillow image has imported it
    return isinstance(item, str | os.PathLike) or bool(pillow and isinstance(item, pillow.Image))


def as_network_pixels(images: Any, run: Run) -> Array:
    """Arrays, Pillow images or paths, in the form of the run's training images."""
    items = images if isinstance(images, list | tuple) else [images]
    if not (items and all(map(is_picture_or_path, items))):
        return in_network_form(input_pixels(images, run), run)
    require("pictures")
    from capsnet_support.pictures import fit_to_network

    return np.stack([fit_to_network.pixels_for(item, run) for item in items])
