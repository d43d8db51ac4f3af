"""Sizes and axes, as a built graph has them."""

import re

from capsnet_support.model.layers import layer_of
from capsnet_support.tf1 import Tensors, tf

LAYER_AXES = {4: ("image", "row", "column", "map"), 2: ("image", "unit")}  # by rank


BY_PAIR = ("image", "primary capsule", "class", "", "")
BY_CLASS = ("image", "", "class", "", "")
# An empty name is an axis of length 1, or a capsule's own dimensions.
AXES: dict[str, tuple[str, ...]] = {
    "X": ("image", "row", "column", "channel"),
    **dict.fromkeys(["conv1", "conv2"], ("image", "row", "column", "map")),
    **dict.fromkeys(["features", "dropout"], ("image", "feature")),
    **dict.fromkeys(["caps1_raw", "caps1_output"], ("image", "primary capsule", "")),
    **dict.fromkeys(["W_init", "W"], ("", "primary capsule", "class", "", "")),
    "caps1_output_expanded": ("image", "primary capsule", "", ""),
    "caps1_output_tile": ("image", "primary capsule", "", "", ""),
    **dict.fromkeys(["W_tiled", "caps1_output_tiled", "caps2_predicted"], BY_PAIR),
    **dict.fromkeys(["raw_weights", "routing_weights", "weighted_predictions"], BY_PAIR),
    **dict.fromkeys(["caps2_output_tiled", "agreement"], BY_PAIR),
    **dict.fromkeys(["weighted_sum", "caps2_output", "caps2_output_norm"], BY_CLASS),
    **dict.fromkeys(["present_error_raw", "absent_error_raw"], BY_CLASS),
    **dict.fromkeys(["reconstruction_mask_reshaped", "caps2_output_masked"], BY_CLASS),
    "couplings": ("image", "primary capsule", "class"),
    "caps2_pose": ("image", "class", ""),
    "y_proba": ("image", "", "class", ""),
    "y_proba_argmax": ("image", "", ""),
    **dict.fromkeys(["y_pred", "y", "reconstruction_targets", "correct"], ("image",)),
    **dict.fromkeys(["T", "present_error", "absent_error", "L"], ("image", "class")),
    **dict.fromkeys(["reconstruction_mask", "caps2_activation"], ("image", "class")),
    **dict.fromkeys(["decoder_input", "hidden1", "hidden2"], ("image", "unit")),
    **dict.fromkeys(["decoder_output", "X_flat", "squared_difference"], ("image", "pixel")),
}


def family_of(name: str) -> str:
    """A name without the number of its routing round."""
    return re.sub(r"_round_\d+", "", name)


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
