"""Turn pictures, tables or arrays into the .npz that train reads."""

import argparse
import textwrap
from pathlib import Path

import numpy as np

from capsnet_support.basics import Array, CapsNetError
from capsnet_support.checkpoints import find_checkpoint
from capsnet_support.classes import natural_order as natural_order
from capsnet_support.console import at_least
from capsnet_support.files import replacing
from capsnet_support.keys import PART_WORDS, part_of
from capsnet_support.messages import command, note, printable
from capsnet_support.sizes import MIN_IMAGE_SIDE
from capsnet_tools import extras
from capsnet_tools.labelled import DEFAULT_SIDE, Labelled, concatenated, split
from capsnet_tools.tables import holds_table

LARGEST_SIDE = 256
PARTS = PART_WORDS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, help="a folder, a zip, a CSV of pixels or of labels, or arrays")
    add("--output", type=Path, required=True, help="the .npz to write")
    add("--size", type=size, help=f"SIDE or WIDTHxHEIGHT ({DEFAULT_SIDE}, or a smaller own size)")
    add("--grey", action="store_true", help="drop the colour")
    add("--like", metavar="CHECKPOINT", help="take its size, channels, preparation and classes")
    add("--test", type=Path, metavar="SOURCE", help="a second source, to test on")
    add("--test-share", type=share, default=0.2, help="if the source has no test part (0.2)")
    add("--seed", type=at_least(0), default=42, help="of the split (42)")
    add("--label-column", metavar="COLUMN", help="its heading, first, last, or its number from 1")
    add("--transpose", action="store_true", help="swap rows and columns, as EMNIST's tables need")
    add("--skip-unreadable", action="store_true", help="name such pictures, and go on without them")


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
    from capsnet_tools import folders

    return folders.list_folder(source).pictures


def read_folders(source: Path, sides: tuple[int, int] | None) -> Labelled:
    from capsnet_tools import sources

    return sources.read_source(source, sources.Wishes(sides))


read_table = read_folders  # one reader tells the sources apart


def read_all(options: argparse.Namespace) -> Labelled:
    from capsnet_tools import sources
    from capsnet_tools.preparation import Form

    like = find_checkpoint(options.like)[0] if options.like else None
    form = Form(like.image_shape, like.preparation == "mnist") if like else None
    flags = options.label_column, options.transpose, options.skip_unreadable
    data = sources.read_source(options.source, sources.Wishes(options.size, form, *flags))
    if options.test:
        if "test" in data.parts:
            raise CapsNetError(f"{options.source} has a test part already; leave out --test")
        _, height, width, channels = data.pixels.shape
        wishes = sources.Wishes(None, form or Form((height, width, channels)), *flags)
        test = sources.read_source(options.test, wishes)
        test.parts = ["test"] * len(test.parts)
        data = concatenated([data, test])
    elif options.source.is_file() and part_of(options.source.name) == "train":
        for path in options.source.parent.iterdir() if "test" not in data.parts else []:
            if part_of(path.name) == "test" and holds_table(path):
                note(printable(f"Note: if {path} has labels, --test takes it to test on"))
    if like and (others := sorted(set(data.classes) - set(like.class_names), key=natural_order)):
        note(printable(f"Note: {options.like} has no class {others[0]}, so the classes are new"))
    elif like:
        data.class_names = like.class_names
    return data


def drop_colour(data: Labelled, always: bool) -> None:
    from capsnet_tools import pictures

    if data.pixels.shape[-1] != 3:
        return
    if always or not any((image != image[..., :1]).any() for image in data.pixels):
        grey = np.empty((*data.pixels.shape[:3], 1), np.uint8)
        for row, image in enumerate(data.pixels):
            grey[row] = pictures.to_grey(image)
        data.pixels = grey


def summary(arrays: dict[str, Array], options: argparse.Namespace) -> str:
    names, parts = arrays["class_names"].tolist(), ("train", "val", "test")
    _, height, width, channels = arrays["x_train"].shape
    colours = {1: "grey", 3: "colour"}.get(channels, f"in {channels} channels")
    sizes = ", ".join(f"{len(arrays[f'y_{part}'])} {part}" for part in parts)
    counts = sum(np.bincount(arrays[f"y_{part}"], minlength=len(names)) for part in parts)
    each = "  ".join(f"{name}={count}" for name, count in zip(names, np.array(counts), strict=True))
    start = ["--init-from", options.like] if options.like else ["--preset", "deep"]
    folder = Path("checkpoints", options.output.stem)
    lines = [
        f"{options.output}: {sizes}; {width}×{height} {colours}",
        f"Classes: {names}",
        *textwrap.wrap(printable(f"Pictures: {each}"), 100, break_on_hyphens=False),
        "Next: " + command("train", *start, "--data", options.output, "--checkpoint", folder),
    ]
    return "\n".join(map(printable, lines))


def run(options: argparse.Namespace) -> None:
    extras.require("pictures")
    if options.output.suffix.lower() != ".npz":
        raise CapsNetError(f"--output must end in .npz, and {options.output} does not")
    if options.like and (options.size or options.grey):
        raise CapsNetError("--like sets the size and the colour; leave out --size and --grey")
    if options.output.resolve() in [
        each.resolve() for each in (options.source, options.test) if each
    ]:
        raise CapsNetError(f"{options.output} is being read; choose another --output")
    data = read_all(options)
    if not options.like:
        drop_colour(data, always=options.grey)
    arrays = split(data, options.test_share, options.seed)
    del data  # as large as the arrays
    options.output.parent.mkdir(parents=True, exist_ok=True)
    with replacing(options.output) as partial, partial.open("wb") as file:
        np.savez_compressed(file, **arrays)  # type: ignore[arg-type]
    print(summary(arrays, options))
