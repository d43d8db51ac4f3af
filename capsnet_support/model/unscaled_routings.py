"""`self-routing` and `em` as they were in formats 4 and 5, whose runs need them to open.

The first reads poses that are too small, and the second cannot make its losing classes short.
Axes: B images, N primary capsules, K classes, D dimensions of a class capsule.
"""

from capsnet_support.model.layers import variable
from capsnet_support.model.predictions import softmax_over_classes
from capsnet_support.model.routings import (
    TINY,
    ZEROS,
    Routing,
    equal_couplings,
    lengths,
    self_routed,
    show,
)
from capsnet_support.tf1 import tf


def self_routing(
    caps1_output: tf.Tensor, W: tf.Variable, rounds: int
) -> tuple[tf.Tensor, tf.Tensor]:
    return self_routed(caps1_output, lengths(caps1_output), W, "routing")


def em(caps1_output: tf.Tensor, W: tf.Variable, rounds: int) -> tuple[tf.Tensor, tf.Tensor]:
    """Fit a Gaussian to each class's predictions. A class is active if they cluster tightly."""
    classes = W.shape[2]
    beta_u = variable("routing/beta_u", [classes, 1, 1], ZEROS)  # the cost of describing a vote
    beta_a = variable("routing/beta_a", [classes, 1], ZEROS)  # and of staying inactive
    predictions = tf.einsum("nkdj,bnj->kbnd", W[0], caps1_output)  # K,B,N,D
    caps1_activation = lengths(caps1_output)  # B,N
    couplings = equal_couplings(caps1_output, W, 1 / classes)  # K,B,N
    for number in range(1, rounds + 1):
        # The M step: each class's mean, variance and activation.
        votes = couplings * caps1_activation
        votes_for = tf.reduce_sum(votes, axis=2, keepdims=True)  # K,B,1
        fractions = tf.expand_dims(votes / (votes_for + TINY), 2)  # K,B,1,N
        mean = tf.matmul(fractions, predictions)  # K,B,1,D
        squares = tf.squared_difference(predictions, mean)  # K,B,N,D
        variance = tf.matmul(fractions, squares) + 1e-8  # K,B,1,D
        log_sigma = tf.log(tf.squeeze(variance, 2)) / 2  # K,B,D
        cost = tf.reduce_sum((beta_u + log_sigma) * votes_for, axis=2)  # K,B
        inverse_temperature = 0.01 * (1 - 0.95**number)
        activation = tf.sigmoid(inverse_temperature * (beta_a - cost))
        if number == rounds:
            break
        # The E step: how well each active class explains each prediction.
        log_prior = tf.log(activation + TINY) - tf.reduce_sum(log_sigma, axis=2)  # K,B
        distances = tf.matmul(0.5 / variance, squares, transpose_b=True)  # K,B,1,N
        couplings = softmax_over_classes(tf.expand_dims(log_prior, 2) - tf.squeeze(distances, 2))
    show(couplings)
    return tf.transpose(tf.squeeze(mean, 2), [1, 0, 2]), tf.transpose(activation)


BY_NAME: dict[str, Routing] = {"self-routing-unscaled": self_routing, "em-unscaled": em}
