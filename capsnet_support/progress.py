"""What training shows as it goes, and the signals that stop it."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Self

from capsnet_support.basics import Array
from capsnet_support.data import Dataset
from capsnet_support.diagnosis import trouble, warning
from capsnet_support.distribute import Team
from capsnet_support.messages import note, on_terminal, say
from capsnet_support.runs import Run, not_finite
from capsnet_support.tf1 import tf

BROKEN_PIPE = 13  # SIGPIPE, which Windows does not name
LINE_WIDTH = 70


class Interrupted(KeyboardInterrupt):
    """A request to stop, held back until the run can be saved. Its argument is the signal."""


def stopping_signals() -> list[int]:
    if threading.current_thread() is not threading.main_thread():
        return []  # Python delivers none here
    numbers: list[int] = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    # None is a handler of the program that embeds Python, which we could not put back.
    return [number for number in numbers if signal.getsignal(number) is not None]


@contextlib.contextmanager
def deferred_signals() -> Iterator[Callable[[], None]]:
    """Yield a function that raises `Interrupted` if a signal has come."""
    received: list[int] = []

    def check() -> None:
        if received:
            raise Interrupted(received[0])

    with contextlib.ExitStack() as stack:
        for number in stopping_signals():
            previous = signal.signal(number, lambda number, frame: received.append(number))
            stack.callback(signal.signal, number, previous)
        yield check


class Progress:
    """A line that a terminal rewrites at every step, and that a log gets twice a minute."""

    def __init__(self, first_step: int, last_step: int, fast: bool) -> None:
        self.first_step, self.last_step = first_step, last_step
        self.hint = "" if fast else "  (--fast trains the same network several times faster)\n"
        self.started, self.shown = time.monotonic(), -math.inf
        self.reader_gone = False

    def say(self, text: str, end: str = "\n") -> None:
        """Write over the progress line, if there is one."""
        if not say(text.ljust(LINE_WIDTH) if on_terminal() else text, end):
            self.reader_gone = True

    def show(self, step: int, text: str) -> None:
        now, timed_steps = time.monotonic(), step - self.first_step - 1
        if timed_steps == 0:
            self.started = now  # the first step also prepares the graph
        elif on_terminal() or now - self.shown > 30:
            left = round((now - self.started) / timed_steps * (self.last_step - step))
            clock = f"{left // 3600}:{left // 60 % 60:02}:{left % 60:02}"
            self.say(f"{text}  {clock} left ", self.hint or ("\r" if on_terminal() else "\n"))
            self.shown, self.hint = now, ""


def add_epoch(
    run: Run, row: dict[str, float], events: tf.summary.FileWriter | None, improved: bool
) -> str:
    """Add a validated epoch to the history and the event file, and return its line."""
    if not math.isfinite(row["val_loss"]):
        raise not_finite(run)
    run.history.append({"epoch": len(run.history) + 1, "step": run.step} | row)
    run.epoch_loss_sum = 0.0
    if events:
        values = [tf.Summary.Value(tag=tag, simple_value=value) for tag, value in row.items()]
        events.add_summary(tf.Summary(value=values), run.step)
        events.flush()
    return (
        f"Epoch {len(run.history)}/{run.settings.epochs}  Val accuracy: {row['val_accuracy']:.2%}"
        f"  Loss: {row['val_loss']:.6f}{' (improved)' if improved else ''}"
    )


class Log:
    """Tells the user, the run's history and TensorBoard what the Session loop has done."""

    def __init__(
        self,
        run: Run,
        data: Dataset,
        folder: Path,
        progress: Progress,
        total_steps: int,
        team: Team,
    ) -> None:
        self.run, self.data, self.folder = run, data, folder
        self.progress, self.total_steps, self.team = progress, total_steps, team
        self.events: tf.summary.FileWriter | None = None
        self.has_warned = False

    def __enter__(self) -> Self:
        with contextlib.ExitStack() as stack:
            self.check_signals = stack.enter_context(deferred_signals())
            if self.team.is_chief:
                writer = tf.summary.FileWriter(str(self.folder), tf.get_default_graph())
                self.events = stack.enter_context(writer)
            self.stack = stack.pop_all()
        opening = f"Resuming at step {self.run.step}" if self.run.latest else "Training"
        self.progress.say(
            f"{opening}: {len(self.data.train)} images to train on, "
            f"{len(self.data.validation)} to validate, {len(self.run.class_names)} classes\n"
            f"Using {self.team.describe()}"
        )
        return self

    def __exit__(self, kind: type[BaseException] | None, *exception: object) -> None:
        self.stack.close()
        step = self.run.step
        if kind is Interrupted:
            say(f"\nSaved at step {step}; run train again to resume")
        elif kind is None:
            ending = "Finished" if step >= self.total_steps else "Stopped, resumably,"
            where = f"in {self.folder}" if self.team.is_chief else "by worker 0"
            self.progress.say(f"{ending} at step {step}; saved {where}")

    def stop_if_asked(self) -> None:
        number = BROKEN_PIPE if self.progress.reader_gone else 0
        try:
            self.check_signals()
        except Interrupted as stop:
            number = stop.args[0]
        if number := self.team.signal_to_stop(number):  # all the workers stop at one step
            raise Interrupted(number)

    def step(self, loss: float, images: int) -> None:
        run = self.run
        run.epoch_loss_sum += loss if run.settings.epoch_steps else loss * images
        epoch = f"Epoch {len(run.history) + 1}/{run.settings.epochs}"
        self.progress.show(
            run.step, f"{epoch}  step {run.step}/{self.total_steps}  loss {loss:.5f}"
        )

    def epoch(self, scores: dict[str, float], improved: bool, seconds: float) -> None:
        row = {f"val_{name}": value for name, value in scores.items()}
        terms = self.run.settings.epoch_steps or len(self.data.train)
        row["train_loss"] = self.run.epoch_loss_sum / terms
        row["seconds"] = round(seconds, 1)
        self.progress.say(add_epoch(self.run, row, self.events, improved))

    def watch_learning(self, lengths: Array) -> None:
        """Warn from the second epoch on: once, and again if the run ends so."""
        epoch, is_last = len(self.run.history), self.run.step >= self.total_steps
        if epoch < 2 and not is_last:
            return
        found = trouble(lengths, self.data.validation.labels, self.run.settings.stem, is_last)
        if found and (is_last or not self.has_warned):
            note(warning(self.run, self.folder, found))
            self.has_warned = True
        elif self.has_warned and is_last:
            note("The network has learned since that warning")
