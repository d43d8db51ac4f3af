"""Bring images to the form of a network's training images.

A network trained on light digits on black cannot read dark digits on paper as they are.
"""

from dataclasses import replace

import numpy as np

from capsnet_support.arrays import MNIST_SHAPE, Array
from capsnet_support.data.dataset import Dataset
from capsnet_support.extras import require
from capsnet_support.pictures import kinds
from capsnet_support.run import Run


def takes_mnist_form(run: Run) -> bool:
    return run.preparation == "mnist" and run.image_shape == MNIST_SHAPE


def have_other_background(pixels: Array, run: Run) -> Array:
    """Whether each image is on a background that the network has never seen."""
    if takes_mnist_form(run):
        return kinds.shades(pixels) > kinds.DARK
    if run.ground not in ("dark", "light") or run.settings.stem == "pretrained":
        return np.zeros(len(pixels), bool)
    shades = kinds.shades(pixels)
    is_other = shades > kinds.LIGHT if run.ground == "dark" else shades < kinds.DARK
    for row in np.flatnonzero(is_other):
        image = pixels[row]
        is_grey = (image == image[..., :1]).all()  # a negative would change a colour's hue
        is_other[row] = is_grey and kinds.is_on_plain_background(image)
    return is_other


def needs_converting(data: Dataset, run: Run) -> bool:
    """Whether a whole new data set is strokes on another background than the network's."""
    is_other = have_other_background(kinds.sample_of(data.train.pixels), run)
    return bool(is_other.mean() > 0.9 and data.kind.content == kinds.STROKES)


def as_mnist_digit(image: Array) -> Array:
    """A digit on paper, prepared as the predict command prepares it. A blank one is black."""
    grey = np.rint(image[..., 0]).astype(np.uint8)
    if kinds.is_mnist_form(255 - grey):  # a plain negative needs no optional library
        return 255 - grey[..., None]
    require("photos")
    from capsnet_support.pictures import decode, fit_to_network

    digit = fit_to_network.Form(MNIST_SHAPE, "mnist").of(decode.as_picture(grey[..., None]))
    return np.zeros(MNIST_SHAPE, np.uint8) if digit is None else digit


def in_network_form(pixels: Array, run: Run) -> Array:
    """Convert the images that have another background, and leave the rest as they are."""
    rows = np.flatnonzero(have_other_background(pixels, run))
    result = pixels.copy() if len(rows) else pixels
    for row in rows:
        result[row] = as_mnist_digit(pixels[row]) if takes_mnist_form(run) else 255 - pixels[row]
    return result


def in_form_of(data: Dataset, run: Run) -> Dataset:
    splits = [replace(each, pixels=in_network_form(each.pixels, run)) for each in data.splits]
    return replace(data, train=splits[0], validation=splits[1], test=splits[2])
