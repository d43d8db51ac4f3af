"""Variables, a quicker `conv2d` than the script's, and what each layer was built from."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from capsnet_support.arrays import random_state
from capsnet_support.messages import CapsNetError
from capsnet_support.model import winograd
from capsnet_support.settings import Settings
from capsnet_support.tf1 import ops_leading_to, tf

KEPT = ("kept",)  # a collection. TensorFlow tries to save only those whose key is a string
PLAIN_OPS = ContextVar("plain_ops", default=False)
Activation = Callable[[tf.Tensor], tf.Tensor] | None


def keep(tensor: tf.Tensor) -> tf.Tensor:
    """List a tensor of your own among those that can be fetched and fed by name."""
    tf.add_to_collection(KEPT, tensor)
    return tensor


@dataclass(frozen=True)
class Layer:
    """What a convolution or a dense layer was built from, for the tools that explain it."""

    inputs: tf.Tensor
    output: tf.Tensor
    kernel: tf.Variable
    activation: str
    strides: Sequence[int] = ()
    padding: Sequence[Sequence[int]] = ()  # before and after the rows, and the columns
    is_pooled: bool = False
    normalised_to: float | None = None  # the spread that batch normalisation gives its maps

    def record(self) -> tf.Tensor:
        tf.add_to_collection(Layer, self)
        return keep(self.output)


def layer_of(tensor: tf.Tensor) -> Layer | None:
    layers = tensor.graph.get_collection(Layer)
    return next((layer for layer in layers if layer.output is tensor), None)


@contextlib.contextmanager
def plain_ops() -> Iterator[None]:
    """Build with `tf.nn.conv2d` and TensorFlow's own gradients, as the article's listing does."""
    token = PLAIN_OPS.set(True)
    try:
        yield
    finally:
        PLAIN_OPS.reset(token)


def seed_of(name: str) -> int:
    """A random op's own seed. TensorFlow joins it with the graph's, which is the run's."""
    return int(random_state(name).randint(2**31 - 1))


@contextlib.contextmanager
def own_seed(name: str, settings: Settings) -> Iterator[int]:
    """Seed a variable by its name alone, so that every graph starts from the same weights."""
    graph = tf.get_default_graph()
    graph_seed, graph.seed = graph.seed, None
    try:
        yield int(random_state(settings.seed, name).randint(2**31 - 1))
    finally:
        graph.seed = graph_seed


def training_flag(fixed: bool | None = None) -> tf.Tensor:
    """The graph's one `is_training`. It is false unless it is fed, or its first call fixes it."""
    if not tf.get_collection("is_training"):
        with tf.get_default_graph().name_scope(None):
            if fixed is None:
                is_training = tf.placeholder_with_default(False, (), name="is_training")
            else:
                is_training = tf.constant(fixed, name="is_training")
        tf.add_to_collection("is_training", is_training)
    return keep(tf.get_collection("is_training")[0])


# Three steps that `build_network` spells out, for a program that builds the graph step by step.
def input_images(image_shape: tuple[int, ...]) -> tf.Tensor:
    return tf.placeholder(tf.float32, [None, *image_shape], name="X")


def input_labels() -> tf.Tensor:
    return tf.placeholder(tf.int64, [None], name="y")


def accuracy(y: tf.Tensor, y_pred: tf.Tensor) -> tf.Tensor:
    correct = tf.equal(y, y_pred, name="correct")
    return tf.reduce_mean(tf.cast(correct, tf.float32), name="accuracy")


def get_variable(name: str, *arguments: Any, **options: Any) -> tf.Variable:
    try:
        return tf.get_variable(name, *arguments, **options)
    except ValueError as error:
        if "already exists" not in str(error):
            raise
        raise CapsNetError(
            f"this graph has a variable {name} already; give yours another name or, to build "
            "the network again, call tf.reset_default_graph() first"
        ) from None


def variable(
    name: str, shape: Sequence[int] | None, initializer: Any, trainable: bool = True
) -> tf.Variable:
    """TensorFlow 1's kind of variable, whose value can be fetched by name."""
    return get_variable(name, shape, None, initializer, trainable=trainable, use_resource=False)


def glorot_kernel(layer: str, shape: Sequence[int], settings: Settings) -> tf.Variable:
    with own_seed(layer, settings) as seed:
        return variable(f"{layer}/kernel", shape, tf.glorot_uniform_initializer(seed))


def name_of_activation(activation: Activation) -> str:
    return str(getattr(activation, "__name__", activation or "linear"))


def recorded_dense(
    dense: Callable[..., tf.Tensor], inputs: tf.Tensor, units: int, activation: Any, name: str
) -> tf.Tensor:
    """The script's own, with a record of the layer."""
    output = dense(inputs, units, activation, name)
    used = ops_leading_to(output, unless_through=[inputs.op])
    kernel = next(each for each in tf.global_variables() if each.op in used and each.shape.rank > 1)
    return Layer(inputs, output, kernel, name_of_activation(activation)).record()


def padding_of(
    inputs: tf.Tensor, window: Sequence[int], strides: Sequence[int], padding: str
) -> list[list[int]]:
    """The zeros before and after the rows, and the columns, as TensorFlow puts them."""
    totals = [
        max(0, (math.ceil(size / stride) - 1) * stride + side - size) * (padding.upper() == "SAME")
        for size, side, stride in zip(inputs.shape[1:3].as_list(), window, strides, strict=True)
    ]
    return [[total // 2, total - total // 2] for total in totals]


def conv2d(
    layer_weights: Callable[[str, list[int]], tuple[tf.Variable, tf.Variable]], batch_size: int,
    inputs: tf.Tensor, name: str, filters: int, kernel_size: Any, strides: Any = 1,
    padding: str = "valid", activation: Activation = None,
) -> tf.Tensor:  # fmt: skip
    """What the script's `conv2d` computes, by the quickest method. They agree up to rounding.

    `layer_weights` is the script's. From `inputs` on, the arguments are those of its `conv2d`.
    """
    window, strides = (np.broadcast_to(each, 2).tolist() for each in (kernel_size, strides))
    if min(*window, *strides) < 1 or padding.upper() not in ("VALID", "SAME"):
        raise CapsNetError(f"{name}'s sizes must be 1 or more, and its padding 'valid' or 'same'")
    zeros, activate = padding_of(inputs, window, strides, padding), activation or (lambda x: x)
    padded = tf.pad(inputs, [[0, 0], *zeros, [0, 0]]) if np.any(zeros) else inputs
    if window[0] > padded.shape[1] or window[1] > padded.shape[2]:
        raise CapsNetError(
            f"{name}'s {window[0]}×{window[1]} kernel is larger than its {padded.shape[1]}×"
            f"{padded.shape[2]} input; use a smaller kernel, 'same' padding or larger images"
        )
    kernel, bias = layer_weights(name, [*window, inputs.shape[3], filters])
    method = convolution_method(padded, window, strides, batch_size)
    if method != "direct":  # a Keras Conv2D is numbered after these ops, whichever method runs
        tf.get_default_graph().unique_name("Conv2D")
    if method == "patches":
        # Winograd wants the images on the third axis. When it comes next, TensorFlow cancels this
        # transpose against its own. The identity below stops that when the result is fed.
        maps = tf.transpose(activate(winograd.convolve_patches(padded, kernel, bias)), [2, 0, 1, 3])
    else:
        if method == "winograd":
            maps = winograd.convolve(padded, kernel)
        elif method == "unfolding":
            maps = convolve_unfolded(padded, kernel, strides[0])
        else:
            maps = convolve_directly(padded, kernel, strides, "VALID")
        maps = activate(tf.nn.bias_add(maps, bias))
    output = tf.identity(maps, name)
    return Layer(inputs, output, kernel, name_of_activation(activation), strides, zeros).record()


def convolution_method(
    inputs: tf.Tensor, window: list[int], strides: list[int], batch_size: int
) -> str:
    is_square = window[0] == window[1] and strides[0] == strides[1]
    if PLAIN_OPS.get() or not is_square or tf.config.get_visible_devices("GPU"):
        return "direct"  # on a GPU, cuDNN chooses for itself
    side, stride = window[0], strides[0]
    rows, columns = ((size - side) // stride + 1 for size in inputs.shape[1:3])
    if (side, stride) == (winograd.TAPS, 2) and winograd.pays(rows, columns, batch_size):
        return "winograd"
    next_rows, next_columns = ((size - winograd.TAPS) // 2 + 1 for size in (rows, columns))
    if stride == 1 and inputs.shape[3] <= 4 and winograd.pays(next_rows, next_columns, batch_size):
        return "patches"
    # `tf.nn.conv2d` spends so small a batch's time on rearranging a large kernel.
    return "unfolding" if stride == 2 and batch_size * rows * columns <= 100 else "direct"


def convolve_directly(
    inputs: tf.Tensor, kernel: tf.Tensor, strides: Sequence[int], padding: str
) -> tf.Tensor:
    # A lone image gets a black companion: oneDNN is a hundred times slower on a batch of one.
    # On a larger batch, neither the padding nor the slice copies anything.
    count = tf.shape(inputs)[0]
    padded = tf.pad(inputs, [[0, tf.maximum(0, 2 - count)], [0, 0], [0, 0], [0, 0]])
    padded = tf.reshape(padded, [-1, *inputs.shape[1:]])  # LiteRT needs to know the sizes
    maps = tf.nn.conv2d(padded, kernel, [1, *strides, 1], padding)
    sizes = maps.shape[1:].as_list()
    return tf.reshape(tf.slice(maps, [0, 0, 0, 0], [count, *sizes]), [-1, *sizes])


def convolve_unfolded(inputs: tf.Tensor, kernel: tf.Variable, strides: int) -> tf.Tensor:
    """One matmul, with a row for all that each place sees."""
    _, height, width, maps = inputs.shape
    places = np.arange(height * width, dtype=np.int32).reshape(height, width)
    windows = np.lib.stride_tricks.sliding_window_view(places, kernel.shape[:2])
    windows = windows[::strides, ::strides]  # 6,6,9,9
    seen = tf.gather(tf.reshape(inputs, [-1, places.size, maps]), windows.ravel(), axis=1)
    filters = tf.reshape(kernel, [-1, kernel.shape[3]])  # 81·256,256
    products = tf.matmul(tf.reshape(seen, [-1, filters.shape[0]]), filters)  # B·6·6,256
    return tf.reshape(products, [-1, *windows.shape[:2], kernel.shape[3]])
