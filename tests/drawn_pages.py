"""Drawn pages that a reader of numbers easily gets wrong, each with the text that is on it."""

import textwrap

import numpy as np
from PIL import Image, ImageDraw, ImageFilter
from rendering import paper, write_row

A4 = (2480, 3508)  # at 300 pixels an inch


def boxes(page, left, top, count, kind):
    """They are "joined", "apart" or "open" at the top."""
    for side in range(left, left + 100 * count, 100):
        right = side + (85 if kind == "apart" else 100)
        corners = [(side, top), (side, top + 110), (right, top + 110), (right, top)]
        ImageDraw.Draw(page).line(corners if kind == "open" else [*corners, corners[0]], 20, 4)
    return page


def signs(digits):
    for text in ("25/03/2024", "17/20", "10:45", "63÷7", "24=24", "(020)3746"):
        yield write_row(paper(65 * len(text) + 90, 150), text, 40, 45, 60, digits), text


def forms(digits):
    for kind, size, angle in (
        ("joined", (1100, 190), 0),
        ("open", (1100, 190), 0),
        ("apart", (1100, 1500), 2),
    ):
        page = boxes(paper(*size), 30, 30 + 200 * angle, 10, kind)
        write_row(page, "40175", 47, 55 + 200 * angle, 54, digits, advance=100 / 54 / 1.15)
        yield page.rotate(angle, Image.Resampling.BICUBIC, fillcolor=245), "40175"
    yield boxes(paper(1100, 190), 30, 30, 10, "joined"), ""


def rows_and_columns(digits):
    column = write_row(paper(200, 230), "1", 70, 40, 60, digits)
    yield write_row(column, "1", 70, 125, 60, digits), "1\n1"

    above_a_tip = write_row(paper(280, 120), "268", 30, 32, 60, digits)
    ImageDraw.Draw(above_a_tip).line([(97, 105), (95, 112), (92, 119)], 25, 4)
    yield above_a_tip, "268"

    notebook = paper(1200, 365)
    for row in range(4):
        bowed = [(x, 60 + 85 * row - 14 * np.sin(np.pi * x / 1200)) for x in range(0, 1201, 20)]
        ImageDraw.Draw(notebook).line(bowed, 110, 2)
    for row in range(3):
        write_row(notebook, "404 2750", 300, 81 + 85 * row, 52, digits)
    yield notebook, "404 2750\n404 2750\n404 2750"


def sizes(digits):
    large = write_row(paper(1400, 900), "25", 100, 100, 290, digits)
    yield write_row(large, "40712", 100, 760, 45, digits), "25\n40712"
    yield write_row(paper(10000, 60), "957532" * 35, 20, 10, 40, digits), "957532" * 35

    small_zeros = write_row(
        write_row(paper(380, 150), "72", 40, 45, 60, digits), "7", 255, 45, 60, digits
    )
    for left in (180, 216):
        ImageDraw.Draw(small_zeros).ellipse((left, 78, left + 22, 100), None, 25, 4)
    yield small_zeros, "72007"


KINDS = [signs, forms, rows_and_columns, sizes]


def climbing_sheet(digits, climb):
    """Ten close rows, of ten 1s down to ten 0s. Each digit is `climb` pixels above the last."""
    page, rng = np.full((1500, 1600), 255), np.random.RandomState(0)
    for row, column in np.ndindex(10, 10):
        pixels = 255 - digits["x_test"][digits["y_test"] == (row + 1) % 10][column]
        digit = Image.fromarray(pixels).resize((104, 104)).filter(ImageFilter.MaxFilter(5))
        top = 220 + 100 * row - climb * column + rng.randint(-8, 9)
        left = 250 - 8 * row + 110 * column + rng.randint(-12, 13)
        place = page[top : top + 104, left : left + 104]
        place[:] = np.minimum(place, digit)
    return Image.fromarray(page.astype("uint8"))


def a4_pages(digits):
    hundred, rows = paper(*A4), np.random.RandomState(0).randint(10, size=(10, 10))
    lines = ["".join(map(str, row)) for row in rows]
    for number, line in enumerate(lines):
        write_row(hundred, line, 150, 300 + 300 * number, 80, digits, advance=2.3)
    yield "100 digits far apart", hundred, "\n".join(lines)

    graph = np.full(A4[::-1], 250, np.uint8)
    for step, shade in ((11.81, 190), (118.1, 120)):  # millimetres and centimetres
        graph[np.arange(0, 3500, step).astype(int)] = shade
        graph[:, np.arange(0, 2475, step).astype(int)] = shade
    yield "empty graph paper", Image.fromarray(graph), ""

    sentence = "A capsule is a vector whose length says whether its digit is in the picture. "
    dense, lines = paper(*A4), textwrap.wrap(sentence * 99, 105)[:60]
    for number, line in enumerate(lines):  # of 10 points
        ImageDraw.Draw(dense).text((200, 250 + 50 * number), line, 20, font_size=42)
    yield "dense print", dense, "\n".join(lines)
