"""The parts with which format_4_stopped.tar.xz and format_5_stopped.tar.xz were trained."""

import capsnet
from capsnet import tf


def primary_capsules(X, settings, fast, is_training):
    primary = capsnet.primary_capsules(X, settings, fast, is_training)
    return capsnet.capsule_layer(primary, 4, 5, "hidden_capsules")


def routing(caps1_output, W, rounds):
    gain = capsnet.variable("gain", [], tf.constant_initializer(5))
    offset = tf.Variable(0.1, name="offset")
    return capsnet.route_without_predictions(gain * caps1_output + offset, W, rounds)


def loss(tensors, settings):
    return tensors["stock_loss"] + tensors["margin_loss"]


def batches(train, settings, step):
    images, labels = capsnet.training_batch(train, settings, step)
    return 0.9 * images, labels
