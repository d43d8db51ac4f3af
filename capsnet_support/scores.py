"""Scores that an unbalanced set cannot flatter, and what eval prints."""

import json
import textwrap

import numpy as np

from capsnet_support.basics import Array
from capsnet_support.messages import printable


def recalls(lengths: Array, labels: Array) -> dict[int, float]:
    """The share of each class's images that are named rightly, for the classes that have any."""
    is_right = lengths.argmax(axis=1) == labels
    return {int(label): float(is_right[labels == label].mean()) for label in np.unique(labels)}


def balanced_accuracy(lengths: Array, labels: Array) -> float:
    return float(np.mean([*recalls(lengths, labels).values()]))


def score_text(
    scores: dict[str, float],
    lengths: Array,
    labels: Array,
    class_names: list[str],
    split: str,
    as_json: bool,
) -> str:
    found, balanced = recalls(lengths, labels), balanced_accuracy(lengths, labels)
    recall = {name: found.get(label) for label, name in enumerate(class_names)}
    majority = float(np.bincount(labels).max() / len(labels))
    if as_json:
        added = {"balanced_accuracy": balanced, "majority_share": majority, "recall": recall}
        return json.dumps(scores | {"examples": len(labels), "split": split} | added)
    shares = "  ".join(
        f"{printable(name)}={'none' if share is None else f'{share:.1%}'}"
        for name, share in recall.items()
    )
    return (
        f"{split.capitalize()} accuracy: {scores['accuracy']:.2%}  "
        f"Loss: {scores['loss']:.6f}  ({len(labels)} images)\n"
        f"Balanced accuracy: {balanced:.2%}  Majority class's share: {majority:.2%}\n"
        + textwrap.fill(f"Recall: {shares}", 100, subsequent_indent="  ", break_on_hyphens=False)
    )
