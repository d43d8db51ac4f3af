"""Classify pictures, or the rows of a table."""

import argparse
import itertools
import sys
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import capsnet
from capsnet_support.basics import Array, CapsNetError
from capsnet_support.runs import Run
from capsnet_tools import extras
from capsnet_tools.answers import Row, print_csv, print_json, print_kaggle, print_text
from capsnet_tools.answers import as_text_cell as as_text_cell
from capsnet_tools.questions import Question, free_name, questions_in, save_boxes
from capsnet_tools.tables import holds_table

# In a checkout it lies in checkpoints/, and a wheel carries it inside this package.
SHIPPED = [
    Path(capsnet.__file__).parent / "checkpoints" / "pretrained-deep",
    Path(__file__).parent / "pretrained_deep",
]
PRETRAINED = next(filter(Path.is_dir, SHIPPED), SHIPPED[0])
BATCH_SIZE = 50
SURE_LEAD = 0.7  # of the longest capsule over the next; docs/pictures.md has what it catches


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="FILE_OR_FOLDER", help="pictures, or pixel tables")
    add("--checkpoint", help="a run's folder (the pretrained deep network)")
    add("--preparation", choices=("mnist", "resize"), help="(as the training pictures were)")
    add("--digits", action="store_true", help="read every digit in a picture, row by row")
    add("--save-inputs", type=Path, metavar="FOLDER", help="save what the network saw, as PNGs")
    add("--save-boxes", type=Path, metavar="FOLDER", help="with --digits, save marked copies")
    add("--label-column", metavar="COLUMN", help="a table's column that is no pixel")
    add("--transpose", action="store_true", help="swap rows and columns of a table's images")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print a JSON list")
    formats.add_argument("--csv", action="store_true", help="print CSV")
    formats.add_argument("--kaggle", action="store_true", help="print CSV of ImageId and Label")


def is_doubtful(lengths: Array) -> bool:
    second, longest = np.sort(lengths)[-2:]
    return bool(longest - second < SURE_LEAD)


def answer(lengths: Array, class_names: list[str]) -> Row:
    return {
        "label": class_names[lengths.argmax()],
        "lengths": [round(float(length), 6) for length in lengths],
        "doubtful": is_doubtful(lengths),
    }


def as_row(question: Question, answers: list[Row]) -> Row:
    row: Row = {"file": str(question.path), "label": None, "lengths": None, "blank": not answers}
    row["doubtful"] = question.is_several or any(each["doubtful"] for each in answers)
    if question.id is not None:
        row["id"] = question.id
    if question.places is None:
        return row | {key: each[key] for each in answers for key in ("label", "lengths")}
    digits = [each | place for each, place in zip(answers, question.places, strict=True)]
    lines = itertools.groupby(digits, lambda digit: digit["row"])
    text = "\n".join("".join(digit["label"] for digit in line) for _, line in lines)
    return row | {"text": text, "digits": digits}


def answer_all(
    network: capsnet.Network, questions: Iterator[Question], boxes_folder: Path | None = None
) -> Iterator[Row]:
    while batch := list(itertools.islice(questions, BATCH_SIZE)):
        images = [pixels / 255 for question in batch for pixels in question.images]
        results: Iterator[Array] = iter(network.predict(images).lengths if images else [])
        for question in batch:
            answers = [answer(next(results), network.run.class_names) for _ in question.images]
            row = as_row(question, answers)
            if boxes_folder and "digits" in row:
                save_boxes(
                    question.path, row["digits"], free_name(boxes_folder, question.path.stem)
                )
            yield row


def prepared(
    options: argparse.Namespace, run: Run, failures: list[Path]
) -> Iterator[tuple[Path, Array | None]]:
    """Yield each readable picture as the network is to see it, or as None if it is blank."""
    for question in questions_in(options, run, failures):
        yield question.path, next(iter(question.images), None)


def classify(
    network: capsnet.Network, inputs: Iterator[tuple[Path, Array | None]]
) -> Iterator[Row]:
    questions = (Question(path, [] if pixels is None else [pixels]) for path, pixels in inputs)
    return answer_all(network, questions)


def check_options(options: argparse.Namespace) -> None:
    from capsnet_tools import pictures

    if not (options.checkpoint or PRETRAINED.is_dir()):
        raise CapsNetError("name a trained network with --checkpoint FOLDER; train writes one")
    if options.save_boxes and not options.digits:
        raise CapsNetError("--save-boxes needs --digits")
    if options.digits and (options.kaggle or any(map(holds_table, options.paths))):
        raise CapsNetError("--digits reads pictures, and goes with neither a table nor --kaggle")
    for folder in filter(Path.is_dir, options.paths):
        if not any(pictures.pictures_in(folder)):
            raise CapsNetError(f"{folder} holds no pictures; a table is named by itself")
        for flag, output in (("inputs", options.save_inputs), ("boxes", options.save_boxes)):
            if output and output.resolve().is_relative_to(folder.resolve()):
                raise CapsNetError(f"--save-{flag} must lie outside {folder}, which is being read")


def run(options: argparse.Namespace) -> None:
    extras.require("pictures")
    check_options(options)
    checkpoint, failures = options.checkpoint or PRETRAINED, list[Path]()
    with capsnet.restore(checkpoint, fast=True, batch_size=BATCH_SIZE) as network:
        questions = questions_in(options, network.run, failures)
        rows, names = answer_all(network, questions, options.save_boxes), network.run.class_names
        if options.csv and options.digits:
            print_csv(rows, names, ("row", "left", "top", "right", "bottom"))
        elif options.csv:
            print_csv(rows, names, ("id",) if any(map(holds_table, options.paths)) else ())
        else:
            show = print_json if options.json else print_kaggle if options.kaggle else print_text
            show(rows, names)
    if failures:
        sys.exit(1)
