"""Write a trained network for another runtime, or as weights to share."""

import argparse
import json
import shutil
import tempfile
from dataclasses import replace
from pathlib import Path

import capsnet
from capsnet_support.basics import CapsNetError
from capsnet_support.checkpoints import assign, state_step
from capsnet_support.downloads import DOWNLOADS
from capsnet_support.saving import save_weights
from capsnet_support.settings import DEFAULT_CHECKPOINT
from capsnet_support.sizes import CAPS2_DIMS
from capsnet_support.tf1 import muted_stderr, tf
from capsnet_tools import extras

INPUT = "images"
OUTPUTS = ("class", "lengths", "capsules")
DEFAULT_PATHS = {
    "savedmodel": "capsnet_savedmodel",
    "litert": "capsnet.tflite",
    "onnx": "capsnet.onnx",
    "weights": "capsnet_weights",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--format", choices=DEFAULT_PATHS, required=True)
    add("--checkpoint", default=DEFAULT_CHECKPOINT, help="folder or prefix (%(default)s)")
    add("--output", type=Path, help=f"a new file or folder ({', '.join(DEFAULT_PATHS.values())})")


def frozen_graph(network: capsnet.Network) -> tf.Graph:
    """The classifier alone, with its weights as constants and plain names at both ends."""
    names, classes = ["y_pred", "y_proba", "caps2_output"], len(network.run.class_names)
    variables = network.session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    weights = network.session.run({each.op.name: each for each in variables})
    # A forward pass of its own, which has no branches for training.
    with tf.Graph().as_default(), tf.Session() as session:
        X = tf.placeholder(tf.float32, [None, *network.run.image_shape], name="X")
        settings = replace(network.run.settings, bfloat16=False)
        capsnet.forward_pass(X, settings, classes, parts=network.parts)
        assign(session, tf.global_variables(), weights)
        definition = tf.graph_util.convert_variables_to_constants(session, session.graph_def, names)
    with tf.Graph().as_default() as graph:
        images = tf.placeholder(tf.float32, [None, *network.run.image_shape], name=INPUT)
        label, lengths, capsules = tf.import_graph_def(
            definition, {"X": images}, [f"{name}:0" for name in names], name="capsnet"
        )
        tf.identity(label, name="class")
        tf.reshape(lengths, [-1, classes], name="lengths")
        tf.reshape(capsules, [-1, classes, CAPS2_DIMS], name="capsules")
    return graph


def write_savedmodel(network: capsnet.Network, path: Path) -> None:
    with tf.Session(graph=frozen_graph(network)) as session:
        ends = {name: session.graph.get_tensor_by_name(f"{name}:0") for name in (INPUT, *OUTPUTS)}
        tf.saved_model.simple_save(session, str(path), {INPUT: ends.pop(INPUT)}, ends)


def write_litert(network: capsnet.Network, path: Path) -> None:
    source = path.with_name("savedmodel for conversion")  # it gives the ends their names
    write_savedmodel(network, source)
    with muted_stderr():
        path.write_bytes(tf.compat.v2.lite.TFLiteConverter.from_saved_model(str(source)).convert())


def write_onnx(network: capsnet.Network, path: Path) -> None:
    import tf2onnx

    ends = {f"{name}:0": name for name in (INPUT, *OUTPUTS)}
    with muted_stderr():
        model, _ = tf2onnx.convert.from_graph_def(
            frozen_graph(network).as_graph_def(),
            input_names=[*ends][:1],
            output_names=[*ends][1:],
            tensors_to_rename=ends,
            opset=17,
        )
    path.write_bytes(model.SerializeToString())


def write_weights(network: capsnet.Network, path: Path) -> None:
    """A checkpoint without the optimiser. With no latest state, train never writes to it."""
    run = network.run
    # The paths of this machine mean nothing on another.
    data = run.data if run.data in DOWNLOADS else Path(run.data).name
    step = state_step(run.best)
    shared = replace(run, data=data, init_from=None)
    shared.step = run.step if step is None else step
    save_weights(network.session, path, shared)


WRITERS = {
    "savedmodel": write_savedmodel,
    "litert": write_litert,
    "onnx": write_onnx,
    "weights": write_weights,
}


def run(options: argparse.Namespace) -> None:
    if options.format == "onnx":
        extras.require("onnx")
    output = options.output or Path(DEFAULT_PATHS[options.format])
    is_folder = options.format in ("savedmodel", "weights")
    names = output / "classes.json" if is_folder else Path(f"{output}.classes.json")
    for path in filter(Path.exists, (output, names)):
        raise CapsNetError(f"{path} exists; remove it, or choose another --output")
    tf.logging.set_verbosity(tf.logging.ERROR)  # freezing a graph is deprecated, loudly
    # Plain convolutions, which every runtime optimises, and no tiles.
    with (
        capsnet.restore(options.checkpoint, routing=capsnet.route_without_predictions) as network,
        tempfile.TemporaryDirectory() as scratch,
    ):
        WRITERS[options.format](network, Path(scratch, "model"))
        output.parent.mkdir(parents=True, exist_ok=True)
        shutil.move(Path(scratch, "model"), output)
    names.write_text(json.dumps(network.run.class_names, ensure_ascii=False), encoding="utf-8")
    print(f"Wrote {output} and {names}")
