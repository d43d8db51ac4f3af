"""What a picture file tells of its pages, before they are decoded."""

import re
from pathlib import Path

import numpy as np

from capsnet_support.pictures.decode import extremes, is_deep, opened, pages_of


def page_sizes(path: Path) -> list[tuple[int, int]]:
    """Each page's width and height as it is stored, from the headers alone."""
    with opened(path) as file:
        return [page.size for page in pages_of(file)]


def deep_values(path: Path) -> list[float]:
    """The lowest and the highest value of each page that has more than 8 bits."""
    with opened(path) as file:
        return [end for page in pages_of(file) if is_deep(page) for end in extremes(page)]


def deep_colour_peak(path: Path) -> int | None:
    """The brightest of its upper bytes, if a picture has 16 bits of colour or of transparency."""
    with opened(path) as file:
        is_stored_deep = re.search(r";16[BLN]|65535", str([tile.args for tile in file.tile]))
        if is_deep(file) or not is_stored_deep:
            return None
        return int(np.asarray(file.convert("RGB")).max())
