"""Pen strokes for what MNIST lacks: continental digits, letters and other signs.

A shape is written as strokes between bars. A stroke is a smooth curve through its points, and a
point is two digits: x from the left and y from the top, each from 0 to 9.
"""

import numpy as np
from numpy.random import RandomState
from PIL import Image, ImageDraw
from scipy.interpolate import CubicSpline

from capsnet_support.arrays import Array

DIGIT_SHAPES = {
    0: [
        "50 12 06 39 77 92 50 21",
        "60 21 05 29 68 93 70",
        "30 04 18 59 96 82 40 43",
        "70 13 18 59 95 60 12",
    ],
    1: [
        "05 33 70|70 69",
        "07 44 80|80 65 59",
        "13 50|50 59",
        "23 50|50 59|19 99",
        "09 45 70|70 65 79",
        "06 44 70|70 48 59 88",
        "50 49",
        "14 42 60|60 39",
        "06 43 60|60 89",
    ],
    2: [
        "12 40 71 64 19|19 58 99",
        "12 40 72 56 29 08 26 68 99",
        "11 80|80 19|19 99",
        "23 21 50 72 57 19 17 48 89",
        "01 50 62 19|19 57 98",
    ],
    3: [
        "11 50 71 34|34 75 87 49 08",
        "10 80|80 34|34 75 87 49 08",
        "21 60 72 44|44 76 58 19",
        "01 50 62 24|24 65 77 39 07",
    ],
    4: [
        "40 16|16 96|73 69",
        "70 06|06 96|70 69",
        "20 14 35 74|80 69",
        "50 15 26 85|84 59",
        "10 15|15 85|70 79",
        "60 16|16 56 84|84 69",
    ],
    5: [
        "80 30|30 24|24 64 87 59 18",
        "30 24|24 64 77 49 07|31 90",
        "90 40 33 66 49 08",
        "90 50 42 46 29 07",
        "06 29|29 46 41|41 90",
        "20 34 67 49 18|21 90",
        "07 29 47 42 50 90",
    ],
    6: [
        "70 23 17 49 87 64 26",
        "60 24 28 59 77 55 38",
        "80 33 07 29 67 55 17",
        "40 15 28 69 86 55 49",
    ],
    7: [
        "10 80|80 49|25 95",
        "12 10|10 80|80 39|25 85",
        "01 40 70|70 55 49|15 94",
        "11 41 80|80 55 39|16 55 95",
        "10 70|70 69|35 95",
        "10 80|80 39",
        "03 11 70|70 49|24 94",
    ],
    8: [
        "71 40 22 55 77 49 17 45 81",
        "50 21 33 66 68 39 17 44 72 50",
        "40 21 44 71 40|44 17 49 77 44",
        "60 31 44 57 29 17 54 90",
    ],
    9: [
        "71 40 12 34 73 70|70 76 59 18",
        "71 40 12 34 72|80 59",
        "71 40 12 34 73 70|70 77 49 07",
        "62 40 12 24 64 81 50|72 69",
        "44 12 30 71 63 34|31 39",
        "81 50 22 44 82|82 66 29",
    ],
}
# Those that are not also a way to write a digit, as O, I, S, Z, b, g and q are.
OTHER_SHAPES = [
    "09 40|40 89|26 76", "81 40 14 28 59 88", "10 19|10 61 85 68 19", "80 10|10 19|19 89|14 64",
    "80 10|10 19|14 64", "10 19|80 89|15 85", "10 19|80 15|15 89", "10 19|19 89",
    "09 10|10 46|46 80|80 99", "19 10|10 89|89 80", "19 10|10 61 63 15|15 89", "00 90|50 59",
    "10 17 49 87 80", "00 49|49 90", "00 29|29 53|53 79|79 90", "10 89|80 19", "00 45|90 45|45 49",
    "72 31 06 39 75 71|71 78 99", "15 74 61 22 17 49 88", "10 19|16 43 75 79",
    "01 09|04 21 44 49|44 71 94 99",
    "11 19|14 51 84 89", "21 29|24 51 82", "50 59|05 95", "03 93|07 97", "30 29|70 69|03 93|06 96",
    "80 14 89", "10 84 19", "12 40 72 45 47|49 49", "19 80|21 12 23 32 21|67 58 69 78 67",
    "10 19|10 61 62 14|14 75 78 19", "05 95", "06 34 66 94", "04 95|17 87",
]  # fmt: skip


def parsed(shape: str) -> list[Array]:
    """Each stroke's points, as [points, 2] of x and y from 0 to 1."""
    strokes = (stroke.split() for stroke in shape.split("|"))
    return [np.array([[int(x), int(y)] for x, y in map(tuple, each)]) / 9 for each in strokes]


def varied(shape: str, rng: RandomState) -> list[Array]:
    """The strokes as another hand might place them. Strokes that meet still meet."""
    moves = rng.normal(0, 0.04, (10, 10, 2))
    return [points + moves[tuple(np.rint(9 * points).astype(int).T)] for points in parsed(shape)]


def scribble(rng: RandomState) -> list[Array]:
    return [rng.rand(rng.randint(3, 8), 2) for _ in range(rng.randint(2, 6))]


def drawn(strokes: list[Array], height: int, width: int, pen: float) -> Array:
    """Ink from 0 to 1, with a margin. It is drawn at twice the size, for smooth edges."""
    margin = height // 4
    canvas = Image.new("L", (2 * (width + 2 * margin), 2 * (height + 2 * margin)))
    for points in strokes:
        curve = CubicSpline(np.arange(len(points)), points, bc_type="natural")
        along = curve(np.linspace(0, len(points) - 1, 6 * len(points)))
        places = 2 * (along * [width, height] + margin)
        ImageDraw.Draw(canvas).line(places.ravel().tolist(), 255, round(2 * pen), "curve")
    return np.asarray(canvas.reduce(2), np.float32) / 255
