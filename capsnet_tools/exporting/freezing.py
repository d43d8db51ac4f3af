"""Turn a Session's graph into one that another runtime can take."""

from collections.abc import Iterable

from capsnet_support.tf1 import tf


def frozen_definition(session: tf.Session, outputs: Iterable[tf.Tensor]) -> tf.GraphDef:
    """The ops that lead to `outputs`, with a constant in place of each variable."""
    names = [each.op.name for each in outputs]
    definition = tf.graph_util.convert_variables_to_constants(session, session.graph_def, names)
    for node in definition.node:
        if node.op == "PlaceholderWithDefault":  # such as dropout, which is fed only in training
            node.op, node.attr["T"].type = "Identity", node.attr["dtype"].type
            del node.attr["dtype"], node.attr["shape"]
    return definition
