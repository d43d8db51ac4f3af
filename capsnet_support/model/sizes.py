"""Sizes and axes, as a built graph has them."""

from capsnet_support.model.layers import layer_of
from capsnet_support.model.tensor_names import AXES, family_of
from capsnet_support.tf1 import Tensors, tf

LAYER_AXES = {4: ("image", "row", "column", "map"), 2: ("image", "unit")}  # by rank


def axis_names(name: str, tensor: tf.Tensor) -> tuple[str, ...]:
    rank = tensor.shape.rank
    axes = AXES.get(family_of(name), LAYER_AXES[rank] if layer_of(tensor) else ())
    return axes if len(axes) == rank else ("",) * rank


def describe_shape(name: str, tensor: tf.Tensor) -> str:
    """Such as "(image B, primary capsule 1152, class 10, 16, 1)"."""
    if isinstance(tensor, tf.Operation) or tensor.shape.rank is None:
        return "op"
    sizes = ["B" if size is None else size for size in tensor.shape.as_list()]
    axes = zip(axis_names(name, tensor), sizes, strict=True)
    return "(" + ", ".join(f"{axis} {size}".strip() for axis, size in axes) + ")"


def drawn_shape(tensors: Tensors) -> tuple[int, ...]:
    """The shape of the image that the decoder draws."""
    return tuple(tensors["X_flat"].op.inputs[0].shape[1:])
