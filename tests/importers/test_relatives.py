"""Related pictures share a split, and in a given split they count as seen."""

import csv
import io
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from helpers import TINY_FLAGS, some_digits
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from scipy import ndimage, sparse
from scipy.sparse import csgraph

import capsnet
from capsnet_support.data.groups import dealt, joined
from capsnet_tools.importers.clips import clips_among
from capsnet_tools.importers.look_alikes import look_alike_pairs, thumbnail, thumbnails_of
from capsnet_tools.importers.tags import group_columns

SPLITS = ("train", "val", "test")


@pytest.fixture
def draw(digits, tmp_path):
    def save(name, digit, number, side=56, **how):
        pixels = 255 - digits["x_test"][digits["y_test"] == digit][number]
        (tmp_path / "set" / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).resize((side, side)).save(tmp_path / "set" / name, **how)

    return save


@pytest.fixture
def prepare(tool, tmp_path):
    def run(*flags, source="set"):
        output = tmp_path / "out.npz"
        run.result = tool("prepare", tmp_path / source, "--output", output, "--overwrite", *flags)
        return dict(np.load(output)) if run.result.status == 0 else None

    return run


def sources_by_split(arrays):
    """The files are named SOURCE_COPY."""
    names = ([name.split("/")[-1] for name in arrays[f"files_{split}"]] for split in SPLITS)
    return [Counter(name.split("_")[0] for name in own) for own in names]


def assert_threes_stay_together(arrays):
    by_split = sources_by_split(arrays)
    assert [len(each) for each in by_split] == [14, 2, 4]
    assert {count for each in by_split for count in each.values()} == {3}


EVERY_COPY = [(digit, n, k) for digit in (3, 8) for n in range(10) for k in range(3)]


def test_copies_that_were_resized_or_saved_again(draw, prepare):
    for digit, n, k in EVERY_COPY:
        draw(f"{digit}/{digit}{n}_{k}.jpg", digit, n, (56, 56, 84)[k], quality=(95, 80, 60)[k])
    assert_threes_stay_together(prepare())
    assert "Groups of related pictures: 20, with 60 pictures" in prepare.result.out


def test_roboflows_copies_of_one_source(draw, prepare):
    for digit, n, k in EVERY_COPY:
        draw(f"{digit}/{digit}{n}_jpg.rf.{k:032x}.jpg", digit, 3 * n + k)
    assert_threes_stay_together(prepare())


@pytest.mark.parametrize(
    ("heading", "flags"),
    [
        *((each, []) for each in ("Patient ID", "subject", "anon_patient_id", "PatientHash")),
        ("lesion", ["--group-column=lesion"]),
    ],
)
def test_rows_that_share_a_column(heading, flags, draw, prepare, tmp_path):
    rows = [f"{heading},file,finding"]
    for digit, n, k in EVERY_COPY:
        draw(f"images/{digit}{n}_{k}.png", digit, 3 * n + k)
        rows.append(f"{digit}{n}{'.0' * (k == 1)},{digit}{n}_{k}.png,{digit}")
    (tmp_path / "set" / "labels.csv").write_text("\n".join(rows))
    assert_threes_stay_together(prepare(*flags))
    assert f"found by the column {heading}" in prepare.result.out
    free = prepare("--group-column=none", *["--label-column=finding"] * bool(flags))
    assert sum(map(len, sources_by_split(free))) > 20
    prepare("--group-column=ward", "--label-column=finding")
    prepare.result.refused("ward")


def test_a_patients_traits_are_no_groups():
    headings = ["Patient Age", "patient_sex", "outpatient", "subjective score"]
    assert group_columns(headings, None, Path()) == []
    assert group_columns([*headings, "patient smokes", "PatientID"], None, Path()) == [5]


@pytest.mark.parametrize("folder", ["images", "{digit}"])
def test_a_column_that_looks_like_groups_is_refused_until_it_is_named(
    folder, draw, prepare, tmp_path
):
    rows = ["file,lesion_id,age" + ",label" * (folder == "images")]
    for digit, n, k in EVERY_COPY:
        draw(f"{folder.format(digit=digit)}/{digit}{n}_{k}.png", digit, 3 * n + k)
        rows.append(f"{digit}{n}_{k}.png,HAM{digit}{n},{n}" + f",{digit}" * (folder == "images"))
    (tmp_path / "set" / "meta.csv").write_text("\n".join(rows))
    prepare()
    prepare.result.refused("looks like groups", "--group-column lesion_id", "--group-column none")
    flags = [] if folder == "images" else ["--pattern=(?P<label>.)/"]
    assert_threes_stay_together(prepare("--group-column=lesion_id", *flags))
    assert sum(map(len, sources_by_split(prepare("--group-column=none", *flags)))) > 20


def test_a_lesion_within_a_known_patient_needs_no_naming(draw, prepare, tmp_path):
    rows = ["file,label,patient,lesion,spelt"]
    for digit, n, k in EVERY_COPY:
        draw(f"{digit}{n}_{k}.png", digit, 3 * n + k)
        spelt = ("d", "D")[n % 2] + str(digit)  # the class again, in two spellings
        rows.append(f"{digit}{n}_{k}.png,{digit},p{digit}{n},l{digit}{n}{k // 2},{spelt}")
    (tmp_path / "set" / "labels.csv").write_text("\n".join(rows))
    assert_threes_stay_together(prepare())


@pytest.mark.parametrize("of_pixels", [False, True])
@pytest.mark.parametrize(
    ("heading", "cell", "cause"),
    [
        ("patient_id", lambda name, k: "" if k else name, "merged cells"),
        ("patient_id", lambda name, k: "NA" if k else name, None),
        ("patient_id", lambda name, k: name if name < "p35" else "", None),
        ("lesion_id", lambda name, k: name, "looks like groups"),
    ],
)
def test_a_group_column_in_either_kind_of_table(
    of_pixels, heading, cell, cause, draw, prepare, tmp_path
):
    rows = [f"{heading},label," + (",".join(f"p{n}" for n in range(289)) if of_pixels else "file")]
    for digit, n, k in EVERY_COPY:
        draw(name := f"{digit}{n}_{k}.png", digit, 3 * n + k, 17)
        pixels = ",".join(map(str, np.ravel(Image.open(tmp_path / "set" / name))))
        rows.append(f"{cell(f'p{digit}{n}', k)},{digit},{pixels if of_pixels else name}")
    (tmp_path / "set" / "table.csv").write_text("\n".join(rows))
    assert (prepare(source="set/table.csv") is None) == bool(cause)
    assert (cause or "") in prepare.result.err


def test_the_pages_of_a_tiff(digits, prepare, tmp_path):
    for digit, n, _ in EVERY_COPY[::3]:
        pages = digits["x_test"][digits["y_test"] == digit][3 * n : 3 * n + 3]
        first, *rest = map(Image.fromarray, pages)
        (tmp_path / f"set/{digit}").mkdir(parents=True, exist_ok=True)
        first.save(tmp_path / f"set/{digit}/{digit}{n}_.tif", save_all=True, append_images=rest)
    assert_threes_stay_together(prepare())


@pytest.mark.parametrize("flag", ["--class-level=1", "--pattern=^(?P<label>.)/"])
def test_the_pictures_of_a_folder_inside_a_class(flag, draw, prepare):
    for digit, n, k in EVERY_COPY:
        draw(f"{digit}/scans/case{digit}{n}/view{k}/{digit}{n}_{k}.png", digit, 3 * n + k)
    assert_threes_stay_together(prepare(flag))


def save_frames(folder, frames, names):
    folder.mkdir(parents=True)
    for frame, name in zip(frames, names, strict=True):
        Image.fromarray(frame.clip(0, 255).astype("uint8")).save(folder / f"{name}.png")


@pytest.mark.parametrize("is_moving", [False, True])
def test_the_frames_of_a_clip(is_moving, digits, prepare, tmp_path):
    """A moving clip's last frame is unlike its first. A still one's are named in no order."""
    rng, length = np.random.RandomState(0), 30
    names = np.arange(6 * length) if is_moving else rng.permutation(6 * length)
    for digit in (3, 5):
        frames = [
            20 + 0.8 * ndimage.rotate(scene, 3 * k * is_moving, reshape=False, order=1)
            for scene in digits["x_test"][digits["y_test"] == digit][:6].astype(float)
            for k in range(length)
        ]
        save_frames(tmp_path / f"set/{digit}", frames + rng.normal(0, 3, np.shape(frames)), names)
    arrays, clip_of = prepare(), np.argsort(names) // length
    clips = [{(f[0], clip_of[int(f[2:-4])]) for f in arrays[f"files_{each}"]} for each in SPLITS]
    assert sum(map(len, clips)) == 12 and all(len(each) > 1 for each in clips)


@pytest.mark.parametrize("drift", [0, 0.2])
def test_a_fixed_cameras_pictures_are_split(drift, digits, prepare, tmp_path):
    rng = np.random.RandomState(0)
    for digit in (3, 8):
        scene = 60 + digits["x_test"][digits["y_test"] == digit][0] / 2
        light = drift * np.arange(60)[:, None, None] * np.linspace(0, 1, 28)
        save_frames(
            tmp_path / f"set/{digit}", scene + light + rng.normal(0, 8, (60, 28, 28)), range(60)
        )
    assert [len(prepare()[f"y_{split}"]) for split in SPLITS] == [86, 10, 24]


def test_plain_digits_have_no_clips(digits):
    for digit in range(10):
        thumbnails = thumbnails_of(digits["x_train"][digits["y_train"] == digit][..., None])
        assert (clips_among(thumbnails) >= 0).mean() < 0.02


def test_a_subject_is_the_label_if_nothing_else_is(draw, prepare, tmp_path):
    for digit, n, k in EVERY_COPY:
        draw(f"{digit}{n}_{k}.png", digit, 3 * n + k)
    rows = [f"{digit}{n}_{k}.png,person {digit}" for digit, n, k in EVERY_COPY]
    (tmp_path / "set" / "faces.csv").write_text("\n".join(["file,subject", *rows]))
    assert prepare()["class_names"].tolist() == ["person 3", "person 8"]
    for header in ("file,patient_id", "file,subject,label"):
        (tmp_path / "set" / "faces.csv").write_text("\n".join([header, *rows]))
        assert prepare() is None and "label" in prepare.result.err


def test_a_table_of_pixels_whose_writers_have_every_class(digits, prepare, tmp_path):
    x, y = some_digits(digits, 20, 17, range(3))
    writers = np.arange(60) % 10
    header = ",".join(["subject_id", "label", *(f"pixel{n}" for n in range(289))])
    rows = np.c_[writers, y, x.reshape(60, -1)]
    np.savetxt(tmp_path / "digits.csv", rows, "%d", ",", header=header, comments="")
    arrays = prepare(source="digits.csv")
    lines = [[int(name.split()[-1]) for name in arrays[f"files_{split}"]] for split in SPLITS]
    assert sum(len({*writers[np.subtract(own, 2)]}) for own in lines) == 10
    np.testing.assert_array_equal(arrays["x_test"][..., 0], x[np.subtract(lines[2], 2)])


def test_a_picture_in_two_classes_is_named_and_left_out(draw, prepare):
    for digit, n, _ in EVERY_COPY:
        draw(f"{digit}/{digit}{n}.png", digit, n)
    draw("8/stray.png", 3, 4)
    kept = {name for each in sources_by_split(prepare()) for name in each}
    assert len(kept) == 19 and not kept & {"34.png", "stray.png"}
    assert "3/34.png, 8/stray.png" in prepare.result.err


@pytest.mark.slow
def test_relatives_across_a_given_split_are_seen(draw, prepare, cli, tool, tmp_path, untimed):
    for digit, n, _ in EVERY_COPY[::3]:
        draw(f"train/{digit}/{n}.png", digit, n)
        draw(f"test/{digit}/={n}.jpg", digit, n + 7, 70, quality=70)  # three of each are copies
    prepare("--size=18")
    assert "relative in another of the given splits: 6" in prepare.result.out
    data, run = ["--data", tmp_path / "out.npz"], ["--checkpoint", tmp_path / "run"]
    cli("train", *data, *run, *TINY_FLAGS, "--w-stddev=1").ok()
    printed = cli("eval", *run, "--predictions", tmp_path / "answers.csv").ok().out
    rows = list(csv.DictReader(io.StringIO((tmp_path / "answers.csv").read_text("utf-8"))))
    seen = {f"test/{digit}/={n}.jpg" for digit in (3, 8) for n in range(3)}
    assert {row["file"] for row in rows if row["seen"] == "1"} == seen
    with capsnet.restore(run[1]) as network:
        names, lengths = network.predict([tmp_path / "set" / row["file"] for row in rows])
    assert [(row["label"], row["answer"]) for row in rows] == [
        *zip("3" * 10 + "8" * 10, names, strict=True)
    ]
    np.testing.assert_allclose([float(row["length 8"]) for row in rows], lengths[:, 1], atol=1e-5)
    wrong = [row["file"] for row in rows if row["label"] != row["answer"] and row["seen"] == "0"]
    assert f"{1 - len(wrong) / 14:.2%}" in printed.splitlines()[0]

    tool("report", *run, "--output", tmp_path / "report").ok()
    page = (tmp_path / "report" / "report.html").read_text("utf-8")
    assert f"{1 - len(wrong) / 14:.2%} right on the 14 test images" in page
    assert wrong and all(name in page for name in wrong) and not any(name in page for name in seen)
    flags = ["--preset=article", "--epochs=1", "--seeds=2", "--output", tmp_path / "compared"]
    printed = tool("compare", *data, *flags).ok().out
    assert "on 14 test images" in printed and "leave out 6 of the test images" in printed

    cli("eval", *run, "--predictions", tmp_path / "answers.csv").ok()
    (tmp_path / "answers.csv").write_text("file,label\nmine.png,3")
    cli("eval", *run, "--predictions", tmp_path / "answers.csv").refused("holds no predictions")


def test_the_validation_split_follows_the_groups_of_an_npz(digits):
    x, y = some_digits(digits, 50, labels=range(2))
    arrays = {"x_train": x, "y_train": y, "groups_train": [f"p{n % 20}" for n in range(100)]}
    data = capsnet.load_data(arrays)
    assert len(data.validation) == 10 and not {*data.validation.groups} & {*data.train.groups}
    with pytest.raises(capsnet.CapsNetError, match="100 images but groups_train 3"):
        capsnet.load_data(arrays | {"groups_train": [1, 2, 3]})


def test_every_copy_among_5000_digits_is_found_and_hardly_anything_else(digits):
    x, y = (np.concatenate([digits[f"{kind}_train"], digits[f"{kind}_test"]]) for kind in "xy")
    copies = []
    for image in x[::25]:
        file = io.BytesIO()
        Image.fromarray(image).resize((40, 50)).save(file, "JPEG", quality=60)
        copies.append(thumbnail(Image.open(file)))
    pairs = look_alike_pairs(np.r_[thumbnails_of(x[..., None]), copies], np.r_[y, y[::25]])
    groups = joined(5200, pairs)
    assert (groups[:5000:25] == groups[5000:]).all() and len({*groups}) >= 4995


def test_the_pictures_of_a_fixed_camera_are_no_copies(digits):
    noise = np.random.RandomState(0).normal(0, 8, (60, 28, 28, 1))
    scenes = 60 + digits["x_test"][[0] * 30 + [300] * 30, :, :, None] / 2
    assert look_alike_pairs(thumbnails_of(scenes + noise), np.repeat([0, 1], 30)) == []


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 29)), min_size=1))
def test_groups_are_connected_components(pairs):
    graph = sparse.coo_array((np.ones(len(pairs)), np.transpose(pairs)), (30, 30))
    np.testing.assert_array_equal(joined(30, pairs), csgraph.connected_components(graph)[1])


@given(st.integers(0, 999), st.lists(st.integers(3, 60), min_size=2, max_size=5), st.integers(1, 4))
def test_dealing_parts_no_group_and_gives_each_part_its_share(seed, counts, largest):
    sizes = np.random.RandomState(seed).randint(1, largest + 1, sum(counts))
    groups = np.repeat(range(len(sizes)), sizes)
    labels, shares = np.repeat(range(len(counts)), counts)[groups], [0.72, 0.2, 0.08]
    parts = dealt(labels, groups, shares, seed)
    assert len({*zip(groups, parts, strict=True)}) == len(sizes)
    for label in range(len(counts)):
        held = np.bincount(parts[labels == label], minlength=3)
        assert held.min() > 0 and abs(held - held.sum() * np.array(shares)).max() <= 2 * largest
