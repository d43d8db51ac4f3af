"""Read the writing in pictures, or classify pictures or the rows of a table."""

import argparse
import contextlib
import string
import sys
from pathlib import Path

import numpy as np

import capsnet
from capsnet_support.attaching.parts import load_parts
from capsnet_support.checkpoint.read import find_checkpoint, reading, shipped_network
from capsnet_support.cli import add_parts_flag
from capsnet_support.data.loading import load_data
from capsnet_support.data.published import BUNDLED
from capsnet_support.extras import require
from capsnet_support.messages import CapsNetError, note
from capsnet_support.run import READER as READER_TASK
from capsnet_support.scoring.network import Network, Trained
from capsnet_support.tf1 import tf
from capsnet_tools.importers.csv_rows import holds_table
from capsnet_tools.importers.picture_files import files_in, is_named_pdf, pictures_in
from capsnet_tools.prediction.output import print_csv, print_json, print_kaggle, print_text

READER, FOR_TABLES = Path("pretrained-reader"), Path("pretrained-deep")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "paths",
        nargs="+",
        type=Path,
        metavar="FILE_OR_FOLDER",
        help="pictures, PDFs or pixel tables",
    )
    add("--checkpoint", help="a run's folder (the shipped reader of numbers)")
    add_parts_flag(parser)
    add(
        "--preparation", choices=("mnist", "resize", "crop"), help="(as the training pictures were)"
    )
    add("--digits", action="store_true", help="also give each digit's box and lengths")
    add("--save-inputs", type=Path, metavar="FOLDER", help="save what the network saw, as PNGs")
    add("--save-boxes", type=Path, metavar="FOLDER", help="save copies with the digits marked")
    add("--label-column", metavar="COLUMN", help="a table's column that is no pixel")
    switch = argparse.BooleanOptionalAction
    add("--transpose", action=switch, help="swap a table's rows and columns (on for EMNIST's)")
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print a JSON list")
    formats.add_argument("--csv", action="store_true", help="print CSV")
    formats.add_argument("--kaggle", action="store_true", help="print CSV of ImageId and Label")


def check_options(options: argparse.Namespace) -> None:
    if options.digits and (options.kaggle or any(map(holds_table, options.paths))):
        raise CapsNetError("--digits reads pictures, and goes with neither a table nor --kaggle")
    for folder in filter(Path.is_dir, options.paths):
        if not (any(pictures_in(folder)) or any(map(is_named_pdf, files_in(folder)))):
            raise CapsNetError(f"{folder} holds no pictures; a table is named by itself")
        for flag, output in (("inputs", options.save_inputs), ("boxes", options.save_boxes)):
            if output and output.resolve().is_relative_to(folder.resolve()):
                raise CapsNetError(f"--save-{flag} must lie outside {folder}, which is being read")


def extra_columns(options: argparse.Namespace) -> list[str]:
    """Those of the CSV that only some inputs have."""
    columns = ["row", "left", "top", "right", "bottom"] if options.digits else []
    if any(map(holds_table, options.paths)):
        columns.append("id")
    files = (
        each for path in options.paths for each in (files_in(path) if path.is_dir() else [path])
    )
    if any(each.suffix.lower() in (".tif", ".tiff", ".pdf") for each in files):
        columns.append("page")
    return columns


def knows_digits(network: Network) -> bool:
    """Other signs may be numbered from 0 too, so it is tried on some of the bundled digits."""
    names = network.run.class_names
    if not {*names} <= {*string.digits}:
        return False
    digits = load_data(BUNDLED).test[::25]
    digits = digits[np.isin(digits.labels.astype(str), names)]
    return bool(
        (np.array(network.predict(digits.pixels).names) == digits.labels.astype(str)).mean() > 0.8
    )


def shipped_reader() -> Network:
    """It finds the digits for another network. It has its own graph, whatever the script's is."""
    run, prefix = find_checkpoint(shipped_network(READER))
    with tf.Graph().as_default() as graph, reading(prefix) as name:
        session = tf.Session()
        tf.train.import_meta_graph(f"{name}.meta").restore(session, name)
    tensors = {name: graph.get_tensor_by_name(f"{name}:0") for name in ("X", "y", "y_proba")}
    return Network(run, tensors, session)


def reads_pages(options: argparse.Namespace, network: Network, as_mnist: bool) -> bool:
    """A network of digits reads all that is there. One of other signs does so on request."""
    if (options.digits or options.save_boxes) and not as_mnist:
        raise CapsNetError("--digits and --save-boxes need a network of digits in MNIST's form")
    if not as_mnist or all(map(holds_table, options.paths)):
        return False
    return bool(
        options.digits or options.save_boxes or not options.checkpoint or knows_digits(network)
    )


def run(options: argparse.Namespace) -> None:
    require("pictures")
    from capsnet_support.pictures.fit_to_network import Form
    from capsnet_tools.prediction.answers import BATCH_SIZE, answers_for
    from capsnet_tools.prediction.inputs import read_inputs

    check_options(options)
    failures: list[Path] = []
    default = FOR_TABLES if all(map(holds_table, options.paths)) else READER  # a row is one digit
    checkpoint, parts = options.checkpoint or shipped_network(default), load_parts(options.parts)
    trained = Trained.read(capsnet.SCRIPT, checkpoint, parts, answers_only=True)
    with contextlib.ExitStack() as stack:
        network, reader = stack.enter_context(trained.open(fast=True, batch_size=BATCH_SIZE)), None
        form = Form.of_run(network.run, options.preparation)
        if reads_pages(options, network, form.as_mnist):
            is_reader = network.run.task == READER_TASK
            reader = network if is_reader else stack.enter_context(shipped_reader())
        note(f"Network: {options.checkpoint or default}")
        inputs = read_inputs(options, form, network.run, reader is not None, failures)
        rows, names = answers_for(inputs, network, reader, options), network.run.class_names
        if options.csv:
            print_csv(rows, names, extra_columns(options))
        else:
            show = print_json if options.json else print_kaggle if options.kaggle else print_text
            show(rows, names)
    if failures:
        sys.exit(1)
