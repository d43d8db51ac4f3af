"""Images with their labels, and the hashes by which they are known again."""

import base64
import functools
import hashlib
from dataclasses import dataclass

import numpy as np

from capsnet_support.arrays import Array, ImageShape, Sizes
from capsnet_support.pictures.kinds import ImageKind

HASH_BYTES, HASH_LENGTH = 6, 8  # in base64; about one false match in 10¹⁴ pairs


@dataclass(frozen=True)
class Split:
    pixels: Array  # [images, height, width, channels], 0 to 255
    labels: Array  # [images], int64
    features: Array | None = None  # a frozen backbone's: [images, plain and perhaps mirrored, 768]
    files: Array | None = None  # [images]: where each came from
    groups: Array | None = None  # [images]: related images share a name, and "" names no group

    def __getitem__(self, rows: Array | slice) -> "Split":
        return Split(**{name: each[rows] for name, each in vars(self).items() if each is not None})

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
    first_label: int = 0  # the number by which the data calls the first class
    pixel_range: list[float] | None = None  # the values that became 0 and 255, if not those
    is_cropped: bool = False  # whether prepare cropped photos to their shape, or stretched them
    white: int = 255  # or 1, if the training images were given in 0 to 1
    was_flat: bool = False  # whether they were given as rows, and taken to be square

    @property
    def splits(self) -> tuple[Split, Split, Split]:
        return self.train, self.validation, self.test

    @property
    def image_shape(self) -> ImageShape:
        _, height, width, channels = self.train.pixels.shape
        return height, width, channels

    @property
    def sizes(self) -> Sizes:
        return self.image_shape, len(self.class_names)

    @functools.cached_property
    def kind(self) -> ImageKind:
        return ImageKind.of(self.train.pixels, self.validation.pixels, self.is_cropped)

    def fingerprint(self) -> str:
        """Identify what training sees, however it was stored."""
        digest = hashlib.sha256()
        for split in (self.train, self.validation):
            digest.update(np.ascontiguousarray(split.pixels).data)
            digest.update(split.labels.astype("<i8").data)
        return digest.hexdigest()


def image_hashes(pixels: Array) -> Array:
    def image_hash(image: Array) -> str:
        whole = image if image.dtype == np.uint8 else np.rint(image).astype(np.uint8)
        digest = hashlib.blake2b(whole.tobytes(), digest_size=HASH_BYTES).digest()
        return base64.b64encode(digest).decode()

    return np.array([image_hash(image) for image in pixels], f"U{HASH_LENGTH}")


def unpacked_hashes(text: str) -> set[str]:
    return {text[start : start + HASH_LENGTH] for start in range(0, len(text), HASH_LENGTH)}


def seen_hashes(data: Dataset, inherited: dict[str, str]) -> dict[str, str]:
    """What a run records of its images, and of those of the run whose weights it starts from."""
    seen = {}
    for name, split in (("train", data.train), ("validation", data.validation)):
        hashes = unpacked_hashes(inherited.get(name, "")) | {*image_hashes(split.pixels)}
        seen[name] = "".join(sorted(hashes))
    return seen


def are_among(pixels: Array, hashes: str) -> Array:
    known = unpacked_hashes(hashes)
    return np.array([each in known for each in image_hashes(pixels)], bool)
