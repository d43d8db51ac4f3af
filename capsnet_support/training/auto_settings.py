"""Choose a preset, and then its epochs and augmentation, from the training images."""

import math
from collections.abc import Container, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.data.dataset import Dataset
from capsnet_support.pictures.kinds import OBJECTS, PHOTOS, STROKES
from capsnet_support.settings import DEEP, PRESETS, Settings

AUGMENTATION: dict[str, dict[str, float]] = {  # shift and elastic are fractions of the shorter side
    STROKES: {"shift": 2 / 28, "warp": 1.0, "elastic": 0.7 / 28},
    OBJECTS: {"shift": 1 / 28, "warp": 0.0, "elastic": 0.0},
    PHOTOS: {"shift": 3 / 32, "warp": 0.0, "elastic": 0.0},
}
MOST_EPOCHS = 60
SMALLEST_BATCH = 8
UNBALANCED = 1.3  # the largest class over the smallest; MNIST has 1.24


def preset_for(data: Dataset | None, stem: str | None) -> tuple[str, str]:
    """Return the preset for a run that names none, and the reason.

    No `data` stands for MNIST, and `stem` is the user's choice.
    """
    if stem in ("article", "pretrained"):
        return stem, f"as --stem {stem} asks"
    if data is None or data.kind.is_like_mnist:
        return "article", "since the images are of MNIST's kind: 28×28, grey, on black"
    if stem is None and data.kind.suits_backbone:
        return "pretrained", "since the images are photos"
    return "deep", "since the images are not of MNIST's kind (28×28, grey, on black)"


def is_unbalanced(labels: Array) -> bool:
    counts = np.unique(labels, return_counts=True)[1]
    return bool(counts.max() >= UNBALANCED * counts.min())


def values_for(data: Dataset, settings: Settings) -> tuple[str, dict[str, Any]]:
    """Return what the images show, and the settings for them."""
    train, kind, side = data.train, data.kind.content, min(data.image_shape[:2])
    if settings.stem == "pretrained":  # its features are computed once, so nothing is augmented
        # The epochs are few and long. A small validation set, by luck, can favour weights that
        # have hardly learned, so none are offered to it.
        steps = max(100, 3 * math.ceil(len(train) / settings.batch_size))
        return PHOTOS, {"epochs": 3, "epoch_steps": steps, "balance": True}
    augmentation = AUGMENTATION[kind]
    return kind, {
        # An eighth of MNIST's 55,000 images gets twice its epochs.
        "epochs": max(1, min(MOST_EPOCHS, round(DEEP.epochs * (55_000 / len(train)) ** (1 / 3)))),
        "batch_size": max(SMALLEST_BATCH, min(DEEP.batch_size, len(train) // 10)),
        "shift": min(100, round(augmentation["shift"] * side)),
        "warp": augmentation["warp"],
        "elastic": min(10.0, round(augmentation["elastic"] * side, 1)),
        "balance": is_unbalanced(train.labels),
    }


def preset_of(settings: Settings) -> Settings:
    """The preset whose values the data may replace."""
    return PRESETS["pretrained"] if settings.stem == "pretrained" else DEEP


def is_free(name: str, settings: Settings, given: Container[str]) -> bool:
    """Whether the user has neither given a setting nor changed it from the preset's value."""
    return name not in given and getattr(settings, name) == getattr(preset_of(settings), name)


def with_values_of(source: Settings, names: Iterable[str], settings: Settings) -> Settings:
    return replace(settings, **{name: getattr(source, name) for name in names})
