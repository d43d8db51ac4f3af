"""Turn a folder a class, or a CSV of pixels, into the .npz that train reads."""

import argparse
import io
import re
import unicodedata
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from capsnet_support.basics import Array, CapsNetError
from capsnet_support.console import at_least
from capsnet_support.data import stratified_share
from capsnet_support.files import write_atomically
from capsnet_support.readers import check_data_size
from capsnet_support.sizes import MIN_IMAGE_SIDE
from capsnet_tools import extras
from capsnet_tools.pixel_table import read_pixel_table

DEFAULT_SIDE = 32
LARGEST_SIDE = 256
PARTS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validation"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


@dataclass
class Labelled:
    pixels: Array  # bytes of [images, height, width, channels]
    classes: list[str]  # for each image
    parts: list[str]  # for each image: train, val or test


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, help="a folder of class folders, or a CSV")
    add("--output", type=Path, required=True, help="the .npz to write")
    add("--size", type=size, help=f"SIDE or WIDTHxHEIGHT ({DEFAULT_SIDE}, or a smaller own size)")
    add("--grey", action="store_true", help="drop the colour")
    add("--test-share", type=share, default=0.2, help="if the source has no test folder (0.2)")
    add("--seed", type=at_least(0), default=42, help="of the split (42)")


def size(text: str) -> tuple[int, int]:
    width, _, height = text.lower().replace("×", "x").partition("x")
    sides = int(height or width), int(width)
    if not all(MIN_IMAGE_SIDE <= side <= LARGEST_SIDE for side in sides):
        raise argparse.ArgumentTypeError(f"a side is {MIN_IMAGE_SIDE} to {LARGEST_SIDE}")
    return sides


def share(text: str) -> float:
    if not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError("must lie between 0 and 1")
    return float(text)


def list_pictures(source: Path) -> list[tuple[Path, str, str]]:
    """Return each picture with its class and its part."""
    from capsnet_tools import pictures

    def folders_in(parent: Path) -> list[Path]:
        if loose := [p for p in parent.iterdir() if pictures.is_picture(p.name) and p.is_file()]:
            raise CapsNetError(f"{min(loose)} is in no class's folder; move it into one, or away")
        return sorted(p for p in parent.iterdir() if p.is_dir() and not pictures.is_litter(p.name))

    tops = folders_in(source)
    parts = {top: PARTS[top.name.lower()] for top in tops if top.name.lower() in PARTS}
    # A class may well be called train, but then it holds pictures and no folders of them.
    if not any(picture.parent != top for top in parts for picture in pictures.pictures_in(top)):
        parts = {source: "train"}
    elif "train" not in parts.values() or len(parts) < len(tops):
        found = ", ".join(top.name for top in tops)
        raise CapsNetError(f"{source} holds {found}; expected train, and perhaps val and test")
    listed = []
    for top, part in parts.items():
        for folder in folders_in(top):
            paths = list(pictures.pictures_in(folder))
            if not paths and part == "train":
                raise CapsNetError(f"the class folder {folder} holds no pictures")
            # macOS stores an accent apart from its letter.
            listed += [(path, unicodedata.normalize("NFC", folder.name), part) for path in paths]
    if not listed:
        raise CapsNetError(f"{source} holds no folders of pictures")
    return listed


def read_folders(source: Path, sides: tuple[int, int] | None) -> Labelled:
    from capsnet_tools import pictures

    paths, classes, parts = map(list, zip(*list_pictures(source), strict=True))
    if sides is None:
        width, height = own = pictures.read_picture(paths[0]).size
        fits = all(MIN_IMAGE_SIDE <= side <= DEFAULT_SIDE for side in own)
        shared = fits and all(pictures.read_picture(path).size == own for path in paths)
        sides = (height, width) if shared else (DEFAULT_SIDE, DEFAULT_SIDE)
    check_data_size(source, len(paths) * sides[0] * sides[1] * 3)
    pixels = [pictures.resize(pictures.read_picture(path), (*sides, 3)) for path in paths]
    return Labelled(np.array(pixels), classes, parts)


def read_table(source: Path, sides: tuple[int, int] | None) -> Labelled:
    from capsnet_tools import pictures

    pixels, classes = read_pixel_table(source)
    if sides:
        check_data_size(source, len(pixels) * sides[0] * sides[1])
        pixels = np.array([pictures.resize(pictures.as_picture(p), (*sides, 1)) for p in pixels])
    return Labelled(pixels, classes, ["train"] * len(classes))


def natural_order(name: str) -> list[str]:
    """Sort 2 before 10."""
    return [re.sub(r"\d+", lambda digits: digits[0].zfill(20), name), name]


def split(data: Labelled, test_share: float, seed: int) -> dict[str, Array]:
    names = sorted(set(data.classes), key=natural_order)
    if len(names) < 2:
        raise CapsNetError(f"every picture is of the class {names[0]}; training needs two or more")
    numbers = {name: number for number, name in enumerate(names)}
    labels, parts = np.array([numbers[name] for name in data.classes]), np.array(data.parts)
    to_hold_out = [(p, s) for p, s in (("test", test_share), ("val", 0.1)) if p not in data.parts]
    for name, count in zip(names, np.bincount(labels, parts == "train"), strict=True):
        if count <= len(to_hold_out):
            raise CapsNetError(
                f"the class {name} has {count:.0f} training pictures; "
                f"it needs {len(to_hold_out) + 1} or more"
            )
    for part, part_share in to_hold_out:
        rows = np.flatnonzero(parts == "train")
        parts[rows[stratified_share(labels[rows], part_share, seed % 2**32)]] = part
    arrays = {"class_names": np.array(names)}
    for part in ("train", "val", "test"):
        if part not in parts:
            raise CapsNetError(f"no pictures are left for {part}; lower --test-share")
        arrays |= {f"x_{part}": data.pixels[parts == part], f"y_{part}": labels[parts == part]}
    return arrays


def run(options: argparse.Namespace) -> None:
    extras.require("pictures")
    from capsnet_tools import pictures

    if options.output.suffix.lower() != ".npz":
        raise CapsNetError(f"--output must end in .npz, and {options.output} does not")
    read = read_folders if options.source.is_dir() else read_table
    data = read(options.source, options.size)
    if data.pixels.shape[-1] == 3 and (options.grey or not np.ptp(data.pixels, axis=-1).any()):
        data.pixels = np.array([pictures.to_grey(each) for each in data.pixels])
    arrays, content = split(data, options.test_share, options.seed), io.BytesIO()
    np.savez_compressed(content, allow_pickle=False, **arrays)
    options.output.parent.mkdir(parents=True, exist_ok=True)
    write_atomically(options.output, content.getvalue())
    _, height, width, channels = data.pixels.shape
    counts = ", ".join(f"{len(arrays[f'y_{part}'])} {part}" for part in ("train", "val", "test"))
    print(f"{options.output}: {counts}; {width}×{height} {'grey' if channels == 1 else 'colour'}")
    print(f"Classes: {arrays['class_names'].tolist()}")
