"""A picture's ink, and its rows of marks."""

from dataclasses import dataclass

import numpy as np
from PIL import Image
from scipy import ndimage

from capsnet_support.arrays import Array
from capsnet_support.pictures.handwriting.ink import find_ink, flatten, without_dark_margin
from capsnet_support.pictures.handwriting.mnist_form import as_digit
from capsnet_support.pictures.handwriting.ruled_lines import without_rules
from capsnet_support.pictures.handwriting.segmentation import (
    SHORTEST_DIGIT,
    Mark,
    TextRow,
    box_gaps,
    boxes_of,
    find_marks,
    in_rows,
    is_stroke,
    joined,
)
from capsnet_support.pictures.kinds import is_mnist_form, is_on_plain_background


@dataclass
class Page:
    ink: Array
    rows: list[TextRow]
    is_paper: bool = True  # whether one shade covers most of it
    is_busy: bool = False  # whether its shades vary more than lighting makes them
    as_given: Array | None = None  # the picture, if it is in MNIST's form already

    def digit(self, mark: Mark) -> Array:
        """Bytes of [28, 28, 1], without a neighbour's ink that leans into the mark's box."""
        if self.as_given is not None:
            return self.as_given[..., None]
        return as_digit(self.ink[mark.box] * ndimage.maximum_filter(mark.mask(), 3))

    def whole(self) -> Mark:
        """All the writing as one mark, without the specks around it."""
        height = max(row.height for row in self.rows)
        marks = [mark for row in self.rows for mark in row.marks]
        tall = [mark for mark in marks if mark.height >= SHORTEST_DIGIT * height]
        boxes = boxes_of(tall)
        left, right = boxes[:, 1].min(), boxes[:, 3].max()

        def belongs(mark: Mark) -> bool:
            is_flag = is_stroke(mark) and mark.left < right + 0.1 * height and mark.right > left
            return bool(box_gaps(mark, boxes).min() < (0.6 if is_flag else 0.2) * height)

        return joined(list(filter(belongs, marks)))


def read_page(picture: Image.Image) -> Page:
    grey = flatten(picture)
    for digit in (grey, 255 - grey):
        if is_mnist_form(digit):
            mark = Mark(np.argwhere(digit > 40), digit.sum() / 255)
            return Page(digit / 255, [TextRow([mark], mark.height)], as_given=digit)
    paper = without_dark_margin(grey.astype(np.float32) / 255)
    ink = without_rules(find_ink(paper))
    sample = 255 * paper[:: len(paper) // 200 + 1, :: paper.shape[1] // 200 + 1]
    detail = sample - ndimage.gaussian_filter(sample, max(sample.shape) / 8)
    is_paper = is_on_plain_background(sample[..., None])
    return Page(ink, in_rows(find_marks(ink)), is_paper, bool(not is_paper and detail.std() > 20))


def prepare_digit(picture: Image.Image) -> Array | None:
    """Return bytes of [28, 28, 1], or None for a blank page."""
    page = read_page(picture)
    return page.digit(page.whole()) if page.rows else None
