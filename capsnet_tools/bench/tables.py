"""The tables, the plot and the verdicts of a comparison.

Axes: V divisions (the folds, or one), S seeds, I test images.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.scoring.metrics import classification_metrics
from capsnet_support.scoring.predictions_file import answer_rows, as_csv
from capsnet_support.scoring.split import counted_rows
from capsnet_tools.bench.differences import Difference
from capsnet_tools.bench.results import Results, Row
from capsnet_tools.bench.scores import Outcome, Tested

ERROR = "Test error, %"
CLASS_MEANS = {"Balanced accuracy, %": "recall", "F1, %": "f1", "AUC, %": "roc_auc"}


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
            answers = np.array([outcome.lengths.argmax(axis=1) for outcome in by_seed])
            found.append((answers != test.split.labels)[:, with_seen | counted_rows(test.is_seen)])
        return found

    def errors(self) -> dict[str, float]:
        """By fold, or else by seed."""
        wrong = self.wrong()
        if len(wrong) > 1:
            return {f"Fold {fold}": 100 * float(each.mean()) for fold, each in enumerate(wrong, 1)}
        pairs = zip(self.outcomes[0], wrong[0], strict=True)
        return {f"Seed {outcome.seed}": 100 * float(each.mean()) for outcome, each in pairs}

    def class_means(self, class_names: list[str]) -> Row:
        """Each is a mean over the classes that have test images, and then over the runs."""
        values: dict[str, list[float]] = {heading: [] for heading in CLASS_MEANS}
        for test, outcome in self.runs():
            rows = counted_rows(test.is_seen)
            found = classification_metrics(
                outcome.lengths[rows], test.split.labels[rows], class_names
            )
            present = [name for name in class_names if found["images"][name]]
            for heading, key in CLASS_MEANS.items():
                if None not in (by_class := [found[key][name] for name in present]):
                    values[heading].append(100 * np.mean(by_class))
        return {heading: float(np.mean(each)) if each else None for heading, each in values.items()}


def verdicts(differences: dict[str, Difference], first: str) -> list[str]:
    openings = {"better": "Better than", "worse": "Worse than", "within chance": "Within chance of"}
    sentences = []
    for verdict, opening in openings.items():
        if labels := [label for label, each in differences.items() if each.verdict == verdict]:
            sentences.append(f"{opening} {first}: {', '.join(labels)}.")
    return sentences


def seen_sentences(seen: int, images: int) -> list[str]:
    if seen == images:
        return ["The networks have seen every test image, so this says nothing of new ones."]
    cause = "which the networks have seen, as they are or through a relative"
    return [f"The scores leave out {seen} of the test images, {cause}."] if seen else []


def prediction_rows(scores: dict[str, Scores], class_names: list[str]) -> Iterator[dict[str, Any]]:
    for label, each in scores.items():
        for test, outcome in each.runs():
            run = {"network": label, "seed": outcome.seed, "fold": test.fold}
            yield from (
                run | row for row in answer_rows(test.split, outcome.lengths, class_names, {})
            )


def results_of(
    scores: dict[str, Scores], class_names: list[str], step_seconds: dict[str, float]
) -> Results:
    from capsnet_tools import figures

    (first, reference), *others = scores.items()
    folds, seeds = len(reference.tests), len(reference.outcomes[0])
    is_seen = np.concatenate([test.is_seen for test in reference.tests])
    differences = {
        label: Difference.over_folds(each.wrong(), reference.wrong())
        if folds > 1
        else Difference.between(each.wrong()[0], reference.wrong()[0])
        for label, each in others
    }
    errors = {label: np.array([*each.errors().values()]) for label, each in scores.items()}
    summary, details = [], []
    for label, each in scores.items():
        row: Row = {"Network": label, ERROR: float(errors[label].mean())}
        row |= {"Spread": float(errors[label].std(ddof=1))} | each.class_means(class_names)
        difference = differences.get(label)
        row["Difference"] = difference and difference.mean
        row["95% interval"] = difference and difference.interval
        row["Verdict"] = difference and difference.verdict
        row["Parameters"] = each.outcomes[0][0].parameters
        row["ms a step"] = round(1000 * step_seconds[label]) if label in step_seconds else None
        summary.append(row)

        row = {"Network": label} | each.errors()
        if is_seen.any():
            row["With the seen images"] = 100 * float(np.hstack(each.wrong(with_seen=True)).mean())
        row["Sampling error of the difference"] = difference and difference.sampling_error
        validation_errors = [outcome.validation_error for _, outcome in each.runs()]
        details.append(row | {"Validation error, %": float(np.mean(validation_errors))})
    images, unit = counted_rows(is_seen).sum(), "fold" if folds > 1 else "seed"
    title = f"{seeds} seeds on {images:,} test images"
    if folds > 1:
        title = f"{folds} folds of {images:,} images" + f", with {seeds} seeds" * (seeds > 1)
    tables = {f"{title}, against {first}": summary, f"{ERROR}, by {unit}": details}
    intervals = {label: each.interval for label, each in differences.items()}
    return Results(
        tables,
        {"comparison": figures.comparison(errors, intervals, unit)},
        seen_sentences(is_seen.sum(), len(is_seen)) + verdicts(differences, first),
        {"predictions.csv": as_csv(prediction_rows(scores, class_names))} if folds > 1 else {},
    )
