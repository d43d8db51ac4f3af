"""Score the trained networks of a comparison.

Axes: V divisions (the folds, or one), S seeds, I test images, L labels of an image, K classes.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.data.dataset import Dataset, Split
from capsnet_support.scoring.network import Network
from capsnet_support.scoring.results import counted_rows
from capsnet_support.tf1 import depends_on, tf
from capsnet_support.training.features import with_features
from capsnet_tools.compare.contenders import Contender
from capsnet_tools.compare.linear import Linear
from capsnet_tools.routing_measures import Measures, are_right, measures_on


@dataclass(frozen=True)
class Tested:
    """The test images of a division, which all its networks share."""

    split: Split
    labels: Array  # I,L
    is_seen: Array  # I
    fold: int | None = None

    @property
    def counted(self) -> Array:
        return counted_rows(self.is_seen)

    def without_pixels(self) -> "Tested":
        return replace(self, split=replace(self.split, pixels=np.zeros(len(self.split))))


@dataclass(frozen=True)
class Outcome:
    """What one trained network answered."""

    seed: int
    lengths: Array  # I,K
    validation_error: float  # %
    parameters: int
    measures: Measures = field(default_factory=dict)  # of its routing
    steps: int = 0
    minutes: float = 0.0


@dataclass(frozen=True)
class Scores:
    """One entrant's, on the test images that it has not seen."""

    tests: list[Tested]  # V
    outcomes: list[list[Outcome]]  # V,S

    def runs(self) -> Iterator[tuple[Tested, Outcome]]:
        for test, by_seed in zip(self.tests, self.outcomes, strict=True):
            yield from ((test, outcome) for outcome in by_seed)

    def wrong(self, with_seen: bool = False) -> list[Array]:
        """For each division, whether each image is misread: [S, I]."""
        found = []
        for test, by_seed in zip(self.tests, self.outcomes, strict=True):
            right = np.array([are_right(outcome.lengths, test.labels) for outcome in by_seed])
            found.append(~right[:, with_seen | test.counted])
        return found

    def errors(self) -> dict[str, float]:
        """By fold, or else by seed."""
        wrong = self.wrong()
        if len(wrong) > 1:
            return {f"Fold {fold}": 100 * float(each.mean()) for fold, each in enumerate(wrong, 1)}
        pairs = zip(self.outcomes[0], wrong[0], strict=True)
        return {f"Seed {outcome.seed}": 100 * float(each.mean()) for outcome, each in pairs}

    def effort(self) -> dict[str, float]:
        """Of one run."""
        minutes = float(np.mean([outcome.minutes for _, outcome in self.runs()]))
        return {"Steps": self.outcomes[0][0].steps, "Minutes": minutes}


def count_parameters(network: Network) -> int:
    """Those that the classifier uses, and so not the decoder's."""
    variables = network.session.graph.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES)
    used = (each for each in variables if depends_on(network.tensors["caps2_output"], each))
    return sum(each.shape.num_elements() for each in used)


def network_outcome(contender: Contender, test: Tested) -> Outcome:
    with contender.open() as network:
        run, split = network.run, with_features(test.split, network, contender.feature_cache)
        _, lengths = network.score(split)
        best = min(run.history, key=lambda row: row["val_loss"])
        return Outcome(
            run.settings.seed,
            lengths,
            100 * (1 - best["val_accuracy"]),
            count_parameters(network),
            measures_on(network, split[test.counted], test.labels[test.counted]),
            run.step,
            run.seconds / 60,
        )


def linear_outcomes(linear: Linear, data: Dataset, seeds: range) -> list[Outcome]:
    validation, test, parameters = linear.probabilities(data)
    error = 100 * float(np.mean(validation.argmax(axis=1) != data.validation.labels))
    return [Outcome(seed, test, error, parameters) for seed in seeds]
