"""The backbone is frozen, so training computes each image's features once, and feeds them."""

from dataclasses import replace
from typing import Any

import numpy as np

from capsnet_support.arrays import random_state
from capsnet_support.checkpoint.read import assign
from capsnet_support.data.batches import batch_rows, training_batch
from capsnet_support.data.dataset import Dataset, Split
from capsnet_support.extras import require, with_progress
from capsnet_support.messages import say
from capsnet_support.model.network import Network
from capsnet_support.model.parts import Batches, as_values
from capsnet_support.model.stems import FrozenFeatures
from capsnet_support.settings import Settings
from capsnet_support.tf1 import tf

DROPOUT = 0.5
FEATURE_BATCH = 8  # more is no quicker on a CPU, and takes more memory


def with_features(
    split: Split, network: Network, features: tf.Tensor, mirrored_too: bool = False
) -> Split:
    found = np.empty((len(split), 1 + mirrored_too, features.shape[1]), np.float32)
    for start in with_progress(range(0, len(split), FEATURE_BATCH), "batches of features"):
        rows = slice(start, start + FEATURE_BATCH)
        images = split[rows].images
        for view, each in enumerate([images, images[:, :, ::-1]][: found.shape[1]]):
            found[rows, view] = network.session.run(features, {network.tensors["X"]: each})
    return replace(split, features=found)


def data_with_features(
    data: Dataset, network: Network, frozen: FrozenFeatures, set_statistics: bool
) -> Dataset:
    """With `set_statistics`, the stem also learns the training features' mean and spread."""
    require("pictures")
    say(f"Computing the backbone's features of {len(data.train) + len(data.validation)} images")
    train = with_features(data.train, network, frozen.features, network.run.settings.flip)
    if set_statistics and train.features is not None:
        statistics = {
            frozen.mean.op.name: train.features.mean(axis=(0, 1)),
            frozen.stddev.op.name: train.features.std(axis=(0, 1)) + 1e-3,
        }
        assign(network.session, [frozen.mean, frozen.stddev], statistics)
    validation = with_features(data.validation, network, frozen.features)
    return replace(data, train=train, validation=validation)


def feature_batches(own_batches: Batches | None) -> Batches:
    """Add dropout to each batch and, unless its pixels are augmented, the known features."""

    def batch(train: Split, settings: Settings, step: int) -> dict[str, Any]:
        assert train.features is not None
        rng = random_state(settings.seed, "dropout", step)
        if own_batches or replace(settings, flip=False).augments:
            values = as_values((own_batches or training_batch)(train, settings, step))
        else:
            rows = batch_rows(train, settings, step)
            images, views = train[rows].images, rng.randint(train.features.shape[1], size=len(rows))
            images[views == 1] = images[views == 1, :, ::-1]
            values = {"X": images, "y": train.labels[rows], "features": train.features[rows, views]}
        is_kept = rng.rand(len(values["X"]), train.features.shape[2]) >= DROPOUT
        return {"dropout": is_kept / (1 - DROPOUT)} | values

    return batch
