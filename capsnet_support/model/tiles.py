"""Quicker ways through the article's two tiled products, each half a million tiny matmuls.

Axes: B images, N primary capsules, K classes, D dimensions of a class capsule.
"""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from typing import Any

from capsnet_support.tf1 import tf

TILES_UNTOUCHED = ContextVar("tiles_untouched", default=False)
Step = Callable[..., tf.Tensor]


def matmul(a: tf.Tensor, b: tf.Tensor, *arguments: Any, **options: Any) -> tf.Tensor:
    """`tf.matmul`. Dot products of columns, as in `agreement`, are a multiplication and a sum."""
    name = options.pop("name", None)
    is_transposed = options == {"transpose_a": True} and tf.is_tensor(a) and tf.is_tensor(b)
    if is_transposed and a.shape.rank == 5 and a.shape[1:] == b.shape[1:] and a.shape[-1] == 1:
        return tf.reduce_sum(a * b, axis=-2, keepdims=True, name=name)
    return tf.matmul(a, b, *arguments, name=name, **options)


def with_gradient(
    value: tf.Tensor, inputs: Sequence[tf.Tensor], gradients: Callable[[tf.Tensor], list[tf.Tensor]]
) -> tf.Tensor:
    """`value`, whose gradient goes straight to `inputs`, as `gradients` computes it."""

    def passed_on(fixed: tf.Tensor, *_: tf.Tensor) -> tuple[tf.Tensor, Any]:
        return tf.identity(fixed), lambda gradient: [None, *gradients(gradient)]

    return tf.custom_gradient(passed_on)(tf.stop_gradient(value), *inputs)


@contextlib.contextmanager
def tiles_untouched(is_so: bool = True) -> Iterator[None]:
    """Nobody will feed the tiles of the graph that is built, or ask for their gradients."""
    token = TILES_UNTOUCHED.set(is_so)
    try:
        yield
    finally:
        TILES_UNTOUCHED.reset(token)


def image_by_image(predict_capsules: Step) -> Step:
    """A batch's `W_tiled` has 295 MB, and so has its gradient. One image's stays in the cache."""

    def quick(caps1_output: tf.Tensor, W: tf.Variable) -> tf.Tensor:
        _, capsules, classes, dims, caps1_dims = W.shape

        def gradients(gradient: tf.Tensor) -> list[tf.Tensor]:
            """Two matmuls for each primary capsule, which need no tiles."""
            by_image = tf.reshape(gradient, [-1, capsules, classes * dims])
            by_capsule = tf.transpose(by_image, [1, 0, 2])  # N,B,K·D
            u = tf.transpose(caps1_output, [1, 0, 2])  # N,B,8
            of_u = tf.matmul(by_capsule, tf.reshape(W, [capsules, -1, caps1_dims]))  # N,B,8
            of_W = tf.matmul(by_capsule, u, transpose_a=True)  # N,K·D,8
            return [tf.transpose(of_u, [1, 0, 2]), tf.reshape(of_W, W.shape)]

        predicted = predict_capsules(caps1_output, W)  # whose tensors a loop can still fetch
        if not tf.config.get_visible_devices("GPU"):
            matrices = tf.identity(W)
            predicted = tf.map_fn(lambda u: predict_capsules(u[None], matrices)[0], caps1_output)
        return with_gradient(predicted, [caps1_output, W], gradients)

    return quick
