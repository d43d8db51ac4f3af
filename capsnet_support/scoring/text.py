"""A network's scores in words, as eval prints them and report shows them."""

from typing import Any

from capsnet_support.messages import printable
from capsnet_support.scoring.metrics import CLASS_COLUMNS


def counted(results: dict[str, Any]) -> dict[str, Any]:
    """The scores that come first: those of the images that the run has not seen, if any are."""
    return results["unseen"] or results


def seen_sentence(results: dict[str, Any]) -> str:
    """Empty if no image recurs."""
    seen = results["seen"]
    if not seen:
        return ""
    if not results["unseen"]:
        return f"The run has seen all {seen} of these images, so this says nothing of new ones"
    return (
        f"That leaves out {seen}, which the run has seen, as they are or through a relative; "
        f"accuracy on all {results['examples']}: {results['accuracy']:.2%}"
    )


def class_cells(results: dict[str, Any], name: str) -> list[str]:
    """One class's row, in the order of CLASS_COLUMNS."""
    images, *scores = (results[key][name] for key in CLASS_COLUMNS)
    return [str(images), *("none" if score is None else f"{score:.1%}" for score in scores)]


def results_as_text(all_results: dict[str, Any]) -> str:
    results = counted(all_results)
    low, high = results["accuracy_interval"]
    lines = [
        f"{all_results['split'].capitalize()} accuracy: {results['accuracy']:.2%}  "
        f"Loss: {results['loss']:.6f}  ({results['examples']} images)",
        seen_sentence(all_results),
        f"95% interval: {low:.2%} to {high:.2%}  "
        f"Balanced accuracy: {results['balanced_accuracy']:.2%}  "
        f"Largest class: {results['majority_share']:.2%}",
    ]
    table = [("Class", list(CLASS_COLUMNS.values()))]
    table += [(printable(name), class_cells(results, name)) for name in results["images"]]
    width = max(len(name) for name, _ in table)
    lines += [name.ljust(width) + "".join(f"{cell:>11}" for cell in cells) for name, cells in table]
    return "\n".join(filter(None, lines))
