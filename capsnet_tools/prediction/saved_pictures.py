"""The pictures that --save-inputs and --save-boxes write."""

from collections.abc import Iterator
from pathlib import Path

from PIL import Image, ImageDraw

from capsnet_support.files import numbered_names, replacing
from capsnet_support.messages import printable
from capsnet_support.pictures.decode import Picture
from capsnet_support.pictures.fit_to_network import opaque
from capsnet_tools.prediction.output import Answer


class PngFolder:
    """Saves under names that overwrite neither a namesake nor the user's own picture."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.untried: dict[str, Iterator[str]] = {}

    def save(self, picture: Image.Image, stem: str) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        names = self.untried.setdefault(stem, numbered_names(stem, ".png"))
        free = next(path for name in names if not (path := self.folder / name).exists())
        with replacing(free) as partial:
            picture.save(partial, "PNG")


def with_boxes(picture: Picture, answer: Answer) -> Image.Image:
    """A copy with each digit's box and label drawn on it. Doubtful ones and unread ink are red."""
    copy = opaque(picture.image)
    draw = ImageDraw.Draw(copy)
    unread = [{"box": box, "label": "", "doubtful": True} for box in answer["unread"]]
    for digit in answer["digits"] + unread:
        left, top, right, bottom = (x * copy.width / picture.full_size[0] for x in digit["box"])
        colour, size = "red" if digit["doubtful"] else "green", max(10, (bottom - top) / 3)
        draw.rectangle((left - 2, top - 2, right + 1, bottom + 1), outline=colour, width=2)
        label = printable(digit["label"]).removesuffix("?") + "?" * digit["doubtful"]
        draw.text((left, max(0, top - size - 4)), label, colour, font_size=size)
    return copy
