"""TensorFlow 1's interface, and which of a graph's ops lead to which."""

import os
from collections.abc import Iterable
from typing import Any

import tensorflow as tf2  # noqa: F401 (for the few calls that only it has)
import tensorflow.compat.v1 as tf

os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # or it takes all of a GPU's memory
if os.environ.get("CAPSNET_CPU", "0") not in ("", "0"):
    tf.config.set_visible_devices([], "GPU")  # which, unlike CUDA's variable, hides Metal too

Tensors = dict[str, tf.Tensor]
Feed = dict[tf.Tensor, Any]


def ops_leading_to(
    result: tf.Tensor | tf.Operation, unless_through: Iterable[tf.Operation] = ()
) -> set[tf.Operation]:
    seen = set(unless_through)
    waiting = [result if isinstance(result, tf.Operation) else result.op]
    while waiting:
        op = waiting.pop()
        if op not in seen:
            seen.add(op)
            waiting += [each.op for each in op.inputs]
    return seen


def depends_on(
    result: tf.Tensor | tf.Operation, *inputs: tf.Tensor, unless_through: Iterable[tf.Tensor] = ()
) -> bool:
    ops = ops_leading_to(result, [each.op for each in unless_through])
    return any(each.op in ops for each in inputs)
