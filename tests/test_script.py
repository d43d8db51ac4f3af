import csv
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest
import reference
from helpers import DIGITS, ROOT, SCRIPT, TINY_FLAGS, run_file, saved_arrays

import capsnet
from capsnet import tf
from capsnet_support.checkpoint.read import find_checkpoint
from capsnet_tools import figures


def test_shapes(cli, tiny, full_size):
    lines = [" ".join(line.split()) for line in cli("shapes").ok().out.splitlines()]
    assert "caps2_predicted (image B, primary capsule 1152, class 10, 16, 1)" in lines
    assert lines[-1] == "8,215,568 parameters"
    assert (
        "capsule 32, class 3, 16, 1)" in cli("shapes", "--data", tiny, "--preset=article").ok().out
    )


def test_shapes_lists_the_tiles_only_where_train_builds_them(cli):
    assert "W_tiled" not in cli("shapes", "--preset=deep").ok().out
    assert "W_tiled" in cli("shapes", "--preset=deep", "--no-fast").ok().out


def test_the_memory_limit_is_no_more_than_the_machines(cli, monkeypatch):
    for gigabytes, limit in ((8, "(8)"), (64, "(16)")):
        sizes = {"SC_PAGE_SIZE": 1000, "SC_PHYS_PAGES": gigabytes * 10**6}
        monkeypatch.setattr(os, "sysconf", sizes.get)
        assert f"is not run {limit}" in " ".join(cli("train", "--help").out.split())


def test_the_articles_graph_learns_real_digits(cli, digits, tmp_path):
    rows = {key: digits[f"y{key[1:]}"] < 3 for key in digits}
    cropped = {
        k: v[rows[k]][:, 4:24, 4:24] if k[0] == "x" else v[rows[k]] for k, v in digits.items()
    }
    np.savez(tmp_path / "three.npz", **cropped)
    flags = ["--data", tmp_path / "three.npz", "--preset=article", "--epochs=2", "--batch-size=20"]
    printed = cli("train", "--checkpoint", tmp_path, *flags).ok().out
    assert printed.count("--fast") == 1 and " left" in printed and "(improved)" in printed
    assert cli("eval", "--checkpoint", tmp_path, "--json").json()["accuracy"] > 0.9


def test_the_fast_graph_learns_all_ten_and_draws_them(cli, digit_run, digits):
    scores = cli("eval", "--checkpoint", digit_run, "--fast", "--json").json()
    assert scores["examples"] == 1000 and scores["accuracy"] > 0.92
    assert scores["reconstruction_loss"] < 0.7 * np.mean((digits["x_test"] / 255) ** 2)


@pytest.mark.parametrize("batch_size", [4, 100])
def test_eval_scores_every_image(batch_size, cli, tiny_run, tiny_arrays):
    images, labels = tiny_arrays["x_test"][..., None] / 255, tiny_arrays["y_test"]
    expected = reference.forward(saved_arrays(tiny_run, "best"), images, labels, capsnet.ARTICLE)
    scores = cli("eval", "--checkpoint", tiny_run, "--batch-size", batch_size, "--json").json()
    assert scores["examples"] == 9
    assert scores["accuracy"] == np.mean(expected["y_proba"].argmax(1) == labels)
    assert scores["loss"] == pytest.approx(expected["loss"], rel=1e-5)


def test_history_and_events_hold_the_validation_scores(cli, tiny_run):
    rows = list(csv.DictReader((tiny_run / "history.csv").read_text().splitlines()))
    assert [(row["epoch"], row["step"]) for row in rows] == [("1", "3"), ("2", "6")]
    losses = [float(row["val_loss"]) for row in rows]
    scores = cli("eval", "--checkpoint", tiny_run, "--split=validation", "--json").json()
    assert (scores["loss"], scores["examples"]) == (pytest.approx(min(losses)), 3)
    (events,) = tiny_run.glob("events.out.tfevents.*")
    values = [v for event in tf.train.summary_iterator(str(events)) for v in event.summary.value]
    assert [v.simple_value for v in values if v.tag == "val_loss"] == pytest.approx(losses)
    by_step = [v.simple_value for v in values if v.tag == "step_loss"]
    first_epoch = np.average(by_step[:3], weights=[7, 7, 4])
    assert (len(by_step), first_epoch) == (6, pytest.approx(float(rows[0]["train_loss"])))
    accuracies = [float(row["train_accuracy"]) for row in rows]
    assert [v.simple_value for v in values if v.tag == "train_accuracy"] == pytest.approx(
        accuracies
    )
    drawn = figures.curves(run_file(tiny_run)["history"]).axes[1].lines[0]
    assert drawn.get_ydata() == pytest.approx([100 * each for each in accuracies])


def test_restore_fetches_any_tensor_for_any_form_of_images(tiny_run, tiny_arrays):
    images, labels = tiny_arrays["x_test"], tiny_arrays["y_test"]
    weights = saved_arrays(tiny_run, "best")
    expected = reference.forward(weights, images[..., None] / 255, labels, capsnet.ARTICLE)
    with capsnet.restore(tiny_run) as network:
        for form in (images, images / 255, images[..., None], images.tolist(), images[0]):
            lengths = network.fetch("y_proba", form)[:, 0, :, 0]
            np.testing.assert_allclose(lengths, expected["y_proba"][: len(lengths)], atol=1e-6)
        for name in set(network.tensors) - {"training_op"}:
            shape = tuple(size or 9 for size in network.tensors[name].shape)
            assert network.fetch(name, images, labels).shape == shape
        np.testing.assert_array_equal(network.fetch("W"), weights["W"])
        W, y_pred, error = network.fetch(["W", "y_pred", "reconstruction_loss"], images)
        assert (W.shape, y_pred.shape, error.shape) == (weights["W"].shape, (9,), ())
        assert network.fetch("margin_loss", images, labels) == pytest.approx(
            expected["margin_loss"]
        )
        for arguments, words in [
            (("conv3", images), "no tensor"),
            (("loss", images), "needs labels"),
            (("y_pred",), "needs images"),
            (("loss", images, labels + 1), "do not match"),
            (("y_pred", images[:, 1:]), "do not fit"),
        ]:
            with pytest.raises(capsnet.CapsNetError, match=words):
                network.fetch(*arguments)


def test_data_that_does_not_fit_the_checkpoint_is_refused(cli, tiny_run, tiny_arrays, tmp_path):
    np.savez(tmp_path / "more.npz", **tiny_arrays | {"y_test": tiny_arrays["y_test"] + 1})
    np.savez(tmp_path / "named.npz", **tiny_arrays, class_names=list("abcd"))
    for data in (DIGITS, tmp_path / "more.npz", tmp_path / "named.npz"):
        cli("eval", "--checkpoint", tiny_run, "--data", data).refused("the checkpoint")
    flags = ["--init-from", tiny_run, "--checkpoint", tmp_path / "new", "--data", DIGITS]
    cli("train", *flags).refused("the checkpoint")


@pytest.mark.slow
def test_the_script_and_its_support_run_with_its_defaults(tiny, tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH")
    shutil.copy(SCRIPT, tmp_path)
    shutil.copytree(ROOT / "capsnet_support", tmp_path / "capsnet_support")

    command = [sys.executable, "capsnet.py", "train", "--data", tiny, *TINY_FLAGS]
    trained = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (trained.returncode, trained.stderr) == (0, "")
    assert run_file(tmp_path / "checkpoints/my_capsule_network")["step"] == 6


def test_eval_before_train_says_so(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cli("eval").refused("capsnet: error: no checkpoint")


@pytest.mark.slow
def test_importing_needs_no_extra_and_builds_nothing_and_build_graph_needs_no_set_up(tmp_path):
    hidden = ["PIL", "scipy", "matplotlib", "tqdm", "flask", "huggingface_hub", "safetensors"]
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({hidden})); import capsnet_tools.__main__;"
        "import capsnet, tensorflow as tf; graph = tf.compat.v1.get_default_graph();"
        "assert not graph.get_operations(); assert capsnet.build_graph()['X'].graph is graph;"
        "assert tf.executing_eagerly()"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    assert not list(tmp_path.iterdir())


def test_the_scripts_constants_are_the_article_preset_and_take_effect(monkeypatch):
    assert capsnet.PRESETS["article"] == capsnet.ARTICLE
    monkeypatch.setattr(capsnet, "n_hidden1", 7)
    with tf.Graph().as_default():
        assert capsnet.build_graph(fast=True, optimiser=False)["hidden1"].shape[1] == 7


def test_a_second_build_in_one_graph_says_what_to_do():
    with tf.Graph().as_default():
        capsnet.build_graph(image_shape=(17, 17, 1), optimiser=False)
        with pytest.raises(capsnet.CapsNetError, match="reset_default_graph"):
            capsnet.build_graph(image_shape=(17, 17, 1), optimiser=False)


def test_a_crash_while_the_tools_load_tensorflow_is_shown(tmp_path):
    (tmp_path / "tensorflow.py").write_text(
        "import os, signal; os.kill(os.getpid(), signal.SIGILL)"
    )
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}:{ROOT}"}
    command = [sys.executable, "-m", "capsnet_tools"]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "Illegal instruction" in result.stderr and "tensorflow.py" in result.stderr


def test_a_shipped_network_opens_by_name_from_any_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("pretrained-deep", "checkpoints/pretrained-deep"):
        assert find_checkpoint(name)[1].parent == ROOT / "checkpoints" / "pretrained-deep"
