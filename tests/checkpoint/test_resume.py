import json
import os
import shutil
import signal
from unittest import mock

import narrow
import numpy as np
import pytest
from children import child
from helpers import (
    ARTICLE_RECORD,
    SCRIPT,
    TINY_FLAGS,
    article_images,
    article_weights,
    cut,
    files_limited_to,
    outcome,
    run_file,
    saved_arrays,
)

import capsnet
from capsnet import tf


def test_a_run_stopped_moved_and_extended_ends_bit_for_bit(cli, tiny, tiny_run, tmp_path):
    first, second = tmp_path / "a" / "b" / "run[1]", tmp_path / "déjà vu [*]"
    flags = ["--data", tiny, *TINY_FLAGS, "--epochs=1"]
    cli("train", "--checkpoint", first, *flags, "--max-steps=2").ok()
    assert run_file(first)["step"] == 2
    assert "No epoch has finished" in cli("eval", "--checkpoint", first).ok().err
    cli("train", "--checkpoint", first).ok()
    first.rename(second)
    cli("train", "--checkpoint", second, "--epochs=2", "--max-steps=4").ok()
    assert (run_file(second)["best"], run_file(second)["latest"]) == ("best-3", "latest-4")
    for _ in range(2):  # the second finds nothing left to do
        cli("train", "--checkpoint", second).ok()
        assert outcome(second) == outcome(tiny_run)


@pytest.mark.slow
def test_a_run_stopped_before_a_validation_goes_on_with_it(cli, tiny, tiny_run, tmp_path):
    def interrupting(train, settings, step):
        if step == 2:  # the epoch's last
            signal.raise_signal(signal.SIGINT)
        return capsnet.training_batch(train, settings, step)

    with mock.patch("capsnet_support.training.monitor.training_batch", interrupting):
        assert cli("train", "--data", tiny, "--checkpoint", tmp_path, *TINY_FLAGS).status == 130
    assert (run_file(tmp_path)["step"], run_file(tmp_path)["history"]) == (3, [])
    assert "(improved)" in cli("train", "--checkpoint", tmp_path, "--max-steps=3").ok().out
    cli("train", "--checkpoint", tmp_path).ok()
    assert outcome(tmp_path) == outcome(tiny_run)


@pytest.mark.slow
def test_a_fast_augmented_run_resumes_bit_for_bit(cli, digits, tmp_path):
    np.savez(tmp_path / "few.npz", **{key: value[::80] for key, value in digits.items()})
    flags = ["train", "--data", tmp_path / "few.npz", "--fast", "--preset=paper", "--warp=1"]
    flags += ["--flip", "--elastic=1", "--erase=0.5"]
    flags += ["--schedule=linear", "--epochs=2", "--batch-size=20"]
    cli(*flags, "--checkpoint", tmp_path / "whole").ok()
    cli(*flags, "--checkpoint", tmp_path / "broken", "--max-steps=1").ok()
    cli(*flags, "--checkpoint", tmp_path / "broken").ok()
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")
    cli(*flags, "--checkpoint", tmp_path / "whole", "--epochs=3").refused("--epochs 2, not 3")


def test_a_worse_epoch_after_a_resume_leaves_the_best_alone(cli, run_copy):
    (run_copy / "run.json").write_text(json.dumps(run_file(run_copy) | {"best_loss": 1e-9}))
    before = cli("eval", "--checkpoint", run_copy, "--json").json()
    assert "improved" not in cli("train", "--checkpoint", run_copy, "--epochs=3").ok().out
    assert run_file(run_copy)["latest"] == "latest-9"
    assert cli("eval", "--checkpoint", run_copy, "--json").json() == before


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_saves_and_a_second_train_is_refused(number, cli, tiny, tmp_path):
    flags = [f"--data={tiny}", *TINY_FLAGS, "--epochs=1000"]
    with child(narrow.train, "--checkpoint", tmp_path / "run", *flags) as training:
        training.wait_until((tmp_path / "run" / "history.csv").exists)
        cli("train", "--checkpoint", tmp_path / "run").refused("in use")
        os.kill(training.process.pid, number)
        result = training.result()
    assert (result.status, result.err) == (128 + number, "")
    step = run_file(tmp_path / "run")["step"]
    assert f"Saved at step {step};" in result.out
    for name in ("run", "whole"):
        cli("train", "--checkpoint", tmp_path / name, *flags, "--max-steps", step + 1).ok()
    assert outcome(tmp_path / "run") == outcome(tmp_path / "whole")


def test_a_save_that_runs_out_of_room_spares_the_run(cli, tiny_run, run_copy):
    with files_limited_to(10**6):
        result = cli("train", "--checkpoint", run_copy, "--epochs=3")
    result.refused("cannot save", "File too large")
    assert "disk" not in result.err.replace(str(run_copy), "")
    assert outcome(run_copy) == outcome(tiny_run)


@pytest.mark.parametrize("save_every", [0, 100])
def test_a_loss_that_is_not_finite_spares_the_checkpoints(save_every, cli, tiny, tmp_path):
    flags = ["--data", tiny, *TINY_FLAGS, "--learning-rate=1e30", "--save-every", save_every]
    cli("train", "--checkpoint", tmp_path, *flags).refused("not finite")
    assert cli("eval", "--checkpoint", tmp_path, "--json").json()["loss"] < 1


def test_a_resume_with_other_settings_or_data_is_refused(cli, tiny_run, run_copy, tiny_arrays):
    other = run_copy.parent / "other.npz"
    np.savez(other, **tiny_arrays | {"y_train": tiny_arrays["y_train"][::-1]})
    for flags, words in [
        (["--batch-size=8"], "--batch-size 7, not 8"),
        (["--seed=1"], "--seed 42, not 1"),
        (["--epochs=1"], "--epochs 2, not 1"),
        (["--preset=paper"], "--routing-rounds 2, not 3"),
        (["--init-from", tiny_run], "--init-from"),
        (["--data", other], "other data"),
    ]:
        cli("train", "--checkpoint", run_copy, *flags).refused(words)
    assert outcome(run_copy) == outcome(tiny_run)


def overwrite(path):
    with path.open("r+b") as file:
        file.write(b"\xff" * (path.stat().st_size // 3))


@pytest.mark.parametrize("damage", [cut, overwrite, os.remove])
@pytest.mark.parametrize("pattern", ["*.index", "*.data-*", "run.json"])
def test_a_damaged_checkpoint_is_named_and_left_alone(pattern, damage, cli, run_copy):
    for path in run_copy.glob(pattern):
        damage(path)
    files = sorted(run_copy.iterdir())
    for command in ("eval", "train"):
        cli(command, "--checkpoint", run_copy).refused("damaged", str(run_copy))
    assert sorted(run_copy.iterdir()) == files


def test_a_newer_format_asks_for_an_upgrade(cli, tmp_path):
    (tmp_path / "run.json").write_text('{"format_version": 999}')
    cli("eval", "--checkpoint", tmp_path).refused("format 999", "upgrade")


@pytest.mark.slow
def test_init_from_takes_the_weights_and_nothing_else(cli, tiny_run, tmp_path):
    flags = ["train", "--checkpoint", tmp_path, "--init-from", tiny_run, "--seed=7"]
    cli(*flags, "--max-steps=0").ok()
    source, started = saved_arrays(tiny_run, "best"), saved_arrays(tmp_path, "latest")
    for name in ARTICLE_RECORD["weight_scales"]:
        np.testing.assert_array_equal(started[name], source[name])
        assert not started[f"{name}/Adam"].any()
    assert run_file(tmp_path)["history"] == []
    assert "Resuming" in cli(*flags, "--max-steps=0").ok().out


@pytest.fixture(scope="module")
def listing_prefix(tmp_path_factory):
    """A checkpoint with the variables that the article's listing saves, from a plain Saver."""
    prefix, weights = tmp_path_factory.mktemp("listing") / "my_capsule_network", article_weights()
    with tf.Graph().as_default(), tf.Session() as session:
        for name, shape in ARTICLE_RECORD["checkpoint_variables"].items():
            value = weights.get(name, np.full(shape, 0.5, "float32"))
            tf.Variable(value, name=name, use_resource=False)
        session.run(tf.global_variables_initializer())
        tf.train.Saver().save(session, str(prefix), write_meta_graph=False)
    return prefix


@pytest.mark.slow
def test_the_listings_own_checkpoint_evaluates_and_trains_on(
    cli, listing_prefix, digits, tmp_path, full_size
):
    x, y = article_images(digits), ARTICLE_RECORD["labels"]
    np.savez(tmp_path / "eight.npz", x_train=x, y_train=y, x_val=x, y_val=y, x_test=x, y_test=y)
    flags = ["--checkpoint", listing_prefix, "--data", tmp_path / "eight.npz"]
    expected = pytest.approx(ARTICLE_RECORD["masked_by_prediction"]["loss"], rel=1e-4)
    assert cli("eval", *flags, "--json").json()["loss"] == expected
    cli("train", *flags, "--max-steps=0").ok()
    assert run_file(listing_prefix)["best_loss"] == expected
    assert (saved_arrays(listing_prefix, "latest")["W/Adam"] == 0.5).all()


def test_format_1_opens_whole(cli, listing_prefix, digits, tmp_path, full_size):
    """format_1_run.json is frozen: every later release must read it."""
    shutil.copy(SCRIPT.parent / "tests" / "released" / "format_1_run.json", tmp_path / "run.json")
    for path in listing_prefix.parent.glob("my_capsule_network.*"):
        shutil.copy(path, tmp_path / f"best-1100{path.suffix}")
    written = run_file(tmp_path)
    with capsnet.restore(tmp_path) as network:
        assert network.fetch("y_pred", article_images(digits)).tolist() == ARTICLE_RECORD["y_pred"]
    for key, value in written.pop("settings").items():
        assert getattr(network.run.settings, key) == value
    for key in written.keys() - {"format_version", "image_shape"}:
        assert getattr(network.run, key) == written[key]
