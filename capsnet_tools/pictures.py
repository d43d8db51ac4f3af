"""Find picture files, decode them, and bring them to a network's size."""

import os
import struct
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
from PIL import ExifTags, Image

from capsnet_support.basics import Array, CapsNetError, ImageShape
from capsnet_support.messages import note, printable

FORMATS = ("PNG", "JPEG", "TIFF", "BMP", "GIF", "WEBP", "PPM", "AVIF")
SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".avif"),
    *(".heic", ".heif"),  # so that a phone's photo is reported as unreadable
}
PIXEL_LIMIT = 250_000_000
Image.MAX_IMAGE_PIXELS = PIXEL_LIMIT  # Pillow's own limit is lower than a phone's camera
WORKING_SIDE = 1024  # larger pictures are reduced to about this as they are read
DEPTHS = (255, 1023, 4095, 16383, 65535)  # white, in 8 to 16 bits
TURNS = {  # what sets a picture upright, by its EXIF orientation
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}
DECODING_ERRORS = (
    OSError,
    ValueError,
    SyntaxError,
    EOFError,
    TypeError,
    RuntimeError,
    struct.error,
)
SYSTEM_LITTER = ("__macosx", "@eadir", ".ds_store", "thumbs.db", "desktop.ini", ".git", ".gitkeep")


def is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_LITTER


def is_picture(name: str) -> bool:
    return not is_litter(name) and Path(name).suffix.lower() in SUFFIXES


def files_in(folder: Path) -> Iterator[Path]:
    """Yield the files under a folder in a fixed order, without those that systems leave about.

    Links are followed, except back into a folder that holds them. A hidden folder is yielded
    as it is.
    """
    real_ancestors = {folder.parent.resolve(), *folder.resolve().parents} - {folder.resolve()}

    def walk(parent: Path, above: set[Path]) -> Iterator[Path]:
        if parent.resolve() in above:
            return
        with os.scandir(parent) as listing:
            entries = sorted((each.is_dir(), each.name) for each in listing)
        for is_folder, name in entries:
            if is_folder and not is_litter(name):
                yield from walk(parent / name, above | {parent.resolve()})
            elif not (name.startswith("._") or name.lower() in SYSTEM_LITTER):
                yield parent / name

    return walk(folder, real_ancestors)


def pictures_in(folder: Path) -> Iterator[Path]:
    """Yield the pictures under a folder, in a fixed order."""
    return (path for path in files_in(folder) if is_picture(path.name))


def note_passed_over(paths: Sequence[object], reason: str) -> None:
    if paths:
        more = f" and {len(paths) - 5:,} more" if len(paths) > 5 else ""
        note(printable(f"Note: passed over, {reason}: {', '.join(map(str, paths[:5]))}{more}"))


def read_picture(path: Path) -> Image.Image:
    """Return a picture upright, as 8-bit RGBA."""
    return read_with_size(path)[0]


def read_with_size(path: Path) -> tuple[Image.Image, tuple[int, int]]:
    """As `read_picture`, with the upright width and height that the picture has unreduced."""
    too_large = f"{path} is past the limit of {PIXEL_LIMIT // 10**6} million pixels; scale it down"
    try:
        # Given a path, Pillow maps an uncompressed TIFF into memory, and scrambles a rotated one.
        with (
            warnings.catch_warnings(action="ignore"),
            path.open("rb") as stream,
            Image.open(stream, formats=FORMATS) as file,
        ):
            sides = sorted(file.size)
            if file.width * file.height > PIXEL_LIMIT:
                raise CapsNetError(too_large)
            file.draft(None, (WORKING_SIDE, WORKING_SIDE))
            file.load()  # which sets a TIFF upright, and removes its tag
            turn, picture = upright_turn(file), reduced(file)
    except Image.DecompressionBombError as error:
        raise CapsNetError(too_large) from error
    except Image.UnidentifiedImageError as error:
        raise CapsNetError(f"{path} {why_unidentified(path)}") from error
    except DECODING_ERRORS as error:
        raise CapsNetError(f"cannot read {path} ({error})") from error
    if turn is not None:
        picture = picture.transpose(turn)
    short, long = sides
    return picture, (long, short) if picture.width > picture.height else (short, long)


def why_unidentified(path: Path) -> str:
    if not path.stat().st_size:
        return "is empty"
    if path.suffix.lower() in (".heic", ".heif"):
        return "is a HEIC photo, which is not read; save it as JPEG"
    return f"is none of {', '.join(FORMATS)}; if it is a picture, save it as one of those"


def upright_turn(file: Image.Image) -> Image.Transpose | None:
    """Read the one tag. Pillow's `exif_transpose` writes all the tags back, and a bad one fails."""
    try:
        return TURNS.get(int(file.getexif().get(ExifTags.Base.Orientation, 1)))
    except DECODING_ERRORS:
        return None  # as viewers show it


def reduced(picture: Image.Image) -> Image.Image:
    if picture.mode.startswith(("I", "F")):
        picture = to_eight_bits(picture)
    if picture.mode not in ("L", "RGB") or "transparency" in picture.info:
        picture = picture.convert("RGBA")
    return picture.reduce(max(1, round(max(picture.size) / WORKING_SIDE))).convert("RGBA")


def to_eight_bits(picture: Image.Image) -> Image.Image:
    """Scale deep greys, which Pillow would clip, by the smallest usual depth that holds them."""
    values = np.asarray(picture, np.float32)
    if not np.isfinite(values).all():
        raise ValueError("it has NaN or infinite pixels")
    top = float(values.max())
    slack = 1.1 if picture.mode == "F" else 1  # filters overshoot white a little
    white = 1 if top < 2 else next((depth for depth in DEPTHS if top <= depth * slack), top)
    result = Image.fromarray(np.rint(values * (255 / white)).clip(0, 255).astype(np.uint8))
    if "transparency" in picture.info:
        result.putalpha(Image.fromarray(values != picture.info["transparency"]))
    return result


def on_white(picture: Image.Image) -> Image.Image:
    white = Image.new("RGBA", picture.size, "white")
    return Image.alpha_composite(white, picture.convert("RGBA")).convert("RGB")


def resize(picture: Image.Image, shape: ImageShape) -> Array:
    """Stretch a picture, laid on white, to bytes of [height, width, 1 or 3]."""
    height, width, channels = shape
    colour = np.asarray(on_white(picture).resize((width, height), Image.Resampling.BICUBIC))
    return colour if channels == 3 else to_grey(colour)


def to_grey(colour: Array) -> Array:
    """[..., 3] to [..., 1], by the luma of ITU-R 601."""
    return np.asarray(np.rint(colour @ [[0.299], [0.587], [0.114]]), np.uint8)


def as_picture(pixels: Array) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)
