"""The baseline: the same convolutions, with a dense head in place of the capsules.

Axes: B images, N primary capsules, K classes.
"""

import math
from dataclasses import replace

import capsnet
from capsnet_support.attaching.parts import Parts
from capsnet_support.model.layers import keep
from capsnet_support.model.routings import Routed
from capsnet_support.settings import Settings
from capsnet_support.tf1 import Tensors, tf

ADAM_SLOWING = 4


def baseline_settings(settings: Settings) -> Settings:
    """At the deep preset's rate, Adam switches most of the head's ReLUs off for good."""
    if settings.stem != "deep" or not settings.learning_rate:
        return settings
    return with_adam_rate(settings, settings.learning_rate / ADAM_SLOWING)


def unsquashed_maps(
    X: tf.Tensor, settings: Settings, fast: bool, is_training: tf.Tensor
) -> tf.Tensor:
    def relu(maps: tf.Tensor, axis: int, name: str) -> tf.Tensor:
        return tf.nn.relu(maps, name)  # the paper's conv2 has only the squash after it

    return capsnet.SCRIPT.primary_capsules(X, settings, fast, is_training, squash=relu)


def shape_of_W(maps: tf.Tensor, classes: int, settings: Settings) -> tf.Tensor:
    """The head has no W. It reads only this shape, to take as many weights."""
    shape = [1, maps.shape[1], classes, settings.caps2_dims, maps.shape[2]]
    return tf.placeholder(tf.float32, shape, name="W")


def cross_entropy(tensors: Tensors, settings: Settings) -> tf.Tensor:
    """A sigmoid for each class, so that an image can have two labels."""
    errors = tf.nn.sigmoid_cross_entropy_with_logits(labels=tensors["T"], logits=tensors["logits"])
    return tf.reduce_mean(tf.reduce_sum(errors, axis=1))


def with_adam_rate(settings: Settings, rate: float) -> Settings:
    """Muon's rate, for the deep stem's kernels, stays as it is."""
    muon_factor = settings.muon_factor * (settings.learning_rate / rate)
    return replace(settings, learning_rate=rate, muon_factor=muon_factor)


def baseline_parts(parts: Parts, settings: Settings, for_decoder: bool = False) -> Parts:
    """Keep the batches and the validation, and replace the rest."""

    def dense_head(maps: tf.Tensor, W: tf.Variable, rounds: int) -> Routed:
        _, _, classes, dims, _ = W.shape
        flat = tf.reshape(maps, [-1, math.prod(maps.shape[1:])])  # B,N·8
        dense = capsnet.SCRIPT.with_settings(settings).dense
        hidden = dense(flat, classes * dims, None, "head")  # B,K·16
        logits = keep(dense(tf.nn.relu(hidden), classes, None, "logits"))  # B,K
        # Each class's probability is handed on as the length of a capsule.
        if for_decoder:  # which draws a class from 16 of the hidden units
            return tf.reshape(hidden, [-1, classes, dims]), tf.sigmoid(logits)
        return tf.sigmoid(logits)[..., None] * tf.one_hot(0, dims)  # B,K,16

    return replace(
        parts,
        primary_capsules=unsquashed_maps,
        prediction_matrices=shape_of_W,
        routing=dense_head,
        loss=cross_entropy,
    )
