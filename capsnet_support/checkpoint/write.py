"""Write a checkpoint, so that a kill at any moment loses nothing and only our own files go."""

import contextlib
import errno
import json
import os
from dataclasses import replace
from pathlib import Path

from capsnet_support.attaching.source import ScriptSource
from capsnet_support.checkpoint import read
from capsnet_support.checkpoint.record import RUN_FILE, SPARE_RUN_FILE, write_record
from capsnet_support.files import flush_to_disk, numbered_names, with_retries, write_atomically
from capsnet_support.messages import CapsNetError
from capsnet_support.run import Run
from capsnet_support.tf1 import tf

# While a save is under way, this lists the checkpoints that it writes or replaces. No other is
# ever deleted, whatever its name.
JOURNAL = ".saving"
WRITTEN = RUN_FILE, SPARE_RUN_FILE, JOURNAL, read.POINTER, "*.meta", "history*.csv", "copy_of_*"


def recorded_run(folder: Path) -> Run | None:
    return read.read_run(folder) if (folder / RUN_FILE).exists() else None


def point_to_best(folder: Path, run: Run) -> None:
    """The name is relative, so that the folder can move. A file of the user's is left alone."""
    name, earlier = run.best or run.latest, read.pointed_to(folder)
    if name != earlier and (earlier or not (folder / read.POINTER).exists()):
        write_atomically(folder / read.POINTER, f'model_checkpoint_path: "{name}"\n'.encode())


def delete(path: Path) -> bool:
    with contextlib.suppress(PermissionError):
        with_retries(path.unlink)
        return True
    return False


def remove_unused_files(folder: Path) -> list[str]:
    """Delete the checkpoints that a save has replaced, and what an interrupted one left.

    Returns those that another program holds open. The journal keeps them for the next save.
    """
    held = []
    if (folder / JOURNAL).exists():
        run = recorded_run(folder)
        if run:
            point_to_best(folder, run)  # before the checkpoint that it named is deleted
        unused = set()
        with contextlib.suppress(ValueError, TypeError):  # a damaged journal names nothing
            unused = set(json.loads((folder / JOURNAL).read_bytes()))
        unused -= {run.best, run.latest} if run else set()
        for path in folder.iterdir():
            match = read.CHECKPOINT_FILE.fullmatch(path.name)
            if match and match[1] in unused and not delete(path):
                held.append(match[1])
        if not held:
            delete(folder / JOURNAL)
    for name in WRITTEN:
        for path in folder.glob(f".{name}.*.partial"):
            delete(path)
    return held


def why_unwritten(error: Exception) -> str:
    """The system's own words. TensorFlow puts them after the file's name."""
    text = error.message.split("; ")[-1] if isinstance(error, tf.errors.OpError) else str(error)
    cause = text.splitlines()[0]
    return "the disk is full" if os.strerror(errno.ENOSPC) in cause else cause


def free_prefix(folder: Path, kind: str, step: int) -> str:
    names = numbered_names(f"{kind}-{step}", "", mark="_")
    return next(name for name in names if not read.checkpoint_files(folder / name))


def keep_script(source: ScriptSource, folder: Path, run: Run) -> None:
    """Copy the script that begins a run, so that a refusal can show what has been edited since."""
    if not run.script:
        paths = (folder / each for each in numbered_names(f"copy_of_{source.path.stem}", ".py"))
        path = next(p for p in paths if not p.exists() or p.read_bytes() == source.content)
        write_atomically(path, source.content)
        run.script, run.script_copy = source.path.name, path.name


def save(
    session: tf.Session, saver: tf.train.Saver, graph: bytes, folder: Path, run: Run, *kinds: str
) -> None:
    """Write the best, the latest or both under fresh prefixes. Then run.json switches at once."""
    try:
        held = remove_unused_files(folder)
        earlier = recorded_run(folder) or replace(run, best=None, latest=None)
        fresh = {kind: free_prefix(folder, kind, run.step) for kind in kinds}
        journal = [earlier.best, earlier.latest, *fresh.values(), *held]
        write_atomically(folder / JOURNAL, json.dumps(journal).encode())
        for name in fresh.values():
            with session.graph.as_default():
                prefix = str((folder / name).absolute())
                with_retries(saver.save, session, prefix, write_meta_graph=False, write_state=False)
            for path in read.checkpoint_files(folder / name):
                flush_to_disk(path)
        run.best, run.latest = fresh.get("best", run.best), fresh.get("latest", run.latest)
        for kept in (run.best, run.latest):  # also one from a release that saved no graph
            if read.checkpoint_step(kept) is not None and not (folder / f"{kept}.meta").exists():
                write_atomically(folder / f"{kept}.meta", graph)
        write_record(folder, run, earlier.history)
    except (OSError, tf.errors.OpError) as error:
        cause = why_unwritten(error)
        raise CapsNetError(f"cannot save in {folder} ({cause}); older saves are intact") from error
    finally:
        remove_unused_files(folder)
