"""TensorFlow 1's own way to restore, with none of our code."""

import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
import reference
from helpers import ROOT, cut, run_file, saved_arrays

import capsnet
from capsnet import tf

ARTICLES = ("caps1_output", "W_tiled", "caps2_predicted", "agreement", "y_pred", "decoder_output")


def plainly_fetched(folder, names, images):
    with tf.Graph().as_default(), tf.Session() as session:
        path = tf.train.latest_checkpoint(folder)
        tf.train.import_meta_graph(f"{path}.meta").restore(session, path)
        feed = {"X:0": images, "y:0": np.zeros(len(images))}
        return session.run({name: f"{name}:0" for name in names}, feed)


def test_a_moved_run_of_the_fast_graph_gives_the_articles_tensors(tiny, tiny_arrays, tmp_path):
    settings = capsnet.Settings(epochs=2, batch_size=7, w_stddev=1)
    capsnet.fit(tiny, settings, checkpoint=tmp_path / "run", fast=True, max_steps=4)
    moved = (tmp_path / "run").rename(tmp_path / "moved")
    assert tf.train.latest_checkpoint(moved) == str(moved / "best-3")
    images = tiny_arrays["x_test"][..., None] / 255
    found = plainly_fetched(moved, [*ARTICLES, "y_proba"], images)
    expected = reference.forward(saved_arrays(moved, "best"), images, [0] * 9, settings)
    np.testing.assert_allclose(found["y_proba"].squeeze(), expected["y_proba"], atol=1e-5)


def test_the_restored_graph_trains_and_has_no_gradient_of_ours(tiny_run):
    path = tf.train.latest_checkpoint(tiny_run)
    assert b"_gradient_op_type" not in (tiny_run / f"{path}.meta").read_bytes()
    with tf.Graph().as_default(), tf.Session() as session:
        tf.train.import_meta_graph(f"{path}.meta").restore(session, path)
        before = session.run("W:0")
        session.run("training_op", {"X:0": np.ones((2, 18, 18, 1)), "y:0": [0, 1]})
        assert (session.run("W:0") != before).any()


@pytest.mark.parametrize("name", ["", "-deep", "-overlap", "-reader"])
def test_a_shipped_network_gives_what_restore_gives(name, digits, full_size):
    folder = ROOT / "checkpoints" / f"pretrained{name}"
    with capsnet.restore(folder, batch_size=2) as network:
        margin = (network.run.image_shape[0] - 28) // 2
        images = np.pad(digits["x_test"][::500] / 255, [(0, 0), *[(margin, margin)] * 2])[..., None]
        expected = dict(zip(ARTICLES, network.fetch(ARTICLES, images), strict=True))
    for key, value in plainly_fetched(folder, ARTICLES, images).items():
        np.testing.assert_allclose(value, expected[key], atol=1e-4, err_msg=key)


def test_exported_and_recovered_folders_name_their_best(tool, run_copy, tmp_path):
    tool("export", "--format=weights", "--checkpoint", run_copy, "--output", tmp_path / "w").ok()
    cut(run_copy / f"{run_file(run_copy)['best']}.index")
    tool("recover", "--checkpoint", run_copy).ok()
    for folder in (tmp_path / "w", run_copy):
        found = plainly_fetched(folder, ["W"], np.ones((1, 18, 18, 1)))
        np.testing.assert_array_equal(found["W"], saved_arrays(folder, "best")["W"])


def test_a_finished_run_without_these_files_gains_them_from_train(cli, run_copy):
    for path in [run_copy / "checkpoint", *run_copy.glob("*.meta")]:
        path.unlink()
    cli("train", "--checkpoint", run_copy).ok()
    found = plainly_fetched(run_copy, ["W"], np.ones((1, 18, 18, 1)))
    np.testing.assert_array_equal(found["W"], saved_arrays(run_copy, "best")["W"])


def test_a_file_of_the_users_called_checkpoint_is_left_alone(cli, run_copy):
    (run_copy / "checkpoint").write_text('model_checkpoint_path: "mine"\n')
    cli("train", "--checkpoint", run_copy, "--epochs=3").ok()
    assert (run_copy / "checkpoint").read_text() == 'model_checkpoint_path: "mine"\n'


@pytest.mark.slow
def test_the_readmes_restore_runs_without_our_code(tmp_path):
    shutil.copytree(ROOT / "checkpoints" / "pretrained", tmp_path / "checkpoints" / "quick")
    shutil.copytree(ROOT / "data", tmp_path / "data")
    program = re.search(r"```python\n(.*?)```", (ROOT / "README.md").read_text("utf-8"), re.S)[1]
    assert "capsnet" not in program
    done = subprocess.run([sys.executable, "-c", program], cwd=tmp_path, capture_output=True)
    assert done.stdout.strip() == b"[0 1 2 3 4 5 6 7 8 9]", done.stderr
