"""Open a trained network, and run it on images: any tensor, the scores, or the classes."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from capsnet_support.arrays import Array
from capsnet_support.attaching.check import LOSSES, changes_in_scoring, refuse_changes
from capsnet_support.attaching.parts import DEFAULT_PARTS, Parts
from capsnet_support.attaching.script import Script
from capsnet_support.checkpoint import read
from capsnet_support.data.dataset import Split
from capsnet_support.data.inputs import as_input, as_network_pixels
from capsnet_support.data.loading import load_data
from capsnet_support.devices.one_device import turn_off_tf32
from capsnet_support.messages import CapsNetError, note
from capsnet_support.model.backbone import frozen_features
from capsnet_support.model.layers import training_flag
from capsnet_support.model.winograd import FROM_WEIGHTS
from capsnet_support.run import Run
from capsnet_support.settings import edits_since
from capsnet_support.tf1 import Tensors, depends_on, ops_leading_to, tf

METRICS = ("loss", "accuracy", "margin_loss", "reconstruction_loss")
MEANS = (*METRICS, "stock_loss")  # over the images of a batch


class Prediction(NamedTuple):
    names: list[str]  # each image's class
    lengths: Array  # [images, classes]


class Network:
    """A run's graph in an open Session."""

    def __init__(
        self, run: Run, tensors: Tensors, session: tf.Session, parts: Parts = DEFAULT_PARTS
    ) -> None:
        self.run, self.tensors, self.session, self.parts = run, tensors, session, parts

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.session.close()

    def feeds(self, split: Split) -> Iterator[dict[tf.Tensor, Array]]:
        """Yield a feed for each batch, the last short one included."""
        size = self.run.settings.batch_size
        derived = self.session.graph.get_collection(FROM_WEIGHTS) if len(split) > size else []
        fixed = dict(zip(derived, self.session.run(derived), strict=True))
        for start in range(0, len(split), size):
            batch = split[start : start + size]
            feed = fixed | {self.tensors["X"]: batch.images, self.tensors["y"]: batch.labels}
            if batch.features is not None and (frozen := frozen_features(self.session.graph)):
                feed[frozen.features] = batch.features[:, 0]
            yield feed

    def fetch(
        self,
        name: str | Sequence[str],
        images: ArrayLike | None = None,
        labels: ArrayLike | None = None,
    ) -> Any:
        """Compute a named tensor, or a list of them, on images exactly as they are given.

        Only the tensors that compare with `y` need `labels`, and `W` needs no images.
        """
        names = [name] if isinstance(name, str) else list(name)
        by_image = [each for each in names if self.needs_images(each, images, labels)]
        fixed = {each: self.tensors[each] for each in names if each not in by_image}
        values = self.session.run(fixed)
        if by_image:
            values |= self.fetch_by_batch(by_image, as_input(images, labels, self.run))
        results = [np.asarray(values[each]) for each in names]
        return results[0] if isinstance(name, str) else results

    def needs_images(self, name: str, images: object, labels: object) -> bool:
        """Also refuse a tensor that is unknown, or that lacks one of its inputs."""
        tensors = self.tensors
        if name not in tensors or name == "training_op":
            raise CapsNetError(f"this graph has no tensor {name!r}; it has {list(tensors)}")
        by_prediction = [tensors["reconstruction_targets"]]  # it reads y only in training
        if labels is None and depends_on(tensors[name], tensors["y"], unless_through=by_prediction):
            raise CapsNetError(f"{name} needs labels")
        needed = depends_on(tensors[name], tensors["X"], tensors["y"])
        if needed and images is None:
            raise CapsNetError(f"{name} needs images")
        return needed

    def lengths(self, pixels: Array) -> Array:
        """`y_proba` as [images, classes], of pixels that are in the network's form."""
        split = Split(pixels, np.zeros(len(pixels), np.int64))
        return np.reshape(self.fetch_by_batch(["y_proba"], split)["y_proba"], (len(pixels), -1))

    def predict(self, images: Any) -> Prediction:
        """Classify one image or many: arrays, Pillow images, or paths of picture files.

        They are first brought to the form of the training images.
        """
        lengths = self.lengths(as_network_pixels(images, self.run))
        return Prediction([self.run.class_names[label] for label in lengths.argmax(1)], lengths)

    def fetch_by_batch(
        self, names: Sequence[str], split: Split, between_batches: Callable[[], None] = lambda: None
    ) -> dict[str, Any]:
        fetches, batches, sizes = {name: self.tensors[name] for name in names}, [], []
        for feed in self.feeds(split):
            between_batches()
            batches.append(self.session.run(fetches, feed))
            sizes.append(len(feed[self.tensors["y"]]))
        results: dict[str, Any] = {}
        for name in names:
            values = [batch[name] for batch in batches]
            if name in MEANS:
                totals = [float(mean) * size for mean, size in zip(values, sizes, strict=True)]
                total = sum(map(round, totals) if name == "accuracy" else totals)
                results[name] = total / len(split)
            elif np.ndim(values[0]) == 0:  # a scalar of the user's may be a mean, a sum or neither
                results[name] = values[0] if len(values) == 1 else values
            else:
                results[name] = np.concatenate(values)
        return results

    def score(
        self, split: Split, between_batches: Callable[[], None] = lambda: None
    ) -> tuple[dict[str, float], Array]:
        """Return the mean losses and accuracy, masking by prediction, and the capsules' lengths."""
        scores = self.fetch_by_batch([*METRICS, "y_proba"], split, between_batches)
        return scores, lengths_of(scores.pop("y_proba"))


def lengths_of(y_proba: Array) -> Array:
    return y_proba.astype(float).reshape(len(y_proba), -1)  # B,K


def lone_changes(script: Script, prefix: Path) -> list[str]:
    """The lone script knows its network by its own test, on its own graph."""
    own, recorded = script.copy(), read.lone_record(prefix)["answers"]
    with tf.Graph().as_default(), script.building(script.article):
        own.build_network()
        with read.restoring(prefix, tf.global_variables()) as name:
            found = own.answers_to_noise(tf.train.Saver(), name)
    labels = np.array(["y_proba"] * (len(found) - 2) + ["decoder_output", "loss"])
    is_same = len(found) == len(recorded) and np.isclose(found, recorded, 1e-4, 1e-6)
    return list(map(str, labels[~np.broadcast_to(is_same, labels.shape)]))


def as_lone_run(script: Script, run: Run) -> Run:
    """It is the script's network, as its constants have it."""
    run.settings = replace(script.article, epochs=max(script.article.epochs, len(run.history)))
    run.image_shape, run.edits = tuple(script.copy().image_shape), edits_since(script.article, {})
    if run.data != "mnist":  # only the images themselves tell what kind they are
        run.preparation = "resize"
        with contextlib.suppress(CapsNetError, OSError):
            if (data := load_data(run.data, run)).fingerprint() == run.data_fingerprint:
                run.preparation, run.ground = data.kind.preparation, data.kind.background
    return run


@dataclass(frozen=True)
class Trained:
    """A checkpoint in memory, which the script and the parts are known to fit."""

    script: Script
    run: Run
    prefix: Path
    weights: read.Weights
    parts: Parts
    answers_only: bool = False  # whether the decoder and the losses go unused, and may differ

    @classmethod
    def read(
        cls, script: Script, checkpoint: str | Path, parts: Parts, answers_only: bool = False
    ) -> Self:
        run, prefix, weights = read.read_checkpoint(checkpoint)
        changed = changes_in_scoring(script, run, parts, checkpoint)
        if read.lone_prefix(prefix):
            changed, run = lone_changes(script, prefix), as_lone_run(script, run)
        harmless = [*LOSSES, "decoder_output"] if answers_only else LOSSES
        refuse_changes([k for k in changed if k not in harmless], script, run, prefix.parent)
        if changed and not answers_only:
            note(f"Note: the loss here is the script's edited one; {checkpoint} trained on another")
        return cls(script, run, prefix, weights, parts, answers_only)

    def open(
        self, fast: bool | None = False, batch_size: int | None = None, can_train: bool = True,
        tiles_untouched: bool = False,
    ) -> Network:  # fmt: skip
        """Build the run's graph, and load the weights. Adam would triple their memory, and waits.

        Without `can_train` it has no branches for training, which other runtimes cannot take.
        """
        script, run = self.script, self.run
        if batch_size is not None:
            run = replace(run, settings=replace(run.settings, batch_size=batch_size))
        settings, fast = replace(run.settings, bfloat16=False), run.settings.is_fast(fast)
        turn_off_tf32()
        with tf.Graph().as_default():
            if not can_train:
                training_flag(fixed=False)
            tensors = script.build_graph(
                settings, *run.sizes, fast=fast, parts=self.parts, optimiser=False,
                tiles_untouched=tiles_untouched,
            )  # fmt: skip
            session, variables = tf.Session(), tf.global_variables()
            if self.answers_only:
                used = ops_leading_to(tensors["y_pred"])
                variables = [each for each in variables if each.op in used]
            read.assign(session, variables, self.weights)

        def add_optimiser() -> tf.Operation:
            with session.graph.as_default(), session.graph.name_scope(None):
                earlier = len(tf.global_variables())
                step = script.training_step(tensors["loss"], tensors["learning_rate"], settings)
                session.run(tf.variables_initializer(tf.global_variables()[earlier:]))
            return step

        tensors.add_optimiser = add_optimiser
        return Network(run, tensors, session, self.parts)
