"""Know an image again by a short hash of its pixels."""

import base64
import hashlib

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.data.dataset import Dataset

HASH_BYTES, HASH_LENGTH = 6, 8  # in base64; about one false match in 10¹⁴ pairs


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
    splits = {"train": data.train, "validation": data.validation}
    return {
        name: "".join(
            sorted(unpacked_hashes(inherited.get(name, "")) | {*image_hashes(split.pixels)})
        )
        for name, split in splits.items()
    }


def are_among(pixels: Array, hashes: str) -> Array:
    known = unpacked_hashes(hashes)
    return np.array([each in known for each in image_hashes(pixels)], bool)
