"""The published data sets: those that are fetched by name, and their makers' files."""

import hashlib
import http.client
import os
import string
import urllib.request
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from capsnet_support.arrays import Arrays
from capsnet_support.data import formats
from capsnet_support.data.names import KIND_WORDS, SPLIT_WORDS, kind_of, split_of, words_of
from capsnet_support.extras import install_command
from capsnet_support.files import write_atomically
from capsnet_support.messages import CapsNetError, note

DOWNLOADS = {  # the address, then the sha256 of each of IDX_FILES
    "mnist": (
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    ),
    "fashion-mnist": (
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
        "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
        "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
        "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
    ),
}
BUNDLED = "mnist-5k"
FORMAT_WORDS = ("idx", "1", "3", "ubyte", "gz", "npz", "npy")
CIFAR_RECORD = 1 + 3 * 32 * 32  # a label, then the red, green and blue planes
DIGITS_AND_CAPITALS = string.digits + string.ascii_uppercase
EMNIST_CLASSES = {  # the other sets are of digits
    "letters": string.ascii_uppercase,  # whose labels start at 1
    "balanced": DIGITS_AND_CAPITALS + "abdefghnqrt",
    "bymerge": DIGITS_AND_CAPITALS + "abdefghnqrt",
    "byclass": DIGITS_AND_CAPITALS + string.ascii_lowercase,
}


def download(name: str) -> Path:
    """Return the cache folder of a named data set, fetching the files that are missing or bad."""
    address, *sums = DOWNLOADS[name]
    folder = Path(os.environ.get("CAPSNET_CACHE") or Path.home() / ".cache" / "capsnet") / name
    for stem, expected in zip(formats.IDX_FILES.values(), sums, strict=True):
        path = folder / f"{stem}.gz"
        if path.exists() and hashlib.sha256(path.read_bytes()).hexdigest() == expected:
            continue
        try:
            with urllib.request.urlopen(address + path.name, timeout=30) as response:
                content = response.read()
            if hashlib.sha256(content).hexdigest() != expected:
                raise OSError("its sha256 sum is wrong")
        except (OSError, http.client.HTTPException) as error:
            raise CapsNetError(
                f"cannot download {address}{path.name} ({error}); "
                "put the four IDX files in a folder and pass --data FOLDER"
            ) from error
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content)
    return folder


def bundled_digits() -> Path:
    """A wheel carries them inside this package, and a checkout beside it."""
    package = Path(__file__).parent.parent
    in_wheel = package / "bundled" / "mnist_5k.npz"
    return in_wheel if in_wheel.exists() else package.parent / "data" / "mnist_5k.npz"


class PublishedSet(NamedTuple):
    archives: list[Path]  # those of its files that may be an .npz, which prepare must not replace
    read: Callable[[], Arrays]


def visible(folder: Path) -> list[Path]:
    return sorted(path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX")))


def set_name(path: Path) -> str | None:
    """The set that a file of one split's images or labels belongs to, such as "emnist letters"."""
    is_array = "idx" in words_of(path.name) or path.suffix.lower() in (".npz", ".npy")
    if not (is_array and split_of(path.name) and kind_of(path.name)):
        return None
    known = (*SPLIT_WORDS, *KIND_WORDS, *FORMAT_WORDS)
    return " ".join(word for word in words_of(path.name) if word not in known)


def file_sets(folder: Path) -> dict[str, dict[str, Path]]:
    sets: dict[str, dict[str, Path]] = defaultdict(dict)
    for path in visible(folder):
        if path.is_file() and (name := set_name(path)) is not None:
            sets[name][f"{kind_of(path.name)}_{split_of(path.name)}"] = path
    return sets


def read_file_set(name: str, files: dict[str, Path]) -> Arrays:
    """MNIST's relatives, which have a file for each split's images and another for its labels."""
    for key, path in files.items():
        if {"x": "y", "y": "x"}[key[0]] + key[1:] not in files:
            raise CapsNetError(f"{path} has no {'labels' if key[0] == 'x' else 'images'} beside it")
    arrays, are_idx = {}, {key: "idx" in words_of(path.name) for key, path in files.items()}
    for key, path in files.items():
        arrays[key] = formats.read_idx_file(path) if are_idx[key] else formats.read_lone_array(path)
    words = name.split()
    if "emnist" in words and all(are_idx.values()):
        for key, array in arrays.items():
            if array.ndim == 3:  # EMNIST stores its images column by column
                arrays[key] = array.swapaxes(1, 2)
        for word in EMNIST_CLASSES.keys() & words:
            arrays["class_names"] = np.array(list(EMNIST_CLASSES[word]))
    return arrays


def read_cifar(folder: Path) -> Arrays:
    arrays = {}
    for split, pattern in (("train", "data_batch_*.bin"), ("test", "test_batch.bin")):
        paths = sorted(folder.glob(pattern))
        formats.check_data_size(folder, sum(path.stat().st_size for path in paths))
        for path in paths:
            if not path.stat().st_size or path.stat().st_size % CIFAR_RECORD:
                raise CapsNetError(f"{path} is cut short: a picture takes {CIFAR_RECORD} bytes")
        if paths:
            records = np.concatenate([np.fromfile(path, np.uint8) for path in paths])
            records = records.reshape(-1, CIFAR_RECORD)
            arrays[f"x_{split}"] = records[:, 1:].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1)
            arrays[f"y_{split}"] = records[:, 0]
    if (names := folder / "batches.meta.txt").exists():
        arrays["class_names"] = np.array(names.read_text("utf-8-sig", "replace").split())
    return arrays


def read_svhn(paths: list[Path]) -> Arrays:
    """`X` is [32, 32, 3, images], and in `y` the digit 0 is written as 10."""
    try:
        from scipy.io import loadmat, matlab
    except ImportError as error:
        install = install_command("report")  # the smallest extra that has scipy
        raise CapsNetError(f"{paths[0]} needs scipy to be read; run: {install}") from error
    arrays = {}
    for path in paths:
        split = split_of(path.name)
        if split is None or f"x_{split}" in arrays:
            note(f"Note: {path} is left out; one file each is read to train, validate and test")
            continue
        formats.check_data_size(path, path.stat().st_size)
        try:
            content = loadmat(path, variable_names=("X", "y"))
            images, labels = content["X"].transpose(3, 0, 1, 2), content["y"].ravel()
        except (KeyError, NotImplementedError, ValueError) as error:
            raise CapsNetError(f"{path} lacks SVHN's arrays X and y; use an .npz") from error
        except (matlab.MatReadError, OSError, TypeError, IndexError) as error:
            raise CapsNetError(f"{path} is cut short or damaged ({error})") from error
        arrays[f"x_{split}"], arrays[f"y_{split}"] = images, labels
    labels = {key: array for key, array in arrays.items() if key[0] == "y"}
    if all(array.min(initial=1) >= 1 and array.max(initial=1) <= 10 for array in labels.values()):
        arrays |= {key: array % 10 for key, array in labels.items()}
    return arrays


def set_in_folder(folder: Path) -> PublishedSet | None:
    """The one set in a folder, or None if it holds none."""
    if any(formats.idx_path(folder, stem) for stem in formats.IDX_FILES.values()):
        return PublishedSet([], lambda: formats.read_idx_folder(folder))
    entries, sets = visible(folder), file_sets(folder)
    if len(sets) > 1:
        examples = ", ".join(min(files.values()).name for files in sets.values())
        raise CapsNetError(f"{folder} holds several sets; name a file of one: {examples}")
    if sets:
        name, files = sets.popitem()
        return PublishedSet([*files.values()], lambda: read_file_set(name, files))
    if any(folder.glob("*_batch*.bin")):
        return PublishedSet([], lambda: read_cifar(folder))
    if mats := [path for path in entries if path.suffix == ".mat" and split_of(path.name)]:
        others = [path for path in entries if path.suffix == ".mat" and path not in mats]
        return PublishedSet([], lambda: read_svhn(mats + others))
    if len(archives := [path for path in entries if path.suffix.lower() == ".npz"]) == 1:
        return PublishedSet(archives, lambda: formats.read_npz(archives[0]))
    folders = [path for path in entries if path.is_dir() and not path.is_symlink()]
    return set_in_folder(folders[0]) if len(folders) == 1 else None  # as a zip unpacks


def set_of_file(path: Path) -> PublishedSet | None:
    """The set that one file belongs to, or None if it belongs to none."""
    if (name := set_name(path)) is not None:
        files = file_sets(path.parent)[name]
        if {f"x_{split_of(path.name)}", f"y_{split_of(path.name)}"} <= files.keys():
            return PublishedSet([*files.values()], lambda: read_file_set(name, files))
    if path.match("*_batch*.bin"):
        return PublishedSet([], lambda: read_cifar(path.parent))
    if path.suffix == ".mat" and split_of(path.name):
        mats = [each for each in visible(path.parent) if each.suffix == ".mat"]
        return PublishedSet([], lambda: read_svhn(mats))
    return None
