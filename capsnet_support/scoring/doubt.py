"""When an answer is doubtful: its longest capsule leads the next by too little."""

import numpy as np

from capsnet_support.arrays import Array

MARKS_PER_ERROR = 3.0  # errors gather among the shortest leads, but not alone
USUAL_LIMIT = 0.3  # of all the answers


def leads(lengths: Array) -> Array:
    ordered = np.sort(lengths, axis=-1)
    return np.asarray(ordered[..., -1] - ordered[..., -2])


def choose_sure_lead(lengths: Array, labels: Array) -> float:
    """A run's own threshold, which marks more of its validation images the more it gets wrong."""
    # One error is added, since a small set can be all right by luck.
    error_rate = ((lengths.argmax(axis=1) != labels).sum() + 1) / (len(labels) + 1)
    marked = min(MARKS_PER_ERROR * error_rate, max(USUAL_LIMIT, 1.5 * error_rate), 1.0)
    return float(np.quantile(leads(lengths), marked))
