"""The preset and the settings that the data chooses."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import some_digits
from scipy import ndimage

import capsnet
from capsnet import Settings
from capsnet_support.data.batches import augment
from capsnet_support.data.dataset import Dataset, Split
from capsnet_support.pictures.kinds import PHOTOS, STROKES
from capsnet_support.settings import DEEP
from capsnet_support.training.new_run import new_run, values_for
from capsnet_support.training.options import TrainOptions


def textures(count, blur, seed=0):
    noise = np.random.RandomState(seed).rand(count, 32, 32, 3)
    smooth = ndimage.gaussian_filter(noise, (0, *blur, 0))
    return (128 + 60 * (smooth - 0.5) / smooth.std()).clip(0, 255)


def chosen(pixels, labels):
    train = Split(pixels.reshape(*pixels.shape[:3], -1), labels)
    return values_for(Dataset("", train, train[:1], train[:0], []), DEEP)


def test_strokes_are_told_from_photos_and_neither_is_mirrored_unasked(digits):
    x, y = some_digits(digits, 15, 32)
    photos = textures(len(x), (3, 3))
    for images, expected in ((x, STROKES), (255 - x, STROKES), (photos, PHOTOS)):
        kind, values = chosen(images, y)
        assert kind == expected and "flip" not in values


@pytest.mark.parametrize(
    ("change", "preset"),
    [
        (lambda x: x, "article"),
        (lambda x: 255 - x, "deep"),
        (lambda x: x[:, 1:], "deep"),
        (lambda x: np.stack([x, x // 2, x], axis=-1), "deep"),
    ],
)
def test_with_no_preset_the_data_chooses_one(change, preset, digits, capfd):
    x, y = some_digits(digits, 3, labels=range(2))
    run, _ = new_run(TrainOptions.of(capsnet.SCRIPT, (change(x), y), None, "", {}), None)
    assert f"Preset: {preset}, since" in capfd.readouterr().out
    assert run.settings.stem == preset
    assert (run.settings == capsnet.ARTICLE) == (preset == "article")


def test_a_small_set_gets_more_epochs_and_an_uneven_one_is_balanced():
    def values(*counts):
        labels = np.repeat(range(len(counts)), counts)
        return chosen(np.zeros((len(labels), 17, 17), "uint8"), labels)[1]

    large, small, uneven = values(27500, 27500), values(15, 15), values(300, 300, 30, 15)
    assert large["epochs"] == capsnet.PRESETS["deep"].epochs < small["epochs"]
    assert [each["batch_size"] for each in (large, small, uneven)] == [100, 8, 64]
    assert [each["balance"] for each in (large, small, uneven)] == [False, False, True]
    assert values(60, 40)["balance"] and not values(6179, 4987)["balance"]  # MNIST's extremes


@pytest.mark.parametrize(("images", "steps"), [(60, 100), (5000, 300)])
def test_a_backbones_head_is_balanced_and_offers_no_early_checkpoint(images, steps):
    train = Split(np.zeros((images, 17, 17, 1), "uint8"), np.arange(images) % 2)
    _, values = values_for(
        Dataset("", train, train[:1], train[:0], []), capsnet.PRESETS["pretrained"]
    )
    assert values == {"epochs": 3, "epoch_steps": steps, "balance": True}


def test_the_users_own_values_stand(tiny, tmp_path):
    settings = replace(capsnet.PRESETS["deep"], shift=5)
    run = capsnet.fit(tiny, settings, checkpoint=tmp_path, max_steps=0, batch_size=100)
    assert (run.settings.shift, run.settings.batch_size, run.settings.epochs) == (5, 100, 60)
    assert "epochs" in run.suited and not {"shift", "batch_size"} & {*run.suited}


def test_the_border_fill_leaves_no_black_on_a_coloured_ground():
    ground = np.tile(np.float32([1, 0.5, 0.25]), (20, 18, 18, 1))
    settings = Settings(shift=3, warp=1, elastic=1, erase=1, fill="border")
    np.testing.assert_allclose(augment(ground, settings, np.random.RandomState(0)), ground)


def test_balancing_draws_each_class_equally_often():
    train = Split(np.zeros((645, 17, 17, 1), "uint8"), np.repeat(range(4), [300, 300, 30, 15]))
    batches = [capsnet.training_batch(train, Settings(balance=True), step) for step in range(13)]
    counts = np.bincount(np.concatenate([labels for _, labels in batches]))
    assert counts.sum() == 645 and np.ptp(counts) <= 3


def test_the_plain_finish_is_the_last_share_of_the_steps():
    train = Split(np.full((50, 17, 17, 1), 255, "uint8"), np.zeros(50))
    settings = Settings(shift=2, plain_finish=0.2)
    plain = [bool(capsnet.training_batch(train, settings, step)[0].all()) for step in range(10)]
    assert plain == [False] * 8 + [True] * 2
