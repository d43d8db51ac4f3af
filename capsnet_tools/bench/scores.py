"""Score the trained networks of a comparison, and make its tables, its plot and its verdicts."""

from dataclasses import dataclass

import numpy as np

import capsnet
from capsnet_support.arrays import Array
from capsnet_support.data.dataset import Split
from capsnet_support.model.tensor_names import depends_on
from capsnet_support.tf1 import tf
from capsnet_tools.bench.contenders import Contender
from capsnet_tools.bench.differences import Difference
from capsnet_tools.bench.results import Results, Row

ERROR = "Test error, %"


@dataclass(frozen=True)
class Scores:
    """One entrant's. The arrays have a row for each seed."""

    seeds: list[int]
    wrong: Array  # whether each test image is misread
    validation_errors: Array  # %
    parameters: int
    seconds_per_step: float

    @property
    def errors(self) -> Array:
        return np.asarray(100 * self.wrong.mean(axis=1))


def count_parameters(network: capsnet.Network) -> int:
    """Those that the classifier uses, and so not the decoder's."""
    variables = network.session.graph.get_collection(tf.GraphKeys.TRAINABLE_VARIABLES)
    used = (each for each in variables if depends_on(network.tensors["caps2_output"], each))
    return sum(each.shape.num_elements() for each in used)


def score(by_seed: list[Contender], test: Split, seconds_per_step: float) -> Scores:
    wrong, validation_errors = [], []
    for contender in by_seed:
        with contender.open() as network:
            wrong.append(network.score(test)[1].argmax(axis=1) != test.labels)
            best = min(network.run.history, key=lambda row: row["val_loss"])
            validation_errors.append(100 * (1 - best["val_accuracy"]))
            parameters = count_parameters(network)
    seeds = [contender.settings.seed for contender in by_seed]
    return Scores(seeds, np.array(wrong), np.array(validation_errors), parameters, seconds_per_step)


def verdicts(differences: dict[str, Difference], first: str) -> list[str]:
    openings = {"better": "Better than", "worse": "Worse than", "within chance": "Within chance of"}
    sentences = []
    for verdict, opening in openings.items():
        if labels := [label for label, each in differences.items() if each.verdict == verdict]:
            sentences.append(f"{opening} {first}: {', '.join(labels)}.")
    return sentences


def results_of(scores: dict[str, Scores]) -> Results:
    from capsnet_tools import figures

    (first, reference), *others = scores.items()
    differences = {label: Difference.between(each.wrong, reference.wrong) for label, each in others}
    summary, by_seed = [], []
    for label, each in scores.items():
        row: Row = {"Network": label, ERROR: float(each.errors.mean())}
        row["Spread"] = float(each.errors.std(ddof=1))
        difference = differences.get(label)
        row["Difference"] = difference and difference.mean
        row["95% interval"] = difference and difference.interval
        row["Verdict"] = difference and difference.verdict
        row["Parameters"] = each.parameters
        summary.append(row | {"ms a step": round(1000 * each.seconds_per_step)})

        row = {"Network": label}
        for seed, error in zip(each.seeds, each.errors, strict=True):
            row[f"Seed {seed}"] = float(error)
        row["Sampling error of the difference"] = difference and difference.sampling_error
        by_seed.append(row | {"Validation error, %": float(each.validation_errors.mean())})
    seeds, images = reference.wrong.shape
    tables = {
        f"{seeds} seeds on {images:,} test images, against {first}": summary,
        "Test error, %, by seed": by_seed,
    }
    errors = {label: each.errors for label, each in scores.items()}
    intervals = {label: each.interval for label, each in differences.items()}
    plot = figures.comparison(errors, intervals)
    return Results(tables, {"comparison": plot}, verdicts(differences, first))
