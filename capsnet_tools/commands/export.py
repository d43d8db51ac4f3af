"""Write a trained network for another runtime, or as weights to share."""

import argparse
import importlib.metadata
import json
import re
import tempfile
from dataclasses import replace
from pathlib import Path

import capsnet
from capsnet_support.arrays import random_state
from capsnet_support.attaching.parts import load_parts
from capsnet_support.checkpoint.write import why_unwritten
from capsnet_support.cli import add_checkpoint_flag, add_parts_flag
from capsnet_support.extras import require
from capsnet_support.files import with_retries
from capsnet_support.messages import CapsNetError, say
from capsnet_support.model.layers import plain_ops
from capsnet_support.pictures.kinds import LEAST_KEPT
from capsnet_support.run import Run
from capsnet_support.scoring.network import Trained
from capsnet_support.tf1 import tf
from capsnet_tools.exporting.freezing import frozen_definition
from capsnet_tools.exporting.weights import write_weights
from capsnet_tools.quiet import muted_stderr

INPUT = "images"
OUTPUTS = ("class", "lengths", "capsules")
DEFAULT_PATHS = {
    "savedmodel": "capsnet_savedmodel",
    "litert": "capsnet.tflite",
    "onnx": "capsnet.onnx",
    "keras": "capsnet.keras",
    "weights": "capsnet_weights",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--format", choices=DEFAULT_PATHS, required=True)
    add_checkpoint_flag(parser, capsnet.checkpoint_dir)
    add("--output", type=Path, help=f"a new file or folder ({', '.join(DEFAULT_PATHS.values())})")
    add(
        "--keep-hashes",
        action="store_true",
        help="let weights tell anyone whether they were trained on a picture, for eval's `seen`",
    )
    add_parts_flag(parser)


def frozen_graph(trained: Trained) -> tf.Graph:
    """The classifier alone, with its weights as constants and plain names at both ends."""
    run = trained.run
    # No branches for training, no tiles, and plain convolutions, which every runtime optimises.
    without_loss = replace(trained, parts=replace(trained.parts, loss=None))
    with plain_ops(), without_loss.open(fast=True, can_train=False) as network:
        ends = [network.tensors[name] for name in ("y_pred", "y_proba", "caps2_output")]
        definition = frozen_definition(network.session, ends)
    with tf.Graph().as_default() as graph:
        images = tf.placeholder(tf.float32, [None, *run.image_shape], name=INPUT)
        label, lengths, capsules = tf.import_graph_def(
            definition, {"X": images}, [each.name for each in ends], name="capsnet"
        )
        tf.identity(label, name="class")
        tf.reshape(lengths, [-1, len(run.class_names)], name="lengths")
        tf.reshape(capsules, [-1, *ends[2].shape[2:4]], name="capsules")
    return graph


def write_savedmodel(trained: Trained, path: Path) -> None:
    with tf.Session(graph=frozen_graph(trained)) as session:
        ends = {name: session.graph.get_tensor_by_name(f"{name}:0") for name in (INPUT, *OUTPUTS)}
        tf.saved_model.simple_save(session, str(path), {INPUT: ends.pop(INPUT)}, ends)


def write_litert(trained: Trained, path: Path) -> None:
    source = path.with_name("savedmodel for conversion")  # it gives the ends their names
    write_savedmodel(trained, source)
    try:
        with muted_stderr():
            model = tf.compat.v2.lite.TFLiteConverter.from_saved_model(str(source)).convert()
    except Exception as error:  # its class is not public, and its text has the whole graph
        lacking = ", ".join(sorted(set(re.findall(r"'tf\.(\w+)' op", str(error)))))
        reason = f"it lacks {lacking}" if lacking else str(error).splitlines()[0]
        raise CapsNetError(f"LiteRT cannot run this network ({reason})") from error
    path.write_bytes(model)


def description_of(run: Run) -> dict[str, str]:
    """What a program needs besides the graph, to go from a picture to its class's name."""
    values = {
        "class_names": run.class_names,
        "image_shape": run.image_shape,
        "preparation": run.preparation,
        "least_kept": LEAST_KEPT if run.preparation == "crop" else None,
        "pixel_range": run.pixel_range,
        "background": run.ground or None,
        "sure_lead": run.sure_lead,
    }
    return {key: json.dumps(value) for key, value in values.items()}


def write_onnx(trained: Trained, path: Path) -> None:
    from capsnet_tools.exporting.onnx_model import as_onnx, check_against_session

    graph, outputs = frozen_graph(trained), {name: f"{name}:0" for name in OUTPUTS}
    model = as_onnx(graph.as_graph_def(), {INPUT: f"{INPUT}:0"}, outputs)
    for key, value in description_of(trained.run).items():
        model.metadata_props.add(key=key, value=value)
    path.write_bytes(model.SerializeToString())

    images = random_state("onnx").rand(3, *trained.run.image_shape).astype("float32")
    with tf.Session(graph=graph) as session:
        expected = session.run(outputs, {f"{INPUT}:0": images})
    del expected["class"]  # where two lengths are nearly equal, rounding decides it
    check_against_session(path, {INPUT: images}, expected)


def write_keras(trained: Trained, path: Path) -> None:
    if int(importlib.metadata.version("keras").split(".")[0]) < 3:
        raise CapsNetError(
            "--format keras needs Keras 3, which comes with TensorFlow 2.16 or later"
        )
    from capsnet_tools.exporting.keras_model import write_model

    write_model(trained, path)


WRITERS = {
    "savedmodel": write_savedmodel,
    "litert": write_litert,
    "onnx": write_onnx,
    "keras": write_keras,
    "weights": write_weights,
}


def run(options: argparse.Namespace) -> None:
    if options.format == "onnx":
        require("onnx")
    if options.keep_hashes and options.format != "weights":
        raise CapsNetError("--keep-hashes would do nothing here, since it needs --format weights")
    output = options.output or Path(DEFAULT_PATHS[options.format])
    if options.format == "keras" and output.suffix != ".keras":
        raise CapsNetError(f"Keras could not load {output}, since its name must end in .keras")
    is_folder = options.format in ("savedmodel", "weights")
    names = output / "classes.json" if is_folder else Path(f"{output}.classes.json")
    for path in filter(Path.exists, (output, names)):
        raise CapsNetError(f"{path} exists; remove it, or choose another --output")
    tf.logging.set_verbosity(tf.logging.ERROR)  # TensorFlow 1's exports are deprecated, loudly
    parts, answers_only = load_parts(options.parts), options.format != "weights"
    trained = Trained.read(capsnet.SCRIPT, options.checkpoint, parts, answers_only)
    if not options.keep_hashes:
        trained.run.seen = {}
    output.parent.mkdir(parents=True, exist_ok=True)
    try:
        # All is written beside the output and then renamed, so that a full disk leaves nothing.
        with tempfile.TemporaryDirectory(prefix=".export-", dir=output.parent) as scratch:
            model = Path(scratch, "model").absolute()
            WRITERS[options.format](trained, model)
            listing = (model if is_folder else model.parent) / "classes.json"
            listing.write_text(json.dumps(trained.run.class_names, ensure_ascii=False), "utf-8")
            with_retries(model.rename, output)
            if not is_folder:
                with_retries(listing.rename, names)
    except (OSError, tf.errors.OpError) as error:
        raise CapsNetError(f"cannot write {output} ({why_unwritten(error)})") from error
    say(f"Wrote {output} and {names}")
