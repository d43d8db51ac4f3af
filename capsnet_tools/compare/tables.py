"""The tables, the plot and the verdicts of a comparison."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from capsnet_support.scoring.metrics import classification_metrics
from capsnet_support.scoring.results import answer_rows, as_csv, counted_rows
from capsnet_tools.compare.differences import Difference
from capsnet_tools.compare.results import Results, Row
from capsnet_tools.compare.scores import Scores

ERROR, VALIDATION = "Test error, %", "Validation error, %"
CLASS_MEANS = {"Balanced accuracy, %": "recall", "F1, %": "f1", "AUC, %": "roc_auc"}
MEASURES = "What the routings do"
ONE_SEED = (
    "Each network ran once, so the intervals allow for other test images, and not for other seeds."
)
PREDICTIONS_FILE, PREDICTIONS_OPENING = "predictions.csv", "network,seed,fold,file,label,answer,"


def class_means(scores: Scores, class_names: list[str]) -> Row:
    """Each is a mean over the classes that have test images, and then over the runs."""
    if scores.tests[0].labels.shape[1] > 1:  # these are of images that have one class
        return {}
    values: dict[str, list[float]] = {heading: [] for heading in CLASS_MEANS}
    for test, outcome in scores.runs():
        rows = test.counted
        found = classification_metrics(outcome.lengths[rows], test.split.labels[rows], class_names)
        present = [name for name in class_names if found["images"][name]]
        for heading, key in CLASS_MEANS.items():
            if None not in (by_class := [found[key][name] for name in present]):
                values[heading].append(100 * np.mean(by_class))
    return {heading: float(np.mean(each)) if each else None for heading, each in values.items()}


def measure_rows(scores: dict[str, Scores]) -> Iterator[Row]:
    """The means over the runs, for each network that names its couplings."""
    for label, each in scores.items():
        runs, row = [outcome.measures for _, outcome in each.runs()], Row(Network=label)
        for heading in runs[0]:
            values = [value for run in runs if (value := run[heading]) is not None]
            row[heading] = float(np.mean(values)) if values else None
        if runs[0]:
            yield row


def verdicts(differences: dict[str, Difference], first: str) -> list[str]:
    openings = {"better": "Better than", "worse": "Worse than", "within chance": "Within chance of"}
    sentences = []
    for verdict, opening in openings.items():
        if labels := [label for label, each in differences.items() if each.verdict == verdict]:
            sentences.append(f"{opening} {first}: {', '.join(labels)}.")
    return sentences


def seen_sentences(seen: int, images: int, things: str) -> list[str]:
    if seen == images:
        return ["The networks have seen every test image, so this says nothing of new ones."]
    cause = "which the networks have seen, as they are or through a relative"
    return [f"The scores leave out {seen} of the test {things}, {cause}."] if seen else []


def prediction_rows(scores: dict[str, Scores], class_names: list[str]) -> Iterator[dict[str, Any]]:
    for label, each in scores.items():
        for test, outcome in each.runs():
            run = {"network": label, "seed": outcome.seed, "fold": test.fold}
            yield from (
                run | row for row in answer_rows(test.split, outcome.lengths, class_names, {})
            )


def results_of(
    scores: dict[str, Scores], class_names: list[str], step_seconds: dict[str, float], things: str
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
    validation, summary, details = [], [], []
    for label, each in scores.items():
        row: Row = {"Network": label, ERROR: float(errors[label].mean())}
        row["Spread"] = float(errors[label].std(ddof=1)) if folds * seeds > 1 else None
        row |= class_means(each, class_names)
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
        details.append(row)
        validation_errors = [outcome.validation_error for _, outcome in each.runs()]
        validation.append({"Network": label, VALIDATION: float(np.mean(validation_errors))})
    images, unit = counted_rows(is_seen).sum(), "fold" if folds > 1 else "seed"
    title = f"{seeds} seed{'s' * (seeds > 1)} on {images:,} test {things}"
    if folds > 1:
        title = f"{folds} folds of {images:,} images" + f", with {seeds} seeds" * (seeds > 1)
    tables = {
        "The finished runs on their validation images": validation,
        f"{title}, against {first}": summary,
        f"{ERROR}, by {unit}": details,
    }
    if measured := list(measure_rows(scores)):
        tables[MEASURES] = measured
    sentences = seen_sentences(is_seen.sum(), len(is_seen), things) + verdicts(differences, first)
    intervals = {label: each.interval for label, each in differences.items()}
    return Results(
        tables,
        {"comparison": figures.comparison(errors, intervals, unit)},
        sentences + [ONE_SEED] * (folds * seeds == 1),
        {PREDICTIONS_FILE: as_csv(prediction_rows(scores, class_names))} if folds > 1 else {},
        summary,
    )
