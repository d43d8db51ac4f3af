"""The pieces of the script's graph that the page runs, in a Session or as published models."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass
from unittest import mock

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.model.backbone import frozen_features
from capsnet_support.run import PAIRS
from capsnet_support.scoring.network import Network
from capsnet_support.tf1 import Tensors, tf
from capsnet_tools.routing_trace import MOST_ROUNDS, can_trace, traced_rounds

TOY_SHAPE = (1, 6, 2, 2, 1)  # as caps2_predicted: six primary capsules, two classes, two dimensions
SAME_FOR_EVERY_IMAGE = ("W_init", "W")
NOT_SHOWN = ("learning_rate", "is_training")


@dataclass(frozen=True)
class Stage:
    """From `inputs` to `outputs`, for one image."""

    inputs: Tensors
    outputs: Tensors

    def blank_inputs(self) -> dict[str, Array]:
        return {
            name: np.zeros([size or 1 for size in tensor.shape], tensor.dtype.as_numpy_dtype)
            for name, tensor in self.inputs.items()
        }

    def run(self, session: tf.Session, inputs: dict[str, Array]) -> dict[str, Array]:
        values = session.run(self.outputs, {self.inputs[name]: inputs[name] for name in inputs})
        return {name: np.asarray(value) for name, value in values.items()}


def shown_tensors(network: Network) -> Tensors:
    """The named tensors that the page lists, in the order in which they are computed."""

    def is_shown(name: str, tensor: tf.Tensor) -> bool:
        if name == "dropout" and frozen_features(network.session.graph):  # only training feeds it
            return False
        is_known = tensor.shape.rank is not None and tensor.shape[1:].is_fully_defined()
        return name not in NOT_SHOWN and is_known and tensor.dtype != tf.string

    names = [name for name, tensor in network.tensors.items() if is_shown(name, tensor)]
    names.remove("caps2_output")  # it is listed last, and made before y_proba
    names.insert(names.index("y_proba"), "caps2_output")
    return {name: network.tensors[name] for name in names}


def fixed_tensors(network: Network) -> Tensors:
    """The variables, and the other tensors that are the same for every image."""
    variables = network.session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    named = {name: each for name, each in network.tensors.items() if name in SAME_FOR_EVERY_IMAGE}
    return {each.op.name: each for each in variables} | named


@contextlib.contextmanager
def softmax_over_primary_capsules() -> Iterator[None]:
    """Meanwhile the script's own lines make the classic mistake, and take axis 1 for axis 2."""
    softmax = tf.nn.softmax

    def over_axis_1(logits: tf.Tensor, axis: int = -1, name: str | None = None) -> tf.Tensor:
        return softmax(logits, axis=1, name=name)

    with mock.patch.object(tf.nn, "softmax", over_axis_1):
        yield


def routing_stages(network: Network) -> dict[str, Stage]:
    count = max(MOST_ROUNDS, network.run.settings.routing_rounds)
    inputs = {"caps1_output": network.tensors["caps1_output"]}
    predictions = network.tensors["caps2_predicted"]
    rounds = traced_rounds(network, predictions, count)
    with softmax_over_primary_capsules():
        wrong_rounds = traced_rounds(network, predictions, count)
    with network.session.graph.as_default():
        toy = tf.placeholder(tf.float32, TOY_SHAPE)
    return {
        "rounds": Stage(inputs, rounds),
        "wrong_rounds": Stage(inputs, wrong_rounds),
        "toy": Stage({"predictions": toy}, traced_rounds(network, toy, MOST_ROUNDS)),
    }


def stages_of(network: Network) -> dict[str, Stage]:
    tensors, fixed = shown_tensors(network), fixed_tensors(network)
    names = [name for name in tensors if name not in fixed]

    def stage(inputs: list[str], outputs: list[str]) -> Stage:
        return Stage(
            {name: tensors[name] for name in inputs},
            {name: tensors[name] for name in outputs if name not in inputs},
        )

    # A pair has two labels, so its T is fed, as it is in training.
    labels = ["y", "T"] if network.run.task == PAIRS else ["y"]
    stages = {
        "forward": stage(["X"], names[: names.index("y")]),
        "losses": stage(
            ["X", "caps2_output", "mask_with_labels", *labels], names[names.index("y") :]
        ),
    }
    if can_trace(network):
        with contextlib.suppress(ValueError):  # an edit may have tied it to this network's sizes
            stages |= routing_stages(network)
    return stages
