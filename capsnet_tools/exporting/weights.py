"""A checkpoint to share: the weights, without what only the run itself needs."""

import contextlib
import filecmp
from dataclasses import replace
from pathlib import Path

from capsnet_support.attaching.check import check_of_scoring
from capsnet_support.checkpoint.read import OPTIMISER_VARIABLE, checkpoint_step
from capsnet_support.checkpoint.write import save
from capsnet_support.data.published import DOWNLOADS
from capsnet_support.run import Run
from capsnet_support.scoring.network import Trained
from capsnet_support.tf1 import tf


def step_of(trained: Trained) -> int | None:
    """By its name, or else by that of the run's own checkpoint of which it is a copy."""
    folder, index = trained.prefix.parent, Path(f"{trained.prefix}.index")
    for name in (trained.run.best, trained.run.latest):
        with contextlib.suppress(OSError):
            if filecmp.cmp(index, folder / f"{name}.index", shallow=False):
                return checkpoint_step(name)
    return checkpoint_step(trained.prefix.name)


def save_weights(session: tf.Session, graph: bytes, folder: Path, run: Run) -> None:
    """With no checkpoint to resume from, train never writes to the folder."""
    variables = session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    weights = [each for each in variables if not OPTIMISER_VARIABLE.fullmatch(each.op.name)]
    folder.mkdir(exist_ok=True)
    shared = replace(run, best=None, latest=None)
    with session.graph.as_default():
        save(session, tf.train.Saver(weights), graph, folder, shared, "best")


def write_weights(trained: Trained, path: Path) -> None:
    """A checkpoint without the optimiser, and without the copy of the script."""
    run, step = trained.run, step_of(trained)
    # The paths of this machine mean nothing on another.
    data = run.data if run.data in DOWNLOADS else Path(run.data).name
    shared = replace(run, data=data, init_from=None, step=step or 0, script="", script_copy="")
    shared.check = check_of_scoring(run.check)  # the rest includes sums of training images
    if step != checkpoint_step(run.best):
        shared.history = [row for row in run.history if row["step"] <= shared.step]
        shared.best_loss = {row["step"]: row["val_loss"] for row in run.history}.get(shared.step)
    with trained.open(fast=True) as network:
        graph = trained.script.plain_graph(run, trained.parts, optimiser=False)
        save_weights(network.session, graph, path, shared)
