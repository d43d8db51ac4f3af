"""Capsules on a frozen backbone. Only the test marked `real_backbone` downloads the real one."""

import csv
import hashlib
import itertools
import json
import re
import shlex
import shutil
from pathlib import Path
from unittest import mock

import numpy as np
import onnx
import pytest
from explored import assert_explored, assert_page_agrees, opened, serving_files, settled, tensors_on
from helpers import ROOT, assert_same_up_to_rounding, outcome, run_file, some_digits
from PIL import Image, ImageDraw
from playwright.sync_api import expect
from runtimes import RUNTIMES
from safetensors.numpy import load_file, save_file
from scipy import ndimage
from sklearn import linear_model, metrics, model_selection

import capsnet
from capsnet import tf
from capsnet_support.checkpoint.read import assign
from capsnet_support.data.dataset import Split
from capsnet_support.data.inputs import pixels_for
from capsnet_support.model import backbone
from capsnet_support.pictures.fit_to_network import Form
from capsnet_support.pictures.kinds import are_photos
from capsnet_support.training import backbone_weights
from capsnet_support.training.backbone_weights import read_backbone
from capsnet_support.training.probes import Probes, held_out_answers, probed_images, small_pixels
from capsnet_tools.__main__ import main as tools_main
from capsnet_tools.compare.linear import fit_logistic
from capsnet_tools.compare.request import compare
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
            assign(session, tf.global_variables(), read_backbone(None, image.shape).weights)
            found = session.run(features, {X: image[None]})
        np.testing.assert_allclose(found[0, ::24], recorded[size], atol=2e-3)


def test_photos_get_it_with_no_flags_and_every_command_works(
    photos, photo_run, tiny_backbone, cli, tool, tmp_path
):
    run = run_file(photo_run)
    assert (run["settings"]["stem"], run["preparation"]) == ("pretrained", "crop")
    assert run["probe_accuracies"] == {"pixels": 1, "features": 1}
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


def test_the_explorer_explains_its_capsules(photo_run, tiny_backbone, browser):
    unexplained, texts = assert_explored(browser, photo_run)
    assert unexplained == set()
    assert "The pretrained stem stands in" in texts["overview"]


@pytest.mark.published
def test_its_published_page_crops_a_photo_as_predict_does(
    photo_run, tiny_backbone, browser, tool, tmp_path, monkeypatch
):
    monkeypatch.setenv("npm_config_offline", "true")
    tool("explore", "--checkpoint", photo_run, "--publish", tmp_path / "site").ok()
    colours = np.random.RandomState(0).randint(0, 256, (4, 4, 3), np.uint8)
    with (
        serving_files(tmp_path / "site") as address,
        opened(browser, address) as page,
        capsnet.restore(photo_run, fast=False) as network,
    ):
        assert assert_page_agrees(page, network, "drawing=ICDg4A") == set()
        for size in ((500, 400), (300, 900)):  # the second is also padded
            Image.fromarray(colours).resize(size).save(photo := tmp_path / "photo.png")
            before = page.url
            page.locator("input[type=file]").set_input_files(photo)
            expect(page).not_to_have_url(before)
            [image] = tensors_on(settled(page), "X")
            assert np.abs(255 * image[0] - pixels_for(photo, network.run)).mean() < 3


@pytest.mark.slow
def test_the_page_leads_from_a_folder_to_a_table_the_mistakes_and_onnx(
    photos, tiny_backbone, cli, tool, tmp_path, monkeypatch, capfd, untimed
):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(photos / "all", "pets")
    for number in range(5):  # copies, and labels that no network can get right
        Image.open(f"pets/red/{number}.png").save(f"pets/red/{number} again.jpg")
        Path(f"pets/green/{number}.png").rename(f"pets/red/odd {number}.png")
    page = (ROOT / "docs" / "photos.md").read_text("utf-8").split("## Results")[0]
    printed = {}
    for line in re.findall(r"^python .*", page, re.M):
        words = shlex.split(line.replace("--folds 5", "--folds 2"))
        main, (name, *flags) = (cli, words[2:]) if words[1] == "capsnet.py" else (tool, words[3:])
        flags += ["--epochs=2", "--epoch-steps=10"] * (name in ("train", "compare"))
        printed[name] = main(name, *flags).ok().out

    def rows_of(name):
        return list(csv.DictReader(Path(name).read_text("utf-8").splitlines()))

    report = Path("report/report.html").read_text("utf-8")
    wrong = [row["file"] for row in rows_of("answers.csv") if row["label"] != row["answer"]]
    assert all("odd" in name for name in wrong), wrong
    assert wrong and all(name in report for name in wrong)
    assert re.findall("<h2>(.*)</h2>", report)[2:] == [
        "The most confident mistakes", "Where the network looks", "What the routing does",
        "Settings",
    ]  # fmt: skip

    assert sum(map(int, re.findall(r"features of (\d+) images", printed["compare"]))) == 35
    results = json.loads(Path("checkpoints/pets-folds/results.json").read_text())
    _, table, *_ = results["tables"].values()  # the validation errors come first
    assert [row["Network"] for row in table] == ["dynamic", "baseline", "linear", "pixels"]
    assert all(row["AUC, %"] > 70 for row in table), table  # a fifth of the red ones are green
    for row in table:
        own = [
            r
            for r in rows_of("checkpoints/pets-folds/predictions.csv")
            if r["network"] == row["Network"]
        ]
        fold_of = {each["file"]: each["fold"] for each in own}
        assert len(own) == len(fold_of) == 35
        assert all(fold_of[f"red/{n}.png"] == fold_of[f"red/{n} again.jpg"] for n in range(5))
        expected = []
        for fold in "12":
            labels, answers, green, red = np.transpose(
                [
                    [r[k] for k in ("label", "answer", "length green", "length red")]
                    for r in own
                    if r["fold"] == fold
                ]
            )
            assert (labels == "green").sum() == 5
            lengths = np.c_[green, red].astype(float)
            expected.append(
                [
                    np.mean(labels != answers),
                    metrics.balanced_accuracy_score(labels, answers),
                    metrics.f1_score(labels, answers, average="macro"),
                    metrics.roc_auc_score(np.c_[labels == "green", labels == "red"], lengths),
                ]
            )
        found = [row[f"{key}, %"] for key in ("Test error", "Balanced accuracy", "F1", "AUC")]
        assert found == pytest.approx(100 * np.mean(expected, axis=0), abs=0.5)
    tool("compare", "--data=pets.npz", "--folds=11", "--output=more").refused("green has 10")
    predictions = Path("checkpoints/pets-folds/predictions.csv")
    predictions.write_text(predictions.read_text().replace("\n", ",my notes\n", 1))
    again = ["--data=pets.npz", "--folds=2", "--epochs=2", "--epoch-steps=10"]
    tool("compare", *again, "--output", predictions.parent).refused("column that was added")

    (lines,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    turned = Image.Exif()
    turned[0x0112] = 6
    for name, size in (("red/6", (90, 70)), ("green/7", (400, 100)), ("green/8", (3000, 2000))):
        Image.open(f"pets/{name}.png").resize(size).save("new.jpg", exif=turned)
        exec(lines, names := {})
        answer = capfd.readouterr().out.split()[0]
        (expected,) = tool("predict", "new.jpg", "--checkpoint=checkpoints/pets", "--json").json()
        assert answer == expected["label"]
        assert names["lengths"] == pytest.approx(
            expected["lengths"], abs=0.01 if size[0] > 1000 else 1e-4
        )
    assert [each.name for each in names["model"].get_overridable_initializers()] == []
    assert [each.name for each in onnx.load("pets.onnx").graph.input] == ["images"]


@pytest.fixture
def bands(tmp_path):
    """As in a spectrogram, the class is the height of a band."""
    rng, labels = np.random.RandomState(0), np.arange(120) % 6
    middles = 18 + 5 * labels + 0.7 * rng.randn(120)
    band = np.exp(-(((np.arange(64) - middles[:, None]) / 2.5) ** 2))[..., None]
    images = 150 + 36 * np.kron(rng.randn(120, 64, 8), np.ones(8)) - 70 * band
    x = images.clip(0, 255).astype("uint8")
    np.savez(
        tmp_path / "bands.npz",
        x_train=x[:90],
        y_train=labels[:90],
        x_test=x[90:],
        y_test=labels[90:],
    )
    return tmp_path / "bands.npz"


@pytest.mark.slow
def test_where_the_pixels_win_the_deep_stem_learns_their_places(
    bands, tiny_backbone, cli, tmp_path
):
    folder = ["--checkpoint", tmp_path / "run"]
    printed = cli("train", "--data", bands, *folder, "--epochs=15", "--max-steps=5").ok().out
    run = run_file(tmp_path / "run")
    pixels, features = run["probe_accuracies"].values()
    assert pixels > 0.9 > 0.7 > features
    assert f"{pixels:.0%} right on their pixels, and {features:.0%} on" in printed
    assert "Preset: deep" in printed and "--shift 1 --warp 0 --elastic 0" in printed
    with mock.patch("huggingface_hub.hf_hub_download", None):  # none of these probes again
        cli("train", *folder).ok()
        for name, flags in (("next", ["--init-from", folder[1]]), ("named", ["--preset=deep"])):
            cli(
                "train", "--data", bands, "--checkpoint", tmp_path / name, *flags, "--max-steps=0"
            ).ok()
    assert cli("eval", *folder, "--json").json()["accuracy"] >= 0.9
    assert [run_file(tmp_path / name)["settings"]["shift"] for name in ("next", "named")] == [1, 6]


@pytest.mark.slow
def test_compare_shows_the_gap_to_the_pixels(bands, tiny_backbone, untimed, tmp_path):
    rows = compare(["linear", "pixels"], bands, "pretrained", seeds=1, output=tmp_path / "out")
    assert rows[0]["Test error, %"] > 30 and rows[1]["Test error, %"] < 10


@pytest.mark.parametrize("size", [1, 4])
def test_the_probe_is_scikit_learns_ridge_with_a_group_left_out(size):
    rng, labels = np.random.RandomState(size), np.arange(60) % 3 * 2
    features, groups = 5 + rng.randn(60, 90) + rng.randn(5, 90)[labels] / 4, np.arange(60) // size
    ridge = linear_model.RidgeClassifier(alpha=0.1 * features.var(axis=0).sum())
    folds = model_selection.LeaveOneGroupOut()
    expected = model_selection.cross_val_predict(ridge, features, labels, groups=groups, cv=folds)
    assert 0.4 < np.mean(expected == labels) < 0.95
    np.testing.assert_array_equal(held_out_answers(features, labels, groups, 0.1), expected)


def test_a_lead_within_chance_or_under_five_points_is_not_clear():
    def is_clear(count, pixels_right, features_right):
        places = np.arange(count)
        return Probes(places < pixels_right, places[::-1] < features_right).pixels_clearly_win()

    assert is_clear(400, 376, 304)
    assert not (is_clear(20, 18, 15) or is_clear(400, 400, 385) or is_clear(400, 150, 360))


def test_the_probes_sample_is_small_and_even_and_its_pixels_are_means():
    labels = np.repeat(range(3), [2000, 500, 30])
    assert np.bincount(probed_images(Split(labels, labels)).labels).tolist() == [185, 185, 30]
    many = np.arange(5000) % 500
    assert {*np.bincount(probed_images(Split(many, many)).labels)} == {0, 10}
    image = np.random.RandomState(0).randint(0, 256, (96, 64, 3), "uint8")
    expected = np.transpose(Image.fromarray(image).reduce((2, 3)), (2, 0, 1)).ravel() / 255
    np.testing.assert_allclose(small_pixels(image[None])[0], expected, atol=1 / 255)


def test_the_linear_classifier_is_scikit_learns():
    rng, labels = np.random.RandomState(0), np.repeat(range(3), [40, 12, 5])
    features = rng.randn(57, 20) + rng.randn(3, 20)[labels] / 2
    expected = linear_model.LogisticRegression(class_weight="balanced", tol=1e-8).fit(
        features, labels
    )
    weights, biases = fit_logistic(features, labels, 3)
    np.testing.assert_allclose(
        np.c_[weights.T, biases], np.c_[expected.coef_, expected.intercept_], atol=2e-3
    )


def test_a_file_that_claims_to_be_the_published_one_must_be(
    weights_file, tiny_backbone, tmp_path, monkeypatch
):
    content = weights_file.read_bytes()
    monkeypatch.setattr(backbone_weights, "FILE_BYTES", len(content))
    monkeypatch.setattr(backbone_weights, "FILE_SHA256", hashlib.sha256(content).hexdigest())
    snapshot = tmp_path / "snapshots" / backbone_weights.REVISION
    shutil.copytree(weights_file.parent, snapshot)
    for folder in (snapshot, tmp_path):
        assert "backbone/layernorm.bias" in read_backbone(folder, (70, 70, 3)).weights
    quarter = len(content) // 4
    (snapshot / "model.safetensors").write_bytes(content[:-quarter] + bytes(quarter))
    with pytest.raises(capsnet.CapsNetError, match="damaged"):
        read_backbone(snapshot, (70, 70, 3))
    published = load_file(weights_file)
    del published["layernorm.bias"]
    save_file(published, snapshot / "model.safetensors")
    with pytest.raises(capsnet.CapsNetError, match="it lacks backbone/layernorm"):
        read_backbone(snapshot, (70, 70, 3))


def test_it_builds_without_a_warning(tiny_backbone, monkeypatch):
    from tensorflow.python.util import deprecation

    monkeypatch.setattr(deprecation, "_PRINTED_WARNING", {})  # or each is given only once
    with tf.Graph().as_default(), mock.patch.object(tf.get_logger(), "handle") as handle:
        capsnet.build_graph(capsnet.PRESETS["pretrained"], (70, 70, 3), fast=True, optimiser=False)
    assert handle.call_args_list == []


def test_cached_features_score_as_the_whole_graph_does(photo_run, tiny_backbone, cli):
    found = cli("eval", "--checkpoint", photo_run, "--split=validation", "--json").json()["loss"]
    assert found == pytest.approx(run_file(photo_run)["best_loss"], rel=1e-3, abs=1e-6)


@pytest.mark.slow
def test_it_resumes_exactly_and_without_the_download(photos, photo_run, tiny_backbone, tmp_path):
    capsnet.fit(photos / "photos.npz", checkpoint=tmp_path, max_steps=25, **QUICK)
    with mock.patch("huggingface_hub.hf_hub_download", None):
        capsnet.fit(checkpoint=tmp_path)
    assert outcome(tmp_path) == outcome(photo_run)


@pytest.mark.slow
def test_two_devices_give_ones_result_on_mirrored_pictures(photos, tiny_backbone, tmp_path):
    for devices in (1, 2):
        options = {"devices": devices, "flip": True, "max_steps": 3}
        capsnet.fit(photos / "photos.npz", checkpoint=tmp_path / str(devices), **options)
    assert_same_up_to_rounding(tmp_path / "2", tmp_path / "1")


@pytest.mark.slow
@pytest.mark.parametrize("form", RUNTIMES)
def test_every_export_works(form, photo_run, tiny_backbone, tool, tmp_path):
    tool("export", "--format", form, "--checkpoint", photo_run, "--output", tmp_path / "m").ok()
    images = np.random.RandomState(0).rand(3, 70, 70, 3).astype("float32")
    with capsnet.restore(photo_run) as network:
        expected = network.predict(images).lengths
    np.testing.assert_allclose(
        RUNTIMES[form](tmp_path / "m", images)["lengths"], expected, atol=1e-4
    )


@pytest.mark.slow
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
