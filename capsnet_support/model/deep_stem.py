"""The deep stem: small normalised convolutions in place of the article's conv1 and conv2.

Axes: B images, H rows, W columns, M maps.
"""

import math
from collections.abc import Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from capsnet_support.model import layers
from capsnet_support.settings import Settings
from capsnet_support.tf1 import depends_on, tf

# TensorFlow 2.12 normalises bfloat16 only on some CPUs.
FUSES_BFLOAT16 = not tf.__version__.startswith("2.12.")
MUON_KERNELS, STEM_INPUTS = "muon_kernels", "stem_inputs"  # collections
NOT_TRAINING = "feed is_training: True with training_op, or the deep stem keeps no batch statistics"
LAST_SCALE = 0.5  # keeps the primary capsules short enough that no class capsule starts saturated
EPSILON = 1e-3
ZEROS = tf.zeros_initializer()
REMEMBERED_IMAGES = 2000  # by the running statistics
SMALLEST_GRID = 4  # a layer is padded where it would leave less
CORE = (  # the window's side, the maps, whether it is always padded, and whether it pools
    (5, 32, False, False),
    (3, 48, False, True),
    (3, 96, True, False),
    (3, 96, False, False),
    (3, 128, False, False),
    (3, 128, False, False),
)


@dataclass(frozen=True)
class Shard:
    """A replica's part of a step's batch."""

    fraction: tf.Tensor
    whole_batch: tf.Tensor  # the images of all the replicas


SHARD: ContextVar[Shard | None] = ContextVar("shard", default=None)  # while a replica is built


def count_images(X: tf.Tensor) -> tf.Tensor:
    """In the whole batch, even if `X` is only a shard of it."""
    shard = SHARD.get()
    return shard.whole_batch if shard else tf.cast(tf.shape(X)[0], tf.float32)


def all_reduce(own: tf.Tensor) -> tf.Tensor:
    """The sum over the replicas. The strategy's own has no gradient on TensorFlow 1's variables."""

    def summed(value: tf.Tensor) -> tf.Tensor:
        return tf.distribute.get_replica_context().merge_call(
            lambda strategy, values: strategy.extended.reduce_to("SUM", values, values), (value,)
        )

    # Every replica's loss depends on the sum, so its gradient is summed too.
    zeros_with_gradient = tf.custom_gradient(lambda value: (tf.zeros_like(value), summed))
    return tf.stop_gradient(summed(own)) + zeros_with_gradient(own)


def batch_norm(maps: tf.Tensor, scale: tf.Tensor, bias: tf.Tensor, epsilon: float) -> Any:
    """As `tf.nn.fused_batch_norm`, by the statistics of the whole batch."""
    if not (shard := SHARD.get()):
        values = maps if FUSES_BFLOAT16 else tf.cast(maps, tf.float32)
        normalised, mean, variance = tf.nn.fused_batch_norm(values, scale, bias, epsilon=epsilon)
        return tf.cast(normalised, maps.dtype), mean, variance
    values = tf.cast(maps, tf.float32)  # B,H,W,M
    moments = tf.stack([tf.reduce_mean(each, [0, 1, 2]) for each in (values, tf.square(values))])
    moments = all_reduce(shard.fraction * moments)
    mean, variance = moments[0], moments[1] - tf.square(moments[0])
    normalised = tf.nn.batch_normalization(values, mean, variance, bias, scale, epsilon)
    count = shard.whole_batch * math.prod(maps.shape[1:3])
    return tf.cast(normalised, maps.dtype), mean, variance * count / tf.maximum(count - 1, 1)


def feature_maps(X: tf.Tensor, settings: Settings, is_training: tf.Tensor | bool) -> tf.Tensor:
    """Images to maps: [B, 5, 5, 128] on MNIST. A side over `stem_side` is halved until it fits."""
    if (known := tf.get_static_value(is_training)) is not None:
        is_training = bool(known)
    X = tf.identity(X)  # this pass's own, by which its updates are told from another pass's
    tf.add_to_collection(STEM_INPUTS, X)
    update_rate = statistics_update_rate(X, is_training)
    maps = first_inputs = tf.cast(X, tf.bfloat16) if settings.bfloat16 else X

    def layer(
        inputs: tf.Tensor, name: str, side: int, filters: int, padding: str,
        strides: Sequence[int] = (1, 1), pooled: bool = False, scale: float = 1.0,
    ) -> tf.Tensor:  # fmt: skip
        kernel = layers.glorot_kernel(name, [side, side, inputs.shape[3], filters], settings)
        if inputs is not first_inputs:
            tf.add_to_collection(MUON_KERNELS, kernel)
        maps = layers.convolve_directly(inputs, tf.cast(kernel, inputs.dtype), strides, padding)
        maps = tf.nn.max_pool2d(maps, 2, 2, "VALID") if pooled else maps
        maps = tf.nn.relu(normalise(maps, name, scale, is_training, update_rate), name=name)
        zeros = layers.padding_of(inputs, [side, side], strides, padding)
        return layers.Layer(inputs, maps, kernel, "relu", strides, zeros, pooled, scale).record()

    halvings = 0
    while max(maps.shape[1:3]) > settings.stem_side:
        halvings += 1
        strides = [2 if size > settings.stem_side else 1 for size in maps.shape[1:3]]
        maps = layer(maps, f"down{halvings}", 3, 16 if halvings == 1 else 32, "SAME", strides)
    for number, (side, filters, always_padded, pooled) in enumerate(CORE, 1):
        is_padded = always_padded or min(maps.shape[1:3]) - (side - 1) < SMALLEST_GRID
        padding = "SAME" if is_padded else "VALID"
        scale = LAST_SCALE if number == len(CORE) else 1.0
        maps = layer(maps, f"stem{number}", side, filters, padding, pooled=pooled, scale=scale)
    return tf.cast(maps, tf.float32)


def statistics_update_rate(X: tf.Tensor, is_training: tf.Tensor | bool) -> tf.Tensor:
    """The fraction by which a batch moves the running statistics.

    They follow about the last quarter of the images seen. A fixed rate would leave them stale
    throughout a short run.
    """
    seen = layers.variable("stem_statistics/images_seen", [], ZEROS, trainable=False)
    images = count_images(X)
    update_rate = images / (images + tf.minimum(seen / 4, REMEMBERED_IMAGES))
    if is_training is not False:
        with tf.control_dependencies([update_rate]):
            count = tf.assign_add(seen, images * tf.cast(is_training, tf.float32))
        tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, count)
        check = tf.raw_ops.Assert(condition=is_training, data=[NOT_TRAINING])
        tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, check)
    return update_rate


def normalise(
    maps: tf.Tensor, name: str, scale: float, is_training: tf.Tensor | bool, update_rate: tf.Tensor
) -> tf.Tensor:
    """Batch normalisation. Outside training, an image's result does not depend on its batch."""
    shape = maps.shape[-1:]  # M
    bias = layers.variable(f"{name}/bias", shape, ZEROS)
    mean = layers.variable(f"{name}/mean", shape, ZEROS, trainable=False)
    variance = layers.variable(f"{name}/variance", shape, tf.ones_initializer(), trainable=False)

    def by_running_statistics(maps: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
        factor = scale * tf.rsqrt(variance + EPSILON)
        return maps * tf.cast(factor, maps.dtype) + tf.cast(bias - mean * factor, maps.dtype)

    if is_training is False:  # a graph for export has no branches
        return by_running_statistics(maps, bias)

    # Switch and Merge are what TensorFlow 1's `cond` is made of: only one side is computed.
    def switch(value: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        if_scoring, if_training = tf.raw_ops.Switch(data=value, pred=is_training)
        return if_scoring, if_training

    def merge(if_scoring: tf.Tensor, if_training: tf.Tensor) -> tf.Tensor:
        return tf.raw_ops.Merge(inputs=[if_scoring, if_training]).output

    scoring_maps, training_maps = switch(maps)
    scoring_bias, training_bias = switch(bias)
    scales = tf.fill(shape, scale)
    by_batch, batch_mean, batch_variance = batch_norm(training_maps, scales, training_bias, EPSILON)
    for running, of_batch in ((mean, batch_mean), (variance, batch_variance)):
        unchanged, _ = switch(running)
        change = update_rate * (merge(unchanged, of_batch) - running)
        tf.add_to_collection(tf.GraphKeys.UPDATE_OPS, tf.assign_add(running, change))
    return merge(by_running_statistics(scoring_maps, scoring_bias), by_batch)


def statistics_updates(loss: tf.Tensor) -> list[tf.Operation]:
    """The graph's update ops, without those of a pass that does not lead to `loss`."""
    unused = [X for X in tf.get_collection(STEM_INPUTS) if not depends_on(loss, X)]
    updates = tf.get_collection(tf.GraphKeys.UPDATE_OPS)
    return [each for each in updates if not (unused and depends_on(each, *unused))]
