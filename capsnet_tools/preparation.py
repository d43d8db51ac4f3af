"""Bring a picture to the form that a network takes, alike for prepare and predict."""

from dataclasses import dataclass

import numpy as np
from PIL import Image

from capsnet_support.basics import Array, CapsNetError, ImageShape
from capsnet_support.data import Split
from capsnet_tools import digits, pictures


@dataclass(frozen=True)
class Form:
    shape: ImageShape
    as_mnist: bool = False

    def __post_init__(self) -> None:
        if self.as_mnist and self.shape != (28, 28, 1):
            raise CapsNetError(
                f"this network takes {self.shape}, not MNIST's; use --preparation resize"
            )
        if self.shape[2] not in (1, 3):
            raise CapsNetError(
                f"this network takes {self.shape[2]} channels, and pictures have 1 or 3"
            )

    def of(self, picture: Image.Image) -> Array | None:
        """Bytes of `shape`, or None if no digit is found."""
        if self.as_mnist:
            return digits.prepare_digit(picture.convert("RGBA"))
        return pictures.resize(picture, self.shape)

    def fits(self, pixels: Array) -> bool:
        """Whether a table's images can be taken as they are."""
        ground = Split(pixels, np.zeros(len(pixels))).ground()
        return pixels.shape[1:] == self.shape and (not self.as_mnist or ground == "dark")
