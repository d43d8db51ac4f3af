"""capsnet.py, copied under another name and run without the package."""

import ast
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import types
from unittest import mock

import narrow
import numpy as np
import pytest
import reference
from children import child
from helpers import (
    ARTICLE_RECORD,
    OTHER_SQUASH,
    SCRIPT,
    Result,
    article_images,
    article_weights,
    code_blocks,
    cut,
    edited,
    run_file,
    some_digits,
    start_session,
)

import capsnet
from capsnet import tf
from capsnet_support.attaching.source import PUBLISHED

QUICK = {"init_sigma = 0.01": "init_sigma = 0.3"}  # or a few steps would teach it nothing


def pasted(*changes, narrowed=narrow.NARROWED):
    """As a notebook runs a cell: as __main__, and from no file."""
    cell = types.ModuleType("__main__")
    exec(edited(narrowed, *changes), vars(cell))
    return cell


@pytest.fixture
def alone(capfd):
    def run(*arguments, changes=()):
        result = Result.of(pasted(QUICK, *changes).main, arguments, capfd)
        if isinstance(result.status, str):  # which Python prints, before it exits with 1
            return Result(1, result.out, result.err + result.status + "\n")
        return Result(result.status or 0, result.out, result.err)

    return run


@pytest.fixture(scope="module")
def arrays(digits):
    x, y = some_digits(digits, 12)
    x_test, y_test = some_digits(digits, 6, part="test")
    return {"x_train": x, "y_train": y, "x_test": x_test, "y_test": y_test}


@pytest.fixture(scope="module")
def data(arrays, tmp_path_factory):
    path = tmp_path_factory.mktemp("few") / "few.npz"
    np.savez(path, **arrays)
    return path


@pytest.fixture(scope="module")
def two_epochs(data, tmp_path_factory):
    folder = tmp_path_factory.mktemp("alone")
    pasted(QUICK).train(str(data), str(folder), epochs=2)
    return folder


@pytest.fixture
def run(two_epochs, tmp_path):
    return shutil.copytree(two_epochs, tmp_path / "moved")


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def weights_of(folder):
    reader = tf.train.load_checkpoint(tf.train.latest_checkpoint(folder))
    return {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}


def scores_in(printed):
    accuracy, loss = re.search(r"accuracy: ([\d.]+)%  Loss: ([\d.]+)", printed).groups()
    return float(accuracy) / 100, float(loss)


def test_it_is_short_and_only_its_last_lines_know_of_the_package():
    lines = SCRIPT.read_text("utf-8").splitlines()
    assert len(lines) <= 400
    assert not re.search("capsnet_|SCRIPT|settings", "\n".join(lines[:-20]))
    tree = ast.parse("\n".join(lines))
    imported = {
        a.name for each in ast.walk(tree) if isinstance(each, ast.Import) for a in each.names
    }
    assert imported - sys.stdlib_module_names == {"numpy", "tensorflow.compat.v1", "importlib.util"}


def test_the_package_knows_the_published_functions():
    assert {name: capsnet.SCRIPT.source.digests[name] for name in PUBLISHED} == PUBLISHED


@pytest.mark.slow
def test_a_copy_trains_and_scores_in_an_empty_folder(data, arrays, tmp_path):
    (tmp_path / "homework.py").write_text(edited(narrow.NARROWED, QUICK), "utf-8")
    without_package = (
        "import runpy, sys; sys.modules['capsnet_support'] = None;"
        "runpy.run_path('homework.py', run_name='__main__')"
    )

    def homework(*arguments):
        command = [sys.executable, "-c", without_package, *arguments]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
        return Result(done.returncode, done.stdout, done.stderr)

    trained = homework("train", "--data", os.path.relpath(data, tmp_path), "--epochs=1").ok()
    assert trained.err == "" and "Epoch 1  100%" in trained.out and "(improved)" in trained.out
    weights = weights_of(tmp_path / "checkpoints" / "my_capsule_network")
    images, labels = arrays["x_test"][..., None] / 255, arrays["y_test"]
    expected = reference.forward(weights, images, labels, capsnet.Settings())
    accuracy = np.mean(expected["y_proba"].argmax(axis=1) == labels)  # a short last batch counts
    found = scores_in(homework("eval").ok().out)
    assert found == (pytest.approx(accuracy, abs=1e-4), pytest.approx(expected["loss"], abs=1e-5))
    homework("train", "--fast").refused("--fast needs the whole project")


@pytest.mark.slow
def test_the_pages_notebook_cell_learns(digits, tmp_path, monkeypatch, capfd):
    mnist = [(digits[f"x_{part}"], digits[f"y_{part}"]) for part in ("train", "test")]
    monkeypatch.setattr(tf.keras.datasets.mnist, "load_data", lambda: mnist)
    monkeypatch.chdir(tmp_path)
    exec(code_blocks("docs/alone.md", "python")[0], vars(pasted()))
    accuracy, _ = scores_in(capfd.readouterr().out.splitlines()[-1] + "\n")
    assert accuracy > 0.6


def test_replay_of_the_listing_on_tensorflow_1(digits):
    record = ARTICLE_RECORD
    with tf.Graph().as_default():
        net = pasted(narrowed={}).build_network()
        shapes = {each.op.name: each.shape.as_list() for each in tf.global_variables()}
        gradients = {v.op.name: tf.gradients(net.loss, v)[0] for v in tf.trainable_variables()}
        session = start_session(article_weights())
    assert shapes == record["checkpoint_variables"]
    feed = {net.X: article_images(digits), net.y: record["labels"]}
    training = feed | {"mask_with_labels:0": True}
    lengths = session.run("y_proba:0", feed).squeeze()
    np.testing.assert_allclose(lengths, record["y_proba"], rtol=0, atol=1e-5)
    for key, inputs in (("masked_by_prediction", feed), ("masked_by_label", training)):
        losses = session.run({name: f"{name}:0" for name in record[key]}, inputs)
        assert losses == pytest.approx(record[key], rel=1e-4)
    found = session.run(gradients, training)
    norms = {name: np.linalg.norm(value.astype(float)) for name, value in found.items()}
    assert norms == pytest.approx(record["gradient_norms"], rel=1e-4, abs=0)
    losses = [session.run([net.training_op, net.loss], training)[1] for _ in range(4)]
    assert losses == pytest.approx(record["loss_at_adam_steps"], rel=1e-4)


def test_with_no_flags_keras_gives_mnist_and_its_first_5000_validate(monkeypatch):
    x, y = np.arange(60_000 * 784).reshape(-1, 28, 28).astype("u1"), np.arange(60_000) % 10
    monkeypatch.setattr(tf.keras.datasets.mnist, "load_data", lambda: ((x, y), (x[:9], y[:9])))
    train, validation, _ = pasted().load_mnist(None)
    assert (validation[0] == x[:5000]).all() and (train[0] == x[5000:]).all()
    y.sort()
    _, validation, _ = pasted().load_mnist(None)
    assert np.bincount(validation[1]).tolist() == [500] * 10


def test_run_again_it_ends_where_an_unbroken_run_ends(alone, data, two_epochs, tmp_path):
    alone("train", "--data", data, "--checkpoint", tmp_path, "--epochs=1").ok()
    printed = alone("train", "--checkpoint", tmp_path, "--epochs=2").ok().out
    assert "Epoch 1/" not in printed and "Epoch 2/2" in printed
    assert files_of(tmp_path).keys() == files_of(two_epochs).keys()
    np.testing.assert_equal(weights_of(tmp_path), weights_of(two_epochs))


def test_a_worse_epoch_after_a_restore_leaves_the_best_alone(alone, run):
    before, too_fast = files_of(run), {"learning_rate = 0.001": "learning_rate = 1.0"}
    printed = alone("train", "--checkpoint", run, "--epochs=3", changes=[too_fast]).ok().out
    assert "Epoch 3/3  Val" in printed and "improved" not in printed
    assert files_of(run) == before


def train_until_killed(event, name, folder):
    narrow.kill_at(event, name)
    pasted(QUICK).train(checkpoint=str(folder), epochs=3)


@pytest.mark.parametrize(
    ("event", "name", "best"),
    [("open", "epoch-3.json", 2), ("os.rename", "checkpoint.new", 2), ("os.remove", "epoch-2", 3)],
)
def test_a_kill_during_a_save_loses_no_checkpoint(event, name, best, alone, run):
    with child(train_until_killed, event, name, run) as training:
        assert training.result().status == -signal.SIGKILL
    assert tf.train.latest_checkpoint(run).endswith(f"epoch-{best}")
    assert f"so far: {best}" in alone("train", "--checkpoint", run, "--epochs=3").ok().out


@pytest.mark.parametrize(
    "change",
    [
        OTHER_SQUASH,
        {"routing_rounds = 2": "routing_rounds = 3"},
        {"= tf.nn.softmax  #": "= tf.nn.sigmoid  #"},
        {"m_plus = 0.9": "m_plus = 0.89"},
        {"caps2_n_dims = 16": "caps2_n_dims = 8"},
    ],
)
def test_it_never_scores_weights_with_another_network(change, alone, run):
    for command in ("eval", "train"):
        alone(command, "--checkpoint", run, changes=[change]).refused("the network has changed")


def test_a_network_that_is_random_is_known_again(alone, data, tmp_path):
    dropout = [{"return conv2\n": "return tf.nn.dropout(conv2, rate=0.5)\n"}]
    alone("train", "--data", data, "--checkpoint", tmp_path, "--epochs=1", changes=dropout).ok()
    alone("eval", "--checkpoint", tmp_path, changes=dropout).ok()


def test_it_never_writes_into_a_run_of_the_projects(alone, data, run_copy):
    for lost in ("nothing", "run.json", ".run.json.spare"):
        (run_copy / lost).unlink(missing_ok=True)
        before = files_of(run_copy)
        alone("train", "--data", data, "--checkpoint", run_copy).refused(str(run_copy))
        assert files_of(run_copy) == before


def test_bad_input_gets_one_line(alone, arrays, data, run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(
        tf.keras.datasets.mnist, "load_data", mock.Mock(side_effect=Exception("no"))
    )
    alone("train").refused("Cannot read MNIST", "--data")
    alone("eval").refused("no checkpoint")
    alone("shapes").refused("needs the whole project")
    alone("train", "--data=none.npz").refused("Cannot read", "none.npz")
    alone("train", "--data", SCRIPT).refused("not a zip file")
    alone("train", "--data", data, "--checkpoint", data).refused("exists")
    alone("train", "--data", data, "--checkpoint=run[1]").refused("pattern")
    for change, words in [
        ({"x_train": arrays["x_train"] / 255}, "must be uint8"),
        ({"x_test": arrays["x_test"][:, 1:]}, "each (28, 28, 1)"),
        ({"y_train": arrays["y_train"] + 1}, "from 0 to 9"),
        ({"y_train": np.eye(10)[arrays["y_train"]]}, "one label"),
        ({"y_train": arrays["y_train"].astype(object)}, "Cannot read"),
        ({"y_train": arrays["y_train"][::-1]}, "other data"),
    ]:
        np.savez("bad.npz", **arrays | change)
        alone("train", "--data=bad.npz", "--checkpoint", run).refused(words)
    for damaged in ("epoch-2.data-00000-of-00001", "epoch-2.json"):
        cut(run / damaged)
        alone("eval", "--checkpoint", run).refused("damaged")
    assert not (tmp_path / "checkpoints").exists()


@pytest.mark.slow
def test_the_project_scores_its_run_and_refuses_it_to_another_network(alone, cli, edit, run):
    accuracy, loss = scores_in(alone("eval", "--checkpoint", run).ok().out)
    found = cli("eval", "--checkpoint", run, "--json").json()
    assert (found["accuracy"], found["loss"]) == pytest.approx((accuracy, loss), abs=1e-4)
    best = json.loads((run / "epoch-2.json").read_text())["best_loss"]
    found = cli("eval", "--checkpoint", run / "epoch-2", "--split=validation", "--json").json()
    assert (found["loss"], found["seen"]) == (pytest.approx(best, rel=1e-4), 0)
    edit({"routing_rounds = 2": "routing_rounds = 3"})
    for command in ("eval", "train"):
        cli(command, "--checkpoint", run).refused("the network has changed")


@pytest.mark.slow
@pytest.mark.parametrize("fast", [False, True])
def test_the_project_goes_on_from_its_run_to_the_same_losses(fast, alone, run, tmp_path):
    """Both take the same batches, which are the lone script's."""
    twin, script = shutil.copytree(run, tmp_path / "twin"), pasted(QUICK)
    printed = alone("train", "--checkpoint", twin, "--epochs=3").ok().out
    expected = [float(each) for each in re.findall(r"Loss: ([\d.]+)", printed)]

    def lone_batches(train, settings, step):
        return list(script.batches(train.pixels, train.labels, epoch=3))[step % 3][:2]

    with mock.patch("capsnet_support.training.monitor.training_batch", lone_batches):
        history = capsnet.fit(checkpoint=run, epochs=3, fast=fast).history
    assert [(row["epoch"], row["step"]) for row in history] == [(1, 3), (2, 6), (3, 9)]
    train_loss = np.average(expected[:3], weights=[50, 50, 10])
    assert history[2]["train_loss"] == pytest.approx(train_loss, abs=1e-4)
    assert history[2]["val_loss"] == pytest.approx(expected[3], abs=1e-4)
    assert tf.train.latest_checkpoint(run) == str(run / run_file(run)["best"])
    alone("train", "--checkpoint", run).refused("needs the whole project")


@pytest.mark.slow
def test_the_project_keeps_the_split_of_data_that_has_its_own(alone, cli, arrays, tmp_path):
    own = {"x_val": arrays["x_train"][:5], "y_val": arrays["y_train"][:5]}
    np.savez(tmp_path / "own.npz", **arrays, **own, class_names=list("abcdefghij"))
    alone("train", "--data", tmp_path / "own.npz", "--checkpoint", tmp_path, "--epochs=1").ok()
    for steps in (3, 4):
        printed = cli("train", "--checkpoint", tmp_path, "--max-steps", steps).ok().out
        assert "Resuming at step 3: 110 images to train on, 10 to validate" in printed
