"""Tables and folders that only seem to give splits, delimiters or classes."""

import struct
import zlib
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

PICTURES = [(digit, name, n) for digit, name in ((3, "three"), (8, "eight")) for n in range(10)]
CLASSES = ["eight", "three"]


@pytest.fixture
def draw(digits, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def save(pattern, first=0):
        for digit, name, n in PICTURES:
            path = Path("set", pattern.format(name=name, n=first + n))
            path.parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(digits["x_test"][digits["y_test"] == digit][first + n]).save(path)

    return save


@pytest.fixture
def prepare(tool):
    return lambda *flags: tool("prepare", "set", "--output=out.npz", *flags)


def found():
    with np.load("out.npz") as arrays:
        counts = [len(arrays[f"y_{split}"]) for split in ("train", "val", "test")]
        return arrays["class_names"].tolist(), counts


@pytest.mark.parametrize(
    ("headings", "cells", "classes", "counts"),
    [
        ("label,tags", lambda name, n: f"{name},indoor;day", CLASSES, [14, 2, 4]),
        ("label,tags", lambda name, n: f"{name},a|b|c", CLASSES, [14, 2, 4]),
        (
            "label,source",
            lambda name, n: f"{name},{'web_val' if n < 3 else 'lab_train'}",
            CLASSES,
            [14, 2, 4],
        ),
        (
            "label,Usage",
            lambda name, n: f"{name},{'PublicTest' if n < 3 else 'Training'}",
            CLASSES,
            [12, 2, 6],
        ),
        (
            "label,part",
            lambda name, n: f"{name},{'Test set' if n < 3 else 'train'}",
            CLASSES,
            [12, 2, 6],
        ),
        (
            "kind",
            lambda name, n: "test tube" if name == "three" else "train station",
            ["test tube", "train station"],
            [14, 2, 4],
        ),
        (
            "Unlabeled,three,eight",
            lambda name, n: "1,0,0" if n < 3 else "0,1,0" if name == "three" else "0,0,1",
            CLASSES,
            [10, 2, 2],
        ),
    ],
)
def test_a_table_of_labels(headings, cells, classes, counts, draw, prepare):
    draw("{name}{n}.png")
    rows = [f"{name}{n}.png,{cells(name, n)}" for _, name, n in PICTURES]
    Path("set/labels.csv").write_text("\n".join([f"filename,{headings}", *rows]))
    prepare().ok()
    assert found() == (classes, counts)


@pytest.mark.parametrize(
    ("splits", "counts"), [(["train", "eval"], [18, 2, 20]), (["train", "eval", "test"], [20] * 3)]
)
def test_eval_is_to_test_on_unless_there_is_a_test_split(splits, counts, draw, prepare):
    for number, split in enumerate(splits):
        draw(split + "/{name}{n}.png", 10 * number)
        rows = [f"{name}{10 * number + n}.png,{name}" for _, name, n in PICTURES]
        Path("set", split, "metadata.csv").write_text("\n".join(["file_name,label", *rows]))
    prepare().ok()
    assert found() == (CLASSES, counts)


@pytest.mark.parametrize("endings", [("Images", "Test"), ("_train", "_test")])
def test_splits_in_the_classes_names_are_refused(endings, draw, prepare):
    for number, ending in enumerate(endings):
        draw("{name}" + ending + "/{n}.png", 10 * number)
    prepare().refused("one class in two splits", "--class-level 1")
    prepare("--class-level=1").ok()
    assert len(found()[0]) == 4


def test_sets_for_other_tasks_are_named(draw, prepare, cli):
    draw("train/images/{name}{n}.jpg")
    draw("valid/images/{name}{n}.jpg", 10)
    Path("set/train/labels").mkdir()
    Path("set/train/labels/three0.txt").write_text("0 0.5 0.5 0.8 0.8\n")
    prepare().refused("object detection", "YOLO")
    draw("train/labels/{name}{n}.png", 20)
    Path("set/train/labels/three0.txt").unlink()
    prepare().refused("segmentation")
    np.savez("several.npz", x_train=np.zeros((4, 17, 17)), y_train=np.tri(4))
    cli("train", "--data=several.npz").refused("several labels for an image")


@pytest.mark.parametrize("bits", [12, 16])
def test_colour_that_leaves_its_upper_bits_empty_is_refused(bits, digits, draw, prepare):
    def chunk(kind, data):
        ending = struct.pack(">I", zlib.crc32(kind + data))
        return struct.pack(">I", len(data)) + kind + data + ending

    draw("{name}/{n}.png")
    for path in Path("set").glob("*/*"):
        pixels = np.asarray(Image.open(path))[..., None] * np.array([4, 3, 2]) << bits - 10
        rows = zlib.compress(b"".join(b"\0" + row.tobytes() for row in pixels.astype(">u2")))
        header = chunk(b"IHDR", struct.pack(">IIBBBBB", 28, 28, 16, 2, 0, 0, 0))
        path.write_bytes(b"\x89PNG\r\n\x1a\n" + header + chunk(b"IDAT", rows) + chunk(b"IEND", b""))
    if bits == 12:
        prepare().refused("16-bit colour", "only 12 of their bits")
    else:
        prepare().ok()
        assert np.load("out.npz")["x_train"].max() == 255


def test_train_says_that_it_reads_flat_rows_as_squares(cli, tiny_arrays, tmp_path):
    flat = {key: each.reshape(len(each), -1) for key, each in tiny_arrays.items()}
    np.savez(tmp_path / "flat.npz", **flat)
    flags = ["--data", tmp_path / "flat.npz", "--checkpoint", tmp_path / "run", "--preset=article"]
    assert "read as a square image, 18×18 in grey" in cli("train", *flags, "--max-steps=0").ok().out
