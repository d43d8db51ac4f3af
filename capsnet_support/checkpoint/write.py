"""Write a checkpoint, so that a kill at any moment loses nothing and only our own files go."""

import contextlib
import errno
import json
import os
from dataclasses import replace
from pathlib import Path

from capsnet_support.checkpoint.lone import POINTER, pointed_to
from capsnet_support.checkpoint.read import (
    CHECKPOINT_FILE,
    OPTIMISER_VARIABLE,
    checkpoint_files,
    checkpoint_step,
    read_run,
)
from capsnet_support.checkpoint.record import RUN_FILE, SPARE_RUN_FILE, write_record
from capsnet_support.files import flush_to_disk, numbered_names, write_atomically
from capsnet_support.messages import CapsNetError
from capsnet_support.run import Run
from capsnet_support.tf1 import tf

# While a save is under way, this lists the checkpoints that it writes or replaces. No other is
# ever deleted, whatever its name.
JOURNAL = ".saving"


def recorded_run(folder: Path) -> Run | None:
    return read_run(folder) if (folder / RUN_FILE).exists() else None


def point_to_best(folder: Path, run: Run) -> None:
    """The name is relative, so that the folder can move. A file of the user's is left alone."""
    name, earlier = run.best or run.latest, pointed_to(folder)
    if name != earlier and (earlier or not (folder / POINTER).exists()):
        write_atomically(folder / POINTER, f'model_checkpoint_path: "{name}"\n'.encode())


def remove_unused_files(folder: Path) -> None:
    """Delete the checkpoints that a save has replaced, and what an interrupted one left."""
    if (folder / JOURNAL).exists():
        run = recorded_run(folder)
        if run:
            point_to_best(folder, run)  # before the checkpoint that it named is deleted
        unused = set()
        with contextlib.suppress(ValueError, TypeError):  # a damaged journal names nothing
            unused = set(json.loads((folder / JOURNAL).read_bytes()))
        unused -= {run.best, run.latest} if run else set()
        for path in folder.iterdir():
            match = CHECKPOINT_FILE.fullmatch(path.name)
            if match and match[1] in unused:
                path.unlink()
        (folder / JOURNAL).unlink()
    for name in (RUN_FILE, SPARE_RUN_FILE, JOURNAL, POINTER, "*.meta", "history*.csv"):
        for path in folder.glob(f".{name}.*.partial"):
            path.unlink()


def why_unwritten(error: Exception) -> str:
    """The system's own words. TensorFlow puts them after the file's name."""
    text = error.message.split("; ")[-1] if isinstance(error, tf.errors.OpError) else str(error)
    cause = text.splitlines()[0]
    return "the disk is full" if os.strerror(errno.ENOSPC) in cause else cause


def free_prefix(folder: Path, kind: str, step: int) -> str:
    names = numbered_names(f"{kind}-{step}", "", mark="_")
    return next(name for name in names if not checkpoint_files(folder / name))


def save(
    session: tf.Session,
    saver: tf.train.Saver,
    graph: bytes,
    folder: Path,
    run: Run,
    *,
    latest: bool,
    best: bool,
) -> None:
    """Write each kind under a fresh prefix. Then run.json switches to all of them in one step."""
    try:
        remove_unused_files(folder)
        earlier = recorded_run(folder) or replace(run, best=None, latest=None)
        wanted = {"latest": latest and checkpoint_step(run.latest) != run.step, "best": best}
        fresh = {kind: free_prefix(folder, kind, run.step) for kind in wanted if wanted[kind]}
        journal = [earlier.best, earlier.latest, *fresh.values()]
        write_atomically(folder / JOURNAL, json.dumps(journal).encode())
        for name in fresh.values():
            with session.graph.as_default():
                prefix = str((folder / name).absolute())
                saver.save(session, prefix, write_meta_graph=False, write_state=False)
            for path in checkpoint_files(folder / name):
                flush_to_disk(path)
        run.best, run.latest = fresh.get("best", run.best), fresh.get("latest", run.latest)
        for kept in (run.best, run.latest):  # also one from a release that saved no graph
            if checkpoint_step(kept) is not None and not (folder / f"{kept}.meta").exists():
                write_atomically(folder / f"{kept}.meta", graph)
        write_record(folder, run, earlier.history)
    except (OSError, tf.errors.OpError) as error:
        raise CapsNetError(
            f"cannot save in {folder} ({why_unwritten(error)}); earlier saves are intact"
        ) from error
    finally:
        remove_unused_files(folder)


def save_weights(session: tf.Session, graph: bytes, folder: Path, run: Run) -> None:
    """Write a checkpoint without the optimiser, and from which train cannot resume."""
    variables = session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    weights = [each for each in variables if not OPTIMISER_VARIABLE.fullmatch(each.op.name)]
    folder.mkdir(exist_ok=True)
    shared = replace(run, best=None, latest=None)
    with session.graph.as_default():
        save(session, tf.train.Saver(weights), graph, folder, shared, latest=False, best=True)
