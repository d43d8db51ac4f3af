"""Find picture files, decode them, and bring them to a network's size."""

import os
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from capsnet_support.basics import Array, CapsNetError, ImageShape

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP")
# HEIC is listed so that a phone's photo is reported as unreadable, not passed over.
SUFFIXES = {".png", ".jpg", ".jpeg", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".heic"}
PIXEL_LIMIT = 64_000_000
WORKING_SIDE = 1024  # larger pictures are reduced to about this as they are read


def is_litter(name: str) -> bool:
    return name.startswith(".") or name in ("__MACOSX", "@eaDir")


def is_picture(name: str) -> bool:
    return not is_litter(name) and Path(name).suffix.lower() in SUFFIXES


def pictures_in(folder: Path) -> Iterator[Path]:
    """Yield the pictures under a folder, in a fixed order."""

    def fail(error: OSError) -> None:
        raise error

    for parent, folders, names in os.walk(folder, onerror=fail):
        folders[:] = sorted(name for name in folders if not is_litter(name))
        yield from (Path(parent, name) for name in sorted(names) if is_picture(name))


def read_picture(path: Path) -> Image.Image:
    """Return a picture upright, as 8-bit RGBA."""
    too_large = f"{path} is past the limit of {PIXEL_LIMIT // 10**6} million pixels; scale it down"
    try:
        with warnings.catch_warnings(action="ignore"), Image.open(path, formats=FORMATS) as file:
            if file.width * file.height > PIXEL_LIMIT:
                raise CapsNetError(too_large)
            file.draft(None, (WORKING_SIDE, WORKING_SIDE))
            picture = ImageOps.exif_transpose(file)
            if picture.mode.startswith(("I", "F")):
                picture = to_eight_bits(picture)
            picture = picture.convert("RGBA")
    except Image.DecompressionBombError as error:
        raise CapsNetError(too_large) from error
    except Image.UnidentifiedImageError as error:
        raise CapsNetError(f"{path} is damaged, or is none of {', '.join(FORMATS)}") from error
    except (OSError, ValueError, SyntaxError, EOFError) as error:
        raise CapsNetError(f"cannot read {path} ({error})") from error
    return picture.reduce(max(1, round(max(picture.size) / WORKING_SIDE)))


def to_eight_bits(picture: Image.Image) -> Image.Image:
    """Scale deep greys, which Pillow's own conversion would clip."""
    values = np.asarray(picture, np.float32)
    if not np.isfinite(values).all():
        raise ValueError("it has NaN or infinite pixels")
    white = 65535
    if not picture.mode.startswith("I;16"):  # 32 bits say nothing of the range
        white = next((top for top in (1, 255) if values.max() <= top), 65535)
    result = Image.fromarray(np.rint(values * (255 / white)).clip(0, 255).astype(np.uint8))
    if "transparency" in picture.info:
        result.putalpha(Image.fromarray(values != picture.info["transparency"]))
    return result


def resize(picture: Image.Image, shape: ImageShape) -> Array:
    """Stretch a picture, laid on white, to bytes of [height, width, 1 or 3]."""
    height, width, channels = shape
    white = Image.new("RGBA", picture.size, "white")
    flat = Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB")
    colour = np.asarray(flat.resize((width, height), Image.Resampling.BICUBIC))
    return colour if channels == 3 else to_grey(colour)


def to_grey(colour: Array) -> Array:
    """[..., 3] to [..., 1], by the luma of ITU-R 601."""
    return np.asarray(np.rint(colour @ [[0.299], [0.587], [0.114]]), np.uint8)


def as_picture(pixels: Array) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
