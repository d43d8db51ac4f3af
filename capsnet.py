"""A capsule network for MNIST, in the style of TensorFlow 1.

    python capsnet.py train     train, or resume, and keep the best checkpoint
    python capsnet.py eval      score the best checkpoint
    python capsnet.py shapes    list the named tensors

On MNIST with no flags it computes what the article computes, under the article's names. After the
constants, `build_graph` shows the whole network. Its steps follow in order, and then the Session
loop. Every command follows an edit to this file; docs/change.md tries three.

The shapes in the comments are MNIST's, and B is the number of images. In the equations, i counts
the 1152 primary capsules, and j the 10 class capsules.
"""

import math
import sys

from capsnet_support.interface import Interface, Script
from capsnet_support.model import muon, stems
from capsnet_support.model.layers import conv2d, dense, random_normal, training_flag, variable
from capsnet_support.model.parts import DEFAULT_PARTS, Parts, Squash
from capsnet_support.settings import Settings
from capsnet_support.tf1 import Tensors, tf
from capsnet_support.training.monitor import Monitor

# ---- The article's constants ---------------------------------------------------------------------
# Two more follow from the image's size, where they are used: caps1_n_caps and n_output.

caps_1_maps = 32  # primary capsules at each place
caps_1_dims = 8

conv1_params = {
    "filters": 256,
    "kernel_size": 9,
    "strides": 1,
    "padding": "valid",
    "activation": tf.nn.relu,
}
conv2_params = {
    "filters": caps_1_maps * caps_1_dims,
    "kernel_size": 9,
    "strides": 2,
    "padding": "valid",
    "activation": tf.nn.relu,
}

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

# A flag or a preset can change these five, so the steps read them from their `settings`.
ARTICLE = Settings(
    n_epoch, batch_size, caps2_dims=caps2_n_dims, w_stddev=init_sigma, reconstruction_weight=alpha
)


# ---- The graph, in the article's order -----------------------------------------------------------


def build_graph(
    settings: Settings = ARTICLE,
    image_shape: tuple[int, ...] = (28, 28, 1),
    classes: int = caps2_n_caps,
    *,
    fast: bool = False,
    parts: Parts = DEFAULT_PARTS,
    optimiser: bool = True,
) -> Tensors:
    """Build the network in the default graph, and return its named tensors, in order."""
    steps = SCRIPT.steps(settings, parts, fast)  # the functions below, unless a flag replaces one
    with SCRIPT.building(settings) as named_tensors:
        X = input_images(image_shape)
        # conv1, conv2 and squash: B,1152,8
        caps1_output = steps.primary_capsules(X, settings, fast, training_flag())
        W = steps.prediction_matrices(caps1_output, classes, settings)  # 1,1152,10,16,8
        # The tiled predictions, and two rounds of routing: B,1,10,16,1
        caps2_output = steps.routing(caps1_output, W, settings.routing_rounds)
        caps2_output = tf.identity(caps2_output, name="caps2_output")  # whatever the last round is
        y_pred = classify(caps2_output)

        y = input_labels()
        margin = margin_loss(caps2_output, y)
        decoder_input = mask_capsules(caps2_output, y, y_pred)
        target = stems.decoder_target(X, settings)  # X, unless another stem shrinks the images
        decoder_output = decode(decoder_input, math.prod(target.shape[1:]), settings)
        loss = total_loss(target, decoder_output, margin, settings, steps.stock_loss_name)
        loss = steps.final_loss(loss, named_tensors)  # the same, unless a part replaces it
        accuracy(y, y_pred)

        rate = tf.placeholder_with_default(settings.learning_rate, (), name="learning_rate")
        if optimiser:
            training_step(loss, rate, settings)
        return named_tensors()


def input_images(image_shape: tuple[int, ...]) -> tf.Tensor:
    return tf.placeholder(tf.float32, [None, *image_shape], name="X")  # B,28,28,1


def convolutions(X: tf.Tensor, settings: Settings) -> tf.Tensor:
    conv1 = conv2d(X, settings, name="conv1", **conv1_params)  # B,20,20,256
    params = conv2_params if settings.conv2_relu else conv2_params | {"activation": None}
    conv2 = conv2d(conv1, settings, name="conv2", **params)  # B,6,6,256
    return conv2


def squash(s: tf.Tensor, axis: int, name: str | None = None) -> tf.Tensor:
    """Keep each vector's direction, and bring its length into 0 to 1."""
    # ‖s‖²
    squared_norm = tf.reduce_sum(tf.square(s), axis, keepdims=True)
    # ‖s‖² / (1 + ‖s‖²)
    squash_factor = squared_norm / (1 + squared_norm)
    # s / ‖s‖, where the 1e-7 keeps the gradient finite at zero
    unit_vector = s / tf.sqrt(squared_norm + 1e-7)
    # v = ‖s‖² / (1 + ‖s‖²) · s / ‖s‖
    return tf.multiply(squash_factor, unit_vector, name=name)


def maps_to_capsules(conv2: tf.Tensor, squash: Squash = squash) -> tf.Tensor:
    """Read the 256 values at each place as 32 vectors of 8. These are the primary capsules ui."""
    caps1_n_caps = stems.count_capsules(conv2, caps_1_dims)  # 6 · 6 · 32 = 1152
    caps1_raw = tf.reshape(conv2, [-1, caps1_n_caps, caps_1_dims], name="caps1_raw")  # B,1152,8
    return squash(caps1_raw, axis=-1, name="caps1_output")  # B,1152,8


def primary_capsules(
    X: tf.Tensor,
    settings: Settings,
    fast: bool = False,
    is_training: tf.Tensor | bool = False,
    squash: Squash = squash,
) -> tf.Tensor:
    """Images to the primary capsules. A user's part takes the same arguments, `fast` among them."""
    other_stem = stems.OTHER_STEMS.get(settings.stem)
    maps = other_stem(X, settings, is_training) if other_stem else convolutions(X, settings)
    return maps_to_capsules(maps, squash)


def prediction_matrices(caps1_output: tf.Tensor, classes: int, settings: Settings) -> tf.Variable:
    """A 16×8 matrix Wij for each pair of a primary capsule and a class."""
    _, caps1_n_caps, caps1_n_dims = caps1_output.shape
    shape = [1, caps1_n_caps, classes, settings.caps2_dims, caps1_n_dims]
    W_init = random_normal(shape, settings.w_stddev, settings, name="W_init")  # 1,1152,10,16,8
    return variable(name="W", shape=None, initializer=W_init)  # 1,1152,10,16,8


def predict_capsules(caps1_output: tf.Tensor, W: tf.Variable) -> tf.Tensor:
    """What each primary capsule expects of each class capsule. The tiles line up all the pairs."""
    images, classes = tf.shape(caps1_output)[0], W.shape[2]
    W_tiled = tf.tile(W, [images, 1, 1, 1, 1], name="W_tiled")  # B,1152,10,16,8
    expanded = tf.expand_dims(caps1_output, -1, name="caps1_output_expanded")  # B,1152,8,1
    tile = tf.expand_dims(expanded, 2, name="caps1_output_tile")  # B,1152,1,8,1
    tiled = tf.tile(tile, [1, 1, classes, 1, 1], name="caps1_output_tiled")  # B,1152,10,8,1
    # uji = Wij ui
    return tf.matmul(W_tiled, tiled, name="caps2_predicted")  # B,1152,10,16,1


def round_suffix(number: int) -> str:
    """The article leaves the first round's names bare."""
    return f"_round_{number}" if number > 1 else ""


def routing_round(
    raw_weights: tf.Tensor, caps2_predicted: tf.Tensor, number: int, squash: Squash = squash
) -> tf.Tensor:
    suffix = round_suffix(number)
    # cij = exp(bij) / Σk exp(bik): each primary capsule divides itself among the classes
    weights = tf.nn.softmax(raw_weights, axis=2, name=f"routing_weights{suffix}")  # B,1152,10,1,1
    # cij uji: B,1152,10,16,1
    weighted = tf.multiply(weights, caps2_predicted, name=f"weighted_predictions{suffix}")
    # sj = Σi cij uji: B,1,10,16,1
    weighted_sum = tf.reduce_sum(weighted, axis=1, keepdims=True, name=f"weighted_sum{suffix}")
    # vj = squash(sj)
    return squash(weighted_sum, axis=-2, name=f"caps2_output_round_{number}")  # B,1,10,16,1


def route(caps2_predicted: tf.Tensor, rounds: int, squash: Squash = squash) -> tf.Tensor:
    """Routing by agreement, in two rounds by default. Returns the class capsules vj."""
    images, (caps1_n_caps, classes) = tf.shape(caps2_predicted)[0], caps2_predicted.shape[1:3]
    # bij = 0: B,1152,10,1,1
    raw_weights = tf.zeros([images, caps1_n_caps, classes, 1, 1], name="raw_weights")
    caps2_output = routing_round(raw_weights, caps2_predicted, 1, squash)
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
        caps2_output = routing_round(raw_weights, caps2_predicted, number + 1, squash)
    return caps2_output


def routing(
    caps1_output: tf.Tensor, W: tf.Variable, rounds: int, squash: Squash = squash
) -> tf.Tensor:
    """The primary capsules to the class capsules. --fast computes the same without the tiles."""
    return route(predict_capsules(caps1_output, W), rounds, squash)


def safe_norm(
    s: tf.Tensor, axis: int, keepdims: bool = False, name: str | None = None
) -> tf.Tensor:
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
    shape = [-1, 1, classes, 1, 1]
    mask = tf.reshape(mask, shape, name="reconstruction_mask_reshaped")  # B,1,10,1,1
    masked = tf.multiply(caps2_output, mask, name="caps2_output_masked")  # B,1,10,16,1
    return tf.reshape(masked, [-1, classes * dims], name="decoder_input")  # B,160


def decode(decoder_input: tf.Tensor, n_output: int, settings: Settings) -> tf.Tensor:
    """Draw the image's `n_output` = 28 · 28 pixels again, from one capsule."""
    hidden1 = dense(decoder_input, settings, n_hidden1, tf.nn.relu, name="hidden1")  # B,512
    hidden2 = dense(hidden1, settings, n_hidden2, tf.nn.relu, name="hidden2")  # B,1024
    # The article's softmax makes the pixels sum to 1, so it cannot draw a digit; a sigmoid can.
    activation = settings.decoder_activation
    return dense(hidden2, settings, n_output, activation, name="decoder_output")  # B,784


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


def training_step(
    loss: tf.Tensor,
    learning_rate: tf.Tensor | float,
    settings: Settings = ARTICLE,
    gradients: muon.Gradients | None = None,
) -> tf.Operation:
    """One step of Adam. Several devices bring their own summed `gradients`."""
    optimizer = tf.train.AdamOptimizer(learning_rate)
    gradients = gradients or optimizer.compute_gradients(loss, gate_gradients=optimizer.GATE_GRAPH)
    with tf.control_dependencies([loss]):  # no variable changes until it and all gradients exist
        # The deep stem updates its own kernels and statistics. The article's layers have none.
        gradients, stem_updates = muon.step_stem(gradients, loss, learning_rate, settings)
        return tf.group(optimizer.apply_gradients(gradients), stem_updates, name="training_op")


# ---- The Session loop ----------------------------------------------------------------------------


def training_loop(tensors: Tensors, monitor: Monitor) -> None:
    """Train the default graph. The monitor draws the batches, prints, and keeps the history."""
    devices = monitor.strategy  # on one device, this passes everything through
    X, y, mask_with_labels = tensors["X"], tensors["y"], tensors["mask_with_labels"]
    training_op = tensors["training_op"]
    loss, accuracy = devices.loss_and_accuracy(tensors)
    init = tf.global_variables_initializer()
    saver = tf.train.Saver(max_to_keep=None)

    with tf.Session(devices.target, config=devices.config) as sess, monitor.watching(sess, saver):
        if monitor.checkpoint:
            with monitor.restoring() as checkpoint_path:
                saver.restore(sess, checkpoint_path)
        else:
            init.run()
        best_loss_val = monitor.begin()  # the run's lowest so far, or infinity

        for epoch in monitor.epochs_left():
            # The other feeds are is_training and the learning rate.
            for X_batch, y_batch, other_feeds in monitor.training_batches(epoch):
                feed_dict = {X: X_batch, y: y_batch, mask_with_labels: True, **other_feeds}
                _, loss_train, accuracy_train = sess.run(
                    [training_op, loss, accuracy], feed_dict=devices.shard(feed_dict)
                )
                monitor.after_step(loss_train, accuracy_train, len(X_batch))  # signals, timed saves
            if monitor.has_stopped_within(epoch):  # at --max-steps
                break

            scores = []  # the losses and accuracy of every validation batch, masking by prediction
            for X_batch, y_batch, other_feeds in monitor.validation_batches():
                feed_dict = {X: X_batch, y: y_batch, **other_feeds}
                scores.append(sess.run(monitor.scores, feed_dict=feed_dict))
            loss_val = monitor.after_validation(scores)

            if loss_val < best_loss_val:
                best_loss_val = loss_val
                with monitor.saving_best() as checkpoint_path:  # a fresh name, switched to at once
                    saver.save(sess, checkpoint_path, write_meta_graph=False, write_state=False)
            monitor.after_epoch()  # prints it, and keeps a checkpoint to resume from


# ---- For other programs (docs/python.md) ---------------------------------------------------------
# `forward_pass` and `losses` are the halves of `build_graph`, for a loop of your own. No command
# calls them, so a line that you add to `build_graph` itself must be added here too.


def forward_pass(
    X: tf.Tensor,
    settings: Settings = ARTICLE,
    classes: int = caps2_n_caps,
    *,
    fast: bool = False,
    parts: Parts = DEFAULT_PARTS,
    is_training: tf.Tensor | bool | None = None,
) -> Tensors:
    """From any tensor of images to `y_pred`. Returns the named tensors, in order."""
    steps = SCRIPT.steps(settings, parts, fast)
    is_training = training_flag() if is_training is None else is_training
    with SCRIPT.building(settings) as named_tensors:
        caps1_output = steps.primary_capsules(X, settings, fast, is_training)
        W = steps.prediction_matrices(caps1_output, classes, settings)
        caps2_output = steps.routing(caps1_output, W, settings.routing_rounds)
        classify(tf.identity(caps2_output, name="caps2_output"))
        return {"X": X} | named_tensors() | {"is_training": is_training}


def losses(
    forward: Tensors, y: tf.Tensor, settings: Settings = ARTICLE, parts: Parts = DEFAULT_PARTS
) -> Tensors:
    """From a forward pass and its labels to `loss` and `accuracy`."""
    steps, caps2_output = SCRIPT.steps(settings, parts), forward["caps2_output"]
    with SCRIPT.building(settings) as named_tensors:
        margin = margin_loss(caps2_output, y)
        decoder_input = mask_capsules(caps2_output, y, forward["y_pred"])
        target = stems.decoder_target(forward["X"], settings)
        decoder_output = decode(decoder_input, math.prod(target.shape[1:]), settings)
        loss = total_loss(target, decoder_output, margin, settings, steps.stock_loss_name)
        steps.final_loss(loss, lambda: forward | {"y": y} | named_tensors())
        accuracy(y, forward["y_pred"])
        return {"y": y} | named_tensors()


SCRIPT = Script(
    __file__, ARTICLE, caps2_n_caps, build_graph,
    primary_capsules, squash, prediction_matrices, routing, training_step,
)  # fmt: skip
PRESETS, ROUTINGS = SCRIPT.presets, SCRIPT.routings
route_without_predictions, capsule_layer = ROUTINGS["dynamic"], SCRIPT.capsule_layer

INTERFACE = Interface(SCRIPT, training_loop)
fit, restore, main = INTERFACE.fit, INTERFACE.restore, INTERFACE.main

# These are offered to other programs under this module's name.
from capsnet_support.data.batches import training_batch
from capsnet_support.data.loading import load_data
from capsnet_support.errors import CapsNetError, Interrupted
from capsnet_support.model.network import Network
from capsnet_support.model.predictions import Predictions, softmax_over_classes
from capsnet_support.model.tensor_names import keep

if __name__ == "__main__":
    sys.exit(main())
