"""fit, restore and the parts that a user can replace."""

import csv
import io
import os
import signal
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import reference
from helpers import AWKWARD_NAMES, ROOT, code_blocks, outcome, run_file, saved_arrays

import capsnet
from capsnet import CapsNetError, tf

TINY = capsnet.Settings(epochs=2, batch_size=7)


def pixel_capsules(X, settings, fast, is_training):
    """Capsules of 4 straight from the pixels. With no conv2, a run is small and quick."""
    gain = tf.Variable(0.5, name="gain")
    return capsnet.squash(gain * tf.reshape(X, [-1, 81, 4]), axis=-1)


def biased_mean(caps1_output, W, rounds):
    bias = capsnet.variable("caps2_bias", W.shape[2:4], tf.zeros_initializer())
    return capsnet.squash(tf.einsum("nkij,bnj->bki", W[0], caps1_output) + bias, axis=-1)


def doubled_margin(tensors, settings):
    offset = capsnet.variable("offset", [], tf.ones_initializer())
    return 2 * tensors["margin_loss"] + tf.square(offset)


def first_seven(train, settings, step):
    return train[:7].images, train[:7].labels


FORWARD = {"primary_capsules": pixel_capsules, "routing": biased_mean}
PARTS = FORWARD | {"loss": doubled_margin, "batches": first_seven}


@pytest.fixture(scope="module")
def own_run(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("own")
    capsnet.fit(tiny, TINY, checkpoint=folder, **PARTS)
    return folder


@pytest.mark.slow
def test_fit_in_a_thread_without_streams_is_train(
    tiny_arrays, tiny_run, cli, tmp_path, monkeypatch
):
    pair = tiny_arrays["x_train"], tiny_arrays["y_train"]
    closed = io.StringIO()
    closed.close()
    with monkeypatch.context() as patch, ThreadPoolExecutor(1) as thread:
        patch.setattr(os, "chdir", None)
        for stream in (None, closed):  # the second time, as when a cell is run again
            patch.setattr(sys, "stdout", stream)
            patch.setattr(sys, "stderr", stream)
            run = thread.submit(capsnet.fit, pair, TINY, checkpoint=tmp_path).result()
            assert (run.step, len(run.history), run.class_names) == (6, 2, ["0", "1", "2"])
    assert outcome(tmp_path) == outcome(tiny_run)
    cli("eval", "--checkpoint", tmp_path).refused("arrays in memory", "--data")


def test_every_form_of_arrays_is_the_same_data(tiny, tiny_arrays):
    x, y, x_test, y_test = tiny_arrays.values()
    for form in (tiny_arrays, ((x, y), (x_test, y_test)), (x / 255, y.tolist()), np.load(tiny)):
        assert capsnet.load_data(form).fingerprint() == capsnet.load_data(tiny).fingerprint()


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ({"settings": "best"}, "no preset 'best'"),
        ({"epoch": 3}, "no setting 'epoch'"),
        ({"epochs": "3"}, "must be a number"),
        ({"batch_size": 2.5}, "must be a whole number"),
        ({"data": np.zeros((5, 18, 18))}, "images, labels"),
        ({"data": {"x_train": 0, "y_train": 0, "extra": 0}}, "'extra'"),
        ({"data": {"x_train": 0}}, "lacks y_train"),
        ({"routing": lambda caps1_output, W, rounds: caps1_output}, r"return \[B, 3, 16\]"),
        ({"validation": lambda *_: 0.5}, "dict of scores"),
        ({"batches": lambda *_: {"image": 0}}, "as X"),
        ({"batches": lambda *_: {"X": 0, "image": 0}}, "feeds 'image'"),
    ],
)
def test_bad_arguments_are_named(arguments, words, tiny, tmp_path):
    given = {"data": tiny, "settings": "article", "primary_capsules": pixel_capsules} | arguments
    with pytest.raises(CapsNetError, match=words):
        capsnet.fit(checkpoint=tmp_path, **given)


def test_own_parts_train_their_variables_and_compute_what_they_say(own_run, tiny_arrays):
    images, labels = tiny_arrays["x_test"], tiny_arrays["y_test"]
    saved = saved_arrays(own_run, "best")
    assert saved["gain"] != 0.5 and saved["offset"] < 1 and saved["caps2_bias"].any()
    primary = reference.squash(saved["gain"] * images.reshape(-1, 81, 4) / 255)
    sums = np.einsum("nkij,bnj->bki", saved["W"][0], primary) + saved["caps2_bias"]
    lengths = reference.length(reference.squash(sums))
    margin = np.mean([reference.margin_loss(*pair) for pair in zip(lengths, labels, strict=True)])
    with capsnet.restore(own_run, loss=doubled_margin, **FORWARD) as network:
        np.testing.assert_allclose(network.predict(images).lengths, lengths, atol=1e-6)
        expected = 2 * margin + saved["offset"] ** 2
        assert network.fetch("loss", images, labels) == pytest.approx(expected, rel=1e-5)


def test_own_parts_resume_bit_for_bit_and_their_batches_are_used(own_run, tiny, tmp_path):
    steps = []

    def first_seven(train, settings, step):
        steps.append(step)
        return {"X": train[:7].images, "y": train[:7].labels}

    for max_steps in (4, None):
        parts = PARTS | {"batches": first_seven}
        capsnet.fit(tiny, TINY, checkpoint=tmp_path, max_steps=max_steps, **parts)
    assert steps[-2:] == [4, 5] and set(steps) == set(range(6))  # the check draws 0 and 2 as well
    assert outcome(tmp_path) == outcome(own_run)


def test_own_validation_picks_the_best_checkpoint_and_joins_the_history(tiny, tmp_path):
    def prefers_step_two(network, split):
        return {"loss": np.float32(abs(network.run.step - 2)), "images": len(split)}

    parts = FORWARD | {"validation": prefers_step_two}
    run = capsnet.fit(tiny, TINY, checkpoint=tmp_path, epochs=3, epoch_steps=1, **parts)
    assert run.best == "best-2"
    assert [(row["val_loss"], row["val_images"]) for row in run.history] == [(1, 3), (0, 3), (1, 3)]


def test_epoch_steps_change_when_it_validates_and_not_what_it_learns(tiny, tmp_path):
    whole = capsnet.fit(tiny, TINY, checkpoint=tmp_path / "a", batch_size=6, **FORWARD)
    length = {"batch_size": 6, "epochs": 3, "epoch_steps": 2}
    cut = capsnet.fit(tiny, TINY, checkpoint=tmp_path / "b", **length, **FORWARD)
    assert [row["step"] for row in cut.history] == [2, 4, 6]
    assert cut.history[-1]["val_loss"] == whole.history[-1]["val_loss"]
    means = [np.mean([row["train_loss"] for row in run.history]) for run in (whole, cut)]
    assert means[0] == pytest.approx(means[1])


def test_a_checkpoint_without_its_parts_is_refused_by_name(own_run, tiny, cli, tool, tmp_path):
    assert run_file(own_run)["parts"] == {role: part.__name__ for role, part in PARTS.items()}
    cli("eval", "--checkpoint", own_run).refused("pixel_capsules")
    cli("train", "--checkpoint", own_run).refused("first_seven")
    cli("train", "--init-from", own_run, "--checkpoint", tmp_path).refused("pixel_capsules")
    for command in (["report"], ["export", "--format=weights"]):
        flags = ["--checkpoint", own_run, "--output", tmp_path / "out"]
        tool(*command, *flags).refused("pixel_capsules")
    for routing, words in ((None, "biased_mean"), (capsnet.route_without_predictions, "changed")):
        with pytest.raises(CapsNetError, match=words):
            capsnet.restore(own_run, primary_capsules=pixel_capsules, routing=routing)
    with pytest.raises(CapsNetError, match="doubled_margin"):
        capsnet.fit(tiny, checkpoint=own_run, **PARTS | {"loss": None})


def test_a_stock_checkpoint_takes_a_routing_without_variables(tiny_run, tiny_arrays):
    def one_round(caps1_output, W, rounds):
        return capsnet.route_without_predictions(caps1_output, W, 1)

    images, weights = tiny_arrays["x_test"][..., None] / 255, saved_arrays(tiny_run, "best")
    expected = reference.forward(weights, images, [0] * 9, capsnet.Settings(routing_rounds=1))
    with capsnet.restore(tiny_run, routing=one_round) as network:
        np.testing.assert_allclose(network.predict(images).lengths, expected["y_proba"], atol=1e-6)
    with pytest.raises(CapsNetError, match="no variable caps2_bias"):
        capsnet.restore(tiny_run, routing=biased_mean)


def test_predict_names_one_colour_picture(named_run):
    picture = np.random.RandomState(0).randint(0, 256, (17, 18, 3))
    weights, settings = saved_arrays(named_run, "best"), capsnet.Settings(routing_rounds=3)
    expected = reference.forward(weights, picture[None] / 255, [0], settings)["y_proba"]
    with capsnet.restore(named_run) as network:
        names, lengths = network.predict(picture)
    assert names == [AWKWARD_NAMES[expected.argmax()]]
    np.testing.assert_allclose(lengths, expected, atol=1e-5)


def test_restore_builds_adam_only_when_asked(tiny_run):
    with capsnet.restore(tiny_run) as network:
        graph = network.session.graph
        assert not any("Adam" in op.name for op in graph.get_operations())
        t, before = network.tensors, network.fetch("W")
        feed = {t["X"]: np.ones((2, 18, 18, 1)), t["y"]: [0, 1], t["learning_rate"]: 0.5}
        network.session.run(t["training_op"], feed)
        assert 0 < abs(network.fetch("W") - before).max() <= 0.5


def test_threads_restore_without_touching_the_process(tiny_run, tiny_arrays, monkeypatch):
    def lengths(_):
        with capsnet.restore(tiny_run) as network:
            return network.predict(tiny_arrays["x_test"]).lengths.tolist()

    monkeypatch.setattr(os, "chdir", None)
    monkeypatch.setattr(signal, "signal", None)
    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(lengths, range(3))) == [lengths(0)] * 3
    monkeypatch.undo()


def test_ctrl_c_saves_and_is_a_keyboard_interrupt(tiny, tmp_path):
    def interrupting(train, settings, step):
        if step == 1:
            signal.raise_signal(signal.SIGINT)
        return capsnet.training_batch(train, settings, step)

    handler = signal.getsignal(signal.SIGINT)
    with pytest.raises(KeyboardInterrupt):
        capsnet.fit(tiny, TINY, checkpoint=tmp_path, batches=interrupting, **FORWARD)
    assert (run_file(tmp_path)["step"], signal.getsignal(signal.SIGINT)) == (2, handler)


def test_two_passes_share_their_weights():
    images = np.random.RandomState(0).rand(2, 17, 17, 1).astype("float32")
    with tf.Graph().as_default(), tf.Session() as session:
        with tf.variable_scope("", reuse=tf.AUTO_REUSE):
            first = capsnet.forward_pass(tf.constant(images), classes=3, fast=True)
            with tf.name_scope("reversed"):
                second = capsnet.forward_pass(tf.constant(images[::-1]), classes=3, fast=True)
        session.run(tf.global_variables_initializer())
        found = session.run([first["caps2_output"], second["caps2_output"], second["y_pred"]])
        assert len(tf.global_variables()) == 5
    np.testing.assert_allclose(found[0], found[1][::-1], rtol=1e-4, atol=1e-12)


def test_the_loop_augments_and_masks_by_label_in_training_only(tiny, tmp_path):
    """One step of the whole set, so that the epoch's training loss is that of known weights."""
    settings = capsnet.Settings(
        epochs=1, batch_size=18, learning_rate=0, shift=3, w_stddev=30, reconstruction_weight=100
    )
    settings = replace(settings, decoder_activation="sigmoid")
    (row,) = capsnet.fit(tiny, settings, checkpoint=tmp_path).history
    weights, data = saved_arrays(tmp_path, "best"), capsnet.load_data(tiny)

    def losses(images, labels):
        """Masked by label, and by prediction."""
        by_label = reference.forward(weights, images, labels, settings)
        predicted = by_label["y_proba"].argmax(axis=1)
        error = reference.forward(weights, images, predicted, settings)["reconstruction_loss"]
        return by_label["loss"], by_label["margin_loss"] + 100 * error

    def which(found, *candidates):
        return [found == pytest.approx(each, rel=2e-6) for each in candidates]

    augmented = losses(*capsnet.training_batch(data.train, settings, 0))
    plain = losses(data.train.images, data.train.labels)
    assert which(row["train_loss"], *augmented, *plain) == [True, False, False, False]
    images, labels = capsnet.training_batch(data.train, settings, 0)
    answers = reference.forward(weights, images, labels, settings)["y_proba"].argmax(axis=1)
    assert row["train_accuracy"] == pytest.approx(np.mean(answers == labels))
    validation = losses(data.validation.images, data.validation.labels)
    assert which(row["val_loss"], *validation) == [False, True]


@pytest.mark.slow
def test_the_docs_page_learns(digits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").symlink_to(ROOT / "data")
    names = {}
    exec("\n".join(code_blocks("docs/python.md", "python")), names)
    assert names["lengths"].shape == (1000, 10)
    assert np.mean(np.array(names["names"]) == digits["y_test"].astype(str)) > 0.85
    assert run_file(tmp_path / "checkpoints" / "mine")["settings"]["stem"] == "deep"


@pytest.mark.parametrize("stem", ["article", "deep"])
def test_a_step_reports_the_loss_from_before_its_update(stem):
    with tf.Graph().as_default(), tf.Session() as session:
        offset = capsnet.variable("offset", [], tf.ones_initializer())
        pause = tf.py_func(lambda: time.sleep(0.2), [], [])
        with tf.control_dependencies([pause]):  # the gradient does not wait for the square
            loss = tf.square(offset)
        step = capsnet.training_step(loss, 0.5, capsnet.Settings(stem=stem))
        session.run(tf.global_variables_initializer())
        assert session.run([step, loss])[1] == 1
        assert session.run(offset) == pytest.approx(0.5, abs=1e-4)


def test_a_part_is_known_by_what_it_computes_and_not_by_its_name(own_run, tiny):
    def same_name(function, like):
        function.__name__ = like.__name__
        return function

    def sharper(caps1_output, W, rounds):
        return biased_mean(1.01 * caps1_output, W, rounds)

    def detached(caps1_output, W, rounds):
        return biased_mean(tf.stop_gradient(caps1_output), W, rounds)

    def with_a_little_reconstruction(tensors, settings):
        return doubled_margin(tensors, settings) + 1e-5 * tensors["reconstruction_loss"]

    for role, changed in [
        ("routing", same_name(sharper, biased_mean)),
        ("routing", same_name(detached, biased_mean)),
        ("loss", same_name(with_a_little_reconstruction, doubled_margin)),
    ]:
        with pytest.raises(CapsNetError, match="the network has changed"):
            capsnet.fit(tiny, checkpoint=own_run, **PARTS | {role: changed})
    with pytest.raises(CapsNetError, match="the network has changed"):
        capsnet.restore(own_run, **FORWARD | {"routing": sharper})
    with capsnet.restore(own_run, **FORWARD | {"routing": lambda *given: biased_mean(*given)}):
        pass


def test_the_default_loss_is_not_fetched_on_invented_labels(own_run, tiny_arrays):
    with capsnet.restore(own_run, loss=doubled_margin, **FORWARD) as network:
        with pytest.raises(CapsNetError, match="stock_loss needs labels"):
            network.fetch("stock_loss", tiny_arrays["x_test"])
        given = tiny_arrays["x_test"], tiny_arrays["y_test"]
        default, margin = network.fetch(["stock_loss", "margin_loss"], *given)
    assert default == pytest.approx(margin, abs=0.0005)


def test_a_signal_in_the_last_validation_is_not_lost(tiny, tmp_path):
    def interrupting(network, split):
        signal.raise_signal(signal.SIGTERM)
        return {}

    with pytest.raises(capsnet.Interrupted):
        capsnet.fit(tiny, TINY, checkpoint=tmp_path, epochs=1, validation=interrupting, **FORWARD)
    assert len(run_file(tmp_path)["history"]) == 1


def test_the_historys_columns_stay_put_when_a_validations_scores_vary(tiny, tmp_path):
    def varying(network, split):
        return [{"a": 1}, {"b": 2}, {}][len(network.run.history)]

    capsnet.fit(tiny, TINY, checkpoint=tmp_path, epochs=3, validation=varying, **FORWARD)
    (path,) = tmp_path.glob("history*.csv")
    rows = list(csv.DictReader(path.read_text().splitlines()))
    assert [(row["val_a"], row["val_b"]) for row in rows] == [("1", ""), ("", "2"), ("", "")]


def pixels_and_w(X, settings, fast, is_training):
    w = capsnet.variable("w", [], tf.ones_initializer())
    return tf.identity(pixel_capsules(w * X, settings, fast, is_training), name="y_pred")


def with_the_scripts_names(caps1_output, W, rounds):
    capsules = biased_mean(caps1_output, W, rounds)
    for name in ("loss", "Loss", "t", "y", "accuracy", "training_op"):
        tf.reduce_mean(capsules, name=name)
    return tf.identity(capsules, name="caps2_output")


@pytest.mark.slow
def test_a_part_cannot_take_the_scripts_names(tiny, tiny_arrays, tmp_path):
    expected = capsnet.fit(tiny, TINY, checkpoint=tmp_path / "plain", **FORWARD).history
    parts = {"primary_capsules": pixel_capsules, "routing": with_the_scripts_names}
    found = capsnet.fit(tiny, TINY, checkpoint=tmp_path / "named", **parts).history
    assert [row["val_loss"] for row in found] == [row["val_loss"] for row in expected]

    for max_steps in (1, 2):
        capsnet.fit(
            tiny, TINY, checkpoint=tmp_path, primary_capsules=pixels_and_w, max_steps=max_steps
        )
    with capsnet.restore(tmp_path, primary_capsules=pixels_and_w) as network:
        W, y_pred = network.fetch(["W", "y_pred"], tiny_arrays["x_test"])
    assert (W.shape, y_pred.shape) == ((1, 81, 3, 16, 4), (9,))

    def keeps_one(caps1_output, W, rounds):
        return capsnet.keep(tf.identity(biased_mean(caps1_output, W, rounds), name="L"))

    with pytest.raises(CapsNetError, match="two tensors are named L"):
        capsnet.fit(tiny, TINY, checkpoint=tmp_path / "kept", routing=keeps_one)


def parts_with(first_value=1.0, rate=0.2, brightness=1.0, spare_ops=0):
    def primary_capsules(X, settings, fast, is_training):
        u = tf.reshape(X, [-1, 81, 4]) * capsnet.variable(
            "gain", [], tf.constant_initializer(first_value)
        )

        def dropout():
            for _ in range(spare_ops):
                tf.square(u)
            return tf.nn.dropout(u, rate=rate)

        return tf.cond(is_training, dropout, lambda: u)

    def batches(train, settings, step):
        return brightness * train[:7].images, train[:7].labels

    return {"primary_capsules": primary_capsules, "batches": batches}


@pytest.mark.slow
def test_a_resumed_run_notices_a_first_value_a_dropout_rate_and_its_batches(tiny, tmp_path):
    for spare_ops in (0, 3):  # which would give the dropout another seed
        capsnet.fit(tiny, TINY, checkpoint=tmp_path, max_steps=0, **parts_with(spare_ops=spare_ops))
    for change, words in [
        ({"first_value": 1.01}, "the first value of gain"),
        ({"rate": 0.21}, "in training, caps2_output"),
        ({"brightness": 0.99}, "in the batch of step 0, X"),
    ]:
        with pytest.raises(CapsNetError, match=f"the network has changed .*{words}"):
            capsnet.fit(checkpoint=tmp_path, **parts_with(**change))


def test_parts_that_draw_from_numpy_or_give_no_labels_resume(tiny, tmp_path):
    def primary_capsules(X, settings, fast, is_training):
        return tf.reshape(X, [-1, 81, 4]) * tf.Variable(np.random.rand(), name="gain")

    def noise(train, settings, step):
        return {"X": np.random.rand(2, 18, 18, 1)}

    parts = {"primary_capsules": primary_capsules, "batches": noise}
    parts["loss"] = lambda tensors, settings: tf.reduce_mean(tensors["y_proba"])
    for max_steps in (1, 3):
        run = capsnet.fit(tiny, TINY, checkpoint=tmp_path, max_steps=max_steps, **parts)
    assert len(run.history) == 1 and "train_accuracy" not in run.history[0]


@pytest.mark.parametrize("fast", [False, True])
def test_a_squash_of_ones_own_acts_on_both_layers(fast, tiny, tiny_arrays, tmp_path, monkeypatch):
    def halved(s, axis):
        return capsnet.squash(s, axis) / 2

    options = {"checkpoint": tmp_path, "w_stddev": 30, "max_steps": 1, "fast": fast}
    capsnet.fit(tiny, TINY, squash=halved, **options)
    images = tiny_arrays["x_test"][..., None] / 255
    monkeypatch.setattr(reference, "squash", lambda s, whole=reference.squash: whole(s) / 2)
    expected = reference.forward(saved_arrays(tmp_path, "latest"), images, [0] * 9, TINY)
    with capsnet.restore(tmp_path, squash=halved, fast=fast) as network:
        np.testing.assert_allclose(network.predict(images).lengths, expected["y_proba"], atol=1e-5)
    with pytest.raises(CapsNetError, match="its own squash, 'halved'"):
        capsnet.restore(tmp_path)


def test_a_squash_that_did_not_train_is_refused_and_an_imported_one_is_no_part(tiny_run, tmp_path):
    with pytest.raises(CapsNetError, match="the squash of the run"):
        capsnet.restore(tiny_run, squash=lambda s, axis: s)
    (tmp_path / "mine.py").write_text(
        "from capsnet import squash\nloss = lambda t, _: t['L'][0, 0]"
    )
    with capsnet.restore(tiny_run, parts=tmp_path / "mine.py") as network:
        assert [*network.parts.names()] == ["loss"]


def test_the_two_stages_build_what_build_graph_does():
    def ops_of(build):
        with tf.Graph().as_default() as graph:
            names = [*build()]
        types = Counter(op.type for op in graph.get_operations())
        return set(names) - {"learning_rate"}, types - Counter(
            Const=10**6, PlaceholderWithDefault=9
        )

    def stages():
        forward = capsnet.forward_pass(capsnet.input_images((28, 28, 1)))
        return forward | capsnet.losses(forward, capsnet.input_labels())

    assert ops_of(stages) == ops_of(lambda: capsnet.build_graph(optimiser=False))
