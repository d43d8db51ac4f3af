"""Turn predict's files into the images that the network classifies."""

import argparse
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.data.network_form import in_network_form
from capsnet_support.messages import CapsNetError, note
from capsnet_support.pictures.decode import WORKING_SIDE, Picture, as_picture, read_pages
from capsnet_support.pictures.fit_to_network import Form
from capsnet_support.run import Run
from capsnet_tools.importers.csv_rows import holds_table
from capsnet_tools.importers.picture_files import (
    files_in,
    is_named_pdf,
    is_picture,
    note_passed_over,
)
from capsnet_tools.importers.picture_headers import page_sizes
from capsnet_tools.importers.pixel_tables import read_table
from capsnet_tools.prediction.pdf import is_pdf, pdf_pages

PAGE_SIDE = 2000  # pixels; it keeps small writing legible on an A4 page


@dataclass
class Input:
    """A picture, a page of a file, or a row of a table. A blank one has no image and no picture."""

    path: Path
    stem: str  # for the files that are saved of it
    image: Array | None = None  # in the network's form
    picture: Picture | None = None  # in its place, if its numbers are yet to be found
    id: str | int | None = None  # of a table's row
    page: int | None = None  # from 1, in a file that has several


def prepared_image(picture: Picture, form: Form, run: Run) -> Array | None:
    pixels = form.of(picture.image)
    if pixels is None or (pixels == pixels[0, 0]).all():
        return None
    return in_network_form(pixels[None], run)[0] if run.preparation == "resize" else pixels


def picture_inputs(path: Path, form: Form, run: Run, as_pages: bool) -> Iterator[Input]:
    side = PAGE_SIDE if as_pages else WORKING_SIDE
    if is_pdf(path):
        pages = pdf_pages(path, side)
    else:
        has_pages = len(page_sizes(path)) > 1
        pages = ((picture, has_pages) for picture in read_pages(path, form.pixel_range, side))
    for number, (picture, has_pages) in enumerate(pages, 1):
        found = Input(path, path.stem, page=number if has_pages else None)
        if as_pages:
            yield replace(found, picture=picture)
        else:
            yield replace(found, image=prepared_image(picture, form, run))


def table_inputs(path: Path, form: Form, run: Run, options: argparse.Namespace) -> Iterator[Input]:
    table = read_table(path, options.label_column, options.transpose)
    fits = table.pixels.shape[1:] == form.shape
    for number, pixels in enumerate(table.pixels):
        prepared = pixels if fits else form.of(as_picture(pixels))
        image = np.zeros(form.shape, np.uint8) if prepared is None else prepared
        if options.preparation in (None, run.preparation):
            image = in_network_form(image[None], run)[0]
        row_id = table.ids[number] if table.ids else number + 1
        yield Input(path, f"{path.stem}-{number + 1}", image, id=row_id)


def files_to_read(paths: list[Path]) -> Iterator[Path]:
    for given in paths:
        if not given.is_dir():
            yield given
            continue
        others = []
        for path in files_in(given):
            if is_picture(path.name) or is_named_pdf(path):
                yield path
            else:
                others.append(path)
        note_passed_over(others, "as hidden or not named as pictures")


def read_inputs(
    options: argparse.Namespace, form: Form, run: Run, as_pages: bool, failures: list[Path]
) -> Iterator[Input]:
    """A file that cannot be read is named, and added to `failures`."""
    for path in files_to_read(options.paths):
        try:
            if holds_table(path):
                yield from table_inputs(path, form, run, options)
            else:
                yield from picture_inputs(path, form, run, as_pages)
        except (CapsNetError, OSError) as error:
            note(str(error))
            failures.append(path)
