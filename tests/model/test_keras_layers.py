"""The Keras layers and their export, against the script."""

import os
import subprocess

import keras_checks
import numpy as np
import pytest
from helpers import some_digits

import capsnet
from capsnet import tf
from capsnet_tools.keras_layers import MarginLoss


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
