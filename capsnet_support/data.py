"""Arrays to checked splits."""

import hashlib
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
from numpy.typing import ArrayLike

from capsnet_support.arrays import as_labels, as_pixels
from capsnet_support.basics import Array, CapsNetError, ImageShape
from capsnet_support.downloads import DOWNLOADS, download
from capsnet_support.readers import IDX_FILES, read_idx, read_npz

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


def as_split(images: Array, labels: Array, part: str) -> Split:
    split = Split(as_pixels(images, f"x_{part}"), as_labels(labels, f"y_{part}"))
    if len(split.pixels) != len(split):
        raise CapsNetError(f"x_{part} has {len(images)} images but y_{part} {len(split)} labels")
    return split


def as_input(images: ArrayLike, labels: ArrayLike | None, expected: Expected) -> Split:
    """One image or many, with or without labels, checked against a network."""
    images, shape = np.asarray(images), expected.image_shape
    if images.shape in (shape, shape[:2]):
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


def numbered_classes(count: int) -> list[str]:
    return [str(label) for label in range(count)]


def name_classes(given: Array | None, labels: Array, run: Expected | None) -> list[str]:
    if given is not None:
        names = given.ravel().tolist()
        return [n.decode(errors="replace") if isinstance(n, bytes) else str(n) for n in names]
    if run:
        return run.class_names
    count, used = int(labels.max()) + 1, len(np.unique(labels))
    if used < 2:
        raise CapsNetError("y_train has one class only; training needs at least two")
    if count > 2 * used:  # a stray 255 must not make 256 classes
        raise CapsNetError(
            f"label {count - 1} in y_train is out of range for its {used} classes; "
            "number them from 0, or give class_names"
        )
    return numbered_classes(count)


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
    known = [*IDX_FILES, "x_val", "y_val", "class_names"]
    if unknown := [key for key in source if key not in known]:
        raise CapsNetError(f"the data's key {unknown[0]!r} is none of {', '.join(known)}")
    for part in PARTS:
        missing = [key for key in (f"x_{part}", f"y_{part}") if key not in source]
        if len(missing) == 1 or (missing and part == "train"):
            raise CapsNetError(f"the data lacks {', '.join(missing)}")
    return {key: np.asarray(value) for key, value in source.items()}


def read_source(
    source: Source, admit: Callable[[ImageShape, int], None]
) -> tuple[str, dict[str, Array]]:
    """Return where the data can be found again, and its arrays."""
    if not isinstance(source, str | os.PathLike):
        return IN_MEMORY, given_arrays(source)
    if source == IN_MEMORY:
        raise CapsNetError("this run was trained on arrays in memory; give it the data (--data)")
    path = download(str(source)) if source in DOWNLOADS else Path(source).expanduser().resolve()
    origin = str(source if source in DOWNLOADS else path)
    if path.is_dir():
        return origin, {key: read_idx(path, stem) for key, stem in IDX_FILES.items()}
    if path.exists():
        return origin, read_npz(path, admit)
    raise CapsNetError(
        f"no data at {source}; --data takes {', '.join(DOWNLOADS)}, a folder or an .npz"
    )


def same_classes(names: list[str], expected: list[str]) -> bool:
    """Classes that are only numbered fit any names."""
    unnamed = numbered_classes(len(names)) in (names, expected)
    return names == expected or (unnamed and len(names) == len(expected))


def load_data(
    source: Source,
    run: Expected | None = None,
    admit: Callable[[ImageShape, int], None] = lambda image_shape, classes: None,
    any_classes: bool = False,
) -> Dataset:
    """Read a named data set, a file, a folder or arrays, and check that it fits `run`.

    `admit` may refuse an image shape and a number of classes before the pixels are unpacked.
    """
    origin, arrays = read_source(source, admit)
    parts = [part for part in PARTS if f"x_{part}" in arrays]
    splits = {part: as_split(arrays[f"x_{part}"], arrays[f"y_{part}"], part) for part in parts}
    labels = splits["train"].labels
    has_more = any_classes and run is not None and labels.max() >= len(run.class_names)
    names = name_classes(arrays.get("class_names"), labels, None if has_more else run)
    shape, owner = splits["train"].pixels.shape[1:], "x_train"
    if run:
        shape, owner = run.image_shape, "the checkpoint"
        if not (any_classes or same_classes(names, run.class_names)):
            raise CapsNetError(f"the classes {names} do not fit the checkpoint's {run.class_names}")
    for part, split in splits.items():
        if (found := split.pixels.shape[1:]) != shape:
            raise CapsNetError(f"images of {found} in x_{part} do not fit the {shape} of {owner}")
        if split.labels.max() >= len(names):
            raise CapsNetError(
                f"label {split.labels.max()} in y_{part} is out of range for the "
                f"{len(names)} classes of {'the checkpoint' if run else 'the data'}"
            )
    if "val" not in splits:
        splits["train"], splits["val"] = hold_out_validation(splits["train"])
    test = splits.get("test", splits["train"][:0])
    return Dataset(origin, splits["train"], splits["val"], test, names)
