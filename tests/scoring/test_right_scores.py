"""eval, fetch and predict read labels and images as the run did, and know what it has seen."""

import unicodedata

import numpy as np
import pytest
from helpers import DIGITS, outcome, some_digits
from PIL import Image

import capsnet
from capsnet_support.checkpoint.read import find_checkpoint
from capsnet_support.data.dataset import are_among
from capsnet_support.run import Run

NAMES = ["ant", "bee", "cat"]
QUICK = {"epochs": 4, "batch_size": 10}


@pytest.fixture(scope="module")
def from_one(digits, tmp_path_factory):
    """A run on dark digits, whose labels count from 1, and its test images."""
    folder = tmp_path_factory.mktemp("from_one")
    x, y = some_digits(digits, 20, 20, range(3))
    capsnet.fit(
        {"x_train": 255 - x, "y_train": y + 1, "class_names": NAMES}, checkpoint=folder, **QUICK
    )
    x, y = some_digits(digits, 10, 20, range(3), part="test")
    return folder, 255 - x, y


@pytest.fixture
def evaluate(cli, tmp_path):
    def run(checkpoint, *flags, **arrays):
        np.savez(tmp_path / "data.npz", **arrays)
        return cli("eval", "--checkpoint", checkpoint, "--data", tmp_path / "data.npz", *flags)

    return run


def test_a_subset_is_scored_by_the_runs_own_numbering(from_one, evaluate):
    folder, x, y = from_one
    x, y = x[y < 2], y[y < 2]
    with capsnet.restore(folder, fast=True) as network:
        expected = np.mean(np.array(network.predict(x).names) == np.take(NAMES, y))
        for labels in (y + 1, np.take(NAMES, y), np.take(["Ant ", "BEE"], y)):
            assert network.fetch("accuracy", x, labels) == expected > 0.9
        with pytest.raises(capsnet.CapsNetError, match=r"\[0, 1\].*\[ant, bee, cat\].* 1 to 3"):
            network.fetch("accuracy", x, y)
    for labels in (
        {"y_test": y + 1},
        {"y_test": y + 1, "class_names": NAMES},
        {"y_test": 1 - y, "class_names": ["bee", "ant"]},
    ):
        assert evaluate(folder, "--json", x_test=x, **labels).json()["accuracy"] == expected


@pytest.mark.usefixtures("full_depth")
def test_words_are_not_taken_for_a_networks_numbers(evaluate, digits):
    x, y = some_digits(digits, 1, labels=range(10), part="test")
    words = np.array([unicodedata.name(digit).split()[1].lower() for digit in "0123456789"])
    for labels in ({"y_test": words[y]}, {"y_test": y, "class_names": np.sort(words)}):
        evaluate("pretrained-deep", x_test=x, **labels).refused("[eight, five", "[0, 1, 2")


def test_numbers_that_could_be_names_or_places_are_refused():
    run = Run(capsnet.ARTICLE, (17, 17, 1), ["1", "2", "3"], first_label=0)
    x = np.zeros((2, 17, 17))
    for labels, expected in (([2, 3], [1, 2]), ([0, 1], [0, 1]), (["1", "2"], [0, 1])):
        assert (
            capsnet.load_data({"x_test": x, "y_test": labels}, run).test.labels.tolist() == expected
        )
    with pytest.raises(capsnet.CapsNetError, match=r"names .* or their places"):
        capsnet.load_data({"x_test": x, "y_test": [1, 2]}, run)


@pytest.mark.slow
@pytest.mark.usefixtures("full_depth")
def test_dark_digits_on_paper_are_read_as_light_ones_on_black(evaluate, digits, tmp_path):
    x, y = some_digits(digits, 3, part="test")
    on_paper = np.roll(200 - 0.7 * x, (2, -3), axis=(1, 2)).astype("uint8")
    for images in (255 - x, on_paper):
        assert (
            evaluate("pretrained-deep", "--json", x_test=images, y_test=y).json()["accuracy"] == 1
        )
    large = Image.fromarray(255 - x[0]).resize((200, 200))
    large.save(tmp_path / "digit.png")
    with capsnet.restore("pretrained-deep", fast=True) as network:
        assert network.predict(255 - x).names == list(map(str, y))
        assert network.predict([large, tmp_path / "digit.png"]).names == [str(y[0])] * 2
        assert network.predict(str(tmp_path / "digit.png")).names == [str(y[0])]
        np.testing.assert_allclose(network.fetch("X", 255 - x)[..., 0], 1 - x / 255, atol=1e-6)


def test_a_network_of_dark_strokes_reads_light_ones(from_one):
    folder, x, _ = from_one
    with capsnet.restore(folder, fast=True) as network:
        np.testing.assert_array_equal(network.predict(255 - x).lengths, network.predict(x).lengths)


@pytest.mark.slow
@pytest.mark.usefixtures("full_depth")
def test_init_from_trains_on_the_networks_form_and_resumes_so(digits, tmp_path):
    x, y = some_digits(digits, 3)
    for name, images in (("light", x), ("dark", 255 - x)):
        for max_steps in (1, 2):
            options = {"init_from": "pretrained-deep", "max_steps": max_steps}
            run = capsnet.fit((images, y), checkpoint=tmp_path / name, **options)
        assert run.preparation == "mnist"
    assert outcome(tmp_path / "dark") == outcome(tmp_path / "light")


def test_images_that_the_run_has_seen_are_counted_and_scored_apart(from_one, evaluate, digits):
    folder, new, y_new = from_one
    old, y_old = some_digits(digits, 20, 20, range(3))
    wrong = (y_old + 1) % 3  # so that the two scores must differ
    arrays = {"x_test": np.r_[255 - old, new], "y_test": np.r_[wrong, y_new] + 1}
    alone = evaluate(folder, "--json", x_test=new, y_test=y_new + 1).json()
    found = evaluate(folder, "--json", **arrays).json()
    assert (alone["seen"], found["seen"], found["unseen_accuracy"]) == (0, 60, alone["accuracy"])
    assert found["accuracy"] < 0.4
    first, second, *_ = evaluate(folder, **arrays).out.splitlines()
    assert f"{alone['accuracy']:.2%}" in first and "(30 images)" in first
    assert "leaves out 60" in second and f"on all 90: {found['accuracy']:.2%}" in second
    assert found["unseen"]["loss"] == pytest.approx(alone["loss"], rel=1e-5)


@pytest.mark.usefixtures("full_depth")
def test_the_shipped_networks_know_the_bundled_digits(cli, digits):
    printed = cli("eval", "--checkpoint", "pretrained-deep", "--data", DIGITS).ok().out
    assert "has seen all 1000" in printed
    run, _ = find_checkpoint("pretrained")
    assert are_among(digits["x_train"][..., None], "".join(run.seen.values())).all()


def test_validation_images_that_are_added_later_are_scored(tiny_run, tiny_arrays, evaluate):
    added = {"x_val": tiny_arrays["x_test"], "y_val": tiny_arrays["y_test"]}
    found = evaluate(tiny_run, "--split=validation", "--json", **tiny_arrays, **added).json()
    assert found["examples"] == 9  # the run's own hold-out has 3
    assert found["loss"] == evaluate(tiny_run, "--json", **tiny_arrays).json()["loss"]


@pytest.mark.slow
@pytest.mark.parametrize("side", [28, 20])
def test_a_few_light_images_among_dark_ones_are_scored_as_they_trained(side, digits, tmp_path):
    x, y = some_digits(digits, 300, side)
    x[[7, 1501]] = 255 - x[[7, 1501]]  # too few for any sample to be sure of meeting
    capsnet.fit((x, y), "tuned", checkpoint=tmp_path, max_steps=0)
    with capsnet.restore(tmp_path, fast=True) as network:
        as_given = network.fetch("y_proba", x[7])[:, 0, :, 0]
        np.testing.assert_array_equal(network.predict(x[7]).lengths, as_given)


@pytest.mark.parametrize(("white", "expected"), [(255, 1 / 255), (1, 1)])
def test_zeros_and_ones_get_the_training_scale_in_any_batch(white, expected, tiny_arrays, tmp_path):
    x, y = tiny_arrays["x_train"], tiny_arrays["y_train"]
    binary = (x > 100).astype("uint8")
    capsnet.fit((x if white == 255 else binary, y), "tuned", checkpoint=tmp_path, max_steps=0)
    with capsnet.restore(tmp_path, fast=True) as network:
        for images in (binary[0], [binary[0], x[1]], binary.astype(int)):
            assert network.fetch("X", images)[0].max() == pytest.approx(expected)
        assert network.fetch("X", binary[0] / 1).max() == 1
