"""Turn predict's files into the images that the network is asked about."""

import argparse
import itertools
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from capsnet_support.basics import Array, CapsNetError
from capsnet_support.data import Split
from capsnet_support.file_kinds import foreign_kind
from capsnet_support.files import numbered_names
from capsnet_support.messages import note, printable
from capsnet_support.runs import Run, warn_of_polarity
from capsnet_tools.pixel_table import read_table
from capsnet_tools.tables import holds_table

if TYPE_CHECKING:
    from capsnet_tools.preparation import Form


@dataclass
class Question:
    """A picture, or a row of a table."""

    path: Path
    images: list[Array]  # none if it is blank, and with --digits one for each digit
    places: list[dict[str, Any]] | None = None  # with --digits: each one's row and box
    id: str | int | None = None  # of a table's row
    is_several: bool = False  # several marks were read as one


def free_name(folder: Path, stem: str) -> Path:
    """A name that overwrites neither a namesake's input nor the user's own picture."""
    folder.mkdir(parents=True, exist_ok=True)
    names = numbered_names(stem, ".png")
    return next(folder / name for name in names if not (folder / name).exists())


def about_picture(path: Path, form: "Form", every_digit: bool) -> Question:
    from capsnet_tools import digits, pictures

    picture, (width, _) = pictures.read_with_size(path)
    if not form.as_mnist:
        pixels = pictures.resize(picture, form.shape)
        return Question(path, [] if (pixels == pixels[0, 0]).all() else [pixels])
    page = digits.read_page(picture)
    if every_digit:
        marks = [(number, mark) for number, row in enumerate(page.rows(), 1) for mark in row]
        scale = width / picture.width  # boxes are in the pixels of the unreduced picture
        places = [
            {"row": number, "box": [round(scale * x) for x in (m.left, m.top, m.right, m.bottom)]}
            for number, m in marks
        ]
        return Question(path, [page.digit(mark) for _, mark in marks], places)
    whole, count = page.whole(), len(page.marks)
    if count > 1:
        note(printable(f"Note: {path} has {count} marks, read as one; --digits reads each"))
    return Question(path, [] if whole is None else [whole], is_several=count > 1)


def about_table(
    path: Path, form: "Form", options: argparse.Namespace, run: Run
) -> Iterator[Question]:
    from capsnet_tools import pictures

    table = read_table(path, options.label_column, options.transpose)
    if not form.as_mnist:
        warn_of_polarity(run, Split(table.pixels, np.zeros(len(table.pixels))))
    fits = form.fits(table.pixels)
    for number, pixels in enumerate(table.pixels):
        prepared = pixels if fits else form.of(pictures.as_picture(pixels))
        image = np.zeros(form.shape, np.uint8) if prepared is None else prepared
        yield Question(path, [image], id=table.ids[number] if table.ids else number + 1)


def files_to_read(paths: list[Path]) -> Iterator[Path]:
    from capsnet_tools import pictures

    for given in paths:
        if not given.is_dir():
            yield given
            continue
        others = []
        for path in pictures.files_in(given):
            if pictures.is_picture(path.name):
                yield path
            else:
                others.append(path)
        pictures.note_passed_over(others, "as hidden or not named as pictures")


def explained(error: Exception, path: Path) -> str:
    kind = foreign_kind(path) if "is none of" in str(error) else None
    return printable(f"{path} is {kind}" if kind and "one picture" not in kind else error)


def questions_in(options: argparse.Namespace, run: Run, failures: list[Path]) -> Iterator[Question]:
    """A file that cannot be read is named, and added to `failures`."""
    from capsnet_tools import pictures
    from capsnet_tools.preparation import Form

    form = Form(run.image_shape, (options.preparation or run.preparation) == "mnist")
    every_digit = getattr(options, "digits", False)
    if every_digit and not form.as_mnist:
        raise CapsNetError("--digits needs a network of digits in MNIST's form")

    def read() -> Iterator[Question]:
        for path in files_to_read(options.paths):
            try:
                if holds_table(path):
                    yield from about_table(path, form, options, run)
                else:
                    yield about_picture(path, form, every_digit)
            except (CapsNetError, OSError) as error:
                note(explained(error, path))
                failures.append(path)

    def saved(question: Question) -> Question:
        stem = question.path.stem + ("" if question.id is None else f"-{next(counter)}")
        for pixels in question.images if options.save_inputs else []:
            pictures.as_picture(pixels).save(free_name(options.save_inputs, stem))
        return question

    counter = itertools.count(1)
    return map(saved, read())


def save_boxes(path: Path, digits: list[dict[str, Any]], copy: Path) -> None:
    """Draw each digit's box and label on a copy of the picture, the doubtful ones in red."""
    from PIL import ImageDraw

    from capsnet_tools import pictures

    picture, (width, _) = pictures.read_with_size(path)
    picture = pictures.on_white(picture)
    draw = ImageDraw.Draw(picture)
    for digit in digits:
        left, top, right, bottom = (x * picture.width / width for x in digit["box"])
        colour, size = "red" if digit["doubtful"] else "green", max(10, (bottom - top) / 3)
        draw.rectangle((left - 2, top - 2, right + 1, bottom + 1), outline=colour, width=2)
        label = printable(digit["label"]) + "?" * digit["doubtful"]
        draw.text((left, max(0, top - size - 4)), label, colour, font_size=size)
    picture.save(copy)
