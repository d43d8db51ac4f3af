"""Which tensors are offered by name, and what each of their axes counts."""

import contextlib
import re
from collections.abc import Iterable, Iterator

from capsnet_support.errors import CapsNetError
from capsnet_support.model.script_source import ScriptSource
from capsnet_support.tf1 import Tensors, tf

# Collections of a graph. TensorFlow tries to save only those whose key is a string.
KEPT, MADE_BY_PARTS = ("kept",), ("made by parts",)
LISTED_LAST = {"caps2_output": 1, "learning_rate": 2, "is_training": 3}  # the article lacks these
OF_ROUTINGS = ("couplings", "caps2_pose", "caps2_activation")  # listed if a routing names them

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


def keep(tensor: tf.Tensor) -> tf.Tensor:
    """List a tensor of your own among those that can be fetched and fed by name."""
    tf.add_to_collection(KEPT, tensor)
    return tensor


@contextlib.contextmanager
def in_a_part() -> Iterator[None]:
    """The ops that are built meanwhile replace the script's, and yield their names to its own."""
    graph = tf.get_default_graph()
    earlier = len(graph.get_operations())
    yield
    graph.get_collection_ref(MADE_BY_PARTS).extend(graph.get_operations()[earlier:])


class NamedTensors:
    """Call this for the tensors that were built since it was made, if they are named or kept."""

    def __init__(self, script_names: ScriptSource) -> None:
        self.graph, self.script_names = tf.get_default_graph(), script_names
        self.earlier_ops = len(self.graph.get_operations())
        self.earlier_kept = len(tf.get_collection(KEPT))
        self.scope = f"{self.graph.get_name_scope()}/"

    def name_of(self, op: tf.Operation) -> str:
        return str(op.name.removeprefix(self.scope))

    def named_by_script(self, ops: list[tf.Operation]) -> dict[str, tf.Operation]:
        in_graph = {self.name_of(op) for op in self.graph.get_operations()}
        taken = {name.split("/")[0].lower() for name in in_graph}
        # A call such as tf.nn.dropout builds several ops under its name, and the result is last.
        results = {}
        for op in ops:
            name, _, inner = self.name_of(op).partition("/")
            if not inner or name not in in_graph:
                results[name] = op
        found = {}
        for name, op in results.items():
            # TensorFlow numbers a name that is taken, in any case: after a part's w, W is W_1.
            asked = re.sub(r"_\d+$", "", name)
            if asked in self.script_names and asked.lower() in taken:
                found[name if asked in results else asked] = op
            elif name in self.script_names:
                found[name] = op
        return found

    def __call__(self) -> Tensors:
        ops = self.graph.get_operations()[self.earlier_ops :]
        by_parts = set(self.graph.get_collection(MADE_BY_PARTS))
        found = {self.name_of(op): op for op in ops if op in by_parts}
        found = {k: op for k, op in found.items() if k in self.script_names or k in OF_ROUTINGS}
        found |= self.named_by_script([op for op in ops if op not in by_parts])
        kept = {each.op: each for each in tf.get_collection(KEPT)[self.earlier_kept :]}
        for op in kept.keys() - found.values():
            if found.setdefault(name := self.name_of(op), op) is not op:
                raise CapsNetError(f"a part keeps a tensor {name}, as the script does; rename it")
        places = {op: place for place, op in enumerate(ops)}
        names = sorted(found, key=lambda name: places.get(found[name], -1))
        names.sort(key=lambda name: LISTED_LAST.get(name, 0))
        values = {op: op.outputs[0] if op.outputs else op for op in found.values()}
        values |= {each.op: each for each in tf.global_variables()} | kept
        return {name: values[found[name]] for name in names}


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
