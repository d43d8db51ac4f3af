"""The networks that ship in checkpoints/."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
import reference
from helpers import DIGITS, ROOT, run_file, saved_arrays

import capsnet
from capsnet_support.checkpoint.read import find_checkpoint

pytestmark = pytest.mark.usefixtures("full_size")
PRETRAINED, DEEP = ROOT / "checkpoints" / "pretrained", ROOT / "checkpoints" / "pretrained-deep"
OVERLAP = ROOT / "checkpoints" / "pretrained-overlap"


@pytest.mark.parametrize("folder", [PRETRAINED, DEEP])
@pytest.mark.parametrize("fast", [False, True])
def test_it_opens_on_both_graphs_and_computes_what_numpy_does(folder, fast, digits):
    images, labels = digits["x_test"][::100, :, :, None] / 255, digits["y_test"][::100]
    with capsnet.restore(folder, fast=fast) as network:
        lengths, settings = network.fetch("y_proba", images)[:, 0, :, 0], network.run.settings
    expected = reference.forward(saved_arrays(folder, "best"), images, labels, settings)
    np.testing.assert_allclose(lengths, expected["y_proba"], atol=1e-5)
    np.testing.assert_array_equal(lengths.argmax(axis=1), labels)


@pytest.mark.parametrize(("folder", "preset"), [(PRETRAINED, "tuned"), (DEEP, "deep")])
def test_it_is_its_presets_run_with_the_lowest_validation_loss(folder, preset):
    run, _ = find_checkpoint(folder)
    losses = {
        int(path.stem.split("-")[1]): np.genfromtxt(path, delimiter=",", names=True)["val_loss"]
        for path in (ROOT / "docs" / "histories").glob(f"{preset}-4?.csv")
    }
    seed = min(losses, key=lambda seed: losses[seed].min())
    assert run.settings == replace(capsnet.PRESETS[preset], seed=seed)
    assert run.best_loss == pytest.approx(losses[seed].min())


def test_predict_reads_the_readmes_picture_with_no_flags(tool):
    (row,) = tool("predict", ROOT / "docs" / "images" / "digit.jpg", "--json").json()
    assert row["label"] == "7"


@pytest.mark.slow
def test_train_starts_from_it_and_never_overwrites_it(cli, tmp_path):
    source, new = shutil.copytree(PRETRAINED, tmp_path / "pretrained"), tmp_path / "new"
    cli("train", "--data", DIGITS, "--checkpoint", source).refused("--init-from")
    assert run_file(source) == run_file(PRETRAINED)
    cli("train", "--data", DIGITS, "--init-from", source, "--checkpoint", new, "--max-steps=0").ok()
    started = saved_arrays(new, "latest")
    for name, shipped in saved_arrays(PRETRAINED, "best").items():
        np.testing.assert_array_equal(started[name], shipped)


@pytest.mark.slow
@pytest.mark.parametrize("fast", [False, True])
def test_the_overlap_network_finds_both_digits_of_a_pair(fast, digits):
    first = np.arange(0, 1000, 5)
    second = (first - 299) % 1000  # the digits are sorted, a hundred of each class
    images = np.zeros((200, 36, 36, 1))
    images[:, 1:29, 2:30, 0] += digits["x_test"][first] / 255
    images[:, 7:35, 6:34, 0] += digits["x_test"][second] / 255
    images, labels = images.clip(max=1), digits["y_test"][np.c_[first, second]]
    with capsnet.restore(OVERLAP, fast=fast) as network:
        lengths, settings = network.predict(images).lengths, network.run.settings
    weights = saved_arrays(OVERLAP, "best")
    expected = reference.forward(weights, images[::20], labels[::20, 0], settings)
    np.testing.assert_allclose(lengths[::20], expected["y_proba"], atol=1e-5)
    both_right = (np.sort(lengths.argsort(axis=1)[:, -2:]) == np.sort(labels)).all(axis=1)
    assert both_right.mean() > 0.92  # the documented 95%, less two sampling errors


def test_the_overlap_network_is_the_documented_run_in_under_20_megabytes():
    run, _ = find_checkpoint(OVERLAP)
    history = np.genfromtxt(ROOT / "docs/histories/overlap-deep.csv", delimiter=",", names=True)
    assert run.best_loss == pytest.approx(history["val_loss"].min())
    assert sum(path.stat().st_size for path in OVERLAP.iterdir()) < 20e6
