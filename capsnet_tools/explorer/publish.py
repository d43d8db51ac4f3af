"""Write the page as a static site, in which the browser runs the script's graph as ONNX models."""

import copy
import json
import math
import shutil
import subprocess
import tarfile
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnxruntime

from capsnet_support.arrays import Array, random_state
from capsnet_support.checkpoint.write import why_unwritten
from capsnet_support.files import with_retries
from capsnet_support.messages import CapsNetError
from capsnet_support.tf1 import Tensors, tf
from capsnet_tools.explorer.model import Explored
from capsnet_tools.explorer.stages import Stage, fixed_tensors
from capsnet_tools.explorer.tensor_records import Json
from capsnet_tools.exporting.freezing import frozen_definition
from capsnet_tools.exporting.onnx_model import as_onnx, check_against_session

RUNTIME = "onnxruntime-web@1.31.1"
RUNTIME_FILES = {  # many servers do not know .mjs for JavaScript, and a browser then refuses it
    "ort.wasm.min.mjs": "ort.js",
    "ort-wasm-simd-threaded.mjs": "ort-wasm.js",
    "ort-wasm-simd-threaded.wasm": "ort.wasm",
}
LICENCES = ("LICENSE", "ThirdPartyNotices.txt")  # the Python package has them, and npm's does not
WEIGHTS_FILE = "weights.bin"
PART_BYTES = 20_000_000  # GitHub's upload page takes files of up to 25 MB
PAGE = Path(__file__).with_name("static")


def find_npm() -> str:
    if not (npm := shutil.which("npm")):
        raise CapsNetError(f"--publish gets {RUNTIME} with npm, which is missing; install Node.js")
    return npm


def write_runtime(folder: Path) -> None:
    folder.mkdir()
    with tempfile.TemporaryDirectory() as scratch:
        command = [find_npm(), "pack", RUNTIME, "--prefer-offline", "--silent"]
        if subprocess.run(command, cwd=scratch, capture_output=True).returncode:
            raise CapsNetError(f"npm could not get {RUNTIME}; to see why, run: npm view {RUNTIME}")
        with tarfile.open(next(Path(scratch).glob("*.tgz")), "r|gz") as package:
            for member in package:
                name = RUNTIME_FILES.get(member.name.removeprefix("package/dist/"))
                if name and (content := package.extractfile(member)):
                    (folder / name).write_bytes(content.read())
    for name in LICENCES:
        shutil.copyfile(Path(onnxruntime.__file__).with_name(name), folder / name)


def write_weights(weights: dict[str, Array], path: Path) -> dict[str, int]:
    """End to end as float32, once for all the models and the page. Returns where each begins."""
    offsets = {}
    with path.open("wb") as file:
        for name, values in weights.items():
            offsets[name] = file.tell()
            file.write(values.astype("<f4").tobytes())
    return offsets


def split_into_parts(path: Path) -> None:
    """The page joins them again, in the order of their names."""
    with path.open("rb") as whole:
        for number in range(math.ceil(path.stat().st_size / PART_BYTES)):
            path.with_stem(f"{path.stem}-{number:03}").write_bytes(whole.read(PART_BYTES))
    path.unlink()


def cut_at(definition: tf.GraphDef, inputs: Tensors) -> None:
    """Put a placeholder for one image in place of each input."""
    by_node = {tensor.op.name: tensor for tensor in inputs.values()}
    for node in definition.node:
        if node.name in by_node:
            tensor, name = by_node[node.name], node.name
            shape = tf.TensorShape([size or 1 for size in tensor.shape])
            node.Clear()
            node.name, node.op = name, "Placeholder"
            node.attr["dtype"].type = tensor.dtype.base_dtype.as_datatype_enum
            node.attr["shape"].shape.CopyFrom(shape.as_proto())


def stage_as_onnx(stage: Stage, frozen: tf.GraphDef, fixed: Tensors) -> Any:
    """Its weights are inputs, which keeps tf2onnx from making rearranged copies of them."""
    definition, inputs = copy.deepcopy(frozen), stage.inputs | fixed
    cut_at(definition, inputs)
    ends = [tensor.op.name for tensor in stage.outputs.values()]
    definition = tf.graph_util.extract_sub_graph(definition, ends)
    nodes = {node.name for node in definition.node}
    return as_onnx(
        definition,
        {name: f"{each.op.name}:0" for name, each in inputs.items() if each.op.name in nodes},
        {name: each.name for name, each in stage.outputs.items()},
    )


def refer_to_weights(model: Any, weights: dict[str, Array], offsets: dict[str, int]) -> None:
    """Turn the inputs that are weights into constants that lie in WEIGHTS_FILE."""
    for each in [each for each in model.graph.input if each.name in weights]:
        values = weights[each.name]
        constant = model.graph.initializer.add(name=each.name, dims=values.shape)
        constant.data_type = onnx.TensorProto.FLOAT
        constant.data_location = onnx.TensorProto.EXTERNAL
        place = {"location": WEIGHTS_FILE, "offset": offsets[each.name], "length": 4 * values.size}
        for key, value in place.items():
            constant.external_data.add(key=key, value=str(value))
        model.graph.input.remove(each)


def random_inputs(stage: Stage) -> dict[str, Array]:
    inputs, rng = stage.blank_inputs(), random_state("publish")
    for each in inputs.values():
        if each.dtype == np.float32:
            each[...] = rng.uniform(0, 0.25, each.shape)
    return inputs


def write_models(model: Explored, folder: Path) -> dict[str, int]:
    folder.mkdir()
    offsets = write_weights(model.weights, folder / WEIGHTS_FILE)
    fixed = {  # a part's variable of another type stays in its model
        name: tensor
        for name, tensor in fixed_tensors(model.network).items()
        if model.weights[name].dtype == np.float32
    }
    outputs = [tensor for stage in model.stages.values() for tensor in stage.outputs.values()]
    frozen = frozen_definition(model.network.session, outputs)
    for name, stage in model.stages.items():
        converted, path = stage_as_onnx(stage, frozen, fixed), folder / f"{name}.onnx"
        refer_to_weights(converted, model.weights, offsets)
        path.write_bytes(converted.SerializeToString())
        inputs = random_inputs(stage)
        check_against_session(path, inputs, stage.run(model.network.session, inputs))
    split_into_parts(folder / WEIGHTS_FILE)
    return offsets


def publish(model: Explored, description: Json, folder: Path) -> None:
    tf.logging.set_verbosity(tf.logging.ERROR)  # freezing a graph is deprecated, loudly
    try:
        folder.parent.mkdir(parents=True, exist_ok=True)
        # All is written beside the folder and then renamed, so that a failure leaves nothing.
        with tempfile.TemporaryDirectory(prefix=".publish-", dir=folder.parent) as scratch:
            site = Path(scratch, "site").absolute()
            shutil.copytree(PAGE, site, copy_function=shutil.copyfile)
            write_runtime(site / "runtime")
            offsets = write_models(model, site / "model")
            large = [site / "runtime" / "ort.wasm", *sorted((site / "model").iterdir())]
            sizes = {path.relative_to(site).as_posix(): path.stat().st_size for path in large}
            description = description | {"backend": "onnx", "offsets": offsets, "files": sizes}
            (site / "network.json").write_text(json.dumps(description), "utf-8")
            with_retries(site.rename, folder)
    except OSError as error:
        raise CapsNetError(f"cannot write {folder} ({why_unwritten(error)})") from error
