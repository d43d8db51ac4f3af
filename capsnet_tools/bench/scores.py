"""Score the trained networks of a comparison."""

from dataclasses import dataclass, replace

import numpy as np

import capsnet
from capsnet_support.arrays import Array
from capsnet_support.data.dataset import Dataset, Split
from capsnet_support.data.hashes import seen_hashes
from capsnet_support.model.tensor_names import depends_on
from capsnet_support.scoring.split import are_seen
from capsnet_support.tf1 import tf
from capsnet_support.training.features import with_features
from capsnet_tools.bench.contenders import Contender
from capsnet_tools.bench.folds import Division
from capsnet_tools.bench.linear import Linear


@dataclass(frozen=True)
class Tested:
    """The test images of a division, which all its networks share."""

    fold: int | None
    split: Split  # without its pixels
    is_seen: Array

    @classmethod
    def of(cls, division: Division) -> "Tested":
        data = division.data
        is_seen = are_seen(data.test, data, "".join(seen_hashes(data, {}).values()))
        return cls(division.fold, replace(data.test, pixels=np.zeros(len(data.test))), is_seen)


@dataclass(frozen=True)
class Outcome:
    """What one trained network answered."""

    seed: int
    lengths: Array  # [test images, classes]
    validation_error: float  # %
    parameters: int


def count_parameters(network: capsnet.Network) -> int:
    """Those that the classifier uses, and so not the decoder's."""
    variables = network.session.graph.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES)
    used = (each for each in variables if depends_on(network.tensors["caps2_output"], each))
    return sum(each.shape.num_elements() for each in used)


def network_outcome(contender: Contender, test: Split) -> Outcome:
    with contender.open() as network:
        _, lengths = network.score(with_features(test, network, contender.feature_cache))
        best = min(network.run.history, key=lambda row: row["val_loss"])
        error = 100 * (1 - best["val_accuracy"])
        return Outcome(contender.settings.seed, lengths, error, count_parameters(network))


def linear_outcomes(linear: Linear, data: Dataset, seeds: range) -> list[Outcome]:
    validation, test, parameters = linear.probabilities(data)
    error = 100 * float(np.mean(validation.argmax(axis=1) != data.validation.labels))
    return [Outcome(seed, test, error, parameters) for seed in seeds]
