"""eval: score a split, apart from the images that the run has seen, as words, JSON or a CSV."""

import argparse
import contextlib
import csv
import io
import json
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.attaching.parts import load_parts
from capsnet_support.attaching.script import Script
from capsnet_support.data.dataset import Dataset, Split, are_among, seen_hashes
from capsnet_support.data.loading import load_data
from capsnet_support.data.network_form import in_network_form
from capsnet_support.devices.memory import Footprint
from capsnet_support.files import write_atomically
from capsnet_support.messages import CapsNetError, note, printable
from capsnet_support.run import Run
from capsnet_support.scoring.metrics import CLASS_COLUMNS, classification_metrics, leads
from capsnet_support.scoring.network import Network, Trained
from capsnet_support.settings import CONSTANTS, edits_since

OPENING = "file,label,answer,doubtful,seen,"


def split_to_score(run: Run, source: str | None, name: str) -> tuple[Split, Array]:
    """Return a split of `source`, or of the run's own data, and which images the run has seen."""
    data = load_data(source or run.data, run)
    is_own = data.fingerprint() == run.data_fingerprint
    if not source and run.data_fingerprint and not is_own:
        raise CapsNetError(f"{run.data} has changed since training; name it with --data")
    split: Split = getattr(data, name)
    if not len(split):
        other = next(each for each in ("test", "validation", "train") if len(getattr(data, each)))
        raise CapsNetError(f"{data.source} has no {name} images; try --split {other}")
    split = replace(split, pixels=in_network_form(split.pixels, run))

    seen = run.seen or hashes_from_data(run, data if is_own else None)
    hashes = seen.get("train", "")
    if not (is_own and name == "validation"):  # those images chose the checkpoint
        hashes += seen.get("validation", "")
    return split, are_seen(split, data, hashes)


def are_seen(split: Split, data: Dataset, hashes: str) -> Array:
    """Whether each image is among the `hashes`, or has a relative in the data that is."""
    is_seen = are_among(split.pixels, hashes)
    if split.groups is not None and any(split.groups):
        for each in data.splits:
            if each.groups is not None:
                seen_groups = each.groups[are_among(each.pixels, hashes) & (each.groups != "")]
                is_seen |= np.isin(split.groups, seen_groups)
    return is_seen


def counted_rows(is_seen: Array) -> Array:
    """The images that a score is of: those that the run has not seen, if there are any."""
    return is_seen if is_seen.all() else ~is_seen


def hashes_from_data(run: Run, own_data: Dataset | None) -> dict[str, str]:
    """For a run that recorded none, they come from its data if that is still at hand."""
    if own_data is None and Path(run.data).is_absolute():
        with contextlib.suppress(CapsNetError, OSError):
            data = load_data(run.data, run)
            own_data = data if data.fingerprint() == run.data_fingerprint else None
    return seen_hashes(own_data, {}) if own_data else {}


def results_on(network: Network, split: Split, is_seen: Array) -> tuple[dict[str, Any], Array]:
    """Return the keys of eval's JSON, and the capsules' lengths."""
    names, means = network.run.class_names, dict[str, float]()
    lengths = np.zeros((len(split), len(names)))
    unseen = None
    for rows, are_new in ((~is_seen, True), (is_seen, False)):
        if rows.any():
            scores, lengths[rows] = network.score(split if rows.all() else split[rows])
            means = {name: means.get(name, 0) + scores[name] * rows.mean() for name in scores}
            if are_new:
                unseen = scores | classification_metrics(lengths[rows], split.labels[rows], names)
    results = means | classification_metrics(lengths, split.labels, names)
    results |= {"seen": int(is_seen.sum()), "unseen_accuracy": unseen and unseen["accuracy"]}
    return results | {"unseen": unseen}, lengths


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


def as_text_cell(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula, and a terminal from obeying it."""
    text = re.sub(r"[^\t\r\n]+", lambda piece: printable(piece[0]), text)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return "'" + text if is_formula and not re.fullmatch(r"[-+][0-9.,]*[0-9][.,]?", text) else text


def check_replaceable(path: Path, opening: str, class_names: list[str]) -> None:
    """Only an earlier file of predictions is replaced, and only if no column has been added."""
    if not path.exists():
        return
    with path.open(encoding="utf-8", errors="replace", newline="") as file:
        if not opening.startswith(file.read(len(opening))):
            raise CapsNetError(f"{path} exists and holds no predictions, and would be lost")
        rows = csv.reader(file)
        headings, own = next(rows, []), [as_text_cell(f"length {name}") for name in class_names]
        added = [each for each in headings if not each.startswith("length ")]
        if {*own} <= {*headings}:  # or else they may be another network's classes
            added = [each for each in headings if each not in own]
        if added or any(len(row) > opening.count(",") + len(headings) for row in rows):
            raise CapsNetError(f"{path} has a column that was added to it, and would be lost")


def answer_rows(
    split: Split, lengths: Array, class_names: list[str], columns: dict[str, Array]
) -> Iterator[dict[str, Any]]:
    """`columns` stand between the answer and the lengths."""
    assert split.files is not None
    for row, own in enumerate(lengths):
        label, answer = class_names[split.labels[row]], class_names[own.argmax()]
        cells = {"file": split.files[row], "label": label, "answer": answer}
        cells |= {heading: values[row] for heading, values in columns.items()}
        pairs = zip(class_names, own.tolist(), strict=True)
        yield cells | {f"length {name}": round(length, 6) for name, length in pairs}


def as_csv(rows: Iterable[dict[str, Any]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    for number, row in enumerate(rows):
        if number == 0:
            writer.writerow(map(as_text_cell, row))
        writer.writerow(as_text_cell(v) if isinstance(v, str) else v for v in row.values())
    return text.getvalue().encode()


def evaluate(script: Script, options: argparse.Namespace) -> None:
    script.refuse_edits("eval", "load_mnist", "batches", "evaluate")
    if script.source.edited("score"):
        note("Note: eval does not run your edited `score`, which only validates in train")
    trained = Trained.read(script, options.checkpoint, load_parts(options.parts))
    if options.predictions:
        check_replaceable(options.predictions, OPENING, trained.run.class_names)
    run, fast = trained.run, trained.run.settings.is_fast(options.fast)
    split, is_seen = split_to_score(run, options.data, options.split)
    footprint = Footprint.of(script, run.settings, run.sizes, trained.parts, fast)
    batch_size = min(options.batch_size or run.settings.batch_size, len(split))
    footprint.check(batch_size, options.memory_limit, training=False)
    if run.latest and not run.best:
        note(f"No epoch has finished yet; scoring step {run.step}")
    if "loss" in run.parts and not trained.parts.loss:
        note(f"The loss here is the default one; the run trained on {run.parts['loss']!r}")
    for name, value in edits_since(script.article, run.edits).items():
        if value != (own := getattr(run.settings, name)):
            note(f"Note: {CONSTANTS[name]} is {own} here, as in training, and not {value}")
    with trained.open(fast, options.batch_size, tiles_untouched=True) as network:
        results, lengths = results_on(network, split, is_seen)
    if not math.isfinite(results["loss"]):
        raise CapsNetError(f"the loss of {options.checkpoint} is not finite on this data")
    if options.predictions:
        is_doubtful = leads(lengths) < run.sure_lead
        columns = {"doubtful": is_doubtful.astype(int), "seen": is_seen.astype(int)}
        options.predictions.parent.mkdir(parents=True, exist_ok=True)
        rows = answer_rows(split, lengths, run.class_names, columns)
        write_atomically(options.predictions, as_csv(rows))
    results["split"] = options.split
    print(json.dumps(results) if options.json else results_as_text(results))
