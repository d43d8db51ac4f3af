"""Capsules on a frozen backbone. Only the test marked `real_backbone` downloads the real one."""

import itertools
import json
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
from explored import assert_every_view_answers
from helpers import assert_same_up_to_rounding, outcome, run_file, some_digits
from PIL import Image, ImageDraw
from runtimes import RUNTIMES
from safetensors.numpy import save_file
from scipy import ndimage

import capsnet
from capsnet import tf
from capsnet_support.checkpoint.read import assign
from capsnet_support.model import backbone
from capsnet_support.model.backbone_weights import read_backbone
from capsnet_support.pictures.fit_to_network import Form
from capsnet_support.pictures.kinds import are_photos
from capsnet_tools.__main__ import main as tools_main
from capsnet_tools.importers.pictures import Survey, default_form

TINY = {"WIDTH": 16, "LAYERS": 1, "HEADS": 2}
QUICK = {"epochs": 2, "epoch_steps": 20, "batch_size": 12}
COLOURS = {"red": (170, 70, 70), "green": (70, 170, 70)}


@pytest.fixture(scope="module")
def weights_file(tmp_path_factory):
    """A tiny random backbone, in the published file's layout."""
    with mock.patch.multiple(backbone, **TINY):
        with tf.Graph().as_default():
            backbone.image_features(tf.placeholder(tf.float32, [None, 112, 112, 3]))
            shapes = {v.op.name.removeprefix("backbone/"): v.shape for v in tf.global_variables()}
        shapes = {name: shape[::-1] if len(shape) == 2 else shape for name, shape in shapes.items()}
        shapes["embeddings.patch_embeddings.projection.weight"] = (16, 3, 14, 14)
        rng, path = np.random.RandomState(0), tmp_path_factory.mktemp("tiny") / "model.safetensors"
        save_file(
            {name: rng.normal(0, 0.3, shape).astype("f") for name, shape in shapes.items()}, path
        )
    return path


@pytest.fixture
def tiny_backbone(weights_file, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", lambda *_, **__: weights_file)
    with mock.patch.multiple(backbone, **TINY):
        yield


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    """Cloudy pictures of two colours, in two shapes, and the file that prepare makes of them."""
    folder, rng = tmp_path_factory.mktemp("photos"), np.random.RandomState(0)
    for (name, colour), number in itertools.product(COLOURS.items(), range(15)):
        clouds = ndimage.gaussian_filter(rng.randn(70, 90 + 60 * (number % 2), 1), 6)
        pixels = (colour + 45 * clouds / clouds.std()).clip(0, 255).astype("uint8")
        (folder / "all" / name).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / "all" / name / f"{number}.png")
    assert tools_main(["prepare", str(folder / "all"), f"--output={folder / 'photos.npz'}"]) == 0
    return folder


@pytest.fixture(scope="module")
def photo_run(photos, weights_file):
    with mock.patch.multiple(backbone, **TINY):
        capsnet.fit(
            photos / "photos.npz", checkpoint=photos / "run", backbone=weights_file, **QUICK
        )
    return photos / "run"


@pytest.mark.real_backbone
def test_the_backbone_computes_what_transformers_does(digits):
    recorded = json.loads(Path(__file__).with_name("backbone_reference.json").read_text())
    for size, blocks in (("196x196", (7, 7)), ("112x168", (4, 6))):
        planes = [np.kron(digits["x_test"][row], np.ones(blocks)) for row in (0, 300, 700)]
        image = np.stack(planes, axis=-1) / 255
        with tf.Graph().as_default(), tf.Session() as session:
            X = tf.placeholder(tf.float32, [None, *image.shape])
            features = backbone.image_features(X)
            assign(session, tf.global_variables(), read_backbone(None, image.shape))
            found = session.run(features, {X: image[None]})
        np.testing.assert_allclose(found[0, ::24], recorded[size], atol=2e-3)


def test_photos_get_it_with_no_flags_and_every_command_works(
    photos, photo_run, tiny_backbone, cli, tool, tmp_path
):
    run = run_file(photo_run)
    assert (run["settings"]["stem"], run["preparation"]) == ("pretrained", "crop")
    assert 0 < run["sure_lead"] != 0.7
    assert cli("eval", "--checkpoint", photo_run, "--json").json()["accuracy"] == 1
    flags = ["--checkpoint", photo_run, "--json", "--save-inputs", tmp_path / "seen"]
    assert {row["label"] for row in tool("predict", photos / "all" / "red", *flags).json()} == {
        "red"
    }
    data = capsnet.load_data(photos / "photos.npz")
    prepared = {
        image.tobytes()
        for split in (data.train, data.validation, data.test)
        for image in split.pixels
    }
    assert {Image.open(path).tobytes() for path in (tmp_path / "seen").iterdir()} < prepared
    tool("report", "--checkpoint", photo_run, "--output", tmp_path).ok()
    assert "Reconstructions" not in (tmp_path / "report.html").read_text()
    assert_every_view_answers(photo_run)


def test_it_builds_without_a_warning(tiny_backbone, monkeypatch):
    from tensorflow.python.util import deprecation

    monkeypatch.setattr(deprecation, "_PRINTED_WARNING", {})  # or each is given only once
    with tf.Graph().as_default(), mock.patch.object(tf.get_logger(), "handle") as handle:
        capsnet.build_graph(capsnet.PRESETS["pretrained"], (70, 70, 3), fast=True, optimiser=False)
    assert handle.call_args_list == []


def test_cached_features_score_as_the_whole_graph_does(photo_run, tiny_backbone, cli):
    found = cli("eval", "--checkpoint", photo_run, "--split=validation", "--json").json()["loss"]
    assert found == pytest.approx(run_file(photo_run)["best_loss"], rel=1e-3, abs=1e-6)


def test_it_resumes_exactly_and_without_the_download(photos, photo_run, tiny_backbone, tmp_path):
    capsnet.fit(photos / "photos.npz", checkpoint=tmp_path, max_steps=25, **QUICK)
    with mock.patch("huggingface_hub.hf_hub_download", None):
        capsnet.fit(checkpoint=tmp_path)
    assert outcome(tmp_path) == outcome(photo_run)


def test_two_devices_give_ones_result_on_mirrored_pictures(photos, tiny_backbone, tmp_path):
    for devices in (1, 2):
        options = {"devices": devices, "flip": True, "max_steps": 3}
        capsnet.fit(photos / "photos.npz", checkpoint=tmp_path / str(devices), **options)
    assert_same_up_to_rounding(tmp_path / "2", tmp_path / "1")


@pytest.mark.parametrize("form", RUNTIMES)
def test_every_export_works(form, photo_run, tiny_backbone, tool, tmp_path):
    tool("export", "--format", form, "--checkpoint", photo_run, "--output", tmp_path / "m").ok()
    images = np.random.RandomState(0).rand(3, 70, 70, 3).astype("float32")
    with capsnet.restore(photo_run) as network:
        expected = network.predict(images).lengths
    np.testing.assert_allclose(
        RUNTIMES[form](tmp_path / "m", images)["lengths"], expected, atol=1e-4
    )


def test_without_the_weights_one_line_says_what_to_do(photos, cli, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.hf_hub_download", mock.Mock(side_effect=ConnectionError))
    flags = ["train", "--data", photos / "photos.npz", "--checkpoint", tmp_path / "run"]
    cli(*flags).refused("model.safetensors", "--backbone FILE", "--preset deep")
    cli(*flags, "--backbone", photos / "photos.npz").refused("photos.npz is not facebook/dinov2")
    assert not (tmp_path / "run").exists()
    assert "shrinks these images to 18×18" in cli(*flags, "--preset=deep", "--max-steps=0").ok().out


def test_a_long_picture_keeps_its_proportions_and_most_of_its_length():
    picture = Image.new("RGB", (900, 300), "white")
    for centre in (170, 450):
        ImageDraw.Draw(picture).circle((centre, 150), 50, "black")
    is_disc = Form((90, 90, 3), "crop").of(picture)[..., 0] < 128
    discs = ndimage.find_objects(ndimage.label(is_disc)[0])
    assert [(rows.stop - rows.start, columns.stop - columns.start) for rows, columns in discs] == [
        pytest.approx((13.3, 13.3), abs=1)
    ] * 2


def test_drawings_and_tiny_pictures_stay_with_the_deep_stem(digits, photos):
    clouds = capsnet.load_data(photos / "photos.npz").train.pixels
    drawings = 255 - some_digits(digits, 3, side=112)[0][..., None]
    assert are_photos(clouds) and not are_photos(clouds[:, :32, :32]) and not are_photos(drawings)


def test_a_large_set_gets_a_size_that_fits_the_limit(photos):
    pages = [(640, 480)] * 2000  # 60,000 pictures in all
    survey = Survey(dict.fromkeys(photos.glob("all/*/*.png"), pages))
    assert default_form(survey, None).shape == (140, 140, 3)
