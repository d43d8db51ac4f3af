"""Divide labelled images into the splits of an .npz."""

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.data.groups import dealt, groups_by_class
from capsnet_support.data.labels import class_numbers, natural_order, one_spelling
from capsnet_support.data.names import SPLITS
from capsnet_support.messages import CapsNetError
from capsnet_tools.importers.labelled import Labelled
from capsnet_tools.importers.tags import BY_PATTERN

VALIDATION_SHARE = 0.1  # of what is not tested on


def class_names_of(data: Labelled) -> list[str]:
    present = sorted({*one_spelling(data.classes).values()}, key=natural_order)
    if len(present) < 2:
        found = f"every picture is of the class {present[0]}" if present else "no picture is left"
        raise CapsNetError(f"{found}; training needs two or more classes")
    has_own_order = data.class_names and (class_numbers(present, data.class_names) >= 0).all()
    return data.class_names if data.class_names and has_own_order else present


def shares_to_deal(given_splits: set[str], test_share: float) -> dict[str, float]:
    """How the training images are divided. A split that the data lacks is taken from them."""
    test = 0 if "test" in given_splits else test_share
    validation = 0 if "val" in given_splits else VALIDATION_SHARE * (1 - test)
    shares = {"train": 1 - test - validation, "test": test, "val": validation}
    return {split: share for split, share in shares.items() if share}


def as_arrays(
    data: Labelled, names: list[str], groups: Array, test_share: float, seed: int
) -> dict[str, Array]:
    labels, splits = class_numbers(data.classes, names), np.array(data.splits, "U5")
    shares, rows = shares_to_deal({*data.splits}, test_share), np.flatnonzero(splits == "train")
    counts = groups_by_class(labels[rows], groups[rows])
    for label in np.unique(labels):
        if counts[label] < len(shares):
            sources = {t.source for row in np.flatnonzero(labels == label) for t in data.tags[row]}
            advice = f"; they are related by {' and by '.join(sorted(sources))}"
            advice += "" if BY_PATTERN in sources else ", which --group-column none ignores"
            raise CapsNetError(
                f"the class {names[label]} has {counts[label]} different training pictures, where "
                f"related ones count as one; it needs {len(shares)} or more"
                + (advice if sources else "")
            )
    splits[rows] = np.array([*shares])[dealt(labels[rows], groups[rows], [*shares.values()], seed)]
    for label in {*labels} - {*labels[splits == "train"]}:
        raise CapsNetError(
            f"no group of the class {names[label]} is left to train on; try another --seed"
        )

    arrays = {"class_names": np.array(names)}
    by_image = {"x": data.pixels, "y": labels, "files": np.array(data.files), "groups": groups}
    for split in SPLITS:
        if split not in splits:
            raise CapsNetError(f"no pictures are left for {split}; lower --test-share")
        arrays |= {f"{kind}_{split}": values[splits == split] for kind, values in by_image.items()}
    if labels.min() > 0:  # or they could be taken to count from 1
        arrays["first_label"] = np.array(0)
    if data.is_cropped:
        arrays["cropped"] = np.array(True)
    if data.pixel_range:
        arrays["pixel_range"] = np.array(data.pixel_range)
    return arrays
