"""Write a checkpoint, so that a kill at any moment loses nothing and only our own files go."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from capsnet_support.basics import CapsNetError
from capsnet_support.checkpoints import (
    OPTIMISER_VARIABLE,
    STATE_FILE,
    read_run,
    state_files,
    state_step,
)
from capsnet_support.files import flush_to_disk, numbered_names, write_atomically
from capsnet_support.runs import RUN_FILE, SPARE_RUN_FILE, Run, not_finite, write_record
from capsnet_support.tf1 import tf

# While a save is under way, this lists the states that it writes or replaces. No other state is
# ever deleted, whatever its name.
JOURNAL = ".saving"


def recorded_run(folder: Path) -> Run | None:
    return read_run(folder) if (folder / RUN_FILE).exists() else None


def remove_unused_files(folder: Path) -> None:
    """Delete the states that a save has replaced, and what an interrupted one left."""
    if (folder / JOURNAL).exists():
        run = recorded_run(folder)
        unused = set(json.loads((folder / JOURNAL).read_bytes()))
        unused -= {run.best, run.latest} if run else set()
        for path in folder.iterdir():
            state = STATE_FILE.fullmatch(path.name)
            if state and state[1] in unused:
                path.unlink()
        (folder / JOURNAL).unlink()
    for name in (RUN_FILE, SPARE_RUN_FILE, JOURNAL, "history*.csv"):
        for path in folder.glob(f".{name}.*.partial"):
            path.unlink()


def free_prefix(folder: Path, kind: str, step: int) -> str:
    names = numbered_names(f"{kind}-{step}", "", mark="_")
    return next(name for name in names if not state_files(folder / name))


def write_checkpoint(
    session: tf.Session, saver: tf.train.Saver, folder: Path, run: Run, kinds: list[str]
) -> None:
    """Save the variables as the run's "best" or "latest" state, or both.

    Each new state gets a fresh prefix, and then run.json switches to it in one step.
    """
    try:
        remove_unused_files(folder)
        earlier = recorded_run(folder) or replace(run, best=None, latest=None)
        states = {"best": run.best, "latest": run.latest}
        outdated = [kind for kind in kinds if state_step(states[kind]) != run.step]
        states |= {kind: free_prefix(folder, kind, run.step) for kind in outdated}
        journal = [earlier.best, earlier.latest, *states.values()]
        write_atomically(folder / JOURNAL, json.dumps(journal).encode())
        for kind in outdated:
            prefix = (folder / str(states[kind])).absolute()
            with session.graph.as_default():
                saver.save(session, str(prefix), write_meta_graph=False, write_state=False)
            for path in state_files(prefix):
                flush_to_disk(path)
        run.best, run.latest = states["best"], states["latest"]
        write_record(folder, run, earlier.history)
    except (OSError, tf.errors.OpError) as error:
        cause = str(error) if isinstance(error, OSError) else error.message.split("; ")[-1]
        raise CapsNetError(
            f"cannot save in {folder} ({cause.splitlines()[0]}); is the disk full? "
            "Earlier saves are intact"
        ) from error
    finally:
        remove_unused_files(folder)


def save_run(
    session: tf.Session, saver: tf.train.Saver, folder: Path, run: Run, best: bool
) -> None:
    write_checkpoint(session, saver, folder, run, ["latest", "best"] if best else ["latest"])


def save_weights(session: tf.Session, folder: Path, run: Run) -> None:
    """Write a checkpoint without the optimiser, and with no state to resume from."""
    variables = session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    weights = [each for each in variables if not OPTIMISER_VARIABLE.fullmatch(each.op.name)]
    folder.mkdir(exist_ok=True)
    with session.graph.as_default():
        saver = tf.train.Saver(weights)
    write_checkpoint(session, saver, folder, replace(run, best=None, latest=None), ["best"])


class Saver:
    """Saves a run as it trains, and keeps its clock. It refuses a state that is not finite.

    Workers other than the chief have no folder, and write nothing.
    """

    def __init__(
        self, session: tf.Session, folder: Path | None, run: Run, trial_loss: Callable[[], float]
    ) -> None:
        self.session, self.folder, self.run, self.trial_loss = session, folder, run, trial_loss
        self.variables = session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
        self.saver = tf.train.Saver(self.variables, max_to_keep=None)
        self.saved_at = time.monotonic()

    def unsaved_seconds(self) -> float:
        return time.monotonic() - self.saved_at

    def save(self, best: bool = False) -> None:
        """Save the state to resume from, and with `best` also the one that eval reads."""
        finite = all(np.isfinite(value).all() for value in self.session.run(self.variables))
        # Weights can be finite and yet so large that the next loss is not.
        if not (finite and math.isfinite(self.trial_loss())):
            raise not_finite(self.run)
        self.run.seconds += self.unsaved_seconds()
        self.saved_at = time.monotonic()
        if self.folder:
            save_run(self.session, self.saver, self.folder, self.run, best)
