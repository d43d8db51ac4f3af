"""What a program passes to `network.fetch` and `network.predict`, checked against the run."""

import math
import os
import sys
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from capsnet_support.arrays import Array
from capsnet_support.data.dataset import Split
from capsnet_support.data.images import as_pixels
from capsnet_support.data.labels import classes_of_run
from capsnet_support.data.loading import check_counts, plain_array
from capsnet_support.data.network_form import in_network_form
from capsnet_support.extras import require
from capsnet_support.messages import CapsNetError, note
from capsnet_support.run import Run


def input_pixels(images: Any, run: Run) -> Array:
    """One image or many, as [images, height, width, channels] in 0 to 255."""
    try:
        images, shape = np.asarray(images), run.image_shape
    except ValueError as error:
        raise CapsNetError("the images differ in shape") from error
    if images.shape in (shape, shape[:2], (math.prod(shape),)):
        images = images[None]
    is_whole = images.dtype.kind in "ui"
    pixels = as_pixels(images, "the input", shape, white=255 if is_whole else None)
    if pixels.shape[1:] != shape:
        raise CapsNetError(f"images of {images.shape[1:]} do not fit the checkpoint's {shape}")
    return on_training_scale(pixels, run) if is_whole else pixels


def on_training_scale(pixels: Array, run: Run) -> Array:
    """An image of 0s and 1s is read as it would have been in training, whatever its batch."""
    is_binary = pixels.max(axis=(1, 2, 3), keepdims=True) == 1
    if run.white != 255:
        return np.where(is_binary, 255 * pixels, pixels) if is_binary.any() else pixels
    if is_binary.all():
        note("Note: the run's pixels go to 255, so 0s and 1s are nearly black; for white, give 1.0")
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
    return np.stack([pixels_for(item, run) for item in items])


def pixels_for(source: Any, run: Run) -> Array:
    """A Pillow image, or the path of a picture, as a run's network takes it. A blank is black."""
    require("photos")
    from capsnet_support.pictures.decode import decoded, read_pages
    from capsnet_support.pictures.fit_to_network import Form

    if isinstance(source, str | os.PathLike):
        picture, *more = read_pages(Path(source).expanduser(), run.pixel_range)
        if more:
            raise CapsNetError(f"{source} has {len(more) + 1} pages; pass each as a Pillow image")
    else:
        picture = decoded(source, run.pixel_range)
    pixels = Form.of_run(run).of(picture.image)
    if pixels is None:
        return np.zeros(run.image_shape, np.uint8)
    return np.asarray(in_network_form(pixels[None], run)[0])
