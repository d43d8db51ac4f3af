"""Run the script's own `train`, with the project's batches, Session and saves in a copy of it."""

import contextlib
import math
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any

from capsnet_support.arrays import Array
from capsnet_support.attaching.edits import Overlay
from capsnet_support.attaching.trial import LoopSession
from capsnet_support.devices.one_device import Strategy
from capsnet_support.messages import CapsNetError
from capsnet_support.tf1 import Feed, tf
from capsnet_support.training.monitor import Monitor
from capsnet_support.training.start import Start

REPLACED = ("load_mnist", "batches", "open_run", "read_record", "save_best", "restore_or_init")


class AtLastStep(Exception):
    """Ends the script's loop at --max-steps."""


class Loop:
    """Each method that has the name of one of the script's functions takes its place."""

    def __init__(self, start: Start, strategy: Strategy) -> None:
        self.start, self.strategy, self.monitor = start, strategy, Monitor(start, strategy)
        self.script = start.options.script.with_settings(start.run.settings)
        self.own_batches, self.own_score = self.script.batches, self.script.score
        self.train_set = start.data.train.pixels, start.data.train.labels
        self.validation_set = start.data.validation.pixels, start.data.validation.labels
        self.session: LoopSession | None = None

    def train(self) -> None:
        script, settings = self.script, self.start.run.settings
        for name in ("build_network", "restore_or_init", "batches", "score"):
            setattr(script, name, getattr(self, name))
        record = {"history": [], "best_loss": math.inf}
        script.open_run = lambda *_: (record, self.train_set, self.validation_set)
        script.save_best, script.print = self.save_best, self.monitor.print
        script.image_shape, script.caps2_n_caps = self.start.run.sizes
        script.tf = Overlay(script.tf, Session=self.open_session)
        with contextlib.ExitStack() as self.stack, self.monitor.watching():
            with contextlib.suppress(AtLastStep):
                script.train(self.start.run.data, str(self.start.options.folder), settings.epochs)
            self.validate_if_due()

    def open_session(self, target: str = "", graph: Any = None, config: Any = None) -> tf.Session:
        if self.session:  # a second one, which an edit has brought
            return tf.Session(target, graph, config)
        self.session = LoopSession(self.strategy.target, graph, self.strategy.config or config)
        self.stack.callback(self.session.close)
        return self.session

    def build_network(self) -> SimpleNamespace:
        start, script = self.start, self.start.options.script
        self.tensors = self.strategy.training_graph(start.build, script, start.run.settings)
        return self.tensors.net

    def restore_or_init(self, session: LoopSession, saver: Any, _: str, record: Any) -> None:
        best_loss = self.monitor.begin(self.tensors, session, saver)
        session.training_op, session.on_step = self.tensors.net.training_op, self.run_training_step
        record.update(best_loss=best_loss, history=list(self.start.run.history))

    def batches(self, X: Array, y: Array, epoch: int = 0) -> Iterator[tuple[Array, Array, float]]:
        if not epoch:
            return self.own_batches(X, y)  # type: ignore[no-any-return]
        if X is not self.train_set[0] or y is not self.train_set[1]:
            raise CapsNetError(
                "the project draws its batches from --data, so your edit to train_set would do "
                "nothing; save those images as an .npz, or edit X_batch and y_batch in the loop"
            )
        return self.training_batches(epoch)

    def training_batches(self, epoch: int) -> Iterator[tuple[Array, Array, float]]:
        monitor, run = self.monitor, self.start.run
        if len(run.history) < epoch - 1:
            self.validate_if_due()
        monitor.after_epoch()
        if len(run.history) != epoch - 1:
            raise CapsNetError(
                "the loop must take each epoch's batches to their end; for fewer steps, use "
                "--epoch-steps or --max-steps"
            )
        for feed in monitor.training_batches(epoch):
            X_batch, y_batch = feed.pop(self.tensors["X"]), feed.pop(self.tensors["y"])
            self.other_feeds, self.step_scores = feed, (0.0, float("nan"))  # if the loop skips it
            yield X_batch, y_batch, run.step / monitor.steps_per_epoch - (epoch - 1)
            monitor.after_step(*self.step_scores, len(X_batch))
        if not monitor.awaits_validation():
            raise AtLastStep

    def run_training_step(self, run: Any, fetches: Any, feed: Feed) -> Any:
        """Add the learning rate, is_training and the shards, and keep the loss and accuracy."""
        scores = self.strategy.loss, self.strategy.accuracy
        summed = {id(self.tensors["loss"]): scores[0], id(self.tensors["accuracy"]): scores[1]}
        fetches = tf.nest.map_structure(lambda each: summed.get(id(each), each), fetches)
        feed = self.monitor.default_feeds() | feed | self.other_feeds
        results, self.step_scores = run([fetches, scores], feed | self.strategy.shard(feed))
        return results

    def score(self, session: tf.Session, net: SimpleNamespace, split: Any) -> Any:
        if not (split is self.validation_set and self.monitor.awaits_validation()):
            return self.own_score(session, net, split)
        if not self.start.options.script.source.edited("score"):
            return self.monitor.validate({})
        loss, accuracy, *others = self.own_score(session, net, split)
        return *self.monitor.validate({"loss": loss, "accuracy": accuracy}), *others

    def validate_if_due(self) -> None:
        """The history has every epoch, even if an edited loop scores only some."""
        if self.monitor.awaits_validation():
            self.score(self.session, self.tensors.net, self.validation_set)

    def save_best(self, session: tf.Session, saver: Any, folder: str, record: Any) -> None:
        self.validate_if_due()
        self.monitor.save_best(float(record["best_loss"]))
