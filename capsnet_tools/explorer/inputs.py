"""The image that the page asks about: an example, a drawing or an upload, moved and overlaid."""

import base64
import contextlib
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

import capsnet
from capsnet_support.arrays import Array, ImageShape
from capsnet_support.checkpoint.record import Run
from capsnet_support.data import bundled
from capsnet_support.data.augment import resample
from capsnet_support.data.class_names import numbered_classes
from capsnet_support.data.dataset import Split
from capsnet_support.data.inputs import pixels_for
from capsnet_support.data.network_form import in_network_form, takes_mnist_form
from capsnet_support.errors import CapsNetError
from capsnet_support.pictures.decode import as_picture, page_sizes
from capsnet_support.pictures.fit_to_network import resize
from capsnet_support.pictures.handwriting.ink import bounds
from capsnet_support.pictures.handwriting.mnist_form import as_digit
from capsnet_support.pictures.kinds import border_colour
from capsnet_tools.bench.task import framed

PAD_SIDE = 112  # the page sends a drawing at this size
EXAMPLES = 20
UPLOAD_MEGAPIXELS = 50


def framed_digits(shape: ImageShape) -> Split:
    """The bundled digits, in the middle of a larger image, or else resized to fit."""
    digits = capsnet.load_data(bundled.NAME).test[
        np.arange(EXAMPLES) % 10 * 100 + np.arange(EXAMPLES) // 10
    ]
    margins = [(side - 28) // 2 for side in shape[:2]]
    if shape[2] == 1 and shape[0] == shape[1] == 28 + 2 * margins[0] and margins[0] >= 0:
        return framed(digits, margins[0])
    return Split(
        np.array([resize(as_picture(each), shape) for each in digits.pixels]), digits.labels
    )


def examples_for(run: Run) -> Split:
    """Two validation images of each class, if the data is at hand. Nothing is downloaded."""
    if Path(run.data).is_absolute():
        with contextlib.suppress(CapsNetError, OSError):
            split = capsnet.load_data(run.data, run).validation
            by_class = [np.flatnonzero(split.labels == label) for label in np.unique(split.labels)]
            rows = [each[turn] for turn in (0, 1) for each in by_class if len(each) > turn]
            return split[np.array(rows[:EXAMPLES], int)]
    if (
        run.class_names == numbered_classes(10)
        and run.data != "fashion-mnist"
        and run.image_shape[2] in (1, 3)
    ):
        digits = framed_digits(run.image_shape)
        return Split(in_network_form(digits.pixels, run), digits.labels)
    return Split(np.zeros((0, *run.image_shape), np.uint8), np.zeros(0, np.int64))


def decoded_bytes(text: str, shape: Sequence[int]) -> Array:
    return np.frombuffer(base64.b64decode(text, validate=True), np.uint8).reshape(shape)


def encoded_bytes(pixels: Array) -> str:
    return base64.b64encode(np.rint(pixels).astype(np.uint8).tobytes()).decode()


def from_drawing(ink: Array, run: Run) -> Array:
    """Strokes, light on black, to the network's form."""
    if takes_mnist_form(run) and ink.any():
        return as_digit(ink[bounds(ink > 0)] / 255)
    grey = resize(Image.fromarray(ink), (*run.image_shape[:2], 1))
    return np.repeat(255 - grey if run.ground == "light" else grey, run.image_shape[2], axis=2)


def from_upload(path: Path, run: Run) -> Array:
    if any(width * height > UPLOAD_MEGAPIXELS * 1e6 for width, height in page_sizes(path)):
        raise CapsNetError(f"{path} has over {UPLOAD_MEGAPIXELS} million pixels; scale it down")
    return pixels_for(path, run)


def moved(image: Array, right: float, down: float, degrees: float, scale: float) -> Array:
    """About the image's middle. What is uncovered gets the colour of the border."""
    if (right, down, degrees, scale) == (0, 0, 0, 1):
        return image
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))

    def undo(y: Array, x: Array) -> tuple[Array, Array]:
        y, x = (y - down) / scale, (x - right) / scale
        return cos * y - sin * x, cos * x + sin * y

    background = border_colour(image[None])
    return np.asarray((background + resample(image[None] - background, [undo]))[0].clip(0, 1))


def bounded(asked: Mapping[str, Any], key: str, low: float, high: float, default: float) -> float:
    value = float(asked.get(key, default))
    if not low <= value <= high:
        raise CapsNetError(f"{key} must be from {low} to {high}")
    return value


def image_for(asked: Mapping[str, Any], run: Run, examples: Split) -> Array:
    """Float32 of the network's shape, from 0 to 1."""
    if "drawing" in asked:
        pixels = from_drawing(decoded_bytes(asked["drawing"], (PAD_SIDE, PAD_SIDE)), run)
    elif "pixels" in asked:
        pixels = decoded_bytes(asked["pixels"], run.image_shape)
    elif len(examples):
        pixels = examples.pixels[int(asked.get("example", 0)) % len(examples)]
    else:
        pixels = np.zeros(run.image_shape)
    side = max(run.image_shape[:2])
    image = moved(
        pixels.astype(np.float32) / 255,
        bounded(asked, "right", -side, side, 0),
        bounded(asked, "down", -side, side, 0),
        bounded(asked, "turn", -180, 180, 0),
        bounded(asked, "scale", 0.1, 10, 1),
    )
    if asked.get("second") is not None and len(examples):
        second = moved(examples.images[int(asked["second"]) % len(examples)], 3, 3, 0, 1)
        image = (
            np.minimum(image, second) if run.ground == "light" else np.minimum(image + second, 1)
        )
    return np.asarray(image, np.float32)
