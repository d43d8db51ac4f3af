"""The order of the training images, and each step's batch."""

import math

import numpy as np
from numpy.random import RandomState

from capsnet_support.arrays import Array, random_state
from capsnet_support.data.augment import augment
from capsnet_support.data.dataset import Split
from capsnet_support.settings import Settings


def balanced_order(labels: Array, rng: RandomState) -> Array:
    """An epoch of the usual length, in which a small class comes round several times."""
    classes = np.unique(labels)
    each = math.ceil(len(labels) / len(classes))
    rows = [np.resize(rng.permutation(np.flatnonzero(labels == label)), each) for label in classes]
    return rng.permutation(np.concatenate(rows))[: len(labels)]


def batch_rows(train: Split, settings: Settings, step: int) -> Array:
    passes, position = divmod(step, math.ceil(len(train) / settings.batch_size))
    rng = random_state(settings.seed, "order", passes)
    order = balanced_order(train.labels, rng) if settings.balance else rng.permutation(len(train))
    return order[position * settings.batch_size :][: settings.batch_size]


def training_batch(train: Split, settings: Settings, step: int) -> tuple[Array, Array]:
    """Return a step's images and labels. Seed and step decide them, so resumes are exact."""
    batch = train[batch_rows(train, settings, step)]
    steps_per_epoch = settings.steps_per_epoch(len(train))
    steps_left = settings.epochs * steps_per_epoch - step
    if 0 < steps_left <= settings.plain_finish * settings.epochs * steps_per_epoch:
        return batch.images, batch.labels
    rng = random_state(settings.seed, "augment", step)
    return augment(batch.images, settings, rng), batch.labels
