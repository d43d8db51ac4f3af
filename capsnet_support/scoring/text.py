"""A network's scores in words, as eval prints them and report shows them."""

from typing import Any

from capsnet_support.messages import printable
from capsnet_support.scoring.metrics import CLASS_COLUMNS


def seen_sentence(results: dict[str, Any]) -> str:
    """Empty if no image recurs."""
    seen, rest = results["seen"], results["examples"] - results["seen"]
    if not seen:
        return ""
    if not rest:
        return f"The run has seen all {seen} of these images, so this says nothing of new ones"
    return (
        f"The run has seen {seen} of these images; "
        f"accuracy on the other {rest}: {results['unseen_accuracy']:.2%}"
    )


def class_cells(results: dict[str, Any], name: str) -> list[str]:
    """One class's row, in the order of CLASS_COLUMNS."""
    images, *scores = (results[key][name] for key in CLASS_COLUMNS)
    return [str(images), *("none" if score is None else f"{score:.1%}" for score in scores)]


def results_as_text(results: dict[str, Any]) -> str:
    low, high = results["accuracy_interval"]
    lines = [
        f"{results['split'].capitalize()} accuracy: {results['accuracy']:.2%}  "
        f"Loss: {results['loss']:.6f}  ({results['examples']} images)",
        seen_sentence(results),
        f"95% interval: {low:.2%} to {high:.2%}  "
        f"Balanced accuracy: {results['balanced_accuracy']:.2%}  "
        f"Largest class: {results['majority_share']:.2%}",
    ]
    table = [("Class", list(CLASS_COLUMNS.values()))]
    table += [(printable(name), class_cells(results, name)) for name in results["images"]]
    width = max(len(name) for name, _ in table)
    lines += [name.ljust(width) + "".join(f"{cell:>11}" for cell in cells) for name, cells in table]
    return "\n".join(filter(None, lines))
