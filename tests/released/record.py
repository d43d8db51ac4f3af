"""Describe a release's surface, and write the files that test_released.py holds later ones to.

The files here come from commit cbd47b2 and never change. With that commit checked out in FOLDER:

    PYTHONPATH=FOLDER python tests/released/record.py OUTPUT_FOLDER
"""

import contextlib
import dataclasses
import hashlib
import inspect
import io
import json
import re
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

import capsnet
from capsnet import tf
from capsnet_tools.__main__ import main as tools_main

DIGITS = Path(__file__).parent.parent.parent / "data" / "mnist_5k.npz"
COMMANDS = ["train", "eval", "shapes", "predict", "prepare", "report", "export", "benchmark"]
PRESETS = ["article", "paper", "tuned"]
EVERY_DISTORTION = {"shift": 3, "warp": 2.0, "elastic": 1.5, "flip": True, "erase": 0.5}


def parameters(function):
    """Each parameter as [name, kind, whether it has a default]."""
    found = inspect.signature(function).parameters.values()
    return [[each.name, each.kind.name, each.default is not each.empty] for each in found]


def calls():
    found = {}
    for name, value in vars(capsnet).items():
        if getattr(value, "__module__", None) != "capsnet" or not callable(value):
            continue
        if not (inspect.isclass(value) and issubclass(value, BaseException)):
            found[name] = parameters(value)
        for member, method in vars(value).items() if inspect.isclass(value) else ():
            if inspect.isfunction(method) and not member.startswith("_"):
                found[f"{name}.{member}"] = parameters(method)
    return found


def flags(command):
    main = capsnet.main if command in COMMANDS[:3] else tools_main
    with contextlib.redirect_stdout(io.StringIO()) as text, contextlib.suppress(SystemExit):
        main([command, "--help"])
    usage = text.getvalue().split("\n\n")[0]
    return sorted(set(re.findall(r"--[a-z0-9-]+", usage)))


def tensors(preset, fast):
    with tf.Graph().as_default():
        named = capsnet.build_graph(capsnet.PRESETS[preset], fast=fast)
    return {
        name: "op" if name == "training_op" else f"{each.name} {each.dtype.name} {each.shape}"
        for name, each in named.items()
    }


def batches_hash(preset):
    """Of six steps across two epochs. Rounding hides the last bits of another machine's cosine."""
    settings = capsnet.PRESETS.get(preset) or capsnet.Settings(**EVERY_DISTORTION)
    with np.load(DIGITS) as digits:
        train = capsnet.Split(digits["x_train"][::16, :, 2:, None], digits["y_train"][::16])
    digest = hashlib.sha256()
    for step in range(6):
        images, labels = capsnet.training_batch(train, settings, step)
        digest.update(np.rint(images * 255).astype("u1").tobytes() + labels.astype("u1").tobytes())
    return digest.hexdigest()


def write_stopped_runs_data(path):
    with np.load(DIGITS) as digits:
        rows = np.add.outer([0, 400], np.arange(10)).ravel()
        x, y = digits["x_train"][rows, 5:22, 5:22], digits["y_train"][rows]
    np.savez(path, x_train=x, y_train=y, x_test=x, y_test=y)


def record_stopped_run(output):
    """Stop a real run in its second epoch. All but a few units are dead, so it packs small."""
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        write_stopped_runs_data("data.npz")
        train = ["train", "--checkpoint=run", "--data=data.npz", "--preset=tuned", "--epochs=3"]
        train += ["--batch-size=5", "--learning-rate=0.01", "--w-stddev=1"]
        capsnet.main([*train, "--max-steps=0"])
        with capsnet.restore("run") as network, network.session.graph.as_default():
            session = network.session
            session.run(tf.global_variables_initializer())
            for each in tf.trainable_variables():
                value, name = session.run(each), each.op.name
                if name == "W":
                    value[:, 1:] = 0
                elif name.endswith("kernel"):
                    value *= 1 if name.startswith("conv1") else 10
                    value[..., 8:, :] = 0
                    if not name.startswith("decoder_output"):
                        value[..., 8:] = 0
                session.run(each.assign(value))
            tf.train.Saver().save(session, "run/latest-0", write_meta_graph=False)
        capsnet.main([*train, "--max-steps=6"])
        run = json.loads(Path("run/run.json").read_text())
        Path("run/run.json").write_text(json.dumps(run | {"data": "data.npz"}, indent=1))
        with tarfile.open(output / "format_1_stopped.tar.xz", "w:xz") as archive:
            for pattern in ("run.json", "history.csv", "best-*", "latest-*"):
                for path in Path("run").glob(pattern):
                    member = tarfile.TarInfo(path.name)
                    member.size = path.stat().st_size
                    archive.addfile(member, io.BytesIO(path.read_bytes()))
        capsnet.main(train)
        return json.loads(Path("run/run.json").read_text())["history"]


def record(output):
    surface = {
        "names": [name for name in vars(capsnet) if not name.startswith("_")],
        "calls": calls(),
        "flags": {command: flags(command) for command in COMMANDS},
        "presets": {name: dataclasses.asdict(capsnet.PRESETS[name]) for name in PRESETS},
        "tensors": {
            f"{preset} {graph}": tensors(preset, graph == "fast")
            for preset in PRESETS[:2]
            for graph in ("plain", "fast")
        },
        "batches": {preset: batches_hash(preset) for preset in [*PRESETS, "every distortion"]},
        "resumed_history": record_stopped_run(output),
    }
    lines = [f" {json.dumps(key)}: {json.dumps(value)}" for key, value in surface.items()]
    (output / "surface.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record(Path(sys.argv[1]).resolve())
