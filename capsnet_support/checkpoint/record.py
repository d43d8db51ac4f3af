"""A run's record: run.json, and the history.csv made from it."""

import contextlib
import csv
import io
import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

from capsnet_support.files import numbered_names, write_atomically
from capsnet_support.messages import CapsNetError, DamagedError
from capsnet_support.run import FORMAT_VERSION, PAIRS, READER, History, Run
from capsnet_support.settings import UNSCALED, Settings

RUN_FILE = "run.json"
SPARE_RUN_FILE = ".run.json.spare"


def upgraded(saved: dict[str, Any]) -> dict[str, Any]:
    """Bring a record of any format up to date. A field that it still lacks gets its default."""
    if saved["format_version"] < 5:
        saved["unread_arrays"] = [["groups_train"]]
        if not saved.get("keeps_copies_together"):
            # It began in format 1 or 2. The first knew the optional arrays by one spelling only.
            validation, names = ["x_val", "y_val"], ["class_names"]
            saved["unread_arrays"] += [validation, names, validation + names]
        if saved.get("epoch_loss_sum"):
            saved["epoch_accuracy_sum"] = None
        tasks = {"pair_batch": PAIRS, "reader_batch": READER}
        saved["task"] = tasks.get(dict(saved.get("parts", {})).get("batches", ""), Run.task)
        saved.pop("probes", None)  # of single parts; the run gains a check when it is resumed
    routing = dict(saved["settings"]).get("routing", "")
    if saved["format_version"] < 6 and routing in UNSCALED:
        saved["settings"]["routing"] = UNSCALED[routing]
    return saved | {"format_version": FORMAT_VERSION}


def read_record(path: Path) -> Run:
    try:
        saved = json.loads(path.read_bytes())
        if (version := saved["format_version"]) > FORMAT_VERSION:
            raise CapsNetError(f"{path} has checkpoint format {version}; upgrade capsnet")
        saved = upgraded(saved)
        height, width, channels = map(int, saved["image_shape"])
        saved["image_shape"] = height, width, channels
        saved["settings"] = Settings(**saved["settings"])
        saved["step"] = int(saved["step"])
        run = Run(**saved)
        if not (isinstance(run.best or run.latest, str) and len(run.class_names)):
            raise ValueError("it names no checkpoint or no classes")
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        cause = "it is missing" if isinstance(error, FileNotFoundError) else repr(error)
        raise DamagedError(f"the checkpoint's {path} is damaged ({cause})") from error
    return run


def write_record(folder: Path, run: Run, earlier_history: History) -> None:
    content = json.dumps(asdict(run), indent=1).encode()
    write_atomically(folder / RUN_FILE, content)
    if run.latest:  # shared weights need only the one file
        write_atomically(folder / SPARE_RUN_FILE, content)
        if run.history:
            write_history(folder, run.history, earlier_history)


def history_table(history: History) -> bytes:
    """A user's validation may leave out a score in some epochs, and its cell is then empty."""
    columns = dict.fromkeys(name for row in history for name in row)
    text = io.StringIO()
    writer = csv.DictWriter(text, list(columns), lineterminator="\n")
    writer.writeheader()
    writer.writerows({name: f"{value:.7g}" for name, value in row.items()} for row in history)
    return text.getvalue().encode()


def write_history(folder: Path, history: History, earlier_history: History) -> None:
    """Write history.csv, or history-2.csv if that name holds a file of the user's."""

    def is_ours(path: Path) -> bool:
        content = path.read_bytes() if path.is_file() else b""
        epochs = content.count(b"\n") - 1
        tables = (history_table(each[:epochs]) for each in (history, earlier_history))
        return epochs > 0 and content in tables

    paths = (folder / name for name in numbered_names("history", ".csv"))
    # On Windows a spreadsheet locks the file that it shows. A later save catches up, from run.json.
    with contextlib.suppress(PermissionError):
        path = next(path for path in paths if not path.exists() or is_ours(path))
        write_atomically(path, history_table(history))
