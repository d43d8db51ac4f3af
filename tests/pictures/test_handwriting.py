"""Lined paper, boxes, rows of digits and doubt."""

import csv

import numpy as np
import pytest
import rendering
from PIL import Image, ImageDraw
from test_mnist_form import likeness, prepared

pytestmark = pytest.mark.usefixtures("full_depth")


@pytest.mark.slow
@pytest.mark.parametrize("paper", ["ruled", "squared", "boxed"])
def test_printed_lines_are_not_ink(paper, digits):
    rng, scores = np.random.RandomState(0), []
    for digit in digits["x_test"][::40]:
        page = Image.new("L", (200, 240), 240)
        page.paste(30, (30, 50), Image.fromarray(digit).resize((140, 140)))
        scores.append(likeness(prepared(rendering.with_lines(page, paper, rng)), prepared(page)))
    assert min(scores) > 0.8 and np.mean(scores) > 0.97
    assert prepared(rendering.with_lines(Image.new("L", (200, 240), 240), paper, rng)) is None


def test_the_edge_of_a_box_goes_and_a_straight_stroke_stays():
    one = Image.new("L", (90, 140), 255)
    ImageDraw.Draw(one).line([(45, 30), (45, 110)], 140, 3)
    cut_askew, ruled = one.copy(), one.copy()
    ImageDraw.Draw(cut_askew).line([(20, 0), (84, 2), (87, 6), (89, 100)], 0, 3)
    for y in (30, 110):
        ImageDraw.Draw(ruled).line([(0, y), (90, y)], 140, 1)
    for picture in (cut_askew, ruled):
        assert likeness(prepared(picture), prepared(one)) > 0.95


def test_a_thin_seven_cut_close_keeps_its_bar():
    page = Image.new("L", (300, 300), 255)
    ImageDraw.Draw(page).line([(100, 100), (180, 100), (120, 220)], 0, 3)
    assert likeness(prepared(page.crop((99, 98, 183, 222))), prepared(page)) > 0.9


@pytest.mark.slow  # the OCR
def test_rows_are_read_in_order_under_uneven_light(digits, tool, tmp_path):
    rows = np.random.RandomState(0).permutation(1000)[:18].reshape(3, 6)
    photo, boxes = rendering.photo_of_rows(digits["x_test"][rows], np.random.RandomState(0))
    photo.resize((3 * photo.width, 3 * photo.height)).save(tmp_path / "rows.jpg")
    command = ["predict", tmp_path / "rows.jpg", "--digits"]
    (found,) = tool(*command, "--json", "--save-boxes", tmp_path / "boxes").json()
    lines = ["".join(map(str, row)) for row in digits["y_test"][rows]]
    assert found["text"] == "\n".join(lines)
    np.testing.assert_allclose([d["box"] for d in found["digits"]], 3 * np.array(boxes), atol=15)
    assert np.ptp(Image.open(tmp_path / "boxes" / "rows.png"), axis=-1).max() > 100  # coloured
    assert " / ".join(lines) in tool(*command).ok().out
    table = list(csv.DictReader(tool(*command, "--csv").ok().out.splitlines()))
    assert [row["row"] for row in table] == list("111111222222333333")

    result = tool(*command[:2], "--json")
    assert result.json()[0]["label"] == found["text"] and "pretrained-reader" in result.err


@pytest.mark.slow  # the OCR
def test_a_detached_flag_belongs_to_its_five(tool, tmp_path):
    page = Image.new("L", (300, 200), 255)
    draw = ImageDraw.Draw(page)
    draw.line([(70, 55), (64, 95), (95, 95), (108, 118), (92, 145), (58, 142)], 0, 5)
    draw.line([(80, 50), (120, 48)], 0, 5)
    draw.line([(150, 50), (140, 145)], 0, 5)
    page.save(tmp_path / "51.png")
    assert tool("predict", tmp_path, "--digits", "--json").json()[0]["text"] == "51"
