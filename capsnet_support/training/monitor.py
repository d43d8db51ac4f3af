"""All that the Session loop does besides training: batches, progress, signals and saves."""

import contextlib
import math
import time
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from capsnet_support.attaching.parts import training_feed
from capsnet_support.checkpoint.read import checkpoint_step, restoring
from capsnet_support.checkpoint.write import keep_script, save
from capsnet_support.data.batches import training_batch
from capsnet_support.devices.one_device import Strategy
from capsnet_support.messages import CapsNetError, DivergedError, Interrupted, say
from capsnet_support.model.backbone import frozen_features
from capsnet_support.scoring.metrics import choose_sure_lead
from capsnet_support.scoring.network import Network
from capsnet_support.tf1 import Feed, Tensors, tf
from capsnet_support.training.features import feature_batches, featured
from capsnet_support.training.start import Start
from capsnet_support.training.terminal import BROKEN_PIPE, Progress, deferred_signals
from capsnet_support.training.validation import validation_scores, why_at_chance


class Monitor:
    """Saves the run as it begins and as it ends. Only the chief worker writes in its folder."""

    def __init__(self, start: Start, strategy: Strategy) -> None:
        self.start, self.strategy = start, strategy
        self.run, self.data, self.options = start.run, start.data, start.options
        self.next_batch = self.options.parts.batches or training_batch
        self.steps_per_epoch = self.run.settings.steps_per_epoch(len(self.data.train))
        self.total_steps = self.run.settings.epochs * self.steps_per_epoch
        max_steps = self.options.max_steps
        self.last_step = self.total_steps if max_steps is None else min(self.total_steps, max_steps)
        self.events: tf.summary.FileWriter | None = None
        self.has_unsaved_epoch = False
        self.progress = Progress(self.run.step, self.last_step, start.is_fast)

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        with contextlib.ExitStack() as self.stack:
            try:
                yield
            except Interrupted:
                self.save()
                say(f"\nSaved at step {self.run.step}; run the same command again to resume")
                raise
            self.save()
        self.progress.say(self.last_line())
        self.stop_if_asked()  # a signal during the last validation or save still counts

    def begin(self, tensors: Tensors, session: tf.Session, saver: tf.train.Saver) -> float:
        """Give the variables their values, save the start, and return the best loss so far."""
        run, parts, checkpoint = self.run, self.options.parts, self.start.checkpoint
        self.tensors, self.saver = tensors, saver
        self.network = network = Network(run, tensors, session, parts)
        if checkpoint:
            with restoring(checkpoint, tf.global_variables()) as name:
                saver.restore(session, name)
        else:
            session.run(tf.global_variables_initializer())
            self.start.take_weights(session, tensors)
        if checkpoint and not run.latest:  # the article's own, or the lone script's
            run.best_loss = validation_scores(network, self.data.validation)[0]["loss"]
        self.strategy.synchronise(network.session, run, max_steps=self.options.max_steps)
        if frozen_features(session.graph) and len(run.history) < run.settings.epochs:
            is_new = not (run.step or self.start.has_statistics)
            self.data = featured(self.data, network, self.options.feature_cache, is_new)
            self.next_batch = feature_batches(self.options.parts.batches)
        self.signals = self.stack.enter_context(deferred_signals())
        if self.strategy.is_chief:
            writer = tf.summary.FileWriter(str(self.options.folder), network.session.graph)
            self.events = self.stack.enter_context(writer)
            self.graph = self.options.script.plain_graph(run, parts, optimiser=True)
            keep_script(self.options.script.source, self.options.folder, run)
        self.progress.first_step = run.step
        self.progress.say(
            f"{f'Resuming at step {run.step}' if run.latest or run.step else 'Training'}: "
            f"{len(self.data.train)} images to train on, {len(self.data.validation)} to validate, "
            f"{len(run.class_names)} classes\nUsing {self.strategy.describe()}"
        )
        self.saved_at = time.monotonic()
        self.save(best=run.best is None and run.best_loss is not None)
        return math.inf if run.best_loss is None else run.best_loss

    def awaits_validation(self) -> bool:
        return self.run.step == (len(self.run.history) + 1) * self.steps_per_epoch

    def training_batches(self, epoch: int) -> Iterator[Feed]:
        for step in range(self.run.step, min(epoch * self.steps_per_epoch, self.last_step)):
            batch = self.next_batch(self.data.train, self.run.settings, step)
            yield training_feed(batch, self.tensors, defaults={})

    def default_feeds(self) -> Feed:
        """Of a training step, unless the loop or the batch gives others."""
        rate = self.run.settings.rate_at(self.run.step, self.steps_per_epoch)
        return {self.tensors["learning_rate"]: rate, self.tensors["is_training"]: True}

    def after_step(self, loss: float, accuracy: float, images: int) -> None:
        run, weight = self.run, 1 if self.run.settings.epoch_steps else images
        if not math.isfinite(loss):
            raise self.not_finite()
        run.step += 1
        run.epoch_loss_sum += float(loss) * weight
        if run.epoch_accuracy_sum is not None:  # a batch without one label an image has none
            total = run.epoch_accuracy_sum + float(accuracy) * weight
            run.epoch_accuracy_sum = total if math.isfinite(total) else None
        self.log({"step_loss": loss})
        self.stop_if_asked()
        is_due = time.monotonic() - self.saved_at >= self.options.save_every
        if is_due and run.step % self.steps_per_epoch:  # the end of an epoch has its own save
            self.save()

    def print(self, *values: object, sep: str = " ", end: str = "\n", **options: Any) -> None:
        """The loop's `print`. A line that the next is to overwrite gains the time that is left."""
        text, step = sep.join(map(str, values)), self.run.step + 1
        if options.get("file"):
            print(text, end=end, **options)
        elif "\r" in text + end and "\n" not in end:
            self.progress.show(step, f"{text.strip()}  Step {step}/{self.total_steps}")
        else:
            self.progress.say(text.lstrip("\r"), end)

    def log(self, scores: Mapping[str, float]) -> None:
        if self.events:
            values = [tf.Summary.Value(tag=k, simple_value=value) for k, value in scores.items()]
            self.events.add_summary(tf.Summary(value=values), self.run.step)

    def stop_if_asked(self) -> None:
        own = self.signals[0] if self.signals else BROKEN_PIPE * self.progress.reader_gone
        if number := self.strategy.signal_to_stop(own):  # all the workers stop at one step
            raise Interrupted(number)

    def validate(self, edited_scores: dict[str, float]) -> tuple[float, float]:
        """Add the epoch to the history, and return its validation loss and accuracy."""
        run, split, validation = self.run, self.data.validation, self.options.parts.validation
        scores, self.lengths = validation_scores(self.network, split, self.stop_if_asked)
        scores = edited_scores or scores
        own = validation(self.network, split) if validation else {}
        if not isinstance(own, Mapping):
            raise CapsNetError(f"a validation must return a dict of scores, not {own!r}")
        row = {f"val_{name}": float(value) for name, value in {**scores, **own}.items()}
        if not math.isfinite(row["val_loss"]):
            raise self.not_finite()
        count = run.settings.epoch_steps or len(self.data.train)
        row["train_loss"] = run.epoch_loss_sum / count
        row["seconds"] = round(run.seconds + time.monotonic() - self.saved_at, 1)
        if run.epoch_accuracy_sum is not None:
            row["train_accuracy"] = run.epoch_accuracy_sum / count
        run.history.append({"epoch": len(run.history) + 1, "step": run.step} | row)
        run.epoch_loss_sum = run.epoch_accuracy_sum = 0.0
        self.log(row)
        self.has_unsaved_epoch = True
        if "balanced_accuracy" in scores:
            self.progress.say(f"Balanced val accuracy: {row['val_balanced_accuracy']:.2%}")
        return row["val_loss"], row["val_accuracy"]

    def save_best(self, loss: float) -> None:
        """The checkpoint that eval reads. The one to resume from joins it."""
        run, labels = self.run, self.data.validation.labels
        run.best_loss, run.at_chance = loss, why_at_chance(self.lengths, labels)
        run.sure_lead = choose_sure_lead(self.lengths, labels)
        self.save(best=True)

    def after_epoch(self) -> None:
        if self.has_unsaved_epoch:
            self.save()
        if self.events:
            self.events.flush()

    def save(self, best: bool = False) -> None:
        session, folder = self.network.session, self.options.folder
        values = session.run(session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES))
        # Weights can be finite and yet so large that the next loss is not.
        trial, _ = self.network.score(self.data.validation[: self.run.settings.batch_size])
        if not all(np.isfinite(value).all() for value in [*values, trial["loss"]]):
            raise self.not_finite()
        self.run.seconds += time.monotonic() - self.saved_at
        self.saved_at, self.has_unsaved_epoch = time.monotonic(), False
        if self.strategy.is_chief:
            kinds = ["latest"] if checkpoint_step(self.run.latest) != self.run.step else []
            kinds += ["best"] if best else []
            save(session, self.saver, self.graph, folder, self.run, *kinds)

    def not_finite(self) -> DivergedError:
        return DivergedError(
            f"the loss or the weights are not finite at step {self.run.step}, so training stopped "
            "and left the checkpoints as they were; try a new run with a lower --learning-rate"
        )

    def last_line(self) -> str:
        run, folder = self.run, self.options.folder
        saved = f"saved in {folder}" if self.strategy.is_chief else "saved by worker 0"
        if run.step < self.total_steps:
            return f"Stopped, resumably, at step {run.step}; {saved}"
        if run.at_chance:
            advice = "a new run may learn with a lower --learning-rate, --balance or --preset deep"
            return f"Ended at chance by step {run.step}, since {run.at_chance}; {saved}; {advice}"
        return f"Finished at step {run.step}; {saved}"
