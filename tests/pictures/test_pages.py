"""Signs, forms and pages: all the ink is read, or the answer is doubtful."""

import csv
import itertools
import os
import socket
import subprocess
import sys

import drawn_pages
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw, ImageOps, TiffImagePlugin
from rendering import paper, write_row

from capsnet_support.pictures.handwriting.page import read_page
from capsnet_tools.reading import ocr

pytestmark = pytest.mark.usefixtures("full_depth")


def texts(answers):
    return [each["text"] for each in answers]


def printed(text):
    page = paper(600, 140)
    ImageDraw.Draw(page).text((40, 30), text, 20, font_size=70)
    return page


@pytest.mark.slow  # the OCR
@pytest.mark.parametrize("kind", drawn_pages.KINDS)
def test_a_page_is_read_as_it_was_written(kind, read, digits):
    pages, written = zip(*kind(digits), strict=True)
    assert texts(read(pages)) == list(written)


@pytest.mark.slow  # the OCR
def test_ink_that_is_not_read_makes_the_answer_doubtful(read, digits, tool):
    plain = write_row(paper(900, 600), "4072", 60, 60, 60, digits)
    scribbled, circled = plain.copy(), write_row(paper(500, 500), "5", 205, 200, 90, digits)
    ImageDraw.Draw(scribbled).line([(600 + 6 * n, 400 + 50 * (n % 2)) for n in range(30)], 30, 3)
    ImageDraw.Draw(circled).ellipse((130, 100, 370, 400), None, 20, 5)
    pencil, faint = plain.copy(), paper(900, 600)
    for page, shade in ((pencil, 200), (faint, 228)):
        ImageDraw.Draw(page).line([(600, 400), (650, 400), (620, 470)], shade, 5)
    answers = read([plain, scribbled, circled, pencil, faint], "--digits")
    assert [each["doubtful"] for each in answers] == [False, True, True, True, True]
    assert not any(each["blank"] for each in answers)
    np.testing.assert_allclose(answers[3]["unread"], [(600, 400, 650, 470)], atol=5)
    table = tool("predict", answers[3]["file"], "--csv", "--digits").ok().out.splitlines()
    doubts = [(row["label"], row["doubtful"]) for row in csv.DictReader(table)]
    assert doubts == [("4", "0"), ("0", "0"), ("7", "0"), ("2", "0"), ("?", "1")]


@pytest.mark.slow  # the OCR
def test_ink_beside_a_lone_digit_is_read_or_doubtful(read):
    written = ["5", "-5", ".5", "-8", "5.", "-1", "S", "Z"]
    pages = [paper(300, 200) for _ in written * 2]
    for page, (size, text) in zip(pages, itertools.product((30, 80), written), strict=True):
        ImageDraw.Draw(page).text((90, 50), text, 0, font_size=size)
    answers = read(pages)
    assert all(a["text"] == t or a["doubtful"] for a, t in zip(answers, written * 2, strict=True))
    assert [(a["text"], a["doubtful"]) for a in answers[8:12]] == [(t, False) for t in written[:4]]


@pytest.mark.slow  # the OCR
def test_a_pale_or_tiny_digit_is_not_blank_and_dust_is(read, digits):
    eight = digits["x_test"][800]
    pages = [Image.fromarray((255 - eight * (ink / 255)).astype("uint8")) for ink in (22, 10)]
    for side in (7, 8, 10):
        pages.append(paper(200, 120, 255))
        pages[-1].paste(Image.fromarray(255 - eight).resize((side, side)), (90, 50))
    ImageDraw.Draw(dusty := paper(200, 120)).circle((90, 50), 1, 20)
    *answers, of_dust = read([*pages, dusty])
    assert all(each["text"] == "8" or (each["doubtful"] and each["text"]) for each in answers)
    assert of_dust["blank"] and not of_dust["doubtful"]


@pytest.mark.slow  # the OCR
def test_a_boxed_answer_is_read_beside_a_square_code(read, digits):
    page = drawn_pages.boxes(paper(1654, 1100), 1400, 860, 1, "apart")
    ImageDraw.Draw(page).text((150, 200), "Write the total below", 0, font_size=34)
    code = np.kron(np.random.RandomState(0).randint(0, 2, (25, 25)), np.full((7, 7), 245))
    page.paste(Image.fromarray(code.astype("uint8")), (80, 840))
    (answer,) = read([write_row(page, "3", 1415, 887, 54, digits)])
    assert (answer["text"], answer["doubtful"]) == ("Write the total below\n3", True)


@pytest.mark.slow  # the OCR
def test_close_rows_that_climb_or_fall_stay_apart_and_in_order(read, digits):
    for text in texts(read(drawn_pages.climbing_sheet(digits, climb) for climb in (9, 16, -9))):
        rows = text.splitlines()
        assert [len(row) for row in rows] == [10] * 10
        assert sum(row.count(str((n + 1) % 10)) for n, row in enumerate(rows)) >= 98


@pytest.mark.slow  # the OCR
def test_unread_ink_within_a_row_is_a_question_mark_in_its_place(read, digits):
    page = write_row(
        write_row(paper(900, 160), "407", 40, 45, 60, digits), "26", 560, 45, 60, digits
    )
    ImageDraw.Draw(page).rectangle((370, 40, 450, 112), 25)  # a digit that was blotted out
    (answer,) = read([page])
    assert (answer["text"].replace(" ", ""), answer["doubtful"]) == ("407?26", True)


@pytest.mark.slow  # the OCR
@pytest.mark.parametrize("is_negative", [False, True])
def test_a_blot_is_doubtful_and_a_shadow_is_not(is_negative, read, digits):
    blotted, shaded = (write_row(paper(520, 160), "4072", 40, 45, 60, digits) for _ in range(2))
    ImageDraw.Draw(blotted).rectangle((340, 40, 460, 112), 25)
    ImageDraw.Draw(shaded).rectangle((380, 0, 520, 160), 170)
    pages = [ImageOps.invert(page) if is_negative else page for page in (blotted, shaded)]
    answers = read(pages, "--digits")
    assert [(each["text"], each["doubtful"]) for each in answers] == [
        ("4072", True),
        ("4072", False),
    ]
    np.testing.assert_allclose(answers[0]["unread"], [(340, 40, 460, 112)], atol=3)


@pytest.mark.slow  # the OCR
@pytest.mark.parametrize("named", ["8", "S", None])
def test_a_disagreement_is_doubtful(named, read, digits, monkeypatch):
    """The recogniser is made to misread the 3 of 4372, or to pass over it."""
    recognise = ocr.recognise_once

    def misread(row):
        first, second, *rest = recognise(row)
        sure_of = np.eye(10)[8] * (named == "8")
        wrong = second._replace(text=named, probability=1.0, digit_probabilities=sure_of)
        return [first, wrong, *rest] if named else [first, *rest]

    page = write_row(paper(360, 140), "4372", 40, 40, 60, digits, advance=0.8)
    assert [(each["text"], each["doubtful"]) for each in read([page])] == [("4372", False)]
    monkeypatch.setattr(ocr, "recognise_once", misread)
    assert read([page])[0]["doubtful"]


@pytest.mark.slow  # the OCR
def test_a_digit_that_is_lost_in_its_neighbours_ink_is_doubtful(read, monkeypatch):
    """A tall 4 touches the first 0 of 40000, and the recogniser is made sure of the zeros alone."""
    page = paper(460, 200)
    pen = ImageDraw.Draw(page)
    pen.line([(50, 20), (30, 130), (105, 130), (115, 50), (85, 185)], 25, 5)
    for left in (104, 190, 270, 350):
        pen.ellipse((left, 85, left + 50, 150), None, 25, 5)
    recognise = ocr.recognise_once

    def zeros_alone(row):
        return [
            each._replace(text="0", probability=1.0, digit_probabilities=np.eye(10)[0])
            for each in recognise(row)[-4:]
        ]

    monkeypatch.setattr(ocr, "recognise_once", zeros_alone)
    assert [(each["text"], each["doubtful"]) for each in read([page])] == [("0000", True)]


@pytest.mark.slow  # the OCR
def test_print_is_read_and_runs_as_no_formula(read, tool, tmp_path):
    written = ["=SUM(A1)", "+44 20 7946", "Room B12", "-42"]
    assert texts(read(map(printed, written))) == written
    rows = csv.DictReader(tool("predict", tmp_path, "--csv").ok().out.splitlines())
    assert [row["label"] for row in rows] == ["'=SUM(A1)", "'+44 20 7946", "Room B12", "-42"]


@pytest.mark.slow  # the OCR
def test_the_pages_of_a_pdf_and_of_a_tiff(tool, digits, tmp_path, monkeypatch):
    first, *rest = (write_row(paper(2480, 900), t, 300, 200, 36, digits) for t in ("204", "", "75"))
    first.save(tmp_path / "scan.tif", save_all=True, append_images=rest, compression="tiff_lzw")
    first.save(tmp_path / "scan.pdf", save_all=True, append_images=rest, resolution=300)
    decoded, load = [], TiffImagePlugin.TiffImageFile._load_libtiff
    monkeypatch.setattr(
        TiffImagePlugin.TiffImageFile,
        "_load_libtiff",
        lambda f: decoded.append(f.tell()) or load(f),
    )
    answers = tool("predict", tmp_path, "--json", "--digits").json()
    assert [(each["page"], each["text"]) for each in answers] == [
        (1, "204"),
        (2, ""),
        (3, "75"),
    ] * 2
    assert decoded == [0, 1, 2]
    in_pdf, in_tiff = ([digit["box"] for digit in each["digits"]] for each in answers[::3])
    np.testing.assert_allclose(in_pdf, in_tiff, atol=4)

    (tmp_path / "scan.tif").unlink()
    whole = (tmp_path / "scan.pdf").read_bytes()
    (tmp_path / "cut.pdf").write_bytes(whole[:200])
    (tmp_path / "scan.pdf").write_bytes(b"\xef\xbb\xbf\r\n" + whole)  # as some servers send it
    result = tool("predict", tmp_path, "--csv")
    assert result.status == 1 and "cannot read" in result.err and "cut.pdf" in result.err
    assert [row["page"] for row in csv.DictReader(result.out.splitlines())] == ["1", "2", "3"]


@pytest.mark.slow  # the OCR
def test_nothing_is_downloaded_or_reported(read, monkeypatch):
    def refuse(*arguments):
        raise AssertionError(f"a connection to {arguments}")

    monkeypatch.setattr(socket, "getaddrinfo", refuse)
    monkeypatch.setattr(socket.socket, "connect", refuse)
    ocr.engine.cache_clear()
    assert texts(read([printed("Page 12")])) == ["Page 12"]
    program = "import os, capsnet_tools; print(os.environ['ORT_DISABLE_TELEMETRY'])"
    unset = {name: value for name, value in os.environ.items() if not name.startswith("ORT_")}
    assert subprocess.check_output([sys.executable, "-c", program], env=unset).strip() == b"1"


@pytest.mark.slow  # the OCR
def test_pictures_of_any_shape_are_answered(read):
    rng = np.random.RandomState(0)
    shapes = [(1, 1), (2, 900), (900, 2), (12, 1500), (60, 60)]
    pages = [Image.fromarray(255 * (rng.rand(*shape) > 0.2).astype("uint8")) for shape in shapes]
    assert all(each["doubtful"] or each["blank"] for each in read(pages))


@settings(max_examples=25)
@given(st.integers(0, 999), st.integers(20, 200), st.sampled_from([1, 2, 4]))
def test_no_stroke_of_a_digit_is_taken_for_a_printed_line(digits, row, side, margins):
    digit = Image.fromarray(digits["x_test"][row]).resize((side, side), Image.Resampling.BICUBIC)
    page = paper((1 + margins) * side, 2 * side)
    page.paste(25, (side // 2, side // 2), digit)
    assert (read_page(page.convert("RGBA")).ink[np.asarray(page) < 100] > 0).all()
