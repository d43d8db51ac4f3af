from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
import reference
from helpers import article_images, article_weights, start_session
from hypothesis import example, given, settings
from hypothesis import strategies as st

import capsnet
from capsnet import tf
from capsnet_support.model import layers, winograd
from capsnet_support.model.layers import plain_ops
from capsnet_tools.commands.check import relative_error

sides = st.integers(17, 36)
OUTPUTS = [
    "y_proba",
    "caps2_output",
    "decoder_output",
    "margin_loss",
    "reconstruction_loss",
    "loss",
]


def outputs_and_gradients(chosen, images, classes, fast=False, in_train=False):
    with tf.Graph().as_default(), tf.Session() as session:
        t = capsnet.build_graph(
            chosen, images.shape[1:], classes, fast=fast, optimiser=False, tiles_untouched=in_train
        )
        fetches = {name: t[name] for name in OUTPUTS}
        variables = tf.trainable_variables()
        fetches |= zip([v.name for v in variables], tf.gradients(t["loss"], variables), strict=True)
        session.run(tf.variables_initializer(variables))
        # Keep each ReLU firmly on or off: at its kink, rounding decides the gradient.
        for bias, size in ((variables[1], 0.5), (variables[3], 3.0)):
            session.run(bias.assign(np.resize([size, -size, size], bias.shape[0])))
        labels = np.arange(len(images)) % classes
        return session.run(fetches, {t["X"]: images, t["y"]: labels, t["mask_with_labels"]: True})


@settings(max_examples=2)
@example(shape=(2, 29, 20, 3), classes=3, rounds=3, preset="paper", method="winograd")
@example(shape=(3, 22, 19, 1), classes=2, rounds=2, preset="article", method="unfolding")
@given(
    shape=st.tuples(st.integers(1, 4), sides, sides, st.integers(1, 3)),
    classes=st.integers(2, 12),
    rounds=st.integers(1, 4),
    preset=st.sampled_from(["article", "paper", "tuned"]),
    method=st.sampled_from(["winograd", "winograd", "unfolding", "direct"]),
)
def test_both_graphs_give_the_listings_outputs_and_gradients(
    shape, classes, rounds, preset, method
):
    # W is large enough for the agreement to move the couplings. Much larger, and every length is
    # 0.9999, where squash's gradient is mostly rounding on either graph.
    chosen = replace(capsnet.PRESETS[preset], routing_rounds=rounds, w_stddev=0.1)
    images = np.random.RandomState(0).rand(*shape).astype("float32")
    with plain_ops():
        expected = outputs_and_gradients(chosen, images, classes)
    first = "patches" if method == "winograd" else "direct"
    for fast, in_train in ((False, False), (False, True), (True, True)):
        with mock.patch.object(layers, "convolution_method", side_effect=[first, method]):
            found = outputs_and_gradients(chosen, images, classes, fast, in_train)
        for name, value in expected.items():
            assert found[name].shape == value.shape
            assert relative_error(found[name], value) < 1e-4, name


@settings(max_examples=10)
@example(shape=(1, 17, 17, 1))
@example(shape=(1, 64, 19, 2))
@given(shape=st.tuples(st.integers(1, 3), sides, sides, st.integers(1, 4)))
def test_winograd_matches_a_float64_convolution(shape):
    rng = np.random.RandomState(1)
    sizes = [shape, (9, 9, shape[3], 256), (256,), (9, 9, 256, 256), (256,)]
    arrays = [rng.standard_normal(size).astype("float32") for size in sizes]
    expected = reference.convolve(reference.convolve(*arrays[:3], 1).clip(0), *arrays[3:], 2)
    with tf.Graph().as_default(), tf.Session() as session:
        inputs = [tf.placeholder(tf.float32, size) for size in sizes]
        conv1 = tf.transpose(tf.nn.relu(winograd.convolve_patches(*inputs[:3])), [2, 0, 1, 3])
        conv2 = winograd.convolve(conv1, inputs[3]) + inputs[4]
        found = session.run(conv2, dict(zip(inputs, arrays, strict=True)))
    assert found.shape == expected.shape
    assert relative_error(found, expected) < 1e-5


@pytest.mark.parametrize(
    ("side", "batch_size", "gpus", "convolutions"),
    [(28, 50, [], 0), (28, 1, [], 1), (17, 500, [], 2), (28, 50, ["0"], 2), (28, 1, ["0"], 2)],
)
def test_conv2d_is_used_where_no_matmul_pays(side, batch_size, gpus, convolutions):
    with (
        tf.Graph().as_default() as graph,
        mock.patch.object(tf.config, "get_visible_devices", return_value=gpus),
    ):
        capsnet.build_graph(
            capsnet.Settings(batch_size=batch_size), (side, side, 1), optimiser=False
        )
    assert sum(op.type == "Conv2D" for op in graph.get_operations()) == convolutions


def test_the_fast_graph_stops_growing_with_the_classes():
    def ops(classes):
        with tf.Graph().as_default() as graph:
            capsnet.build_graph(
                image_shape=(17, 17, 1), classes=classes, fast=True, optimiser=False
            )
        return len(graph.get_operations())

    assert ops(2000) == ops(200) <= ops(10)


def test_many_classes_route_as_the_paper_does():
    rng = np.random.RandomState(0)
    u, W = rng.randn(2, 9, 8).astype("float32"), rng.randn(1, 9, 23, 4, 8).astype("float32")
    with tf.Graph().as_default(), tf.Session() as session:
        found = session.run(capsnet.route_without_predictions(tf.constant(u), tf.constant(W), 3))
    np.testing.assert_allclose(
        found.squeeze(), [reference.route(each, W, 3) for each in u], atol=1e-4
    )


@pytest.mark.slow
def test_each_graph_goes_on_from_the_others_checkpoint(cli, digits, tmp_path):
    np.savez(tmp_path / "few.npz", **{key: value[::40] for key, value in digits.items()})
    flags = ["--data", tmp_path / "few.npz", "--batch-size", 10, "--w-stddev", 0.1]
    cli("train", *flags, "--checkpoint", tmp_path / "one", "--max-steps", 3).ok()
    for step, graph in enumerate([[], ["--fast"], []], 1):
        cli("train", *flags, "--checkpoint", tmp_path / "both", "--max-steps", step, *graph).ok()
    expected = cli("eval", "--checkpoint", tmp_path / "one", "--json").json()
    for graph in ([], ["--fast"]):
        found = cli("eval", "--checkpoint", tmp_path / "both", "--json", *graph).json()
        assert found["loss"] == pytest.approx(expected["loss"], rel=1e-3)
        assert found["accuracy"] == expected["accuracy"]


def test_conv1_can_be_fetched_and_fed_on_either_side_of_winograd(digits, full_size):
    weights, images = article_weights(), article_images(digits)[:2]
    conv1 = reference.convolve(images, weights["conv1/kernel"], weights["conv1/bias"], 1).clip(0)
    conv2 = reference.convolve(conv1[::-1], weights["conv2/kernel"], weights["conv2/bias"], 2)
    with tf.Graph().as_default():
        t = capsnet.build_graph(optimiser=False)
        session = start_session(weights)
        assert tf.gradients(t["margin_loss"], t["conv1"])[0] is not None
    np.testing.assert_allclose(session.run(t["conv1"], {t["X"]: images}), conv1, atol=1e-5)
    found = session.run(t["conv2"], {t["X"]: images, t["conv1"]: conv1[::-1]})
    assert relative_error(found, conv2.clip(0)) < 1e-5
