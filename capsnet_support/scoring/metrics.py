"""Scores that an unbalanced or small test set cannot flatter, and when an answer is doubtful."""

import math
import statistics
from typing import Any

import numpy as np

from capsnet_support.arrays import Array

CLASS_COLUMNS = {  # the keys that have a value for each class, and their headings
    "images": "Images",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "roc_auc": "ROC AUC",
}
MARKS_PER_ERROR = 3.0  # errors gather among the shortest leads, but not alone
USUAL_LIMIT = 0.3  # of all the answers


def recalls(lengths: Array, labels: Array) -> dict[int, float]:
    """The fraction of each class's images that are named rightly, for the classes that have any."""
    is_right = lengths.argmax(axis=1) == labels
    return {int(label): float(is_right[labels == label].mean()) for label in np.unique(labels)}


def balanced_accuracy(lengths: Array, labels: Array) -> float:
    return float(np.mean([*recalls(lengths, labels).values()]))


def accuracy_interval(right: int, count: int) -> list[float]:
    """Wilson's 95% interval, which holds near 100% too."""
    z = statistics.NormalDist().inv_cdf(0.975)
    middle = (right + z**2 / 2) / (count + z**2)
    reach = z * math.sqrt(right * (count - right) / count + z**2 / 4) / (count + z**2)
    return [max(0.0, middle - reach), min(1.0, middle + reach)]


def roc_auc(scores: Array, is_member: Array) -> float | None:
    """The chance that a member of a class outscores another image. A tie counts as half."""
    members, others = scores[is_member], np.sort(scores[~is_member])
    if not (len(members) and len(others)):
        return None
    beaten = np.searchsorted(others, members, "left") + np.searchsorted(others, members, "right")
    return float(beaten.mean() / 2 / len(others))


def ratio(part: int, whole: int) -> float | None:
    return float(part / whole) if whole else None


def classification_metrics(lengths: Array, labels: Array, class_names: list[str]) -> dict[str, Any]:
    """A score that is undefined is None."""
    predicted = lengths.argmax(axis=1)
    is_right = predicted == labels
    metrics: dict[str, Any] = {
        "examples": len(labels),
        "accuracy": float(is_right.mean()),
        "accuracy_interval": accuracy_interval(int(is_right.sum()), len(labels)),
        "balanced_accuracy": balanced_accuracy(lengths, labels),
        "majority_share": float(np.bincount(labels).max() / len(labels)),
        **{key: {} for key in CLASS_COLUMNS},
    }
    for label, name in enumerate(class_names):
        members, named = int((labels == label).sum()), int((predicted == label).sum())
        hits = int(is_right[labels == label].sum())
        metrics["images"][name] = members
        metrics["precision"][name] = ratio(hits, named)
        metrics["recall"][name] = ratio(hits, members)
        metrics["f1"][name] = ratio(2 * hits, members + named)
        metrics["roc_auc"][name] = roc_auc(lengths[:, label], labels == label)
    return metrics


def leads(lengths: Array) -> Array:
    ordered = np.sort(lengths, axis=-1)
    return np.asarray(ordered[..., -1] - ordered[..., -2])


def choose_sure_lead(lengths: Array, labels: Array) -> float:
    """A run's own threshold, which marks more of its validation images the more it gets wrong."""
    # One error is added, since a small set can be all right by luck.
    error_rate = ((lengths.argmax(axis=1) != labels).sum() + 1) / (len(labels) + 1)
    marked = min(MARKS_PER_ERROR * error_rate, max(USUAL_LIMIT, 1.5 * error_rate), 1.0)
    return float(np.quantile(leads(lengths), marked))
