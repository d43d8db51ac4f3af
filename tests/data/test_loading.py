import gzip
import hashlib
import http.server
import io
import threading
import zipfile

import numpy as np
import pytest
from helpers import write_idx_folder
from hypothesis import given
from hypothesis import strategies as st

import capsnet
from capsnet_support.data.dataset import Split
from capsnet_support.data.formats import IDX_FILES
from capsnet_support.data.groups import hold_out_validation
from capsnet_support.data.published import DOWNLOADS


def saved(tmp_path, arrays):
    np.savez(tmp_path / "data.npz", **{k: v for k, v in arrays.items() if v is not None})
    return tmp_path / "data.npz"


def assert_holds(data, arrays, tiny):
    np.testing.assert_array_equal(data.test.images[..., 0], arrays["x_test"] / np.float32(255))
    np.testing.assert_array_equal(data.test.labels, arrays["y_test"])
    assert data.fingerprint() == capsnet.load_data(tiny).fingerprint()
    assert data.class_names == ["0", "1", "2"]


FORMS = {
    "float64 to 1": ("x", lambda x: x / 255),
    "float32 to 1": ("x", lambda x: x.astype("float32") * np.float32(1 / 255)),
    "float16 to 1": ("x", lambda x: (x / 255).astype("float16")),
    "float to 255": ("x", lambda x: x.astype("float32")),
    "int64": ("x", lambda x: x.astype(">i8")),
    "channel axis": ("x", lambda x: x[..., None]),
    "flat rows": ("x", lambda x: x.reshape(len(x), -1)),
    "names": ("y", lambda y: y.astype(str)),
    "Fortran order": ("x", np.asfortranarray),
    "column": ("y", lambda y: y[:, None]),
    "float labels": ("y", lambda y: y.astype(float)),
    "one-hot": ("y", lambda y: np.eye(3)[y]),
    "boolean one-hot": ("y", lambda y: np.eye(3, dtype=bool)[y]),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_of_npz_gives_the_same_data(form, tiny, tiny_arrays, tmp_path):
    letter, convert = FORMS[form]
    arrays = {k: convert(v) if k[0] == letter else v for k, v in tiny_arrays.items()}
    assert_holds(capsnet.load_data(saved(tmp_path, arrays)), tiny_arrays, tiny)


@pytest.mark.parametrize(
    ("name", "pack"),
    [
        (lambda stem: f"{stem}.gz", gzip.compress),
        (lambda stem: f"{stem}.gz", bytes),
        (lambda stem: stem, bytes),
        (lambda stem: stem.replace("-idx", ".idx"), bytes),
        (lambda stem: f"{stem}/{stem}", bytes),
    ],
)
def test_every_form_of_idx_folder_gives_the_same_data(name, pack, tiny, tiny_arrays, tmp_path):
    folder = write_idx_folder(tmp_path / "idx [1]", tiny_arrays, name, pack)
    assert_holds(capsnet.load_data(folder), tiny_arrays, tiny)


def test_own_validation_set_names_colour_and_fine_shades_are_kept(tmp_path):
    x, y = np.random.RandomState(0).rand(6, 17, 21, 3), np.arange(6) % 2
    arrays = {"x_train": x, "y_train": y, "x_val": x[:2], "y_val": y[:2], "x_test": x, "y_test": y}
    data = capsnet.load_data(
        saved(tmp_path, arrays | {"class_names": ["thé".encode(), "café".encode()]})
    )
    assert (len(data.train), data.image_shape, data.class_names) == (
        6,
        (17, 21, 3),
        ["thé", "café"],
    )
    np.testing.assert_allclose(data.validation.images, x[:2], atol=1e-6)


@pytest.mark.parametrize("is_sorted", [False, True])
def test_a_large_set_gives_its_first_5000_unless_it_is_sorted(is_sorted):
    rows = np.arange(60000)
    labels = rows // 6000 if is_sorted else rows % 10
    train, validation = hold_out_validation(Split(rows, labels), keep_copies_together=False)
    assert np.bincount(validation.labels).tolist() == [500] * 10
    assert (validation.pixels.tolist() == list(range(5000))) != is_sorted
    assert sorted([*train.pixels, *validation.pixels]) == list(rows)


@given(st.lists(st.integers(2, 300), min_size=2, max_size=12))
def test_a_small_sorted_set_gives_a_tenth_of_each_class(counts):
    whole = Split(np.arange(sum(counts)), np.repeat(range(len(counts)), counts))
    train, validation = hold_out_validation(whole, False)
    assert sorted([*train.pixels, *validation.pixels]) == list(whole.pixels)
    for count, held in zip(counts, np.bincount(validation.labels), strict=True):
        assert 1 <= held < count and abs(held - count / 10) < 1
    assert list(hold_out_validation(whole, False)[1].pixels) == list(validation.pixels)


def with_first(array, value):
    array = array.astype(float)
    array.flat[0] = value
    return array


@pytest.mark.parametrize(
    ("key", "change", "words"),
    [
        ("x_train", lambda x: with_first(x, np.nan), "NaN"),
        ("x_test", lambda x: with_first(x, np.inf), "infinite"),
        ("x_train", lambda x: x / 127.5 - 1, "from -1 to 1"),
        ("x_train", lambda x: x / 200, "0 to 1 or 0 to 255"),
        ("x_train", lambda x: x.astype("uint16") * 257, "65535"),
        ("x_train", lambda x: x[1:], "20 images but y_train 21 labels"),
        ("x_train", lambda x: x[:, :16, :16], "16×16 images are too small"),
        ("x_train", lambda x: x.reshape(21, -1)[:, 1:], "(21, 323)"),
        ("x_train", lambda x: x[:, None], "height, width, channels"),
        ("x_train", lambda x: x.astype(object), "object array"),
        ("x_train", lambda x: x[..., None].repeat(18, 3), "volumes of 18×18×18"),
        ("pixel_range", lambda _: np.array([5, 5]), "black and of white"),
        ("x_test", lambda x: x[:, 1:], "do not fit"),
        ("x_test", lambda x: x[:0], "one or more images"),
        ("x_test", lambda x: None, "lacks x_test"),
        ("y_train", lambda y: with_first(y, -1), "label -1 in y_train is out of range"),
        ("y_train", lambda y: with_first(y, 255), "label 255 in y_train is out of range"),
        ("y_train", lambda y: with_first(y, 0.5), "whole numbers"),
        ("y_train", lambda y: with_first(y, np.nan), "label nan"),
        ("y_train", lambda y: y * 0, "one class"),
        ("y_train", lambda y: y.astype(str), "y_train holds names and y_test numbers"),
        ("y_train", lambda y: np.zeros((21, 3)), "one-hot"),
        ("y_test", lambda y: with_first(y, 3), "label 3 in y_test is out of range"),
        ("class_names", lambda _: np.array(["a", "b"]), "out of range"),
        ("class_names", lambda _: np.array(["a", "b", "c"], object), "object array"),
        ("x_val", lambda _: np.zeros((2, 18, 18)), "lacks y_val"),
    ],
)
def test_bad_arrays_are_refused(key, change, words, cli, tiny_arrays, tmp_path):
    path = saved(tmp_path, tiny_arrays | {key: change(tiny_arrays.get(key))})
    cli("train", "--data", path, "--checkpoint", tmp_path / "run").refused(words)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("kind", ["npz", "idx", "gz"])
def test_a_cut_or_damaged_file_is_named_or_read_right(kind, tiny, tiny_arrays, tmp_path):
    source = path = tmp_path / "data.npz"
    np.savez_compressed(path, **tiny_arrays)
    if kind != "npz":
        source = write_idx_folder(
            tmp_path, tiny_arrays, pack=gzip.compress if kind == "gz" else bytes
        )
        path = source / "train-images-idx3-ubyte.gz"
    whole = path.read_bytes()
    for size in (0, 3, 10, len(whole) // 2, len(whole) - 1):
        path.write_bytes(whole[:size])
        with pytest.raises(capsnet.CapsNetError, match=f"{path.name} is cut short"):
            capsnet.load_data(source)
    for place in range(0, len(whole), 13) if kind != "idx" else range(16):  # IDX has no checksum
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x55]) + whole[place + 1 :])
        try:
            assert_holds(capsnet.load_data(source), tiny_arrays, tiny)
        except capsnet.CapsNetError as error:
            assert path.name in str(error)


@pytest.mark.parametrize(("count", "words"), [(392, "image size, the number of"), (10**6, "4 GB")])
def test_too_large_a_task_is_refused_from_the_headers(count, words, cli, tmp_path):
    """The file holds no pixels, so unpacking them first would report damage instead."""
    labels = np.arange(392) % 196
    path, header = saved(tmp_path, {"y_train": labels, "y_test": labels}), io.BytesIO()
    fields = {"descr": "|u1", "fortran_order": False, "shape": (count, 227, 227, 3)}
    np.lib.format.write_array_header_1_0(header, fields)
    with zipfile.ZipFile(path, "a") as archive:
        archive.writestr("x_train.npy", header.getvalue())
        archive.writestr("x_test.npy", header.getvalue())
    cli("train", "--data", path, "--checkpoint", tmp_path / "run", "--preset=article").refused(
        "GB of memory", words
    )


def test_a_damaged_array_header_is_named(cli, tiny, tmp_path):
    (tmp_path / "bad.npz").write_bytes(tiny.read_bytes().replace(b"(21, 18, 18)", b"(21, 18, 18 "))
    cli("shapes", "--data", tmp_path / "bad.npz").refused("bad.npz", "damaged")


def test_missing_data_is_named(cli, tmp_path):
    cli("shapes", "--data", tmp_path / "absent.npz").refused("no data at", "absent.npz")
    cli("shapes", "--data", tmp_path).refused("no set that docs/data.md lists")


@pytest.fixture
def host(tiny_arrays, tmp_path, monkeypatch):
    """A loopback server that stands in for both hosts, each with its own labels."""
    requests = []

    class Handler(http.server.SimpleHTTPRequestHandler):
        def __init__(self, *arguments):
            super().__init__(*arguments, directory=tmp_path / "host")

        def log_message(self, *arguments):
            requests.append(self.path)

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        for name, order in (("mnist", 1), ("fashion-mnist", -1)):
            arrays = tiny_arrays | {"y_test": tiny_arrays["y_test"][::order]}
            folder = write_idx_folder(tmp_path / "host" / name, arrays)
            files = [folder / f"{stem}.gz" for stem in IDX_FILES.values()]
            sums = [hashlib.sha256(file.read_bytes()).hexdigest() for file in files]
            address = f"http://127.0.0.1:{server.server_port}/{name}/"
            monkeypatch.setitem(DOWNLOADS, name, (address, *sums))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield requests
        server.shutdown()


def test_each_set_downloads_once_and_a_damaged_cache_heals(host, tiny, tiny_arrays, tmp_path):
    for _ in range(2):
        assert_holds(capsnet.load_data("mnist"), tiny_arrays, tiny)
        assert capsnet.load_data("fashion-mnist").test.labels[0] == 2
    assert len(host) == 8
    (tmp_path / "cache/mnist/t10k-labels-idx1-ubyte.gz").write_bytes(b"cut")
    assert_holds(capsnet.load_data("mnist"), tiny_arrays, tiny)
    assert host[8:] == ["/mnist/t10k-labels-idx1-ubyte.gz"]


def test_a_wrong_download_is_not_kept(host, cli, tmp_path):
    (tmp_path / "host/mnist/train-images-idx3-ubyte.gz").write_bytes(b"<html>Log in</html>")
    cli("train", "--checkpoint", tmp_path / "run").refused("sha256", "--data FOLDER")
    assert not list(tmp_path.glob("cache/mnist/*"))


def test_without_the_host_one_line_says_to_pass_a_folder(cli, tmp_path):
    result = cli("train", "--checkpoint", tmp_path / "run")
    result.refused("cannot download", "--data FOLDER")
    assert result.out == ""


@given(st.lists(st.integers(1, 4), min_size=6, max_size=60), st.integers(0, 99))
def test_the_copies_of_an_image_all_train_or_all_validate(copies, seed):
    numbers = np.random.RandomState(seed).permutation(np.repeat(range(len(copies)), copies))
    pixels = np.tile(numbers.astype("uint8")[:, None, None, None], (1, 17, 17, 1))
    train, validation = hold_out_validation(Split(pixels, numbers % 2))
    assert not {*train.pixels[:, 0, 0, 0]} & {*validation.pixels[:, 0, 0, 0]}
    assert {*train.labels} == {*validation.labels} == {0, 1}
    assert len(train) + len(validation) == len(numbers)
