"""Read whatever prepare is given: pictures, tables, arrays, or a folder or zip of them."""

import contextlib
import functools
import os
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from capsnet_support.arrays import MIN_IMAGE_SIDE, Array
from capsnet_support.data.dataset import image_hashes
from capsnet_support.data.formats import check_data_size, read_npz
from capsnet_support.data.labels import checked_classes
from capsnet_support.data.loading import checked_pixels, names_by_image, stated_pixel_range
from capsnet_support.data.published import PublishedSet, set_in_folder, set_of_file
from capsnet_support.extras import with_progress
from capsnet_support.messages import CapsNetError, note
from capsnet_support.pictures.decode import as_picture
from capsnet_support.pictures.fit_to_network import Form
from capsnet_support.pictures.kinds import DARK, sample_of, shades
from capsnet_tools.files import shown_as
from capsnet_tools.importers.csv_rows import holds_table, is_wide, zipped_table
from capsnet_tools.importers.file_kinds import foreign_files, foreign_kind, is_zip_of_files
from capsnet_tools.importers.label_tables import read_label_table, split_of_table
from capsnet_tools.importers.labelled import Labelled, concatenated
from capsnet_tools.importers.look_alikes import thumbnails_of
from capsnet_tools.importers.options import ReadOptions
from capsnet_tools.importers.picture_files import (
    files_in,
    is_picture,
    note_passed_over,
    pictures_in,
)
from capsnet_tools.importers.picture_index import PictureIndex
from capsnet_tools.importers.pictures import read_pictures
from capsnet_tools.importers.pixel_tables import read_table
from capsnet_tools.importers.split_names import split_named_in
from capsnet_tools.importers.tags import Tag

UNPACKED_LIMIT_GB = 50
UTF8_FLAG = 0x800


def member_name(member: zipfile.ZipInfo, archive: Path) -> str:
    name = member.filename
    if not member.flag_bits & UTF8_FLAG and name == member.orig_filename.replace(os.sep, "/"):
        try:  # macOS and Linux write names in UTF-8 without saying so
            name = name.encode("cp437").decode()
        except UnicodeError as error:
            raise CapsNetError(
                f"{archive} has names in a Windows code page, and does not say in which; "
                "unpack it first, and name the folder"
            ) from error
    return name.replace("\\", "/")  # as PowerShell writes them


@contextlib.contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """Yield a zip as a folder. Messages name its files as lying in the zip."""
    with tempfile.TemporaryDirectory() as scratch, shown_as(scratch, str(path)):
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(each.file_size for each in archive.infolist()) > UNPACKED_LIMIT_GB * 1e9:
                    raise CapsNetError(f"{path} unpacks past the limit of {UNPACKED_LIMIT_GB} GB")
                for member in with_progress(archive.infolist(), "files"):
                    member.filename = member_name(member, path)
                    try:
                        archive.extract(member, scratch)
                    except OSError as error:  # such as a full disk
                        cause = f"into {tempfile.gettempdir()} ({error.strerror or error})"
                        raise CapsNetError(f"cannot unpack {path} {cause}") from error
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise CapsNetError(f"cannot unpack {path} ({error})") from error
        yield Path(scratch)


def reshaped(pixels: Array, source: Path, options: ReadOptions) -> Array:
    """Images that came as numbers keep their form, unless a flag asks for another."""
    form = options.like or (options.sides and Form((*options.sides, pixels.shape[3])))
    if not form or fits(form, pixels):
        return pixels
    Form((*form.shape[:2], pixels.shape[3]))  # which refuses odd channels
    check_data_size(source, len(pixels) * int(np.prod(form.shape)))
    result = np.zeros((len(pixels), *form.shape), np.uint8)
    for row, image in enumerate(with_progress(pixels, "images")):
        if (prepared := form.of(as_picture(image))) is not None:
            result[row] = prepared
    return result


def from_pixels(
    pixels: Array, labels: list[str], splits: list[str], files: list[str], tags: list[list[Tag]]
) -> Labelled:
    hashes = image_hashes(pixels).tolist()
    return Labelled(pixels, thumbnails_of(pixels), labels, splits, files, hashes, tags)


def read_labelled_table(path: Path, options: ReadOptions, split: str = "train") -> Labelled | None:
    """None if a table for testing or validating has no labels."""
    options.refuse_pattern(path)
    table = read_table(
        path, options.label_column, options.transpose, split == "train", options.group_column
    )
    if table.labels is None or not all(table.labels):
        note(f"Note: {path} is left out, as it lacks labels; predict classifies it")
        return None
    splits = table.splits or [split] * len(table.labels)
    files = [f"{path.name}, line {line}" for line in table.lines]
    data = from_pixels(table.pixels, table.labels, splits, files, table.tags)
    return replace(data, pixels=reshaped(table.pixels, path, options))


def read_tables(folder: Path, tables: list[Path], options: ReadOptions) -> Labelled:
    """A folder's one table, or one for each split."""

    def split(path: Path) -> str:
        of_folder = path.parent != folder and split_named_in(path.parent.name)
        return split_named_in(path.name) or of_folder or ""

    # Downloads often hold a table twice, once packed or in a folder of its own name.
    by_name = {
        (re.sub(r"(\.[a-zA-Z]+)+$", "", path.name), split(path)): path for path in tables[::-1]
    }
    note_passed_over([t for t in tables if t not in by_name.values()], "as a namesake")
    tables = sorted(by_name.values(), key=lambda path: split(path) != "train")
    splits = [split(path) for path in tables] if len(tables) > 1 else ["train"]
    if "train" not in splits or any(splits.count(each) > 1 for each in splits if each):
        names = ", ".join(path.name for path in tables)
        raise CapsNetError(f"{folder} holds {names}; name the one to train on, and give --test")
    note_passed_over(
        [path for path, each in zip(tables, splits, strict=True) if not each],
        "as not named train, val or test",
    )
    found = (read_labelled_table(t, options, p) for t, p in zip(tables, splits, strict=True) if p)
    return concatenated([each for each in found if each])


def fits(form: Form, pixels: Array) -> bool:
    """Whether a table's images can be taken as they are."""
    is_on_paper = form.as_mnist and (shades(sample_of(pixels)) > DARK).any()
    return pixels.shape[1:] == form.shape and not is_on_paper


def from_arrays(found: PublishedSet, source: Path, options: ReadOptions) -> Labelled:
    options.refuse_to_replace(found.archives)
    options.refuse_pattern(source)
    arrays = found.read()
    classes, pixel_range = checked_classes(arrays, None), stated_pixel_range(arrays)
    splits = []
    for split, pixels in checked_pixels(arrays, None).items():
        if pixels.shape[3] >= MIN_IMAGE_SIDE:
            raise CapsNetError(
                f"{source} holds volumes, or {pixels.shape[3]} channels; save slices"
            )
        pixels = pixels if pixels.dtype == np.uint8 else np.rint(pixels).astype(np.uint8)
        pixels = pixels.swapaxes(1, 2) if options.transpose else pixels
        labels = [classes.names[label] for label in classes.labels[split]]
        files, groups = (
            names_by_image(arrays, kind, split).tolist() for kind in ("files", "groups")
        )
        tags = [[Tag(f"the groups of {source}", group)] if group else [] for group in groups]
        data = from_pixels(pixels, labels, [split] * len(labels), files, tags)
        splits.append(replace(data, pixels=reshaped(pixels, source, options)))
    was_cropped = np.any(arrays.get("cropped")) and not options.sides
    is_cropped = options.like.preparation == "crop" if options.like else bool(was_cropped)
    data = concatenated(splits)
    return replace(data, class_names=classes.names, pixel_range=pixel_range, is_cropped=is_cropped)


def is_pixel_table(path: Path) -> bool:
    if path.suffix.lower() == ".txt":
        with contextlib.suppress(CapsNetError):  # a README in another encoding, say
            return is_wide(path)
        return False
    return holds_table(path) and is_wide(path)


def read_folder(folder: Path, options: ReadOptions) -> Labelled:
    files = [path for path in files_in(folder) if path.is_file()]
    paths = [path for path in files if is_picture(path.name)]
    if not any(path.parent != folder for path in paths) or len(paths) < 6:  # too few for classes
        if found := set_in_folder(folder):
            note_passed_over(paths, "as the arrays beside them are read")
            return from_arrays(found, folder, options)
        if tables := [path for path in files if is_pixel_table(path)]:
            note_passed_over(paths, "as the tables beside them are read")
            return read_tables(folder, tables, options)
    if paths:
        return read_pictures(folder, options)
    if kind := foreign_files(folder):
        raise CapsNetError(f"{folder} holds {kind}")
    for path in files:
        if path.suffix.lower() != ".txt" and holds_table(path):
            return read_labelled(path, options)  # which says what is amiss with it
    raise CapsNetError(f"{folder} holds no folders of pictures, no table of pixels and no arrays")


def read_labelled(source: Path, options: ReadOptions) -> Labelled:
    if source.is_dir():
        return read_folder(source, options)
    if found := set_of_file(source):
        return from_arrays(found, source, options)
    if source.suffix.lower() == ".jsonl":
        return read_pictures(source, options)
    if kind := foreign_kind(source):
        raise CapsNetError(f"{source} is {kind}")
    if source.suffix.lower() == ".npz":
        found = PublishedSet([source], functools.partial(read_npz, source))
        return from_arrays(found, source, options)
    if source.suffix.lower() == ".zip" or is_zip_of_files(source):
        if not zipped_table(source):
            with unpacked(source) as folder:
                return read_folder(folder, options)
    elif not is_wide(source):
        index = PictureIndex(list(pictures_in(source.parent)), source.parent)
        if index.example and read_label_table(source, index, split_of_table(source)):
            return read_pictures(source, options)
    data = read_labelled_table(source, options)
    assert data is not None  # a table to train on needs labels
    return data
