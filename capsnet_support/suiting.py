"""Choose the deep preset's length and distortions by the training images.

Axes: B images, H rows, W columns, C channels, F features.
"""

import math
from collections.abc import Container, Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from capsnet_support.basics import Array, random_state
from capsnet_support.batches import border_colour
from capsnet_support.data import Split
from capsnet_support.messages import flag
from capsnet_support.settings import DEEP, Settings

STROKES, OBJECTS, PHOTOS = "strokes on a plain ground", "objects on a plain ground", "photos"
DISTORTIONS: dict[str, dict[str, float]] = {  # shift and elastic are shares of the shorter side
    STROKES: {"shift": 2 / 28, "warp": 1.0, "elastic": 0.7 / 28},
    OBJECTS: {"shift": 1 / 28, "warp": 0.0, "elastic": 0.0},
    PHOTOS: {"shift": 3 / 32, "warp": 0.0, "elastic": 0.0},
}
SAMPLE_SIZE, SAMPLE_SIDE = 3000, 32
SAME_SHADE = 0.1
MOST_EPOCHS = 60
SMALLEST_BATCH = 8
UNBALANCED = 5  # the largest class over the smallest


def small_sample(train: Split) -> Split:
    rows = np.sort(random_state("sample").permutation(len(train))[:SAMPLE_SIZE])
    down, across = (math.ceil(side / SAMPLE_SIDE) for side in train.pixels.shape[1:3])
    return Split(train.pixels[:, down // 2 :: down, across // 2 :: across], train.labels)[rows]


def kind_of(images: Array) -> str:
    def near(pixels: Array, colour: Array) -> Array:
        return np.asarray(abs(pixels - colour).max(axis=-1) < SAME_SHADE)

    usual_colour = np.median(images, axis=(1, 2), keepdims=True)
    if near(images, usual_colour).mean() > 0.6:
        return STROKES
    is_ground = near(images, border_colour(images))  # B,H,W
    border = np.concatenate([is_ground[:, [0, -1]].ravel(), is_ground[:, :, [0, -1]].ravel()])
    return OBJECTS if border.mean() > 0.75 else PHOTOS


def edge_features(images: Array) -> Array:
    """How strong the edges of each direction are, in each of 4×4 regions: [B,F].

    Dark on light gives the same as light on dark.
    """
    down, across = np.gradient(images.mean(axis=-1), axis=(1, 2))
    edges = np.stack([down**2, across**2, 2 * down * across], axis=1)  # B,3,H,W

    def regions(size: int) -> Array:
        return np.asarray(np.exp(-((np.linspace(-0.5, 3.5, size) - np.c_[:4]) ** 2) * 2))  # 4,size

    features = (regions(edges.shape[2]) @ edges @ regions(edges.shape[3]).T).reshape(len(edges), -1)
    return np.asarray(features / (np.linalg.norm(features, axis=1, keepdims=True) + 1e-9))


def class_energy(features: Array, labels: Array) -> tuple[float, float]:
    """The mean squared length of a class's mean, less what chance gives, and its standard error."""
    energies, variances = [], []
    for label in np.unique(labels):
        rows = features[labels == label]
        if len(rows) > 1:
            covariance_of_mean = np.cov(rows, rowvar=False) / len(rows)
            energies.append((rows.mean(axis=0) ** 2).sum() - np.trace(covariance_of_mean))
            variances.append(2 * (covariance_of_mean**2).sum())
    if not energies:
        return 0.0, math.inf
    return float(np.mean(energies)), math.sqrt(sum(variances)) / len(energies)


def swaps_classes(plain: Array, mirrored: Array, labels: Array) -> bool:
    """Whether a mirror turns some class into another, as it turns a left arrow into a right one."""
    classes = np.unique(labels)
    means = np.array([plain[labels == label].mean(axis=0) for label in classes])
    for index, label in enumerate(classes):
        distances = np.linalg.norm(means - mirrored[labels == label].mean(axis=0), axis=1)
        if distances.min() < 0.5 * distances[index]:
            return True
    return False


def can_be_mirrored(images: Array, labels: Array) -> bool:
    """Whether the classes clearly look much the same in a mirror. Digits do not."""
    plain, mirrored = edge_features(images), edge_features(images[:, :, ::-1])
    symmetric = plain + mirrored
    lost, doubt = class_energy(plain - mirrored, labels)
    kept, _ = class_energy(symmetric - symmetric.mean(axis=0), labels)
    return lost + 2 * doubt < 0.5 * kept and not swaps_classes(plain, mirrored, labels)


def suitable_values(train: Split) -> tuple[str, dict[str, Any]]:
    """Return what the images show, and the settings for them."""
    sample, side = small_sample(train), min(train.pixels.shape[1:3])
    kind, counts = kind_of(sample.images), np.unique(train.labels, return_counts=True)[1]
    distortions = DISTORTIONS[kind]
    return kind, {
        # An eighth of MNIST's 55,000 images gets twice its epochs.
        "epochs": max(1, min(MOST_EPOCHS, round(DEEP.epochs * (55_000 / len(train)) ** (1 / 3)))),
        "batch_size": max(SMALLEST_BATCH, min(DEEP.batch_size, len(train) // 10)),
        "shift": min(100, round(distortions["shift"] * side)),
        "warp": distortions["warp"],
        "elastic": min(10.0, round(distortions["elastic"] * side, 1)),
        "flip": kind != STROKES and can_be_mirrored(sample.images, sample.labels),
        "balance": bool(counts.max() >= UNBALANCED * counts.min()),
    }


def is_free(name: str, settings: Settings, given: Container[str]) -> bool:
    """Whether the user has neither given a setting nor changed it from the preset's value."""
    return name not in given and getattr(settings, name) == getattr(DEEP, name)


def suit(settings: Settings, train: Split, given: Container[str]) -> tuple[str, dict[str, Any]]:
    kind, values = suitable_values(train)
    return kind, {name: value for name, value in values.items() if is_free(name, settings, given)}


def with_values_of(source: Settings, names: Iterable[str], settings: Settings) -> Settings:
    return replace(settings, **{name: getattr(source, name) for name in names})


def as_flags(values: dict[str, Any]) -> str:
    def as_flag(name: str, value: Any) -> str:
        if isinstance(value, bool):
            return flag(name if value else f"no_{name}")
        return f"{flag(name)} {value:g}"

    return " ".join(as_flag(name, value) for name, value in values.items())
