"""Picture files as cameras, scanners and programs save them, and names as users give them."""

import csv
import io
import struct

import numpy as np
import pytest
from helpers import AWKWARD_NAMES, read_picture
from PIL import Image, ImageOps

from capsnet_support.pictures.decode import read_pages
from capsnet_tools import figures
from capsnet_tools.prediction.output import print_csv, print_text


@pytest.fixture(scope="module")
def seven(digits):
    return 255 - np.array(Image.fromarray(digits["x_train"][2800]).resize((112, 140)))


def grey(path):
    return np.asarray(read_picture(path).convert("L"), int)


@pytest.mark.parametrize("suffix", ["tif", "png", "jpg", "webp", "avif"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_comes_upright(orientation, suffix, seven, tmp_path):
    picture = Image.fromarray(seven)
    picture.getexif()[274] = orientation
    exif = picture.getexif().tobytes()
    expected = np.asarray(ImageOps.exif_transpose(picture))
    Image.fromarray(seven).save(tmp_path / f"a.{suffix}", exif=exif)
    assert abs(grey(tmp_path / f"a.{suffix}") - expected).mean() < 3


def test_a_mistyped_exif_tag_is_no_obstacle(seven, tmp_path):
    tags = struct.pack("<HHIHH", 274, 3, 1, 6, 0) + struct.pack("<HHI4s", 282, 2, 3, b"72")
    exif = b"Exif\0\0II*\0\x08\0\0\0\x02\0" + tags + bytes(4)
    Image.fromarray(np.rot90(seven)).save(tmp_path / "a.jpg", exif=exif)
    assert abs(grey(tmp_path / "a.jpg") - seven).mean() < 3


@pytest.mark.parametrize(
    ("name", "dtype", "factor"),
    [
        ("a.png", "uint16", 1),
        ("a.png", "uint16", 4),
        ("a.tif", "uint16", 16),
        ("a.pgm", "uint16", 257),
        ("a.pgm", "uint8", 1),
        ("a.tif", "float32", 1 / 250),
        ("a.tif", "float32", 1.02),
    ],
)
def test_greys_of_any_depth(name, dtype, factor, seven, tmp_path):
    Image.fromarray((seven.astype(float) * factor).astype(dtype)).save(tmp_path / name)
    assert abs(grey(tmp_path / name) - seven).max() <= 6


@pytest.mark.slow
@pytest.mark.usefixtures("full_depth")
def test_a_phones_largest_photo_is_read(seven, tool, tmp_path):
    large = Image.fromarray(seven).resize((12240, 16320), Image.Resampling.NEAREST)
    large.save(tmp_path / "200_megapixels.jpg", quality=30)
    assert next(read_pages(tmp_path / "200_megapixels.jpg")).full_size == (12240, 16320)
    assert tool("predict", tmp_path, "--json").json()[0]["label"] == "7"


def test_names_stay_text_in_the_terminal_and_in_csv(capsys):
    name = "a\r=1+1\x1b[2J.png"
    row = {"file": name, "label": "b\x9b", "lengths": [1], "blank": False, "doubtful": True}
    print_text([row], ["b\x9b"])
    assert capsys.readouterr().out == "a\\r=1+1\\x1b[2J.png: b\\x9b  (b\\x9b=1.00)  doubtful\n"
    print_csv([row], ["b\x9b"])
    _, cells = csv.reader(io.StringIO(capsys.readouterr().out, newline=""))
    assert cells == ["a\r=1+1\\x1b[2J.png", "b\\x9b", "0", "1", "1"]


def test_figures_show_whole_names_or_numbers():
    long = ["Tomato___Late_blight_early", "Tomato___Late_blight_final"]
    assert figures.drawable_names(AWKWARD_NAMES + long) == AWKWARD_NAMES + long
    assert [figures.short(name).replace("\n", "") for name in long] == long
    for names in (["猫", "犬"], ["a" * 40, "b"], ["a\x1b", "b"]):
        assert figures.drawable_names(names) == ["#1", "#2"]


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
def test_a_tiff_whose_white_is_zero_is_no_negative(dtype, seven, tmp_path):
    stored = (255 - seven).astype(dtype) * (np.iinfo(dtype).max // 255)
    Image.fromarray(stored).save(tmp_path / "a.tif")
    black_is_zero, white_is_zero = (struct.pack("<HHIH", 262, 3, 1, value) for value in (1, 0))
    content = (tmp_path / "a.tif").read_bytes()
    (tmp_path / "a.tif").write_bytes(content.replace(black_is_zero, white_is_zero))
    np.testing.assert_array_equal(grey(tmp_path / "a.tif"), seven)


def test_an_iphones_heic_is_read(seven, tool, tmp_path):
    Image.fromarray(seven).convert("RGB").save(tmp_path / "IMG_0001.HEIC", "HEIF", quality=90)
    assert abs(grey(tmp_path / "IMG_0001.HEIC") - seven).mean() < 3
