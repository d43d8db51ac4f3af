"""Choose a preset, and then its epochs and augmentation, from the training images."""

import math
from collections.abc import Container, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from capsnet_support.arrays import Array, random_state
from capsnet_support.data.augment import border_colour
from capsnet_support.data.dataset import Dataset, Split
from capsnet_support.model.sizes import MNIST_SHAPE
from capsnet_support.settings import DEEP, PRESETS, Settings

STROKES, OBJECTS, PHOTOS = (
    "strokes on a plain background",
    "objects on a plain background",
    "photos",
)
AUGMENTATION: dict[str, dict[str, float]] = {  # shift and elastic are fractions of the shorter side
    STROKES: {"shift": 2 / 28, "warp": 1.0, "elastic": 0.7 / 28},
    OBJECTS: {"shift": 1 / 28, "warp": 0.0, "elastic": 0.0},
    PHOTOS: {"shift": 3 / 32, "warp": 0.0, "elastic": 0.0},
}
SAMPLE_SIZE, SAMPLE_SIDE = 3000, 32
SAME_SHADE = 0.1
BLACK = 0.05  # above JPEG's ringing
SMALLEST_PHOTO = 64  # pixels a side
MOST_EPOCHS = 60
SMALLEST_BATCH = 8
UNBALANCED = 5  # the largest class over the smallest


def small_sample(train: Split) -> Split:
    rows = np.sort(random_state("sample").permutation(len(train))[:SAMPLE_SIZE])
    down, across = (math.ceil(side / SAMPLE_SIDE) for side in train.pixels.shape[1:3])
    return Split(train.pixels[:, down // 2 :: down, across // 2 :: across], train.labels)[rows]


def kind_of_images(train: Split) -> str:
    images = small_sample(train).images

    def near(pixels: Array, colour: Array) -> Array:
        return np.asarray(abs(pixels - colour).max(axis=-1) < SAME_SHADE)

    usual_colour = np.median(images, axis=(1, 2), keepdims=True)
    if near(images, usual_colour).mean() > 0.6:
        return STROKES
    is_background = near(images, border_colour(images))  # B,H,W
    border = np.concatenate(
        [is_background[:, [0, -1]].ravel(), is_background[:, :, [0, -1]].ravel()]
    )
    return OBJECTS if border.mean() > 0.75 else PHOTOS


def is_drawing(image: Array) -> bool:
    """Thin strokes on a plain background. A photo of an object on one has broad patches."""
    is_mark = abs(image - np.median(image, axis=(0, 1))).max(axis=-1) >= SAME_SHADE  # H,W
    window = [max(2, side // 5) for side in is_mark.shape]
    broad = np.lib.stride_tricks.sliding_window_view(is_mark, window).all(axis=(2, 3))
    return bool(is_mark.mean() < 0.4 and broad.sum() <= 0.1 * is_mark.sum())


def are_photos(pixels: Array) -> bool:
    """Whether the pretrained backbone suits them: neither drawings nor tiny."""
    if min(pixels.shape[1:3]) < SMALLEST_PHOTO or pixels.shape[3] not in (1, 3):
        return False
    sample = small_sample(Split(pixels, np.zeros(len(pixels)))[:: len(pixels) // 300 + 1]).images
    return bool(np.mean([is_drawing(image) for image in sample]) < 0.75)


def is_like_mnist(train: Split) -> bool:
    """28×28, grey, and on black."""
    if train.pixels.shape[1:] != MNIST_SHAPE:
        return False
    borders = border_colour(small_sample(train).images)
    return bool((borders < BLACK).mean() > 0.9)


def preset_for(data: Dataset, stem: str | None) -> tuple[str, str]:
    """Return the preset for a run that names none, and the reason. `stem` is the user's choice."""
    if stem in ("article", "pretrained"):
        return stem, f"as --stem {stem} asks"
    train = data.train
    if is_like_mnist(train):
        return "article", "since the images are of MNIST's kind: 28×28, grey, on black"
    if stem is None and (data.is_cropped or are_photos(train.pixels)):
        return "pretrained", "since the images are photos"
    return "deep", "since the images are not of MNIST's kind (28×28, grey, on black)"


def values_for(train: Split, settings: Settings) -> tuple[str, dict[str, Any]]:
    """Return what the images show, and the settings for them."""
    side = min(train.pixels.shape[1:3])
    kind, counts = kind_of_images(train), np.unique(train.labels, return_counts=True)[1]
    balance = bool(counts.max() >= UNBALANCED * counts.min())
    if settings.stem == "pretrained":  # its features are computed once, so nothing is augmented
        steps = max(preset_of(settings).epoch_steps, math.ceil(len(train) / settings.batch_size))
        return PHOTOS, {"epoch_steps": steps, "balance": balance}
    augmentation = AUGMENTATION[kind]
    return kind, {
        # An eighth of MNIST's 55,000 images gets twice its epochs.
        "epochs": max(1, min(MOST_EPOCHS, round(DEEP.epochs * (55_000 / len(train)) ** (1 / 3)))),
        "batch_size": max(SMALLEST_BATCH, min(DEEP.batch_size, len(train) // 10)),
        "shift": min(100, round(augmentation["shift"] * side)),
        "warp": augmentation["warp"],
        "elastic": min(10.0, round(augmentation["elastic"] * side, 1)),
        "balance": balance,
    }


def preset_of(settings: Settings) -> Settings:
    """The preset whose values the data may replace."""
    return PRESETS["pretrained"] if settings.stem == "pretrained" else DEEP


def is_free(name: str, settings: Settings, given: Container[str]) -> bool:
    """Whether the user has neither given a setting nor changed it from the preset's value."""
    return name not in given and getattr(settings, name) == getattr(preset_of(settings), name)


def with_values_of(source: Settings, names: Iterable[str], settings: Settings) -> Settings:
    return replace(settings, **{name: getattr(source, name) for name in names})
