"""--fast's routing and the published ones of `--routing`, each written as a user's would be.

docs/routing.md names their sources, and says where ours differ.
Axes: B images, N primary capsules, K classes, D dimensions of a class capsule.
"""

import functools
import math
from collections.abc import Callable
from typing import TypeAlias

from capsnet_support.messages import CapsNetError
from capsnet_support.model.layers import keep, seed_of, variable
from capsnet_support.model.predictions import Predictions, softmax_over_classes
from capsnet_support.tf1 import tf

# s, axis -> a tensor of the same shape. The script also passes a name, which a user's does not get.
Squash = Callable[..., tf.Tensor]
Activated = tuple[tf.Tensor, tf.Tensor]  # the capsules, and their activations, [B, K]
# caps1_output, W, rounds -> [B, 1, K, 16, 1] or [B, K, 16], with or without activations
Routed: TypeAlias = tf.Tensor | Activated
Routing = Callable[[tf.Tensor, tf.Variable, int], Routed]
TINY = 1e-12  # keeps a division or a logarithm finite
FURTHER_LAYERS = "capsnet/further layers"  # a graph's collection of each capsule_layer's W
ZEROS, ONES = tf.zeros_initializer(), tf.ones_initializer()


def as_class_capsules(routed: Routed, W: tf.Variable) -> tf.Tensor:
    """A routing's result as [B, 1, K, 16, 1], with or without its axes of length 1."""
    _, _, classes, dims, _ = W.shape
    wanted = f"[B, {classes}, {dims}], or those and an activation of [B, {classes}]"
    capsules, *activation = routed if isinstance(routed, tuple | list) and routed else [routed]
    if len(activation) > 1 or not all(map(tf.is_tensor, [capsules, *activation])):
        raise CapsNetError(f"a routing must return {wanted}, not {routed!r}")
    shapes = [None, 1, classes, dims, 1], [None, classes, dims]
    if not any(map(capsules.shape.is_compatible_with, shapes)):
        raise CapsNetError(f"a routing must return {wanted}, not {capsules.shape}")
    if activation:
        if not activation[0].shape.is_compatible_with([None, classes]):
            raise CapsNetError(f"a routing must return {wanted}, not one of {activation[0].shape}")
        pose = tf.reshape(capsules, [-1, classes, dims], name="caps2_pose")
        capsules = with_length(pose, tf.identity(activation[0], name="caps2_activation"))
    return tf.reshape(capsules, [-1, 1, classes, dims, 1])


def with_length(pose: tf.Tensor, activation: tf.Tensor) -> tf.Tensor:
    """The pose's direction at the activation's length, since all later steps read the length."""
    pose = pose + 1e-9  # so that a pose of zero has a direction too
    direction = pose / tf.sqrt(tf.reduce_sum(tf.square(pose), axis=-1, keepdims=True))
    return direction * tf.expand_dims(activation, -1)


def lengths(capsules: tf.Tensor) -> tf.Tensor:
    return tf.sqrt(tf.reduce_sum(tf.square(capsules), axis=-1) + TINY)


def equal_couplings(caps1_output: tf.Tensor, W: tf.Variable, value: float) -> tf.Tensor:
    _, inputs, classes, _, _ = W.shape
    return tf.fill([classes, tf.shape(caps1_output)[0], inputs], value)  # K,B,N


def show(couplings: tf.Tensor) -> None:
    """Name the last couplings, for `fetch`, the report and the explorer: K,B,N to B,N,K."""
    tf.transpose(couplings, [1, 2, 0], name="couplings")


def dynamic(caps1_output: tf.Tensor, W: tf.Variable, rounds: int, *, squash: Squash) -> tf.Tensor:
    """The article's routing, with its sums reordered so that nothing is tiled."""
    _, _, classes, dims, _ = W.shape
    predictions = Predictions(caps1_output, W)
    outputs = [squash(predictions.total() / classes, axis=-1)]  # round 1 has equal couplings
    couplings = equal_couplings(caps1_output, W, 1 / classes)
    for _ in range(1, rounds):
        # Agreement is linear in vj, so the raw weights come from the sum of the outputs.
        couplings = softmax_over_classes(predictions.agreement(tf.add_n(outputs)))  # K,B,N
        outputs.append(squash(predictions.weighted_sum(couplings), axis=-1))  # B,K,D
    show(couplings)
    for number, output in enumerate(outputs, 1):
        name = f"caps2_output_round_{number}"
        caps2_output = tf.reshape(output, [-1, 1, classes, dims, 1], name=name)
    return caps2_output


def max_min(caps1_output: tf.Tensor, W: tf.Variable, rounds: int, *, squash: Squash) -> tf.Tensor:
    """Dynamic routing, but each capsule's raw weights are stretched to run from 0 to 1."""
    # The couplings start at 1, and not at 1/K, so the whole of W would saturate the capsules.
    predictions = Predictions(caps1_output, W / W.shape[2])
    capsules = squash(predictions.total(), axis=-1)  # B,K,D
    couplings = equal_couplings(caps1_output, W, 1.0)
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


def inverted_attention(caps1_output: tf.Tensor, W: tf.Variable, rounds: int) -> Activated:
    """Each round's couplings come from that round's agreement alone."""
    _, _, classes, dims, _ = W.shape
    gain, bias = variable("routing/gain", [dims], ONES), variable("routing/bias", [dims], ZEROS)

    def layer_normalised(sums: tf.Tensor) -> tf.Tensor:
        mean, variance = tf.nn.moments(sums, axes=[2], keepdims=True)
        return gain * (sums - mean) / tf.sqrt(variance + 1e-5) + bias

    predictions = Predictions(caps1_output, W)
    capsules = layer_normalised(predictions.total() / classes)  # B,K,D
    couplings = equal_couplings(caps1_output, W, 1 / classes)
    for _ in range(1, rounds):
        couplings = softmax_over_classes(predictions.agreement(capsules) / math.sqrt(dims))
        capsules = layer_normalised(predictions.weighted_sum(couplings))
    show(couplings)

    # One linear score serves all the classes.
    limit = 1 / math.sqrt(dims)
    uniform = tf.random_uniform_initializer(-limit, limit, seed_of("routing/score"))
    score = tf.reduce_sum(capsules * variable("routing/score", [dims], uniform), axis=-1)  # B,K
    return capsules, tf.sigmoid(score + variable("routing/score_bias", [], ZEROS))


def self_routed(poses: tf.Tensor, activations: tf.Tensor, W: tf.Variable, name: str) -> Activated:
    """From the primary capsules' poses, B,N,8, and activations, B,N, to those of the classes."""
    _, inputs, classes, _, caps1_dims = W.shape
    kernel = variable(f"{name}/kernel", [inputs, classes, caps1_dims], ZEROS)
    bias = variable(f"{name}/bias", [classes, 1, inputs], ZEROS)
    couplings = softmax_over_classes(tf.einsum("nkj,bnj->kbn", kernel, poses) + bias)
    show(couplings)
    votes = couplings * activations  # K,B,N
    votes_for = tf.transpose(tf.reduce_sum(votes, axis=2))  # B,K
    capsules = Predictions(poses, W).weighted_sum(votes) / (votes_for[..., None] + TINY)
    return capsules, votes_for / tf.reduce_sum(activations, axis=1, keepdims=True)


def self_routing(caps1_output: tf.Tensor, W: tf.Variable, rounds: int) -> Activated:
    """One pass with no agreement: each primary capsule has a small classifier of its own."""
    # Its source's poses have a mean of 0 and a variance of 1. Squashed ones are far smaller.
    mean, variance = tf.nn.moments(caps1_output, axes=[1, 2], keepdims=True)  # B,1,1
    poses = (caps1_output - mean) / tf.sqrt(variance + 1e-5)
    return self_routed(poses, lengths(caps1_output), W, "routing/classifiers")


def em(caps1_output: tf.Tensor, W: tf.Variable, rounds: int) -> Activated:
    """Fit a Gaussian to each class's predictions. A class is active if they cluster tightly.

    The constants are those of the last layer in its authors' code.
    """
    _, _, classes, dims, _ = W.shape
    # The paper's beta_u and beta_a. Their factors let Adam's small steps move them far enough.
    vote_cost = variable("routing/vote_cost", [classes, 1], tf.constant_initializer(2.0))
    vote_cost = vote_cost * dims * (math.log(2 * math.pi) + 1)
    threshold = 5000 * variable("routing/threshold", [classes, 1], ONES)
    predictions = tf.einsum("nkdj,bnj->kbnd", W[0], caps1_output)  # K,B,N,D
    caps1_activation = lengths(caps1_output)  # B,N
    couplings, mean = equal_couplings(caps1_output, W, 1 / classes), tf.constant(0.0)  # K,B,N
    for number in range(1, rounds + 1):
        # The M step: each class's mean, variance and activation.
        votes = couplings * caps1_activation
        votes_for = tf.reduce_sum(votes, axis=2) + 1e-5  # K,B
        fractions = tf.expand_dims(votes / tf.expand_dims(votes_for, 2), 2)  # K,B,1,N
        mean = 0.9 * tf.matmul(fractions, predictions) + 0.1 * mean  # K,B,1,D
        squares = tf.squared_difference(predictions, mean)  # K,B,N,D
        variance = tf.matmul(fractions, squares) + 0.0005  # K,B,1,D
        log_volume = tf.reduce_sum(tf.log(variance), axis=[2, 3])  # K,B
        gain = votes_for * (-log_volume - vote_cost)  # K,B
        inverse_temperature = 0.0025 * (1 - 0.95**number)
        logits = inverse_temperature * (gain - threshold)
        if number == rounds:
            break
        # The E step: how well each active class explains each prediction.
        log_prior = tf.log_sigmoid(logits) - log_volume / 2  # K,B
        distances = tf.matmul(0.5 / variance, squares, transpose_b=True)  # K,B,1,N
        couplings = softmax_over_classes(tf.expand_dims(log_prior, 2) - tf.squeeze(distances, 2))
    show(couplings)
    return tf.transpose(tf.squeeze(mean, 2), [1, 0, 2]), tf.transpose(tf.sigmoid(logits))


def unscaled_self_routing(caps1_output: tf.Tensor, W: tf.Variable, rounds: int) -> Activated:
    """As in formats 4 and 5, whose runs need it. It reads poses that are too small."""
    return self_routed(caps1_output, lengths(caps1_output), W, "routing")


def unscaled_em(caps1_output: tf.Tensor, W: tf.Variable, rounds: int) -> Activated:
    """As in formats 4 and 5, whose runs need it. It cannot make its losing classes short."""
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


def by_name(squash: Squash) -> dict[str, Routing]:
    return {
        "dynamic": functools.partial(dynamic, squash=squash),
        "max-min": functools.partial(max_min, squash=squash),
        "self-attention": self_attention,
        "inverted-attention": inverted_attention,
        "self-routing": self_routing,
        "em": em,
        "self-routing-unscaled": unscaled_self_routing,
        "em-unscaled": unscaled_em,
    }


def capsule_layer(
    inputs: tf.Tensor, capsules: int, dims: int, name: str, routing: Routing, rounds: int
) -> tf.Tensor:
    _, n_inputs, input_dims = inputs.shape
    # At this size, dynamic routing gives capsules about as long as its inputs.
    stddev = 1.5 * capsules / math.sqrt(n_inputs * dims)
    W_init = tf.random_normal_initializer(stddev=stddev, seed=seed_of(name))
    with tf.variable_scope(name, auxiliary_name_scope=False), tf.name_scope(name) as scope:
        W = variable("W", [1, n_inputs, capsules, dims, input_dims], W_init)
        tf.add_to_collection(FURTHER_LAYERS, W)
        outputs = as_class_capsules(routing(inputs, W, rounds), W)
        return keep(tf.reshape(outputs, [-1, capsules, dims], name=scope))
