"""The form of a network's training images, and bringing other images to it.

A network trained on light digits on black cannot read dark digits on paper as they are.
"""

from dataclasses import replace

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.checkpoint.record import Run
from capsnet_support.data.dataset import Dataset, Split
from capsnet_support.extras import require
from capsnet_support.model.sizes import MNIST_SHAPE

DARK, LIGHT = 64, 128  # a background below the first is dark, and one above the second light
SAME_SHADE = 26


def sample_of(pixels: Array) -> Array:
    return pixels[:: len(pixels) // 500 + 1]


def shades(pixels: Array) -> Array:
    """Each image's median."""
    return np.array([np.median(image) for image in pixels])


def are_on_plain_background(pixels: Array) -> Array:
    """Whether one shade covers most of each image, as paper does."""
    near = (abs(image - np.median(image)) < SAME_SHADE for image in pixels)
    return np.array([each.mean() > 0.6 for each in near], bool)


def background_of(pixels: Array) -> str:
    """Whether a set's background is "dark", "light" or "mixed"."""
    shade = shades(sample_of(pixels))
    for name, usual, opposite in (
        ("dark", shade < DARK, shade > LIGHT),
        ("light", shade > LIGHT, shade < DARK),
    ):
        if usual.mean() > 0.9 and not opposite.any():
            return name
    return "mixed"


def are_centred(pixels: Array, tolerance: float) -> Array:
    """Whether the centre of each image's ink is where MNIST puts it."""
    ink = pixels[..., 0].astype(np.float64) + 1e-9  # images,28,28
    places = np.mgrid[:28, :28]  # 2,28,28: each pixel's row and column
    centres = np.einsum("brc,arc->ba", ink, places) / ink.sum(axis=(1, 2))[:, None]
    return np.asarray(abs(centres - 14) < tolerance)


def preparation_of(data: Dataset) -> str:
    """How `predict` is to prepare a picture: "mnist" if these are centred as MNIST is."""
    if data.is_cropped:
        return "crop"
    sample = sample_of(data.train.pixels)
    if sample.shape[1:] != MNIST_SHAPE or np.median(sample) > 0:
        return "resize"
    # That preparation also brightens the ink, which would hide a class that is dim.
    is_bright = (sample.max(axis=(1, 2, 3)) >= 200).mean() > 0.95
    return "mnist" if is_bright and are_centred(sample, 0.6).mean() > 0.95 else "resize"


def is_mnist_form(grey: Array) -> bool:
    """Light on black, about 20 pixels high or wide, and centred by mass."""
    if grey.shape != MNIST_SHAPE[:2] or np.median(grey) > 8 or grey.max() < 200:
        return False
    ink = grey * (grey > 40)  # above JPEG's ringing
    size = max(np.ptp(places) + 1 for places in np.nonzero(ink))
    return bool(14 <= size <= 22 and are_centred(ink[None, :, :, None], 1.2).all())


def takes_mnist_form(run: Run) -> bool:
    return run.preparation == "mnist" and run.image_shape == MNIST_SHAPE


def have_other_background(pixels: Array, run: Run) -> Array:
    """Whether each image is on a background that the network has never seen."""
    if takes_mnist_form(run):
        return shades(pixels) > DARK
    if run.ground not in ("dark", "light") or run.settings.stem == "pretrained":
        return np.zeros(len(pixels), bool)
    is_other = shades(pixels) > LIGHT if run.ground == "dark" else shades(pixels) < DARK
    for row in np.flatnonzero(is_other):
        image = pixels[row]
        is_grey = (image == image[..., :1]).all()  # a negative would change a colour's hue
        is_other[row] = is_grey and are_on_plain_background(image[None])[0]
    return is_other


def needs_converting(pixels: Array, run: Run) -> bool:
    """Whether a whole new data set is strokes on another background than the network's."""
    sample = sample_of(pixels)
    is_other = have_other_background(sample, run)
    return bool(is_other.mean() > 0.9 and are_on_plain_background(sample).mean() > 0.5)


def as_mnist_digit(image: Array) -> Array:
    """A digit on paper, prepared as the predict command prepares it. A blank one is black."""
    grey = np.rint(image[..., 0]).astype(np.uint8)
    if is_mnist_form(255 - grey):  # a plain negative needs no optional library
        return 255 - grey[..., None]
    require("pictures")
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
    train, validation, test = (
        Split(in_network_form(split.pixels, run), split.labels)
        for split in (data.train, data.validation, data.test)
    )
    return replace(data, train=train, validation=validation, test=test)
