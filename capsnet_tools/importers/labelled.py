"""Images as a reader found them, with all that it knew of each."""

import itertools
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.messages import CapsNetError
from capsnet_tools.importers.tags import Tag

LISTS = ("classes", "splits", "files", "hashes", "tags")


@dataclass
class Labelled:
    """The first seven have an entry for each image."""

    pixels: Array  # bytes of [images, height, width, channels]
    thumbnails: Array  # of the whole pictures, before any crop
    classes: list[str]
    splits: list[str]  # train, val, test or eval
    files: list[str]  # within the source
    hashes: list[str]  # of the pictures as they were decoded, since preparing can make two equal
    tags: list[list[Tag]]
    class_names: list[str] | None = None  # if they have an order of their own
    pixel_range: list[float] | None = None  # the values that became 0 and 255, if not those
    is_cropped: bool = False  # to their shape, where other pictures are stretched

    def only(self, is_kept: Array) -> Self:
        kept: dict[str, Any] = {
            "pixels": self.pixels[is_kept],
            "thumbnails": self.thumbnails[is_kept],
        }
        kept |= {name: [*itertools.compress(getattr(self, name), is_kept)] for name in LISTS}
        return replace(self, **kept)


def concatenated(sets: list[Labelled]) -> Labelled:
    if len(shapes := {each.pixels.shape[1:] for each in sets}) > 1:
        raise CapsNetError(f"the splits' images differ in shape, {sorted(shapes)}; give --size")
    lists: dict[str, Any] = {
        name: [item for each in sets for item in getattr(each, name)] for name in LISTS
    }
    return replace(
        sets[0],
        pixels=np.concatenate([each.pixels for each in sets]) if sets[1:] else sets[0].pixels,
        thumbnails=np.concatenate([each.thumbnails for each in sets]),
        pixel_range=next((each.pixel_range for each in sets if each.pixel_range), None),
        **lists,
    )
