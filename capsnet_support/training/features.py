"""The backbone is frozen, so training computes each image's features once, and feeds them."""

import functools
import hashlib
from collections import defaultdict
from dataclasses import replace
from typing import Any

import numpy as np

from capsnet_support.arrays import Array, random_state
from capsnet_support.attaching.parts import Batches, as_values
from capsnet_support.checkpoint.read import assign
from capsnet_support.data.batches import batch_rows, training_batch
from capsnet_support.data.dataset import Dataset, Split
from capsnet_support.extras import require, with_progress
from capsnet_support.messages import say
from capsnet_support.model.backbone import frozen_features
from capsnet_support.scoring.network import Network
from capsnet_support.settings import Settings
from capsnet_support.tf1 import tf
from capsnet_support.training.backbone_weights import Backbone, read_backbone
from capsnet_support.training.probes import probed_images

DROPOUT = 0.5
FEATURE_BATCH = 8  # more is no quicker on a CPU, and takes more memory


class FeatureCache:
    """The features that are known so far. The runs of a comparison share one."""

    def __init__(self) -> None:
        self.by_backbone: dict[bytes, dict[str, Array]] = defaultdict(dict)  # then by image hash
        self.read_backbone = functools.cache(read_backbone)

    def backbone_features(self, backbone: Backbone, pixels: Array) -> Array:
        """Without a network."""
        with backbone.X.graph.as_default(), tf.Session() as session:
            assign(session, tf.global_variables(), backbone.weights)
            return self.features_of(pixels, session, backbone.X, backbone.features)

    def features_of(
        self, pixels: Array, session: tf.Session, X: tf.Tensor, features: tf.Tensor
    ) -> Array:
        # A backbone is known by what it computes, since a user's part may change its input.
        probe = random_state("probe").rand(1, *pixels.shape[1:])
        known = self.by_backbone[session.run(features, {X: probe}).tobytes()]
        keys = [hashlib.blake2b(image.tobytes()).hexdigest() for image in pixels]
        new_rows = [row for row, key in enumerate(keys) if key not in known]
        if new_rows:
            say(f"Computing the backbone's features of {len(new_rows)} images")
        for start in with_progress(range(0, len(new_rows), FEATURE_BATCH), "batches of features"):
            rows = new_rows[start : start + FEATURE_BATCH]
            found = session.run(features, {X: pixels[rows].astype(np.float32) / 255})
            known.update(zip([keys[row] for row in rows], found, strict=True))
        return np.array([known[key] for key in keys])


def with_features(
    split: Split, network: Network, cache: FeatureCache, mirrored_too: bool = False
) -> Split:
    """The split as it is, if the network has no backbone."""
    if not (frozen := frozen_features(network.session.graph)):
        return split
    views = [split.pixels, split.pixels[:, :, ::-1]] if mirrored_too else [split.pixels]
    graph = network.session, network.tensors["X"], frozen.features
    return replace(split, features=np.stack([cache.features_of(v, *graph) for v in views], axis=1))


def featured(data: Dataset, network: Network, cache: FeatureCache, is_new: bool) -> Dataset:
    """The stem of a new run also learns the training features' mean and spread."""
    require("photos")
    # A feature's last digits depend on its batch, so a resumed run repeats the probes' batches.
    if network.run.probe_accuracies:
        with_features(probed_images(data.train), network, cache)
    train = with_features(data.train, network, cache, network.run.settings.flip)
    if is_new and train.features is not None and (frozen := frozen_features(network.session.graph)):
        statistics = {frozen.mean.op.name: train.features.mean(axis=(0, 1))}
        statistics[frozen.stddev.op.name] = train.features.std(axis=(0, 1)) + 1e-3
        assign(network.session, [frozen.mean, frozen.stddev], statistics)
    return replace(data, train=train, validation=with_features(data.validation, network, cache))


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
