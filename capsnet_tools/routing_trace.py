"""Follow one image's routing round by round, beyond the trained number, on the script's own steps.

Axes: N primary capsules, K classes, D dimensions of a class capsule.
"""

import math
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

import capsnet
from capsnet_support.arrays import Array
from capsnet_support.messages import CapsNetError
from capsnet_support.scoring.network import Network
from capsnet_support.tf1 import Tensors, tf

MOST_ROUNDS = 10


class Round(NamedTuple):
    couplings: Array  # N,K
    capsules: Array  # K,D
    agreements: Array  # N,K

    @property
    def lengths(self) -> Array:
        return np.asarray(np.linalg.norm(self.capsules, axis=-1))


def round_suffix(number: int) -> str:
    """The article leaves the first round's names bare."""
    return f"_round_{number}" if number > 1 else ""


def traced_rounds(network: Network, predictions: tf.Tensor, count: int) -> Tensors:
    """Build the script's `route` again, on one image's `caps2_predicted`, for `count` rounds.

    Returns the fields of `Round`, each with a first axis for the round.
    """
    settings = network.run.settings
    with (
        network.session.graph.as_default(),
        tf.variable_scope("", reuse=True),  # an edit may have given the routing variables
        tf.name_scope("trace"),
        capsnet.SCRIPT.building(settings) as named_tensors,
    ):
        script = capsnet.SCRIPT.for_run(settings, network.parts, fast=False, is_training=False)
        script.route(predictions, count + 1)  # the last round measures no agreement
        named, numbers = named_tensors(), range(1, count + 1)
        couplings = tf.stack([named[f"routing_weights{round_suffix(n)}"] for n in numbers])
        capsules = tf.stack([named[f"caps2_output_round_{n}"] for n in numbers])
        agreements = tf.stack([named[f"agreement{round_suffix(n)}"] for n in numbers])
        _, primary, classes, dims, _ = predictions.shape
        return {
            "couplings": tf.reshape(couplings, [count, primary, classes]),
            "capsules": tf.reshape(capsules, [count, classes, dims]),
            "agreements": tf.reshape(agreements, [count, primary, classes]),
        }


def has_one_layer_of_tiles(network: Network) -> bool:
    """An edit may have put another layer of capsules before or after the article's."""
    names = [name for name in network.tensors if re.fullmatch(r"caps2_predicted(_\d+)?", name)]
    pairs = [network.tensors[name].shape[1:3] for name in names]
    return has_default_routing(network) and pairs == [pairs_of(network)]


def can_trace(network: Network) -> bool:
    """An edit may also have renamed the routing's steps, or changed its tensors' shapes."""
    if not has_one_layer_of_tiles(network):
        return False
    try:
        traced_rounds(network, network.tensors["caps2_predicted"], 1)
    except (KeyError, ValueError, CapsNetError):
        return False
    return True


def trace_image(network: Network, image: Array, count: int = MOST_ROUNDS) -> list[Round]:
    """The network must have the article's tiles: one that is not opened with `fast`."""
    values = network.fetch("caps2_predicted", image)[:1]
    predictions = network.tensors["caps2_predicted"]
    traced = network.session.run(traced_rounds(network, predictions, count), {predictions: values})
    return [Round(*(traced[field][number] for field in Round._fields)) for number in range(count)]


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


def pairs_of(network: Network) -> tuple[int, int]:
    """The numbers of primary capsules and of classes, between which one routing has couplings."""
    return network.tensors["caps1_output"].shape[1], len(network.run.class_names)


def shows_couplings(network: Network) -> bool:
    """Whether another routing has named its last couplings, as [B, N, K]."""
    couplings, pairs = network.tensors.get("couplings"), pairs_of(network)
    return couplings is not None and couplings.shape[1:] == pairs
