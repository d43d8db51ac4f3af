"""A picture's ink and its marks, and the one digit that they make."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from capsnet_support.arrays import Array
from capsnet_support.pictures.handwriting.ink import find_ink, flatten, without_dark_margin
from capsnet_support.pictures.handwriting.marks import (
    SHORTEST_DIGIT,
    Mark,
    find_blots,
    find_marks,
    joined,
    usual_height,
)
from capsnet_support.pictures.handwriting.mnist_form import as_digit
from capsnet_support.pictures.handwriting.ruled_lines import without_rules
from capsnet_support.pictures.kinds import is_mnist_form

MOST_PARTS = 20  # of one digit


@dataclass
class Page:
    picture: Image.Image  # in greys, without the upright printed lines, which look like 1s
    ink: Array  # without any printed line
    marks: list[Mark]  # the heaviest first
    pale_strokes: list[Mark]
    blots: list[Mark]
    as_given: Array | None = None  # the picture, if it is in MNIST's form already

    def digit(self, mark: Mark) -> Array:
        """Bytes of [28, 28, 1], without a neighbour's ink that leans into the mark's box."""
        if self.as_given is not None:
            return self.as_given[..., None]
        return as_digit(self.ink[mark.box] * ndimage.maximum_filter(mark.mask(), 3))

    def writing(self) -> list[Mark]:
        """The marks without the specks around them."""
        height = usual_height(self.marks)
        tall = [mark for mark in self.marks if mark.height >= SHORTEST_DIGIT * height][:MOST_PARTS]
        left, right = min(mark.left for mark in tall), max(mark.right for mark in tall)

        def belongs(mark: Mark) -> bool:
            is_flag = mark.is_stroke and mark.left < right + 0.1 * height and mark.right > left
            return min(map(mark.gap_to, tall)) < (0.6 if is_flag else 0.2) * height

        return list(filter(belongs, self.marks))


def read_page(picture: Image.Image) -> Page:
    grey = flatten(picture)
    for digit in (grey, 255 - grey):
        if is_mnist_form(digit):
            mark = Mark(np.argwhere(digit > 40), digit.sum() / 255)
            return Page(Image.fromarray(grey), digit / 255, [mark], [], [], as_given=digit)
    with_rules, paper = find_ink(without_dark_margin(grey.astype(np.float32) / 255))
    ink = without_rules(with_rules)
    is_upright_line = ndimage.grey_opening(with_rules > ink, (11, 1))
    painted = np.where(is_upright_line, np.rint(255 * paper), grey).astype(np.uint8)
    return Page(Image.fromarray(painted), ink, *find_marks(ink), find_blots(paper))


def prepare_digit(picture: Image.Image) -> Array | None:
    """Return bytes of [28, 28, 1], or None for a blank page."""
    page = read_page(picture)
    return page.digit(joined(page.writing())) if page.marks else None
