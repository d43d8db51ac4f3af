"""The two tasks' generators, losses and baseline, each against its definition."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.random import RandomState
from scipy import ndimage, special, stats

import capsnet
from capsnet import tf
from capsnet_support.attaching.parts import training_feed
from capsnet_support.data.dataset import Split
from capsnet_support.training.features import FeatureCache
from capsnet_tools.compare import affine, overlap
from capsnet_tools.compare.entrants import entered
from capsnet_tools.routing_measures import are_right

OVERLAP, AFFINE = overlap.Overlap(), affine.Affine()


def contenders(task, data, preset="deep"):
    """The capsules and the baseline."""
    settings = task.settings(capsnet.PRESETS[preset], {"seed": 1}, data)
    return entered(
        ["dynamic", "baseline"], task, settings, task.arranged(data), Path(), None, FeatureCache()
    )


@pytest.fixture(scope="module")
def some(digits):
    """Sixty digits to train on and twenty each to validate and to test."""
    x, y = digits["x_train"][::40], digits["y_train"][::40]
    rows = np.arange(100) % 5
    parts = {"train": rows > 1, "val": rows == 0, "test": rows == 1}
    arrays = {f"x_{part}": x[chosen] for part, chosen in parts.items()}
    return capsnet.load_data(arrays | {f"y_{part}": y[chosen] for part, chosen in parts.items()})


def places_in(split):
    """Every way to put one of the 28×28 digits on 36×36: its label, row and corner by its bytes."""
    return {
        np.pad(image, [(top, 8 - top), (left, 8 - left), (0, 0)]).tobytes(): (label, row, top, left)
        for row, (image, label) in enumerate(zip(split.images, split.labels, strict=True))
        for top in range(9)
        for left in range(9)
    }


def ink_box(image):
    return image[ndimage.find_objects((image > 0).astype(int))[0]]


@pytest.mark.parametrize("part", ["train", "validation", "test"])
def test_a_pair_is_two_moved_digits_of_its_own_split_and_of_two_classes(some, part):
    split = getattr(OVERLAP.arranged(some), part)
    places = places_in(getattr(some, part))
    pairs = overlap.make_pairs(
        split.images.repeat(10, 0), split.labels.repeat(10), split, RandomState(0)
    )
    found = np.array([[places[digit.tobytes()] for digit in pair] for pair in pairs.digits])
    labels, rows, tops, lefts = np.moveaxis(found, -1, 0)
    np.testing.assert_array_equal(labels, pairs.labels)
    np.testing.assert_array_equal(rows[:, 0], np.arange(len(split)).repeat(10))
    assert (labels[:, 0] != labels[:, 1]).all()
    for corners in (tops, lefts):
        assert set(corners[:, 0]) == set(corners[:, 1]) == set(range(9))
        assert (corners[:, 0] != corners[:, 1]).mean() > 0.7
    added = pairs.digits[:, 0] + pairs.digits[:, 1]
    assert added.max() > 1
    np.testing.assert_array_equal(pairs.images, np.minimum(added, 1))


def test_a_step_and_a_seed_decide_the_pairs_and_the_control_gets_the_same(some):
    data = OVERLAP.arranged(some)
    capsules, baseline = contenders(OVERLAP, some)

    def images(contender, step, **changes):
        return contender.parts.batches(data.train, replace(contender.settings, **changes), step)[
            "X"
        ]

    np.testing.assert_array_equal(images(capsules, 3), images(baseline, 3))
    assert not np.array_equal(images(capsules, 3), images(capsules, 4))
    assert not np.array_equal(images(capsules, 3), images(capsules, 3, seed=2))


def test_a_pair_is_right_only_with_both_of_the_two_longest():
    lengths = np.array([[0.9, 0.8, 0.1, 0.0], [0.9, 0.2, 0.3, 0.0], [0.0, 0.1, 0.5, 0.6]])
    labels = np.array([[1, 0]] * 3)
    assert are_right(lengths, labels).tolist() == [True, False, False]
    found = overlap.are_found(lengths, labels)
    assert found.tolist() == [[True, True], [False, True], [False, False]]


def test_a_pair_is_seen_if_either_of_its_digits_is(some):
    test, seen = OVERLAP.arranged(some).test, some.test[:5]
    places = places_in(seen)
    pairs = overlap.fixed_pairs(test).digits
    expected = [any(digit.tobytes() in places for digit in pair) for pair in pairs]
    assert OVERLAP.tested(test, np.arange(20) < 5).is_seen.tolist() == expected
    assert sum(expected) > 5


def computed(contender, data, batch, names):
    """Some tensors of the untrained network, and its weights."""
    with tf.Graph().as_default(), tf.Session() as session:
        sizes = data.image_shape, len(data.class_names)
        tensors = capsnet.build_graph(
            contender.settings, *sizes, fast=True, parts=contender.parts, optimiser=False
        )
        session.run(tf.global_variables_initializer())
        weights = session.run({each.op.name: each for each in tf.global_variables()})
        return session.run(
            [tensors[name] for name in names], training_feed(batch, tensors)
        ), weights


@pytest.mark.usefixtures("full_depth")
def test_the_pair_loss_has_both_labels_and_one_decoder_for_both_digits(some):
    data = OVERLAP.arranged(some)
    capsules, _ = contenders(OVERLAP, some)
    pairs = overlap.fixed_pairs(data.test)[::7]
    (loss,), weights = computed(capsules, data, overlap.pair_values(pairs, 10), ["loss"])
    expected = np.zeros(3)
    for which in (0, 1):
        result = reference.forward(
            weights, pairs.images, pairs.labels[:, which], capsules.settings, training=True
        )
        errors = result["decoder_output"] - pairs.digits[:, which].reshape(3, -1)
        expected += 0.0005 * (errors**2).sum(axis=1)
    for row, digit in np.ndindex(3, 10):
        length, present = result["y_proba"][row, digit], digit in pairs.labels[row]
        expected[row] += max(0, 0.9 - length) ** 2 if present else 0.5 * max(0, length - 0.1) ** 2
    assert loss == pytest.approx(expected.mean(), rel=1e-4)


@pytest.mark.usefixtures("full_depth")
def test_the_control_is_the_same_convolutions_and_a_dense_head_the_size_of_w_and_draws_too(some):
    data = OVERLAP.arranged(some)
    _, baseline = contenders(OVERLAP, some)
    pairs = overlap.fixed_pairs(data.test)[::7]
    batch = overlap.pair_values(pairs, 10)
    (loss, lengths), weights = computed(baseline, data, batch, ["loss", "y_proba"])
    maps = reference.deep_stem(weights, pairs.images, training=True).reshape(3, -1)

    def layer(inputs, name):
        return inputs @ weights[f"{name}/kernel"] + weights[f"{name}/bias"]

    hidden = layer(maps, "head")
    chances = special.expit(layer(hidden.clip(0), "logits"))
    is_present = np.array([[digit in labels for digit in range(10)] for labels in pairs.labels])
    expected = -np.log(np.where(is_present, chances, 1 - chances)).sum()
    for (row, which), digit in np.ndenumerate(pairs.labels):
        masked, units = np.zeros((10, 16)), hidden[row].reshape(10, 16)[digit]
        masked[digit] = chances[row, digit] * units / np.linalg.norm(units)
        decoded = layer(layer(masked.ravel(), "hidden1").clip(0), "hidden2").clip(0)
        drawn = special.expit(layer(decoded, "decoder_output"))
        expected += 0.0005 * ((drawn - pairs.digits[row, which].ravel()) ** 2).sum()
    assert loss == pytest.approx(expected / 3, 1e-4)
    np.testing.assert_allclose(lengths[:, 0, :, 0], chances, atol=1e-4)
    assert "W" not in weights and weights["head/kernel"].size == maps.shape[1] * 10 * 16


@pytest.mark.usefixtures("full_depth")
def test_the_baselines_convolutions_take_steps_as_large_as_the_capsules(some):
    data, sizes = OVERLAP.arranged(some), []
    for contender in contenders(OVERLAP, some):
        with tf.Graph().as_default(), tf.Session() as session:
            tensors = capsnet.build_graph(
                contender.settings, data.image_shape, fast=True, parts=contender.parts
            )
            session.run(tf.global_variables_initializer())
            before = session.run("stem4/kernel:0")
            batch = contender.parts.batches(data.train[::6], contender.settings, 0)
            session.run(tensors["training_op"], training_feed(batch, tensors))
            sizes.append(np.linalg.norm(session.run("stem4/kernel:0") - before))
    assert sizes[1] == pytest.approx(sizes[0], rel=0.1)


@settings(max_examples=25)
@given(*[st.floats(0.8, 1.25)] * 2, st.floats(-0.2, 0.2), st.floats(-20, 20))
def test_a_transform_is_scipys(some, down, across, shear, degrees):
    image = np.pad(some.test.images[7, :, :, 0], 12)
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    forward = np.diag([down, across]) @ [[1, shear], [0, 1]] @ np.array([[cos, -sin], [sin, cos]])
    back, middle = np.linalg.inv(forward), np.full(2, 25.5)
    expected = ndimage.affine_transform(image, back, middle - back @ middle, order=1)
    transform = affine.Transforms(*map(np.array, ([[down, across]], [shear], [degrees])))
    result = transform.apply(image[None, :, :, None])
    np.testing.assert_allclose(result[0, :, :, 0], expected, atol=1e-5)


def test_transformed_digits_fill_the_stated_ranges_and_keep_their_ink(some):
    plain = AFFINE.arranged(some).test[np.arange(600) % 20]
    warped, drawn = affine.transformed(plain)
    assert warped.pixels.shape == (600, 40, 40, 1)
    for values, low, high in (
        (drawn.degrees, -20, 20),
        (drawn.shears, -0.2, 0.2),
        (drawn.scales, 0.8, 1.25),
    ):
        np.testing.assert_allclose(
            [values.min(), values.max()], [low, high], atol=(high - low) / 50
        )
    assert stats.kstest(drawn.scales.ravel(), stats.loguniform(0.8, 1.25).cdf).pvalue > 0.01
    growth = warped.images.sum(axis=(1, 2, 3)) / plain.images.sum(axis=(1, 2, 3))
    # Ink grows by the determinant, but for the sampling of thin strokes.
    np.testing.assert_allclose(growth, drawn.scales.prod(axis=1), rtol=0.05)


@pytest.mark.parametrize("preset", capsnet.PRESETS)
def test_affine_trains_and_validates_on_the_authors_169_positions(some, preset):
    data, digit = AFFINE.arranged(some), some.train.pixels[9]
    positions = {
        np.pad(digit, [(top, 12 - top), (left, 12 - left), (0, 0)]).tobytes()
        for top, left in np.ndindex(13, 13)
    }
    one_digit = data.train[np.full(2000, 9)]
    for network in contenders(AFFINE, some, preset):
        images, _ = capsnet.training_batch(one_digit, replace(network.settings, batch_size=2000), 0)
        assert {np.rint(255 * image).astype("uint8").tobytes() for image in images} == positions
    assert {image.tobytes() for image in affine.moved(one_digit).pixels} == positions


def test_a_blank_image_and_one_too_large_are_placed():
    pixels = np.stack([np.zeros((9, 9, 1), "uint8"), np.ones((9, 9, 1), "uint8")])
    placed = Split(affine.placed(pixels, (7, 8, 1), RandomState(0)), np.arange(2))
    assert placed.pixels.sum(axis=(1, 2, 3)).tolist() == [0, 56]


def test_networks_are_stopped_nearest_to_the_weaker_ones_best():
    accuracies = [np.array([0.90, 0.97, 0.985, 0.99]), np.array([0.80, 0.95, 0.98, 0.97])]
    assert affine.epochs_at_equal_accuracy(accuracies) == [3, 3]
