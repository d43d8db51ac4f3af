"""Follow one image's routing round by round, beyond the trained number, on the script's own steps.

Axes: N primary capsules, K classes, D dimensions of a class capsule.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import capsnet
from capsnet_support.arrays import Array
from capsnet_support.model.network import Network
from capsnet_support.tf1 import tf

MOST_ROUNDS = 10


class Round(NamedTuple):
    couplings: Array  # N,K
    capsules: Array  # K,D
    agreements: Array  # N,K

    @property
    def lengths(self) -> Array:
        return np.asarray(np.linalg.norm(self.capsules, axis=-1))


class RoutingTracer:
    """One round of `capsnet.route`, which is run again and again on its own raw weights."""

    def __init__(self, network: Network, shape: Sequence[int]) -> None:
        self.session, settings = network.session, network.run.settings
        self.squash = capsnet.SCRIPT.steps(settings, network.parts).squash
        with (
            self.session.graph.as_default(),
            tf.variable_scope("", reuse=True),  # an edit may have given the routing variables
            tf.name_scope("trace"),
            capsnet.SCRIPT.building(settings) as named_tensors,
        ):
            self.predictions = tf.placeholder(tf.float32, [1, *shape, 1])
            capsnet.route(self.predictions, 2, self.squash)
            self.tensors = named_tensors()
            self.over_capsules = tf.nn.softmax(self.tensors["raw_weights"], axis=1)

    def rounds(self, predictions: Array, count: int, wrong_axis: bool = False) -> list[Round]:
        """`predictions` is [N, K, D]. With `wrong_axis`, the softmax is over N, and not over K."""
        t, found = self.tensors, []
        names = "routing_weights", "caps2_output_round_1", "agreement", "raw_weights_round_2"
        raw_weights = np.zeros((1, *predictions.shape[:2], 1, 1), np.float32)
        for _ in range(count):
            feed = {self.predictions: predictions[None, ..., None], t["raw_weights"]: raw_weights}
            if wrong_axis:
                feed[t["routing_weights"]] = self.session.run(self.over_capsules, feed)
            couplings, output, agreement, raw_weights = self.session.run(
                [t[n] for n in names], feed
            )
            found.append(
                Round(couplings[0, ..., 0, 0], output[0, 0, ..., 0], agreement[0, ..., 0, 0])
            )
        return found


def trace_image(network: Network, image: Array, count: int = MOST_ROUNDS) -> list[Round]:
    """The network must have the article's tiles: one that is not opened with `fast`."""
    predictions = network.fetch("caps2_predicted", image)[0, ..., 0]
    return RoutingTracer(network, predictions.shape).rounds(predictions, count)


def strongest_by_place(couplings: Array, grid: Sequence[int]) -> Array:
    """[N] to [rows, columns]. A mean would be flat, since most couplings hardly move."""
    return np.asarray(couplings.reshape(grid).max(axis=2))


def has_default_routing(network: Network) -> bool:
    return network.parts.routing is None and network.run.settings.routing == "dynamic"


def grid_of(network: Network) -> tuple[int, int, int]:
    """The primary capsules' rows, columns and kinds. A user's own are laid out in their order."""
    if network.parts.primary_capsules is None:
        raw = network.tensors["caps1_raw"]
        maps = raw.op.inputs[0]
        rows, columns = maps.shape[1:3] if maps.shape.rank == 4 else (1, 1)
        return rows, columns, raw.shape[1] // (rows * columns)
    count = network.tensors["caps1_output"].shape[1]
    rows = max(each for each in range(1, math.isqrt(count) + 1) if count % each == 0)
    return rows, count // rows, 1


def shows_couplings(network: Network) -> bool:
    """Whether another routing has named its last couplings, as [B, N, K]."""
    couplings, pairs = network.tensors.get("couplings"), network.tensors["W"].shape[1:3]
    return couplings is not None and couplings.shape[1:] == pairs
