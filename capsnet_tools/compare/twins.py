"""Refuse two networks that compute the same: their comparison could only find no difference."""

import functools
import itertools
from dataclasses import replace

import capsnet
from capsnet_support.attaching.check import compute_check, differences
from capsnet_support.data.dataset import Dataset
from capsnet_support.messages import CapsNetError
from capsnet_support.run import Check, Run
from capsnet_support.settings import Settings
from capsnet_tools.compare.contenders import Contender


def recipe_of(network: Contender) -> tuple[Settings, list[str | None]]:
    """All that the network's check may not show. It always shows the routing."""
    settings = replace(network.settings, routing="dynamic", routing_rounds=1)
    return settings, [network.parts.names().get(role) for role in ("batches", "validation")]


def refuse_twins(networks: list[Contender], data: Dataset) -> None:
    @functools.cache
    def check(place: int) -> Check:
        network = networks[place]
        run = Run(network.settings, data.image_shape, data.class_names)
        return compute_check(capsnet.SCRIPT, run, network.parts, data.train)

    for (first, one), (second, other) in itertools.combinations(enumerate(networks), 2):
        if recipe_of(one) == recipe_of(other) and not differences(check(first), check(second)):
            raise CapsNetError(
                f"{one.kind} and {other.kind} compute the same, in scoring and in training; "
                "leave one out"
            )
