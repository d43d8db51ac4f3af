"""What earlier commits released: their stored runs, and all that the docs show."""

import ast
import hashlib
import importlib
import inspect
import json
import re
import tarfile

import numpy as np
import pytest
from helpers import PAGES, ROOT, run_file

import capsnet
from capsnet import tf
from capsnet_support.attaching.parts import Parts
from capsnet_support.data.dataset import Split
from capsnet_support.settings import PRESETS
from capsnet_tools.compare.baseline import baseline_parts

pytestmark = pytest.mark.usefixtures("full_size")
FOLDER = ROOT / "tests" / "released"
SURFACE = json.loads((FOLDER / "surface.json").read_text())
EVERY_AUGMENTATION = {"shift": 3, "warp": 2.0, "elastic": 1.5, "flip": True, "erase": 0.5}


def test_every_name_that_the_docs_show_is_there():
    text = "".join(page.read_text("utf-8") for page in PAGES if page.name != "changelog.md")
    shown = set(re.findall(r"(?<![/.\w])capsnet\.(?!py\b|onnx|tflite|mxnet)([a-zA-Z]\w*)", text))
    assert {"fit", "restore", "keep"} <= shown
    shown |= {"input_images", "input_labels", "accuracy", "training_flag", "safe_norm", "conv2d"}
    assert [name for name in shown if not hasattr(capsnet, name)] == []


SIGNATURES = {  # as the docs and the notebook call them
    capsnet: [
        "restore(checkpoint, *, fast, batch_size, parts, primary_capsules, squash, routing, loss)",
        "fit(data, settings, *, checkpoint, devices, cluster)",
        "build_graph(settings, image_shape, classes, *, fast, parts)",
        "forward_pass(X, settings, classes)",
        "losses(forward, y, settings)",
        "training_step(loss, learning_rate, settings)",
        "primary_capsules(X, settings, fast, is_training, *, squash)",
        "capsule_layer(inputs, capsules, dims, name, routing, rounds)",
        "route_without_predictions(caps1_output, W, rounds, *, squash)",
        "with_settings(settings)",
        "training_batch(train, settings, step)",
        "load_data(source)",
        "variable(name, shape, initializer)",
        "keep(tensor)",
        "training_flag()",
        "input_images(image_shape)",
        "input_labels()",
        "accuracy(y, y_pred)",
        "Predictions(caps1_output, W)",
        "softmax_over_classes(raw_weights)",
        "conv2d(inputs, name, filters, kernel_size, strides, padding, activation)",
        "squash(s, axis)",
        "convolutions(X)",
        "maps_to_capsules(conv2)",
        "prediction_matrices(caps1_output, classes)",
        "predict_capsules(caps1_output, W)",
        "route(caps2_predicted, rounds)",
        "classify(caps2_output)",
        "margin_loss(caps2_output, y)",
        "mask_capsules(caps2_output, y, y_pred)",
        "decode(decoder_input, n_output)",
        "total_loss(X, decoded, margin)",
        "train(data, checkpoint, epochs)",
        "evaluate(data, checkpoint)",
        "main(arguments)",
    ],
    capsnet.Network: ["predict(self, images)", "fetch(self, name, images, labels)"],
    capsnet.Predictions: [
        "total(self)",
        "weighted_sum(self, couplings)",
        "agreement(self, capsules)",
    ],
    "capsnet_tools.bench": ["compare(entrants, data, settings, *, output)"],
    "capsnet_tools.routing_measures": ["measure_routing(network, images, labels)"],
    "capsnet_tools.routing_trace": ["trace_image(network, image)"],
    "capsnet_support.checkpoint.read": [
        "read_checkpoint(checkpoint)",
        "assign(session, variables, weights)",
    ],
    "capsnet_support.model.sizes": ["describe_shape(name, tensor)"],
}


@pytest.mark.parametrize(("owner", "call"), [(k, c) for k in SIGNATURES for c in SIGNATURES[k]])
def test_every_documented_call_binds_by_place_and_by_name(owner, call):
    documented = ast.parse(f"def {call}: pass").body[0]
    owner = importlib.import_module(owner) if isinstance(owner, str) else owner
    signature = inspect.signature(getattr(owner, documented.name))
    places = [each.arg for each in documented.args.args]
    keywords = {each.arg: each.arg for each in documented.args.kwonlyargs}
    bound = signature.bind(*places, **keywords).arguments  # which raises if it needs any other
    assert bound == {name: name for name in (*places, *keywords)}


def test_fit_takes_its_other_documented_arguments(tiny, tmp_path):
    (shown,) = re.findall(
        r"`fit\(data, settings, \*, (.*?)\)`", (ROOT / "docs/python.md").read_text("utf-8")
    )
    given = dict.fromkeys(shown.split(", ")) | {"checkpoint": tmp_path, "devices": 1}
    assert len(given) == 10
    with pytest.raises(capsnet.CapsNetError, match="past the limit of 0 GB"):
        capsnet.fit(tiny, "article", **given | {"memory_limit": 0})


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_every_flag_is_there(command, cli, tool):
    printed = (cli if command in ("train", "eval", "shapes") else tool)(command, "--help").out
    assert set(SURFACE["flags"][command]) <= set(re.findall(r"--[a-z0-9-]+", printed))


@pytest.mark.parametrize("graph", SURFACE["tensors"])
def test_every_tensor_keeps_its_name_type_shape_and_order(graph):
    preset, kind = graph.split()
    with tf.Graph().as_default():
        tensors = capsnet.build_graph(PRESETS[preset], fast=kind == "fast")
    released = SURFACE["tensors"][graph]
    found = [
        (name, "op" if name == "training_op" else f"{each.name} {each.dtype.name} {each.shape}")
        for name, each in tensors.items()
        if name in released
    ]
    assert found == list(released.items())


@pytest.mark.parametrize("preset", SURFACE["presets"])
def test_every_preset_keeps_its_recipe(preset):
    assert PRESETS[preset] == capsnet.Settings(**SURFACE["presets"][preset])


def test_a_seed_gives_the_same_first_weights():
    with tf.Graph().as_default(), tf.Session() as session:
        capsnet.build_graph(fast=True, optimiser=False)
        session.run(tf.global_variables_initializer())
        for each in tf.trainable_variables():
            expected = SURFACE["first_weights"][each.op.name]
            assert session.run(each).ravel()[:3] == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("preset", SURFACE["batches"])
def test_every_preset_draws_the_same_batches(preset, digits):
    """Six steps across two epochs. Rounding hides the last bits of another machine's cosine."""
    settings = PRESETS.get(preset) or capsnet.Settings(**EVERY_AUGMENTATION)
    train = Split(digits["x_train"][::16, :, 2:, None], digits["y_train"][::16])
    digest = hashlib.sha256()
    for step in range(6):
        images, labels = capsnet.training_batch(train, settings, step)
        digest.update(np.rint(images * 255).astype("u1").tobytes() + labels.astype("u1").tobytes())
    assert digest.hexdigest() == SURFACE["batches"][preset]


OPTIONS = {
    "format_4": {"parts": FOLDER / "format_4_parts.py"},
    "format_5": {"parts": FOLDER / "format_4_parts.py"},
    "format_4_baseline": baseline_parts(Parts(), PRESETS["tuned"]).given(),
}
EDITS = {  # of the stored runs that are named so
    "filters=256": "filters=8",
    "maps = 32": "maps = 2",
    "n_hidden1 = 512": "n_hidden1 = 8",
    "n_hidden2 = 1024": "n_hidden2 = 8",
    "caps2_n_dims = 16": "caps2_n_dims = 5",
    "init_sigma = 0.01": "init_sigma = 1.0",
    "m_minus = 0.1": "m_minus = 0.2",
    "squared_norm / (1 + squared_norm)": "1 - tf.exp(-tf.sqrt(squared_norm + 1e-7))",
    "tf.add(raw_weights, agreement": "tf.add(raw_weights, 3 * agreement",
    "AdamOptimizer(learning_rate)": "AdamOptimizer(learning_rate, 0.8)",
    "return conv2\n": 'return conv2d(conv2, "conv3", 16, 3, padding="same")\n',
}


def unpack(name, folder):
    with tarfile.open(FOLDER / name) as archive:
        for member in archive:
            (folder / member.name).write_bytes(archive.extractfile(member).read())


QUICK = ("format_1", "format_5", "format_6_edited", "format_7_edited")
STOPPED = [
    pytest.param(version, marks=() if version in QUICK else pytest.mark.slow)
    for version in SURFACE["resumed_histories"]
]


@pytest.mark.parametrize("version", STOPPED)
def test_a_stopped_run_resumes_in_mid_epoch_to_the_recorded_losses(
    version, digits, tmp_path, capfd, edit
):
    if version.endswith("_edited"):
        edit(EDITS, narrowed={})
    unpack(f"{version}_stopped.tar.xz", tmp_path)
    rows = np.add.outer([0, 400], np.arange(10)).ravel()
    if version == "format_2":
        rows = np.repeat(rows[::2], 2)
    x, y = digits["x_train"][rows, 5:22, 5:22], digits["y_train"][rows]
    unread = {"X_valid": x[:3], "y_valid": y[:3]} if version == "format_1" else {}
    if version == "format_3":
        unread = {"groups_train": np.arange(20) // 2}
    np.savez(tmp_path / "data.npz", x_train=x, y_train=y, x_test=x, y_test=y, **unread)

    capsnet.fit(tmp_path / "data.npz", checkpoint=tmp_path, **OPTIONS.get(version, {}))
    assert "Resuming at step 6" in capfd.readouterr().out
    histories = run_file(tmp_path)["history"], SURFACE["resumed_histories"][version]
    for found, recorded in zip(*histories, strict=True):
        for key in recorded.keys() - {"seconds"}:
            assert found[key] == pytest.approx(recorded[key], rel=1e-3), key


def test_a_run_of_the_lone_script_opens_and_goes_on(digits, tmp_path, edit):
    unpack("lone_run.tar.xz", tmp_path)
    edit(EDITS, {"(28, 28, 1)": "(17, 17, 1)", "n_caps = 10": "n_caps = 2"}, narrowed={})
    rows = np.add.outer([0, 400], np.arange(10)).ravel()
    x, y = digits["x_train"][rows, 5:22, 5:22], digits["y_train"][rows]
    history = capsnet.fit((x, y), checkpoint=tmp_path, epochs=3).history
    assert [row["val_loss"] for row in history] == pytest.approx(SURFACE["lone_losses"], rel=1e-3)


@pytest.mark.slow
def test_a_run_of_format_6_is_held_to_its_optimiser_and_gains_the_rest(digits, tmp_path, edit):
    unpack("format_6_edited_stopped.tar.xz", tmp_path)
    rows = np.add.outer([0, 400], np.arange(10)).ravel()
    data = digits["x_train"][rows, 5:22, 5:22], digits["y_train"][rows]
    edit({old: new for old, new in EDITS.items() if "Adam" not in old}, narrowed={})
    with pytest.raises(capsnet.CapsNetError, match="optimiser"):
        capsnet.fit(data, checkpoint=tmp_path)
    edit(EDITS, narrowed={})
    capsnet.fit(data, checkpoint=tmp_path, max_steps=6)
    edit(EDITS, {"feed_dict = {net.X: X_batch": "feed_dict = {net.X: 1 - X_batch"}, narrowed={})
    with pytest.raises(capsnet.CapsNetError, match=r"feed of X.*copy_of_capsnet\.py"):
        capsnet.fit(data, checkpoint=tmp_path)
