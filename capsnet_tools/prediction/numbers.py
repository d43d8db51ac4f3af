"""Make an answer of the writing in a picture."""

import functools
from collections.abc import Callable

import numpy as np

from capsnet_support.arrays import MNIST_SHAPE, Array
from capsnet_support.model.network import Network
from capsnet_support.pictures.decode import Picture
from capsnet_support.pictures.handwriting.marks import Mark
from capsnet_support.pictures.handwriting.page import read_page
from capsnet_tools.prediction.classify import classified, lengths_of
from capsnet_tools.prediction.output import Answer
from capsnet_tools.reading.characters import UNREAD, Character
from capsnet_tools.reading.opinions import DIGITS, text_of
from capsnet_tools.reading.pages import read_writing


def rename(characters: list[Character], network: Network, image: Callable[[Mark], Array]) -> None:
    """The user's network names the characters, whatever the two readers took them for."""
    all_lengths = lengths_of(network, [image(each.mark) for each in characters])
    for each, lengths in zip(characters, all_lengths, strict=True):
        answer, each.lengths = classified(lengths, network.run), lengths
        if each.mark.mass:
            disagrees = answer["label"] in DIGITS and answer["label"] != each.text
            each.is_doubtful |= answer["doubtful"] or disagrees
            each.text = answer["label"]


def read_numbers(picture: Picture, reader: Network, network: Network) -> tuple[Answer, list[Array]]:
    """`reader` helps to find the digits, and `network` names them. Also returns what that saw."""
    page = read_page(picture.image)
    scale = picture.full_size[0] / picture.image.width  # boxes are in the file's own pixels

    @functools.cache
    def image(mark: Mark) -> Array:
        return page.digit(mark) if mark.mass else np.zeros(MNIST_SHAPE, np.uint8)

    def box(mark: Mark) -> list[int]:
        return [round(scale * side) for side in (mark.left, mark.top, mark.right, mark.bottom)]

    lines, unread = read_writing(page, lambda marks: lengths_of(reader, [*map(image, marks)]))
    knows_letters = not DIGITS.issuperset(network.run.class_names)
    named = {
        each: row
        for row, line in enumerate(lines, 1)
        for each in line
        if each.text in DIGITS | {UNREAD} or (knows_letters and each.text.isalpha())
    }
    if network is not reader:
        rename(list(named), network, image)
    digits = [
        classified(each.lengths, network.run)
        | {
            "label": each.text,
            "doubtful": bool(each.is_doubtful),
            "row": row,
            "box": box(each.mark),
        }
        for each, row in named.items()
    ]
    text = "\n".join(map(text_of, lines))
    is_one_digit = len(digits) == len(lines) == 1 and sum(map(str.isalnum, text)) <= 1
    return {
        "label": text or None,
        "text": text,
        "lengths": digits[0]["lengths"] if is_one_digit else None,
        "doubtful": bool(unread) or any(each.is_doubtful for line in lines for each in line),
        "digits": digits,
        "unread": [box(mark) for mark in unread],
    }, [image(each.mark) for each in named]
