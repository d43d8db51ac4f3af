"""Arrays to checked splits."""

import contextlib
import hashlib
import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from capsnet_support.arrays import as_labels, as_pixels
from capsnet_support.basics import Array, CapsNetError, ImageShape
from capsnet_support.classes import resolve_classes
from capsnet_support.downloads import DOWNLOADS, download
from capsnet_support.file_kinds import other_than_npz
from capsnet_support.messages import note
from capsnet_support.published import no_set_here, read_published, read_set_of
from capsnet_support.readers import IDX_FILES, Admit, match_keys, read_npz

VALIDATION_IMAGES = 5000
VALIDATION_SEED = 42  # fixed, so that every run on one data set validates on the same images
IN_MEMORY = "arrays in memory"  # the source of data that came from no file
PARTS = ("train", "val", "test")

# A name or a path; an .npz's arrays by key; (images, labels); or such pairs to train and to test.
Source = str | os.PathLike[str] | Mapping[str, ArrayLike] | tuple[Any, Any]


class Expected(Protocol):
    """What a network takes, which data for it must fit."""

    image_shape: ImageShape
    class_names: list[str]
    data_fingerprint: str


@dataclass(frozen=True)
class Split:
    pixels: Array  # [images, height, width, channels], 0 to 255
    labels: Array  # [images], int64

    def __getitem__(self, rows: Array | slice) -> "Split":
        return Split(self.pixels[rows], self.labels[rows])

    def __len__(self) -> int:
        return len(self.labels)

    @property
    def images(self) -> Array:
        """What the graph is fed: float32, 0 to 1."""
        return self.pixels.astype(np.float32) / 255

    def ground(self) -> str:
        """Whether most of the images are mostly "dark", mostly "light", or "mixed"."""
        shades = np.median(self.pixels[:: len(self) // 200 + 1], axis=(1, 2, 3))
        for ground, is_so in (("dark", shades < 64), ("light", shades > 128)):
            if is_so.mean() > 0.9:
                return ground
        return "mixed"


@dataclass(frozen=True)
class Dataset:
    source: str
    train: Split
    validation: Split
    test: Split
    class_names: list[str]

    @property
    def image_shape(self) -> ImageShape:
        _, height, width, channels = self.train.pixels.shape
        return height, width, channels

    def preparation(self) -> str:
        """How `predict` is to prepare a picture: "mnist" if these are centred as MNIST is."""
        sample = self.train.pixels[:: len(self.train) // 500 + 1]
        if self.image_shape != (28, 28, 1) or np.median(sample) > 0:
            return "resize"
        ink = sample[..., 0].astype(np.float64) + 1e-9  # images,28,28
        places = np.mgrid[:28, :28]  # 2,28,28: each pixel's row and column
        centres = np.einsum("brc,arc->ab", ink, places) / ink.sum(axis=(1, 2))
        is_centred = abs(centres - 14) < 0.6
        return "mnist" if is_centred.mean() > 0.95 else "resize"

    def fingerprint(self) -> str:
        """Identify what training sees, however it was stored."""
        digest = hashlib.sha256()
        for split in (self.train, self.validation):
            digest.update(np.ascontiguousarray(split.pixels).data)
            digest.update(split.labels.astype("<i8").data)
        return digest.hexdigest()


def check_counts(images: Array, labels: Array, part: str) -> None:
    if len(images) != len(labels):
        raise CapsNetError(f"x_{part} has {len(images)} images but y_{part} {len(labels)} labels")


def as_split(images: Array, labels: Array, part: str) -> Split:
    split = Split(as_pixels(images, f"x_{part}"), as_labels(labels, f"y_{part}"))
    check_counts(split.pixels, split.labels, part)
    return split


def as_input(images: ArrayLike, labels: ArrayLike | None, expected: Expected) -> Split:
    """One image or many, with or without labels, checked against a network."""
    images, shape = np.asarray(images), expected.image_shape
    if images.shape in (shape, shape[:2], (math.prod(shape),)):
        images = images[None]
    labels = np.zeros(images.shape[:1]) if labels is None else np.atleast_1d(labels)
    split = as_split(images, labels, "input")
    if split.pixels.shape[1:] != shape:
        raise CapsNetError(f"images of {images.shape[1:]} do not fit the checkpoint's {shape}")
    if split.labels.max() >= len(expected.class_names):
        raise CapsNetError(f"label {split.labels.max()} is out of range for the checkpoint")
    return split


def stratified_share(labels: Array, share: float, seed: int) -> Array:
    """Mark a random share of each class: at least one of its images, and never all of them."""
    rng, chosen = np.random.RandomState(seed), np.zeros(len(labels), bool)
    for label in np.unique(labels):
        rows = rng.permutation(np.flatnonzero(labels == label))
        wanted = max(1, round(share * len(rows)))
        chosen[rows[: min(wanted, len(rows) - 1)]] = True
    return chosen


def hold_out_validation(train: Split) -> tuple[Split, Split]:
    head = train[:VALIDATION_IMAGES]
    if len(train) >= 10 * VALIDATION_IMAGES and {*head.labels} == {*train.labels}:
        return train[VALIDATION_IMAGES:], head
    share = min(0.1, VALIDATION_IMAGES / len(train))
    held = stratified_share(train.labels, share, VALIDATION_SEED)
    if not held.any():
        raise CapsNetError("too few training images to validate on; a class needs at least two")
    return train[~held], train[held]


def name_classes(given: Array | None, labels: Array, run: Expected | None) -> list[str]:
    return resolve_classes({"train": labels}, given, run.class_names if run else None, False)[1]


def given_arrays(source: Any) -> dict[str, Array]:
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
    arrays = {key: np.asarray(source[saved]) for key, saved in keys.items()}
    # pandas keeps strings as objects.
    return {k: np.array(v.tolist()) if v.dtype.hasobject else v for k, v in arrays.items()}


def read_source(source: Source, admit: Admit) -> tuple[str, dict[str, Array]]:
    """Return where the data can be found again, and its arrays."""
    if not isinstance(source, str | os.PathLike):
        return IN_MEMORY, given_arrays(source)
    if source == IN_MEMORY:
        raise CapsNetError("this run was trained on arrays in memory; give it the data (--data)")
    path = download(str(source)) if source in DOWNLOADS else Path(source).expanduser().resolve()
    origin = str(source if source in DOWNLOADS else path)
    if not path.exists():
        raise CapsNetError(
            f"no data at {source}; --data takes {', '.join(DOWNLOADS)}, a folder or an .npz"
        )
    if arrays := read_published(path, admit) if path.is_dir() else read_set_of(path):
        return origin, arrays
    if path.is_dir():
        raise no_set_here(path)
    if kind := other_than_npz(path):
        raise CapsNetError(f"{path} is {kind}")
    return origin, read_npz(path, admit)


def checked_splits(
    arrays: dict[str, Array], run: Expected | None = None, any_classes: bool = False
) -> tuple[dict[str, Split], list[str]]:
    """Return the parts that the arrays have, and the class names."""
    parts = [part for part in PARTS if f"x_{part}" in arrays]
    flat_shape = run.image_shape if run else None
    pixels = {part: as_pixels(arrays[f"x_{part}"], f"x_{part}", flat_shape) for part in parts}
    shape = flat_shape or pixels[parts[0]].shape[1:]
    for part, images in pixels.items():
        if images.shape[1:] != shape:
            owner = "the checkpoint; prepare --like brings data to that" if run else f"x_{parts[0]}"
            raise CapsNetError(
                f"images of {images.shape[1:]} in x_{part} do not fit the {shape} of {owner}"
            )
        check_counts(images, np.atleast_1d(arrays[f"y_{part}"]), part)
    labels, names = resolve_classes(
        {part: arrays[f"y_{part}"] for part in parts},
        arrays.get("class_names"),
        run.class_names if run else None,
        any_classes,
    )
    for part in parts:
        check_counts(pixels[part], labels[part], part)
    return {part: Split(pixels[part], labels[part]) for part in parts}, names


def as_dataset(origin: str, splits: dict[str, Split], names: list[str]) -> Dataset:
    nothing = next(iter(splits.values()))[np.array([], int)]
    train, validation, test = (splits.get(part, nothing) for part in PARTS)
    if len(train) and not len(validation):
        train, validation = hold_out_validation(train)
    return Dataset(origin, train, validation, test, names)


def as_stored_run_read_it(origin: str, arrays: dict[str, Array], run: Expected) -> Dataset | None:
    """The data that a run trained on, with its split and classes, if these arrays are that data.

    A run of format 1 knew the optional arrays by one spelling, and may have gone without them.
    """
    for unseen in (set(), {"x_val", "y_val"}, {"class_names"}, {"x_val", "y_val", "class_names"}):
        if unseen <= arrays.keys():
            with contextlib.suppress(CapsNetError):
                seen = {key: array for key, array in arrays.items() if key not in unseen}
                data = as_dataset(origin, *checked_splits(seen, run))
                if data.fingerprint() == run.data_fingerprint:
                    if unseen:
                        note(f"Note: as when it trained, the run ignores {sorted(unseen)}")
                    return data
    return None


def load_data(
    source: Source,
    run: Expected | None = None,
    admit: Admit = lambda image_shape, classes: None,
    any_classes: bool = False,
) -> Dataset:
    """Read a named data set, a file, a folder or arrays, and check that it fits `run`.

    `admit` may refuse an image shape and a number of classes before the pixels are unpacked.
    With `any_classes`, only the images need to fit. A part that the data lacks is empty.
    """
    origin, arrays = read_source(source, admit)
    if run and run.data_fingerprint and not any_classes:
        stored = as_stored_run_read_it(origin, arrays, run)
        if stored:
            return stored
    return as_dataset(origin, *checked_splits(arrays, run, any_classes))
