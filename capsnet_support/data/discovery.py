"""Read a data set from the files that its makers publish, under their own names."""

import functools
import string
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.data.formats import (
    IDX_FILES,
    check_data_size,
    idx_path,
    read_idx,
    read_idx_file,
    read_lone_array,
    read_npz,
)
from capsnet_support.data.names import KIND_WORDS, SPLIT_WORDS, kind_of, split_of, words_of
from capsnet_support.extras import install_command
from capsnet_support.file_kinds import SAVE_ARRAYS, foreign_kind, prepare_first
from capsnet_support.messages import CapsNetError, note

Arrays = dict[str, Array]  # keyed as an .npz is
FORMAT_WORDS = ("idx", "1", "3", "ubyte", "gz", "npz", "npy")
CIFAR_RECORD = 1 + 3 * 32 * 32  # a label, then the red, green and blue planes
DIGITS_AND_CAPITALS = string.digits + string.ascii_uppercase
EMNIST_CLASSES = {  # the other sets are of digits
    "letters": string.ascii_uppercase,  # whose labels start at 1
    "balanced": DIGITS_AND_CAPITALS + "abdefghnqrt",
    "bymerge": DIGITS_AND_CAPITALS + "abdefghnqrt",
    "byclass": DIGITS_AND_CAPITALS + string.ascii_lowercase,
}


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
    arrays = {
        key: read_idx_file(path) if "idx" in words_of(path.name) else read_lone_array(path)
        for key, path in files.items()
    }
    words = name.split()
    if "emnist" in words and all("idx" in words_of(path.name) for path in files.values()):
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
        check_data_size(folder, sum(path.stat().st_size for path in paths))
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
        check_data_size(path, path.stat().st_size)
        try:
            content = loadmat(path, variable_names=("X", "y"))
            images, labels = content["X"].transpose(3, 0, 1, 2), content["y"].ravel()
        except (KeyError, NotImplementedError, ValueError) as error:
            raise CapsNetError(f"{path} lacks SVHN's arrays X and y; {SAVE_ARRAYS}") from error
        except (matlab.MatReadError, OSError, TypeError, IndexError) as error:
            raise CapsNetError(f"{path} is cut short or damaged ({error})") from error
        arrays[f"x_{split}"], arrays[f"y_{split}"] = images, labels
    labels = {key: array for key, array in arrays.items() if key[0] == "y"}
    if all(array.min(initial=1) >= 1 and array.max(initial=1) <= 10 for array in labels.values()):
        arrays |= {key: array % 10 for key, array in labels.items()}
    return arrays


def set_in_folder(folder: Path) -> PublishedSet | None:
    """The one set in a folder, or None if it holds none."""
    if any(idx_path(folder, stem) for stem in IDX_FILES.values()):
        return PublishedSet([], lambda: {k: read_idx(folder, v) for k, v in IDX_FILES.items()})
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
        return PublishedSet(archives, functools.partial(read_npz, archives[0]))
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


def foreign_files(folder: Path) -> str | None:
    """What a folder of files holds and what to do, if all that it can tell of them is foreign."""
    if (folder / "data_batch_1").exists():
        return "CIFAR's Python version, whose pickles are never opened; get its binary version"
    if any(path.suffix.lower() == ".npz" for path in visible(folder)):
        return "several .npz files; name one"
    kinds = ((path, foreign_kind(path)) for path in visible(folder)[:20] if path.is_file())
    return next((f"{path.name}, {kind}" for path, kind in kinds if kind), None)


def no_set_here(folder: Path) -> CapsNetError:
    if not visible(folder):
        return CapsNetError(f"{folder} is empty; it needs {IDX_FILES['x_train']} or another set")
    return CapsNetError(
        f"{folder} holds {foreign_files(folder)}"
        if foreign_files(folder) and not any(path.is_dir() for path in visible(folder))
        else f"{folder} has no {IDX_FILES['x_train']} or other arrays; if it holds pictures or "
        f"tables, {prepare_first(folder)}"
    )
