"""Variables, layers and names: what the article takes from `tf.layers`, which is gone."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from capsnet_support.basics import random_state
from capsnet_support.settings import Settings
from capsnet_support.tf1 import Tensors, tf

NAMED_TENSORS = "named_tensors"
FROM_WEIGHTS = "from_weights"  # tensors that an evaluation computes once, not for each batch


def keep(tensor: tf.Tensor) -> tf.Tensor:
    """List a tensor among those that can be fetched by name."""
    tf.add_to_collection(NAMED_TENSORS, tensor)
    return tensor


@contextlib.contextmanager
def kept_tensors() -> Iterator[Tensors]:
    """Yield a dict that, after the block, holds the tensors kept in it, by their plain names."""
    earlier = len(tf.get_collection(NAMED_TENSORS))
    scope = tf.get_default_graph().get_name_scope()
    tensors: Tensors = {}
    yield tensors
    for tensor in tf.get_collection(NAMED_TENSORS)[earlier:]:
        tensors[tensor.op.name.removeprefix(f"{scope}/")] = tensor


def variable(
    name: str, shape: Sequence[int] | None, initializer: Any, trainable: bool = True
) -> tf.Variable:
    # TensorFlow 1's kind of variable, whose value can be fetched by name.
    return tf.get_variable(
        name, shape, tf.float32, initializer, trainable=trainable, use_resource=False
    )


def initial_seed(name: str, settings: Settings) -> int:
    """Seed each variable by its name, so that both graphs start from the same weights."""
    return int(random_state(settings.seed, name).randint(2**31 - 1))


def layer_weights(name: str, shape: list[int], settings: Settings) -> list[tf.Variable]:
    glorot = tf.glorot_uniform_initializer(initial_seed(name, settings))
    kernel = variable(f"{name}/kernel", shape, glorot)
    return [kernel, variable(f"{name}/bias", shape[-1:], tf.zeros_initializer())]


def convolve(inputs: tf.Tensor, weights: list[tf.Variable], stride: int) -> tf.Tensor:
    kernel, bias = weights
    # A lone image gets a black companion: oneDNN can take seconds over a batch of one.
    count = tf.shape(inputs)[0]
    padded = tf.pad(inputs, [[0, tf.maximum(0, 2 - count)], [0, 0], [0, 0], [0, 0]])
    inputs = tf.reshape(padded, [-1, *inputs.shape[1:]])  # LiteRT needs to know the sizes
    return tf.nn.bias_add(tf.nn.conv2d(inputs, kernel, stride, "VALID"), bias)[:count]


def dense(
    inputs: tf.Tensor, units: int, activation: Any, name: str, settings: Settings
) -> tf.Tensor:
    kernel, bias = layer_weights(name, [inputs.shape[1], units], settings)
    return activation(tf.nn.bias_add(tf.matmul(inputs, kernel), bias), name=name)
