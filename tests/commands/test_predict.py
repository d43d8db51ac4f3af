import csv
import io
import json
import sys

import numpy as np
import pytest
import reference
import rendering
from helpers import AWKWARD_NAMES, ROOT, run_file, saved_arrays
from PIL import Image

import capsnet
from capsnet_support.scoring.results import as_text_cell
from capsnet_tools.prediction.output import print_csv, print_kaggle


@pytest.mark.slow  # the OCR
def test_phone_photos_are_classified_as_well_as_clean_digits(tool, digit_run, digits, tmp_path):
    images, labels = digits["x_test"][::17], digits["y_test"][::17].astype(str)
    right = {}
    for form in ("clean", "phone_photo"):
        folder = rendering.render(form, images, tmp_path / form)
        flags = ["--checkpoint", digit_run, "--json", "--save-inputs", tmp_path / "seen"]
        rows = tool("predict", folder, *flags).json()
        right[form] = sum(row["label"] == label for row, label in zip(rows, labels, strict=True))
    assert right["clean"] >= 0.9 * len(labels) and right["phone_photo"] >= right["clean"] - 2
    np.testing.assert_array_equal(Image.open(tmp_path / "seen" / "00003.png"), images[3])
    assert (tmp_path / "seen" / "00003-2.png").exists()


def test_only_a_network_of_centred_digits_prepares_as_mnist(digit_run, digits, tmp_path):
    assert run_file(digit_run)["preparation"] == "mnist"
    np.savez(tmp_path / "moved.npz", **digits | {"x_train": np.roll(digits["x_train"], 2, axis=1)})
    assert capsnet.load_data(tmp_path / "moved.npz").kind.preparation == "resize"


@pytest.fixture
def picture(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pixels = np.random.RandomState(0).randint(0, 256, (17, 18, 3)).astype("uint8")
    Image.fromarray(pixels).save("=a.PNG")
    return pixels


def test_each_output_gives_the_networks_lengths_and_keeps_names_as_text(tool, named_run, picture):
    settings, weights = capsnet.Settings(routing_rounds=3), saved_arrays(named_run, "best")
    (lengths,) = reference.forward(weights, picture[None] / 255, [0], settings)["y_proba"]
    name, command = (
        AWKWARD_NAMES[lengths.argmax()],
        ["predict", "=a.PNG", "--checkpoint", named_run],
    )
    assert tool(*command, "--json").json() == [
        {
            "file": "=a.PNG",
            "label": name,
            "text": name,
            "lengths": pytest.approx(lengths, abs=1e-5),
            "blank": False,
            "doubtful": bool(np.diff(np.sort(lengths))[-1] < run_file(named_run)["sure_lead"]),
        }
    ]
    assert tool(*command).ok().out.startswith(f"=a.PNG: {name}  (")
    header, row = csv.reader(tool(*command, "--csv").ok().out.splitlines())
    assert header[3:-1] == [f"length {each}" for each in AWKWARD_NAMES]
    assert row[:2] == ["'=a.PNG", name.replace("=", "'=")]


def test_bad_files_are_named_and_the_rest_classified(tool, named_run, picture, tmp_path):
    (tmp_path / "cut.png").write_bytes((tmp_path / "=a.PNG").read_bytes()[:400])
    for name in ("text.jpg", "._litter.png", ".DS_Store", "Thumbs.db"):
        (tmp_path / name).write_text("no picture")
    Image.new("1", (16000, 16000)).save("huge.png")
    Image.new("L", (40, 40), 255).save("white.bmp")
    result = tool("predict", ".", "absent.png", "--checkpoint", named_run, "--json")
    assert result.status == 1
    found = [(row["file"], row["blank"], row["label"] is None) for row in json.loads(result.out)]
    assert found == [("=a.PNG", False, False), ("white.bmp", True, True)]
    causes = ["cut.png", "huge.png is past the limit", "text.jpg", "absent.png"]
    assert all(
        cause in line for cause, line in zip(causes, result.err.splitlines()[1:], strict=True)
    )


def test_an_empty_folder_is_refused(tool, named_run, tmp_path):
    tool("predict", tmp_path, "--checkpoint", named_run).refused("no pictures")


@pytest.mark.parametrize(
    ("module", "extra", "command"),
    [
        ("PIL", "pictures", "predict a.png"),
        ("PIL", "photos", "prepare a --output a.npz"),
        ("matplotlib", "report", "report"),
        ("tf2onnx", "onnx", "export --format onnx"),
    ],
)
def test_a_missing_extra_says_what_to_install(module, extra, command, tool, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    monkeypatch.chdir(ROOT)
    tool(*command.split()).refused(f'pip install ".[{extra}]"')


@pytest.mark.slow  # the OCR
@pytest.mark.usefixtures("full_depth")
def test_every_page_of_a_tiff_is_answered(tool, digits, tmp_path):
    pages = [Image.fromarray(255 - digits["x_test"][row]).resize((140, 140)) for row in (0, 100)]
    Image.new("L", (140, 140), 255).save(tmp_path / "scan.tif", save_all=True, append_images=pages)
    rows = tool("predict", tmp_path, "--json").json()
    assert [(row["page"], row["label"]) for row in rows] == [(1, None), (2, "0"), (3, "1")]


def test_redirected_csv_is_utf_8_and_a_negative_number_stays_one(monkeypatch):
    rows = [{"file": "猫.png", "label": "-1", "lengths": [1], "blank": False, "doubtful": False}]
    for show in (print_csv, print_kaggle):
        stream = io.TextIOWrapper(io.BytesIO(), "cp1252", write_through=True)
        monkeypatch.setattr(sys, "stdout", stream)
        show(rows, ["-1"])
        assert stream.buffer.getvalue().decode().splitlines()[1].startswith("猫.png,-1")
    assert as_text_cell("-1+A1") == "'-1+A1"
