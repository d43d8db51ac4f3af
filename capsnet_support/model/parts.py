"""The steps that a user can replace, and the names under which a checkpoint records them."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.data.dataset import Split
from capsnet_support.errors import CapsNetError
from capsnet_support.settings import Settings
from capsnet_support.tf1 import Tensors, tf

# X, settings, fast, is_training -> [B, N, 8]
PrimaryCapsules = Callable[[tf.Tensor, Settings, bool, tf.Tensor], tf.Tensor]
# caps1_output, W, rounds -> [B, 1, K, 16, 1] or [B, K, 16]
Routing = Callable[[tf.Tensor, tf.Variable, int], tf.Tensor]
# the named tensors, settings -> a scalar
Loss = Callable[[Tensors, Settings], tf.Tensor]
# the training split, settings, step -> (images, labels), or values by tensor name
Batches = Callable[[Split, Settings, int], Any]
# the network, the validation split -> scores by name, which replace or join the default ones
Validation = Callable[[Any, Split], Mapping[str, float]]


@dataclass(frozen=True)
class Parts:
    """None is the default step."""

    primary_capsules: PrimaryCapsules | None = None
    routing: Routing | None = None
    loss: Loss | None = None
    batches: Batches | None = None
    validation: Validation | None = None

    def names(self) -> dict[str, str]:
        given = {spec.name: getattr(self, spec.name) for spec in fields(self)}
        return {role: name_of(part) for role, part in given.items() if part is not None}


DEFAULT_PARTS = Parts()


def name_of(part: object) -> str:
    if isinstance(part, functools.partial):
        return name_of(part.func)
    return str(getattr(part, "__name__", type(part).__name__))


def as_class_capsules(output: tf.Tensor, W: tf.Variable) -> tf.Tensor:
    """A routing's result as [B, 1, K, 16, 1], with or without its axes of length 1."""
    _, _, classes, dims, _ = W.shape
    if output.shape.is_compatible_with([None, 1, classes, dims, 1]):
        return tf.ensure_shape(output, [None, 1, classes, dims, 1])
    if output.shape.is_compatible_with([None, classes, dims]):
        return tf.reshape(output, [-1, 1, classes, dims, 1])
    raise CapsNetError(f"a routing must return [B, {classes}, {dims}], not {output.shape}")


def unpack_batch(batch: Any, tensors: Tensors) -> tuple[Array, Array, dict[tf.Tensor, Any]]:
    """The images, the labels and any other feeds, from a pair or from values by tensor name."""
    if not isinstance(batch, Mapping):
        images, labels = batch
        return images, labels, {}
    if unknown := [name for name in batch if name not in tensors]:
        raise CapsNetError(f"a batch feeds {unknown[0]!r}, and the graph keeps no such tensor")
    if "X" not in batch:
        raise CapsNetError("a batch must feed the images, as X")
    others = {tensors[name]: value for name, value in batch.items() if name not in ("X", "y")}
    return batch["X"], batch.get("y", np.zeros(0)), others  # a loss may do without labels


def training_feed(batch: Any, tensors: Tensors) -> dict[tf.Tensor, Any]:
    """The feed that the Session loop makes of a batch, for a tool that takes steps of its own."""
    images, labels, others = unpack_batch(batch, tensors)
    switches = {tensors["mask_with_labels"]: True, tensors["is_training"]: True}
    return {tensors["X"]: images, tensors["y"]: labels} | switches | others
