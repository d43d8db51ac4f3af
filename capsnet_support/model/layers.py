"""Variables and layers: what the article takes from `tf.layers`, which is gone."""

import contextlib
from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from typing import Any

import numpy as np

from capsnet_support.arrays import random_state
from capsnet_support.errors import CapsNetError
from capsnet_support.model import winograd
from capsnet_support.model.sizes import decoder_reduction
from capsnet_support.settings import Settings
from capsnet_support.tf1 import tf

PLAIN_OPS = ContextVar("plain_ops", default=False)


@contextlib.contextmanager
def plain_ops() -> Iterator[None]:
    """Build with `tf.nn.conv2d` and TensorFlow's own gradients, as the article's listing does."""
    token = PLAIN_OPS.set(True)
    try:
        yield
    finally:
        PLAIN_OPS.reset(token)


@contextlib.contextmanager
def seeded_default_graph(settings: Settings) -> Iterator[None]:
    """Leave eager mode, and seed the random ops that have no seed of their own."""
    with tf.get_default_graph().as_default() as graph:
        if graph.seed is None:
            graph.seed = settings.seed % 2**31
        yield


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


def training_flag() -> tf.Tensor:
    """The graph's one `is_training`, which is false unless it is fed."""
    if not tf.get_collection("is_training"):
        with tf.get_default_graph().name_scope(None):
            is_training = tf.placeholder_with_default(False, (), name="is_training")
        tf.add_to_collection("is_training", is_training)
    return tf.get_collection("is_training")[0]


def variable(
    name: str, shape: Sequence[int] | None, initializer: Any, trainable: bool = True
) -> tf.Variable:
    """TensorFlow 1's kind of variable, whose value can be fetched by name."""
    try:
        return tf.get_variable(
            name, shape, tf.float32, initializer, trainable=trainable, use_resource=False
        )
    except ValueError as error:
        if "already exists" not in str(error):
            raise
        raise CapsNetError(
            f"this graph has a variable {name} already; call tf.reset_default_graph() before "
            "building the network again, or build it under `with tf.Graph().as_default():`"
        ) from None


def random_normal(shape: list[int], stddev: float, settings: Settings, name: str) -> tf.Tensor:
    with own_seed(name.removesuffix("_init"), settings) as seed:
        return tf.random_normal(shape, stddev=stddev, seed=seed, name=name)


def glorot_kernel(layer: str, shape: Sequence[int], settings: Settings) -> tf.Variable:
    with own_seed(layer, settings) as seed:
        return variable(f"{layer}/kernel", shape, tf.glorot_uniform_initializer(seed))


def activate(values: tf.Tensor, activation: str, name: str | None = None) -> tf.Tensor:
    function = tf.identity if activation == "linear" else getattr(tf.nn, activation)
    return function(values, name=name)


def dense(
    inputs: tf.Tensor, units: int, activation: str, name: str, settings: Settings
) -> tf.Tensor:
    kernel = glorot_kernel(name, [inputs.shape[1], units], settings)
    bias = variable(f"{name}/bias", [units], tf.zeros_initializer())
    return activate(tf.nn.bias_add(tf.matmul(inputs, kernel), bias), activation, name)


def conv2d(inputs: tf.Tensor, settings: Settings, name: str, **params: Any) -> tf.Tensor:
    """A convolution without padding, its bias and its activation, computed the quickest way.

    The `params` are filters, kernel_size, strides and activation. The methods agree up to rounding.
    """
    side, strides, activation = params["kernel_size"], params["strides"], params["activation"]
    kernel = glorot_kernel(name, [side, side, inputs.shape[3], params["filters"]], settings)
    bias = variable(f"{name}/bias", [params["filters"]], tf.zeros_initializer())
    method = convolution_method(inputs, side, strides, settings.batch_size)
    if method == "patches":
        # Winograd wants the images on the third axis. When it comes next, TensorFlow cancels this
        # transpose against its own. The identity stops that when the result is fed.
        maps = activate(winograd.convolve_patches(inputs, kernel, bias), activation)
        return tf.identity(tf.transpose(maps, [2, 0, 1, 3]), name=name)
    if method == "winograd":
        maps = winograd.convolve(inputs, kernel)
    elif method == "unfolding":
        maps = convolve_unfolded(inputs, kernel, strides)
    else:
        maps = convolve_directly(inputs, kernel, strides, "VALID")
    return activate(tf.nn.bias_add(maps, bias), activation, name)


def convolution_method(inputs: tf.Tensor, side: int, strides: int, batch_size: int) -> str:
    if PLAIN_OPS.get() or tf.config.get_visible_devices("GPU"):  # cuDNN chooses for itself
        return "direct"
    rows, columns = ((size - side) // strides + 1 for size in inputs.shape[1:3])
    if (side, strides) == (winograd.TAPS, 2) and winograd.pays(rows, columns, batch_size):
        return "winograd"
    next_rows, next_columns = ((size - winograd.TAPS) // 2 + 1 for size in (rows, columns))
    if strides == 1 and inputs.shape[3] <= 4 and winograd.pays(next_rows, next_columns, batch_size):
        return "patches"
    # `tf.nn.conv2d` spends so small a batch's time on rearranging a large kernel.
    return "unfolding" if strides == 2 and batch_size * rows * columns <= 100 else "direct"


def convolve_directly(
    inputs: tf.Tensor, kernel: tf.Tensor, strides: int | list[int], padding: str
) -> tf.Tensor:
    # A lone image gets a black companion: oneDNN is a hundred times slower on a batch of one.
    # On a larger batch, neither the padding nor the slice copies anything.
    count = tf.shape(inputs)[0]
    padded = tf.pad(inputs, [[0, tf.maximum(0, 2 - count)], [0, 0], [0, 0], [0, 0]])
    padded = tf.reshape(padded, [-1, *inputs.shape[1:]])  # LiteRT needs to know the sizes
    maps = tf.nn.conv2d(padded, kernel, strides, padding)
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


def decoder_target(X: tf.Tensor, settings: Settings) -> tf.Tensor:
    """What the decoder is to draw: the images, averaged down if the stem reduces them."""
    window = decoder_reduction(settings, tuple(X.shape[1:]))
    return X if window == (1, 1) else tf.nn.avg_pool2d(X, window, window, "SAME")
