"""The file named `checkpoint`, by which `tf.train.latest_checkpoint` finds a folder's best."""

import re
from pathlib import Path

from capsnet_support.checkpoint.record import Run
from capsnet_support.files import write_atomically

POINTER = "checkpoint"
OURS = re.compile(rb'model_checkpoint_path: "((?:best|latest|epoch)-[0-9_]+)"\s*')


def pointed_to(folder: Path) -> str | None:
    """The prefix that it names, if the project or the lone script wrote it."""
    path = folder / POINTER
    match = OURS.fullmatch(path.read_bytes()) if path.is_file() else None
    return match[1].decode() if match else None


def point_to_best(folder: Path, run: Run) -> None:
    """The name is relative, so that the folder can move. A file of the user's is left alone."""
    name, earlier = run.best or run.latest, pointed_to(folder)
    if name != earlier and (earlier or not (folder / POINTER).exists()):
        write_atomically(folder / POINTER, f'model_checkpoint_path: "{name}"\n'.encode())
