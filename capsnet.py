"""A capsule network for MNIST, in the style of TensorFlow 1.

    python capsnet.py train     train, or resume, and keep the best checkpoint
    python capsnet.py eval      score the best checkpoint
    python capsnet.py shapes    list the named tensors

    capsnet.fit("mnist", checkpoint="checkpoints/mine")
    with capsnet.restore("checkpoints/mine") as network:
        names, lengths = network.predict(images)

With no flags it computes what the article computes. First comes the graph, in the article's order,
then the Session loop, then the commands. The data reader and the Saver are in capsnet_support/.

Axes: B images, N primary capsules (1152 on MNIST), K classes (10), P values in an image (784).
"""

import argparse
import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from capsnet_support import console, released
from capsnet_support.basics import CapsNetError, ImageShape
from capsnet_support.batches import count_steps_per_epoch, training_batch
from capsnet_support.checkpoints import read_checkpoint
from capsnet_support.data import Dataset, Source, load_data
from capsnet_support.distribute import ONE_DEVICE, Team, joining
from capsnet_support.layers import (
    FROM_WEIGHTS,
    convolve,
    dense,
    initial_seed,
    keep,
    kept_tensors,
    layer_weights,
    variable,
)
from capsnet_support.messages import note
from capsnet_support.muon import adam_and_muon
from capsnet_support.network import GraphWithLateOptimiser, OpenGraph, TensorsWithLateOptimiser
from capsnet_support.parts import (
    STOCK,
    Batches,
    Loss,
    Parts,
    PrimaryCapsules,
    Routing,
    Validation,
    as_class_capsules,
    as_feed,
    check_forward_parts,
)
from capsnet_support.progress import Interrupted, Log, Progress
from capsnet_support.runs import Run, not_finite, split_to_score
from capsnet_support.saving import Saver
from capsnet_support.scores import score_text
from capsnet_support.settings import (
    ARTICLE,
    DEFAULT_CHECKPOINT,
    Settings,
    is_fast,
    learning_rate_at,
)
from capsnet_support.sizes import (
    CAPS1_DIMS,
    CAPS2_DIMS,
    FEATURE_MAPS,
    KERNEL_SIZE,
    MEMORY_LIMIT_GB,
    check_memory,
)
from capsnet_support.starts import SAVE_EVERY_SECONDS, Request, initialise, starting
from capsnet_support.stem import deep_stem, reduced_images
from capsnet_support.tf1 import Tensors, tf
from capsnet_support.winograd import (
    unfolded_convolution,
    unfolding_pays,
    winograd_convolutions,
    winograd_pays,
)

# ---- The graph, in the article's order. `keep` lists a tensor among those fetched by name. -------


def safe_norm(s: tf.Tensor, axis: int, keepdims: bool = False, name: str = "norm") -> tf.Tensor:
    """A vector's length, with a finite gradient at zero."""
    return tf.sqrt(tf.reduce_sum(tf.square(s), axis, keepdims) + 1e-7, name=name)


def squash(s: tf.Tensor, axis: int, name: str = "squash") -> tf.Tensor:
    """Keep each vector's direction, and bring its length into 0 to 1."""
    squared_norm = tf.reduce_sum(tf.square(s), axis, keepdims=True)
    factor = squared_norm / (1 + squared_norm) / tf.sqrt(squared_norm + 1e-7)
    return tf.multiply(factor, s, name=name)


def two_convolutions(X: tf.Tensor, settings: Settings, fast: bool) -> tf.Tensor:
    height, width, channels = X.shape[1:]
    window = [KERNEL_SIZE, KERNEL_SIZE]
    weights1 = layer_weights("conv1", [*window, channels, FEATURE_MAPS], settings)
    weights2 = layer_weights("conv2", [*window, FEATURE_MAPS, FEATURE_MAPS], settings)
    if fast and winograd_pays(height, width, settings.batch_size):
        conv2 = winograd_convolutions(X, weights1, weights2)
    else:
        conv1 = keep(tf.nn.relu(convolve(X, weights1, stride=1), name="conv1"))  # B,20,20,256
        if fast and unfolding_pays(conv1, settings.batch_size):
            conv2 = unfolded_convolution(conv1, weights2)
        else:
            conv2 = convolve(conv1, weights2, stride=2)
    activation = tf.nn.relu if settings.conv2_relu else tf.identity
    return keep(activation(conv2, name="conv2"))  # B,6,6,256


def primary_capsules(
    X: tf.Tensor, settings: Settings, fast: bool, is_training: tf.Tensor | bool = False
) -> tf.Tensor:
    """Images to [B, N, 8]."""
    if settings.stem == "article":
        maps = two_convolutions(X, settings, fast)
    else:
        maps = deep_stem(X, settings, is_training)
    capsules = math.prod(maps.shape[1:]) // CAPS1_DIMS
    caps1_raw = keep(tf.reshape(maps, [-1, capsules, CAPS1_DIMS], name="caps1_raw"))
    return keep(squash(caps1_raw, axis=-1, name="caps1_output"))


def prediction_matrices(caps1_output: tf.Tensor, classes: int, settings: Settings) -> tf.Variable:
    """A matrix for each pair of a primary capsule and a class: [1, N, K, 16, 8]."""
    _, capsules, caps1_dims = caps1_output.shape
    shape, seed = [1, capsules, classes, CAPS2_DIMS, caps1_dims], initial_seed("W", settings)
    W_init = keep(tf.random_normal(shape, stddev=settings.w_stddev, seed=seed, name="W_init"))
    return keep(variable("W", None, W_init))


def predict_capsules(caps1_output: tf.Tensor, W: tf.Variable) -> tf.Tensor:
    """What each primary capsule expects of each class capsule: [B, N, K, 16, 1]."""
    batch_size, classes = tf.shape(caps1_output)[0], W.shape[2]
    W_tiled = keep(tf.tile(W, [batch_size, 1, 1, 1, 1], name="W_tiled"))  # B,N,K,16,8
    expanded = keep(tf.expand_dims(caps1_output, -1, name="caps1_output_expanded"))  # B,N,8,1
    tile = keep(tf.expand_dims(expanded, 2, name="caps1_output_tile"))  # B,N,1,8,1
    tiled = keep(tf.tile(tile, [1, 1, classes, 1, 1], name="caps1_output_tiled"))  # B,N,K,8,1
    return keep(tf.matmul(W_tiled, tiled, name="caps2_predicted"))


def round_suffix(number: int) -> str:
    return f"_round_{number}" if number > 1 else ""


def route(caps2_predicted: tf.Tensor, rounds: int) -> tf.Tensor:
    """Routing by agreement. Returns the class capsules, [B, 1, K, 16, 1]."""
    capsules, classes = caps2_predicted.shape[1:3]
    shape = [tf.shape(caps2_predicted)[0], capsules, classes, 1, 1]
    raw_weights = keep(tf.zeros(shape, name="raw_weights"))  # B,N,K,1,1
    for number in range(1, rounds + 1):
        suffix, output_name = round_suffix(number), f"caps2_output_round_{number}"
        # Each primary capsule shares itself out among the classes.
        weights = keep(tf.identity(tf.nn.softmax(raw_weights, axis=2), f"routing_weights{suffix}"))
        weighted = keep(tf.multiply(weights, caps2_predicted, f"weighted_predictions{suffix}"))
        weighted_sum = keep(tf.reduce_sum(weighted, 1, keepdims=True, name=f"weighted_sum{suffix}"))
        output = keep(squash(weighted_sum, axis=-2, name=output_name))  # B,1,K,16,1
        if number < rounds:
            # A prediction that points the way the result does gets a larger share next round.
            tiled = keep(tf.tile(output, [1, capsules, 1, 1, 1], name=f"{output_name}_tiled"))
            agreement = keep(
                tf.matmul(caps2_predicted, tiled, transpose_a=True, name=f"agreement{suffix}")
            )  # B,N,K,1,1
            raw_weights = keep(tf.add(raw_weights, agreement, f"raw_weights_round_{number + 1}"))
    return output


def classify(caps2_output: tf.Tensor) -> tf.Tensor:
    """The class whose capsule is longest: [B]."""
    y_proba = keep(safe_norm(caps2_output, axis=-2, name="y_proba"))  # B,1,K,1
    y_proba_argmax = keep(tf.argmax(y_proba, axis=2, name="y_proba_argmax"))  # B,1,1
    return keep(tf.squeeze(y_proba_argmax, axis=[1, 2], name="y_pred"))


m_plus = 0.9
m_minus = 0.1
lambda_ = 0.5


def margin_loss(caps2_output: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    """Ask for a length over `m_plus` from the true class, and under `m_minus` from the others."""
    classes = caps2_output.shape[2]
    T = keep(tf.one_hot(y, classes, name="T"))  # B,K
    norm = keep(safe_norm(caps2_output, axis=-2, keepdims=True, name="caps2_output_norm"))
    present_error_raw = keep(tf.square(tf.maximum(0.0, m_plus - norm), name="present_error_raw"))
    absent_error_raw = keep(tf.square(tf.maximum(0.0, norm - m_minus), name="absent_error_raw"))
    present_error = keep(tf.reshape(present_error_raw, [-1, classes], name="present_error"))
    absent_error = keep(tf.reshape(absent_error_raw, [-1, classes], name="absent_error"))
    L = keep(tf.add(T * present_error, lambda_ * (1 - T) * absent_error, name="L"))  # B,K
    return keep(tf.reduce_mean(tf.reduce_sum(L, axis=1), name="margin_loss"))


def mask_capsules(caps2_output: tf.Tensor, y: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
    """Zero every capsule but the label's, in training, or the prediction's: [B, K·16]."""
    classes = caps2_output.shape[2]
    with_labels = keep(tf.placeholder_with_default(False, (), name="mask_with_labels"))
    targets = keep(tf.where_v2(with_labels, y, y_pred, name="reconstruction_targets"))  # B
    mask = keep(tf.one_hot(targets, classes, name="reconstruction_mask"))  # B,K
    mask = keep(tf.reshape(mask, [-1, 1, classes, 1, 1], name="reconstruction_mask_reshaped"))
    masked = keep(tf.multiply(caps2_output, mask, name="caps2_output_masked"))  # B,1,K,16,1
    return keep(tf.reshape(masked, [-1, classes * CAPS2_DIMS], name="decoder_input"))


def decode(decoder_input: tf.Tensor, pixels: int, settings: Settings) -> tf.Tensor:
    """Draw the image again from one capsule: [B, P]."""
    hidden1 = keep(dense(decoder_input, 512, tf.nn.relu, "hidden1", settings))
    hidden2 = keep(dense(hidden1, 1024, tf.nn.relu, "hidden2", settings))
    # The article's softmax makes the pixels sum to 1, so it cannot draw a digit.
    activation = tf.nn.softmax if settings.decoder_activation == "softmax" else tf.sigmoid
    return keep(dense(hidden2, pixels, activation, "decoder_output", settings))


def reconstruction_loss(X: tf.Tensor, decoded: tf.Tensor) -> tf.Tensor:
    X_flat = keep(tf.reshape(X, [-1, decoded.shape[1]], name="X_flat"))
    squared_difference = keep(tf.square(X_flat - decoded, name="squared_difference"))  # B,P
    return keep(tf.reduce_mean(squared_difference, name="reconstruction_loss"))


def total_loss(
    X: tf.Tensor, decoded: tf.Tensor, margin: tf.Tensor, settings: Settings, name: str = "loss"
) -> tf.Tensor:
    alpha = settings.reconstruction_weight
    if settings.reconstruction_error == "sum":
        alpha *= decoded.shape[1]
    return keep(tf.add(margin, alpha * reconstruction_loss(X, decoded), name=name))


# ---- The steps together: the forward pass, the losses and the training step ----------------------


def forward_pass(
    X: tf.Tensor,
    settings: Settings = ARTICLE,
    classes: int = 10,
    *,
    fast: bool = False,
    parts: Parts = STOCK,
    is_training: tf.Tensor | bool = False,
) -> Tensors:
    """From any tensor of images to `y_pred`. Returns the named tensors, in order."""
    with kept_tensors() as tensors:
        caps1_output = (parts.primary_capsules or primary_capsules)(X, settings, fast, is_training)
        W = prediction_matrices(caps1_output, classes, settings)
        rounds = settings.routing_rounds
        if parts.routing:
            caps2_output = as_class_capsules(parts.routing(caps1_output, W, rounds), W)
        elif fast:
            caps2_output = route_without_predictions(caps1_output, W, rounds)
        else:
            caps2_output = route(predict_capsules(caps1_output, W), rounds)
        classify(caps2_output)
    # The last round's output has a second name that does not depend on the number of rounds.
    return {"X": X} | tensors | {"caps2_output": tf.identity(caps2_output, "caps2_output")}


def losses(
    forward: Tensors, y: tf.Tensor, settings: Settings = ARTICLE, parts: Parts = STOCK
) -> Tensors:
    """From a forward pass and its labels to `loss` and `accuracy`."""
    X, caps2_output, y_pred = forward["X"], forward["caps2_output"], forward["y_pred"]
    if settings.stem == "deep":
        X = reduced_images(X, settings)
    with kept_tensors() as tensors:
        margin = margin_loss(caps2_output, y)
        decoded = decode(mask_capsules(caps2_output, y, y_pred), math.prod(X.shape[1:]), settings)
        total_loss(X, decoded, margin, settings, name="stock_loss" if parts.loss else "loss")
    with kept_tensors() as rest:
        if parts.loss:
            keep(tf.identity(parts.loss(forward | {"y": y} | tensors, settings), name="loss"))
        correct = keep(tf.equal(y, y_pred, name="correct"))
        keep(tf.reduce_mean(tf.cast(correct, tf.float32), name="accuracy"))
    return {"y": y} | tensors | rest


def training_step(
    loss: tf.Tensor,
    learning_rate: tf.Tensor | float,
    settings: Settings = ARTICLE,
    optimizer: tf.train.Optimizer | None = None,
) -> tf.Operation:
    optimizer = optimizer or tf.train.AdamOptimizer(learning_rate)
    if settings.stem == "deep" or tf.get_collection(tf.GraphKeys.UPDATE_OPS):
        return adam_and_muon(optimizer, loss, learning_rate, settings)
    gradients = optimizer.compute_gradients(loss, gate_gradients=optimizer.GATE_GRAPH)
    with tf.control_dependencies([loss]):  # no variable changes until it and all gradients exist
        return optimizer.apply_gradients(gradients, name="training_op")


def build_graph(
    settings: Settings = ARTICLE,
    image_shape: ImageShape = (28, 28, 1),
    classes: int = 10,
    *,
    fast: bool = False,
    routing: Routing | None = None,
    parts: Parts = STOCK,
    optimiser: bool = True,
) -> Tensors:
    """Build the network in the default graph, and return its tensors by name, in order."""
    parts = replace(parts, routing=routing or parts.routing)
    with tf.get_default_graph().as_default():  # which also leaves eager mode
        X = keep(tf.placeholder(tf.float32, [None, *image_shape], name="X"))
        is_training = tf.placeholder_with_default(False, (), name="is_training")
        tensors = forward_pass(
            X, settings, classes, fast=fast, parts=parts, is_training=is_training
        )
        y = keep(tf.placeholder(tf.int64, [None], name="y"))
        tensors |= losses(tensors, y, settings, parts)
        rate = tf.placeholder_with_default(float(settings.learning_rate), (), name="learning_rate")
        if optimiser:
            tensors["training_op"] = training_step(tensors["loss"], rate, settings)
    caps2_output = tensors.pop("caps2_output")  # the article's own names come first
    extras = {"caps2_output": caps2_output, "learning_rate": rate, "is_training": is_training}
    return tensors | extras


def route_without_predictions(caps1_output: tf.Tensor, W: tf.Variable, rounds: int) -> tf.Tensor:
    """--fast's `route(predict_capsules(...))`: the sums are reordered so that nothing is tiled."""
    _, capsules, classes, _, caps1_dims = W.shape
    inner = caps1_dims * capsules
    u = tf.transpose(caps1_output, [0, 2, 1])  # B,8,N
    all_W = tf.reshape(tf.transpose(tf.reshape(W, [capsules, -1])), [-1, inner])  # K·16,8·N
    tf.add_to_collection(FROM_WEIGHTS, all_W)
    class_Ws = tf.split(all_W, classes)  # one class at a time stays in the CPU's cache

    # Round 1 shares equally, so all the classes are one matmul.
    sums = tf.matmul(tf.reshape(u, [-1, inner]), all_W, transpose_b=True) / classes
    outputs = [squash(tf.reshape(sums, [-1, classes, CAPS2_DIMS]), axis=-1)]  # each B,K,16
    for _ in range(1, rounds):
        # Agreement u·(Wᵀv) is linear in v, so the raw weights come from the sum of the outputs.
        agreements = []
        for v, class_W in zip(tf.unstack(tf.add_n(outputs), axis=1), class_Ws, strict=True):
            pulled_back = tf.reshape(tf.matmul(v, class_W), [-1, caps1_dims, capsules])
            agreements.append(tf.reduce_sum(pulled_back * u, axis=1, keepdims=True))
        raw_weights = tf.stack(agreements)  # K,B,1,N
        # Softmax over the classes, written out because tf.nn.softmax would transpose.
        powers = tf.exp(raw_weights - tf.stop_gradient(tf.reduce_max(raw_weights, axis=0)))
        couplings = tf.unstack(powers / tf.reduce_sum(powers, axis=0))
        sums = [
            tf.matmul(tf.reshape(coupling * u, [-1, inner]), class_W, transpose_b=True)
            for coupling, class_W in zip(couplings, class_Ws, strict=True)
        ]
        outputs.append(squash(tf.stack(sums, axis=1), axis=-1))
    for number, output in enumerate(outputs, 1):
        shape, name = [-1, 1, classes, CAPS2_DIMS, 1], f"caps2_output_round_{number}"
        caps2_output = keep(tf.reshape(output, shape, name=name))
    return caps2_output


class Network(OpenGraph):
    """A run's graph in an open Session, with `fetch`, `predict` and `score`."""

    def __init__(
        self,
        run: Run,
        fast: bool = False,
        routing: Routing | None = None,
        *,
        parts: Parts = STOCK,
        optimiser: bool = True,
        team: Team = ONE_DEVICE,
    ) -> None:
        self.parts = replace(parts, routing=routing or parts.routing)
        sizes = run.image_shape, len(run.class_names)

        def build(settings: Settings, optimiser: bool = True) -> Tensors:
            return build_graph(settings, *sizes, fast=fast, parts=self.parts, optimiser=optimiser)

        with GraphWithLateOptimiser().as_default() as graph:
            if optimiser:
                tensors = team.training_graph(build, training_step, run.settings)
            else:
                tensors = build(replace(run.settings, bfloat16=False), optimiser=False)
                graph.add_optimiser = self.add_optimiser
        super().__init__(run, TensorsWithLateOptimiser(tensors), team)

    def add_optimiser(self) -> None:
        earlier = len(tf.global_variables())
        training_step(self.tensors["loss"], self.tensors["learning_rate"], self.run.settings)
        self.session.run(tf.variables_initializer(tf.global_variables()[earlier:]))


# ---- The Session loop ----------------------------------------------------------------------------


def training_loop(network: Network, data: Dataset, folder: Path, options: Request) -> None:
    run, settings = network.run, network.run.settings
    session, tensors, team = network.session, network.tensors, network.team
    training_op, training_loss = tensors["training_op"], team.training_loss(tensors)
    next_batch = network.parts.batches or training_batch
    steps_per_epoch = count_steps_per_epoch(data.train, settings)
    total_steps = settings.epochs * steps_per_epoch
    last_step = total_steps if options.max_steps is None else min(total_steps, options.max_steps)
    trial = data.validation[: settings.batch_size]
    saver = Saver(
        session, folder if team.is_chief else None, run, lambda: network.score(trial)["loss"]
    )
    progress = Progress(run.step, last_step, is_fast(options.fast, settings))

    with Log(run, data, folder, progress, total_steps, team) as log:
        try:
            saver.save(best=run.best is None and run.best_loss is not None)
            for epoch in range(len(run.history), settings.epochs):
                end_of_epoch = (epoch + 1) * steps_per_epoch
                while run.step < min(end_of_epoch, last_step):
                    if saver.unsaved_seconds() >= options.save_every:
                        saver.save()
                    log.stop_if_asked()
                    feed = as_feed(next_batch(data.train, settings, run.step), tensors)
                    rate = learning_rate_at(settings, run.step, steps_per_epoch)
                    feed[tensors["learning_rate"]] = rate
                    _, loss = session.run([training_op, training_loss], team.share_out(feed))
                    if not math.isfinite(loss):
                        raise not_finite(run)
                    run.step += 1
                    log.step(float(loss), len(feed[tensors["X"]]))
                if run.step < end_of_epoch:
                    break  # at --max-steps

                scores, lengths = network.validate(data.validation, log.stop_if_asked)
                improved = run.best_loss is None or scores["loss"] < run.best_loss
                log.epoch(scores, improved, run.seconds + saver.unsaved_seconds())
                if improved:  # the best validation loss so far: this is the state that eval reads
                    run.best_loss = scores["loss"]
                    saver.save(best=True)
                else:
                    saver.save()  # only to resume from
                log.watch_learning(lengths)
        except Interrupted:
            saver.save()
            raise
        saver.save()


def fit(
    data: Source | None = None,
    settings: Settings | str | None = None,
    *,
    checkpoint: str | Path = DEFAULT_CHECKPOINT,
    fast: bool | None = None,
    primary_capsules: PrimaryCapsules | None = None,
    routing: Routing | None = None,
    loss: Loss | None = None,
    batches: Batches | None = None,
    validation: Validation | None = None,
    init_from: str | Path | None = None,
    max_steps: int | None = None,
    save_every: float = SAVE_EVERY_SECONDS,
    memory_limit: float = MEMORY_LIMIT_GB,
    devices: int = 1,
    **changes: Any,
) -> Run:
    """Train, or resume the run in `checkpoint`, and return the run. See docs/python.md.

    `data` is a name, a path or arrays. `settings` is a `Settings` or a preset's name, and any one
    of them can be changed by its name, as in `epochs=3`.
    """
    folder = Path(checkpoint).expanduser()
    parts = Parts(primary_capsules, routing, loss, batches, validation)
    request = Request(
        data, settings, changes, parts, init_from, fast, max_steps, save_every, memory_limit
    )
    with (
        joining(devices) as team,
        starting(request, folder, team) as start,
        Network(start.run, is_fast(fast, start.run.settings), parts=parts, team=team) as network,
        network.session.graph.as_default(),
    ):
        initialise(network.session, start)
        if start.kind == "article's checkpoint":  # which does not record its loss
            start.run.best_loss = network.score(start.data.validation)["loss"]
        team.start_alike(network.session, start.run, max_steps=max_steps)
        training_loop(network, start.data, folder, request)
    return start.run


def restore(
    checkpoint: str | Path = DEFAULT_CHECKPOINT,
    *,
    fast: bool | None = False,
    batch_size: int | None = None,
    primary_capsules: PrimaryCapsules | None = None,
    routing: Routing | None = None,
    loss: Loss | None = None,
) -> Network:
    """Open the best weights of a run's folder, or a bare checkpoint prefix."""
    run, _, weights = read_checkpoint(checkpoint)
    parts = Parts(primary_capsules, routing, loss)
    check_forward_parts(run.parts, parts, checkpoint)
    if batch_size is not None:
        run.settings = replace(run.settings, batch_size=batch_size)
    network = Network(run, is_fast(fast, run.settings), parts=parts, optimiser=False)
    network.load(weights)
    return network


# ---- The commands --------------------------------------------------------------------------------


def train(options: argparse.Namespace) -> None:
    fit(
        options.data,
        options.preset,
        checkpoint=options.checkpoint,
        fast=options.fast,
        init_from=options.init_from,
        max_steps=options.max_steps,
        save_every=options.save_every,
        memory_limit=options.memory_limit,
        devices=getattr(options, "devices", 1),
        **console.given_settings(options),
    )


def evaluate(options: argparse.Namespace) -> None:
    with restore(options.checkpoint, fast=options.fast, batch_size=options.batch_size) as network:
        run = network.run
        split = split_to_score(run, options.data, options.split)
        batch = replace(run.settings, batch_size=min(run.settings.batch_size, len(split)))
        sizes, fast = (run.image_shape, len(run.class_names)), is_fast(options.fast, run.settings)
        check_memory(batch, *sizes, fast, options.memory_limit, training=False)
        if run.latest and not run.best:
            note(f"No epoch has finished yet; scoring step {run.step}")
        if "loss" in run.parts:
            note(f"The loss here is the stock one; the run trained on {run.parts['loss']!r}")
        scores, lengths = network.score_with_lengths(split)
    if not math.isfinite(scores["loss"]):
        raise CapsNetError(f"the loss of {options.checkpoint} is not finite on this data")
    print(score_text(scores, lengths, split.labels, run.class_names, options.split, options.json))


def print_shapes(options: argparse.Namespace) -> None:
    data = load_data(options.data) if options.data else None
    sizes = (data.image_shape, len(data.class_names)) if data else ((28, 28, 1), 10)
    with tf.Graph().as_default():
        settings = console.chosen_settings(options, ARTICLE)
        tensors = build_graph(settings, *sizes, fast=bool(options.fast))
        for name, tensor in tensors.items():
            shape = "op" if name == "training_op" else str(tuple(tensor.shape.as_list()))
            print(f"{name:30} {shape.replace('None', 'B')}")
        print(f"{sum(each.shape.num_elements() for each in tf.trainable_variables()):,} parameters")


def build_parser() -> console.Parser:
    return console.script_parser(train, evaluate, print_shapes)


def main(arguments: Sequence[str] | None = None) -> int:
    return console.run_command(build_parser(), arguments)


def __getattr__(name: str) -> Any:
    return released.find(name)


__all__ = [
    "Network", "Parts", "build_graph", "build_parser", "classify", "decode", "evaluate", "fit",
    "forward_pass", "lambda_", "losses", "m_minus", "m_plus", "main", "margin_loss",
    "mask_capsules", "predict_capsules", "primary_capsules", "print_shapes", "restore",
    "round_suffix", "route", "route_without_predictions", "safe_norm", "squash", "total_loss",
    "train", "training_loop", "training_step",
]  # fmt: skip
__all__ += released.MOVED_NAMES

if __name__ == "__main__":
    sys.exit(main())
