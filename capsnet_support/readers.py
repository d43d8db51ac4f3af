"""Files to arrays."""

import gzip
import math
import zipfile
import zlib
from collections.abc import Callable
from pathlib import Path
from tokenize import TokenError

import numpy as np

from capsnet_support.arrays import as_image_shape, as_labels
from capsnet_support.basics import Array, CapsNetError, ImageShape

DATA_LIMIT_GB = 4
IDX_FILES = {
    "x_train": "train-images-idx3-ubyte",
    "y_train": "train-labels-idx1-ubyte",
    "x_test": "t10k-images-idx3-ubyte",
    "y_test": "t10k-labels-idx1-ubyte",
}
READ_ERRORS = (OSError, EOFError, ValueError, zlib.error)
NPZ_ERRORS = (*READ_ERRORS, zipfile.BadZipFile, RuntimeError, KeyError, SyntaxError, TokenError)


def read_idx(folder: Path, stem: str) -> Array:
    names = [name + end for name in (stem, stem.replace("-idx", ".idx")) for end in (".gz", "")]
    candidates = [folder / name for name in names] + [folder / stem / name for name in names]
    path = next(filter(Path.is_file, candidates), None)
    if path is None:
        raise CapsNetError(f"{folder} has no {stem} or {stem}.gz; it needs the four IDX files")
    try:
        with path.open("rb") as file:
            # Browsers unpack a download and keep its name, so the content decides.
            stream = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
            magic = stream.read(4)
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


def read_npz(path: Path, admit: Callable[[ImageShape, int], None]) -> dict[str, Array]:
    """Read the arrays, once their headers have shown that they are worth unpacking."""
    keys = [*IDX_FILES, "x_val", "y_val", "class_names"]
    try:
        with zipfile.ZipFile(path) as members, np.load(path, allow_pickle=False) as archive:
            keys = [key for key in keys if key in archive]
            wanted = [*IDX_FILES, *(("x_val", "y_val") if {"x_val", "y_val"} & {*keys} else ())]
            if missing := [key for key in wanted if key not in keys]:
                raise CapsNetError(f"{path} lacks {', '.join(missing)}; it has {archive.files}")
            shapes, size = {}, 0
            for key in keys:
                with members.open(f"{key}.npy") as member:
                    np.lib.format.read_magic(member)
                    shapes[key], _, dtype = np.lib.format.read_array_header_1_0(member)
                if dtype.hasobject:
                    raise CapsNetError(
                        f"{key} in {path} is an object array, which is never unpickled; "
                        "save it as a plain array of numbers or strings"
                    )
                size += math.prod(shapes[key]) * dtype.itemsize
            check_data_size(path, size)
            classes = len(np.unique(as_labels(archive["y_train"], "y_train")))
            admit(as_image_shape(shapes["x_train"], "x_train"), classes)
            return {key: archive[key] for key in keys}
    except NPZ_ERRORS as error:
        raise CapsNetError(f"{path} is cut short, damaged or not an .npz ({error})") from error
