"""Cut a mark into strips, where two digits might meet. The network then chooses among the cuts."""

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.pictures.handwriting.segmentation import Mark, TextRow, joined

STRIP = 0.17  # of the row's height
WIDE_STRIP = 1.2  # in strips
SLANTS = np.linspace(-0.2, 0.8, 11)  # columns to the right for each row up
SWERVE = 0.12  # what a cut pays for a step sideways, against 1 for a pixel of ink


def slant_of(row: TextRow) -> float:
    """The slant along which the ink piles up most."""
    rows, columns = joined(row.marks).points.T

    def piling(slant: float) -> float:
        places = np.floor(columns + slant * rows).astype(int)
        piles = np.convolve(np.bincount(places - places.min()), [1, 2, 1])
        return float((piles**2).sum())

    return float(max(SLANTS, key=piling))


def cheapest_paths(costs: Array) -> tuple[Array, Array]:
    """From the top row down to each pixel: the least cost, and the column in the row before."""
    totals, previous = costs.copy(), np.zeros(costs.shape, int)
    columns = np.arange(costs.shape[1])
    options = np.clip(columns + np.array([[0], [-1], [1]]), 0, len(columns) - 1)  # 3,columns
    for row in range(1, len(costs)):
        offers = totals[row - 1][options] + np.array([[0], [SWERVE], [SWERVE]])
        previous[row] = options[offers.argmin(axis=0), columns]
        totals[row] += offers.min(axis=0)
    return totals, previous


def traced(previous: Array, ends: Array) -> Array:
    """The paths that end at these columns of the last row: [rows, paths]."""
    paths = [ends]
    for row in previous[:0:-1]:
        paths.append(row[paths[-1]])
    return np.array(paths[::-1])


def strips_of(mark: Mark, slant: float, height: float) -> list[Mark]:
    """The cuts follow the slant, and swerve to cross as little ink as they can."""
    rows = mark.points[:, 0] - mark.top
    columns = np.floor(mark.points[:, 1] + slant * rows).astype(int)
    columns -= columns.min()
    width, step = columns.max() + 1, max(2, round(STRIP * height))
    if width < 3 * step or mark.height < 2:
        return [mark]
    costs = np.zeros((mark.height, width))
    costs[rows, columns] = 1
    middle = mark.height // 2
    from_top, above = cheapest_paths(costs[: middle + 1])
    from_bottom, below = cheapest_paths(costs[middle:][::-1])
    through = from_top[-1] + from_bottom[-1] - costs[middle]
    starts = range(step // 2 + 1, width - step, step)
    crossings = np.array([start + through[start : start + step].argmin() for start in starts])
    cuts = np.vstack([traced(above, crossings), traced(below, crossings)[-2::-1]])  # rows,cuts
    # Two round digits share a wall, which those cuts avoid. So a wide strip is also cut straight.
    apart = np.diff(crossings) > WIDE_STRIP * step
    halfway = (crossings[:-1] + crossings[1:])[apart] // 2
    cuts = np.hstack([cuts, np.tile(halfway, (mark.height, 1))])
    numbers = (columns[:, None] > cuts[rows]).sum(axis=1)
    strips = (mark.points[numbers == number] for number in np.unique(numbers))
    return [Mark(points, mark.mass * len(points) / len(mark.points)) for points in strips]
