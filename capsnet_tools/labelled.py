"""Labelled images, and their division into the parts of an .npz."""

import unicodedata
from collections import Counter
from dataclasses import dataclass

import numpy as np

from capsnet_support.basics import Array, CapsNetError
from capsnet_support.classes import natural_order, numbers_by_name
from capsnet_support.data import PARTS, stratified_share
from capsnet_support.messages import note, printable

DEFAULT_SIDE = 32


@dataclass
class Labelled:
    pixels: Array  # bytes of [images, height, width, channels]
    classes: list[str]  # for each image
    parts: list[str]  # for each image: train, val or test
    class_names: list[str] | None = None  # if they have an order of their own


def concatenated(sets: list[Labelled]) -> Labelled:
    if len(shapes := {each.pixels.shape[1:] for each in sets}) > 1:
        raise CapsNetError(f"the parts' images differ in shape, {sorted(shapes)}; give --size")
    return Labelled(
        np.concatenate([each.pixels for each in sets]) if len(sets) > 1 else sets[0].pixels,
        [name for each in sets for name in each.classes],
        [part for each in sets for part in each.parts],
        sets[0].class_names,
    )


def note_lookalikes(names: list[str]) -> None:
    """`cat`, `Cat` and `cat.` are likely one class, typed in three ways. `a` and `A` are two."""
    first_spelling: dict[str, str] = {}
    for name in names:
        word = unicodedata.normalize("NFKC", name).rstrip(". ")
        other = first_spelling.setdefault(word.casefold() if len(word) > 1 else word, name)
        if other != name:
            note(printable(f"Note: {other!r} and {name!r} are two classes; if one, spell it alike"))


def split(data: Labelled, test_share: float, seed: int) -> dict[str, Array]:
    present = sorted(set(data.classes), key=natural_order)
    if len(present) < 2:
        raise CapsNetError(
            f"every picture is of the class {present[0]}; training needs two or more"
        )
    note_lookalikes(present)
    names = data.class_names or present
    labels, parts = numbers_by_name(data.classes, names), numbers_by_name(data.parts, list(PARTS))
    to_hold_out = [(p, s) for p, s in (("test", test_share), ("val", 0.1)) if p not in data.parts]
    counts = Counter(name for name, part in zip(data.classes, parts, strict=True) if part == 0)
    for name in present:
        if counts[name] <= len(to_hold_out):
            raise CapsNetError(
                f"the class {name} has {counts[name]} training pictures; "
                f"it needs {len(to_hold_out) + 1} or more"
            )
    for part, part_share in to_hold_out:
        rows = np.flatnonzero(parts == 0)
        parts[rows[stratified_share(labels[rows], part_share, seed % 2**32)]] = PARTS.index(part)
    arrays = {"class_names": np.array(names)}
    for number, part in enumerate(PARTS):
        if number not in parts:
            raise CapsNetError(f"no pictures are left for {part}; lower --test-share")
        arrays |= {f"x_{part}": data.pixels[parts == number], f"y_{part}": labels[parts == number]}
    return arrays
