"""Read a checkpoint whole, even while a train replaces it: a run's, or the lone script's."""

import contextlib
import glob
import itertools
import json
import math
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from capsnet_support.arrays import MNIST_SHAPE, Array
from capsnet_support.checkpoint.record import RUN_FILE, read_record
from capsnet_support.messages import CapsNetError, DamagedError, command
from capsnet_support.run import Run
from capsnet_support.settings import DEEP, Settings
from capsnet_support.tf1 import tf

POINTER = "checkpoint"
OURS = re.compile(rb'model_checkpoint_path: "((?:best|latest|epoch)-[0-9_]+)"\s*')
# The lone script reads none of these.
OPTIONAL_ARRAYS = (["x_val", "y_val"], ["class_names"], ["groups_train"])
FILE_ENDING = r"\.(index|meta|data-\d+-of-\d+)(\.tempstate\d+)?"
CHECKPOINT_FILE = re.compile(r"((?:best|latest)-(\d+)(?:_\d+)?)" + FILE_ENDING)
OPTIMISER_VARIABLE = re.compile(r".*/(Adam|Adam_1|Muon)|beta[12]_power")
Weights = dict[str, Array]  # each variable's value, by name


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


def is_prefix(path: Path) -> bool:
    return Path(f"{path}.index").is_file()


def checkpoint_step(name: str | None) -> int | None:
    match = CHECKPOINT_FILE.fullmatch(f"{name}.index")
    return int(match[2]) if match else None


def checkpoint_files(prefix: Path) -> list[Path]:
    pattern = re.compile(re.escape(prefix.name) + FILE_ENDING)
    return [path for path in prefix.parent.iterdir() if pattern.fullmatch(path.name)]


def trained_checkpoints(folder: Path) -> list[Path]:
    """The prefixes in a folder that hold some training, the latest last."""
    matches = (CHECKPOINT_FILE.fullmatch(path.name) for path in folder.glob("*"))
    found = {(int(match[2]), match[1]) for match in matches if match}
    return [folder / name for step, name in sorted(found) if step > 0]


@contextlib.contextmanager
def reading(prefix: Path) -> Iterator[str]:
    """Yield a name for TensorFlow to open, and turn its failures into one line."""
    try:
        if not is_prefix(prefix):
            raise ValueError(f"{prefix.name}.index is missing")
        name = str(prefix.absolute())
        if glob.escape(name) == name:
            yield name
            return
        with tempfile.TemporaryDirectory() as plain:  # TensorFlow takes `[` for a pattern
            for path in checkpoint_files(prefix):
                shutil.copyfile(path, Path(plain, "state" + path.name.removeprefix(prefix.name)))
            yield str(Path(plain, "state"))
    except (tf.errors.OpError, FileNotFoundError, ValueError, LookupError, RuntimeError) as error:
        cause = type(error).__name__ if isinstance(error, tf.errors.OpError) else error
        raise DamagedError(f"the checkpoint {prefix} is cut short or damaged ({cause})") from error


def read_variables(prefix: Path, optimiser: bool = True) -> Weights:
    with reading(prefix) as name:
        reader = tf.train.NewCheckpointReader(name)
        names = sorted(reader.get_variable_to_shape_map())
        wanted = [each for each in names if optimiser or not OPTIMISER_VARIABLE.fullmatch(each)]
        return {each: reader.get_tensor(each) for each in wanted}


def require_variables(variables: list[tf.Variable], shapes: Mapping[str, Sequence[int]]) -> None:
    for each in variables:
        name, shape = each.op.name, tuple(each.shape.as_list())
        if name not in shapes or tuple(shapes[name]) != shape:
            raise CapsNetError(
                f"the checkpoint has no variable {name} of shape {shape}, so the network has "
                "changed since it was trained; undo the edit, or choose another --checkpoint"
            )


@contextlib.contextmanager
def restoring(prefix: Path, variables: list[tf.Variable]) -> Iterator[str]:
    """Yield a name for `saver.restore`."""
    with advising_recovery(prefix.parent), reading(prefix) as name:
        require_variables(variables, tf.train.NewCheckpointReader(name).get_variable_to_shape_map())
        yield name


def assign(session: tf.Session, variables: list[tf.Variable], weights: Weights) -> None:
    require_variables(variables, {name: value.shape for name, value in weights.items()})
    feed = {each.initializer.inputs[1]: weights[each.op.name] for each in variables}
    session.run([each.initializer for each in variables], feed)


@contextlib.contextmanager
def advising_recovery(folder: Path) -> Iterator[None]:
    try:
        yield
    except DamagedError as damage:
        advice = f"; to save what is whole, run: {command('recover', '--checkpoint', folder)}"
        raise DamagedError(f"{damage}{advice * holds_run(folder)}") from damage


def read_run(folder: Path) -> Run:
    with advising_recovery(folder):
        return read_record(folder / RUN_FILE)


def holds_run(folder: Path) -> bool:
    """Whether a run has been saved here, even if its run.json is lost."""
    return (folder / RUN_FILE).exists() or bool(trained_checkpoints(folder))


def run_from_shapes(prefix: Path) -> Run:
    """A checkpoint with no record, such as the article's listing writes, tells only its shapes."""
    with reading(prefix) as name:
        shapes = tf.train.NewCheckpointReader(name).get_variable_to_shape_map()
        if any(each.startswith(("down1/", "backbone/", "routing/")) for each in shapes):
            raise CapsNetError(f"{prefix} does not tell its settings; put its run.json beside it")
        settings, first = (DEEP, "stem1") if "stem1/kernel" in shapes else (Settings(), "conv1")
        channels, (classes, dims) = shapes[f"{first}/kernel"][2], shapes["W"][2:4]
        side = math.isqrt(shapes["decoder_output/bias"][0] // channels)
    if settings is DEEP:  # it has no down1, and so takes the image at its full size
        settings = replace(DEEP, stem_side=max(DEEP.stem_side, side))
    settings, shape = replace(settings, caps2_dims=dims), (side, side, channels)
    preparation = "mnist" if shape == MNIST_SHAPE else "resize"
    return Run(settings, shape, [str(label) for label in range(classes)], preparation=preparation)


def shipped_network(path: Path) -> Path:
    """The folder that "pretrained" or "checkpoints/pretrained" means, from any working folder.

    Any other path is returned as it is.
    """
    if not path.name.startswith("pretrained") or path.parent not in (Path(), Path("checkpoints")):
        return path
    package = Path(__file__).parent.parent
    # A wheel carries them inside this package, and a checkout beside it.
    folders = package / "shipped" / path.name, package.parent / "checkpoints" / path.name
    return next(filter(Path.is_dir, folders), path)


def find_checkpoint(checkpoint: str | Path) -> tuple[Run, Path]:
    """Return the run, and the prefix of its best checkpoint, or else of its latest."""
    path = Path(checkpoint).expanduser()
    if not (path.exists() or is_prefix(path)):
        path = shipped_network(path)
    if holds_run(path):
        run = read_run(path)
        return run, path / str(run.best or run.latest)
    if lone := lone_prefix(path):
        return with_lone_record(run_from_shapes(lone), lone), lone
    if not is_prefix(path):
        raise CapsNetError(f"no checkpoint at {path}; train first, or name one with --checkpoint")
    if (path.parent / RUN_FILE).exists() and path.name != "my_capsule_network":
        with contextlib.suppress(DamagedError):  # it is that run's, or the user's copy of one
            return read_record(path.parent / RUN_FILE), path
    return run_from_shapes(path), path


def read_checkpoint(checkpoint: str | Path) -> tuple[Run, Path, Weights]:
    """As `find_checkpoint`, with the checkpoint's weights."""
    run, prefix = find_checkpoint(checkpoint)
    while True:
        try:
            with advising_recovery(prefix.parent):
                return run, prefix, read_variables(prefix, optimiser=False)
        except DamagedError:
            failed = prefix
            run, prefix = find_checkpoint(checkpoint)
            if prefix == failed:  # and so no running train has replaced it meanwhile
                raise
