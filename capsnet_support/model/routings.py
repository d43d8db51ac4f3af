"""The published routings of `--routing`, each written as a user's own would be.

docs/routing.md names their sources, and says where ours differ.
Axes: B images, N primary capsules, K classes, D dimensions of a class capsule.
"""

import math
from collections.abc import Callable

from capsnet_support.model.layers import seed_of, variable
from capsnet_support.model.predictions import Predictions, softmax_over_classes
from capsnet_support.tf1 import tf

TINY = 1e-12  # keeps a division or a logarithm finite
ZEROS, ONES = tf.zeros_initializer(), tf.ones_initializer()


def lengths(capsules: tf.Tensor) -> tf.Tensor:
    return tf.sqrt(tf.reduce_sum(tf.square(capsules), axis=-1) + TINY)


def show(couplings: tf.Tensor) -> None:
    """Name the last couplings, for `fetch`, the report and the explorer: K,B,N to B,N,K."""
    tf.transpose(couplings, [1, 2, 0], name="couplings")


def max_min(
    caps1_output: tf.Tensor, W: tf.Variable, rounds: int, *, squash: Callable[..., tf.Tensor]
) -> tf.Tensor:
    """Dynamic routing, but each capsule's raw weights are stretched to run from 0 to 1."""
    predictions = Predictions(caps1_output, W)
    capsules = squash(predictions.total(), axis=-1)  # B,K,D: the couplings start at 1
    couplings = tf.ones([predictions.classes, 1, 1]) * tf.ones_like(caps1_output[..., 0])
    raw_weights = 0.0
    for _ in range(1, rounds):
        raw_weights += predictions.agreement(capsules)  # K,B,N
        least, most = tf.reduce_min(raw_weights, axis=0), tf.reduce_max(raw_weights, axis=0)
        couplings = (raw_weights - least) / (most - least + TINY)
        capsules = squash(predictions.weighted_sum(couplings), axis=-1)
    show(couplings)
    return capsules


def self_attention(caps1_output: tf.Tensor, W: tf.Variable, rounds: int) -> tf.Tensor:
    """One pass, in which a prediction counts by its agreement with all the others."""
    _, inputs, classes, dims, _ = W.shape
    predictions = Predictions(caps1_output, W)
    attention = predictions.agreement(predictions.total()) / math.sqrt(dims)  # K,B,N
    prior = variable("routing/prior", [classes, 1, inputs], ZEROS)
    couplings = softmax_over_classes(attention) + prior
    show(couplings)
    sums = predictions.weighted_sum(couplings)  # B,K,D
    length = lengths(sums)[..., None]
    return (1 - tf.exp(-length)) * sums / length  # its paper's own squash


def inverted_attention(
    caps1_output: tf.Tensor, W: tf.Variable, rounds: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """Each round's couplings come from that round's agreement alone."""
    _, _, classes, dims, _ = W.shape
    gain, bias = variable("routing/gain", [dims], ONES), variable("routing/bias", [dims], ZEROS)

    def layer_normalised(sums: tf.Tensor) -> tf.Tensor:
        mean, variance = tf.nn.moments(sums, axes=[2], keepdims=True)
        return gain * (sums - mean) / tf.sqrt(variance + 1e-5) + bias

    predictions = Predictions(caps1_output, W)
    capsules = layer_normalised(predictions.total() / classes)  # B,K,D
    couplings = tf.fill([classes, 1, 1], 1 / classes) * tf.ones_like(caps1_output[..., 0])
    for _ in range(1, rounds):
        couplings = softmax_over_classes(predictions.agreement(capsules) / math.sqrt(dims))
        capsules = layer_normalised(predictions.weighted_sum(couplings))
    show(couplings)

    # One linear score serves all the classes.
    limit = 1 / math.sqrt(dims)
    uniform = tf.random_uniform_initializer(-limit, limit, seed_of("routing/score"))
    score = tf.reduce_sum(capsules * variable("routing/score", [dims], uniform), axis=-1)  # B,K
    return capsules, tf.sigmoid(score + variable("routing/score_bias", [], ZEROS))


def self_routing(
    caps1_output: tf.Tensor, W: tf.Variable, rounds: int
) -> tuple[tf.Tensor, tf.Tensor]:
    """One pass with no agreement: each primary capsule has a small classifier of its own."""
    _, inputs, classes, _, caps1_dims = W.shape
    kernel = variable("routing/kernel", [inputs, classes, caps1_dims], ZEROS)
    bias = variable("routing/bias", [classes, 1, inputs], ZEROS)
    couplings = softmax_over_classes(tf.einsum("nkj,bnj->kbn", kernel, caps1_output) + bias)
    show(couplings)
    caps1_activation = lengths(caps1_output)  # B,N
    votes = couplings * caps1_activation  # K,B,N
    votes_for = tf.transpose(tf.reduce_sum(votes, axis=2))  # B,K
    capsules = Predictions(caps1_output, W).weighted_sum(votes) / (votes_for[..., None] + TINY)
    return capsules, votes_for / tf.reduce_sum(caps1_activation, axis=1, keepdims=True)


def em(caps1_output: tf.Tensor, W: tf.Variable, rounds: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Fit a Gaussian to each class's predictions. A class is active if they cluster tightly."""
    classes = W.shape[2]
    beta_u = variable("routing/beta_u", [classes, 1, 1], ZEROS)  # the cost of describing a vote
    beta_a = variable("routing/beta_a", [classes, 1], ZEROS)  # and of staying inactive
    predictions = tf.einsum("nkdj,bnj->kbnd", W[0], caps1_output)  # K,B,N,D
    caps1_activation = lengths(caps1_output)  # B,N
    log_posterior = tf.zeros([classes, 1, 1]) * caps1_activation  # K,B,N
    for number in range(1, rounds + 1):
        # The M step: each class's mean, variance and activation.
        couplings = softmax_over_classes(log_posterior)
        votes = couplings * caps1_activation
        votes_for = tf.reduce_sum(votes, axis=2, keepdims=True)  # K,B,1
        fractions = votes / (votes_for + TINY)
        mean = tf.einsum("kbn,kbnd->kbd", fractions, predictions)  # K,B,D
        squares = tf.squared_difference(predictions, tf.expand_dims(mean, 2))  # K,B,N,D
        variance = tf.einsum("kbn,kbnd->kbd", fractions, squares) + 1e-8
        log_sigma = tf.log(variance) / 2
        cost = tf.reduce_sum((beta_u + log_sigma) * votes_for, axis=2)  # K,B
        inverse_temperature = 0.01 * (1 - 0.95**number)
        activation = tf.sigmoid(inverse_temperature * (beta_a - cost))
        # The E step: how well each active class explains each prediction.
        log_prior = tf.log(activation + TINY) - tf.reduce_sum(log_sigma, axis=2)  # K,B
        log_posterior = log_prior[..., None] - tf.einsum("kbnd,kbd->kbn", squares, 0.5 / variance)
    show(couplings)
    return tf.transpose(mean, [1, 0, 2]), tf.transpose(activation)
