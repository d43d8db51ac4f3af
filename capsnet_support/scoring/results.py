"""Score a split, and score apart the images that the run has not seen."""

from typing import Any

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.data.dataset import Split
from capsnet_support.model.network import Network
from capsnet_support.scoring.metrics import classification_metrics


def results_on(network: Network, split: Split, is_seen: Array) -> tuple[dict[str, Any], Array]:
    """Return the keys of eval's JSON, and the capsules' lengths."""
    names, means = network.run.class_names, dict[str, float]()
    lengths = np.zeros((len(split), len(names)))
    unseen = None
    for rows, are_new in ((~is_seen, True), (is_seen, False)):
        if rows.any():
            scores, lengths[rows] = network.score(split if rows.all() else split[rows])
            means = {name: means.get(name, 0) + scores[name] * rows.mean() for name in scores}
            if are_new:
                unseen = scores | classification_metrics(lengths[rows], split.labels[rows], names)
    results = means | classification_metrics(lengths, split.labels, names)
    results |= {"seen": int(is_seen.sum()), "unseen_accuracy": unseen and unseen["accuracy"]}
    return results | {"unseen": unseen}, lengths
