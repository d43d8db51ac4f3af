"""Bring a picture to the form that a network takes, alike for prepare and predict."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from PIL import Image

from capsnet_support.arrays import Array, ImageShape
from capsnet_support.messages import CapsNetError
from capsnet_support.pictures.handwriting.page import prepare_digit
from capsnet_support.pictures.kinds import LEAST_KEPT
from capsnet_support.run import Run

NEARLY_WHITE = 200


@dataclass(frozen=True)
class Form:
    shape: ImageShape
    preparation: str = "resize"  # or "crop" or "mnist"
    pixel_range: list[float] | None = None  # black and white, in pictures of more than 8 bits

    @classmethod
    def of_run(cls, run: Run, preparation: str | None = None) -> Self:
        return cls(run.image_shape, preparation or run.preparation, run.pixel_range)

    @property
    def as_mnist(self) -> bool:
        return self.preparation == "mnist"

    def __post_init__(self) -> None:
        if self.as_mnist and self.shape != (28, 28, 1):
            raise CapsNetError(f"this network takes {self.shape}; use --preparation resize")
        if self.shape[2] not in (1, 3):
            raise CapsNetError(f"pictures have 1 or 3 channels, and this network {self.shape[2]}")

    def of(self, picture: Image.Image) -> Array | None:
        """Bytes of `shape`, or None if no digit is found."""
        if self.as_mnist:
            return prepare_digit(picture.convert("RGBA"))
        if self.preparation == "crop":
            picture = cropped(picture, self.shape)
        return resize(picture, self.shape)


def opaque(picture: Image.Image) -> Image.Image:
    """Lay a picture on white, or on black if all that it shows would vanish on white."""
    picture = picture.convert("RGBA")
    if picture.getchannel("A").getextrema()[0] == 255:
        return picture.convert("RGB")
    pixels = np.asarray(picture)
    shown = pixels[pixels[..., 3] > pixels[..., 3].max() // 2][:, :3]
    is_white = len(shown) > 0 and (shown.min(axis=1) >= NEARLY_WHITE).mean() > 0.9
    background = Image.new("RGBA", picture.size, "black" if is_white else "white")
    return Image.alpha_composite(background, picture).convert("RGB")


def cropped(picture: Image.Image, shape: ImageShape) -> Image.Image:
    """The picture's middle, in the proportions of `shape`. A long one is also padded."""
    picture, aspect = opaque(picture), shape[1] / shape[0]
    inside = min(picture.width / aspect, picture.height)  # the height of a frame within it
    around = max(picture.width / aspect, picture.height)  # and of a frame around it
    height = max(inside, LEAST_KEPT * around)
    size = max(1, round(height * aspect)), max(1, round(height))
    mean_colour = picture.resize((1, 1), Image.Resampling.BOX).getpixel((0, 0))
    frame = Image.new("RGB", size, mean_colour)
    frame.paste(picture, ((size[0] - picture.width) // 2, (size[1] - picture.height) // 2))
    return frame


def resize(picture: Image.Image, shape: ImageShape) -> Array:
    """Stretch a picture to bytes of [height, width, 1 or 3]."""
    height, width, channels = shape
    colour = np.asarray(opaque(picture).resize((width, height), Image.Resampling.BICUBIC))
    return colour if channels == 3 else to_grey(colour)


def to_grey(colour: Array) -> Array:
    """[..., 3] to [..., 1], by the luma of ITU-R 601."""
    return np.asarray(np.rint(colour @ [[0.299], [0.587], [0.114]]), np.uint8)
