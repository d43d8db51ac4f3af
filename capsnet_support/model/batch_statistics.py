"""Statistics of the whole batch, even where several devices each hold a shard of it."""

import math
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from capsnet_support.tf1 import tf

# TensorFlow 2.12 normalises bfloat16 only on some CPUs.
FUSES_BFLOAT16 = not tf.__version__.startswith("2.12.")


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
