"""Preparing a picture as MNIST was prepared."""

import numpy as np
import pytest
import rendering
from helpers import read_picture
from PIL import Image, ImageDraw

from capsnet_support.pictures.handwriting.page import prepare_digit

pytestmark = pytest.mark.usefixtures("full_depth")


def prepared(picture):
    result = prepare_digit(picture.convert("RGBA"))
    return None if result is None else result[..., 0]


def likeness(found, original):
    """The correlation, allowing for a centre that rounds the other way."""
    moves = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1)]
    return max(
        np.corrcoef(np.roll(found, m, (0, 1)).ravel(), original.ravel())[0, 1] for m in moves
    )


def test_mnist_digits_are_left_alone(digits):
    assert all(np.array_equal(prepared(Image.fromarray(x)), x) for x in digits["x_test"])


@pytest.mark.slow
@pytest.mark.parametrize("form", rendering.FORMS)
def test_a_rendered_digit_comes_back(form, digits, tmp_path):
    originals = digits["x_test"][::50]
    paths = sorted(rendering.render(form, originals, tmp_path / form).iterdir())
    results = [prepared(read_picture(path)) for path in paths]
    scores = [likeness(*pair) for pair in zip(results, originals, strict=True)]
    assert min(scores) > 0.75 and np.mean(scores) > 0.92
    for result in results:
        centre = [np.average(range(28), weights=result.sum(axis)) for axis in (0, 1)]
        assert centre == pytest.approx([14, 14], abs=1)


def seven(page, colour, width=3):
    ImageDraw.Draw(page).line([(300, 200), (480, 200), (360, 480)], colour, width)
    return page


def test_a_thin_pen_gets_a_stroke_like_mnists(digits):
    usual = digits["x_train"][digits["y_train"] == 7].mean()
    result = prepared(seven(Image.new("L", (900, 700), 255), 0))
    assert 0.5 * usual < result.mean() < 1.4 * usual  # unwidened, it has a tenth


def test_specks_shadows_chalk_and_cut_outs_change_little():
    clean = seven(Image.new("L", (900, 700), 230), 30, 14)
    specked = clean.copy()
    ImageDraw.Draw(specked).ellipse((800, 600, 810, 610), 30)
    shadow = np.interp(np.arange(900), [380, 460], [1, 0.55])
    shadowed = Image.fromarray((np.asarray(clean) * shadow).astype("uint8"))
    chalk = seven(Image.new("RGB", (900, 700), "darkgreen"), "white", 14)
    cut_out = Image.new("RGBA", (1000, 1000))
    cut_out.paste(clean, (30, 90))
    for picture in (specked, shadowed, chalk, cut_out):
        assert likeness(prepared(picture), prepared(clean)) > 0.9


def test_a_digit_that_fills_its_picture(digits):
    for digit in digits["x_test"][::50]:
        tight = Image.fromarray(digit).crop(Image.fromarray(digit).getbbox())
        large = tight.resize((8 * tight.width, 8 * tight.height), Image.Resampling.BICUBIC)
        assert likeness(prepared(large.point(lambda value: 255 - value)), digit) > 0.75


def test_blank_pages():
    nothing = np.zeros((28, 28), "uint8")
    pages = [
        Image.new("L", size, shade) for size in ((28, 28), (1, 1), (900, 3)) for shade in (0, 255)
    ]
    pages += [rendering.phone_photo(nothing, np.random.RandomState(seed))[0] for seed in range(5)]
    pages += [Image.new("RGBA", (200, 200)), Image.new("L", (600, 600), 255)]
    pages[-1].putpixel((50, 50), 0)
    assert [prepared(page) is None for page in pages] == [True] * len(pages)
