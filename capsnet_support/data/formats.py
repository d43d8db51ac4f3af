"""Files to arrays."""

import contextlib
import gzip
import math
import zipfile
import zlib
from collections.abc import Iterable, Iterator
from pathlib import Path
from tokenize import TokenError
from typing import IO

import numpy as np

from capsnet_support.arrays import Array, Arrays, Sizes
from capsnet_support.data.images import as_image_shape, flat_image_shape
from capsnet_support.data.names import EXTRA_KEYS, usual_key
from capsnet_support.messages import CapsNetError, note

DATA_LIMIT_GB = 4
IDX_FILES = {
    "x_train": "train-images-idx3-ubyte",
    "y_train": "train-labels-idx1-ubyte",
    "x_test": "t10k-images-idx3-ubyte",
    "y_test": "t10k-labels-idx1-ubyte",
}
IDX_OTHER_TYPES = [bytes([code]) for code in (0x09, 0x0B, 0x0C, 0x0D, 0x0E)]
READ_ERRORS = (OSError, EOFError, ValueError, zlib.error)
NPZ_ERRORS = (*READ_ERRORS, zipfile.BadZipFile, RuntimeError, KeyError, SyntaxError, TokenError)


def idx_path(folder: Path, stem: str) -> Path | None:
    names = [name + end for name in (stem, stem.replace("-idx", ".idx")) for end in (".gz", "")]
    candidates = [folder / name for name in names] + [folder / stem / name for name in names]
    return next(filter(Path.is_file, candidates), None)


def read_idx_folder(folder: Path) -> Arrays:
    arrays = {}
    for key, stem in IDX_FILES.items():
        if not (path := idx_path(folder, stem)):
            raise CapsNetError(f"{folder} has no {stem} or {stem}.gz; it needs the four IDX files")
        arrays[key] = read_idx_file(path)
    return arrays


def read_idx_file(path: Path) -> Array:
    try:
        with path.open("rb") as file:
            # Browsers unpack a download and keep its name, so the content decides.
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            magic = stream.read(4)
            if magic[:2] == b"\0\0" and magic[2:3] in IDX_OTHER_TYPES and len(magic) == 4:
                raise CapsNetError(f"{path} holds other numbers than bytes; use an .npz")
            if magic not in (b"\0\0\x08\x01", b"\0\0\x08\x03"):
                raise ValueError("no IDX header")
            shape = np.frombuffer(stream.read(4 * magic[3]), ">u4").tolist()
            check_data_size(path, math.prod(shape))
            return np.frombuffer(stream.read(math.prod(shape) + 1), np.uint8).reshape(shape)
    except READ_ERRORS as error:
        raise CapsNetError(f"{path} is cut short or damaged ({error})") from error


def check_data_size(path: Path, size: int) -> None:
    if size > DATA_LIMIT_GB * 1e9:
        raise CapsNetError(
            f"{path} would need {size / 1e9:,.1f} GB of memory, past the limit of "
            f"{DATA_LIMIT_GB} GB for data; reduce the image size or the number of images"
        )


def match_keys(saved_keys: Iterable[str], owner: object) -> tuple[dict[str, str], list[str]]:
    """Return the saved key for each of our own, and the saved keys that are none of ours."""
    saved_keys = list(saved_keys)
    keys = {key: key for key in saved_keys if usual_key(key) == key}
    for key in saved_keys:
        usual = usual_key(key)
        if usual and keys.setdefault(usual, key) not in (key, usual):
            raise CapsNetError(f"{keys[usual]} and {key} in {owner} could both be {usual}")
    splits = {key[2:] for key in keys if key not in EXTRA_KEYS} or {"train"}
    wanted = [f"{kind}_{split}" for split in sorted(splits) for kind in "xy"]
    if missing := [key for key in wanted if key not in keys]:
        raise CapsNetError(f"{owner} lacks {', '.join(missing)}; it has {saved_keys}")
    return keys, [key for key in saved_keys if key not in keys.values()]


def read_header(file: IO[bytes], name: str) -> tuple[tuple[int, ...], int]:
    """Return a .npy's shape, and its size in bytes."""
    if np.lib.format.read_magic(file) == (1, 0):
        shape, _, dtype = np.lib.format.read_array_header_1_0(file)
    else:  # versions 2 and 3 differ only in how a record's field names are encoded
        shape, _, dtype = np.lib.format.read_array_header_2_0(file)
    if dtype.hasobject:
        raise CapsNetError(f"{name} is an object array, which is never unpickled; save a plain one")
    return shape, math.prod(shape) * dtype.itemsize


@contextlib.contextmanager
def reading_arrays(path: Path) -> Iterator[None]:
    try:
        yield
    except NPZ_ERRORS as error:
        raise CapsNetError(f"{path} is cut short, damaged or not an .npz ({error})") from error


def checked_shapes(path: Path, keys: Iterable[str]) -> dict[str, tuple[int, ...]]:
    """The shapes of an .npz's arrays, if their headers show that they can be unpacked."""
    headers = {}
    with zipfile.ZipFile(path) as members:
        for key in keys:
            with members.open(f"{key}.npy") as member:
                headers[key] = read_header(member, f"{key} in {path}")
    check_data_size(path, sum(size for _, size in headers.values()))
    return {key: shape for key, (shape, _) in headers.items()}


def read_lone_array(path: Path) -> Array:
    """Read a .npy, or an .npz of one array."""
    with reading_arrays(path):
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                check_data_size(path, read_header(file, str(path))[1])
            return np.asarray(np.load(path, allow_pickle=False))
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            if len(checked_shapes(path, archive.files)) != 1:
                raise CapsNetError(f"{path} should hold one array, and has {archive.files}")
            return np.asarray(archive[archive.files[0]])


def is_npz(path: Path) -> bool:
    """By its name, or else as a zip of arrays."""
    if path.suffix.lower() == ".npz":
        return path.is_file()
    with contextlib.suppress(*NPZ_ERRORS), zipfile.ZipFile(path) as archive:
        return any(name.endswith(".npy") for name in archive.namelist())
    return False


def npz_sizes(path: Path) -> Sizes | None:
    """The training images' shape and about their number of classes, without unpacking a pixel."""
    with reading_arrays(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        keys, _ = match_keys(archive.files, path)
        shapes = checked_shapes(path, keys.values())
        if "x_train" not in keys or not shapes[keys["y_train"]]:
            return None
        shape, classes = shapes[keys["x_train"]], len(np.unique(archive[keys["y_train"]], axis=0))
    image = flat_image_shape(shape[1]) if len(shape) == 2 else as_image_shape(shape, "x_train")
    return (image, classes) if image else None


def read_npz(path: Path) -> dict[str, Array]:
    """Read the arrays, once their headers have shown that they can be unpacked."""
    with reading_arrays(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
        keys, others = match_keys(archive.files, path)
        checked_shapes(path, keys.values())
        arrays = {key: archive[saved] for key, saved in keys.items()}
    if others:
        note(f"Note: these arrays of {path} are not used: {', '.join(others)}")
    return arrays
