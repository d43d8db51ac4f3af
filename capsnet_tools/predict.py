"""Classify pictures."""

import argparse
import csv
import itertools
import json
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import capsnet
from capsnet_support.basics import Array, CapsNetError
from capsnet_support.files import numbered_names
from capsnet_support.runs import Run
from capsnet_tools import extras

PRETRAINED = Path(capsnet.__file__).parent / "checkpoints" / "pretrained"
BATCH_SIZE = 50
Row = dict[str, Any]


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("paths", nargs="+", type=Path, metavar="FILE_OR_FOLDER")
    add("--checkpoint", help="a run's folder (checkpoints/pretrained, if the checkout has it)")
    add("--preparation", choices=("mnist", "resize"), help="(as the training pictures were)")
    add("--save-inputs", type=Path, metavar="FOLDER", help="save what the network saw, as PNGs")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print a JSON list")
    formats.add_argument("--csv", action="store_true", help="print CSV")


def prepared(
    options: argparse.Namespace, run: Run, failures: list[Path]
) -> Iterator[tuple[Path, Array | None]]:
    """Yield each readable picture as the network is to see it, or as None if it is blank."""
    from capsnet_tools import digits, pictures

    as_mnist = (options.preparation or run.preparation) == "mnist"
    for given in options.paths:
        for path in pictures.pictures_in(given) if given.is_dir() else [given]:
            try:
                picture = pictures.read_picture(path)
            except CapsNetError as error:
                print(error, file=sys.stderr)
                failures.append(path)
                continue
            if as_mnist:
                pixels = digits.prepare_digit(picture)
            else:
                pixels = pictures.resize(picture, run.image_shape)
                pixels = None if (pixels == pixels[0, 0]).all() else pixels
            if options.save_inputs and pixels is not None:
                pictures.as_picture(pixels).save(free_name(options.save_inputs, path.stem))
            yield path, pixels


def free_name(folder: Path, stem: str) -> Path:
    """A name that overwrites neither a namesake's input nor the user's own picture."""
    folder.mkdir(parents=True, exist_ok=True)
    names = numbered_names(stem, ".png")
    return next(folder / name for name in names if not (folder / name).exists())


def classify(
    network: capsnet.Network, inputs: Iterator[tuple[Path, Array | None]]
) -> Iterator[Row]:
    while batch := list(itertools.islice(inputs, BATCH_SIZE)):
        images = [pixels / 255 for _, pixels in batch if pixels is not None]
        results: Iterator[Array] = iter(network.predict(images).lengths if images else [])
        for path, pixels in batch:
            row: Row = {"file": str(path), "label": None, "lengths": None, "blank": pixels is None}
            if pixels is not None:
                lengths = next(results)
                row["label"] = network.run.class_names[lengths.argmax()]
                row["lengths"] = [round(float(length), 6) for length in lengths]
            yield row


def print_text(rows: Iterable[Row], class_names: list[str]) -> None:
    for row in rows:
        if row["blank"]:
            print(f"{row['file']}: blank")
        else:
            pairs = zip(class_names, row["lengths"], strict=True)
            lengths = " ".join(f"{name}={length:.2f}" for name, length in pairs)
            print(f"{row['file']}: {row['label']}  ({lengths})")


def print_json(rows: Iterable[Row], class_names: list[str]) -> None:
    print("[", end="")
    for index, row in enumerate(rows):
        print(",\n " * (index > 0) + json.dumps(row), end="")
    print("]")


def as_text_cell(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula."""
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@")) else text


def print_csv(rows: Iterable[Row], class_names: list[str]) -> None:
    writer = csv.writer(sys.stdout, lineterminator="\n")
    writer.writerow(["file", "label", "blank", *(f"length {name}" for name in class_names)])
    for row in rows:
        names = [as_text_cell(row["file"]), as_text_cell(row["label"] or "")]
        writer.writerow([*names, int(row["blank"]), *(row["lengths"] or [""] * len(class_names))])


def run(options: argparse.Namespace) -> None:
    extras.require("pictures")
    from capsnet_tools import pictures

    if not (options.checkpoint or PRETRAINED.is_dir()):
        raise CapsNetError("name a trained network with --checkpoint FOLDER; train writes one")
    for folder in filter(Path.is_dir, options.paths):
        if not any(pictures.pictures_in(folder)):
            raise CapsNetError(f"{folder} holds no pictures")
        if options.save_inputs and options.save_inputs.resolve().is_relative_to(folder.resolve()):
            raise CapsNetError(f"--save-inputs must lie outside {folder}, which is being read")
    checkpoint = options.checkpoint or PRETRAINED
    with capsnet.restore(checkpoint, fast=True, batch_size=BATCH_SIZE) as network:
        shape, failures = network.run.image_shape, list[Path]()
        if (options.preparation or network.run.preparation) == "mnist" and shape != (28, 28, 1):
            raise CapsNetError(f"this network takes {shape}, not MNIST's; use --preparation resize")
        if shape[2] not in (1, 3):
            raise CapsNetError(f"this network takes {shape[2]} channels, and pictures have 1 or 3")
        show = print_json if options.json else print_csv if options.csv else print_text
        show(classify(network, prepared(options, network.run, failures)), network.run.class_names)
    if failures:
        sys.exit(1)
