"""What the graph knows of each named tensor: its axes, and what it is made from."""

from typing import Any

from capsnet_support.attaching.source import MADE_BY_PARTS
from capsnet_support.model.layers import layer_of, padding_of
from capsnet_support.model.sizes import axis_names, family_of
from capsnet_support.scoring.network import Network
from capsnet_support.tf1 import tf
from capsnet_tools.explorer.source_lines import source_of_tensor
from capsnet_tools.explorer.stages import shown_tensors
from capsnet_tools.routing_trace import has_default_routing

Json = dict[str, Any]
PARTS_OWN = "part"
COPYING_OPS = ("Reshape", "ExpandDims", "Squeeze", "Identity", "Tile")


class TensorRecords:
    def __init__(self, network: Network) -> None:
        self.tensors = shown_tensors(network)
        self.names = {tensor.op: name for name, tensor in self.tensors.items()}
        self.by_parts = set(network.session.graph.get_collection(MADE_BY_PARTS))
        is_replaced = {  # the script names these results, whichever function computes them
            "caps1_output": network.parts.primary_capsules,
            "W": network.parts.prediction_matrices,
            "caps2_output": not has_default_routing(network),
            "loss": network.parts.loss,
        }
        self.by_parts |= {op for op, name in self.names.items() if is_replaced.get(name)}

    def all(self) -> list[Json]:
        return [self.record(name, tensor) for name, tensor in self.tensors.items()]

    def record(self, name: str, tensor: tf.Tensor) -> Json:
        family = self.family(name, tensor)
        return {
            "name": name,
            "shape": tensor.shape.as_list(),
            "axes": axis_names(name, tensor),
            "family": family,
            "source": source_of_tensor(name.removeprefix("stock_"))
            if family != PARTS_OWN
            else None,
            "inputs": self.inputs(tensor.op),
            "copyOf": self.original(tensor.op),
            "layer": self.layer(tensor),
            "averaging": self.averaging(tensor.op),
        }

    def family(self, name: str, tensor: tf.Tensor) -> str:
        """Which of the script's steps made it, or PARTS_OWN if none of them did."""
        if tensor.op in self.by_parts:
            return PARTS_OWN
        if (layer := layer_of(tensor)) and layer.strides:
            return "stem" if layer.normalised_to else "convolution"
        return "loss" if name == "stock_loss" else family_of(name)

    def inputs(self, op: tf.Operation) -> list[str]:
        """The nearest named tensors whose values it is computed from."""
        found, seen, waiting = [], set(), [each.op for each in op.inputs]
        while waiting:
            op = waiting.pop(0)
            if op in seen or op.type == "Shape":
                continue
            seen.add(op)
            if op in self.names:
                found.append(self.names[op])
            else:
                waiting += [each.op for each in op.inputs]
        return found

    def original(self, op: tf.Operation) -> Json | None:
        """The named tensor that holds the same numbers, if the op only copies them."""
        is_tiled = False
        while op.type in COPYING_OPS:
            is_tiled, op = is_tiled or op.type == "Tile", op.inputs[0].op
            if op in self.names:
                return {"name": self.names[op], "isTiled": is_tiled}
        return None

    def layer(self, tensor: tf.Tensor) -> Json | None:
        """None too if an edit has put an unnamed step before the layer."""
        if not (layer := layer_of(tensor)):
            return None
        op = layer.inputs.op
        while op not in self.names and op.type == "Identity":
            op = op.inputs[0].op
        if op not in self.names:
            return None
        return {
            "input": self.names[op],
            "scope": layer.kernel.op.name.removesuffix("/kernel"),
            "window": layer.kernel.shape.as_list()[:-2],
            "strides": layer.strides,
            "padding": layer.padding,
            "isPooled": layer.is_pooled,
            "normalisedTo": layer.normalised_to,
            "activation": layer.activation,
        }

    def averaging(self, op: tf.Operation) -> Json | None:
        """The decoder of a large image draws a smaller one, so X_flat is then made of means."""
        if op.type != "Reshape" or (pooling := op.inputs[0].op).type != "AvgPool":
            return None
        window = pooling.get_attr("ksize")[1:3]
        return {"window": window, "padding": padding_of(pooling.inputs[0], window, window, "SAME")}
