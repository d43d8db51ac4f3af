"""Classify prepared images, and say whether each answer is doubtful."""

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.run import Run
from capsnet_support.scoring.metrics import leads
from capsnet_support.scoring.network import Network
from capsnet_tools.prediction.output import Answer


def lengths_of(network: Network, images: list[Array]) -> Array:
    """[images, classes], from bytes that are in the network's form."""
    if not images:
        return np.zeros((0, len(network.run.class_names)))
    return network.lengths(np.array(images))


def classified(lengths: Array, run: Run) -> Answer:
    return {
        "label": run.class_names[lengths.argmax()],
        "lengths": [round(float(length), 6) for length in lengths],
        "doubtful": bool(leads(lengths) < run.sure_lead),
    }
