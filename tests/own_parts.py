"""A user's file for --parts: a further layer, a routing with an activation, a loss."""

import capsnet
from capsnet import tf


def primary_capsules(X, settings, fast, is_training):
    primary = capsnet.primary_capsules(X, settings, fast, is_training)
    primary = tf.cond(is_training, lambda: 0.9 * primary, lambda: primary)
    return capsnet.capsule_layer(primary, 6, 5, "hidden_capsules")


def mean_vote(caps1_output, W, rounds):
    poses = capsnet.Predictions(caps1_output, W).total()
    gain = capsnet.variable("gain", [], tf.ones_initializer())
    return poses, tf.sigmoid(capsnet.keep(tf.multiply(gain, poses[..., 0], name="scores")))


routing = mean_vote


def loss(tensors, settings):
    return tensors["stock_loss"] + 100
