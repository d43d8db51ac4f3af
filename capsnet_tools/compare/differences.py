"""The difference between two networks that were trained with the same seeds.

Axes: S seeds, I test images.
"""

import math
from dataclasses import dataclass

import numpy as np

from capsnet_support.arrays import Array


def reach_of(standard_error: float, values: int) -> float:
    """Half of Student's 95% interval, for the mean of so many values."""
    from scipy import stats

    return float(stats.t.ppf(0.975, values - 1) * standard_error)


def standard_error_of(values: Array) -> float:
    return math.sqrt(values.var(ddof=1) / len(values))


def with_two_more(by_image: Array) -> Array:
    """Add an image for each network that it alone misreads, as Bonett and Price (2012) do.

    Two networks that happen to agree on a few images are then not taken to agree on all others.
    """
    return np.append(by_image, [-1.0, 1.0])


@dataclass(frozen=True)
class Difference:
    """In points of error. Below zero, the network is better than the one it is compared with."""

    mean: float
    interval: list[float]  # 95%
    sampling_error: float  # over the test images, which all the seeds share

    @classmethod
    def between(cls, wrong: Array, first_wrong: Array) -> "Difference":
        """Each says whether an image is misread, and is [S, I].

        Other seeds and other test images could both move the difference, so their squares add.
        """
        differences = wrong.astype(float) - first_wrong
        by_seed, by_image = differences.mean(axis=1), with_two_more(differences.mean(axis=0))
        reaches = [
            reach_of(standard_error_of(each), len(each))
            for each in (by_seed, by_image)
            if len(each) > 1
        ]
        return cls.of(by_seed.mean(), by_image, math.hypot(*reaches))

    @classmethod
    def over_folds(cls, wrong: list[Array], first_wrong: list[Array]) -> "Difference":
        """Folds share training images, so the variance gets Nadeau and Bengio's correction.

        Their test images differ, so their spread already holds the images' own, which is its floor.
        """
        pairs, folds = zip(wrong, first_wrong, strict=True), len(wrong)
        differences = [(ours.astype(float) - first).mean(axis=0) for ours, first in pairs]
        by_fold = np.array([each.mean() for each in differences])
        by_image = with_two_more(np.concatenate(differences))
        corrected = math.sqrt((1 / folds + 1 / (folds - 1)) * by_fold.var(ddof=1))
        floor = reach_of(standard_error_of(by_image), len(by_image))
        return cls.of(by_fold.mean(), by_image, max(reach_of(corrected, folds), floor))

    @classmethod
    def of(cls, mean: float, by_image: Array, reach: float) -> "Difference":
        middle = mean * (len(by_image) - 2) / len(by_image)  # the two added images count in it
        interval = (100 * np.clip([middle - reach, middle + reach], -1, 1)).tolist()
        return cls(float(100 * mean), interval, 100 * standard_error_of(by_image))

    @property
    def verdict(self) -> str:
        low, high = self.interval
        if low <= 0 <= high:
            return "within chance"
        return "better" if self.mean < 0 else "worse"
