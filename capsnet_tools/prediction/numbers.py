"""Read all the numbers in a picture, and make an answer of them."""

import functools
import itertools
import math
from pathlib import Path

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.model.network import Network
from capsnet_support.pictures.decode import Picture, read_pages
from capsnet_support.pictures.handwriting.page import Page, read_page
from capsnet_support.pictures.handwriting.reading import read_rows
from capsnet_support.pictures.handwriting.segmentation import joined
from capsnet_support.pictures.handwriting.symbols import UNREAD, RowReading, Symbol, row_text
from capsnet_tools.prediction.classify import classified, lengths_of
from capsnet_tools.prediction.inputs import Input
from capsnet_tools.prediction.output import Answer

WRITING_HEIGHT = 24  # pixels; a page whose writing is smaller is read again, less reduced
LARGEST_PAGE = 5000  # pixels a side
ONE_DIGIT = 0.4  # the length at which the whole picture is taken for one digit
CLEAR_DIGIT, LONE_DIGIT = 0.6, 0.25  # lengths that show a page to be writing
SURE_MARGIN = 1.2  # in cost, of the best reading of a row over the next
MOST_MARKS = 8000  # a page with more is no writing


def page_at_its_resolution(picture: Picture, path: Path, number: int) -> tuple[Page, Picture]:
    """`number` counts the file's pages from 0."""
    page, side = read_page(picture.image), max(picture.image.size)
    smallest = min((row.height for row in page.rows if len(row.marks) > 1), default=0)
    smallest = smallest or max((row.height for row in page.rows), default=WRITING_HEIGHT)
    if smallest < WRITING_HEIGHT and side < max(picture.full_size) and page.is_paper:
        wanted = min(LARGEST_PAGE, round(side * 1.3 * WRITING_HEIGHT / smallest))
        picture = next(itertools.islice(read_pages(path, side=wanted), number, None))
        page = read_page(picture.image)
    return page, picture


def is_writing(page: Page, readings: list[RowReading]) -> bool:
    """Among the many marks of a photo, a few look like digits by chance, and seldom clearly."""
    found = [
        (s.mark, s.lengths.max())
        for each in readings
        for s in each.symbols
        if s.lengths is not None
    ]
    least = LONE_DIGIT if len(found) == 1 and page.is_paper else CLEAR_DIGIT
    read = sum(mark.mass for mark, length in found if length > least)
    ink = sum(mark.mass for row in page.rows for mark in row.marks)
    return bool(read > (0.15 if page.is_paper else 0.4) * ink)


def tidied_rows(readings: list[RowReading]) -> list[RowReading]:
    """A row of specks is none, and a lone digit keeps only a sign that stands before it."""
    readings = [each for each in readings if any(s.kind != "sign" for s in each.symbols)]
    for reading in readings:
        large = [n for n, symbol in enumerate(reading.symbols) if symbol.kind != "sign"]
        if len(large) == 1 and all(symbol.text != UNREAD for symbol in reading.symbols):
            before, digit = reading.symbols[: large[0]], reading.symbols[large[0]]
            reading.symbols = [s for s in before[-1:] if s.mark.right <= digit.mark.left] + [digit]
    return readings


def as_one_digit(page: Page, reader: Network) -> list[RowReading]:
    """A picture of one digit needs no cutting, however broken its strokes are."""
    mark = page.whole()
    beside = [m for row in page.rows for m in row.marks if m.right <= mark.left]  # may be a sign
    if mark.width > 1.2 * mark.height or any(
        m.width > 0.08 * mark.height and m.left > 0 for m in beside
    ):
        return []
    image = page.digit(mark)
    (lengths,) = lengths_of(reader, [image])
    digit = Symbol(mark, "digit", 0, image, lengths, str(lengths.argmax()))
    return [RowReading([digit], math.inf)] if lengths.max() > ONE_DIGIT else []


def read_numbers(source: Input, reader: Network, network: Network) -> tuple[Answer, list[Array]]:
    """`reader` finds the digits, and `network` names them. Also returns what that was shown."""
    assert source.picture is not None
    page, picture = page_at_its_resolution(source.picture, source.path, (source.page or 1) - 1)
    if not page.rows:
        text = UNREAD if page.is_busy else ""
        answer = {"label": text or None, "text": text, "lengths": None, "doubtful": page.is_busy}
        return answer | {"digits": []}, []
    is_crowded = sum(len(row.marks) for row in page.rows) > (
        MOST_MARKS if page.is_paper else MOST_MARKS / 4
    )
    readings = (
        []
        if is_crowded
        else as_one_digit(page, reader) or read_rows(page, functools.partial(lengths_of, reader))
    )
    readings = tidied_rows(readings)
    reads_letters = not all(map(str.isdigit, network.run.class_names))  # the reader knows none
    if not (readings and (reads_letters or is_writing(page, readings))):
        mark = joined([mark for row in page.rows for mark in row.marks])
        image = page.digit(mark)
        unread = Symbol(mark, "unread", 0, image, lengths_of(reader, [image])[0], UNREAD)
        readings = [RowReading([unread], math.inf)]

    large = [
        (row, s) for row, each in enumerate(readings, 1) for s in each.symbols if s.kind != "sign"
    ]
    images = [symbol.image for _, symbol in large if symbol.image is not None]
    lengths = [s.lengths for _, s in large] if network is reader else lengths_of(network, images)
    scale = picture.full_size[0] / picture.image.width  # boxes are in the file's own pixels
    digits, names = [], {}
    for (row, symbol), own in zip(large, lengths, strict=True):
        digit, mark = classified(np.asarray(own), network.run), symbol.mark
        if symbol.text == UNREAD:  # another network names whatever it is shown, as it always does
            digit |= {"doubtful": True} | ({"label": UNREAD} if network is reader else {})
        box = [round(scale * side) for side in (mark.left, mark.top, mark.right, mark.bottom)]
        digits.append(digit | {"row": row, "box": box})
        names[symbol] = digit["label"]
    text = "\n".join(row_text(each, names) for each in readings)
    is_unsure = len(digits) > 1 and any(each.margin < SURE_MARGIN for each in readings)
    return {
        "label": text,
        "text": text,
        "lengths": digits[0]["lengths"] if len(digits) == 1 else None,
        "doubtful": is_unsure or UNREAD in text or any(digit["doubtful"] for digit in digits),
        "digits": digits,
    }, images
