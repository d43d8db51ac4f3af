"""Bring pictures of 16 bits or of floats to 8 bits, on one scale for a whole set."""

from collections.abc import Sequence

import numpy as np
from PIL import ExifTags, Image

USUAL_WHITES = (1, 255, 1023, 4095, 16383, 65535)  # of floats, and of 8 to 16 bits
OVERSHOOT = 0.1  # filters take floats a little past black and white
WHITE_IS_ZERO = 0  # a TIFF's photometric interpretation


def is_deep(picture: Image.Image) -> bool:
    return picture.mode.startswith(("I", "F"))


def extremes(picture: Image.Image) -> tuple[float, float]:
    values = np.asarray(picture)
    if not np.isfinite(values).all():
        raise ValueError("it has NaN or infinite pixels")
    return float(values.min()), float(values.max())


def range_holding(values: Sequence[float]) -> list[float]:
    """Black and white for a set: the usual depth that its values fill, or else their own ends."""
    low, high = min(values), max(values)
    for white in USUAL_WHITES:
        slack = OVERSHOOT * white if white <= 255 else 0
        if -slack <= low and white / 4 <= high <= white + slack:
            return [0.0, float(white)]
    black = min(low, 0.0)
    return [black, high if high > black else black + 1]


def to_eight_bits(picture: Image.Image, pixel_range: Sequence[float] | None) -> Image.Image:
    """Without a set's range, a picture is scaled by its own."""
    own_range = range_holding(extremes(picture))
    black, white = pixel_range or own_range
    values = np.asarray(picture, np.float32)
    greys = np.rint((values - black) * (255 / (white - black))).clip(0, 255).astype(np.uint8)
    if picture.getexif().get(ExifTags.Base.PhotometricInterpretation) == WHITE_IS_ZERO:
        greys = 255 - greys  # Pillow does this itself only up to 8 bits
    result = Image.fromarray(greys)
    if "transparency" in picture.info:
        result.putalpha(Image.fromarray(values != picture.info["transparency"]))
    return result
