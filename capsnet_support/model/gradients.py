"""A quicker gradient for the article's `agreement`, which is half a million dot products.

TensorFlow differentiates a batch of matmuls by two more batches, and pays for each tiny product
apart. The gradients of a dot product are plain multiplications.
"""

from typing import Any

from capsnet_support.model.layers import PLAIN_OPS
from capsnet_support.tf1 import tf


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


def quick_for_dot_products() -> Any:
    """A context in which `tf.matmul` on tiles gets that gradient."""
    overrides = {"BatchMatMulV2": GRADIENT_NAME} if not PLAIN_OPS.get() else {}
    return tf.get_default_graph().gradient_override_map(overrides)
