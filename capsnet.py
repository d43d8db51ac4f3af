"""A capsule network for MNIST, in the style of TensorFlow 1.

    python capsnet.py train     train, or resume, and keep the best checkpoint
    python capsnet.py eval      score the best checkpoint
    python capsnet.py shapes    list the named tensors

On MNIST with no flags it computes what the article computes, under the article's names and in the
article's order: the constants, the graph from `X` to `training_op`, and then the Session loop.

The shapes in the comments are MNIST's, and B is the number of images. In the equations, i counts
the 1152 primary capsules, and j the 10 class capsules.
"""

import functools
import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from capsnet_support import cli
from capsnet_support.checkpoint.read import Weights, read_checkpoint
from capsnet_support.checkpoint.record import Run
from capsnet_support.data.batches import training_batch
from capsnet_support.data.loading import Source, load_data
from capsnet_support.errors import CapsNetError, Interrupted
from capsnet_support.model import (
    deep_stem,
    gradients,
    layers,
    muon,
    pretrained_stem,
    probe,
    routings,
)
from capsnet_support.model import parts as hooks
from capsnet_support.model.layers import conv2d, dense, random_normal, variable
from capsnet_support.model.network import Network
from capsnet_support.model.parts_file import load_parts
from capsnet_support.model.predictions import Predictions, softmax_over_classes
from capsnet_support.model.tensor_names import keep, named_tensors, round_suffix
from capsnet_support.settings import PRESETS, Settings
from capsnet_support.tf1 import Tensors, tf
from capsnet_support.training import start as starts
from capsnet_support.training.monitor import Monitor
from capsnet_support.training.one_device import Strategy
from capsnet_support.training.strategies import chosen_strategy

# ---- The article's constants ---------------------------------------------------------------------
# Two more follow from the image's size, where they are used: caps1_n_caps and n_output.

caps_1_maps = 32  # primary capsules at each place
caps_1_dims = 8
conv1_params = {"filters": 256, "kernel_size": 9, "strides": 1, "activation": "relu"}
conv2_params = {"filters": caps_1_maps * caps_1_dims, "kernel_size": 9, "strides": 2}

caps2_n_caps = 10  # a capsule for each class
caps2_n_dims = 16
init_sigma = 0.01

m_plus = 0.9
m_minus = 0.1
lambda_ = 0.5

n_hidden1 = 512
n_hidden2 = 1024
alpha = 0.0005

n_epoch = 10
batch_size = 50

# A flag can change these, so the steps below read them from their `settings`.
ARTICLE = Settings(
    n_epoch, batch_size, caps2_dims=caps2_n_dims, w_stddev=init_sigma, reconstruction_weight=alpha
)


# ---- The graph, in the article's order -----------------------------------------------------------


def input_images(image_shape: Sequence[int]) -> tf.Tensor:
    return tf.placeholder(tf.float32, [None, *image_shape], name="X")  # B,28,28,1


def convolutions(X: tf.Tensor, settings: Settings) -> tf.Tensor:
    conv1 = conv2d(X, settings, name="conv1", **conv1_params)  # B,20,20,256
    relu = settings.conv2_activation  # "relu" in the article; the paper has none
    return conv2d(conv1, settings, name="conv2", activation=relu, **conv2_params)  # B,6,6,256


def squash(s: tf.Tensor, axis: int, name: str = "squash") -> tf.Tensor:
    """Keep each vector's direction, and bring its length into 0 to 1."""
    # ‖s‖²
    squared_norm = tf.reduce_sum(tf.square(s), axis, keepdims=True)
    # ‖s‖² / (1 + ‖s‖²)
    squash_factor = squared_norm / (1 + squared_norm)
    # s / ‖s‖, where the 1e-7 keeps the gradient finite at zero
    unit_vector = s / tf.sqrt(squared_norm + 1e-7)
    # v = ‖s‖² / (1 + ‖s‖²) · s / ‖s‖
    return tf.multiply(squash_factor, unit_vector, name=name)


def maps_to_capsules(conv2: tf.Tensor) -> tf.Tensor:
    """Read the 256 values at each place as 32 vectors of 8. These are the primary capsules ui."""
    caps1_n_caps = math.prod(conv2.shape[1:]) // caps_1_dims  # 6 · 6 · 32 = 1152
    caps1_raw = tf.reshape(conv2, [-1, caps1_n_caps, caps_1_dims], name="caps1_raw")  # B,1152,8
    return squash(caps1_raw, axis=-1, name="caps1_output")  # B,1152,8


def prediction_matrices(caps1_output: tf.Tensor, classes: int, settings: Settings) -> tf.Variable:
    """A 16×8 matrix Wij for each pair of a primary capsule and a class."""
    _, caps1_n_caps, caps1_n_dims = caps1_output.shape
    shape = [1, caps1_n_caps, classes, settings.caps2_dims, caps1_n_dims]
    W_init = random_normal(shape, settings.w_stddev, settings, name="W_init")  # 1,1152,10,16,8
    return variable("W", None, W_init)  # 1,1152,10,16,8


def predict_capsules(caps1_output: tf.Tensor, W: tf.Variable) -> tf.Tensor:
    """What each primary capsule expects of each class capsule. The tiles line up all the pairs."""
    images, classes = tf.shape(caps1_output)[0], W.shape[2]
    W_tiled = tf.tile(W, [images, 1, 1, 1, 1], name="W_tiled")  # B,1152,10,16,8
    expanded = tf.expand_dims(caps1_output, -1, name="caps1_output_expanded")  # B,1152,8,1
    tile = tf.expand_dims(expanded, 2, name="caps1_output_tile")  # B,1152,1,8,1
    tiled = tf.tile(tile, [1, 1, classes, 1, 1], name="caps1_output_tiled")  # B,1152,10,8,1
    # uji = Wij ui
    return tf.matmul(W_tiled, tiled, name="caps2_predicted")  # B,1152,10,16,1


def routing_round(raw_weights: tf.Tensor, caps2_predicted: tf.Tensor, number: int) -> tf.Tensor:
    suffix = round_suffix(number)  # "" in round 1, and then "_round_2"
    # cij = exp(bij) / Σk exp(bik): each primary capsule divides itself among the classes
    weights = tf.nn.softmax(raw_weights, axis=2, name=f"routing_weights{suffix}")  # B,1152,10,1,1
    # cij uji: B,1152,10,16,1
    weighted = tf.multiply(weights, caps2_predicted, name=f"weighted_predictions{suffix}")
    # sj = Σi cij uji: B,1,10,16,1
    weighted_sum = tf.reduce_sum(weighted, axis=1, keepdims=True, name=f"weighted_sum{suffix}")
    # vj = squash(sj)
    return squash(weighted_sum, axis=-2, name=f"caps2_output_round_{number}")  # B,1,10,16,1


def route(caps2_predicted: tf.Tensor, rounds: int) -> tf.Tensor:
    """Routing by agreement, in two rounds by default. Returns the class capsules vj."""
    images, (caps1_n_caps, classes) = tf.shape(caps2_predicted)[0], caps2_predicted.shape[1:3]
    # bij = 0
    raw_weights = tf.zeros(
        [images, caps1_n_caps, classes, 1, 1], name="raw_weights"
    )  # B,1152,10,1,1
    caps2_output = routing_round(raw_weights, caps2_predicted, 1)
    for number in range(1, rounds):
        # A copy of vj for each i: B,1152,10,16,1
        copies = [1, caps1_n_caps, 1, 1, 1]
        tiled = tf.tile(caps2_output, copies, name=f"caps2_output_round_{number}_tiled")
        # aij = uji · vj: B,1152,10,1,1
        agreement = tf.matmul(
            caps2_predicted, tiled, transpose_a=True, name=f"agreement{round_suffix(number)}"
        )
        # bij ← bij + aij: B,1152,10,1,1
        raw_weights = tf.add(raw_weights, agreement, name=f"raw_weights_round_{number + 1}")
        caps2_output = routing_round(raw_weights, caps2_predicted, number + 1)
    return caps2_output


def safe_norm(s: tf.Tensor, axis: int, keepdims: bool = False, name: str = "norm") -> tf.Tensor:
    """A vector's length, with a finite gradient at zero."""
    squared_norm = tf.reduce_sum(tf.square(s), axis, keepdims)
    return tf.sqrt(squared_norm + 1e-7, name=name)


def classify(caps2_output: tf.Tensor) -> tf.Tensor:
    """The answer is the class whose capsule is longest."""
    y_proba = safe_norm(caps2_output, axis=-2, name="y_proba")  # B,1,10,1
    y_proba_argmax = tf.argmax(y_proba, axis=2, name="y_proba_argmax")  # B,1,1
    return tf.squeeze(y_proba_argmax, axis=[1, 2], name="y_pred")  # B


def input_labels() -> tf.Tensor:
    return tf.placeholder(tf.int64, [None], name="y")  # B


def margin_loss(caps2_output: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Ask for a length over `m_plus` from the true class, and under `m_minus` from the others."""
    classes = caps2_output.shape[2]
    # Tj = 1 for the true class, and 0 for the others
    T = tf.one_hot(y, classes, name="T")  # B,10
    # ‖vj‖
    norm = safe_norm(caps2_output, axis=-2, keepdims=True, name="caps2_output_norm")  # B,1,10,1,1
    # max(0, m⁺ − ‖vj‖)²: B,1,10,1,1
    present_error_raw = tf.square(tf.maximum(0.0, m_plus - norm), name="present_error_raw")
    # max(0, ‖vj‖ − m⁻)²: B,1,10,1,1
    absent_error_raw = tf.square(tf.maximum(0.0, norm - m_minus), name="absent_error_raw")
    present_error = tf.reshape(present_error_raw, [-1, classes], name="present_error")  # B,10
    absent_error = tf.reshape(absent_error_raw, [-1, classes], name="absent_error")  # B,10
    # Lj = Tj max(0, m⁺ − ‖vj‖)² + λ (1 − Tj) max(0, ‖vj‖ − m⁻)²
    L = tf.add(T * present_error, lambda_ * (1 - T) * absent_error, name="L")  # B,10
    # Σj Lj, averaged over the images
    return tf.reduce_mean(tf.reduce_sum(L, axis=1), name="margin_loss")  # scalar


def mask_capsules(caps2_output: tf.Tensor, y: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
    """Zero every capsule but one: the label's in training, and otherwise the prediction's."""
    _, _, classes, dims, _ = caps2_output.shape
    mask_with_labels = tf.placeholder_with_default(False, (), name="mask_with_labels")  # scalar
    targets = tf.where_v2(mask_with_labels, y, y_pred, name="reconstruction_targets")  # B
    mask = tf.one_hot(targets, classes, name="reconstruction_mask")  # B,10
    mask = tf.reshape(
        mask, [-1, 1, classes, 1, 1], name="reconstruction_mask_reshaped"
    )  # B,1,10,1,1
    masked = tf.multiply(caps2_output, mask, name="caps2_output_masked")  # B,1,10,16,1
    return tf.reshape(masked, [-1, classes * dims], name="decoder_input")  # B,160


def decode(decoder_input: tf.Tensor, n_output: int, settings: Settings) -> tf.Tensor:
    """Draw the image's `n_output` = 28 · 28 pixels again, from one capsule."""
    hidden1 = dense(decoder_input, n_hidden1, "relu", "hidden1", settings)  # B,512
    hidden2 = dense(hidden1, n_hidden2, "relu", "hidden2", settings)  # B,1024
    # The article's softmax makes the pixels sum to 1, so it cannot draw a digit; a sigmoid can.
    softmax = settings.decoder_activation
    return dense(hidden2, n_output, softmax, "decoder_output", settings)  # B,784


def total_loss(
    X: tf.Tensor, decoded: tf.Tensor, margin: tf.Tensor, settings: Settings, name: str = "loss"
) -> tf.Tensor:
    n_output = decoded.shape[1]
    X_flat = tf.reshape(X, [-1, n_output], name="X_flat")  # B,784
    squared_difference = tf.square(X_flat - decoded, name="squared_difference")  # B,784
    reconstruction_loss = tf.reduce_mean(squared_difference, name="reconstruction_loss")  # scalar
    # loss = margin loss + alpha · reconstruction loss
    return tf.add(margin, settings.alpha(n_output) * reconstruction_loss, name=name)  # scalar


def accuracy(y: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
    correct = tf.equal(y, y_pred, name="correct")  # B
    return tf.reduce_mean(tf.cast(correct, tf.float32), name="accuracy")  # scalar


def adam_step(loss: tf.Tensor, optimizer: tf.train.AdamOptimizer) -> tf.Operation:
    gradients = optimizer.compute_gradients(loss, gate_gradients=optimizer.GATE_GRAPH)
    with tf.control_dependencies([loss]):  # no variable changes until it and all gradients exist
        return optimizer.apply_gradients(gradients, name="training_op")


# ---- The steps together. Only here can a fast, deep or user's step replace the article's ---------


def primary_capsules(
    X: tf.Tensor, settings: Settings, fast: bool = False, is_training: tf.Tensor | bool = False
) -> tf.Tensor:
    """Images to the primary capsules. `fast` is passed on to a user's step, and changes nothing."""
    if settings.stem == "deep":
        return maps_to_capsules(deep_stem.feature_maps(X, settings, is_training))
    if settings.stem == "pretrained":
        return maps_to_capsules(pretrained_stem.feature_maps(X))
    return maps_to_capsules(convolutions(X, settings))


def forward_pass(
    X: tf.Tensor,
    settings: Settings = ARTICLE,
    classes: int = caps2_n_caps,
    *,
    fast: bool = False,
    parts: hooks.Parts = hooks.DEFAULT_PARTS,
    is_training: tf.Tensor | bool | None = None,
) -> Tensors:
    """From any tensor of images to `y_pred`. Returns the named tensors, in order."""
    is_training = layers.training_flag() if is_training is None else is_training
    with named_tensors() as tensors:
        caps1_output = (parts.primary_capsules or primary_capsules)(X, settings, fast, is_training)
        W = prediction_matrices(caps1_output, classes, settings)
        rounds = settings.routing_rounds
        if parts.routing or settings.routing != "dynamic":
            routing = parts.routing or ROUTINGS[settings.routing]
            caps2_output = hooks.as_class_capsules(routing(caps1_output, W, rounds), W)
        elif fast:
            caps2_output = route_without_predictions(caps1_output, W, rounds)
        else:
            with gradients.quick_for_dot_products():
                caps2_output = route(predict_capsules(caps1_output, W), rounds)
        # The last round's output gets a second name, which does not depend on the rounds.
        caps2_output = tf.identity(caps2_output, name="caps2_output")
        classify(caps2_output)
    ends = {"caps1_output": caps1_output, "caps2_output": caps2_output, "is_training": is_training}
    return {"X": X} | tensors | ends


def losses(
    forward: Tensors,
    y: tf.Tensor,
    settings: Settings = ARTICLE,
    parts: hooks.Parts = hooks.DEFAULT_PARTS,
) -> Tensors:
    """From a forward pass and its labels to `loss` and `accuracy`."""
    caps2_output, y_pred = forward["caps2_output"], forward["y_pred"]
    X = layers.decoder_target(forward["X"], settings)  # the images, unless they are large
    with named_tensors() as tensors:
        margin = margin_loss(caps2_output, y)
        decoded = decode(mask_capsules(caps2_output, y, y_pred), math.prod(X.shape[1:]), settings)
        total_loss(X, decoded, margin, settings, name="stock_loss" if parts.loss else "loss")
    with named_tensors() as rest:
        if parts.loss:
            keep(tf.identity(parts.loss(forward | {"y": y} | tensors, settings), name="loss"))
        accuracy(y, y_pred)
    return {"y": y} | tensors | rest


def training_step(
    loss: tf.Tensor,
    learning_rate: tf.Tensor | float,
    settings: Settings = ARTICLE,
    optimizer: tf.train.AdamOptimizer | None = None,
) -> tf.Operation:
    optimizer = optimizer or tf.train.AdamOptimizer(learning_rate)
    if settings.stem == "deep" or tf.get_collection(tf.GraphKeys.UPDATE_OPS):
        return muon.adam_and_muon(optimizer, loss, learning_rate, settings)
    return adam_step(loss, optimizer)


def build_graph(
    settings: Settings = ARTICLE,
    image_shape: Sequence[int] = (28, 28, 1),
    classes: int = caps2_n_caps,
    *,
    fast: bool = False,
    parts: hooks.Parts = hooks.DEFAULT_PARTS,
    optimiser: bool = True,
) -> Tensors:
    """Build the network in the default graph, and return its tensors by name, in order."""
    with layers.seeded_default_graph(settings):
        tensors = forward_pass(input_images(image_shape), settings, classes, fast=fast, parts=parts)
        tensors |= losses(tensors, input_labels(), settings, parts)
        rate = tf.placeholder_with_default(float(settings.learning_rate), (), name="learning_rate")
        if optimiser:
            tensors["training_op"] = training_step(tensors["loss"], rate, settings)
    # The names that the article lacks come last.
    caps2_output, is_training = tensors.pop("caps2_output"), tensors.pop("is_training")
    extras = {"caps2_output": caps2_output, "learning_rate": rate, "is_training": is_training}
    return tensors | extras


# ---- The Session loop ----------------------------------------------------------------------------


def training_loop(tensors: Tensors, start: starts.Start, strategy: Strategy) -> None:
    """Train the default graph from `start`. On one device, `strategy` passes everything through."""
    run, settings = start.run, start.run.settings
    X, y, mask_with_labels = tensors["X"], tensors["y"], tensors["mask_with_labels"]
    training_op, loss = tensors["training_op"], strategy.training_loss(tensors)
    n_iterations_per_epoch = settings.steps_per_epoch(len(start.data.train))
    saver = tf.train.Saver(max_to_keep=None)

    with tf.Session(strategy.target, config=strategy.config) as sess:
        sess.run(tf.global_variables_initializer())
        network = Network(run, tensors, sess, start.options.parts)
        start.restore_into(network, strategy)  # if there is a checkpoint
        best_loss_val = math.inf if run.best_loss is None else run.best_loss

        with Monitor(network, saver, start, strategy) as monitor:
            for epoch in range(len(run.history), settings.epochs):
                end_of_epoch = (epoch + 1) * n_iterations_per_epoch
                for step in range(run.step, min(end_of_epoch, monitor.last_step)):
                    batch = start.next_batch(start.data.train, settings, step)
                    X_batch, y_batch, other_feeds = hooks.unpack_batch(batch, tensors)
                    feed_dict = {
                        X: X_batch,
                        y: y_batch,
                        mask_with_labels: True,
                        tensors["is_training"]: True,
                        **other_feeds,
                        tensors["learning_rate"]: settings.rate_at(step, n_iterations_per_epoch),
                    }
                    feed_dict = strategy.shard(feed_dict)
                    _, loss_train = sess.run([training_op, loss], feed_dict=feed_dict)
                    monitor.after_step(loss_train, len(X_batch))  # progress, signals, timed saves
                if run.step < end_of_epoch:
                    break  # at --max-steps

                loss_val = monitor.validate()  # on every validation image, masking by prediction
                if loss_val < best_loss_val:
                    best_loss_val = loss_val
                    monitor.save_epoch(improved=True)  # the checkpoint that eval reads
                else:
                    monitor.save_epoch(improved=False)  # only one to resume from


# ---- Beyond the article: fit, restore and the other routings -------------------------------------


def fit(
    data: Source | None = None,
    settings: Settings | str | None = None,
    *,
    checkpoint: str | Path = cli.DEFAULT_CHECKPOINT,
    devices: int = 1,
    cluster: bool = False,
    **options: Any,
) -> Run:
    """Train, or resume the run in `checkpoint`, and return the run.

    `data` is a name, a path or arrays, and `settings` is a `Settings` or a preset's name. The
    `options` are train's other flags, such as `epochs=3`, and your own parts, such as `routing=`.
    docs/python.md lists them.
    """
    asked = starts.TrainOptions.of(data, settings, checkpoint, build_graph, ARTICLE, options)
    with (
        chosen_strategy(devices, cluster) as strategy,
        starts.starting(asked, strategy) as start,
        tf.Graph().as_default(),
    ):
        tensors = strategy.training_graph(start.build, training_step, start.run.settings)
        training_loop(tensors, start, strategy)
    return start.run


def restore(
    checkpoint: str | Path = cli.DEFAULT_CHECKPOINT,
    *,
    fast: bool | None = False,
    batch_size: int | None = None,
    parts: str | Path | None = None,
    primary_capsules: hooks.PrimaryCapsules | None = None,
    routing: hooks.Routing | None = None,
    loss: hooks.Loss | None = None,
) -> Network:
    """Open the best weights of a run's folder, or a bare checkpoint prefix."""
    run, _, weights = read_checkpoint(checkpoint)
    own = load_parts(parts, primary_capsules=primary_capsules, routing=routing, loss=loss)
    probe.check_parts_to_restore(run, own, build_graph, checkpoint)
    return open_network(run, weights, fast, batch_size, own)


def open_network(
    run: Run,
    weights: Weights,
    fast: bool | None = False,
    batch_size: int | None = None,
    parts: hooks.Parts = hooks.DEFAULT_PARTS,
) -> Network:
    """Build a run's graph, and load weights that are already in memory."""
    if batch_size is not None:
        run = replace(run, settings=replace(run.settings, batch_size=batch_size))
    settings, classes = replace(run.settings, bfloat16=False), len(run.class_names)
    with tf.Graph().as_default():
        tensors = build_graph(
            settings,
            run.image_shape,
            classes,
            fast=settings.is_fast(fast),
            parts=parts,
            optimiser=False,
        )
        return Network.holding(weights, run, tensors, parts, training_step)


def route_without_predictions(caps1_output: tf.Tensor, W: tf.Variable, rounds: int) -> tf.Tensor:
    """--fast's `route(predict_capsules(...))`: the sums are reordered so that nothing is tiled."""
    _, _, classes, dims, _ = W.shape
    predictions = Predictions(caps1_output, W)
    outputs = [squash(predictions.total() / classes, axis=-1)]  # round 1 has equal couplings
    for _ in range(1, rounds):
        # Agreement is linear in vj, so the raw weights come from the sum of the outputs.
        couplings = softmax_over_classes(predictions.agreement(tf.add_n(outputs)))  # 10,B,1152
        outputs.append(squash(predictions.weighted_sum(couplings), axis=-1))  # B,10,16
    for number, output in enumerate(outputs, 1):
        name = f"caps2_output_round_{number}"
        caps2_output = tf.reshape(output, [-1, 1, classes, dims, 1], name=name)
    return caps2_output


ROUTINGS: dict[str, hooks.Routing] = {
    "dynamic": route_without_predictions,
    "max-min": functools.partial(routings.max_min, squash=squash),
    "self-attention": routings.self_attention,
    "inverted-attention": routings.inverted_attention,
    "self-routing": routings.self_routing,
    "em": routings.em,
}


def capsule_layer(
    inputs: tf.Tensor,
    capsules: int,
    dims: int,
    name: str,
    routing: hooks.Routing = route_without_predictions,
    rounds: int = 2,
) -> tf.Tensor:
    """A further layer, from B,N,D to B,`capsules`,`dims`. Its variables are under `name`."""
    _, n_inputs, input_dims = inputs.shape
    # At this size, dynamic routing gives capsules about as long as its inputs.
    stddev = 1.5 * capsules / math.sqrt(n_inputs * dims)
    W_init = tf.random_normal_initializer(stddev=stddev, seed=layers.seed_of(name))
    with tf.variable_scope(name, auxiliary_name_scope=False), tf.name_scope(name) as scope:
        W = variable("W", [1, n_inputs, capsules, dims, input_dims], W_init)
        outputs = hooks.as_class_capsules(routing(inputs, W, rounds), W)
        return keep(tf.reshape(outputs, [-1, capsules, dims], name=scope))


def main(arguments: Sequence[str] | None = None) -> int:
    return cli.run_script(fit, restore, build_graph, arguments)


__all__ = [
    "PRESETS", "ROUTINGS", "CapsNetError", "Interrupted", "Network", "Predictions", "Settings",
    "build_graph", "capsule_layer", "fit", "forward_pass", "keep", "load_data", "losses",
    "primary_capsules", "restore", "route", "route_without_predictions", "softmax_over_classes",
    "squash", "tf", "training_batch", "training_step", "variable",
]  # fmt: skip

if __name__ == "__main__":
    sys.exit(main())
