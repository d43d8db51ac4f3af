"""Find the data that a run names, and check it."""

import contextlib
import math
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from capsnet_support.arrays import Array, Arrays, Sizes
from capsnet_support.data import published
from capsnet_support.data.dataset import Dataset, Split
from capsnet_support.data.formats import IDX_FILES, is_npz, match_keys, npz_sizes, read_npz
from capsnet_support.data.groups import hold_out_validation
from capsnet_support.data.images import as_pixels, refuse_volumes, rescaled, white_of
from capsnet_support.data.labels import Classes, as_names, checked_classes
from capsnet_support.data.names import SPLITS
from capsnet_support.data.network_form import in_form_of
from capsnet_support.messages import CapsNetError, command, note
from capsnet_support.run import Run

IN_MEMORY = "arrays in memory"  # the source of data that came from no file

# A name or a path; an .npz's arrays by key; (images, labels); or such pairs to train and to test.
Source = str | os.PathLike[str] | Mapping[str, ArrayLike] | tuple[Any, Any]


def check_counts(images: Array, labels: Array, split: str) -> None:
    if len(images) != len(labels):
        raise CapsNetError(f"x_{split} has {len(images)} images but y_{split} {len(labels)} labels")


def plain_array(values: ArrayLike) -> Array:
    """pandas keeps strings as objects."""
    array = np.asarray(values)
    return np.array(array.tolist()) if array.dtype.hasobject else array


def given_arrays(source: Any) -> Arrays:
    """Key the arrays that a program passed as an .npz keys them."""
    if isinstance(source, tuple | list) and len(source) == 2:
        first, second = source
        if isinstance(first, tuple) and len(first) == 2:  # as Keras loads its data sets
            source = dict(zip(IDX_FILES, [*first, *second], strict=False))
        else:
            source = {"x_train": first, "y_train": second}
    if not isinstance(source, Mapping):
        raise CapsNetError("data must be a name, a path, (images, labels) or a dict of arrays")
    keys, others = match_keys(source, "the data")
    if others:
        raise CapsNetError(f"the data's key {others[0]!r} names no images, labels or classes")
    return {key: plain_array(source[saved]) for key, saved in keys.items()}


def read_source(source: Source) -> tuple[str, Arrays]:
    """Return where the data can be found again, and its arrays."""
    if not isinstance(source, str | os.PathLike):
        return IN_MEMORY, given_arrays(source)
    if source == IN_MEMORY:
        raise CapsNetError("this run was trained on arrays in memory; give it the data (--data)")
    if source == published.BUNDLED:
        return published.BUNDLED, read_npz(published.bundled_digits())
    is_named = source in published.DOWNLOADS
    path = published.download(str(source)) if is_named else Path(source).expanduser().resolve()
    origin = str(source if is_named else path)
    if not path.exists():
        raise CapsNetError(f"no data at {source}; give mnist, fashion-mnist, mnist-5k or a path")
    if found := published.set_in_folder(path) if path.is_dir() else published.set_of_file(path):
        return origin, found.read()
    if not is_npz(path):
        prepare = command("prepare", path, "--output", "data.npz")
        raise CapsNetError(f"{path} is no .npz, and no set that docs/data.md lists; try: {prepare}")
    return origin, read_npz(path)


def sizes_in_header(source: Source) -> Sizes | None:
    """The image shape and the number of classes, if the source is one .npz that tells them."""
    path = Path(source).expanduser() if isinstance(source, str | os.PathLike) else None
    is_one_npz = path and is_npz(path) and not published.set_of_file(path)
    return npz_sizes(path) if path and is_one_npz else None


def checked_pixels(arrays: Arrays, run: Run | None) -> Arrays:
    """The images of each split that the arrays have."""
    splits = [split for split in SPLITS if f"x_{split}" in arrays]
    flat_shape = run.image_shape if run else None
    pixels = {each: as_pixels(arrays[f"x_{each}"], f"x_{each}", flat_shape) for each in splits}
    shape = flat_shape or pixels[splits[0]].shape[1:]
    if not run:
        refuse_volumes(shape, f"x_{splits[0]}")
    for split, images in pixels.items():
        if images.shape[1:] != shape:
            owner = "the checkpoint; see prepare --like" if run else f"x_{splits[0]}"
            raise CapsNetError(f"x_{split}'s {images.shape[1:]} do not fit the {shape} of {owner}")
        check_counts(images, np.atleast_1d(arrays[f"y_{split}"]), split)
    return pixels


def stated_pixel_range(arrays: Arrays) -> list[float] | None:
    if "pixel_range" not in arrays:
        return None
    ends = arrays["pixel_range"]
    if not (ends.shape == (2,) and ends.dtype.kind in "uif" and 0 < ends[1] - ends[0] < math.inf):
        raise CapsNetError("pixel_range must be two numbers: the values of black and of white")
    return [float(end) for end in ends]


def names_by_image(arrays: Arrays, kind: str, split: str) -> Array:
    """The `files` or the `groups` of a split. An image without a file is named by its place."""
    key, count = f"{kind}_{split}", len(arrays[f"x_{split}"])
    if key not in arrays:
        return np.array([f"x_{split}[{row}]" if kind == "files" else "" for row in range(count)])
    if arrays[key].size != count:
        raise CapsNetError(f"x_{split} has {count} images but {key} {arrays[key].size} values")
    return np.array(as_names(arrays[key]))


def as_dataset(
    origin: str, arrays: Arrays, pixels: Arrays, classes: Classes, keep_copies: bool = True
) -> Dataset:
    splits = {}
    for name, images in pixels.items():
        check_counts(images, classes.labels[name], name)
        files, groups = (names_by_image(arrays, kind, name) for kind in ("files", "groups"))
        splits[name] = Split(images, classes.labels[name], files=files, groups=groups)
    nothing = next(iter(splits.values()))[np.array([], int)]
    train, validation, test = (splits.get(name, nothing) for name in SPLITS)
    if len(train) and not len(validation):
        train, validation = hold_out_validation(train, keep_copies)
    return Dataset(origin, train, validation, test, classes.names, classes.first_label)


def as_stored_run_read_it(origin: str, arrays: Arrays, pixels: Arrays, run: Run) -> Dataset | None:
    """The data that a run trained on, with its split and classes, if these arrays are that data."""
    for ignored in map(set, [[], *run.unread_arrays]):
        if ignored <= arrays.keys():
            used = {key: array for key, array in arrays.items() if key not in ignored}
            images = {split: each for split, each in pixels.items() if f"x_{split}" in used}
            with contextlib.suppress(CapsNetError):
                classes = checked_classes(used, run)
                data = as_dataset(origin, used, images, classes, run.keeps_copies_together)
                data = in_form_of(data, run) if run.converted else data
                if data.fingerprint() == run.data_fingerprint:
                    if ignored:
                        note(f"Note: as when it trained, the run ignores {sorted(ignored)}")
                    return replace(data, pixel_range=run.pixel_range)
    return None


def load_data(source: Source, run: Run | None = None, any_classes: bool = False) -> Dataset:
    """Read a named data set, a file, a folder or arrays, and check that it fits `run`.

    With `any_classes`, only the images need to fit. A split that the data lacks is empty.
    """
    origin, arrays = read_source(source)
    pixels, pixel_range = checked_pixels(arrays, run), stated_pixel_range(arrays)
    if run and not any_classes:
        if "train" in pixels and (stored := as_stored_run_read_it(origin, arrays, pixels, run)):
            return stored
        if pixel_range and run.pixel_range and pixel_range != run.pixel_range:
            pixels = {k: rescaled(v, pixel_range, run.pixel_range) for k, v in pixels.items()}
            pixel_range = run.pixel_range
    data = as_dataset(origin, arrays, pixels, checked_classes(arrays, run, any_classes))
    white = white_of(arrays["x_train"]) if "train" in pixels else 255
    cropped = bool(np.any(arrays.get("cropped")))
    flat = not run and np.ndim(arrays.get("x_train", 0)) == 2
    return replace(data, pixel_range=pixel_range, is_cropped=cropped, white=white, was_flat=flat)
