"""Data sets laid out as their makers and Kaggle lay them out. Every pixel is a bundled digit."""

import csv
import gzip
import json
import shlex
import shutil
import tracemalloc
import zipfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT, idx_bytes, run_file, some_digits
from PIL import Image
from scipy.io import savemat

import capsnet
from capsnet_support.checkpoint.read import find_checkpoint
from capsnet_tools.importers.picture_index import PictureIndex

PRETRAINED = ROOT / "checkpoints" / "pretrained-deep"


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    (tmp_path / "set").mkdir()
    monkeypatch.chdir(tmp_path / "set")


@pytest.fixture
def prepare(tool, tmp_path):
    def run(source, *flags):
        run.result = tool(
            "prepare", source, "--output", tmp_path / "out.npz", "--overwrite", *flags
        ).ok()
        return capsnet.load_data(tmp_path / "out.npz")

    return run


@pytest.fixture
def refused(tool, tmp_path):
    def run(source, *words):
        tool("prepare", source, "--output", tmp_path / "out.npz", "--overwrite").refused(*words)

    return run


def at(name):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def table(name, *columns, header=()):
    rows = np.column_stack([np.reshape(c, (len(c), -1)).astype(str) for c in columns]).tolist()
    text = "".join(",".join(row) + "\n" for row in [header] * bool(header) + rows).encode()
    at(name).write_bytes(gzip.compress(text) if name.endswith(".gz") else text)
    return name


def heads(form, count, first=0):
    return [form % n for n in range(first, first + count)]


def pictures(form, x, y):
    for n, (image, label) in enumerate(zip(x, y, strict=True)):
        Image.fromarray(image).save(at(form.format(n=n, y=label)))


def holds(data, x, names, parts="train validation test"):
    """Whether the parts hold exactly these images, each under its name."""
    splits = [getattr(data, part) for part in parts.split()]
    found = [
        (image.tobytes(), data.class_names[label])
        for split in splits
        for image, label in zip(split.pixels, split.labels, strict=True)
    ]
    return sorted(found) == sorted((a.tobytes(), str(b)) for a, b in zip(x, names, strict=True))


@pytest.fixture
def parts(digits):
    def make(side=28, **options):
        sizes = {"train": 6, "test": 2}
        return {p: some_digits(digits, n, side, part=p, **options) for p, n in sizes.items()}

    return make


def holds_parts(data, parts, name=str):
    places = {"train": "train validation", "test": "test"}
    return all(holds(data, x, map(name, y), places[part]) for part, (x, y) in parts.items())


# ---- Published sets


def test_emnist_comes_upright_and_named(parts, cli):
    letters = parts(labels=range(1, 27))
    for part, (x, y) in letters.items():
        for name in ("letters", "digits"):
            stem = f"gzip/emnist-{name}-{part}"
            at(f"{stem}-images-idx3-ubyte.gz").write_bytes(
                gzip.compress(idx_bytes(x.swapaxes(1, 2)))
            )
            at(f"{stem}-labels-idx1-ubyte").write_bytes(idx_bytes(y))
    cli("shapes", "--data", "gzip").refused("several sets", "emnist-letters")
    data = capsnet.load_data("gzip/emnist-letters-test-labels-idx1-ubyte")
    assert holds_parts(data, letters, lambda label: chr(64 + label))
    for path in at("gzip").glob("*digits*"):
        path.unlink()
    assert capsnet.load_data(".").fingerprint() == data.fingerprint()


@pytest.mark.parametrize(
    ("images", "labels", "write"),
    [
        ("kmnist-{}-imgs.npz", "kmnist-{}-labels.npz", np.savez),
        ("X_{}.npy", "y_{}.npy", np.save),
        (
            "X_kannada_MNIST_{}-idx3-ubyte.gz",
            "y_kannada_MNIST_{}-idx1-ubyte.gz",
            lambda name, array: at(name).write_bytes(gzip.compress(idx_bytes(array))),
        ),
    ],
)
def test_a_file_for_each_array(images, labels, write, parts, prepare, cli):
    expected = parts()
    for part, (x, y) in expected.items():
        write(images.format(part), x)
        write(labels.format(part), y)
    assert holds_parts(capsnet.load_data("."), expected) and holds_parts(prepare("."), expected)
    at(labels.format("test")).unlink()
    cli("shapes", "--data", ".").refused(images.format("test"), "no labels")


def test_svhn_and_cifar(parts, prepare, cli):
    expected = parts(32, colour=True)
    for part, (x, y) in expected.items():
        content = {"X": x.transpose(1, 2, 3, 0), "y": np.where(y, y, 10)[:, None]}
        savemat(at(f"svhn/{part}_32x32.mat"), content)
        records = np.column_stack([y, x.transpose(0, 3, 1, 2).reshape(len(y), -1)])
        names = heads("data_batch_%d.bin", 5, 1) if part == "train" else ["test_batch.bin"]
        for name, batch in zip(names, np.split(records, len(names)), strict=True):
            at(f"cifar/{name}").write_bytes(batch.tobytes())
    at("cifar/batches.meta.txt").write_text("\n".join(heads("digit%d", 10)) + "\n\n")
    for read in (capsnet.load_data, prepare):
        assert holds_parts(read("svhn"), expected)
        assert holds_parts(read("cifar"), expected, "digit{}".format)
    for name in ("svhn/test_32x32.mat", "cifar/test_batch.bin"):
        at(name).write_bytes(at(name).read_bytes()[:5000])
        cli("shapes", "--data", at(name).parent).refused(name, "cut short")


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("train.csv", b"label,pixel0\n", "train.csv"),
        ("pets/cats/1.jpg", b"", "pets"),
        ("mnist.pkl.gz", gzip.compress(b"\x80\x02", mtime=0), "pickle"),
        ("usps.h5", b"\x89HDF\r\n", "arrays in a form that is not read"),
        ("x.npy", b"\x93NUMPY\x01\x00", "an .npz"),
        ("set.tar.gz", gzip.compress(b"", mtime=0), "unpack"),
        ("data.csv", b"version https://git-lfs.github.com/spec/v1", "a link to the data"),
        ("seven.png", b"\x89PNG\r\n", "one picture"),
        ("python/data_batch_1", b"\x80\x02", "binary version"),
    ],
)
def test_train_sends_other_files_to_prepare_which_names_them(name, content, words, cli, tool):
    at(name).write_bytes(content)
    result = cli("shapes", "--data", name.split("/")[0])
    result.refused("is no .npz", "prepare")
    assert "damaged" not in result.err
    tool(*shlex.split(result.err.split("python -m capsnet_tools ")[1])).refused(words)


# ---- Arrays


@pytest.mark.parametrize(
    "keys",
    [
        "train_images train_labels val_images val_labels test_images test_labels",
        "X_train Y_train X_valid y_valid X_test y_test",
        "trainX trainY validationX validationY testX testY",
        "train_set_x train_set_y XVAL YVAL test_data test_targets",
    ],
)
def test_keys_in_the_usual_spellings(keys, digits, cli):
    x, y = some_digits(digits, 10, colour=True, labels=range(7))
    values = [each[rows] for rows in np.split(np.arange(70), [42, 56]) for each in (x, y[:, None])]
    np.savez("own.npz", **dict(zip(keys.split(), values, strict=True)), weights=[1])
    data = capsnet.load_data("own.npz")
    assert holds(data, x[:42], y[:42], "train") and holds(data, x[42:56], y[42:56], "validation")
    assert "not used: weights" in cli("shapes", "--data", "own.npz").ok().err


@pytest.mark.parametrize("colour", [False, True])
def test_flat_rows_and_named_labels(colour, digits):
    x, y = some_digits(digits, 4, colour=colour)
    names = np.array(heads("n°%d", 10, 5))[y]
    for flat in (x, x.transpose(0, 3, 1, 2) if colour else x):
        data = capsnet.load_data((flat.reshape(40, -1), names))
        assert holds(data, x, names) and data.class_names == heads("n°%d", 10, 5)


@pytest.mark.parametrize("version", [(2, 0), (3, 0)])
def test_later_versions_of_npy(version, tiny, tiny_arrays):
    with zipfile.ZipFile("own.npz", "w") as archive:
        for key, array in tiny_arrays.items():
            with archive.open(f"{key}.npy", "w") as member:
                np.lib.format.write_array(member, array, version)
    assert capsnet.load_data("own.npz").fingerprint() == capsnet.load_data(tiny).fingerprint()


@pytest.mark.slow
def test_labels_from_1_name_the_classes_and_a_stored_run_keeps_its_own(cli, tiny_arrays):
    arrays = {key: value + (key[0] == "y") for key, value in tiny_arrays.items()}
    np.savez("own.npz", **arrays, class_names=list("0123"))  # as format 1 read the file below
    flags = ["--data", "own.npz", "--checkpoint", "run"]
    cli("train", *flags, "--preset=tuned", "--max-steps=0").ok()
    as_format_1 = {"format_version": 1, "keeps_copies_together": False}
    at("run/run.json").write_text(json.dumps(run_file(at("run")) | as_format_1))
    x, y = arrays["x_test"], arrays["y_test"]
    np.savez("own.npz", **arrays, X_valid=x, Y_valid=y, classes=list("abc"))
    assert (
        "18 images to train on, 3 to validate, 4 classes"
        in cli("train", *flags[2:], "--max-steps=0").ok().out
    )
    assert run_file(at("run"))["class_names"] == list("0123")
    assert holds(capsnet.load_data("own.npz"), x, np.array(list("-abc"))[y], "validation")
    data = capsnet.load_data(arrays)
    assert data.class_names == ["1", "2", "3"] and holds(data, x, y, "test")


@pytest.mark.usefixtures("full_depth")
def test_test_arrays_alone_are_scored(cli, digits):
    x, y = some_digits(digits, 10, labels=range(1, 10), part="test")
    np.savez("upright.npz", x_test=x, y_test=y)
    scoring = ["eval", "--checkpoint", PRETRAINED, "--json", "--data"]
    result = cli(*scoring, "upright.npz")
    assert result.json()["accuracy"] > 0.95 and result.json()["examples"] == 90 and not result.err
    cli(*scoring, "upright.npz", "--split=train").refused("no train images", "--split test")
    cli("train", "--data", "upright.npz").refused("no images to train on")


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_reading_takes_at_most_three_times_the_pixels(digits, tool):
    x, y = digits["x_train"], digits["y_train"]
    for images in (x > 128, x / 255):
        assert peak_bytes(lambda images=images: capsnet.load_data((images, y))) < 3 * x.size
    table("train.csv", y[::2], x[::2])
    table("warm.csv", y[::100], x[::100])
    tool(
        "prepare", "warm.csv", "--output=out.npz", "--overwrite"
    ).ok()  # its imports are no part of the peak
    assert (
        peak_bytes(lambda: tool("prepare", "train.csv", "--output=out.npz", "--overwrite").ok())
        < 5 * x.size / 2
    )


# ---- Tables


@pytest.mark.usefixtures("full_depth")
def test_kaggles_files_are_prepared_and_answered(parts, prepare, tool):
    (x, y), (x_test, y_test) = parts().values()
    table("train.csv", y, x, header=["label", *heads("pixel%d", 784)])
    table("test.csv", x_test, header=heads("pixel%d", 784))
    table("sample_submission.csv", range(1, 21), y_test, header=["ImageId", "Label"])
    assert holds(prepare("."), x, y) and "test.csv is left out" in prepare.result.err
    assert (
        tool("predict", "test.csv", "--kaggle").ok().out == at("sample_submission.csv").read_text()
    )
    table("ids.csv.gz", heads("k%d", 20), 255 - x_test, header=["id", *heads("pixel%d", 784)])
    rows = list(csv.DictReader(tool("predict", "ids.csv.gz", "--csv").ok().out.splitlines()))
    assert [(row["id"], row["label"]) for row in rows] == [
        (f"k{n}", str(y)) for n, y in enumerate(y_test)
    ]


def test_a_separate_test_table_and_a_missing_class(parts, prepare):
    expected = parts(labels=[n for n in range(25) if n != 9])
    for part, (x, y) in expected.items():
        table(f"sign_mnist_{part}.csv", y, x, header=["label", *heads("pixel%d", 784, 1)])
    assert holds_parts(prepare("."), expected)
    assert holds_parts(prepare("sign_mnist_train.csv", "--test", "sign_mnist_test.csv"), expected)
    assert len(prepare("sign_mnist_train.csv").class_names) == 24 and "--test" in prepare.result.err


def test_emnists_tables_come_upright(digits, prepare):
    x, y = some_digits(digits, 4)
    source = table("emnist-digits-train.csv", y, x.swapaxes(1, 2))
    assert holds(prepare(source), x, y) and holds(prepare(source, "--transpose"), x, y)
    assert holds(prepare(source, "--no-transpose"), x.swapaxes(1, 2), y)


@pytest.mark.parametrize("colour", [False, True])
def test_the_label_is_found_wherever_it_is(colour, digits, prepare):
    x, y = some_digits(digits, 3, 20, colour=colour)
    size, order, names = x[0].size, np.argsort(y), [f"digit_{label}" for label in y]
    for source, expected in [
        (table("ham.csv", x, y, header=[*heads("pixel%04d", size), "label"]), y),
        (table("any.csv", x, names, header=[*heads("pixel_%04d", size), "character"]), names),
        (table("mlxtend.csv.gz", x[order], y[order]), y),
        (table("names.csv", x, names), names),
        (table("pandas.csv", y, x, header=heads("%d", size + 1)), y),
        (table("indexed.csv", range(30), x, y, header=["", *heads("%d", size + 1)]), y),
        (table("unit.csv", y, x / 255), y),
    ]:
        assert holds(prepare(source), x, expected), source
    with zipfile.ZipFile("ham.zip", "w") as archive:
        archive.write("ham.csv")
    assert holds(prepare("ham.zip"), x, y)


def test_an_ambiguous_label_is_asked_for(digits, prepare, refused):
    x, y = some_digits(digits, 3, 20)
    table("two.csv", y % 3, y, x, header=["writer", "sign", *heads("p%d", 400)])
    refused("two.csv", "writer, sign", "--label-column")
    assert holds(prepare("two.csv", "--label-column=sign"), x, y) and "writer" in prepare.result.err
    x[:, 0, 0] = np.arange(30) % 7
    refused(table("ends.csv", x, y), "--label-column last")
    assert holds(prepare("ends.csv", "--label-column=last"), x, y)


def test_tables_that_are_not_read_say_why(digits, refused):
    x, y = some_digits(digits, 3, 32)
    table("arabic/csvTrainLabel 30x1.csv", y + 1)
    for source in (table("arabic/csvTrainImages 30x1024.csv", x), "arabic"):
        refused(source, "labels in a file of their own")
    cells = [" ".join(map(str, image.ravel())) for image in x]
    for source in (table("fer/fer2013.csv", y, cells, header=["emotion", "pixels"]), "fer"):
        refused(source, "pixels in one cell")


# ---- Folders


def test_wrapped_zipped_and_linked_folders(digits, prepare):
    x, y = some_digits(digits, 6, labels=range(2))
    pictures("pets/training_set/training_set/é{y}/{n}.png", x, y)
    pictures("pets/test_set/test_set/é{y}/{n}.ppm", x[:8], y[:8])
    shutil.make_archive("pets", "zip", ".", "pets")
    at("linked/train/é0").symlink_to(at("pets/training_set/training_set/é0").absolute())
    at("linked/train/é1/in").symlink_to(at("pets/training_set/training_set/é1").absolute())
    at("linked/train/é1/loop").symlink_to("..")
    at("linked/Test").symlink_to(at("pets/test_set").absolute())
    for source in ("pets", "pets.zip", "linked"):
        assert holds_parts(prepare(source), {"train": (x, y), "test": (x[:8], y[:8])}, "é{}".format)
    assert "train --data" in prepare.result.out


def test_an_unlabelled_test_folder_and_other_files_are_named(digits, prepare):
    x, y = some_digits(digits, 4, labels=range(2), colour=True)
    pictures("Training/0000{y}/{n}.ppm", x, y)
    at("Training/00000/GT-00000.csv").write_text("Filename;ClassId\n")
    assert holds(prepare("."), x, [f"0000{label}" for label in y])
    assert "00000=4  00001=4" in prepare.result.out and "GT-00000.csv" in prepare.result.err
    pictures("validation/0000{y}/{n}.png", x, y)
    pictures("test/{n}.jpg", x, y)
    data = prepare(".")
    assert (data.class_names, len(data.validation)) == (["00000", "00001"], 8)
    assert "without a label: 8 in test" in prepare.result.err


def test_tiny_imagenets_annotations_label_its_validation_pictures(digits, prepare):
    x, y = some_digits(digits, 3, labels=range(3))
    pictures("train/n{y}/images/n{y}_{n}.png", x, y)
    pictures("val/images/val_{n}.png", x, y)
    pictures("test/images/test_{n}.png", x, y)
    lines = [f"val_{n}.png\tn{label}\t0\t0\t63\t63\n" for n, label in enumerate(y)]
    at("val/val_annotations.txt").write_text("".join(lines))
    data = prepare(".")
    assert data.class_names == ["n0", "n1", "n2"]
    assert holds(data, x, [f"n{label}" for label in y], "validation")


@pytest.mark.parametrize(
    ("cell", "header"),
    [
        ("images/%d.png", ["Image_paths", "Labels"]),
        ("C:\\me\\images\\%d.PNG", ()),
        ("%d", ["id", "breed"]),
    ],
)
def test_pictures_beside_a_table_of_labels(cell, header, digits, prepare, refused):
    x, y = some_digits(digits, 4, labels=range(3))
    pictures("images/{n}.png", x, y)
    table("labels.csv", heads(cell, 11), y[:11], header=header)
    for source in (".", "labels.csv"):
        assert holds(prepare(source), x[:11], y[:11])
        assert "without a label: 1 in images" in prepare.result.err
    for number in (3, 11):
        at(f"images/{number}.png").unlink()
    refused(".", f"{cell % 3} on line", "missing")


def test_flat_train_and_test_folders_are_no_classes(digits, prepare, refused):
    x, y = some_digits(digits, 4, labels=range(3))
    pictures("train/{n}.png", x, y)
    pictures("test/{n}.png", 255 - x, y)
    refused(".", "in no class's folder")
    table("train.csv", heads("%d.png", 12), y, header=["id", "has_cactus"])
    table("sample_submission.csv", heads("%d.png", 12), 0 * y, header=["id", "has_cactus"])
    assert holds(prepare("."), x, y)


def test_unreadable_pictures_are_all_named_or_skipped(digits, prepare, refused):
    x, y = some_digits(digits, 3)
    pictures("{y}/{n}.png", x, y)
    at("0/empty.png").touch()
    at("5/gone.png").symlink_to("nowhere")
    refused(".", "0/empty.png is empty", "5/gone.png", "--skip-unreadable")
    assert holds(prepare(".", "--skip-unreadable"), x, y)
    assert prepare.result.err.count("Skipped") == 2


@pytest.mark.slow  # the OCR
@pytest.mark.usefixtures("full_depth")
def test_like_prepares_as_predict_does_and_keeps_the_classes(digits, prepare, cli, tool, tmp_path):
    x, y = some_digits(digits, 10, 90, labels=(1, 7))
    pictures("mine/{y}/{n}.jpg", 255 - x, y)
    data = prepare("mine", "--like", PRETRAINED)
    assert "--init-from" in prepare.result.out and data.class_names == list("0123456789")
    tool("predict", "mine", "--save-inputs", "seen").ok()
    assert holds(data, [np.array(Image.open(f"seen/{n}.png")) for n in range(20)], y)
    flags = ["--init-from", PRETRAINED, "--data", data.source, "--checkpoint", "run", "--epochs=2"]
    assert "afresh" not in cli("train", *flags).ok().out
    rows = tool("predict", "mine", "--checkpoint", "run", "--json").json()
    assert [row["label"] for row in rows] == ["1"] * 10 + ["7"] * 10


def test_classes_one_level_down_are_not_guessed_at(digits, prepare, refused):
    x, y = some_digits(digits, 6, labels=range(2))
    pictures("folds/fold_0/d{y}/{n}.png", x[:6], y[:6])
    pictures("folds/fold_1/d{y}/{n}.png", x[6:], y[6:])
    refused("folds", "[fold_0, fold_1]", "[d0, d1]", "--class-level")
    assert holds(prepare("folds", "--class-level=2"), x, [f"d{label}" for label in y])
    outer = prepare("folds", "--class-level=1", "--group-column=none")
    assert outer.class_names == ["fold_0", "fold_1"]


@pytest.mark.parametrize("name", ["metadata.csv", "metadata.jsonl", "_classes.csv"])
def test_a_table_in_each_splits_folder(name, parts, prepare):
    expected = parts(labels=range(3))
    for part, (x, y) in expected.items():
        pictures(part + "/{n}.png", x, y)
        files = heads("%d.png", len(y))
        if name == "metadata.csv":
            table(f"{part}/{name}", files, y, header=["file_name", "label"])
        elif name == "metadata.jsonl":
            objects = ({"file_name": a, "label": int(b)} for a, b in zip(files, y, strict=True))
            at(f"{part}/{name}").write_text("\n".join(map(json.dumps, objects)))
        else:
            table(f"{part}/{name}", files, np.eye(3, dtype=int)[y], header=["filename", *"012"])
    assert holds_parts(prepare("."), expected)


def test_a_tables_split_column_is_obeyed(parts, prepare):
    expected = parts(labels=range(3))
    x, y = (np.concatenate(arrays) for arrays in zip(*expected.values(), strict=True))
    splits = ["train"] * 18 + ["Test"] * 6
    pictures("named/images/{n}.png", x, y)
    table("named/labels.csv", heads("%d.png", 24), y, splits, header=["file", "kind", "split"])
    table("pixels.csv", splits, y, x, header=["split", "kind", *heads("pixel%d", 784)])
    for source in ("named", "named/labels.csv", "pixels.csv"):
        assert holds_parts(prepare(source), expected)


def test_a_label_file_that_cannot_be_used_is_named_with_its_cause(digits, prepare, refused):
    x, y = some_digits(digits, 4, labels=range(3))
    pictures("day0/p{n}.png", x[:6], y[:6])
    for n in range(6, 12):
        Image.fromarray(x[n]).save(at(f"day1/p{n}.png"))
    names, header = np.array(["café", "thé", "eau"])[y], ["picture", "kind"]
    table("labels.csv", heads("p%d", 12), names, header=header)
    refused(".", "labels.csv and the folders [day0, day1] give different classes")
    assert holds(prepare(".", "--label-column=kind"), x, names)
    table("labels.csv", heads("p%d", 12), names, header=["picture", "label"])
    refused(".", "give different classes", "--label-column label")
    at("labels.csv").write_bytes(at("labels.csv").read_text("utf-8").encode("cp1252"))
    refused(".", "labels.csv", "CSV UTF-8")
    table("labels.csv", heads("upload/ab-p%d.png", 12), names, header=header)
    refused(".", "ab-p0.png", "such as p0.png")
    table("labels.csv", ["p900", "p901", *heads("p%d", 12)], ["a", "b", *names], header=header)
    refused("labels.csv", "p900 on line 2", "p901 on line 3")
    table(
        "labels.csv", heads("p%d", 12), np.c_[y > 0, y > 1].astype(int), header=["file", "a", "b"]
    )
    refused("labels.csv", "classes, and a picture takes one")
    table("labels.csv", heads("p%d", 12), [""] * 12, header=["file", "label"])
    refused(".", "the label column of labels.csv is empty")
    at("labels.csv").rename("labels.xlsx")
    refused(".", "labels.xlsx", "CSV UTF-8")


def test_a_namesake_in_another_folder_is_not_taken_for_a_missing_picture():
    index = PictureIndex([Path("a/1.png"), Path("a/2.png"), Path("b/1.png")], Path())
    assert index.find("C:\\me\\b\\1.PNG") == [Path("b/1.png")]
    assert index.find("b/2.png") == [] and len(index.find("1")) == 2


def test_a_zip_in_a_windows_code_page_is_refused(refused):
    with zipfile.ZipFile("pictures.zip", "w") as archive:
        archive.writestr("XXXXXX/1.png", b"")
    content = at("pictures.zip").read_bytes().replace(b"XXXXXX", "ソファ".encode("cp932"))
    at("pictures.zip").write_bytes(content)
    refused("pictures.zip", "unpack it first")


# ---- Pixels and copies


def test_a_picture_and_its_copy_land_in_one_split(digits, prepare):
    x, y = some_digits(digits, 12, labels=range(2))
    pictures("{y}/{n}.png", x, y)
    pictures("{y}/{n} - Copy.bmp", x, y)
    data = prepare(".")
    for split in (data.train, data.validation, data.test):
        assert {*Counter(image.tobytes() for image in split.pixels).values()} == {2}


def test_deep_pictures_share_one_scale_which_predict_applies(digits, prepare, tool, cli):
    x, y = some_digits(digits, 6, labels=range(2))
    x = x / x.max(axis=(1, 2), keepdims=True)
    pictures("xray/{y}/{n}.png", (x * np.where(y, 16000, 4000)[:, None, None]).astype("uint16"), y)
    data = prepare("xray")
    dim, bright = (data.train.pixels[data.train.labels == label].max() for label in (0, 1))
    assert bright / dim == pytest.approx(4, rel=0.02) and bright > 240
    cli(
        "train", "--data", data.source, "--checkpoint", "run", "--preset=tuned", "--max-steps=0"
    ).ok()
    tool("predict", "xray/0", "--checkpoint", "run", "--save-inputs", "seen").ok()
    assert {np.max(Image.open(path)) for path in at("seen").iterdir()} == {dim}

    pictures("alone/{y}/{n}.png", (x * 4000).astype("uint16"), y)  # prepared on a scale of its own
    rescaled = capsnet.load_data(prepare("alone").source, find_checkpoint("run")[0])
    assert rescaled.test.pixels.max() == pytest.approx(dim, abs=1)
    pictures("ct/{y}/{n}.tif", (x * 765 - 1000).astype("float32"), y)
    assert holds(prepare("ct"), np.rint(255 * x).astype("uint8"), y)


def test_white_strokes_on_transparency_stay_visible(digits, prepare):
    x, y = some_digits(digits, 3, labels=range(2))
    pictures("{y}/{n}.png", np.stack([np.full_like(x, 255)] * 3 + [x], axis=-1), y)
    assert holds(prepare("."), x, y)


def test_every_page_of_a_tiff_is_prepared(digits, prepare, refused):
    x, y = some_digits(digits, 3, labels=range(2))
    for label in (0, 1):
        first, *rest = map(Image.fromarray, x[y == label])
        first.save(at(f"{label}/stack.tif"), save_all=True, append_images=rest)
    refused(".", "related by a TIFF's pages", "--group-column none")
    assert holds(prepare(".", "--group-column=none"), x, y)
