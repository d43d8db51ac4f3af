"""Read a CSV laid out as Kaggle's digit files are: a label and a square of pixels to a row."""

import csv
import itertools
import math
import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from capsnet_support.arrays import as_pixels
from capsnet_support.basics import Array, CapsNetError
from capsnet_support.readers import check_data_size
from capsnet_support.sizes import MIN_IMAGE_SIDE

FEWEST_PIXELS = MIN_IMAGE_SIDE**2
LABEL_HEADINGS = ("label", "class", "digit", "target", "y")
PIXEL_HEADING = re.compile(r"(pixel|pix|px|p)?[ _-]?\d+([x_-]\d+)?")


def table_rows(path: Path) -> Iterator[tuple[int, list[str]]]:
    """Yield each line's number and cells, without the titles above and without empty rows."""
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            for titles, line in enumerate(file):  # noqa: B007
                delimiter = next((mark for mark in ";\t|," if line.count(mark) > 100), ",")
                if sum(bool(cell.strip('" \r\n')) for cell in line.split(delimiter)) > 100:
                    break
            else:
                raise CapsNetError(
                    f"{path} has no row of a label and {FEWEST_PIXELS} or more pixels, "
                    "separated by commas, semicolons or tabs"
                )
            lines = itertools.chain([line], file)
            reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
            for cells in reader:
                if any(cells := [cell.strip() for cell in cells]):
                    yield titles + reader.line_num, cells
    except (UnicodeDecodeError, csv.Error) as error:
        raise CapsNetError(f"{path} is not CSV in UTF-8 ({error}); save it as CSV UTF-8") from error


def find_columns(path: Path, cells: list[str]) -> tuple[int, list[int], bool]:
    """Return the label's column, the pixels' columns, and whether this first row is a header."""
    headings = [cell.lower() for cell in cells]
    filled = [column for column, cell in enumerate(cells) if cell]
    labels = [column for column in filled if headings[column] in LABEL_HEADINGS]
    is_header = bool(labels) or any(re.search("[a-df-z]", headings[c]) for c in filled[1:])
    if is_header and len(labels) != 1:
        raise CapsNetError(f"the header of {path} needs one column named label, not {len(labels)}")
    if is_header:
        label, pixels = labels[0], [c for c in filled if PIXEL_HEADING.fullmatch(headings[c])]
        pixels.sort(key=lambda c: [int(number) for number in re.findall(r"\d+", headings[c])])
    else:
        label, pixels = filled[0], list(range(filled[0] + 1, filled[-1] + 1))
    if len(pixels) < FEWEST_PIXELS or math.isqrt(len(pixels)) ** 2 != len(pixels):
        raise CapsNetError(
            f"{path} has {len(pixels)} pixel columns (pixel0, pixel1, …) beside the label; "
            f"it needs a square number of {FEWEST_PIXELS} or more"
        )
    return label, pixels, is_header


def class_name(cell: str) -> str:
    """Read 3.0, 3,0 and numpy's 3.000e+00 as 3."""
    is_float = re.fullmatch(r"\d+[.,]0+|\d([.,]\d+)?[eE]\+\d+", cell)
    return f"{float(cell.replace(',', '.')):.15g}" if is_float else cell


def read_pixel_table(path: Path) -> tuple[Array, list[str]]:
    """Return bytes of [images, side, side, 1] and each image's class name."""
    check_data_size(path, 2 * path.stat().st_size)  # "0," becomes four bytes
    rows = table_rows(path)
    line, first = next(rows)
    label_column, columns, has_header = find_columns(path, first)
    images, labels = [], []
    for number, cells in rows if has_header else itertools.chain([(line, first)], rows):
        if has_header and cells == first:  # two files joined
            continue
        place = f"line {number} of {path}"
        if len(cells) <= max(label_column, columns[-1]) or any(cells[len(first) :]):
            raise CapsNetError(f"{place} has {len(cells)} cells, and line {line} has {len(first)}")
        if not cells[label_column]:
            raise CapsNetError(f"{place} has no label")
        try:
            pixels = np.array([cells[column].replace(",", ".") for column in columns], np.float32)
        except ValueError as error:
            raise CapsNetError(f"{place} has a pixel that is no number ({error})") from error
        if (bad := pixels[~((pixels >= 0) & (pixels <= 255))]).size:
            raise CapsNetError(f"{place} has the pixel {bad[0]:g}, outside 0 to 255")
        images.append(pixels)
        labels.append(class_name(cells[label_column]))
    if not images:
        raise CapsNetError(f"{path} has a header but no rows")
    side = math.isqrt(len(columns))
    table = as_pixels(np.reshape(images, (-1, side, side)), str(path))
    return np.rint(table).astype(np.uint8), labels
