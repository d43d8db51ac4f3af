"""Two linear probes measure whether the pixels or the backbone's features tell the classes apart.

The backbone hardly sees where things are, and in a spectrogram that is all that matters.
Axes: I images, F features, K classes.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from capsnet_support.arrays import Array, random_state
from capsnet_support.data.dataset import Split
from capsnet_support.data.groups import groups_of

MOST_IMAGES, MOST_CLASSES = 400, 40
PIXEL_SIDE = 32
PENALTIES = (0.01, 0.1, 1, 10)  # of the ridge, over the mean squared length of an image's features
FREE_BIAS = 1e4  # a constant feature this large is hardly penalised
CLEAR_LEAD = 0.05


class Probes(NamedTuple):
    """Whether each probe names each image's class, when it has learned from the others: [I]."""

    pixels: Array
    features: Array

    def accuracies(self) -> dict[str, float]:
        return {name: float(is_right.mean()) for name, is_right in self._asdict().items()}

    def pixels_clearly_win(self) -> bool:
        """By five points, and by twice the spread that chance gives (McNemar's test)."""
        lead = int(self.pixels.sum()) - int(self.features.sum())
        by_chance = math.sqrt((self.pixels != self.features).sum())
        return lead >= CLEAR_LEAD * len(self.pixels) and lead > 2 * by_chance


def probed_images(train: Split) -> Split:
    """A sample that takes from each class in turn."""
    rng, turns = random_state("probes"), np.full(len(train), np.inf)
    for label in rng.permutation(np.unique(train.labels))[:MOST_CLASSES]:
        rows = np.flatnonzero(train.labels == label)
        turns[rows] = rng.permutation(len(rows))
    rows = np.argsort(turns, kind="stable")[:MOST_IMAGES]
    return train[rows[np.isfinite(turns[rows])]]


def small_pixels(pixels: Array) -> Array:
    """[I, F] from 0 to 1: the means of at most 32×32 patches of each image."""

    def patch_means(side: int) -> Array:  # [patches, side]
        patches = np.arange(side) * min(side, PIXEL_SIDE) // side
        is_inside = patches == np.arange(patches[-1] + 1)[:, None]
        return np.asarray(is_inside / is_inside.sum(axis=1, keepdims=True), np.float32)

    down, across = map(patch_means, pixels.shape[1:3])
    return np.array(
        [(down @ image.transpose(2, 0, 1) @ across.T).ravel() / 255 for image in pixels]
    )


def held_out_answers(features: Array, labels: Array, groups: Array, penalty: float) -> Array:
    """Ridge regression's class for each image, when it is fitted without that image's group.

    One inverse gives all the fits, since a group's errors follow from its own block of it.
    """
    centred = features - features.mean(axis=0, dtype=float)
    kernel = centred @ centred.T  # I,I
    kernel /= max(kernel.diagonal().mean(), 1e-12)
    inverse = np.linalg.inv(kernel + FREE_BIAS + penalty * np.eye(len(kernel)))
    classes = np.unique(labels)
    scores = (labels[:, None] == classes).astype(float)  # I,K
    weights = inverse @ scores
    for group in np.unique(groups):
        rows = np.flatnonzero(groups == group)
        scores[rows] -= np.linalg.solve(inverse[np.ix_(rows, rows)], weights[rows])
    return np.asarray(classes[scores.argmax(axis=1)])


def probe(train: Split, backbone_features: Callable[[Array], Array]) -> Probes:
    sample = probed_images(train)
    labels, groups = sample.labels, groups_of(sample)

    def at_its_best(features: Array) -> Array:
        tried = (held_out_answers(features, labels, groups, each) == labels for each in PENALTIES)
        return np.asarray(max(tried, key=np.count_nonzero))

    features = backbone_features(sample.pixels)
    standardised = features / (features.std(axis=0) + 1e-3)
    return Probes(at_its_best(small_pixels(sample.pixels)), at_its_best(standardised))
