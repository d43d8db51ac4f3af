"""Cross-validation: every image is tested once, by networks that saw none of its group."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from capsnet_support.arrays import Array
from capsnet_support.data.dataset import Dataset, Split, seen_hashes
from capsnet_support.data.groups import dealt, groups_by_class, groups_of, hold_out_validation
from capsnet_support.data.loading import Source
from capsnet_support.messages import CapsNetError
from capsnet_support.scoring.results import are_seen

FEWEST_GROUPS = 4  # of a class: half of them may be tested, and the rest must train and validate


@dataclass(frozen=True)
class Division:
    """Images to train, validate and test on: the data's own splits, or those of a fold."""

    source: Source  # for `fit`
    data: Dataset
    is_seen: Array  # whether each test image, or a relative of it, is in the other two splits
    fold: int | None = None  # from 1

    @classmethod
    def of(cls, source: Source, data: Dataset, fold: int | None = None) -> Self:
        hashes = "".join(seen_hashes(data, {}).values())
        return cls(source, data, are_seen(data.test, data, hashes), fold)


def as_source(data: Dataset) -> dict[str, ArrayLike]:
    """All that `fit` needs of the data. The test images stay out."""
    arrays: dict[str, ArrayLike] = {"class_names": data.class_names, "cropped": data.is_cropped}
    for name, split in (("train", data.train), ("val", data.validation)):
        arrays |= {f"x_{name}": split.pixels, f"y_{name}": split.labels}
    return (
        arrays
        | {"first_label": 0}
        | ({"pixel_range": data.pixel_range} if data.pixel_range else {})
    )


@dataclass(frozen=True)
class Folds:
    data: Dataset
    pooled: Split  # all its splits
    fold_of: Array  # each image's, from 1
    count: int

    @classmethod
    def of(cls, data: Dataset, count: int, seed: int) -> Self:
        names = "pixels", "labels", "files", "groups"
        pooled = Split(**{n: np.concatenate([getattr(s, n) for s in data.splits]) for n in names})
        groups = groups_of(pooled)
        label, fewest = groups_by_class(pooled.labels, groups).most_common()[-1]
        if fewest < max(count, FEWEST_GROUPS):
            raise CapsNetError(
                f"the class {data.class_names[label]} has {fewest} different images, where related "
                f"ones count as one, and --folds {count} needs {max(count, FEWEST_GROUPS)}"
            )
        fold_of = 1 + dealt(pooled.labels, groups, [1 / count] * count, seed)
        return cls(data, replace(pooled, groups=groups.astype(str)), fold_of, count)

    def __iter__(self) -> Iterator[Division]:
        """One at a time, since each holds a copy of the images."""
        for fold in range(1, self.count + 1):
            train, validation = hold_out_validation(self.pooled[self.fold_of != fold])
            test = self.pooled[self.fold_of == fold]
            data = replace(self.data, train=train, validation=validation, test=test)
            yield Division.of(as_source(data), data, fold)
