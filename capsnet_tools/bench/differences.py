"""The difference between two networks that were trained with the same seeds.

Axes: S seeds, I test images.
"""

import math
from dataclasses import dataclass

import numpy as np

from capsnet_support.arrays import Array
from capsnet_tools.bench.results import sampling_error

Z_95 = 1.96


@dataclass(frozen=True)
class Difference:
    """In points of error. Below zero, the network is better than the one it is compared with."""

    mean: float
    interval: list[float]  # 95%, over the seeds or the folds
    sampling_error: float  # over the test images, which all the seeds share

    @classmethod
    def between(cls, wrong: Array, first_wrong: Array) -> "Difference":
        """Each says whether an image is misread, and is [S, I]."""
        differences = wrong.astype(float) - first_wrong
        return cls.of(differences.mean(axis=1), differences.mean(axis=0), 1 / len(differences))

    @classmethod
    def over_folds(cls, wrong: list[Array], first_wrong: list[Array]) -> "Difference":
        """Folds share training images, so the variance gets Nadeau and Bengio's correction."""
        pairs, folds = zip(wrong, first_wrong, strict=True), len(wrong)
        by_image = [(ours.astype(float) - first).mean(axis=0) for ours, first in pairs]
        by_fold = np.array([each.mean() for each in by_image])
        return cls.of(by_fold, np.concatenate(by_image), 1 / folds + 1 / (folds - 1))

    @classmethod
    def of(cls, repeats: Array, by_image: Array, variance_factor: float) -> "Difference":
        """The interval is Student's. The factor turns the repeats' variance into their mean's."""
        from scipy import stats

        mean, standard_error = repeats.mean(), math.sqrt(variance_factor * repeats.var(ddof=1))
        reach = stats.t.ppf(0.975, len(repeats) - 1) * standard_error
        interval = [float(100 * (mean - reach)), float(100 * (mean + reach))]
        return cls(float(100 * mean), interval, sampling_error(by_image))

    @property
    def verdict(self) -> str:
        """A difference counts only if neither other seeds nor other test images could undo it."""
        low, high = self.interval
        if low <= 0 <= high or abs(self.mean) <= Z_95 * self.sampling_error:
            return "within chance"
        return "better" if self.mean < 0 else "worse"
