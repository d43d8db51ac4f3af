"""One pattern says what the paths mean, and a refusal offers one that can be pasted."""

import itertools
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import ROOT
from PIL import Image

DIGITS = {"three": 3, "eight": 8}
SPLITS = ("train", "val", "test")


@pytest.fixture
def draw(digits, tmp_path, monkeypatch):
    """Ten digits of each class. `kind` is "digit", "photo" (of it on a rough ground) or "mask"."""
    monkeypatch.chdir(tmp_path)

    def save(form, first=0, kind="digit"):
        for name, digit in DIGITS.items():
            for n in range(first, first + 10):
                ink = digits["x_test"][digits["y_test"] == digit][n]
                ground = np.random.RandomState(100 * digit + n).randint(128, size=ink.shape)
                pixels = {"digit": ink, "photo": ink // 2 + ground, "mask": 255 * (ink > 128)}[kind]
                words = {"name": name, "digit": digit, "n": n, "who": "abcde"[n % 5]}
                path = Path("set", form.format(**words))
                path.parent.mkdir(parents=True, exist_ok=True)
                Image.fromarray(pixels.astype("uint8")).save(path)

    return save


@pytest.fixture
def prepare(tool):
    return lambda *flags, source="set": tool(
        "prepare", source, "--output=out.npz", "--overwrite", *flags
    )


def offered(result):
    (flag,) = re.findall(r"--pattern '[^']+'", result.err.splitlines()[-1])
    return shlex.split(flag)


def prepared():
    """Each file's class and split."""
    with np.load("out.npz") as arrays:
        return {
            str(file): (arrays["class_names"][label], split)
            for split in SPLITS
            for file, label in zip(arrays[f"files_{split}"], arrays[f"y_{split}"], strict=True)
        }


def assert_named_by_their_paths(count):
    files = prepared()
    assert len(files) == count and {label for label, _ in files.values()} == {*DIGITS}
    assert all(label in file for file, (label, _) in files.items())


def test_a_class_and_a_speaker_come_from_the_name_wherever_the_file_lies(draw, prepare):
    draw("{digit}_{who}_{n}.png")
    draw("more/of them/{digit}_{who}_{n}.png", 10)
    draw("more/cover {name}{n}.png", 20)
    result = prepare(r"--pattern=(?P<label>\d)_(?P<group>[a-z]+)_\d+\.png").ok()
    assert "leaves out 20 of the 60 pictures" in result.err
    files = {tuple(Path(file).stem.split("_")): own for file, own in prepared().items()}
    assert len(files) == 40 and all(digit == label for (digit, *_), (label, _) in files.items())
    assert len({(who, split) for (_, who, _), (_, split) in files.items()}) == 5


@pytest.mark.parametrize(
    "form",
    [
        "{name}.{n}.jpg",
        "{name}{n}.png",
        "{n}-{name}.png",
        "{name} ({n}).png",
        "images/img_{name}_{n}.png",
        "wrapped/train/{name}.{n}.png",
    ],
)
def test_the_class_in_the_name(form, draw, prepare):
    draw(form)
    (refusal := prepare()).refused("gives the classes [eight, three]")
    prepare(*offered(refusal)).ok()
    assert_named_by_their_paths(20)


def test_the_offer_keeps_a_speaker_together_and_a_name_of_two_words_whole(draw, prepare):
    draw("{digit}_{who}_{n}.png")
    prepare(*offered(prepare())).ok()
    assert len({(file[2], split) for file, (_, split) in prepared().items()}) == 5
    for path in [*Path("set").iterdir()]:
        path.rename(
            path.with_name(("pug_" if path.name[0] == "3" else "great_dane_") + path.name[4:])
        )
    prepare(*offered(prepare())).ok()
    assert {label for label, _ in prepared().values()} == {"pug", "great_dane"}


@pytest.mark.parametrize(
    ("train", "test"),
    [
        ("train/{name}.{n}.png", "test/{name}.{n}.png"),
        ("{name}/train/{n}.png", "{name}/Test/{n}.png"),
        ("{name}Images/{n}.png", "{name}Test/{n}.png"),
        ("all/train_{name}/{n}.png", "all/test_{name}/{n}.png"),
    ],
)
def test_the_offer_keeps_the_given_splits(train, test, draw, prepare):
    draw(train)
    draw(test, 10)
    prepare(*offered(prepare())).ok()
    assert_named_by_their_paths(40)
    assert all((split == "test") == ("test" in f.lower()) for f, (_, split) in prepared().items())


def test_splits_inside_the_classes_are_kept_with_a_class_level(draw, prepare):
    draw("{name}/train/{n}.png")
    draw("{name}/test/{n}.png", 10)
    prepare("--class-level=1").ok()
    assert all((split == "test") == ("test" in f) for f, (_, split) in prepared().items())


def test_folders_of_one_name_stay_apart_unless_their_parents_are_splits(draw, prepare):
    for number, parent in enumerate(["train/first", "train/second", "test/first", "test/second"]):
        draw(parent + "/{name}/{n}.png", 10 * number)
    result = prepare("--class-level=2").ok()
    assert all(f"/{label}/" in file for file, (label, _) in prepared().items())
    assert len({label for label, _ in prepared().values()}) == 4
    assert offered(result) == offered(prepare())
    prepare(*offered(result)).ok()
    assert_named_by_their_paths(80)
    assert all((split == "test") == f.startswith("test") for f, (_, split) in prepared().items())


def test_the_parents_of_classes_that_are_one_become_groups(draw, prepare):
    draw("patient {who}/{name}/{n}.png")
    prepare(*offered(prepare())).ok()
    assert_named_by_their_paths(20)
    assert len({(file.split("/")[0], split) for file, (_, split) in prepared().items()}) == 5


@pytest.mark.parametrize("stray", ["cover.png", "notes/read me.txt"])
def test_the_offer_leaves_out_what_is_in_no_class(stray, draw, prepare):
    draw("pets/{name}/{n}.png")
    Path("set/pets", stray).parent.mkdir(exist_ok=True)
    shutil.copy("set/pets/three/0.png", Path("set/pets", stray))
    prepare(*offered(prepare())).ok()
    assert_named_by_their_paths(20)


@pytest.mark.parametrize(
    ("photo", "mask"),
    [
        ("{name}/part{n}.jpg", "{name}/part{n}.png"),
        ("{name}/part ({n}).png", "{name}/part ({n})_mask.png"),
        ("{name}/images/{n}.png", "{name}/gt/{n}.png"),
        ("{name}_{n}.png", "{name}_{n}-seg.png"),
        ("images/{name}_{n}.jpg", "annotations/trimaps/{name}_{n}.png"),
    ],
)
def test_masks_are_refused_until_they_are_left_out(photo, mask, draw, prepare):
    draw(photo, kind="photo")
    draw(mask, kind="mask")
    (result := prepare()).refused("masks")
    for _ in range(2):  # the second offer also does what the first did
        result = prepare(*offered(result)) if result.status else result
    assert_named_by_their_paths(20)
    assert {*prepared()} == {photo.format(name=name, n=n) for name in DIGITS for n in range(10)}


def test_a_pattern_for_the_labels_does_not_let_masks_in(draw, prepare):
    draw("{name}/{n}.jpg", kind="photo")
    draw("{name}/{n}.png", kind="mask")
    (refusal := prepare("--pattern=(?i)(?P<label>THREE|EIGHT)/")).refused("are masks")
    prepare(*offered(refusal)).ok()
    assert_named_by_their_paths(20)


def test_a_table_may_name_pictures_that_are_left_out(draw, prepare):
    draw("{name}{n}.jpg", kind="photo")
    draw("{name}{n}.png", kind="mask")
    rows = [f"{name}{n},{name}" for name in DIGITS for n in range(10)]
    Path("set/labels.csv").write_text("\n".join(["id,label", *rows]))
    prepare(*offered(prepare())).ok()
    assert_named_by_their_paths(20)
    prepare(r"--pattern=[0-4]\.jpg").ok()
    assert_named_by_their_paths(10)


def test_a_sparse_drawing_is_not_the_mask_of_a_full_one(draw, prepare):
    Path("set").mkdir()
    for (name, share), n in itertools.product({"dots": 0.02, "grid": 0.5}.items(), range(10)):
        is_ink = np.random.RandomState(n).rand(20, 20) < share
        Image.fromarray(is_ink).save(f"set/{name}_{n}.png")
    prepare().refused("gives the classes [dots, grid]")


def test_a_class_of_drawings_is_not_taken_for_masks(draw, prepare):
    draw("photos/{name}{n}.jpg", kind="photo")
    draw("drawings/{name}{n}.png", kind="mask")
    prepare().ok()
    assert len(prepared()) == 40


@pytest.mark.parametrize(
    ("names", "label"),
    [
        (DIGITS, lambda name, n: "three" if n < 3 else name),  # as predict --csv wrote it
        (DIGITS, lambda name, n: "three" if name == "eight" else "eight"),
        (["eight"], lambda name, n: "three" if n < 3 else name),
    ],
)
def test_a_table_that_disagrees_with_the_folders_is_refused(names, label, draw, prepare):
    draw("{name}/{n}.png")
    labels = {f"{name}/{n}.png": label(name, n) for name in names for n in range(10)}
    rows = [f"{file},{own},0" for file, own in labels.items()]
    Path("set/predictions.csv").write_text("\n".join(["file,label,doubtful", *rows]))
    (refusal := prepare()).refused("give different classes", "--label-column label")
    prepare(*offered(refusal)).ok()
    assert_named_by_their_paths(20)
    prepare("--label-column=label").ok()
    assert {file: own for file, (own, _) in prepared().items()} == labels


def test_a_folder_beside_the_one_that_a_table_labels_is_no_class(draw, prepare):
    draw("images/{name}{n}.png")
    draw("extra/{name}{n}.png", 10)
    rows = [f"images/{name}{n}.png,{name}" for name in DIGITS for n in range(10)]
    Path("set/labels.csv").write_text("\n".join(["file,label", *rows]))
    assert "without a label: 20 in set/extra" in prepare().ok().err
    assert_named_by_their_paths(20)


def test_spaces_between_columns(draw, prepare):
    draw("images/{name}{n}.png")
    rows = [f"images/{name}{n}.png  {name}    batch{n % 2}" for name in DIGITS for n in range(10)]
    Path("set/labels.csv").write_text("\n".join(rows))
    prepare("--label-column=2").ok()
    assert_named_by_their_paths(20)
    Path("set/labels.csv").write_text("\n".join(rows).replace("three ", "number three "))
    prepare("--label-column=2").refused("line 11", "put commas")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--pattern=("], "no regular expression"),
        (["--pattern=(?P<class>.)"], "label, group and split, not class"),
        (["--pattern=jpg"], "matches no picture; a path is such as eight/0.png"),
        (["--pattern=(?P<split>[a-z]+)/"], "finds the split 'eight'"),
        (["--pattern=(?P<label>x)?"], "no two classes"),
        (["--pattern=(?P<label>.+)/", "--class-level=1"], "leave out"),
    ],
)
def test_a_bad_pattern_gets_one_line(flags, words, draw, prepare):
    draw("{name}/{n}.png")
    prepare(*flags).refused(words)


def test_a_pattern_is_refused_for_arrays(draw, prepare, tiny):
    prepare("--pattern=x", source=tiny).refused("holds pixels")


MANUAL = (ROOT / "docs" / "prepare.md").read_text("utf-8").split("### From a refusal")[1]


@pytest.mark.parametrize(
    ("words", "files", "pattern"),
    re.findall(r"^\| (.+) \| (`.+) \| `(.+)` \|$", MANUAL.split("###")[0], re.M),
)
def test_the_manual_leads_from_each_refusal_to_its_pattern(words, files, pattern, draw, prepare):
    rng, expected = np.random.RandomState(0), {}
    for name, n in itertools.product(re.findall("`(.+?)`", files), range(1, 7)):
        (path := Path("set", name.replace("1", str(n)))).parent.mkdir(parents=True, exist_ok=True)
        if name == "labels.csv":
            path.write_text("file,label\ncat/1.jpg,cat\ncat/2.jpg,dog\ndog/1.jpg,dog")
            continue
        noise = rng.randint(0, 256, (20, 20), "uint8")
        Image.fromarray(noise // 128 * 255 if "mask" in name else noise).save(path)
        if name.endswith(".jpg"):
            expected[name.replace("1", str(n))] = "cat" if "cat" in name else "dog"
    (refusal := prepare()).refused(words)
    for flags in (["--pattern", pattern], offered(refusal)):
        prepare(*flags).ok()
        assert {file: label for file, (label, _) in prepared().items()} == expected
        assert all(split == "test" for file, (_, split) in prepared().items() if "est/" in file)
