"""Make an answer of the writing in a picture."""

import functools

import numpy as np

from capsnet_support.arrays import MNIST_SHAPE, Array
from capsnet_support.pictures.decode import Picture
from capsnet_support.pictures.handwriting.marks import Mark
from capsnet_support.pictures.handwriting.page import read_page
from capsnet_support.scoring.network import Network
from capsnet_tools.prediction.classify import classified, lengths_of
from capsnet_tools.prediction.output import Answer
from capsnet_tools.reading.characters import UNREAD, Opinion
from capsnet_tools.reading.opinions import DIGITS, text_of
from capsnet_tools.reading.pages import read_writing
from capsnet_tools.reading.written_page import WrittenPage


def read_numbers(picture: Picture, reader: Network, network: Network) -> tuple[Answer, list[Array]]:
    """`reader` helps to find the digits, and `network` names them. Also returns what that saw."""
    page = WrittenPage(**vars(read_page(picture.image)))
    scale = picture.full_size[0] / picture.image.width  # boxes are in the file's own pixels

    @functools.cache
    def image(mark: Mark) -> Array:
        return page.digit(mark) if mark.mass else np.zeros(MNIST_SHAPE, np.uint8)

    def judge(marks: list[Mark], by: Network = reader) -> list[Opinion]:
        answers = [classified(each, by.run) for each in lengths_of(by, [*map(image, marks)])]
        return [Opinion(np.array(a["lengths"]), a["label"], not a["doubtful"]) for a in answers]

    def box(mark: Mark) -> list[int]:
        return [round(scale * side) for side in (mark.left, mark.top, mark.right, mark.bottom)]

    lines, unread = read_writing(page, judge)
    knows_letters = not DIGITS.issuperset(network.run.class_names)
    rows = {
        each: row
        for row, line in enumerate(lines, 1)
        for each in line
        if each.text in DIGITS | {UNREAD} or (knows_letters and each.text.isalpha())
    }
    if network is not reader:
        for each, opinion in zip(rows, judge([each.mark for each in rows], network), strict=True):
            each.opinion, name = opinion, opinion.digit if each.mark.mass else each.text
            each.is_doubtful |= not opinion.is_clear or (name in DIGITS and name != each.text)
            each.text = name
    digits = [
        {"label": each.text, "lengths": each.opinion.lengths.tolist()}
        | {"doubtful": bool(each.is_doubtful), "row": row, "box": box(each.mark)}
        for each, row in rows.items()
    ]
    text = "\n".join(map(text_of, lines))
    others = [each for line in lines for each in line if each not in rows]  # letters and signs
    is_one_digit = len(digits) == 1 and not any(each.text.isalnum() for each in others)
    unread = [*unread, *(each.mark for each in others if each.is_doubtful)]
    return {
        "label": text or None,
        "text": text,
        "lengths": digits[0]["lengths"] if is_one_digit else None,
        "doubtful": bool(unread) or any(each.is_doubtful for each in rows),
        "digits": digits,
        "unread": [box(mark) for mark in unread],
    }, [image(each.mark) for each in rows]
