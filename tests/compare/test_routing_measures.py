"""The five measures, on routings whose answers are known."""

import math

import numpy as np
import pytest
import reference
from helpers import saved_arrays
from scipy import special, stats

import capsnet
from capsnet import tf
from capsnet_support.attaching.parts import Parts
from capsnet_support.run import PAIRS, Run
from capsnet_tools.routing_measures import measure_routing

LABELS = np.array([0, 0, 1, 1, 2, 2, 3, 3])
IMAGES = np.ones((8, 17, 17)) * LABELS[:, None, None] / 4  # an image's grey tells its class


def five_capsules(X, settings, fast, is_training):
    """Three hold the class, one is silent, and one is a little longer than that."""
    label = tf.one_hot(tf.cast(tf.round(4 * X[:, 0, 0, 0]), tf.int32), 8)
    return label[:, None] * [[1.0], [1.0], [1.0], [0.0], [0.02]]


def by_vote(u, W, rounds):
    """Round 1 leans to class 0. Later, each capsule gives 0.7 to its image's class."""
    couplings = 0.1 + 0.6 * tf.tile(u[:, :1, :4], [1, 5, 1])
    if rounds == 1:
        couplings = 0 * couplings + 0.25
    tf.identity(couplings, name="couplings")
    votes = tf.reduce_mean(couplings, axis=1) + np.float32([0.03, 0.02, 0.01, 0])
    return votes[..., None] * tf.one_hot(0, 16)


def measured(routing, labels=LABELS, task=Run.task):
    run = Run(capsnet.Settings(batch_size=3), (17, 17, 1), list("abcd"), task=task)
    parts = Parts(primary_capsules=five_capsules, routing=routing)
    with tf.Graph().as_default():
        tensors = capsnet.build_graph(run.settings, *run.sizes, parts=parts, optimiser=False)
        network = capsnet.Network(run, tensors, tf.Session(), parts)
        network.session.run(tf.global_variables_initializer())
    with network:
        return measure_routing(network, IMAGES, labels)


def test_a_routing_that_alone_decides():
    assert measured(by_vote, np.eye(4)[LABELS]) == pytest.approx(
        {
            "Error, %": 0,
            "Entropy": stats.entropy([0.7, 0.1, 0.1, 0.1]),
            "Variation, %": 100 * np.std([0.7, 0.1, 0.1, 0.1]) / 0.25,
            "Answers changed, %": 75,
            "Error if equal, %": 75,
            "Dead capsules, %": 20,
        }
    )


def test_with_two_labels_an_answer_is_the_two_longest():
    # The second longest is class 0, or else 1. With equal couplings the two are always 0 and 1.
    found = measured(by_vote, np.c_[LABELS, [1, 2, 0, 0, 0, 0, 0, 1]], PAIRS)
    names = "Error, %", "Answers changed, %", "Error if equal, %"
    assert [found[name] for name in names] == [25, 50, 62.5]
    with pytest.raises(capsnet.CapsNetError, match="two labels"):
        measured(by_vote, LABELS, PAIRS)


def test_couplings_that_are_uneven_but_the_same_for_every_image():
    def fixed(u, W, rounds):
        couplings = tf.identity(0 * u[..., :4] + [0.0, 6.0, -2.0, 0.0], name="couplings")
        return tf.nn.softmax(tf.reduce_mean(couplings, axis=1))[..., None] * tf.one_hot(0, 16)

    found = measured(fixed)
    assert found["Entropy"] == pytest.approx(stats.entropy([6, 2]))
    assert found["Variation, %"] == pytest.approx(0, abs=1e-4)
    assert found["Answers changed, %"] is None  # it has no rounds


def test_a_measure_that_cannot_be_taken_is_not_made_up():
    def named_on_the_side(u, W, rounds):
        tf.nn.softmax(u[..., :4], name="couplings")
        steps = capsnet.variable("steps", [rounds], tf.ones_initializer())
        return tf.reduce_sum(steps) * capsnet.Predictions(u, W).total()

    found = measured(named_on_the_side)
    assert found["Error if equal, %"] is found["Answers changed, %"] is None
    with pytest.raises(capsnet.CapsNetError, match="named couplings"):
        measured(lambda u, W, rounds: capsnet.Predictions(u, W).total())


@pytest.mark.parametrize("fast", [False, True])
def test_the_articles_routing_with_and_without_its_tiles(fast, digit_run, digits):
    images, labels = digits["x_test"][::4], digits["y_test"][::4]
    W = saved_arrays(digit_run, "best")["W"]
    with capsnet.restore(digit_run, fast=fast) as network:
        found = measure_routing(network, images, labels)
        primary = network.fetch("caps1_output", images)
    first, second = (np.array([reference.route(u, W, n) for u in primary]) for n in (1, 2))
    couplings = special.softmax(
        np.einsum("nkij,bnj,bki->bnk", W[0], primary, first, optimize=True), 2
    )
    first, second = (reference.length(each).argmax(axis=1) for each in (first, second))
    assert found == pytest.approx(
        {
            "Error, %": 100 * np.mean(second != labels),
            "Entropy": stats.entropy(couplings, axis=2).mean(),
            "Variation, %": 1000 * couplings.std(axis=0).mean(),
            "Answers changed, %": 100 * np.mean(first != second),
            "Error if equal, %": 100 * np.mean(first != labels),
            "Dead capsules, %": 100 * np.mean(reference.length(primary).mean(axis=0) < 0.01),
        },
        rel=1e-4,
    )
    assert found["Entropy"] < math.log(10) - 1e-3
