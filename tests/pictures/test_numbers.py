"""predict reads a number as it was written."""

import csv
import json
import shutil

import numpy as np
import pytest
from helpers import ROOT, run_file, some_digits
from PIL import Image, ImageDraw
from rendering import paper, write_row
from scipy import ndimage

import capsnet
from capsnet_support.data.dataset import Split
from capsnet_tools.reader_training import __main__ as reader_training
from capsnet_tools.reader_training.examples import NO_DIGIT, make_examples

pytestmark = pytest.mark.usefixtures("full_depth")


@pytest.mark.slow  # the OCR
def test_signs_gaps_and_touching_digits(full_size, read, digits, tool, tmp_path):
    texts = ["2305", "3.75", "12,50", "-42", "25 360", "7"]
    pages = [write_row(paper(760, 160), text, 60, 50, 60, digits) for text in texts]
    pages.append(write_row(paper(360, 160), "3600", 60, 50, 60, digits, advance=0.62))
    for flags in (["--checkpoint=pretrained"], []):
        answers = read(pages, *flags)
        assert [(each["label"], each["text"]) for each in answers] == [
            (t, t) for t in [*texts, "3600"]
        ]
    assert not any(each["doubtful"] for each in answers[:6])
    assert np.argmax(answers[5]["lengths"]) == 7 and answers[0]["lengths"] is None
    rows = csv.DictReader(tool("predict", tmp_path, "--csv").ok().out.splitlines())
    assert [row["label"] for row in rows] == [*texts, "3600"]


@pytest.mark.slow  # the OCR
def test_small_writing_on_an_a4_page_is_all_found(read, digits):
    page = paper(2480, 3508)
    for row, millimetres in enumerate((10, 3, 4)):
        write_row(page, "0123456789", 300, 400 + 400 * row, round(11.8 * millimetres), digits)
    (answer,) = read([page])
    assert answer["text"].splitlines() == ["0123456789"] * 3


@pytest.mark.slow  # the OCR
def test_a_one_at_the_edge_and_a_black_margin(read, digits):
    close = write_row(paper(190, 44, 200), "000", 40, 4, 35, digits)
    ImageDraw.Draw(close).line((9, 3, 10, 40), 30, 2)
    beside_a_margin = paper(120, 200, 8)
    beside_a_margin.paste(245, (55, 0, 120, 200))
    write_row(beside_a_margin, "42", 68, 82, 14, digits)
    assert [each["text"] for each in read([close, beside_a_margin])] == ["1000", "42"]


@pytest.mark.slow  # the OCR
def test_letters_are_read_and_a_photo_is_a_doubtful_question_mark(read, digits, tmp_path_factory):
    letter, among_digits = paper(200, 200), write_row(paper(400, 160), "25", 60, 50, 60, digits)
    ImageDraw.Draw(letter).text((50, 30), "K", 20, font_size=120)
    ImageDraw.Draw(among_digits).text((210, 28), "M", 20, font_size=84)
    clouds = ndimage.gaussian_filter(np.random.RandomState(0).randn(200, 260), 5)
    photo = Image.fromarray((128 + 50 * clouds / clouds.std()).clip(0, 255).astype("uint8"))
    marked = tmp_path_factory.mktemp("marked")
    answers = read([letter, among_digits, photo, paper(90, 90)], "--save-boxes", marked)
    assert [each["label"] for each in answers] == ["K", "25M", "?", None]
    assert [each["doubtful"] for each in answers[2:]] == [True, False]
    assert len(list(marked.iterdir())) == 4


@pytest.mark.slow
def test_the_readers_own_command_trains_on_digits_and_on_non_digits(digits, tmp_path, monkeypatch):
    x, y = some_digits(digits, 4)
    examples = make_examples(Split(x[..., None], y), 400, seed=0)
    assert 0.3 < (examples.labels == NO_DIGIT).mean() < 0.6
    with capsnet.restore("pretrained-deep", fast=True) as network:  # it has seen none of them
        lengths = network.predict(examples.pixels).lengths
    answers, before = (
        lengths.argmax(axis=1),
        lengths[examples.labels == NO_DIGIT].max(axis=1).mean(),
    )
    assert (answers == examples.labels)[examples.labels != NO_DIGIT].mean() > 0.8

    np.savez(tmp_path / "few.npz", x_train=x, y_train=y)
    monkeypatch.setattr(reader_training, "VALIDATIONS", 1)
    flags = [f"--data={tmp_path / 'few.npz'}", f"--checkpoint={tmp_path}", "--steps=20"]
    assert reader_training.main(flags) == 0
    others = examples[np.flatnonzero(examples.labels == NO_DIGIT)]
    with capsnet.restore(tmp_path, fast=True) as network:
        after = network.predict(others.pixels).lengths.max(axis=1).mean()
    assert after < before - 0.1, (before, after)
    assert run_file(tmp_path)["parts"] == run_file(ROOT / "checkpoints/pretrained-reader")["parts"]


def test_a_network_of_other_signs_is_not_made_to_read_numbers(read, digits, tmp_path_factory):
    folder = shutil.copytree(
        ROOT / "checkpoints/pretrained-deep", tmp_path_factory.mktemp("n") / "run"
    )
    record = run_file(folder)
    (folder / "run.json").write_text(json.dumps(record | {"class_names": list("9876543210")}))
    (answer,) = read([write_row(paper(300, 160), "23", 60, 50, 60, digits)], "--checkpoint", folder)
    assert len(answer["label"]) == 1 and len(answer["lengths"]) == 10
