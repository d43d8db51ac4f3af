"""The names under which tensors are offered, and what each of their axes counts."""

import contextlib
import re
from collections.abc import Iterable, Iterator

from capsnet_support.tf1 import Tensors, tf

KEPT_TENSORS = "kept_tensors"  # a collection
MAPS = ("image", "row", "column", "map")
BY_PAIR = ("image", "primary capsule", "class", "", "")
BY_CLASS = ("image", "", "class", "", "")
# An empty name is an axis of length 1, or a capsule's own dimensions.
AXES: dict[str, tuple[str, ...]] = {
    "X": ("image", "row", "column", "channel"),
    **dict.fromkeys(["conv1", "conv2", "stem", "down"], MAPS),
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
    "caps2_activation": ("image", "class"),
    "y_proba": ("image", "", "class", ""),
    "y_proba_argmax": ("image", "", ""),
    **dict.fromkeys(["y_pred", "y", "reconstruction_targets", "correct"], ("image",)),
    **dict.fromkeys(["T", "present_error", "absent_error", "L"], ("image", "class")),
    "reconstruction_mask": ("image", "class"),
    **dict.fromkeys(["decoder_input", "hidden1", "hidden2"], ("image", "unit")),
    **dict.fromkeys(["decoder_output", "X_flat", "squared_difference"], ("image", "pixel")),
    **dict.fromkeys(["margin_loss", "mask_with_labels", "reconstruction_loss"], ()),
    **dict.fromkeys(["stock_loss", "loss", "accuracy"], ()),
}


def round_suffix(number: int) -> str:
    """The article leaves the first round's names bare."""
    return f"_round_{number}" if number > 1 else ""


def family_of(name: str) -> str:
    """A name without the number of its routing round, or of its layer in the deep stem."""
    return re.sub(r"_round_\d+|(?<=^stem)\d+$|(?<=^down)\d+$", "", name)


def axis_names(name: str, rank: int) -> tuple[str, ...]:
    axes = AXES.get(family_of(name), ())
    return axes if len(axes) == rank else ("",) * rank


def describe_shape(name: str, tensor: tf.Tensor) -> str:
    """Such as "(image B, primary capsule 1152, class 10, 16, 1)"."""
    sizes = ["B" if size is None else size for size in tensor.shape.as_list()]
    axes = zip(axis_names(name, len(sizes)), sizes, strict=True)
    return "(" + ", ".join(f"{axis} {size}".strip() for axis, size in axes) + ")"


def keep(tensor: tf.Tensor) -> tf.Tensor:
    """List a tensor of your own among those that can be fetched and fed by name."""
    tf.add_to_collection(KEPT_TENSORS, tensor)
    return tensor


@contextlib.contextmanager
def named_tensors() -> Iterator[Tensors]:
    """Yield a dict that, after the block, holds the known and the kept tensors built in it."""
    graph = tf.get_default_graph()
    earlier_ops, earlier_kept = len(graph.get_operations()), len(tf.get_collection(KEPT_TENSORS))
    prefix = f"{graph.get_name_scope()}/"
    tensors: Tensors = {}
    yield tensors
    variables = {each.op: each for each in tf.global_variables()}
    kept = {each.op: each for each in tf.get_collection(KEPT_TENSORS)[earlier_kept:]}
    for op in graph.get_operations()[earlier_ops:]:
        name = op.name.removeprefix(prefix)
        if op in kept or (family_of(name) in AXES and op.outputs):
            tensors[name] = variables.get(op, op.outputs[0])
    # A name that is there already keeps its place, so that all are in the order of the graph.
    tensors |= {op.name.removeprefix(prefix): tensor for op, tensor in kept.items()}


def depends_on(
    result: tf.Tensor | tf.Operation, *inputs: tf.Tensor, unless_through: Iterable[tf.Tensor] = ()
) -> bool:
    seen = {each.op for each in unless_through}
    waiting = [result if isinstance(result, tf.Operation) else result.op]
    while waiting:
        op = waiting.pop()
        if op not in seen:
            seen.add(op)
            waiting += [each.op for each in op.inputs]
    return any(each.op in seen for each in inputs)
