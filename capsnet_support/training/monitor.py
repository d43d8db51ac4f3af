"""All that the Session loop does besides training: progress, history, signals and saves."""

import contextlib
import math
import time
from collections.abc import Mapping
from typing import Self

import numpy as np

from capsnet_support.checkpoint.write import write_checkpoint
from capsnet_support.errors import CapsNetError, DivergedError, Interrupted
from capsnet_support.messages import say
from capsnet_support.model.network import Network
from capsnet_support.scoring.doubt import choose_sure_lead
from capsnet_support.tf1 import tf
from capsnet_support.training.diagnosis import advice_at_chance, why_at_chance
from capsnet_support.training.one_device import Strategy
from capsnet_support.training.progress import Progress
from capsnet_support.training.signals import BROKEN_PIPE, deferred_signals
from capsnet_support.training.start import Start


class Monitor:
    """Saves the run as it is entered and as it is left. Only the chief worker writes."""

    def __init__(
        self, network: Network, saver: tf.train.Saver, start: Start, strategy: Strategy
    ) -> None:
        self.network, self.saver, self.strategy = network, saver, strategy
        self.run, self.data, self.options = start.run, start.data, start.options
        self.steps_per_epoch = self.run.settings.steps_per_epoch(len(self.data.train))
        self.total_steps = self.run.settings.epochs * self.steps_per_epoch
        max_steps = self.options.max_steps
        self.last_step = self.total_steps if max_steps is None else min(self.total_steps, max_steps)
        self.progress = Progress(self.run.step, self.last_step, start.is_fast)
        self.events: tf.summary.FileWriter | None = None
        self.lengths = np.zeros(0)  # of the capsules, in the last validation
        self.saved_at = time.monotonic()

    def __enter__(self) -> Self:
        run, data = self.run, self.data
        with contextlib.ExitStack() as stack:
            self.signals = stack.enter_context(deferred_signals())
            if self.strategy.is_chief:
                writer = tf.summary.FileWriter(str(self.options.folder), tf.get_default_graph())
                self.events = stack.enter_context(writer)
            opening = f"Resuming at step {run.step}" if run.latest else "Training"
            self.progress.say(
                f"{opening}: {len(data.train)} images to train on, "
                f"{len(data.validation)} to validate, {len(run.class_names)} classes\n"
                f"Using {self.strategy.describe()}"
            )
            # The article's own checkpoint has a loss by now, and no best copy yet.
            self.save(best=run.best is None and run.best_loss is not None)
            self.stack = stack.pop_all()
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        with self.stack:
            if kind in (None, Interrupted):
                self.save()
        if kind is Interrupted:
            say(f"\nSaved at step {self.run.step}; run the same command again to resume")
        elif kind is None:
            self.progress.say(self.last_line())
            self.stop_if_asked()  # a signal during the last validation or save still counts

    def after_step(self, loss: float, images: int) -> None:
        run = self.run
        if not math.isfinite(loss):
            raise self.not_finite()
        run.step += 1
        run.epoch_loss_sum += float(loss) * (1 if run.settings.epoch_steps else images)
        epoch = f"Epoch {len(run.history) + 1}/{run.settings.epochs}"
        self.progress.show(
            run.step, f"{epoch}  step {run.step}/{self.total_steps}  loss {loss:.5f}"
        )
        self.stop_if_asked()
        is_due = time.monotonic() - self.saved_at >= self.options.save_every
        if is_due and run.step % self.steps_per_epoch:  # the end of an epoch has its own save
            self.save()

    def stop_if_asked(self) -> None:
        own = self.signals[0] if self.signals else BROKEN_PIPE * self.progress.reader_gone
        if number := self.strategy.signal_to_stop(own):  # all the workers stop at one step
            raise Interrupted(number)

    def validate(self) -> float:
        """Add the epoch to the history, and return its validation loss."""
        run, network, split = self.run, self.network, self.data.validation
        scores, self.lengths = network.score(split, self.stop_if_asked)
        own = network.parts.validation(network, split) if network.parts.validation else {}
        if not isinstance(own, Mapping):
            raise CapsNetError(f"a validation must return a dict of scores, not {own!r}")
        row = {f"val_{name}": float(value) for name, value in {**scores, **own}.items()}
        if not math.isfinite(row["val_loss"]):
            raise self.not_finite()
        row["train_loss"] = run.epoch_loss_sum / (run.settings.epoch_steps or len(self.data.train))
        row["seconds"] = round(run.seconds + time.monotonic() - self.saved_at, 1)
        run.history.append({"epoch": len(run.history) + 1, "step": run.step} | row)
        run.epoch_loss_sum = 0.0
        if self.events:
            values = [tf.Summary.Value(tag=tag, simple_value=value) for tag, value in row.items()]
            self.events.add_summary(tf.Summary(value=values), run.step)
            self.events.flush()
        return row["val_loss"]

    def save_epoch(self, improved: bool) -> None:
        run, row = self.run, self.run.history[-1]
        self.progress.say(
            f"Epoch {len(run.history)}/{run.settings.epochs}  "
            f"Val accuracy: {row['val_accuracy']:.2%}  "
            f"Loss: {row['val_loss']:.6f}{' (improved)' if improved else ''}"
        )
        if improved:
            run.best_loss = row["val_loss"]
            run.sure_lead = choose_sure_lead(self.lengths, self.data.validation.labels)
            run.at_chance = why_at_chance(self.lengths, self.data.validation.labels)
        self.save(best=improved)

    def save(self, best: bool = False) -> None:
        """Save the checkpoint to resume from, and with `best` also the one that eval reads."""
        session = self.network.session
        values = session.run(session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES))
        # Weights can be finite and yet so large that the next loss is not.
        trial, _ = self.network.score(self.data.validation[: self.run.settings.batch_size])
        if not all(np.isfinite(value).all() for value in [*values, trial["loss"]]):
            raise self.not_finite()
        self.run.seconds += time.monotonic() - self.saved_at
        self.saved_at = time.monotonic()
        if self.strategy.is_chief:
            kinds = ["latest", "best"] if best else ["latest"]
            write_checkpoint(session, self.saver, self.options.folder, self.run, kinds)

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
            return (
                f"Ended at chance, having learned nothing by step {run.step}: {run.at_chance}; "
                f"{saved}. {advice_at_chance(run, folder)}"
            )
        return f"Finished at step {run.step}; {saved}"
