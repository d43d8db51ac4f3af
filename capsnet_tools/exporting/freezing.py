"""Turn a Session's graph into one that another runtime can take."""

from collections.abc import Iterable
from typing import Any

from capsnet_support.tf1 import tf
from capsnet_tools.quiet import muted_stderr


def frozen_definition(session: tf.Session, outputs: Iterable[tf.Tensor]) -> tf.GraphDef:
    """The ops that lead to `outputs`, with a constant in place of each variable."""
    names = [each.op.name for each in outputs]
    definition = tf.graph_util.convert_variables_to_constants(session, session.graph_def, names)
    for node in definition.node:
        if node.op == "PlaceholderWithDefault":  # such as dropout, which is fed only in training
            node.op, node.attr["T"].type = "Identity", node.attr["dtype"].type
            del node.attr["dtype"], node.attr["shape"]
    return definition


def as_onnx(definition: tf.GraphDef, inputs: dict[str, str], outputs: dict[str, str]) -> Any:
    """Both dicts go from a name in the model to the name of its tensor in `definition`."""
    import tf2onnx

    with muted_stderr():
        model, _ = tf2onnx.convert.from_graph_def(
            definition,
            input_names=list(inputs.values()),
            output_names=list(outputs.values()),
            tensors_to_rename={tensor: name for name, tensor in (inputs | outputs).items()},
            opset=17,
        )
    return model
