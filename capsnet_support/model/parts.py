"""The steps that a user can replace, and the names under which a checkpoint records them."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from capsnet_support.data.dataset import Split
from capsnet_support.errors import CapsNetError
from capsnet_support.settings import Settings
from capsnet_support.tf1 import Tensors, tf

# X, settings, fast, is_training -> [B, N, 8]
PrimaryCapsules = Callable[[tf.Tensor, Settings, bool, tf.Tensor], tf.Tensor]
# s, axis -> a tensor of the same shape. The script also passes a name, which a user's does not get.
Squash = Callable[..., tf.Tensor]
# caps1_output, classes, settings -> [1, N, K, 16, 8]
PredictionMatrices = Callable[[tf.Tensor, int, Settings], tf.Variable]
# caps1_output, W, rounds -> [B, 1, K, 16, 1] or [B, K, 16], or those and an activation, [B, K]
Routed: TypeAlias = tf.Tensor | tuple[tf.Tensor, tf.Tensor]
Routing = Callable[[tf.Tensor, tf.Variable, int], Routed]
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
    squash: Squash | None = None
    prediction_matrices: PredictionMatrices | None = None  # for the baseline, which has no W

    def given(self) -> dict[str, Any]:
        return {role: part for role, part in vars(self).items() if part is not None}

    def names(self) -> dict[str, str]:
        return {role: name_of(part) for role, part in self.given().items() if role in ROLES}


DEFAULT_PARTS = Parts()
ROLES = ("primary_capsules", "squash", "routing", "loss", "batches", "validation")  # a user's


def name_of(part: object) -> str:
    if isinstance(part, functools.partial):
        return name_of(part.func)
    return str(getattr(part, "__name__", type(part).__name__))


def as_class_capsules(routed: Routed, W: tf.Variable) -> tf.Tensor:
    """A routing's result as [B, 1, K, 16, 1], with or without its axes of length 1."""
    _, _, classes, dims, _ = W.shape
    wanted = f"[B, {classes}, {dims}], or those and an activation of [B, {classes}]"
    capsules, *activation = routed if isinstance(routed, tuple | list) and routed else [routed]
    if len(activation) > 1 or not all(map(tf.is_tensor, [capsules, *activation])):
        raise CapsNetError(f"a routing must return {wanted}, not {routed!r}")
    shapes = [None, 1, classes, dims, 1], [None, classes, dims]
    if not any(map(capsules.shape.is_compatible_with, shapes)):
        raise CapsNetError(f"a routing must return {wanted}, not {capsules.shape}")
    if activation:
        if not activation[0].shape.is_compatible_with([None, classes]):
            raise CapsNetError(f"a routing must return {wanted}, not one of {activation[0].shape}")
        pose = tf.reshape(capsules, [-1, classes, dims], name="caps2_pose")
        capsules = with_length(pose, tf.identity(activation[0], name="caps2_activation"))
    return tf.reshape(capsules, [-1, 1, classes, dims, 1])


def with_length(pose: tf.Tensor, activation: tf.Tensor) -> tf.Tensor:
    """The pose's direction at the activation's length, since all later steps read the length."""
    pose = pose + 1e-9  # so that a pose of zero has a direction too
    direction = pose / tf.sqrt(tf.reduce_sum(tf.square(pose), axis=-1, keepdims=True))
    return direction * tf.expand_dims(activation, -1)


def as_values(batch: Any) -> dict[str, Any]:
    """A batch's values by tensor name, from those or from a pair of images and labels."""
    values = dict(batch if isinstance(batch, Mapping) else zip("Xy", batch, strict=True))
    if "X" not in values:
        raise CapsNetError("a batch must feed the images, as X")
    return values


def training_feed(batch: Any, tensors: Tensors) -> dict[tf.Tensor, Any]:
    values = {"mask_with_labels": True, "is_training": True} | as_values(batch)
    if "y" not in values:  # a loss may do without labels, and there is then no accuracy
        values |= {"y": np.zeros(0), "accuracy": np.nan}
    if unknown := [name for name in values if name not in tensors]:
        raise CapsNetError(f"a batch feeds {unknown[0]!r}, and the graph keeps no such tensor")
    return {tensors[name]: value for name, value in values.items()}
