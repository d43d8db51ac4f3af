"""Read whatever prepare is given: pictures, tables, arrays, or a folder or zip of them."""

import contextlib
import re
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from capsnet_support.basics import Array, CapsNetError
from capsnet_support.data import checked_splits
from capsnet_support.file_kinds import foreign_kind, is_zip_of_files
from capsnet_support.keys import part_of
from capsnet_support.messages import note, printable, shown_as
from capsnet_support.published import foreign_files, read_published, read_set_of
from capsnet_support.readers import check_data_size, read_npz
from capsnet_support.sizes import MIN_IMAGE_SIDE
from capsnet_tools import pictures
from capsnet_tools.extras import with_progress
from capsnet_tools.folders import list_folder
from capsnet_tools.label_files import PictureIndex, names_pictures
from capsnet_tools.labelled import DEFAULT_SIDE, Labelled, concatenated
from capsnet_tools.pixel_table import read_table
from capsnet_tools.preparation import Form
from capsnet_tools.tables import holds_table, is_wide, zipped_table

UNPACKED_LIMIT_GB = 50


@dataclass(frozen=True)
class Wishes:
    """What the flags ask for."""

    sides: tuple[int, int] | None = None
    like: Form | None = None
    label_column: str | None = None
    transpose: bool = False
    skip_unreadable: bool = False


@contextlib.contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """Yield a zip as a folder. Messages name its files as lying in the zip."""
    with tempfile.TemporaryDirectory() as scratch, shown_as(scratch, str(path)):
        try:
            with zipfile.ZipFile(path) as archive:
                if sum(each.file_size for each in archive.infolist()) > UNPACKED_LIMIT_GB * 1e9:
                    raise CapsNetError(f"{path} unpacks past the limit of {UNPACKED_LIMIT_GB} GB")
                for member in with_progress(archive.infolist(), "files"):
                    # macOS and Linux write names in UTF-8 without saying so.
                    with contextlib.suppress(UnicodeError):
                        member.filename = member.filename.encode("cp437").decode()
                    member.filename = member.filename.replace("\\", "/")  # as PowerShell does
                    archive.extract(member, scratch)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise CapsNetError(f"cannot unpack {path} ({error})") from error
        yield Path(scratch)


def own_sides(paths: list[Path]) -> tuple[int, int]:
    """The pictures' own size if they share a small one, and otherwise the default."""
    sizes = set()
    for path in paths:
        with contextlib.suppress(CapsNetError):  # it is reported when the pictures are read
            width, height = size = pictures.read_picture(path).size
            sizes.add((height, width))
            if len(sizes) > 1 or not MIN_IMAGE_SIDE <= min(size) <= max(size) <= DEFAULT_SIDE:
                break
            if size == (DEFAULT_SIDE, DEFAULT_SIDE):
                break
    else:
        if sizes:
            return sizes.pop()
    return DEFAULT_SIDE, DEFAULT_SIDE


def read_pictures(source: Path, wishes: Wishes) -> Labelled:
    listing = list_folder(source, wishes.label_column)
    paths = [path for path, _, _ in listing.pictures]
    form = wishes.like or Form((*(wishes.sides or own_sides(paths)), 3))
    check_data_size(source, len(paths) * int(np.prod(form.shape)))
    data = Labelled(np.empty((len(paths), *form.shape), np.uint8), [], [])
    faults = listing.missing
    for path, name, part in with_progress(listing.pictures, "pictures"):
        try:
            pixels = form.of(pictures.read_picture(path))
            if pixels is None:
                raise CapsNetError(f"{path} shows no digit")
        except CapsNetError as error:
            faults.append(str(error))
            continue
        data.pixels[len(data.classes)] = pixels
        data.classes.append(name)
        data.parts.append(part)
    if faults and not (wishes.skip_unreadable and data.classes):
        raise CapsNetError(
            f"{len(faults)} of the pictures cannot be used, and --skip-unreadable leaves them out: "
            + "; ".join(faults)
        )
    for fault in faults:
        note(printable(f"Skipped: {fault}"))
    data.pixels = data.pixels[: len(data.classes)]
    return data


def reshaped(pixels: Array, source: Path, wishes: Wishes) -> Array:
    """Images that came as numbers keep their form, unless a flag asks for another."""
    form = wishes.like or (wishes.sides and Form((*wishes.sides, pixels.shape[3])))
    if not form or form.fits(pixels):
        return pixels
    Form((*form.shape[:2], pixels.shape[3]))  # which refuses odd channels
    check_data_size(source, len(pixels) * int(np.prod(form.shape)))
    result = np.zeros((len(pixels), *form.shape), np.uint8)
    for row, image in enumerate(with_progress(pixels, "images")):
        if (prepared := form.of(pictures.as_picture(image))) is not None:
            result[row] = prepared
    return result


def read_labelled_table(path: Path, wishes: Wishes, part: str = "train") -> Labelled | None:
    """None if a table for testing or validating has no labels."""
    table = read_table(path, wishes.label_column, wishes.transpose, needs_labels=part == "train")
    if table.labels is None or not all(table.labels):
        note(printable(f"Note: {path} is left out, as it lacks labels; predict classifies it"))
        return None
    return Labelled(reshaped(table.pixels, path, wishes), table.labels, [part] * len(table.labels))


def read_tables(folder: Path, tables: list[Path], wishes: Wishes) -> Labelled:
    """A folder's one table, or one for each part."""

    def part(path: Path) -> str:
        return part_of(path.name) or (path.parent != folder and part_of(path.parent.name)) or ""

    # Downloads often hold a table twice, once packed or in a folder of its own name.
    by_name = {
        (re.sub(r"(\.[a-zA-Z]+)+$", "", path.name), part(path)): path for path in tables[::-1]
    }
    pictures.note_passed_over([t for t in tables if t not in by_name.values()], "as a namesake")
    tables = sorted(by_name.values(), key=lambda path: part(path) != "train")
    parts = [part(path) for path in tables] if len(tables) > 1 else ["train"]
    if "train" not in parts or any(parts.count(each) > 1 for each in parts if each):
        names = ", ".join(path.name for path in tables)
        raise CapsNetError(f"{folder} holds {names}; name the one to train on, and give --test")
    pictures.note_passed_over(
        [path for path, each in zip(tables, parts, strict=True) if not each],
        "as not named train, val or test",
    )
    found = (read_labelled_table(t, wishes, p) for t, p in zip(tables, parts, strict=True) if p)
    return concatenated([each for each in found if each])


def from_arrays(arrays: dict[str, Array], source: Path, wishes: Wishes) -> Labelled:
    splits, names = checked_splits(arrays)
    found = []
    for part, split in splits.items():
        pixels = split.pixels if split.pixels.dtype == np.uint8 else np.rint(split.pixels)
        pixels = pixels.astype(np.uint8, copy=False)
        pixels = reshaped(pixels.swapaxes(1, 2) if wishes.transpose else pixels, source, wishes)
        classes = [names[label] for label in split.labels]
        found.append(Labelled(pixels, classes, [part] * len(classes), names))
    return concatenated(found)


def is_pixel_table(path: Path) -> bool:
    if path.suffix.lower() == ".txt":
        with contextlib.suppress(CapsNetError):  # a README in another encoding, say
            return is_wide(path)
        return False
    return holds_table(path) and is_wide(path)


def read_folder(folder: Path, wishes: Wishes) -> Labelled:
    files = [path for path in pictures.files_in(folder) if path.is_file()]
    paths = [path for path in files if pictures.is_picture(path.name)]
    if not any(path.parent != folder for path in paths) or len(paths) < 6:  # too few for classes
        if arrays := read_published(folder, lambda image_shape, classes: None):
            pictures.note_passed_over(paths, "as the arrays beside them are read")
            return from_arrays(arrays, folder, wishes)
        if tables := [path for path in files if is_pixel_table(path)]:
            pictures.note_passed_over(paths, "as the tables beside them are read")
            return read_tables(folder, tables, wishes)
    if paths:
        return read_pictures(folder, wishes)
    if kind := foreign_files(folder):
        raise CapsNetError(f"{folder} holds {kind}")
    for path in files:
        if path.suffix.lower() != ".txt" and holds_table(path):
            return read_source(path, wishes)  # which says what is amiss with it
    raise CapsNetError(f"{folder} holds no folders of pictures, no table of pixels and no arrays")


def read_source(source: Path, wishes: Wishes) -> Labelled:
    if source.is_dir():
        return read_folder(source, wishes)
    if arrays := read_set_of(source):
        return from_arrays(arrays, source, wishes)
    if kind := foreign_kind(source):
        raise CapsNetError(f"{source} is {kind}")
    if source.suffix.lower() == ".npz":
        return from_arrays(read_npz(source, lambda image_shape, classes: None), source, wishes)
    if source.suffix.lower() == ".zip" or is_zip_of_files(source):
        if not zipped_table(source):
            with unpacked(source) as folder:
                return read_folder(folder, wishes)
    elif not is_wide(source):
        index = PictureIndex(list(pictures.pictures_in(source.parent)))
        if names_pictures(source, index):
            return read_pictures(source, wishes)
    data = read_labelled_table(source, wishes)
    assert data is not None  # a table to train on needs labels
    return data
