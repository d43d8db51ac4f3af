"""The published routings, an activation, the size of a class capsule, and a further layer."""

import numpy as np
import published_routings
import pytest
import reference
from helpers import TINY_FLAGS, run_file, saved_arrays
from hypothesis import given, settings
from hypothesis import strategies as st
from runtimes import RUNTIMES

import capsnet
from capsnet import CapsNetError, tf
from capsnet_support.attaching.parts import Parts
from capsnet_support.attaching.source import NamedTensors
from capsnet_support.model.routings import as_class_capsules
from capsnet_support.settings import ROUTING_NAMES

PUBLISHED = ROUTING_NAMES[1:]


def routed(routing, u, W, rounds, rng=None):
    """The named tensors, the gradients, and the routing's variables, which `rng` draws anew."""
    with tf.Graph().as_default(), tf.Session() as session:
        inputs = tf.placeholder(tf.float32, [None, *u.shape[1:]])
        matrices = tf.constant(W[None], tf.float32)
        with capsnet.SCRIPT.building(capsnet.ARTICLE) as named_tensors:
            script = capsnet.SCRIPT.for_run(capsnet.ARTICLE, Parts(routing=routing), False, False)
            output = script.routing(inputs, matrices, rounds)
            tensors = named_tensors()
        session.run(tf.global_variables_initializer())
        for each in tf.global_variables() if rng else []:
            each.load(rng.normal(size=each.shape), session)
        variables = {each.op.name.split("/")[-1]: each for each in tf.global_variables()}
        gradients = tf.gradients(tf.reduce_sum(output**2 + output), [inputs, matrices])
        fetches = tensors | {"output": output[:, 0, :, :, 0]}, gradients, variables
        return session.run(fetches, {inputs: u})


@pytest.mark.parametrize("name", ROUTING_NAMES)
@settings(max_examples=4)
@given(st.integers(0, 999), st.integers(1, 3), st.integers(2, 5), st.integers(3, 6))
def test_a_routing_computes_what_its_source_says(name, seed, rounds, classes, dims):
    rng = np.random.RandomState(seed)
    u, W = reference.squash(rng.normal(size=(3, 40, 4))), rng.normal(0, 0.4, (40, classes, dims, 4))
    found, _, variables = routed(capsnet.ROUTINGS[name], u, W, rounds, rng)
    loops = getattr(published_routings, name.replace("-", "_"))
    for image in range(3):
        capsules, activation, couplings = loops(u[image], W, rounds, variables)
        expected = {"output": capsules, "couplings": couplings}
        if activation is not None:
            direction = capsules / np.linalg.norm(capsules, axis=1, keepdims=True)
            expected |= {"caps2_pose": capsules, "caps2_activation": activation}
            expected["output"] = direction * activation[:, None]
        for key, value in expected.items():
            if value is not None:
                np.testing.assert_allclose(found[key][image], value, atol=2e-4, err_msg=key)


@pytest.mark.parametrize("name", ROUTING_NAMES)
def test_a_blank_image_has_finite_capsules_and_gradients(name):
    W = np.random.RandomState(0).normal(0, 0.1, (30, 3, 4, 8))
    found, gradients, _ = routed(capsnet.ROUTINGS[name], np.zeros((2, 30, 8)), W, 3)
    assert all(np.isfinite(each).all() for each in (found["output"], *gradients))


@pytest.mark.parametrize("name", [*ROUTING_NAMES, "em-unscaled"])
def test_training_makes_the_losing_classes_short(name):
    rng, labels = np.random.RandomState(0), np.arange(20) % 5
    u = reference.squash((rng.normal(size=(5, 100, 8))[labels] + rng.normal(size=(20, 100, 8))) / 4)
    with tf.Graph().as_default(), tf.Session() as session:
        W = tf.Variable(rng.normal(0, 0.1, (1, 100, 5, 16, 8)), dtype=tf.float32)
        capsules = as_class_capsules(capsnet.ROUTINGS[name](tf.constant(u, tf.float32), W, 2), W)
        step = capsnet.training_step(capsnet.margin_loss(capsules, labels), 0.05)
        session.run(tf.global_variables_initializer())
        for _ in range(200):
            session.run(step)
        lengths = reference.length(session.run(capsules)[:, 0, :, :, 0])
    is_true = np.eye(5, dtype=bool)[labels]
    are_apart = lengths[~is_true].mean() < 0.2 and lengths[is_true].mean() > 0.6
    assert are_apart == (name != "em-unscaled"), (lengths[~is_true].mean(), lengths[is_true].mean())


@pytest.mark.parametrize("scale", [0, 1e-6, 1, 1e4])
def test_the_activation_is_the_length_whatever_the_pose(scale):
    def routing(u, W, rounds):
        return scale * capsnet.Predictions(u, W).total(), tf.constant([[0.05, 0.5, 0.95]])

    rng = np.random.RandomState(0)
    found, _, _ = routed(routing, rng.rand(1, 5, 8), rng.normal(size=(5, 3, 4, 8)), 1)
    np.testing.assert_allclose(np.linalg.norm(found["output"], axis=-1), [[0.05, 0.5, 0.95]], 1e-5)


@pytest.mark.parametrize(
    "wrong",
    [
        lambda v: None,
        lambda v: (v, v),
        lambda v: (v, v[..., 0], v[..., 0]),
        lambda v: v[..., :2],
        lambda v: (),
    ],
)
def test_a_routing_that_returns_something_else_is_told_what_to_return(wrong):
    def routing(u, W, rounds):
        return wrong(capsnet.Predictions(u, W).total())

    with pytest.raises(CapsNetError, match=r"must return \[B, 3, 4\]"):
        routed(routing, np.ones((1, 5, 8)), np.ones((5, 3, 4, 8)), 1)


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_routing_trains_and_exports_with_no_further_flag(
    name, cli, tool, tiny, tiny_arrays, tmp_path
):
    run = tmp_path / "run"
    flags = ["--data", tiny, "--checkpoint", run, "--routing", name, "--caps2-dims=5"]
    cli("train", *flags, *TINY_FLAGS, "--w-stddev=0.3").ok()
    first, last = run_file(run)["history"]
    assert last["train_loss"] < first["train_loss"]

    weights, images = saved_arrays(run, "best"), tiny_arrays["x_test"][..., None] / 255
    maps = reference.two_convolutions(weights, images, capsnet.Settings())
    variables = {key.split("/")[-1]: value for key, value in weights.items() if "routing/" in key}
    loops, expected = getattr(published_routings, name.replace("-", "_")), []
    for u in reference.squash(maps.reshape(9, -1, 8)):
        capsules, activation, _ = loops(u, weights["W"][0], 2, variables)
        expected.append(reference.length(capsules) if activation is None else activation)
    with capsnet.restore(run) as network:
        np.testing.assert_allclose(network.predict(images).lengths, expected, atol=1e-3)
    for form in ("onnx", "litert"):
        tool("export", "--format", form, "--checkpoint", run, "--output", tmp_path / form).ok()
        found = RUNTIMES[form](tmp_path / form, images.astype("float32"))
        np.testing.assert_allclose(found["lengths"], expected, atol=1e-3)
        assert found["capsules"].shape == (9, 3, 5)
    cli("train", "--checkpoint", run, "--routing=dynamic").refused(f"--routing {name}, not dynamic")


def test_class_capsules_of_another_size_are_the_papers_formulas(cli, tiny, tiny_arrays, tmp_path):
    cli("train", "--data", tiny, "--checkpoint", tmp_path, "--caps2-dims=3", *TINY_FLAGS).ok()
    images, labels = tiny_arrays["x_test"][..., None] / 255, tiny_arrays["y_test"]
    expected = reference.forward(saved_arrays(tmp_path, "best"), images, labels, capsnet.Settings())
    prefix = tmp_path / run_file(tmp_path)["best"]
    (tmp_path / "run.json").unlink()  # the size is told by W alone
    for fast in (False, True):
        with capsnet.restore(prefix, fast=fast) as network:
            found = network.fetch("caps2_output", images)[:, 0, :, :, 0]
        np.testing.assert_allclose(found, expected["caps2_output"], atol=1e-5)
    assert found.shape == (9, 3, 3)


def test_further_layers_have_their_own_variables_and_route_as_the_paper_does():
    u = reference.squash(np.random.RandomState(0).normal(0, 0.6, (2, 200, 8)))
    with tf.Graph().as_default(), tf.Session() as session:
        named_tensors = NamedTensors(capsnet.SCRIPT.source)
        first = capsnet.capsule_layer(tf.constant(u, tf.float32), 12, 10, "first", rounds=3)
        for name in ("second", "third"):
            capsnet.capsule_layer(first, 4, 6, name, capsnet.ROUTINGS["em"])
        session.run(tf.global_variables_initializer())
        tensors = named_tensors()
        found, weights = session.run([first, {v.op.name: v for v in tf.global_variables()}])
    assert [(name, each.shape) for name, each in tensors.items()] == [
        ("first", (2, 12, 10)),
        ("second", (2, 4, 6)),
        ("third", (2, 4, 6)),
    ]
    assert {"second/routing/threshold", "third/routing/threshold"} <= weights.keys()
    assert not np.allclose(weights["second/W"], weights["third/W"])
    expected = [reference.route(each, weights["first/W"], 3) for each in u]
    np.testing.assert_allclose(found, expected, atol=1e-4)
    assert 0.5 < reference.length(found).mean() < 0.9  # neither faded nor saturated


@pytest.mark.slow
@pytest.mark.parametrize("layers", [1, 2])
@pytest.mark.parametrize("preset", ["article", "paper", "deep"])
def test_further_layers_learn_on_each_stem(preset, layers, three_digits, tmp_path):
    def stacked(X, settings, fast, is_training):
        capsules = capsnet.primary_capsules(X, settings, fast, is_training)
        for number in range(layers):
            capsules = capsnet.capsule_layer(capsules, 16, 12, f"further{number}")
        return capsules

    options = {"epochs": 3, "batch_size": 20, "fast": True, "primary_capsules": stacked}
    run = capsnet.fit(three_digits, preset, checkpoint=tmp_path, **options)
    assert run.history[-1]["val_accuracy"] > 0.85


@pytest.mark.parametrize("name", ROUTING_NAMES)
def test_no_routing_starts_saturated_at_the_deep_presets_sizes(name):
    rng = np.random.RandomState(0)
    u = reference.squash((0.5 * rng.normal(size=(2, 400, 8))).clip(0))
    found, _, _ = routed(capsnet.ROUTINGS[name], u, rng.normal(0, 0.1, (400, 10, 16, 8)), 2)
    assert reference.length(found["output"]).mean() < 0.8
