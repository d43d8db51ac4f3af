"""The difference between two networks that were trained with the same seeds.

Axes: S seeds, I test images.
"""

import math
from dataclasses import dataclass

from capsnet_support.arrays import Array
from capsnet_tools.bench.results import sampling_error

Z_95 = 1.96


@dataclass(frozen=True)
class Difference:
    """In points of error. Below zero, the network is better than the one it is compared with."""

    mean: float
    interval: list[float]  # 95%, over the seeds
    sampling_error: float  # over the test images, which all the seeds share

    @classmethod
    def between(cls, wrong: Array, first_wrong: Array) -> "Difference":
        """Each says whether an image is misread, and is [S, I]. The interval is Student's."""
        from scipy import stats

        differences = wrong.astype(float) - first_wrong
        by_seed, seeds = 100 * differences.mean(axis=1), len(differences)
        mean = float(by_seed.mean())
        reach = float(stats.t.ppf(0.975, seeds - 1) * by_seed.std(ddof=1) / math.sqrt(seeds))
        return cls(mean, [mean - reach, mean + reach], sampling_error(differences.mean(axis=0)))

    @property
    def verdict(self) -> str:
        """A difference counts only if neither other seeds nor other test images could undo it."""
        low, high = self.interval
        if low <= 0 <= high or abs(self.mean) <= Z_95 * self.sampling_error:
            return "within chance"
        return "better" if self.mean < 0 else "worse"
