"""The deep stem, its optimiser, and transfer to other classes."""

import narrow
import numpy as np
import pytest
import reference
from helpers import outcome, run_file, saved_arrays, some_digits
from hypothesis import example, given, settings
from hypothesis import strategies as st

import capsnet
from capsnet import tf
from capsnet_support.attaching.parts import Parts
from capsnet_support.devices.memory import Footprint
from capsnet_support.model import muon

DEEP = capsnet.PRESETS["deep"]


@pytest.fixture(scope="module")
def few(digits, tmp_path_factory):
    """15 each of the digits 0, 1 and 2."""
    path = tmp_path_factory.mktemp("few") / "few.npz"
    x, y = some_digits(digits, 15, labels=range(3))
    x_test, y_test = some_digits(digits, 20, labels=range(3), part="test")
    np.savez(path, x_train=x, y_train=y, x_test=x_test, y_test=y_test, class_names=list("abc"))
    return path


@pytest.fixture(scope="module")
@narrow.full_depth()
def deep_run(few, tmp_path_factory):
    folder = tmp_path_factory.mktemp("deep")
    capsnet.fit(few, "deep", checkpoint=folder, epochs=6)
    return folder


@pytest.mark.parametrize("fast", [False, True])
@pytest.mark.usefixtures("full_depth")
def test_training_and_scoring_compute_what_numpy_does(fast, deep_run, few):
    weights, batch = saved_arrays(deep_run, "best"), capsnet.load_data(few).test[:4]
    with capsnet.restore(deep_run, fast=fast) as network:
        t = network.tensors
        feed = {t["X"]: batch.images, t["y"]: batch.labels, t["mask_with_labels"]: True}
        for training in (False, True):
            expected = reference.forward(weights, batch.images, batch.labels, DEEP, training)
            fetches = {name: t[name] for name in expected}
            found = network.session.run(fetches, feed | {t["is_training"]: training})
            for name, value in expected.items():
                np.testing.assert_allclose(found[name].squeeze(), value, atol=2e-4, err_msg=name)
        alone = [network.predict(image).lengths[0] for image in batch.images]
        np.testing.assert_allclose(alone, network.predict(batch.images).lengths, atol=1e-5)


@pytest.mark.usefixtures("full_depth")
def test_fifteen_pictures_a_class_are_learned_in_a_short_run(cli, deep_run):
    assert cli("eval", "--checkpoint", deep_run, "--json").json()["accuracy"] > 0.85


@pytest.mark.slow
@pytest.mark.usefixtures("full_depth")
def test_the_first_step_sets_the_statistics_and_is_muons(few, tmp_path):
    settings = capsnet.Settings(stem="deep", w_stddev=0.1, learning_rate=0.002, weight_decay=0.5)
    capsnet.fit(few, settings, checkpoint=tmp_path, max_steps=0)
    before = saved_arrays(tmp_path, "latest")
    capsnet.fit(checkpoint=tmp_path, max_steps=1)
    after, images = saved_arrays(tmp_path, "latest"), capsnet.load_data(few).train.images
    maps = reference.convolve(images, before["stem1/kernel"], 0, 1)
    np.testing.assert_allclose(after["stem1/mean"], maps.mean(axis=(0, 1, 2)), atol=1e-5)
    np.testing.assert_allclose(after["stem1/variance"], maps.var(axis=(0, 1, 2)), rtol=1e-3)
    assert abs(after["stem1/kernel"] - before["stem1/kernel"]).max() == pytest.approx(0.002, 0.01)
    step = before["stem4/kernel"] * (1 - 0.03 * 0.5) - after["stem4/kernel"]
    singular_values = np.linalg.svd(step.reshape(-1, 96) / 0.03, compute_uv=False)
    assert singular_values == pytest.approx(np.ones(96), abs=0.35)
    assert (step * after["stem4/kernel/Muon"]).sum() > 0


def test_orthogonalising_keeps_the_singular_vectors():
    matrix = np.random.RandomState(0).randn(60, 12) * np.geomspace(1, 30, 12)
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    with tf.Graph().as_default(), tf.Session() as session:
        found = session.run(muon.orthogonalise(tf.constant(matrix, tf.float32)))
    values = left.T @ found @ right.T
    np.testing.assert_allclose(values, np.diag(np.diag(values)), atol=1e-4)
    assert np.diag(values) == pytest.approx(np.ones(12), abs=0.35)


@pytest.mark.usefixtures("full_depth")
def test_a_run_resumes_bit_for_bit_with_the_same_command(cli, few, deep_run, tmp_path):
    flags = ["train", "--preset=deep", "--data", few, "--checkpoint", tmp_path, "--epochs=6"]
    assert "--batch-size 8" in cli(*flags, "--max-steps=7").ok().out
    cli(*flags, "--batch-size=100").refused("--batch-size 8, not 100")
    cli(*flags).ok()
    assert outcome(tmp_path) == outcome(deep_run)


@pytest.mark.slow
@pytest.mark.usefixtures("full_depth")
def test_bfloat16_learns_and_is_scored_in_float32(cli, few, tmp_path):
    flags = ["--data", few, "--checkpoint", tmp_path, "--bfloat16"]
    cli("train", *flags).refused("--stem deep")
    run = capsnet.fit(few, "deep", checkpoint=tmp_path, epochs=5, bfloat16=True)
    assert run.history[-1]["train_loss"] < 0.5 * run.history[0]["train_loss"]
    with capsnet.restore(tmp_path) as network:
        assert network.tensors["stem1"].dtype == tf.float32


@settings(max_examples=4)
@example(rows=17, columns=17)
@example(rows=256, columns=17)
@example(rows=227, columns=227)
@example(rows=35, columns=130)
@given(rows=st.integers(17, 256), columns=st.integers(17, 256))
@pytest.mark.usefixtures("full_depth")
def test_every_size_ends_in_a_small_grid_and_a_small_drawing(rows, columns):
    with tf.Graph().as_default():
        t = capsnet.build_graph(DEEP, (rows, columns, 3), 2, fast=True, optimiser=False)
    _, down, across, _ = t["stem6"].shape
    assert 4 <= min(down, across) <= max(down, across) <= 13
    assert t["caps1_output"].shape[1] == down * across * 16 <= 1200
    while max(rows, columns) > 33:
        rows, columns = ((side + 1) // 2 if side > 33 else side for side in (rows, columns))
    assert t["X_flat"].shape[1] == rows * columns * 3


@pytest.mark.slow
@pytest.mark.usefixtures("full_depth")
def test_a_stem_that_keeps_a_larger_image_whole_opens_without_its_record(tmp_path):
    x, y = np.random.RandomState(0).randint(0, 256, (6, 36, 36)), np.arange(6) % 2
    run = capsnet.fit((x, y), "deep", checkpoint=tmp_path, stem_side=36, max_steps=0)
    (tmp_path / "run.json").unlink()
    with capsnet.restore(tmp_path / run.latest, fast=True) as network:
        assert network.fetch("stem6", x).shape == (6, 9, 9, 128)  # 36, 32, 30, 15, 13, 11, 9
        assert network.fetch("decoder_output", x).shape == (6, 36 * 36)


def test_a_large_task_is_admitted_in_smaller_batches_if_need_be(few, tmp_path):
    def footprint(*sizes):
        return Footprint.of(capsnet.SCRIPT, DEEP, sizes, Parts(), fast=True)

    assert footprint((227, 227, 3), 196).gigabytes(100) < 16
    x, y = np.random.RandomState(0).rand(400, 17, 17), np.arange(400) % 2
    limit = footprint((17, 17, 1), 2).gigabytes(20)
    run = capsnet.fit((x, y), "deep", checkpoint=tmp_path, max_steps=0, memory_limit=limit)
    assert run.settings.batch_size == 18  # half of a tenth of 360


@pytest.mark.slow
def test_report_and_shared_weights(cli, tool, wide_run, tmp_path):
    tool("report", "--checkpoint", wide_run, "--output", tmp_path).ok()
    assert (tmp_path / "report.html").read_text().count("<img") >= 5
    shared = tmp_path / "shared"
    tool("export", "--format=weights", "--checkpoint", wide_run, "--output", shared).ok()
    assert not [name for name in saved_arrays(shared, "best") if "Muon" in name or "Adam" in name]
    found = cli("eval", "--checkpoint", shared, "--data", wide_run / "data.npz", "--json").json()
    assert found == cli("eval", "--checkpoint", wide_run, "--json").json()


@pytest.mark.parametrize(("labels", "names"), [(2, "xy"), (3, "xyz"), (5, None)])
@pytest.mark.usefixtures("full_depth")
def test_other_classes_keep_the_layers_that_fit(labels, names, cli, deep_run, digits, tmp_path):
    x, y = some_digits(digits, 100, labels=range(labels))
    named = {"class_names": list(names)} if names else {}
    np.savez(tmp_path / "new.npz", x_train=x, y_train=y, x_test=x, y_test=y, **named)
    flags = ["--init-from", deep_run, "--data", tmp_path / "new.npz", "--max-steps=0"]
    printed = cli("train", "--checkpoint", tmp_path, *flags).ok().out
    assert "stem6, hidden2, decoder_output; starting afresh: W, hidden1\n" in printed
    source, started = saved_arrays(deep_run, "best"), saved_arrays(tmp_path, "latest")
    for name in ("stem1/kernel", "stem6/variance", "decoder_output/bias"):
        np.testing.assert_array_equal(started[name], source[name])
    assert started["W"].shape[2] == labels
    assert abs(np.corrcoef(started["W"].flat[:999], source["W"].flat[:999])[0, 1]) < 0.9999
    run = run_file(tmp_path)
    assert run["class_names"] == list(names or "01234")
    assert run["settings"]["batch_size"] == 9 * labels  # chosen anew, for this data


def test_a_loop_of_ones_own_keeps_the_batch_statistics_or_says_why_not(few):
    batch = capsnet.load_data(few).train[:4]
    with tf.Graph().as_default(), tf.Session() as session:
        X, other = (tf.placeholder(tf.float32, [None, 28, 28, 1]) for _ in range(2))
        y = tf.placeholder(tf.int64, [None])
        with tf.variable_scope("", reuse=tf.AUTO_REUSE):
            forward = capsnet.forward_pass(X, DEEP, 3, fast=True)
            with tf.name_scope("never_fed"):
                capsnet.forward_pass(other, DEEP, 3, fast=True)
        step = capsnet.training_step(capsnet.losses(forward, y, DEEP)["loss"], 0.001, DEEP)
        feed = {X: batch.images, y: batch.labels}
        session.run(tf.global_variables_initializer())
        with pytest.raises(tf.errors.InvalidArgumentError, match="feed is_training"):
            session.run(step, feed)
        session.run(tf.global_variables_initializer())
        maps = reference.convolve(batch.images, session.run("stem1/kernel:0"), 0, 1)
        session.run(step, feed | {forward["is_training"]: True})
        np.testing.assert_allclose(session.run("stem1/mean:0"), maps.mean((0, 1, 2)), atol=1e-5)
