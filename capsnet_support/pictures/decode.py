"""Decode picture files, page by page, to upright 8-bit RGBA."""

import contextlib
import math
import struct
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pillow_heif
from PIL import ExifTags, Image, ImageFile, ImageOps, ImageSequence, TiffImagePlugin

from capsnet_support.arrays import Array
from capsnet_support.messages import CapsNetError

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "AVIF", "HEIF")
pillow_heif.register_heif_opener()
PIXEL_LIMIT = 250_000_000
Image.MAX_IMAGE_PIXELS = PIXEL_LIMIT  # Pillow's own limit is lower than a phone's camera
WORKING_SIDE = 1024  # larger pictures are reduced to about this as they are read
LOWEST_STRIP = 48  # pixels
DECODING_ERRORS = OSError, ValueError, SyntaxError, EOFError, TypeError, RuntimeError, struct.error
USUAL_WHITES = (1, 255, 1023, 4095, 16383, 65535)  # of floats, and of 8 to 16 bits
OVERSHOOT = 0.1  # filters take floats a little past black and white
WHITE_IS_ZERO = 0  # a TIFF's photometric interpretation


class Picture(NamedTuple):
    image: Image.Image  # upright RGBA, and reduced if it was large
    full_size: tuple[int, int]  # its upright width and height before that


def orientation_of(file: Image.Image) -> int:
    """Read the one tag. Pillow's `exif_transpose` writes all the tags back, and a bad one fails."""
    try:
        return int(file.getexif().get(ExifTags.Base.Orientation, 1))
    except DECODING_ERRORS:
        return 1  # as viewers show it


@contextlib.contextmanager
def opened(path: Path) -> Iterator[ImageFile.ImageFile]:
    """Yield a file of which only the header is read, and turn Pillow's failures into one line."""
    try:
        # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles a rotated one.
        with (
            warnings.catch_warnings(action="ignore"),
            path.open("rb") as stream,
            Image.open(stream, formats=FORMATS) as file,
        ):
            yield file
    except Image.DecompressionBombError as error:
        limit = f"{PIXEL_LIMIT // 10**6} million pixels"
        raise CapsNetError(f"{path} is past the limit of {limit}; scale it down") from error
    except Image.UnidentifiedImageError as error:
        kind = f"none of {', '.join(FORMATS)}" if path.stat().st_size else "empty"
        raise CapsNetError(f"{path} is {kind}") from error
    except DECODING_ERRORS as error:
        raise CapsNetError(f"cannot read {path} ({error})") from error


def pages_of(file: Image.Image) -> Iterator[Image.Image]:
    """A TIFF's pages, without its thumbnails. The frames of other formats are no pages."""
    is_tiff = isinstance(file, TiffImagePlugin.TiffImageFile)
    for number, page in enumerate(ImageSequence.Iterator(file) if is_tiff else [file]):
        if page.width * page.height > PIXEL_LIMIT:
            raise Image.DecompressionBombError
        if not (number and page.getexif().get(ExifTags.Base.NewSubfileType, 0) & 1):
            yield page


def read_pages(
    path: Path, pixel_range: Sequence[float] | None = None, side: int = WORKING_SIDE
) -> Iterator[Picture]:
    """`pixel_range` is black and white in deep pictures. A page is reduced to about `side`."""
    with opened(path) as file:
        for page in pages_of(file):
            sides = page.size
            page.draft(None, (side, side))
            yield decoded(page, pixel_range, side, sides)


def decoded(
    page: Image.Image,
    pixel_range: Sequence[float] | None = None,
    side: int = WORKING_SIDE,
    full_sides: tuple[int, int] | None = None,
) -> Picture:
    short, long = sorted(full_sides or page.size)
    page.load()  # which sets a TIFF upright, and removes its tag
    orientation = orientation_of(page)
    picture = to_eight_bits(page, pixel_range) if is_deep(page) else page
    if picture.mode not in ("L", "RGB") or "transparency" in picture.info:
        picture = picture.convert("RGBA")
    # A long strip keeps its height, so long as it has no more pixels than a square of that side.
    for_a_strip = max(min(picture.size) // LOWEST_STRIP, math.sqrt(math.prod(picture.size)) / side)
    factor = round(min(max(picture.size) / side, for_a_strip))
    picture = picture.reduce(max(1, factor)).convert("RGBA")
    picture.info = {}
    picture.getexif()[ExifTags.Base.Orientation] = orientation
    ImageOps.exif_transpose(picture, in_place=True)
    return Picture(picture, (long, short) if picture.width > picture.height else (short, long))


def as_picture(pixels: Array) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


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
