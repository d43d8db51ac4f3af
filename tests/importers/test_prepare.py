import shutil
import unicodedata
from pathlib import Path

import numpy as np
import pytest
from helpers import AWKWARD_NAMES
from PIL import Image

import capsnet


def write_classes(folder, names, count, size=None):
    """Each picture is one colour: its red tells the class, and its green the picture."""
    for label, name in enumerate(names):
        (folder / name).mkdir(parents=True)
        for index in range(count):
            picture = Image.new("RGB", size or (30 + 7 * index, 50), (label, index, 200))
            picture.save(folder / name / f"{index}.{['png', 'BMP', 'Tif'][index % 3]}")
        for litter in (".DS_Store", "._0.png", "Thumbs.db"):
            (folder / name / litter).write_text("litter")
    return folder


@pytest.fixture
def prepare(tool, tmp_path):
    def run(source, *flags):
        tool("prepare", source, "--output", tmp_path / "out.npz", "--overwrite", *flags).ok()
        return capsnet.load_data(tmp_path / "out.npz")

    return run


def test_class_folders_are_split_by_class_and_by_seed(prepare, tmp_path):
    names = [unicodedata.normalize("NFD", name) for name in AWKWARD_NAMES]
    source = write_classes(tmp_path / "pictures", names, 15)
    (source / "__MACOSX").mkdir()
    data = prepare(source)
    assert (data.class_names, data.image_shape) == (AWKWARD_NAMES, (32, 32, 3))
    splits = data.train, data.validation, data.test
    assert [np.bincount(split.labels).tolist() for split in splits] == [[11] * 3, [1] * 3, [3] * 3]
    assert all((split.pixels[:, 0, 0, 0] == split.labels).all() for split in splits)
    assert len({tuple(image[0, 0]) for split in splits for image in split.pixels}) == 45
    assert prepare(source).fingerprint() == data.fingerprint()
    assert prepare(source, "--seed=1").fingerprint() != data.fingerprint()
    assert prepare(source, "--size=40x20", "--grey").image_shape == (20, 40, 1)


def test_train_and_test_folders_are_kept_apart(prepare, tmp_path):
    write_classes(tmp_path / "set" / "Train", ["2", "10"], 10, (28, 20))
    write_classes(tmp_path / "set" / "test", ["2", "10"], 4, (28, 20))
    shutil.rmtree(tmp_path / "set" / "test" / "2")
    data = prepare(tmp_path / "set")
    assert (data.class_names, data.image_shape) == (["2", "10"], (20, 28, 3))
    assert (len(data.train), data.test.labels.tolist()) == (18, [1] * 4)


def test_a_class_may_be_called_train(prepare, tmp_path):
    assert prepare(write_classes(tmp_path / "s", ["bus", "train"], 3)).class_names == [
        "bus",
        "train",
    ]


@pytest.mark.parametrize(
    ("spellings", "expected"),
    [
        (["bees", "Bees ", "bees", "ants"], ["ants", "bees"]),
        (["café", "cafe\u0301", "ice tea", "Ice  Tea", "ice tea"], ["café", "ice tea"]),
        (["-1", "-1.0", "1", "1.000e+00", "\uff11"], ["1", "-1"]),
        (["a", "A", "C", "C++"], ["A", "C", "C++", "a"]),
    ],
)
def test_one_name_typed_in_two_ways_is_one_class(prepare, tmp_path, spellings, expected):
    rows = [name + f",{number}" * 17**2 for number, name in enumerate(spellings * 3)]
    header = ",".join(["label", *(f"pixel{number}" for number in range(17**2))])
    (tmp_path / "table.csv").write_text("\n".join([header, *rows]), encoding="utf-8")
    assert sorted(prepare(tmp_path / "table.csv").class_names) == sorted(expected)


def test_the_output_replaces_a_file_only_on_request_and_never_the_input(tool, tiny, tmp_path):
    source = Path(shutil.copy(tiny, tmp_path))
    (tmp_path / "link.npz").hardlink_to(source)
    tool("prepare", tiny, "--output", source).refused("exists", "--overwrite")
    tool("prepare", source, "--output", tmp_path / "link.npz", "--overwrite").refused("being read")
    (tmp_path / "link.npz").unlink()
    tool("prepare", tmp_path, "--output", source, "--overwrite").refused("being read")
    assert source.read_bytes() == tiny.read_bytes()


def test_predict_sees_a_picture_as_training_did(prepare, cli, tool, tmp_path):
    source = write_classes(tmp_path / "pictures", ["a", "b"], 3)
    noise = np.random.RandomState(0).randint(0, 256, (90, 70, 3)).astype("uint8")
    Image.fromarray(noise).save(source / "a" / "noise.jpg")
    data = prepare(source, "--size=20x17")
    cli("train", "--data", data.source, "--checkpoint", tmp_path / "run", "--max-steps=0").ok()
    flags = ["--checkpoint", tmp_path / "run", "--save-inputs", tmp_path / "seen"]
    tool("predict", source / "a" / "noise.jpg", *flags).ok()
    seen = np.asarray(Image.open(tmp_path / "seen" / "noise.png"))
    splits = data.train, data.validation, data.test
    assert any(np.array_equal(seen, image) for split in splits for image in split.pixels)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda source: (source / "a" / "bad.jpg").write_text("x"), "bad.jpg"),
        (lambda source: (source / "c").mkdir(), "holds no pictures"),
        (lambda source: (source / "a" / "0.png").unlink(), "class a has 2"),
        (lambda source: shutil.copy(source / "a" / "0.png", source), "in no class"),
        (lambda source: shutil.rmtree(source / "b"), "two or more"),
        (shutil.rmtree, "No such file"),
    ],
)
def test_a_bad_folder_is_refused_and_the_output_spared(spoil, words, tool, tmp_path):
    spoil(write_classes(tmp_path / "source", ["a", "b"], 3))
    (tmp_path / "out.npz").write_text("earlier")
    tool("prepare", tmp_path / "source", "--output", tmp_path / "out.npz", "--overwrite").refused(
        words
    )
    assert (tmp_path / "out.npz").read_text() == "earlier"


@pytest.fixture
def images(tiny_arrays):
    """With a black last pixel, as MNIST has, so that it cannot be a label."""
    return tiny_arrays["x_train"].reshape(21, -1) * (np.arange(324) < 323)


@pytest.fixture
def table(images, tiny_arrays):
    rows = np.column_stack([tiny_arrays["y_train"], images])
    return [["label", *(f"pixel{index}" for index in range(324))], *rows.astype(str).tolist()]


def as_text(rows, mark=",", end="\n"):
    return "".join(mark.join(row) + end for row in rows)


SAVED_AS = {
    "plain": as_text,
    "no header": lambda rows: as_text(rows[1:]),
    "semicolons and a mark": lambda rows: "\ufeff" + as_text(rows, ";", "\r\n"),
    "tabs": lambda rows: as_text(rows, "\t", "\r"),
    "title": lambda rows: as_text([["Digits, 2024", *[""] * 324], [], *rows], ";"),
    "empty rows": lambda rows: as_text([*rows[:5], [], [""] * 325, *rows[5:], [""] * 325]),
    "quoted": lambda rows: as_text([[f'"{cell}"' for cell in row] for row in rows], ", "),
    "label last": lambda rows: as_text([[*row[1:], row[0].upper(), ""] for row in rows]),
    "reversed": lambda rows: as_text([row[::-1] for row in rows]),
    "savetxt": lambda rows: as_text([[f"{int(cell):.6e}" for cell in row] for row in rows[1:]]),
    "index": lambda rows: as_text([[str(i or ""), *row] for i, row in enumerate(rows)]),
    "decimal commas": lambda rows: as_text(rows[:1], ";") + as_text(rows[1:], ",0;", ",0\n"),
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_a_csv_as_spreadsheets_save_it(form, prepare, table, images, tiny_arrays, tmp_path):
    (tmp_path / "t.csv").write_bytes(SAVED_AS[form](table).encode())
    data = prepare(tmp_path / "t.csv")
    assert (data.class_names, data.image_shape) == (["0", "1", "2"], (18, 18, 1))
    splits = data.train, data.validation, data.test
    found = [(x.tobytes(), y) for s in splits for x, y in zip(s.pixels, s.labels, strict=True)]
    expected = zip(map(bytes, images), tiny_arrays["y_train"], strict=True)
    assert sorted(found) == sorted(expected)


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda rows: [row[1:] for row in rows], "named label"),
        (lambda rows: [row[:-1] for row in rows], "323 pixel columns"),
        (lambda rows: [*rows, rows[1][:200]], "line 23"),
        (lambda rows: [*rows, [*rows[1][:-1], ""]], "no number"),
        (lambda rows: [*rows, [*rows[1][:-1], "256"]], "outside 0 to 255"),
        (lambda rows: [*rows, ["", *rows[1][1:]]], "no label"),
        (lambda rows: [*rows, ["thé", *rows[1][1:]]], "UTF-8"),
        (lambda rows: rows[:1], "no rows"),
        (lambda rows: [], "no row"),
    ],
)
def test_a_bad_csv_gets_its_cause_named(spoil, words, tool, table, tmp_path):
    (tmp_path / "t.csv").write_bytes(as_text(spoil(table)).encode("cp1252"))
    tool("prepare", tmp_path / "t.csv", "--output", tmp_path / "out.npz").refused(words)
