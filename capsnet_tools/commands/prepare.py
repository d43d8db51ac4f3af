"""Turn pictures, tables or arrays into the .npz that train reads."""

import argparse
import textwrap
from dataclasses import replace
from pathlib import Path

import numpy as np

from capsnet_support.arrays import MIN_IMAGE_SIDE, Array
from capsnet_support.checkpoint.read import find_checkpoint
from capsnet_support.cli import at_least
from capsnet_support.data.labels import class_numbers
from capsnet_support.data.names import SPLITS
from capsnet_support.extras import require
from capsnet_support.files import replacing
from capsnet_support.messages import CapsNetError, command, note, printable
from capsnet_support.pictures.kinds import PHOTOS, content_of
from capsnet_tools.importers.csv_rows import holds_table
from capsnet_tools.importers.labelled import Labelled, concatenated
from capsnet_tools.importers.patterns import pattern
from capsnet_tools.importers.split import as_arrays, class_names_of
from capsnet_tools.importers.split_names import split_named_in, with_eval_settled
from capsnet_tools.importers.tags import BY_PATTERN, NO_GROUPS

LARGEST_SIDE = 256


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("source", type=Path, help="a folder, a zip, a CSV of pixels or of labels, or arrays")
    add("--output", type=Path, required=True, help="the .npz to write")
    add("--overwrite", action="store_true", help="replace the output if it exists")
    add("--size", type=size, help="SIDE or WIDTHxHEIGHT (196 for photos, else 32 at most)")
    add("--grey", action="store_true", help="drop the colour")
    add("--like", metavar="CHECKPOINT", help="take its size, channels, preparation and classes")
    add("--test", type=Path, metavar="SOURCE", help="a second source, to test on")
    add("--test-share", type=fraction, default=0.2, help="if the source has no test split (0.2)")
    add("--seed", type=at_least(0), default=42, help="of the split (42)")
    add("--label-column", metavar="COLUMN", help="its heading, first, last, or its number from 1")
    add(
        "--group-column",
        metavar="COLUMN",
        help="rows that share its value share a split, or none (a patient or subject column)",
    )
    add(
        "--class-level", type=at_least(1), metavar="N", help="which level of folders is the classes"
    )
    add(
        "--pattern",
        type=pattern,
        metavar="REGEX",
        help="take the pictures whose paths match; its groups label, group and split name those",
    )
    switch = argparse.BooleanOptionalAction
    add("--transpose", action=switch, help="swap rows and columns (on for EMNIST's tables)")
    add("--skip-unreadable", action="store_true", help="name such pictures, and go on without them")


def size(text: str) -> tuple[int, int]:
    width, _, height = text.lower().replace("×", "x").partition("x")
    sides = int(height or width), int(width)
    if not all(MIN_IMAGE_SIDE <= side <= LARGEST_SIDE for side in sides):
        raise argparse.ArgumentTypeError(f"a side is {MIN_IMAGE_SIDE} to {LARGEST_SIDE}")
    return sides


def fraction(text: str) -> float:
    if not 0 < float(text) < 1:
        raise argparse.ArgumentTypeError("must lie between 0 and 1")
    return float(text)


def read_all(options: argparse.Namespace) -> Labelled:
    from capsnet_support.pictures.fit_to_network import Form
    from capsnet_tools.importers.options import ReadOptions
    from capsnet_tools.importers.sources import read_labelled

    like = find_checkpoint(options.like)[0] if options.like else None
    asked = ReadOptions(
        options.output,
        options.size,
        Form.of_run(like) if like else None,
        options.label_column,
        options.group_column,
        options.class_level,
        options.pattern,
        options.transpose,
        options.skip_unreadable,
    )
    asked.refuse_to_replace(each for each in (options.source, options.test) if each)
    if options.output.exists() and not options.overwrite:
        raise CapsNetError(f"{options.output} exists; choose another --output, or add --overwrite")
    data = read_labelled(options.source, asked)
    if options.test:
        if "test" in data.splits:
            raise CapsNetError(f"{options.source} has a test split already; leave out --test")
        _, height, width, channels = data.pixels.shape
        preparation = "crop" if data.is_cropped else "resize"
        form = asked.like or Form((height, width, channels), preparation, data.pixel_range)
        test = read_labelled(options.test, replace(asked, like=form))
        test.splits = ["test"] * len(test.splits)
        if options.test.is_dir():  # its files may have the same names as the source's
            test.files = [f"{options.test.resolve().name}/{name}" for name in test.files]
        data = concatenated([data, test])
    elif options.source.is_file() and split_named_in(options.source.name) == "train":
        for path in options.source.parent.iterdir() if "test" not in data.splits else []:
            if split_named_in(path.name) == "test" and holds_table(path):
                note(f"Note: if {path} has labels, --test takes it to test on")
    data.splits = with_eval_settled(data.splits)
    if like:
        is_new = class_numbers(data.classes, like.class_names) < 0
        if is_new.any():
            new = data.classes[is_new.argmax()]
            note(f"Note: {options.like} has no class {new}, so the classes are new")
        data.class_names = data.class_names if is_new.any() else like.class_names
    return data


def drop_colour(data: Labelled, always: bool) -> None:
    from capsnet_support.pictures.fit_to_network import to_grey

    if data.pixels.shape[-1] != 3:
        return
    if always or not any((image != image[..., :1]).any() for image in data.pixels):
        grey = np.empty((*data.pixels.shape[:3], 1), np.uint8)
        for row, image in enumerate(data.pixels):
            grey[row] = to_grey(image)
        data.pixels = grey


def groups_in_words(arrays: dict[str, Array], means: list[str]) -> list[str]:
    train, validation, test = (arrays[f"groups_{split}"] for split in SPLITS)
    sizes = np.bincount(np.concatenate([train, validation, test]))
    sizes = sizes[sizes > 1]
    if not len(sizes):
        return ["Groups of related pictures: none found"]
    lines = [
        f"Groups of related pictures: {len(sizes)}, with {sizes.sum()} pictures in all and "
        f"{sizes.max()} in the largest, found by {' and by '.join(means)}"
    ]
    if seen := np.isin(test, [*train, *validation]).sum():
        lines.append(f"Test pictures with a relative in another of the given splits: {seen}")
    return lines


def summary(arrays: dict[str, Array], means: list[str], options: argparse.Namespace) -> str:
    names = arrays["class_names"].tolist()
    _, height, width, channels = arrays["x_train"].shape
    colours = {1: "grey", 3: "colour"}.get(channels, f"in {channels} channels")
    sizes = ", ".join(f"{len(arrays[f'y_{split}'])} {split}" for split in SPLITS)
    counts = sum(np.bincount(arrays[f"y_{split}"], minlength=len(names)) for split in SPLITS)
    each = "  ".join(f"{name}={count}" for name, count in zip(names, np.array(counts), strict=True))
    start = ["--init-from", options.like] if options.like else []
    folder = Path("checkpoints", options.output.stem)
    lines = [
        f"{options.output}: {sizes}; {width}×{height} {colours}",
        f"Classes: {names}",
        *textwrap.wrap(printable(f"Pictures: {each}"), 100, break_on_hyphens=False),
        *groups_in_words(arrays, means),
        "Next: " + command("train", *start, "--data", options.output, "--checkpoint", folder),
    ]
    if "cropped" in arrays or content_of(arrays["x_train"]) == PHOTOS:
        lines.append("If a mirror image has the same class, add --flip")
    return "\n".join(map(printable, lines))


def run(options: argparse.Namespace) -> None:
    require("photos")
    from capsnet_tools.importers.clips import tag_clips
    from capsnet_tools.importers.relatives import related_groups, without_contradictions

    if options.output.suffix.lower() != ".npz":
        raise CapsNetError(f"--output must end in .npz, and {options.output} does not")
    if options.like and (options.size or options.grey):
        raise CapsNetError("--like sets the size and the colour; leave out --size and --grey")
    has_label = options.pattern and "label" in options.pattern.groupindex
    if has_label and (options.label_column or options.class_level):
        raise CapsNetError("--pattern gives the labels; leave out --label-column and --class-level")
    data = read_all(options)
    if not options.like:
        drop_colour(data, always=options.grey)
    if options.group_column == NO_GROUPS:
        data.tags = [[tag for tag in own if tag.source == BY_PATTERN] for own in data.tags]
    elif options.group_column and not any(tag.is_from_table for own in data.tags for tag in own):
        raise CapsNetError(f"no table of {options.source} fills a column {options.group_column}")
    data = without_contradictions(data)
    names = class_names_of(data)
    labels = class_numbers(data.classes, names)
    if options.group_column != NO_GROUPS:
        tag_clips(data, labels)
    groups, means = related_groups(data, labels)
    arrays = as_arrays(data, names, groups, options.test_share, options.seed)
    del data  # as large as the arrays
    options.output.parent.mkdir(parents=True, exist_ok=True)
    with replacing(options.output) as partial, partial.open("wb") as file:
        np.savez_compressed(file, **arrays)  # type: ignore[arg-type]
    print(summary(arrays, means, options))
