"""A capsule network for MNIST, in the style of TensorFlow 1, that computes what the article does.

`python capsnet.py train` keeps the checkpoint that validates best, and `eval` tests that one.
It needs only tensorflow and numpy. Pasted into a notebook, call train() and then evaluate().
B is the number of images, i counts the 1152 primary capsules, and j the 10 class capsules.
"""

import argparse
import contextlib
import hashlib
import importlib.util
import json
import math
import os
import platform
import ssl
import sys
from collections.abc import Iterator
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

if platform.machine() in ("x86_64", "AMD64"):
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # quicker matmuls
if not ssl.create_default_context().get_ca_certs():  # python.org's Python on a Mac has none
    os.environ["SSL_CERT_FILE"] = importlib.import_module("certifi").where()  # for the download
with contextlib.ExitStack() as loading:  # hide the notices that TensorFlow prints as it loads
    if os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3") == "3" and sys.__stderr__:
        loading.callback(os.dup2, os.dup(2), 2)
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    import tensorflow.compat.v1 as tf

# ---- The constants -------------------------------------------------------------------------------
seed = 42
image_shape = (28, 28, 1)
caps_1_maps = 32  # primary capsules at each place
caps_1_dims = 8
conv1_params = dict(filters=256, kernel_size=9, strides=1, padding="valid", activation=tf.nn.relu)
conv2_params = dict(filters=caps_1_maps * caps_1_dims, kernel_size=9, strides=2, padding="valid",
                    activation=tf.nn.relu)  # fmt: skip
caps2_n_caps = 10  # a capsule for each class
caps2_n_dims = 16
init_sigma = 0.01
routing_rounds = 2

m_plus = 0.9
m_minus = 0.1
lambda_ = 0.5
n_hidden1 = 512
n_hidden2 = 1024
decoder_activation = tf.nn.softmax  # the pixels sum to 1, so it cannot draw; tf.nn.sigmoid can
alpha = 0.0005

learning_rate = 0.001
n_epoch = 10
batch_size = 50
checkpoint_dir = "checkpoints/my_capsule_network"

Split = tuple[Any, Any]  # images, and their labels
Record = dict[str, Any]  # what is saved beside the weights, such as the best loss


# ---- The layers ----------------------------------------------------------------------------------
def layer_weights(name: str, shape: list[int]) -> tuple[tf.Variable, tf.Variable]:
    """TensorFlow 1's kind of variables, which can be fetched by name."""
    kernel = tf.get_variable(f"{name}/kernel", shape, use_resource=False)  # starts Glorot-uniform
    bias = tf.get_variable(f"{name}/bias", initializer=tf.zeros(shape[-1]), use_resource=False)
    return kernel, bias


def conv2d(inputs: tf.Tensor, name: str, filters: int, kernel_size: Any, strides: Any = 1,
           padding: str = "valid", activation: Any = None) -> tf.Tensor:  # fmt: skip
    """This and `dense` take the place of the article's `tf.layers`, which is gone."""
    kernel, bias = layer_weights(name, [*np.broadcast_to(kernel_size, 2), inputs.shape[3], filters])
    maps = tf.nn.bias_add(tf.nn.conv2d(inputs, kernel, strides, padding.upper()), bias)
    return tf.identity(activation(maps) if activation else maps, name)


def dense(inputs: tf.Tensor, units: int, activation: Any, name: str) -> tf.Tensor:
    kernel, bias = layer_weights(name, [inputs.shape[1], units])
    sums = tf.nn.bias_add(tf.matmul(inputs, kernel), bias)
    return tf.identity(activation(sums) if activation else sums, name)


def squash(s: tf.Tensor, axis: int, name: str | None = None) -> tf.Tensor:
    """Keep each vector's direction, and bring its length into 0 to 1."""
    # v = ‖s‖² / (1 + ‖s‖²) · s / ‖s‖
    squared_norm = tf.reduce_sum(tf.square(s), axis, keepdims=True)
    squash_factor = squared_norm / (1 + squared_norm)
    unit_vector = s / tf.sqrt(squared_norm + 1e-7)  # the 1e-7 keeps the gradient finite at zero
    return tf.multiply(squash_factor, unit_vector, name=name)


def safe_norm(s: tf.Tensor, axis: int, keepdims: bool = False, name: Any = None) -> tf.Tensor:
    return tf.sqrt(tf.reduce_sum(tf.square(s), axis, keepdims) + 1e-7, name=name)


# ---- The graph -----------------------------------------------------------------------------------
def build_network() -> SimpleNamespace:
    """Build the whole graph, and return what the Session loop needs of it."""
    tf.set_random_seed(seed)
    X = tf.placeholder(tf.float32, [None, *image_shape], name="X")  # B,28,28,1
    caps1_output = maps_to_capsules(convolutions(X))  # B,1152,8
    W = prediction_matrices(caps1_output, caps2_n_caps)  # 1,1152,10,16,8
    caps2_output = routing(caps1_output, W, routing_rounds)  # B,1,10,16,1
    caps2_output = tf.identity(caps2_output, name="caps2_output")  # whichever round is the last
    y_pred = classify(caps2_output)  # B

    y = tf.placeholder(tf.int64, [None], name="y")  # B
    margin = margin_loss(caps2_output, y)  # scalar
    decoder_input = mask_capsules(caps2_output, y, y_pred)  # B,160
    decoder_output = decode(decoder_input, n_output=math.prod(image_shape))  # B,784
    loss = total_loss(X, decoder_output, margin)  # scalar
    correct = tf.equal(y, y_pred, name="correct")  # B
    accuracy = tf.reduce_mean(tf.cast(correct, tf.float32), name="accuracy")  # scalar
    return SimpleNamespace(X=X, y=y, loss=loss, accuracy=accuracy, training_op=optimise(loss))


# ---- Primary capsules
def convolutions(X: tf.Tensor) -> tf.Tensor:
    conv1 = conv2d(X, name="conv1", **conv1_params)  # B,20,20,256
    conv2 = conv2d(conv1, name="conv2", **conv2_params)  # B,6,6,256
    return conv2


def maps_to_capsules(conv2: tf.Tensor) -> tf.Tensor:
    """Read the 256 values at each place as 32 vectors of 8. These are the primary capsules ui."""
    caps1_n_caps = math.prod(conv2.shape[1:]) // caps_1_dims  # 6 · 6 · 32 = 1152
    caps1_raw = tf.reshape(conv2, [-1, caps1_n_caps, caps_1_dims], name="caps1_raw")  # B,1152,8
    return squash(caps1_raw, axis=-1, name="caps1_output")  # B,1152,8


# ---- Digit capsules: the predicted output vectors
def prediction_matrices(caps1_output: tf.Tensor, classes: int) -> tf.Variable:
    """A 16×8 matrix Wij for each pair of a primary capsule and a class."""
    _, caps1_n_caps, caps1_n_dims = caps1_output.shape
    shape = [1, caps1_n_caps, classes, caps2_n_dims, caps1_n_dims]
    W_init = tf.random_normal(shape, stddev=init_sigma, name="W_init")  # 1,1152,10,16,8
    return tf.get_variable(name="W", initializer=W_init, use_resource=False)  # 1,1152,10,16,8


def predict_capsules(caps1_output: tf.Tensor, W: tf.Variable) -> tf.Tensor:
    """What each primary capsule expects of each class capsule. The tiles line up all the pairs."""
    images, classes = tf.shape(caps1_output)[0], W.shape[2]
    W_tiled = tf.tile(W, [images, 1, 1, 1, 1], name="W_tiled")  # B,1152,10,16,8
    expanded = tf.expand_dims(caps1_output, -1, name="caps1_output_expanded")  # B,1152,8,1
    tile = tf.expand_dims(expanded, 2, name="caps1_output_tile")  # B,1152,1,8,1
    tiled = tf.tile(tile, [1, 1, classes, 1, 1], name="caps1_output_tiled")  # B,1152,10,8,1
    # uji = Wij ui
    return tf.matmul(W_tiled, tiled, name="caps2_predicted")  # B,1152,10,16,1


# ---- Routing by agreement
def routing(caps1_output: tf.Tensor, W: tf.Variable, rounds: int) -> tf.Tensor:
    return route(predict_capsules(caps1_output, W), rounds)


def route(caps2_predicted: tf.Tensor, rounds: int) -> tf.Tensor:
    """Each round after the first gives more weight to the predictions that the last agreed with."""
    images, (caps1_n_caps, classes) = tf.shape(caps2_predicted)[0], caps2_predicted.shape[1:3]
    # bij = 0: B,1152,10,1,1
    raw_weights = tf.zeros([images, caps1_n_caps, classes, 1, 1], name="raw_weights")
    v = routing_round(raw_weights, caps2_predicted, 1)  # B,1,10,16,1
    for number in range(1, rounds):
        suffix = f"_round_{number}" if number > 1 else ""
        # A copy of vj for each i: B,1152,10,16,1
        tiled = tf.tile(v, [1, caps1_n_caps, 1, 1, 1], name=f"caps2_output_round_{number}_tiled")
        # aij = uji · vj: B,1152,10,1,1
        agreement = tf.matmul(caps2_predicted, tiled, transpose_a=True, name=f"agreement{suffix}")
        # bij ← bij + aij: B,1152,10,1,1
        raw_weights = tf.add(raw_weights, agreement, name=f"raw_weights_round_{number + 1}")
        v = routing_round(raw_weights, caps2_predicted, number + 1)
    return v


def routing_round(raw_weights: tf.Tensor, caps2_predicted: tf.Tensor, number: int) -> tf.Tensor:
    suffix = f"_round_{number}" if number > 1 else ""  # the article leaves round 1's names bare
    # cij = exp(bij) / Σk exp(bik): each primary capsule divides itself among the classes
    weights = tf.nn.softmax(raw_weights, axis=2, name=f"routing_weights{suffix}")  # B,1152,10,1,1
    # cij uji: B,1152,10,16,1
    weighted = tf.multiply(weights, caps2_predicted, name=f"weighted_predictions{suffix}")
    # sj = Σi cij uji: B,1,10,16,1
    weighted_sum = tf.reduce_sum(weighted, axis=1, keepdims=True, name=f"weighted_sum{suffix}")
    # vj = squash(sj)
    return squash(weighted_sum, axis=-2, name=f"caps2_output_round_{number}")  # B,1,10,16,1


# ---- Estimated class probabilities
def classify(caps2_output: tf.Tensor) -> tf.Tensor:
    y_proba = safe_norm(caps2_output, axis=-2, name="y_proba")  # B,1,10,1: the capsules' lengths
    y_proba_argmax = tf.argmax(y_proba, axis=2, name="y_proba_argmax")  # B,1,1
    return tf.squeeze(y_proba_argmax, axis=[1, 2], name="y_pred")  # B


# ---- Margin loss
def margin_loss(caps2_output: tf.Tensor, y: tf.Tensor) -> tf.Tensor:
    classes = caps2_output.shape[2]
    T = tf.one_hot(y, classes, name="T")  # B,10: Tj is 1 for the true class, and 0 for the others
    norm = safe_norm(caps2_output, axis=-2, keepdims=True, name="caps2_output_norm")  # B,1,10,1,1
    # max(0, m⁺ − ‖vj‖)²: B,1,10,1,1
    present_error_raw = tf.square(tf.maximum(0.0, m_plus - norm), name="present_error_raw")
    # max(0, ‖vj‖ − m⁻)²: B,1,10,1,1
    absent_error_raw = tf.square(tf.maximum(0.0, norm - m_minus), name="absent_error_raw")
    present_error = tf.reshape(present_error_raw, [-1, classes], name="present_error")  # B,10
    absent_error = tf.reshape(absent_error_raw, [-1, classes], name="absent_error")  # B,10
    # Lj = Tj max(0, m⁺ − ‖vj‖)² + λ (1 − Tj) max(0, ‖vj‖ − m⁻)²
    L = tf.add(T * present_error, lambda_ * (1 - T) * absent_error, name="L")  # B,10
    return tf.reduce_mean(tf.reduce_sum(L, axis=1), name="margin_loss")  # scalar: the mean Σj Lj


# ---- Reconstruction: the mask and the decoder
def mask_capsules(caps2_output: tf.Tensor, y: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
    """Zero every capsule but one: the label's in training, and otherwise the prediction's."""
    _, _, classes, dims, _ = caps2_output.shape
    mask_with_labels = tf.placeholder_with_default(False, (), name="mask_with_labels")  # scalar
    targets = tf.where_v2(mask_with_labels, y, y_pred, name="reconstruction_targets")  # B
    mask = tf.one_hot(targets, classes, name="reconstruction_mask")  # B,10
    mask = tf.reshape(mask, [-1, 1, classes, 1, 1], name="reconstruction_mask_reshaped")
    masked = tf.multiply(caps2_output, mask, name="caps2_output_masked")  # B,1,10,16,1
    return tf.reshape(masked, [-1, classes * dims], name="decoder_input")  # B,160


def decode(decoder_input: tf.Tensor, n_output: int) -> tf.Tensor:
    hidden1 = dense(decoder_input, n_hidden1, tf.nn.relu, name="hidden1")  # B,512
    hidden2 = dense(hidden1, n_hidden2, tf.nn.relu, name="hidden2")  # B,1024
    return dense(hidden2, n_output, decoder_activation, name="decoder_output")  # B,784


# ---- Final loss and training operation
def total_loss(X: tf.Tensor, decoded: tf.Tensor, margin: tf.Tensor) -> tf.Tensor:
    X_flat = tf.reshape(X, [-1, decoded.shape[1]], name="X_flat")  # B,784
    squared_difference = tf.square(X_flat - decoded, name="squared_difference")  # B,784
    reconstruction_loss = tf.reduce_mean(squared_difference, name="reconstruction_loss")  # scalar
    return tf.add(margin, alpha * reconstruction_loss, name="loss")  # scalar


def optimise(loss: tf.Tensor) -> tf.Operation:
    optimizer = tf.train.AdamOptimizer(learning_rate)
    return optimizer.minimize(loss, name="training_op")


# ---- The data ------------------------------------------------------------------------------------
def load_mnist(path: str | None) -> tuple[Split, Split, Split]:
    """The images to train, validate and test on, from an .npz or else from Keras's download."""
    try:
        if path:
            with open(path, "rb") as file, np.lib.npyio.NpzFile(file) as npz:
                training, test = (npz["x_train"], npz["y_train"]), (npz["x_test"], npz["y_test"])
        else:
            training, test = tf.keras.datasets.mnist.load_data()
    except Exception as error:  # Keras raises no narrower kind
        sys.exit(f"Cannot read {path or 'MNIST'} ({error}); give --data an .npz like mnist.npz")
    for X, y in (training, test):
        if X.dtype != np.uint8 or not len(X) or np.atleast_3d(X[0]).shape != image_shape:
            sys.exit(f"The images must be uint8, each {image_shape}, not {X.dtype} of {X.shape}")
        if y.shape != (len(X),) or not np.isin(y, range(caps2_n_caps)).all():
            sys.exit(f"Each image must have one label, a number from 0 to {caps2_n_caps - 1}")
    X, y = training[0], training[1].astype(np.int64)
    held = np.arange(len(y)) < 5000  # the article validates on the first 5,000 images
    if len(y) < 50_000 or set(y[held]) != set(y):  # a small or sorted set gives some of each class
        rng, share = np.random.RandomState(42), min(0.1, 5000 / len(y))
        for label in np.unique(y):
            rows = rng.permutation(np.flatnonzero(y == label))
            held[rows] = np.arange(len(rows)) < max(1, round(share * len(rows)))
    return (X[~held], y[~held]), (X[held], y[held]), test


def batches(X: Any, y: Any, epoch: int = 0) -> Iterator[tuple[Any, Any, float]]:
    """Shuffle, and yield each batch's pixels in 0 to 1, its labels and the fraction done."""
    order = np.random.RandomState([seed, epoch]).permutation(len(y))
    for start in range(0, len(y), batch_size):
        rows = order[start : start + batch_size]
        yield X[rows].reshape(-1, *image_shape) / 255, y[rows], (start + len(rows)) / len(y)


# ---- The Session loop ----------------------------------------------------------------------------
def train(data: str | None = None, checkpoint: str = checkpoint_dir, epochs: int = n_epoch) -> None:
    record, train_set, validation_set = open_run(checkpoint, data)
    with tf.Graph().as_default(), tf.Session() as sess:
        net = build_network()
        saver = tf.train.Saver()
        restore_or_init(sess, saver, checkpoint, record)
        best_loss_val = record["best_loss"]

        for epoch in range(len(record["history"]) + 1, epochs + 1):
            for X_batch, y_batch, done in batches(*train_set, epoch):
                feed_dict = {net.X: X_batch, net.y: y_batch, "mask_with_labels:0": True}
                _, loss_train = sess.run([net.training_op, net.loss], feed_dict)
                print(f"\rEpoch {epoch}  {done:.0%}  Loss: {loss_train:.5f}", end="", flush=True)

            loss_val, acc_val = score(sess, net, validation_set)
            record["history"].append({"val_loss": loss_val, "val_accuracy": acc_val})
            line = f"\rEpoch {epoch}/{epochs}  Val accuracy: {acc_val:.2%}  Loss: {loss_val:.6f}"
            if loss_val < best_loss_val:
                best_loss_val = record["best_loss"] = loss_val
                save_best(sess, saver, checkpoint, record)
                line += " (improved)"
            print(line, flush=True)


def score(sess: tf.Session, net: SimpleNamespace, split: Split) -> list[float]:
    """The mean loss and accuracy of all the images. The decoder's mask is the prediction's."""
    totals = np.zeros(2)
    for X_batch, y_batch, _ in batches(*split):
        means = sess.run([net.loss, net.accuracy], {net.X: X_batch, net.y: y_batch})
        totals += len(y_batch) * np.array(means, float)
    return [float(total / len(split[1])) for total in totals]


def open_run(folder: str, data: str | None) -> tuple[Record, Split, Split]:
    record = read_record(folder)
    record["data"] = os.path.abspath(data) if data else record["data"]
    train_set, validation_set, _ = load_mnist(record["data"])
    data_hash = hashlib.sha256(b"".join(map(bytes, train_set + validation_set))).hexdigest()
    if record.setdefault("data_hash", data_hash) != data_hash:
        sys.exit(f"{folder} was trained on other data; choose another --checkpoint")
    Path(folder).mkdir(parents=True, exist_ok=True)
    print(f"{len(train_set[1])} images to train on; epochs done so far: {len(record['history'])}")
    return record, train_set, validation_set


def read_record(folder: str) -> Record:
    if "[" in str(folder):
        sys.exit(f"TensorFlow takes the [ in {folder} for a pattern; choose another --checkpoint")
    if any(Path(folder).glob("*run.json*")):
        sys.exit(f"{folder} holds a run that needs the whole project; choose another --checkpoint")
    if not Path(folder, "checkpoint").exists():
        return {"history": [], "best_loss": math.inf, "data": None}
    with contextlib.suppress(OSError, ValueError):
        return dict(json.loads(Path(f"{tf.train.latest_checkpoint(folder)}.json").read_text()))
    sys.exit(f"The checkpoint in {folder} is damaged, or was not saved by this script")


def save_best(sess: tf.Session, saver: tf.train.Saver, folder: str, record: Record) -> None:
    """Write under a new name, and then switch to it in one step, so that a kill loses nothing."""
    replaced, name = len(read_record(folder)["history"]), f"epoch-{len(record['history'])}"
    path = saver.save(sess, str(Path(folder, name)), write_state=False)
    Path(f"{path}.json").write_text(json.dumps(record | {"answers": answers_to_noise(saver, path)}))
    Path(folder, "checkpoint.new").write_text(f'model_checkpoint_path: "{name}"\n')
    Path(folder, "checkpoint.new").replace(Path(folder, "checkpoint"))
    for file in Path(folder).glob(f"epoch-{replaced}.*"):
        file.unlink()


def restore_or_init(sess: tf.Session, saver: tf.train.Saver, folder: str, record: Record) -> Any:
    if not record["history"]:
        return sess.run(tf.global_variables_initializer())
    path = tf.train.latest_checkpoint(folder)
    with contextlib.suppress(tf.errors.OpError):  # as when a variable has another shape
        if np.allclose(answers_to_noise(saver, path), record["answers"], rtol=1e-4, atol=1e-6):
            return saver.restore(sess, path)
    sys.exit(f"{path} is damaged, or the network has changed since; choose another --checkpoint")


def answers_to_noise(saver: tf.train.Saver, path: str) -> list[float]:
    """A network is known by these. They are computed on the CPU, since a GPU rounds more."""
    noise = {"X:0": np.random.RandomState(0).rand(4, *image_shape), "y:0": [0, 0, 0, 0]}
    with tf.Session(config=tf.ConfigProto(device_count={"GPU": 0})) as sess:
        saver.restore(sess, path)
        lengths, drawn, loss = sess.run(["y_proba:0", "decoder_output:0", "loss:0"], noise)
    return [float(each) for each in (*lengths.flat, drawn.max(), loss)]


# ---- Evaluation, and the command line ------------------------------------------------------------
def evaluate(data: str | None = None, checkpoint: str = checkpoint_dir) -> None:
    if not (record := read_record(checkpoint))["history"]:
        sys.exit(f"There is no checkpoint in {checkpoint}; train first")
    _, _, test_set = load_mnist(data or record["data"])
    with tf.Graph().as_default(), tf.Session() as sess:
        net = build_network()
        restore_or_init(sess, tf.train.Saver(), checkpoint, record)
        loss_test, acc_test = score(sess, net, test_set)
    print(f"Test accuracy: {acc_test:.2%}  Loss: {loss_test:.6f}")


def main(arguments: list[str] | None = None) -> Any:
    parser = argparse.ArgumentParser(description="A capsule network for MNIST.")
    parser.add_argument("command", help="train or eval")
    parser.add_argument("--epochs", type=int, default=n_epoch, help="in all (%(default)s)")
    parser.add_argument("--checkpoint", default=checkpoint_dir, help="a folder (%(default)s)")
    parser.add_argument("--data", help="an .npz like Keras's mnist.npz (the run's, or MNIST)")
    flags, others = parser.parse_known_args(arguments)
    if others or flags.command not in ("train", "eval"):
        sys.exit(f"{(others or [flags.command])[0]} needs the whole project, not this file alone")
    try:
        if flags.command == "train":
            return train(flags.data, flags.checkpoint, flags.epochs)
        return evaluate(flags.data, flags.checkpoint)
    except (OSError, KeyboardInterrupt) as error:
        sys.exit(str(error) or "\nStopped")


if "__file__" in globals() and importlib.util.find_spec("capsnet_support"):
    from capsnet_support.interface import attach  # the project, with its flags and Python names

    SCRIPT, fit, restore, main = attach(globals())
if "__file__" in globals() and __name__ == "__main__":  # a notebook's cell has no __file__
    sys.exit(main())
