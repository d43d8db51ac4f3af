"""What the reading of rows needs of a page, beyond the marks of one digit."""

import functools

import numpy as np
from PIL import Image
from scipy import ndimage

from capsnet_support.pictures.handwriting.marks import SMALLEST_WRITING, Mark, pieces_of
from capsnet_support.pictures.handwriting.page import Page
from capsnet_support.pictures.kinds import is_on_plain_background

HEAVIEST = 50  # marks, among which frames and codes are looked for
MOST_STRIPES = 3  # of ink, in the average row or column of a character
BLOT_CONTRAST = 0.5  # on the scale from black to white; a shadow has less


class WrittenPage(Page):
    @functools.cached_property
    def picture(self) -> Image.Image:
        """In greys, without the upright printed lines, which look like 1s."""
        is_upright_line = ndimage.grey_opening(self.with_rules > self.ink, (11, 1))
        painted = np.where(is_upright_line, np.rint(255 * self.paper), self.grey)
        return Image.fromarray(painted.astype(np.uint8))

    @functools.cached_property
    def blots(self) -> list[Mark]:
        """Solid ink is too broad to be a stroke, so it is in the paper's shade. Unlike a table or a
        shadow, it has paper all around it."""
        height, width = self.paper.shape
        return [
            patch
            for patch in pieces_of(abs(self.paper - np.median(self.paper)), BLOT_CONTRAST)
            if min(patch.top, patch.left, height - patch.bottom, width - patch.right) > 0
        ]


def is_dust(mark: Mark, height: float) -> bool:
    """Beside writing of that height. A stroke that could well be read never is."""
    is_legible = mark.is_stroke and mark.size > 2 * SMALLEST_WRITING
    return bool(mark.size < max(SMALLEST_WRITING, 0.1 * height) and not is_legible)


def holds(mark: Mark, other: Mark) -> bool:
    is_between = mark.left < other.left and other.right < mark.right
    return bool(is_between and mark.top < other.top and other.bottom < mark.bottom)


def is_busy(page: WrittenPage) -> bool:
    """Whether its shades vary more than lighting makes them, as a photo's do."""
    sample = np.asarray(page.picture.resize((200, 200)), float)
    detail = sample - ndimage.gaussian_filter(sample, 25)
    return bool(detail.std() > 20 and not is_on_plain_background(sample[..., None]))


def surrounds_writing(mark: Mark, marks: list[Mark]) -> bool:
    """As a frame does, or the edge of the table in a photo."""
    held = [other for other in marks if other.is_stroke and holds(mark, other)]
    return bool(sum(other.size for other in held) > 0.25 * mark.size)


def is_in_a_code(mark: Mark, page: WrittenPage) -> bool:
    """A square code is half ink, in more stripes across and down than any character has."""
    is_ink = page.ink[mark.box] > mark.darkness / 2
    stripes = [np.diff(is_ink, axis=axis).sum(axis=axis).mean() / 2 for axis in (0, 1)]
    return bool(min(stripes) > MOST_STRIPES and is_ink.mean() > 0.35)


def not_writing(page: WrittenPage) -> list[Mark]:
    """The frames, and the pieces of square codes."""
    found = {mark for mark in page.marks[:HEAVIEST] if surrounds_writing(mark, page.marks)}
    for code in (mark for mark in page.marks[:HEAVIEST] if is_in_a_code(mark, page)):
        found |= {mark for mark in page.marks if mark.gap_to(code) < code.size / 10}
    return [mark for mark in page.marks if mark in found]
