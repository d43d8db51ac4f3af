"""Read a table that has an image to a row, as Kaggle's digit files do."""

import itertools
import math
import operator
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.data.formats import check_data_size
from capsnet_support.data.images import check_range, flat_image_shape, unflatten
from capsnet_support.data.names import words_of
from capsnet_support.extras import with_progress
from capsnet_support.messages import CapsNetError
from capsnet_tools.importers.csv_rows import FEWEST_PIXELS, Row, count_filled, splits_in, table_rows
from capsnet_tools.importers.pixel_columns import locate_columns
from capsnet_tools.importers.tags import (
    NO_GROUPS,
    Tag,
    column_tags,
    refuse_merged_cells,
    refuse_unnamed_groups,
)


@dataclass
class PixelTable:
    pixels: Array  # bytes of [images, side, side, 1 or 3]
    labels: list[str] | None
    ids: list[str] | None
    splits: list[str] | None
    lines: list[int]
    tags: list[list[Tag]]


def pixel_rows(path: Path) -> Iterator[Row]:
    """Yield each line's number and cells, without the titles above and without empty rows."""
    rows = table_rows(path)
    for number, cells in rows:
        if count_filled(cells) >= FEWEST_PIXELS:
            yield number, cells
            yield from rows
            return
        if any(len(cell.split()) >= FEWEST_PIXELS for cell in cells):
            raise CapsNetError(
                f"line {number} of {path} has its pixels in one cell, between spaces; "
                "give each pixel a column of its own"
            )
    raise CapsNetError(
        f"{path} has no row of {FEWEST_PIXELS} or more pixels, separated by commas, semicolons or "
        "tabs, and no rows that each name a picture beside it and give its label"
    )


def no_label(path: Path) -> CapsNetError:
    return CapsNetError(
        f"{path} has only pixels, and no column named label; labels in a file of their own are not "
        "read, so add them as a column, or classify the rows with predict"
    )


def row_pixels(cells: tuple[str, ...], place: str) -> Array:
    try:
        pixels = np.array(cells, np.float32)
    except ValueError:
        try:
            pixels = np.array([cell.replace(",", ".") for cell in cells], np.float32)
        except ValueError as error:
            raise CapsNetError(f"{place} has a pixel that is no number ({error})") from error
    if not (pixels.min() >= 0 and pixels.max() <= 255):
        bad = pixels[~((pixels >= 0) & (pixels <= 255))]
        raise CapsNetError(f"{place} has the pixel {bad[0]:g}, outside 0 to 255")
    return pixels


def read_table(
    path: Path,
    label_column: str | None = None,
    transpose: bool | None = None,
    needs_labels: bool = False,
    group_column: str | None = None,
) -> PixelTable:
    rows = pixel_rows(path)
    line, first = next(rows)
    headings = [cell.strip() for cell in first]
    columns = locate_columns(path, headings, lambda: pixel_rows(path), label_column, group_column)
    if needs_labels and columns.label is None:
        raise no_label(path)
    if not columns.has_header:
        rows = itertools.chain([(line, first)], rows)
    take_pixels = operator.itemgetter(*columns.pixels)
    others = columns.label or 0, columns.id or 0, columns.split or 0
    last_column = max(*columns.pixels, *columns.groups, *others)
    other_cells = {column: list[str]() for column in (*columns.groups, *columns.unused)}

    # Each row is kept as bytes at once. One that ends by 1 is scaled, until another ends higher.
    content, scaled_rows, highest = bytearray(), [], 0.0
    labels, ids, split_cells, lines, tags = [], [], [], [], []
    for number, cells in with_progress(rows, "rows"):
        if columns.has_header and cells == first:  # two files joined
            continue
        place = f"line {number} of {path}"
        if len(cells) <= last_column or any(cell.strip() for cell in cells[len(first) :]):
            raise CapsNetError(f"{place} has {len(cells)} cells, and line {line} has {len(first)}")
        if columns.label is not None:
            labels.append(sys.intern(cells[columns.label].strip()))
            if needs_labels and not labels[-1]:
                raise CapsNetError(f"{place} has no label")
        if columns.id is not None:
            ids.append(cells[columns.id].strip())
        if columns.split is not None:
            split_cells.append(sys.intern(cells[columns.split].strip()))
        lines.append(number)
        for column, own in other_cells.items():
            own.append(sys.intern("".join(cells[column : column + 1]).strip()))
        tags.append(
            column_tags((headings[c] * columns.has_header, cells[c]) for c in columns.groups)
        )
        pixels = row_pixels(take_pixels(cells), place)
        top = float(pixels.max())
        if 0 < top <= 1.001:
            scaled_rows.append(len(content) // len(pixels))
            pixels *= 255
        highest = max(highest, top)
        content += np.rint(pixels).astype(np.uint8).tobytes()
        check_data_size(path, len(content))
    if not content:
        raise CapsNetError(f"{path} has a header but no rows")
    if needs_labels and group_column != NO_GROUPS:
        for column in columns.groups:
            name = headings[column] if columns.has_header else str(column + 1)
            refuse_merged_cells(other_cells[column], name, path)
        unused = {headings[column]: other_cells[column] for column in columns.unused}
        refuse_unnamed_groups({} if group_column else unused, labels, tags, path)
    check_range(0, highest, str(path))
    flat = np.frombuffer(content, np.uint8).reshape(-1, len(columns.pixels))
    for row in scaled_rows if highest > 1.001 else []:
        flat[row] = np.rint(flat[row] / 255)
    splits = splits_in(split_cells, "split", path) if needs_labels else None
    images = as_images(flat, path, transpose)
    return PixelTable(images, labels or None, ids or None, splits or None, lines, tags)


def as_images(flat: Array, path: Path, transpose: bool | None) -> Array:
    side = math.isqrt(flat.shape[1])
    images = unflatten(flat, flat_image_shape(flat.shape[1]) or (side, side, 1))
    if transpose is None:  # EMNIST stores its images column by column
        transpose = "emnist" in words_of(path.name)
    return images.swapaxes(1, 2) if transpose else images
