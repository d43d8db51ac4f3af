"""The yardsticks: logistic regression on the backbone's features, and on the pixels.

Axes: I images, F features, K classes.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.data.dataset import Dataset


def fit_logistic(features: Array, labels: Array, classes: int) -> tuple[Array, Array]:
    """The weights [F, K] and the biases [K] that minimise the summed cross-entropy, with equal
    weight for each class, plus half the sum of the squared weights."""
    from scipy import optimize, special

    counts, one_hot = np.bincount(labels, minlength=classes), np.eye(classes)[labels]
    image_weights = len(labels) / (np.count_nonzero(counts) * counts[labels, None])  # I,1

    def loss_and_gradient(flat: Array) -> tuple[float, Array]:
        weights, biases = flat[:-classes].reshape(-1, classes), flat[-classes:]
        log_probabilities = special.log_softmax(features @ weights + biases, axis=1)
        loss = -(image_weights * one_hot * log_probabilities).sum() + (weights**2).sum() / 2
        errors = image_weights * (np.exp(log_probabilities) - one_hot)  # I,K
        return loss, np.append(features.T @ errors + weights, errors.sum(axis=0))

    start = np.zeros((features.shape[1] + 1) * classes)
    flat = optimize.minimize(loss_and_gradient, start, jac=True, method="L-BFGS-B").x
    return flat[:-classes].reshape(-1, classes), flat[-classes:]


@dataclass(frozen=True)
class Linear:
    """It has no seed, rate or checkpoint, since its loss's one minimum is quickly found."""

    kind: str
    features_of: Callable[[Array], Array]  # from pixels to [I, F]
    standardises: bool  # pixels share one scale already, and a border's would be all noise

    def probabilities(self, data: Dataset) -> tuple[Array, Array, int]:
        """Of the validation and of the test images, each [I, K], and the number of parameters."""
        from scipy import special

        found = [self.features_of(split.pixels) for split in data.splits]
        mean = found[0].mean(axis=0, dtype=float)
        stddev = found[0].std(axis=0) + 1e-3 if self.standardises else 1
        train, *others = ((features - mean) / stddev for features in found)
        weights, biases = fit_logistic(train, data.train.labels, len(data.class_names))
        validation, test = (special.softmax(each @ weights + biases, axis=1) for each in others)
        return validation, test, weights.size + biases.size
