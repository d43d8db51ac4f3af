"""Presets, schedules, shuffling and augmentation."""

import numpy as np
import pytest
from helpers import TINY_FLAGS, run_file, saved_arrays

import capsnet
from capsnet import Settings
from capsnet_support.data.batches import augment
from capsnet_support.data.dataset import Split


def augmented(image, count, **settings):
    batch = np.tile(image[None, :, :, None].astype("float32"), (count, 1, 1, 1))
    return augment(batch, Settings(**settings), np.random.RandomState(0))[..., 0]


def test_shifts_are_whole_pixels_with_zero_fill():
    image = np.random.RandomState(0).rand(18, 21).astype("float32")
    padded = np.pad(image, 2)
    expected = {padded[r : r + 18, c : c + 21].tobytes() for r in range(5) for c in range(5)}
    assert {each.tobytes() for each in augmented(image, 300, shift=2)} == expected


def test_flips_mirror_left_to_right():
    image = np.random.RandomState(0).rand(18, 21).astype("float32")
    found = {each.tobytes() for each in augmented(image, 20, flip=True)}
    assert found == {image.tobytes(), image[:, ::-1].tobytes()}


def test_a_warp_of_one_turns_by_12_degrees_and_scales_by_12_percent():
    image = np.zeros((61, 61))
    image[29:32, 49:52] = 1  # 20 pixels right of the middle, where shear has no effect
    results = augmented(image, 400, warp=1.0)
    y, x = [(results * axis).sum((1, 2)) / results.sum((1, 2)) for axis in np.mgrid[-30:31, -30:31]]
    assert 11 < np.degrees(abs(np.arctan2(y, x))).max() < 16
    assert 17 < np.hypot(y, x).min() < 18.2 and 22.2 < np.hypot(y, x).max() < 24


def test_elastic_moves_pixels_as_far_as_asked_and_neighbours_together():
    ramp = np.tile(np.arange(28.0), (28, 1))  # a pixel's value is its column
    moves = (augmented(ramp, 500, elastic=1.5) - ramp)[:, 8:20, 8:20]
    assert moves.mean() == pytest.approx(0, abs=0.15)
    assert moves.std() == pytest.approx(1.5, rel=0.1)
    assert np.diff(moves).std() < 0.25 * moves.std()


def test_erasing_blanks_one_rectangle_in_its_share_of_the_images():
    holes = [each == 0 for each in augmented(np.ones((28, 28)), 500, erase=0.3) if not each.all()]
    assert len(holes) == pytest.approx(150, abs=30)
    assert all(hole.sum() == hole.any(0).sum() * hole.any(1).sum() < 784 / 4 for hole in holes)


def test_each_epoch_shows_every_image_once_in_a_new_order():
    train = Split(np.zeros((23, 17, 17, 1), "uint8"), np.arange(23))

    def order(steps, seed=42):
        settings = Settings(batch_size=10, seed=seed)
        return [y for step in steps for y in capsnet.training_batch(train, settings, step)[1]]

    orders = [order(range(3)), order(range(3, 6)), order(range(3), seed=1)]
    assert all(sorted(each) == list(range(23)) for each in orders)
    assert len({tuple(each) for each in orders}) == 3


def test_schedules():
    def rates(steps, **settings):
        return [Settings(**settings).rate_at(step, 1000) for step in steps]

    assert rates([0, 9999]) == [0.001, 0.001]
    assert rates([0, 2000], schedule="exponential", decay=0.5) == pytest.approx([0.001, 0.00025])
    linear = rates([0, 250, 500, 5250, 9999], schedule="linear")
    assert linear == pytest.approx([0, 0.0005, 0.001, 0.0005, 0], abs=2e-6)


@pytest.mark.slow
def test_flags_override_the_preset_and_travel_with_the_checkpoint(cli, tiny, tmp_path):
    flags = ["--data", tiny, "--checkpoint", tmp_path, *TINY_FLAGS, "--preset=paper"]
    flags += ["--conv2-relu", "--schedule=linear", "--learning-rate=0.003"]
    cli("train", *flags, "--max-steps=0").ok()
    assert saved_arrays(tmp_path, "latest")["W"].std() == pytest.approx(0.1, rel=0.05)
    cli("train", "--checkpoint", tmp_path, "--max-steps=1").ok()
    # Adam's first step moves a weight by the rate: here that of 1/12 of the way through.
    moved = abs(saved_arrays(tmp_path, "latest")["decoder_output/bias"]).max()
    assert moved == pytest.approx(0.003 * (11 / 12) / 0.95, rel=0.01)
    assert run_file(tmp_path)["settings"]["conv2_relu"] is True
    for path in (tmp_path, tmp_path / "latest-1"):
        with capsnet.restore(path) as network:
            assert "caps2_output_round_3" in network.tensors


@pytest.mark.parametrize(
    "flag",
    [
        "--epochs=0",
        "--batch-size=-1",
        "--learning-rate=nan",
        "--w-stddev=inf",
        "--erase=2",
        "--seed=x",
        "--schedule=cosine",
        "--max-steps=-1",
        "--memory-limit=nan",
        "--weight-decay=0.1",
        "--muon-factor=3",
        "--stem-side=40",
        "--decay=0.5",
    ],
)
def test_bad_flags_are_refused(flag, cli, tiny, tmp_path):
    cli("train", "--data", tiny, "--preset=article", "--checkpoint", tmp_path, flag).refused(
        flag.split("=")[0]
    )


def test_whole_floats_are_the_same_settings_as_whole_numbers():
    train = Split(np.zeros((23, 17, 17, 1), "uint8"), np.arange(23))
    orders = [
        capsnet.training_batch(train, Settings(batch_size=size, seed=seed), 1)[1].tolist()
        for size, seed in ((5, 42), (5.0, 42.0), (np.float32(5), np.int8(42)))
    ]
    assert orders[0] == orders[1] == orders[2]
