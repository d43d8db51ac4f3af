"""Quicker gradients for the article's two tiled products, each half a million tiny matmuls.

TensorFlow differentiates a batch of matmuls by two more batches, and pays for each product apart.
Axes: B images, N primary capsules, K classes, D dimensions of a class capsule.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from capsnet_support.model.layers import PLAIN_OPS
from capsnet_support.tf1 import tf

PAST_THE_TILES = ContextVar("past_the_tiles", default=False)
Step = Callable[..., tf.Tensor]


def matmul_gradient(op: tf.Operation, gradient: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """The tiled graph's two products have equal tiles, and single columns on the right."""
    left, right = op.inputs
    adjoint_a, adjoint_b = op.get_attr("adj_x"), op.get_attr("adj_y")
    tiles = [each.shape.as_list()[:-2] for each in op.inputs]
    is_tiled = tiles[0] == tiles[1] and right.shape[-1] == 1 and not adjoint_b
    if not is_tiled or (adjoint_a and left.shape[-1] != 1):  # a product that an edit has brought
        product = tf.matmul(left, right, adjoint_a=adjoint_a, adjoint_b=adjoint_b)
        return tuple(tf.gradients(product, [left, right], gradient, stop_gradients=[left, right]))
    if adjoint_a:  # column · column
        return gradient * right, gradient * left
    # Matrix times column. A row times a matrix is the quicker way round, and has the same values.
    as_row = tf.reshape(gradient, [-1, *gradient.shape[1:-2], 1, gradient.shape[-2]])
    right_gradient = tf.reshape(tf.matmul(as_row, left), tf.shape(right))
    return tf.matmul(gradient, right, transpose_b=True), right_gradient


GRADIENT_NAME = f"TiledMatMul{id(matmul_gradient)}"  # unique, so that a notebook can reload this
tf.RegisterGradient(GRADIENT_NAME)(matmul_gradient)


def with_quick_dot_products(routing: Step) -> Step:
    """In it, `tf.matmul` on tiles gets that gradient."""

    def quick(*arguments: Any, **options: Any) -> tf.Tensor:
        overrides = {"BatchMatMulV2": GRADIENT_NAME} if not PLAIN_OPS.get() else {}
        with tf.get_default_graph().gradient_override_map(overrides):
            return routing(*arguments, **options)

    return quick


def with_gradient(
    value: tf.Tensor, inputs: Sequence[tf.Tensor], gradients: Callable[[tf.Tensor], list[tf.Tensor]]
) -> tf.Tensor:
    """`value`, whose gradient goes straight to `inputs`, as `gradients` computes it."""

    def passed_on(fixed: tf.Tensor, *_: tf.Tensor) -> tuple[tf.Tensor, Any]:
        return tf.identity(fixed), lambda gradient: [None, *gradients(gradient)]

    return tf.custom_gradient(passed_on)(tf.stop_gradient(value), *inputs)


@contextlib.contextmanager
def only_for_training(is_so: bool = True) -> Iterator[None]:
    """Nobody will feed the tiles of the graph that is built, or ask for their gradients."""
    token = PAST_THE_TILES.set(is_so)
    try:
        yield
    finally:
        PAST_THE_TILES.reset(token)


def past_the_tiles(predict_capsules: Step) -> Step:
    """The gradient of `W_tiled` is as large as it is. Two matmuls for each i do without it."""

    def quick(caps1_output: tf.Tensor, W: tf.Variable) -> tf.Tensor:
        _, capsules, classes, dims, caps1_dims = W.shape

        def gradients(gradient: tf.Tensor) -> list[tf.Tensor]:
            by_image = tf.reshape(gradient, [-1, capsules, classes * dims])
            by_capsule = tf.transpose(by_image, [1, 0, 2])  # N,B,K·D
            u = tf.transpose(caps1_output, [1, 0, 2])  # N,B,8
            of_u = tf.matmul(by_capsule, tf.reshape(W, [capsules, -1, caps1_dims]))  # N,B,8
            of_W = tf.matmul(by_capsule, u, transpose_a=True)  # N,K·D,8
            return [tf.transpose(of_u, [1, 0, 2]), tf.reshape(of_W, W.shape)]

        return with_gradient(predict_capsules(caps1_output, W), [caps1_output, W], gradients)

    return quick
