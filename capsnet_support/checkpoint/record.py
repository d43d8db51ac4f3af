"""A run's record: run.json, and the history.csv made from it."""

import contextlib
import csv
import io
import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from capsnet_support.arrays import ImageShape
from capsnet_support.errors import CapsNetError, DamagedError
from capsnet_support.files import numbered_names, write_atomically
from capsnet_support.settings import UNSCALED, Settings

FORMAT_VERSION = 6
RUN_FILE = "run.json"
SPARE_RUN_FILE = ".run.json.spare"
History = list[dict[str, float]]
Check = dict[str, list[float]]  # what the network computes on fixed inputs (model/network_check.py)
PAIRS, READER = "overlapping pairs", "digit or no digit"


@dataclass
class Run:
    """What a checkpoint folder's run.json holds. Replacing that file is what commits a save."""

    settings: Settings
    image_shape: ImageShape
    class_names: list[str]
    data: str = "mnist"
    data_fingerprint: str = ""
    preparation: str = "mnist"
    init_from: str | None = None
    step: int = 0
    seconds: float = 0.0
    epoch_loss_sum: float = 0.0  # over the images of the epoch under way, or its epoch_steps
    epoch_accuracy_sum: float | None = 0.0  # likewise, or None if it is not known
    best_loss: float | None = None
    best: str | None = None  # the prefixes of the two checkpoints
    latest: str | None = None
    history: History = field(default_factory=list)
    format_version: int = FORMAT_VERSION
    parts: dict[str, str] = field(default_factory=dict)  # the names of the user's own, by role
    task: str = "one class"  # what it finds in an image: that, PAIRS or READER
    edits: dict[str, Any] = field(default_factory=dict)  # to the script's constants, by setting
    suited: list[str] = field(default_factory=list)  # the settings that the data chose
    ground: str = ""  # the training images' background: "dark", "light" or "mixed"
    first_label: int | None = None  # the number by which the data calls the first class
    white: int | None = None  # 1 or 255: the scale on which the training images were given
    pixel_range: list[float] | None = None  # black and white, in pictures of more than 8 bits
    keeps_copies_together: bool = False  # in the validation split, if we made it
    validates_by_class: bool = False  # whether each class has equal weight in the validation loss
    unread_arrays: list[list[str]] = field(default_factory=list)  # those it may have gone without
    converted: bool = False  # whether the data was brought to an earlier network's form
    sure_lead: float = 0.7  # an answer whose capsule leads by less is doubtful
    at_chance: str = ""  # the cause, if the best checkpoint validates at chance
    check: Check = field(default_factory=dict, repr=False)
    seen: dict[str, str] = field(default_factory=dict, repr=False)  # the images' hashes, by split

    @property
    def sizes(self) -> tuple[ImageShape, int]:
        return self.image_shape, len(self.class_names)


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
        if saved["format_version"] > FORMAT_VERSION:
            raise CapsNetError(
                f"{path.parent} has checkpoint format {saved['format_version']}, and this release "
                f"reads up to {FORMAT_VERSION}; upgrade capsnet"
            )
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
