"""Quicker ways to the predictions uji = Wij ui, and to the two sums that a routing takes over them.

Axes: B images, N primary capsules, K classes, D dimensions of a class capsule. The classes come
first in the couplings, because a few classes at a time stay in the CPU's cache.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from capsnet_support.model.winograd import FROM_WEIGHTS
from capsnet_support.tf1 import tf

Step = Callable[..., tf.Tensor]
MOST_GROUPS = 10  # of classes, each with ops of its own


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


def without_lone_axis(group: tf.Tensor) -> tf.Tensor:
    """A plain matmul is quicker than a batch of one."""
    return tf.squeeze(group, 0) if group.shape[0] == 1 else group


class Predictions:
    """The sums, without building the predictions."""

    def __init__(self, caps1_output: tf.Tensor, W: tf.Variable) -> None:
        _, capsules, self.classes, self.dims, caps1_dims = W.shape
        self.u = tf.transpose(caps1_output, [0, 2, 1])  # B,8,N
        self.inputs = caps1_dims * capsules
        by_capsule = tf.reshape(W, [capsules, -1])  # N,K·D·8
        self.all_W = tf.reshape(tf.transpose(by_capsule), [-1, self.inputs])  # K·D,8·N
        tf.add_to_collection(FROM_WEIGHTS, self.all_W)
        groups = np.array_split(range(self.classes), min(self.classes, MOST_GROUPS))
        self.sizes = [len(group) for group in groups]
        by_class = tf.reshape(self.all_W, [self.classes, self.dims, self.inputs])
        # Each is k,D,8·N, for a group's k classes.
        self.group_Ws = [without_lone_axis(W) for W in tf.split(by_class, self.sizes)]

    def total(self) -> tf.Tensor:
        """Σi uji, which is one matmul for all the classes: B,K,D."""
        sums = tf.matmul(tf.reshape(self.u, [-1, self.inputs]), self.all_W, transpose_b=True)
        return tf.reshape(sums, [-1, self.classes, self.dims])

    def weighted_sum(self, couplings: tf.Tensor) -> tf.Tensor:
        """Σi cij uji = Σi Wij (cij ui): K,B,N to B,K,D."""
        sums = []
        by_group = tf.split(tf.expand_dims(couplings, 2), self.sizes)  # each k,B,1,N
        for c, W in zip(by_group, self.group_Ws, strict=True):
            weighted = tf.reshape(c * self.u, [*W.shape[:-2], -1, self.inputs])  # k,B,8·N
            products = tf.matmul(weighted, W, transpose_b=True)
            sums.append(tf.reshape(products, [c.shape[0], -1, self.dims]))  # k,B,D
        return tf.transpose(tf.concat(sums, axis=0), [1, 0, 2])

    def agreement(self, capsules: tf.Tensor) -> tf.Tensor:
        """uji · vj = ui · (Wijᵀ vj): B,K,D to K,B,N."""
        agreements = []
        by_group = tf.split(tf.transpose(capsules, [1, 0, 2]), self.sizes)  # each k,B,D
        for v, W in zip(by_group, self.group_Ws, strict=True):
            pulled_back = tf.matmul(without_lone_axis(v), W)  # k,B,8·N
            pulled_back = tf.reshape(pulled_back, [v.shape[0], -1, *self.u.shape[1:]])
            agreements.append(tf.reduce_sum(pulled_back * self.u, axis=2))  # k,B,N
        return tf.concat(agreements, axis=0)


def softmax_over_classes(raw_weights: tf.Tensor) -> tf.Tensor:
    """On K,B,N. It is written out because `tf.nn.softmax` would transpose."""
    powers = tf.exp(raw_weights - tf.stop_gradient(tf.reduce_max(raw_weights, axis=0)))
    return powers / tf.reduce_sum(powers, axis=0)
