"""Tell two overlapping digits apart.

Axes: B pairs, H rows, W columns, C channels, K classes.
"""

import functools
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.random import RandomState

import capsnet
from capsnet_support.arrays import Array, random_state
from capsnet_support.attaching.parts import training_feed
from capsnet_support.data.batches import training_batch
from capsnet_support.data.dataset import Dataset, Split
from capsnet_support.messages import CapsNetError
from capsnet_support.model.layers import keep
from capsnet_support.run import PAIRS
from capsnet_support.scoring.network import Network, lengths_of
from capsnet_support.settings import Settings
from capsnet_support.tf1 import Tensors, tf
from capsnet_tools.compare.baseline import baseline_parts, baseline_settings, cross_entropy
from capsnet_tools.compare.contenders import Contender
from capsnet_tools.compare.results import Results, Row, percent
from capsnet_tools.compare.scores import Scores, Tested
from capsnet_tools.compare.task import CanvasTask
from capsnet_tools.routing_measures import are_right, longest

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MARGIN = 4  # 28×28 becomes 36×36, and a digit moves by up to this much each way
PUBLISHED = {"its CNN": 8.1, "one round": 7.5, "three rounds": 5.2}
PAIR_ERROR = "Pair error, %"
SHOWN_RIGHT, SHOWN_WRONG = 7, 3
RED, GREEN = (1.0, 0.2, 0.0), (0.0, 0.8, 0.4)


@dataclass(frozen=True)
class Pairs:
    digits: Array  # B,2,H,W,C: each alone, already moved
    labels: Array  # B,2
    partners: Array  # B: the second digit's row in its split

    def __getitem__(self, rows: Array | slice) -> "Pairs":
        return Pairs(self.digits[rows], self.labels[rows], self.partners[rows])

    @property
    def images(self) -> Array:
        return np.asarray(self.digits.sum(axis=1).clip(max=1))


def make_pairs(images: Array, labels: Array, partners: Split, rng: RandomState) -> Pairs:
    """Give each image a partner of another class, and move both."""
    rows = rng.randint(len(partners), size=len(labels))
    while (same := partners.labels[rows] == labels).any():
        rows[same] = rng.randint(len(partners), size=same.sum())
    second = partners[rows]
    digits = np.stack([images, second.images], axis=1)
    for pair in digits:
        for digit in pair:  # only the black margin rolls round the edge
            digit[:] = np.roll(digit, rng.randint(-MARGIN, MARGIN + 1, 2), axis=(0, 1))
    return Pairs(digits, np.stack([labels, second.labels], axis=1), rows)


def fixed_pairs(split: Split) -> Pairs:
    """A pair for each digit, the same for every network and seed."""
    return make_pairs(split.images, split.labels, split, random_state("pairs"))


def pair_values(pairs: Pairs, classes: int) -> dict[str, Any]:
    """What to feed, by tensor name. The default losses take `T` and `X_flat` as they are fed."""
    two_hot = np.eye(classes)[pairs.labels].sum(axis=1)  # B,K
    return {
        "X": pairs.images,
        "T": two_hot,
        "X_flat": pairs.digits[:, 0].reshape(len(two_hot), -1),
        "y": pairs.labels[:, 0],
        "X2": pairs.digits[:, 1],
        "y2": pairs.labels[:, 1],
    }


def pair_batch(train: Split, settings: Settings, step: int, *, classes: int) -> dict[str, Any]:
    images, labels = training_batch(train, settings, step)
    pairs = make_pairs(images, labels, train, random_state(settings.seed, "pairs", step))
    return pair_values(pairs, classes) | {"accuracy": np.nan}  # it knows of one label only


def two_digit_loss(tensors: Tensors, settings: Settings) -> tf.Tensor:
    """The default loss, and the error of the same decoder on the second digit."""
    X2 = keep(tf.placeholder_with_default(tensors["X"], tensors["X"].shape, name="X2"))
    y2 = keep(tf.placeholder_with_default(tensors["y"], [None], name="y2"))
    with tf.variable_scope("", reuse=True), tf.name_scope("second"):
        script = capsnet.SCRIPT.with_settings(settings)
        masked = script.mask_capsules(tensors["caps2_output"], y2, y2)
        decoded = script.decode(masked, tensors["X_flat"].shape[1])
        return script.total_loss(X2, decoded, tensors["stock_loss"])


def two_digit_cross_entropy(tensors: Tensors, settings: Settings) -> tf.Tensor:
    """The baseline's loss: the same, with cross-entropy in the margin loss's place."""
    first_drawing = settings.alpha(tensors["X_flat"].shape[1]) * tensors["reconstruction_loss"]
    loss = cross_entropy(tensors, settings) + first_drawing
    return two_digit_loss(tensors | {"stock_loss": loss}, settings)


def are_found(lengths: Array, labels: Array) -> Array:
    """Whether each label is among its pair's two answers: [B,2]."""
    return np.asarray((labels[:, :, None] == longest(lengths, 2)[:, None, :]).any(axis=2))


def validate_on_pairs(network: Network, split: Split) -> dict[str, float]:
    pairs, tensors, size = fixed_pairs(split), network.tensors, network.run.settings.batch_size
    losses = {name: tensors[name] for name in ("loss", "margin_loss", "reconstruction_loss")}
    totals = dict.fromkeys([*losses, "accuracy"], 0.0)
    for start in range(0, len(split), size):
        batch = pairs[start : start + size]
        values = pair_values(batch, len(network.run.class_names))
        feed = training_feed(values | {"is_training": False}, tensors)
        means, y_proba = network.session.run([losses, tensors["y_proba"]], feed)
        means["accuracy"] = are_right(lengths_of(y_proba), batch.labels).mean()
        for name, mean in means.items():
            totals[name] += float(mean) * len(y_proba)
    return {name: total / len(split) for name, total in totals.items()}


def drawn_apart(network: Network, pairs: Pairs, lengths: Array) -> "Figure":
    """Right pairs and wrong ones, picked at random, over the two longest capsules' drawings."""
    from capsnet_tools import figures

    is_right, answers = are_right(lengths, pairs.labels), longest(lengths, 2)
    rows = random_state("shown").permutation(len(answers))
    shown = np.r_[rows[is_right[rows]][:SHOWN_RIGHT], rows[~is_right[rows]][:SHOWN_WRONG]]
    pairs, answers, tensors = pairs[shown], answers[shown], network.tensors
    drawings = np.zeros((*pairs.images.shape[:3], 3))
    for labels, colour in zip(answers.T, (RED, GREEN), strict=True):
        feed = training_feed({"X": pairs.images, "y": labels, "is_training": False}, tensors)
        drawn = network.session.run(tensors["decoder_output"], feed).reshape(pairs.images.shape)
        drawings += drawn.mean(axis=-1, keepdims=True) * colour
    names = np.array(figures.drawable_names(network.run.class_names))
    captions = [" and ".join(names[labels]) for labels in np.sort(pairs.labels)]
    for labels, right in zip(np.sort(answers), is_right[shown], strict=True):
        captions.append(("" if right else "wrong: ") + " and ".join(names[labels]))
    greys = pairs.images.mean(axis=-1, keepdims=True).repeat(3, axis=-1)
    return figures.gallery(np.concatenate([greys, drawings]), captions, columns=len(shown))


class Overlap(CanvasTask):
    name, unit, margin = "overlap", "pairs", MARGIN
    default_settings: ClassVar = {  # the paper's decoder
        "decoder_activation": "sigmoid",
        "reconstruction_error": "sum",
        "reconstruction_weight": 0.0005,
    }

    def arranged(self, data: Dataset) -> Dataset:
        for name in ("train", "validation", "test"):
            if len(np.unique(getattr(data, name).labels)) < 3:
                raise CapsNetError(
                    f"overlap needs three classes or more, and the {name} images of "
                    f"{data.source} have fewer"
                )
        return super().arranged(data)

    def tested(self, test: Split, is_seen: Array) -> Tested:
        pairs = fixed_pairs(test)
        split = Split(255 * pairs.images, pairs.labels[:, 0])
        return Tested(split, pairs.labels, is_seen | is_seen[pairs.partners])

    def contender(self, network: Contender, data: Dataset) -> Contender:
        self.refuse_parts(network, "loss", "batches", "validation")
        batches = functools.partial(pair_batch, classes=len(data.class_names))
        parts = replace(
            network.parts, loss=two_digit_loss, batches=batches, validation=validate_on_pairs
        )
        return replace(network, parts=parts, task=PAIRS)

    def baseline(self, network: Contender, data: Dataset) -> Contender:
        network = self.contender(network, data)
        parts = baseline_parts(network.parts, network.settings, for_decoder=True)
        return replace(
            network,
            settings=baseline_settings(network.settings),
            parts=replace(parts, loss=two_digit_cross_entropy),
        )

    def results(
        self, runs: dict[str, list[Contender]], scores: dict[str, Scores], test: Split
    ) -> Results:
        rows: list[Row] = []
        for label, each in scores.items():
            found = [are_found(run.lengths, on.labels)[on.counted] for on, run in each.runs()]
            errors = {PAIR_ERROR: percent(each.wrong()[0])}
            errors["Digit error, %"] = percent(~np.array(found))
            rows.append({"Network": label} | errors | each.effort())
        for name, error in PUBLISHED.items():
            rows.append({"Network": f"The paper, on MNIST: {name}", PAIR_ERROR: error})
        first = next(iter(scores))
        with runs[first][0].open() as network:
            figure = drawn_apart(network, fixed_pairs(test), scores[first].outcomes[0][0].lengths)
        return Results({"Beside the paper": rows}, {"drawn-apart": figure})
