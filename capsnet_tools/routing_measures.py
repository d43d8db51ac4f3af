"""What a trained routing does, in five measures. docs/routing.md defines them.

Axes: I images, B images of a batch, N primary capsules, K classes, L labels of an image.
"""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import capsnet
from capsnet_support.arrays import Array
from capsnet_support.data.dataset import Split
from capsnet_support.data.inputs import as_input
from capsnet_support.messages import CapsNetError
from capsnet_support.model.sizes import family_of
from capsnet_support.run import PAIRS
from capsnet_support.scoring.network import Network, Trained, lengths_of
from capsnet_support.tf1 import depends_on, tf
from capsnet_tools.routing_trace import pairs_of

ERROR, ENTROPY, VARIATION = "Error, %", "Entropy", "Variation, %"
CHANGED, ERROR_IF_EQUAL, DEAD = "Answers changed, %", "Error if equal, %", "Dead capsules, %"
DEAD_LENGTH = 0.01
MEANINGS = {
    ERROR: "Wrong answers, with the routing as it was trained",
    ENTROPY: "How evenly a primary capsule's last couplings are spread",
    VARIATION: "How far a coupling moves from image to image, against an equal coupling's size",
    CHANGED: "Answers that differ when the same weights route for one round only",
    ERROR_IF_EQUAL: "Wrong answers, when the last couplings are forced to be equal",
    DEAD: f"Primary capsules whose mean length is under {DEAD_LENGTH}",
}
REARRANGING_OPS = ("Identity", "Transpose", "Reshape", "Squeeze", "ExpandDims")
UNNAMED = "this routing has no tensor of shape (B, N, K) that is named couplings"
Measures = dict[str, float | None]  # by heading; None where a measure does not apply


def longest(lengths: Array, count: int) -> Array:
    """Each image's answers, the longest capsule first: [I, K] to [I, count]."""
    return np.argsort(-lengths, axis=1, kind="stable")[:, :count]


def are_right(lengths: Array, labels: Array) -> Array:
    """Whether an image's L labels are its L longest capsules: [I, K] and [I, L] to [I]."""
    answers = longest(lengths, labels.shape[1])
    return np.asarray((np.sort(answers) == np.sort(labels)).all(axis=1))


def percent_wrong(lengths: Array, labels: Array) -> float:
    return 100 * float(np.mean(~are_right(lengths, labels)))


def couplings_name(network: Network) -> str | None:
    """The last couplings are called `couplings`, or `routing_weights` with the article's tiles."""
    pairs = pairs_of(network)
    if "couplings" in network.tensors and network.tensors["couplings"].shape[1:] == pairs:
        return "couplings"
    rounds = [name for name in network.tensors if family_of(name) == "routing_weights"]
    return rounds[-1] if rounds and network.tensors[rounds[-1]].shape[1:3] == pairs else None


def as_routed(couplings: tf.Tensor, capsules: tf.Tensor) -> tf.Tensor | None:
    """The tensor that the capsules are computed from, if the named one is only a copy of it."""
    while not depends_on(capsules, couplings):
        if couplings.op.type not in REARRANGING_OPS:
            return None
        couplings = couplings.op.inputs[0]
    return couplings


def shares_of(couplings: Array) -> Array:
    """Not every routing's couplings are positive and sum to 1, so they are brought to that."""
    sizes = abs(couplings.reshape(couplings.shape[:3]).astype(float)) + 1e-30  # B,N,K
    return np.asarray(sizes / sizes.sum(axis=2, keepdims=True))


@contextlib.contextmanager
def with_one_round(network: Network) -> Iterator[Network | None]:
    """The same weights. None if it has one round already, or if its variables count the rounds."""
    run, shorter = network.run, None
    if run.settings.routing_rounds > 1:
        variables = network.session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
        weights = network.session.run({each.op.name: each for each in variables})
        run = replace(run, settings=replace(run.settings, routing_rounds=1))
        with contextlib.suppress(CapsNetError):
            trained = Trained(
                capsnet.SCRIPT, run, Path(), weights, network.parts, answers_only=True
            )
            shorter = trained.open(fast=True)
    with shorter or contextlib.nullcontext():
        yield shorter


def measures_on(network: Network, split: Split, labels: Array) -> Measures:
    """`labels` is [I, L]. The result is empty if the routing does not name its couplings."""
    if not (name := couplings_name(network)):
        return {}
    primary, y_proba = network.tensors["caps1_output"], network.tensors["y_proba"]
    routed, classes = as_routed(network.tensors[name], y_proba), len(network.run.class_names)
    fetches: list[Any] = [
        primary,
        network.tensors[name],
        y_proba,
        [] if routed is None else routed,
    ]
    lengths, if_equal, after_one_round = [], [], []  # of the class capsules, by batch
    sums = np.zeros((3, primary.shape[1], classes))  # of each share, its square and its entropy
    primary_lengths = np.zeros(primary.shape[1])
    with with_one_round(network) as shorter:
        for feed in network.feeds(split):
            u, couplings, v, routed_couplings = network.session.run(fetches, feed)
            lengths.append(lengths_of(v))
            shares = shares_of(couplings)
            sums += np.sum([shares, shares**2, -shares * np.log(shares)], axis=1)
            primary_lengths += np.linalg.norm(u, axis=-1).sum(axis=0)
            if routed is not None:
                equal = {primary: u, routed: np.full_like(routed_couplings, 1 / classes)}
                if_equal.append(lengths_of(network.session.run(y_proba, feed | equal)))
            if shorter:
                tensors = shorter.tensors
                v = shorter.session.run(tensors["y_proba"], {tensors["caps1_output"]: u})
                after_one_round.append(lengths_of(v))

    mean, mean_square, entropies = sums / len(split)  # each N,K
    entropy, found = float(entropies.sum(axis=1).mean()), np.concatenate(lengths)
    deviations = np.sqrt((mean_square - mean**2).clip(min=0))
    measures: Measures = {
        ERROR: percent_wrong(found, labels),
        ENTROPY: entropy,
        VARIATION: 100 * classes * float(deviations.mean()),
        CHANGED: None,
        ERROR_IF_EQUAL: None,
        DEAD: 100 * float(np.mean(primary_lengths / len(split) < DEAD_LENGTH)),
    }
    # A routing that gives the very same lengths with one round has no later ones.
    if after_one_round and not np.array_equal(first := np.concatenate(after_one_round), found):
        measures[CHANGED] = percent_wrong(found, longest(first, labels.shape[1]))
    if if_equal:
        measures[ERROR_IF_EQUAL] = percent_wrong(np.concatenate(if_equal), labels)
    elif math.isclose(entropy, math.log(classes)):  # they are equal already
        measures[ERROR_IF_EQUAL] = measures[ERROR]
    return measures


def measure_routing(network: Network, images: ArrayLike, labels: ArrayLike) -> Measures:
    """The images are as for `network.fetch`. An overlapping pair has a row of two labels."""
    if not couplings_name(network):
        raise CapsNetError(UNNAMED)
    reads_pairs = network.run.task == PAIRS
    if reads_pairs and np.shape(labels)[1:] != (2,):
        raise CapsNetError("this network reads overlapping pairs, so each image needs two labels")
    columns = np.transpose(labels) if reads_pairs else [labels]
    splits = [as_input(images, column, network.run) for column in columns]
    return measures_on(network, splits[0], np.stack([each.labels for each in splits], axis=1))


def as_text(heading: str, value: float) -> str:
    """An entropy needs four decimals, since most lie close to that of equal couplings."""
    return f"{value:.4f}" if heading == ENTROPY else f"{value:.2f}"
