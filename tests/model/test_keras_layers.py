"""The Keras layers and their export, against the script."""

import os
import re
import subprocess

import keras
import keras_checks
import numpy as np
import pytest
from helpers import ROOT, code_blocks, some_digits

import capsnet
from capsnet import tf
from capsnet_tools.keras_layers import ClassCapsules, Lengths, MarginLoss, PrimaryCapsules


def computed_by_the_script(digits, rounds):
    images, labels = some_digits(digits, 2, side=21, labels=range(5), colour=True)
    settings = capsnet.Settings(routing_rounds=rounds, caps2_dims=6, w_stddev=3.0)
    with tf.Graph().as_default(), tf.Session() as session:
        tensors = capsnet.build_graph(settings, (21, 21, 3), 5, optimiser=False)
        variables = {each.op.name: each for each in tf.global_variables()}
        fetches = {name: variables[name] for name in keras_checks.NAMES}
        gradients = tf.gradients(tensors["margin_loss"], list(fetches.values()))
        fetches |= {f"gradient of {n}": each for n, each in zip(fetches, gradients, strict=True)}
        for name in ("X", "y", "conv1", "caps1_output", "caps2_output", "y_proba", "margin_loss"):
            fetches[name] = tensors[name]
        session.run(tf.global_variables_initializer())
        found = session.run(fetches, {tensors["X"]: images / 255, tensors["y"]: labels})
    return {name: np.squeeze(value) for name, value in found.items()} | {"rounds": rounds}


@pytest.fixture
def folder(tool, digits, named_run, tmp_path):
    one, three = (computed_by_the_script(digits, rounds) for rounds in (1, 3))
    assert abs(one["y_proba"] - three["y_proba"]).max() > 0.1  # or the routing would go untested
    np.savez(tmp_path / "1 round.npz", **one)
    np.savez(tmp_path / "3 rounds.npz", **three)
    tool(
        "export", "--format=keras", "--checkpoint", named_run, "--output", tmp_path / "run.keras"
    ).ok()
    images = (np.load(named_run / "data.npz")["x_test"] / 255).astype("float32")
    with capsnet.restore(named_run) as network:
        found = network.fetch(["y_pred", "y_proba", "caps2_output"], images)
    outputs = dict(zip(["class", "lengths", "capsules"], map(np.squeeze, found), strict=True))
    np.savez(tmp_path / "run.npz", images=images, **outputs)
    return tmp_path


def test_on_tensorflow(folder):
    keras_checks.check(folder)


@pytest.mark.other_backend
def test_on_another_backend_without_tensorflow(folder):
    python, backend = os.environ["OTHER_PYTHON"], os.environ["OTHER_BACKEND"]
    command = [python, keras_checks.__file__, folder]
    subprocess.run(command, check=True, env=os.environ | {"KERAS_BACKEND": backend})


@pytest.mark.parametrize(("sparse", "shape"), [(True, (3, 3)), (False, (3,)), (False, (3, 1))])
def test_labels_of_the_other_form_are_refused(sparse, shape):
    with pytest.raises(ValueError, match=f"sparse={sparse}"):
        MarginLoss(sparse=sparse)(np.zeros(shape), np.zeros((3, 3)))


def test_under_xla_a_label_out_of_range_shows_in_the_loss_and_harms_no_weight():
    model = keras.Sequential([keras.Input((4, 2)), ClassCapsules(3), Lengths()])
    model.compile("sgd", MarginLoss(), jit_compile=True)
    before = model.get_weights()
    assert np.isnan(model.train_on_batch(np.ones((1, 4, 2)), np.array([3])))
    np.testing.assert_array_equal(model.get_weights(), before)


@pytest.mark.parametrize(
    ("shape", "layers", "words"),
    [
        ((None, None, 1), [PrimaryCapsules, ClassCapsules], "fixed sizes"),
        ((None, 8), [ClassCapsules], "pad the sequences"),
        ((50, 8), [PrimaryCapsules], r"Activation\(squash\)"),
        ((7, 7, 64), [ClassCapsules], "Make capsules with PrimaryCapsules"),
    ],
)
def test_an_input_that_cannot_work_is_told_what_to_do(shape, layers, words):
    with pytest.raises(ValueError, match=words):
        keras.Sequential([keras.Input(shape), *(layer() for layer in layers)])


def test_a_model_saved_by_an_earlier_release_gives_the_same_answers():
    model = keras.saving.load_model(ROOT / "tests" / "released" / "layers.keras")
    assert model.layers[1].stddev == 0.01
    recorded = [0.90759975, 0.94917065, 0.83324289]
    np.testing.assert_allclose(model(np.eye(6)[None, ..., None]), [recorded], rtol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("maps", "strides", "hidden", "policy"),
    [
        (2, 4, 0, "float32"),  # 32 capsules
        (32, 2, 0, "float32"),  # 1,568
        (66, 1, 0, "float32"),  # 12,936
        (4, 2, 1, "float32"),
        (4, 2, 2, "float32"),
        (32, 2, 2, "float32"),
        (2, 4, 1, "mixed_float16"),
    ],
)
def test_the_layers_learn_with_their_defaults(maps, strides, hidden, policy, three_digits):
    data = np.load(three_digits)
    keras.utils.set_random_seed(0)
    keras.config.set_dtype_policy(policy)
    try:
        stem = [keras.layers.Conv2D(8, 9, activation="relu"), PrimaryCapsules(maps, 8, 7, strides)]
        layers = [*stem, *(ClassCapsules(8, 8) for _ in range(hidden)), ClassCapsules(3, 8)]
        model = keras.Sequential([keras.Input((28, 28, 1)), *layers, Lengths()])
        model.compile("adam", MarginLoss())
    finally:
        keras.config.set_dtype_policy("float32")
    model.fit(data["x_train"][..., None] / 255, data["y_train"], batch_size=10, verbose=0)
    answers = model.predict(data["x_test"][..., None] / 255, verbose=0).argmax(axis=1)
    assert (answers == data["y_test"]).mean() > 0.85


@pytest.mark.slow
def test_the_pages_examples_learn(tmp_path, monkeypatch, capfd, full_size):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").symlink_to(ROOT / "data")
    keras.utils.set_random_seed(0)
    exec("".join(code_blocks("docs/keras.md", "python")[:3]), {})
    scores = re.findall(r"Test accuracy: (.*)%", capfd.readouterr().out)
    assert len(scores) == 3 and min(map(float, scores)) > 80 and float(scores[0]) > 90


@pytest.mark.slow
def test_what_the_layers_cannot_hold_is_not_exported(tool, tiny, tmp_path, monkeypatch):
    def export(run, name):
        return tool("export", "--format=keras", "--checkpoint", run, "--output", tmp_path / name)

    def halved(conv2, original=capsnet.maps_to_capsules):
        return original(conv2 / 2)

    monkeypatch.setattr(capsnet, "maps_to_capsules", halved)
    for run, changes in (("edited", {"seed": 28}), ("em", {"routing": "em", "seed": 28})):
        capsnet.fit(tiny, "tuned", checkpoint=tmp_path / run, max_steps=0, fast=True, **changes)
    export(tmp_path / "edited", "out.keras").refused("edited steps", "--format onnx")
    export(tmp_path / "em", "out.keras").refused("the article's layers and routing")
    export(tmp_path / "em", "out.h5").refused("end in .keras")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["edited", "em"]
