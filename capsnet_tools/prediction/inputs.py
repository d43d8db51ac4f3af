"""Turn predict's files into the images that the network classifies."""

import argparse
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from capsnet_support.arrays import Array
from capsnet_support.checkpoint.record import Run
from capsnet_support.data.network_form import in_network_form
from capsnet_support.errors import CapsNetError
from capsnet_support.files import numbered_names
from capsnet_support.messages import note, printable
from capsnet_support.pictures.decode import Picture, as_picture, page_sizes, read_pages
from capsnet_support.pictures.fit_to_network import Form, opaque, resize
from capsnet_support.pictures.handwriting.mnist_form import read_page
from capsnet_tools.importers.csv_rows import holds_table
from capsnet_tools.importers.picture_files import files_in, is_picture, note_passed_over
from capsnet_tools.importers.pixel_tables import read_table


@dataclass
class Input:
    """A picture, a page of a TIFF, or a row of a table."""

    path: Path
    images: list[Array]  # none if it is blank, and with --digits one for each digit
    places: list[dict[str, Any]] | None = None  # with --digits: each one's row and box
    id: str | int | None = None  # of a table's row
    page: int | None = None  # from 1, in a file that has several
    is_several: bool = False  # several marks were read as one
    picture: Picture | None = None  # kept only to draw the boxes on


class PngFolder:
    """Saves under names that overwrite neither a namesake nor the user's own picture."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.untried: dict[str, Iterator[str]] = {}

    def save(self, picture: Image.Image, stem: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        names = self.untried.setdefault(stem, numbered_names(stem, ".png"))
        picture.save(next(path for name in names if not (path := self.folder / name).exists()))


def picture_input(path: Path, picture: Picture, form: Form, run: Run, every_digit: bool) -> Input:
    if not form.as_mnist:
        pixels = resize(picture.image, form.shape)
        if run.preparation == "resize":
            pixels = in_network_form(pixels[None], run)[0]
        return Input(path, [] if (pixels == pixels[0, 0]).all() else [pixels])
    page = read_page(picture.image)
    if every_digit:
        marks = [(number, mark) for number, row in enumerate(page.rows(), 1) for mark in row]
        scale = picture.full_size[0] / picture.image.width  # boxes are in the file's own pixels
        places = [
            {"row": number, "box": [round(scale * x) for x in (m.left, m.top, m.right, m.bottom)]}
            for number, m in marks
        ]
        return Input(path, [page.digit(mark) for _, mark in marks], places, picture=picture)
    whole, count = page.whole(), len(page.marks)
    if count > 1:
        note(printable(f"Note: {path} has {count} marks, read as one; --digits reads each"))
    return Input(path, [] if whole is None else [whole], is_several=count > 1)


def picture_inputs(path: Path, form: Form, run: Run, every_digit: bool) -> Iterator[Input]:
    has_pages = len(page_sizes(path)) > 1
    for number, picture in enumerate(read_pages(path, form.pixel_range), 1):
        found = picture_input(path, picture, form, run, every_digit)
        yield replace(found, page=number if has_pages else None)


def table_inputs(path: Path, form: Form, run: Run, options: argparse.Namespace) -> Iterator[Input]:
    table = read_table(path, options.label_column, options.transpose)
    fits = table.pixels.shape[1:] == form.shape
    for number, pixels in enumerate(table.pixels):
        prepared = pixels if fits else form.of(as_picture(pixels))
        image = np.zeros(form.shape, np.uint8) if prepared is None else prepared
        if options.preparation in (None, run.preparation):
            image = in_network_form(image[None], run)[0]
        yield Input(path, [image], id=table.ids[number] if table.ids else number + 1)


def files_to_read(paths: list[Path]) -> Iterator[Path]:
    for given in paths:
        if not given.is_dir():
            yield given
            continue
        others = []
        for path in files_in(given):
            if is_picture(path.name):
                yield path
            else:
                others.append(path)
        note_passed_over(others, "as hidden or not named as pictures")


def read_inputs(options: argparse.Namespace, run: Run, failures: list[Path]) -> Iterator[Input]:
    """A file that cannot be read is named, and added to `failures`."""
    form = Form.of_run(run, options.preparation)
    if options.digits and not form.as_mnist:
        raise CapsNetError("--digits needs a network of digits in MNIST's form")

    def read() -> Iterator[Input]:
        for path in files_to_read(options.paths):
            try:
                if holds_table(path):
                    yield from table_inputs(path, form, run, options)
                else:
                    yield from picture_inputs(path, form, run, options.digits)
            except (CapsNetError, OSError) as error:
                note(printable(error))
                failures.append(path)

    def saved(found: Input) -> Input:
        stem = found.path.stem + ("" if found.id is None else f"-{next(table_rows_seen)}")
        for pixels in found.images:
            folder.save(as_picture(pixels), stem)
        return found

    folder, table_rows_seen = PngFolder(options.save_inputs), itertools.count(1)
    return map(saved, read()) if options.save_inputs else read()


def with_boxes(picture: Picture, digits: list[dict[str, Any]]) -> Image.Image:
    """A copy with each digit's box and label drawn on it, the doubtful ones in red."""
    copy = opaque(picture.image)
    draw = ImageDraw.Draw(copy)
    for digit in digits:
        left, top, right, bottom = (x * copy.width / picture.full_size[0] for x in digit["box"])
        colour, size = "red" if digit["doubtful"] else "green", max(10, (bottom - top) / 3)
        draw.rectangle((left - 2, top - 2, right + 1, bottom + 1), outline=colour, width=2)
        label = printable(digit["label"]) + "?" * digit["doubtful"]
        draw.text((left, max(0, top - size - 4)), label, colour, font_size=size)
    return copy
