"""The checkpoints that the script writes when it runs alone: epoch-N, with epoch-N.json."""

import itertools
import json
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from capsnet_support.checkpoint.record import RUN_FILE
from capsnet_support.messages import DamagedError
from capsnet_support.run import Run

POINTER = "checkpoint"
OURS = re.compile(rb'model_checkpoint_path: "((?:best|latest|epoch)-[0-9_]+)"\s*')
OPTIONAL_ARRAYS = (["x_val", "y_val"], ["class_names"], ["groups_train"])  # it reads none of them


def pointed_to(folder: Path) -> str | None:
    """The prefix that it names, if the project or the lone script wrote it."""
    path = folder / POINTER
    match = OURS.fullmatch(path.read_bytes()) if path.is_file() else None
    return match[1].decode() if match else None


def lone_prefix(path: Path) -> Path | None:
    """Of a folder or a prefix. None too once the project has taken the run over."""
    prefix = path / name if (name := pointed_to(path)) else path
    is_lone = re.fullmatch(r"epoch-\d+", prefix.name) and Path(f"{prefix}.json").is_file()
    return prefix if is_lone and not (prefix.parent / RUN_FILE).exists() else None


def lone_record(prefix: Path) -> dict[str, Any]:
    try:
        record = json.loads(Path(f"{prefix}.json").read_bytes())
        return {key: record[key] for key in ("history", "data", "data_hash", "answers")}
    except (ValueError, KeyError, TypeError) as error:
        raise DamagedError(f"the checkpoint's {prefix}.json is damaged ({error!r})") from error


def with_lone_record(run: Run, prefix: Path) -> Run:
    """Add the data and the history to a run that is known by its shapes."""
    record = lone_record(prefix)
    choices = itertools.product(*([[], keys] for keys in OPTIONAL_ARRAYS))
    return replace(
        run,
        data=record["data"] or "mnist",
        data_fingerprint=record["data_hash"],
        unread_arrays=[list(itertools.chain(*choice)) for choice in choices][1:],
        first_label=0,
        white=255,
        history=[{"epoch": epoch} | row for epoch, row in enumerate(record["history"], 1)],
    )
