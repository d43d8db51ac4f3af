"""Labelled images, and their division into the splits of an .npz."""

from dataclasses import dataclass

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.data.class_names import class_numbers, natural_order, one_spelling
from capsnet_support.data.hashes import image_hashes
from capsnet_support.data.hold_out import stratified_sample
from capsnet_support.data.loading import SPLITS
from capsnet_support.errors import CapsNetError


@dataclass
class Labelled:
    pixels: Array  # bytes of [images, height, width, channels]
    classes: list[str]  # for each image
    splits: list[str]  # for each image: train, val or test
    class_names: list[str] | None = None  # if they have an order of their own
    pixel_range: list[float] | None = None  # the values that became 0 and 255, if not those
    is_cropped: bool = False  # to their shape, where other pictures are stretched


def concatenated(sets: list[Labelled]) -> Labelled:
    if len(shapes := {each.pixels.shape[1:] for each in sets}) > 1:
        raise CapsNetError(f"the splits' images differ in shape, {sorted(shapes)}; give --size")
    return Labelled(
        np.concatenate([each.pixels for each in sets]) if len(sets) > 1 else sets[0].pixels,
        [name for each in sets for name in each.classes],
        [split for each in sets for split in each.splits],
        sets[0].class_names,
        next((each.pixel_range for each in sets if each.pixel_range), None),
        sets[0].is_cropped,
    )


def as_arrays(data: Labelled, test_fraction: float, seed: int) -> dict[str, Array]:
    """The .npz's arrays. A split that the data lacks is held out from its training images."""
    present = sorted({*one_spelling(data.classes).values()}, key=natural_order)
    if len(present) < 2:
        raise CapsNetError(
            f"every picture is of the class {present[0]}; training needs two or more"
        )
    has_own_order = data.class_names and (class_numbers(present, data.class_names) >= 0).all()
    names = data.class_names if data.class_names and has_own_order else present
    labels, splits = class_numbers(data.classes, names), np.array(data.splits, "U5")
    pictures = image_hashes(data.pixels)  # copies have one hash, and go to one split
    fractions = {"test": test_fraction, "val": 0.1}
    to_hold_out = [split for split in fractions if split not in data.splits]
    for label in np.unique(labels):
        count = len(np.unique(pictures[(labels == label) & (splits == "train")]))
        if count <= len(to_hold_out):
            raise CapsNetError(
                f"the class {names[label]} has {count} different training pictures; "
                f"it needs {len(to_hold_out) + 1} or more"
            )
    for split in to_hold_out:
        rows = np.flatnonzero(splits == "train")
        held = stratified_sample(labels[rows], pictures[rows], fractions[split], seed % 2**32)
        splits[rows[held]] = split
    arrays = {"class_names": np.array(names)}
    for split in SPLITS:
        if split not in splits:
            raise CapsNetError(f"no pictures are left for {split}; lower --test-share")
        arrays |= {
            f"x_{split}": data.pixels[splits == split],
            f"y_{split}": labels[splits == split],
        }
    if labels.min() > 0:  # or they could be taken to count from 1
        arrays["first_label"] = np.array(0)
    if data.is_cropped:
        arrays["cropped"] = np.array(True)
    if data.pixel_range:
        arrays["pixel_range"] = np.array(data.pixel_range)
    return arrays
