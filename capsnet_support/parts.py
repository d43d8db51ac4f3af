"""The steps that a user can replace, and the names under which a checkpoint records them."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from typing import Any

from capsnet_support.basics import CapsNetError
from capsnet_support.data import Split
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
# the network, the validation split -> scores by name, which replace or join the stock ones
Validation = Callable[[Any, Split], Mapping[str, float]]

FORWARD_PARTS = ("primary_capsules", "routing")  # without these, the weights mean nothing


@dataclass(frozen=True)
class Parts:
    """None is the stock step."""

    primary_capsules: PrimaryCapsules | None = None
    routing: Routing | None = None
    loss: Loss | None = None
    batches: Batches | None = None
    validation: Validation | None = None

    def names(self) -> dict[str, str]:
        given = {spec.name: getattr(self, spec.name) for spec in fields(self)}
        return {role: name_of(part) for role, part in given.items() if part is not None}


STOCK = Parts()


def name_of(part: object) -> str:
    if isinstance(part, functools.partial):
        return name_of(part.func)
    return str(getattr(part, "__name__", type(part).__name__))


def check_forward_parts(recorded: dict[str, str], parts: Parts, checkpoint: object) -> None:
    """Names are only compared. Nothing is ever imported on a checkpoint's word."""
    given = parts.names()
    for role in FORWARD_PARTS:
        if role in recorded and recorded[role] != given.get(role):
            raise CapsNetError(
                f"{checkpoint} was trained with its own {role}, {recorded[role]!r}; open it "
                f"from Python, passing that function as {role}= to capsnet.restore or capsnet.fit"
            )


def check_same_parts(recorded: dict[str, str], parts: Parts, checkpoint: object) -> None:
    given = parts.names()
    for role in sorted(recorded.keys() | given.keys()):
        if recorded.get(role) != given.get(role):
            had, asked = (
                repr(names[role]) if role in names else "the stock one"
                for names in (recorded, given)
            )
            raise CapsNetError(
                f"the {role} of the run in {checkpoint} is {had}, not {asked}; resume it with "
                "capsnet.fit and the same parts, or choose another checkpoint"
            )


def as_class_capsules(output: tf.Tensor, W: tf.Variable) -> tf.Tensor:
    """A routing's result as [B, 1, K, 16, 1], with or without its axes of length 1."""
    _, _, classes, dims, _ = W.shape
    if output.shape.is_compatible_with([None, 1, classes, dims, 1]):
        return tf.ensure_shape(output, [None, 1, classes, dims, 1])
    if output.shape.is_compatible_with([None, classes, dims]):
        return tf.reshape(output, [-1, 1, classes, dims, 1])
    raise CapsNetError(f"a routing must return [B, {classes}, {dims}], not {output.shape}")


def as_feed(batch: Any, tensors: Tensors) -> dict[tf.Tensor, Any]:
    """A training step's feed, from (images, labels) or from values by tensor name."""
    if not isinstance(batch, Mapping):
        images, labels = batch
        batch = {"X": images, "y": labels}
    if unknown := [name for name in batch if name not in tensors]:
        raise CapsNetError(f"a batch feeds {unknown[0]!r}, and the graph keeps no such tensor")
    values = {"mask_with_labels": True, "is_training": True, **batch}
    return {tensors[name]: value for name, value in values.items()}
