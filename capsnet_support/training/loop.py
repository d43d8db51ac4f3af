"""Run the script's own `train`, with the project's batches, Session and saves in a copy of it."""

import contextlib
import math
from collections.abc import Iterator
from types import SimpleNamespace
from typing import Any, Self

from capsnet_support.arrays import Array
from capsnet_support.attaching.edits import Overlay
from capsnet_support.attaching.script import first_net
from capsnet_support.devices.one_device import Feed, Strategy
from capsnet_support.messages import CapsNetError
from capsnet_support.tf1 import tf
from capsnet_support.training.monitor import Monitor
from capsnet_support.training.start import Start

REPLACED = ("load_mnist", "batches", "open_run", "read_record", "save_best", "restore_or_init")


class AtLastStep(Exception):
    """Ends the script's loop at --max-steps."""


class LoopSession(tf.Session):  # type: ignore[misc]
    """While the loop holds a batch, `on_batch` stands between it and `run`."""

    on_batch: Any = None

    def run(self, fetches: Any, feed_dict: Any = None, *more: Any, **options: Any) -> Any:
        def run(fetches: Any, feed: Any) -> Any:
            return tf.Session.run(self, fetches, feed, *more, **options)

        if not (self.on_batch and feed_dict):
            return run(fetches, feed_dict)
        feed = {self.graph.as_graph_element(key): value for key, value in feed_dict.items()}
        return self.on_batch(run, fetches, feed)

    def __enter__(self) -> Self:
        self.defaults = contextlib.ExitStack()
        self.defaults.enter_context(self.graph.as_default())
        self.defaults.enter_context(self.as_default())
        return self

    def __exit__(self, *exception: object) -> None:
        self.defaults.close()  # and the Session stays open for the last save


class Loop:
    """Each method that has the name of one of the script's functions takes its place."""

    def __init__(self, start: Start, strategy: Strategy) -> None:
        self.start, self.strategy, self.monitor = start, strategy, Monitor(start, strategy)
        self.script = start.options.script.with_settings(start.run.settings)
        self.own_batches, self.own_score = self.script.batches, self.script.score
        self.train_set = start.data.train.pixels, start.data.train.labels
        self.validation_set = start.data.validation.pixels, start.data.validation.labels
        self.session: LoopSession | None = None
        self.has_begun = False
        self.scores: list[dict[str, Any]] | None = None  # of each batch, during a validation

    def train(self) -> None:
        script, settings = self.script, self.start.run.settings
        for name in ("open_run", "build_network", "restore_or_init", "batches", "score"):
            setattr(script, name, getattr(self, name))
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

    def open_run(self, folder: str, data: str) -> tuple[dict[str, Any], Any, Any]:
        return {"history": [], "best_loss": math.inf}, self.train_set, self.validation_set

    def build_network(self) -> SimpleNamespace:
        start, step = self.start, self.start.options.script.training_step
        self.tensors = self.strategy.training_graph(start.build, step, start.run.settings)
        self.net = self.strategy.for_the_loop(first_net(), self.tensors)
        return self.net

    def restore_or_init(
        self, session: tf.Session, saver: tf.train.Saver, folder: str, record: dict[str, Any]
    ) -> None:
        best_loss = self.monitor.begin(self.tensors, session, saver)
        self.has_begun = True
        record.update(best_loss=best_loss, history=list(self.start.run.history))

    def batches(self, X: Array, y: Array, epoch: int = 0) -> Iterator[tuple[Array, Array, float]]:
        if not epoch:
            is_validating = self.scores is not None
            return self.validation_batches() if is_validating else self.own_batches(X, y)
        if not self.has_begun:
            raise CapsNetError("the script's train must call restore_or_init before its loop")
        if X is not self.train_set[0] or y is not self.train_set[1]:
            raise CapsNetError(
                "the project draws its batches from --data, so your edit to train_set would do "
                "nothing; save those images as an .npz, or edit X_batch and y_batch in the loop"
            )
        return self.training_batches(epoch)

    @contextlib.contextmanager
    def holding_batch(self, on_batch: Any) -> Iterator[None]:
        assert self.session
        earlier, self.session.on_batch = self.session.on_batch, on_batch
        try:
            yield
        finally:
            self.session.on_batch = earlier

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
        for X_batch, y_batch, other_feeds in monitor.training_batches(epoch):
            self.other_feeds, self.step_scores = other_feeds, (0.0, float("nan"))  # if it skips one
            with self.holding_batch(self.run_training_step):
                yield X_batch, y_batch, run.step / monitor.steps_per_epoch - (epoch - 1)
            monitor.after_step(*self.step_scores, len(X_batch))
        if not monitor.awaits_validation():
            raise AtLastStep

    def run_training_step(self, run: Any, fetches: Any, feed: Feed) -> Any:
        """Add the learning rate, is_training and the shards, and keep the loss and accuracy."""
        if not any(each is self.net.training_op for each in tf.nest.flatten(fetches)):
            return run(fetches, feed)
        scores = self.strategy.loss_and_accuracy(self.tensors)  # of the whole batch
        summed = {id(self.tensors["loss"]): scores[0], id(self.tensors["accuracy"]): scores[1]}
        fetches = tf.nest.map_structure(lambda each: summed.get(id(each), each), fetches)
        feed = feed | self.other_feeds
        results, self.step_scores = run([fetches, scores], feed | self.strategy.shard(feed))
        return results

    def validation_batches(self) -> Iterator[tuple[Array, Array, float]]:
        done = 0
        for X_batch, y_batch, other_feeds in self.monitor.validation_batches():
            done += len(X_batch)
            self.other_feeds, self.is_scored = other_feeds, False
            with self.holding_batch(self.run_validation_step):
                yield X_batch, y_batch, done / len(self.validation_set[1])

    def run_validation_step(self, run: Any, fetches: Any, feed: Feed) -> Any:
        """Add the features that are known, and keep what the history needs."""
        results, scores = run([fetches, self.monitor.scores], feed | self.other_feeds)
        if self.scores is not None and not self.is_scored:
            self.scores.append(scores)
            self.is_scored = True
        return results

    def score(self, session: tf.Session, net: SimpleNamespace, split: Any) -> Any:
        if not (split is self.validation_set and self.monitor.awaits_validation()):
            return self.own_score(session, net, split)
        self.scores = []
        loss, _, *others = self.own_score(session, net, split)
        scores, self.scores = self.scores, None
        return *self.monitor.after_validation(scores, loss), *others

    def validate_if_due(self) -> None:
        """The history has every epoch, even if an edited loop scores only some."""
        if self.monitor.awaits_validation():
            self.score(self.session, self.net, self.validation_set)

    def save_best(
        self, session: tf.Session, saver: tf.train.Saver, folder: str, record: dict[str, Any]
    ) -> None:
        self.validate_if_due()
        self.monitor.save_best(float(record["best_loss"]))
