"""What kind of images a set has. It is judged here alone, and a run records the result.

Pixels run from 0 to 255. Axes: B images, H rows, W columns, C channels.
"""

import math
from dataclasses import dataclass
from typing import Self

import numpy as np

from capsnet_support.arrays import MNIST_SHAPE, Array, random_state

STROKES = "strokes on a plain background"
OBJECTS = "objects on a plain background"
PHOTOS = "photos"
BLACK = 13  # above JPEG's ringing
DARK, LIGHT = 64, 128  # a background below the first is dark, and one above the second light
SAME_SHADE = 26
PLAIN = 0.6  # of an image, which one shade covers if its background is plain
SAMPLE_SIZE, SAMPLE_SIDE = 1000, 32
SMALLEST_PHOTO = 64  # pixels a side
LEAST_KEPT = 0.75  # of a picture's length, by the preparation "crop"


@dataclass(frozen=True)
class ImageKind:
    content: str  # STROKES, OBJECTS or PHOTOS, which chooses the augmentation
    background: str  # "dark", "light" or "mixed"
    has_dark_borders: bool
    is_like_mnist: bool  # 28×28, grey, and on black
    suits_backbone: bool
    preparation: str  # how a picture gets their form: "mnist", "crop" or "resize"

    @classmethod
    def of(cls, train: Array, validation: Array, is_cropped: bool) -> Self:
        sample = sample_of(train)
        shade = shades(sample)
        if background_of(shade) != "mixed":
            # Scoring converts an image of another background, so training must have had none.
            shade = np.concatenate([shades(train), shades(validation)])
        is_mnist = shade.max() <= DARK and are_centred_digits(sample)
        borders = border_colour(sample)
        return cls(
            content_of(sample),
            background_of(shade),
            has_dark_borders=bool(borders.mean() < SAME_SHADE),
            is_like_mnist=sample.shape[1:] == MNIST_SHAPE and bool((borders < BLACK).mean() > 0.9),
            suits_backbone=is_cropped or are_photos(sample),
            preparation="crop" if is_cropped else "mnist" if is_mnist else "resize",
        )


def sample_of(pixels: Array) -> Array:
    rows = random_state("sample").permutation(len(pixels))[:SAMPLE_SIZE]
    return np.asarray(pixels[np.sort(rows)])


def thumbnails(pixels: Array) -> Array:
    down, across = (math.ceil(side / SAMPLE_SIDE) for side in pixels.shape[1:3])
    return pixels[:, down // 2 :: down, across // 2 :: across].astype(np.float32)


def shades(pixels: Array) -> Array:
    """Each image's median: [B]."""
    rows = pixels.reshape(len(pixels), math.prod(pixels.shape[1:]))
    chunks = np.array_split(rows, rows.size // 10**7 + 1)  # np.median copies its input
    return np.concatenate([np.median(chunk, axis=1) for chunk in chunks])


def border_colour(images: Array) -> Array:
    """The median of each image's outermost pixels: [B,1,1,C]."""
    sides = [images[:, 0], images[:, -1], images[:, :, 0], images[:, :, -1]]
    return np.asarray(np.median(np.concatenate(sides, axis=1), axis=1))[:, None, None]


def have_colour(pixels: Array, colour: Array) -> Array:
    return np.asarray(abs(pixels - colour).max(axis=-1) < SAME_SHADE)


def are_background(image: Array) -> Array:
    """Whether each pixel has the image's usual colour: [H,W,C] to [H,W]."""
    return have_colour(image, np.median(image, axis=(0, 1)))


def is_on_plain_background(image: Array) -> bool:
    return bool(are_background(image).mean() > PLAIN)


def background_of(shade: Array) -> str:
    is_dark, is_light = shade < DARK, shade > LIGHT
    if is_dark.mean() > 0.9 and not is_light.any():
        return "dark"
    return "light" if is_light.mean() > 0.9 and not is_dark.any() else "mixed"


def content_of(pixels: Array) -> str:
    images = thumbnails(sample_of(pixels))
    if np.mean([are_background(image).mean() for image in images]) > PLAIN:
        return STROKES
    is_like_border = have_colour(images, border_colour(images))  # B,H,W
    border = [is_like_border[:, [0, -1]].ravel(), is_like_border[:, :, [0, -1]].ravel()]
    return OBJECTS if np.concatenate(border).mean() > 0.75 else PHOTOS


def is_drawing(image: Array) -> bool:
    """Thin strokes on a plain background. A photo of an object on one has broad patches."""
    is_mark = ~are_background(image)
    window = [max(2, side // 5) for side in is_mark.shape]
    broad = np.lib.stride_tricks.sliding_window_view(is_mark, window).all(axis=(2, 3))
    return is_on_plain_background(image) and bool(broad.sum() <= 0.1 * is_mark.sum())


def are_photos(pixels: Array) -> bool:
    """Whether the pretrained backbone suits them: neither drawings nor tiny."""
    if min(pixels.shape[1:3]) < SMALLEST_PHOTO or pixels.shape[3] not in (1, 3):
        return False
    return bool(np.mean([is_drawing(image) for image in thumbnails(pixels)]) < 0.75)


def are_centred(pixels: Array, tolerance: float) -> Array:
    """Whether the centre of each image's ink is where MNIST puts it."""
    ink = pixels[..., 0].astype(np.float64) + 1e-9  # B,28,28
    places = np.mgrid[:28, :28]  # 2,28,28: each pixel's row and column
    centres = np.einsum("brc,arc->ba", ink, places) / ink.sum(axis=(1, 2))[:, None]
    return np.asarray(abs(centres - 14) < tolerance)


def are_centred_digits(pixels: Array) -> bool:
    """MNIST's preparation also brightens the ink, which would hide a class that is dim."""
    if pixels.shape[1:] != MNIST_SHAPE or np.median(pixels) > 0:
        return False
    is_bright = (pixels.max(axis=(1, 2, 3)) >= 200).mean() > 0.95
    return bool(is_bright and are_centred(pixels, 0.6).mean() > 0.95)


def is_mnist_form(grey: Array) -> bool:
    """Whether one picture is light on black, about 20 pixels high or wide, and centred by mass."""
    if grey.shape != MNIST_SHAPE[:2] or np.median(grey) > 8 or grey.max() < 200:
        return False
    ink = grey * (grey > 40)  # above JPEG's ringing
    size = max(np.ptp(places) + 1 for places in np.nonzero(ink))
    return bool(14 <= size <= 22 and are_centred(ink[None, :, :, None], 1.2).all())
