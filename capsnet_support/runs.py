"""A run's record: run.json, and the history.csv made from it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from capsnet_support.basics import CapsNetError, ImageShape
from capsnet_support.data import Dataset, Split, load_data
from capsnet_support.files import numbered_names, write_atomically
from capsnet_support.messages import note
from capsnet_support.settings import Settings

FORMAT_VERSION = 2  # 2 adds fields, which format 1 lacks and gets the defaults of
RUN_FILE = "run.json"
SPARE_RUN_FILE = ".run.json.spare"
History = list[dict[str, float]]


class DamagedError(CapsNetError):
    """A checkpoint's file is missing or cannot be read."""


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
    best_loss: float | None = None
    best: str | None = None  # the prefixes of the two saved states
    latest: str | None = None
    history: History = field(default_factory=list)
    format_version: int = FORMAT_VERSION
    parts: dict[str, str] = field(default_factory=dict)  # the names of the user's own, by role
    suited: list[str] = field(default_factory=list)  # the settings that the data chose
    ground: str = ""  # of the training images, as `Split.ground` tells it


def read_record(path: Path) -> Run:
    try:
        saved = json.loads(path.read_bytes())
        if saved["format_version"] > FORMAT_VERSION:
            raise CapsNetError(
                f"{path.parent} has checkpoint format {saved['format_version']}, and this release "
                f"reads up to {FORMAT_VERSION}; upgrade capsnet"
            )
        height, width, channels = map(int, saved["image_shape"])
        saved["image_shape"] = height, width, channels
        saved["settings"] = Settings(**saved["settings"])
        saved["step"] = int(saved["step"])
        run = Run(**saved)
        if not (isinstance(run.best or run.latest, str) and len(run.class_names)):
            raise ValueError("it names no saved state or no classes")
    except (FileNotFoundError, ValueError, KeyError, TypeError) as error:
        cause = "it is missing" if isinstance(error, FileNotFoundError) else repr(error)
        raise DamagedError(f"the checkpoint's {path} is damaged ({cause})") from error
    return run


def write_record(folder: Path, run: Run, earlier_history: History) -> None:
    content = json.dumps(asdict(run) | {"format_version": FORMAT_VERSION}, indent=1).encode()
    write_atomically(folder / RUN_FILE, content)
    if run.latest:  # shared weights need only the one file
        write_atomically(folder / SPARE_RUN_FILE, content)
        write_history(folder, run.history, earlier_history)


def history_table(history: History) -> bytes:
    lines = [",".join(row) for row in history[:1]]
    lines += [",".join(f"{value:.7g}" for value in row.values()) for row in history]
    return "".join(f"{line}\n" for line in lines).encode()


def write_history(folder: Path, history: History, earlier_history: History) -> None:
    """Write history.csv, or history-2.csv if that name holds a file of the user's."""
    if not history:
        return
    tables = history_table(history), history_table(earlier_history)

    def is_ours(path: Path) -> bool:
        content = path.read_bytes() if path.is_file() else b""
        return content.count(b"\n") >= 2 and any(table.startswith(content) for table in tables)

    paths = (folder / name for name in numbered_names("history", ".csv"))
    path = next(path for path in paths if not path.exists() or is_ours(path))
    write_atomically(path, tables[0])


def not_finite(run: Run) -> CapsNetError:
    return CapsNetError(
        f"the loss or the weights are not finite at step {run.step}, so training stopped and left "
        "the checkpoints as they were; try a new run with a lower --learning-rate"
    )


def load_run_data(run: "Run", source: str | None) -> Dataset:
    """Read the data to score a run on: `source`, or else what it was trained on."""
    data = load_data(source or run.data, run)
    if not source and run.data_fingerprint not in ("", data.fingerprint()):
        raise CapsNetError(f"{run.data} has changed since training; name it with --data")
    return data


def is_inverted(run: Run, split: Split) -> bool:
    trained_on = run.ground or ("dark" if run.preparation == "mnist" else "mixed")
    return {trained_on, split.ground()} == {"dark", "light"}


def warn_of_polarity(run: Run, split: Split) -> None:
    if is_inverted(run, split):
        note(
            f"Warning: these images have a {split.ground()} ground, and so are inverted against "
            "those that the checkpoint knows; prepare --like CHECKPOINT gives digits its polarity"
        )


def split_to_score(run: Run, source: str | None, name: str) -> Split:
    data = load_run_data(run, source)
    split: Split = getattr(data, name)
    if not len(split):
        other = next(each for each in ("test", "validation", "train") if len(getattr(data, each)))
        raise CapsNetError(f"{data.source} has no {name} images; try --split {other}")
    warn_of_polarity(run, split)
    return split
