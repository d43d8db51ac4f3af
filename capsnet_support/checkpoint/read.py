"""Read a checkpoint whole, even while a train replaces it, or say how to recover the run."""

import contextlib
import glob
import math
import re
import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from capsnet_support.arrays import MNIST_SHAPE, Array
from capsnet_support.checkpoint.lone import lone_prefix, with_lone_record
from capsnet_support.checkpoint.record import RUN_FILE, SPARE_RUN_FILE, read_record
from capsnet_support.messages import CapsNetError, DamagedError, command
from capsnet_support.run import Run
from capsnet_support.settings import DEEP, Settings
from capsnet_support.tf1 import tf

FILE_ENDING = r"\.(index|meta|data-\d+-of-\d+)(\.tempstate\d+)?"
CHECKPOINT_FILE = re.compile(r"((?:best|latest)-(\d+)(?:_\d+)?)" + FILE_ENDING)
OPTIMISER_VARIABLE = re.compile(r".*/(Adam|Adam_1|Muon)|beta[12]_power")
Weights = dict[str, Array]  # each variable's value, by name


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


def is_whole(prefix: Path) -> bool:
    try:
        read_variables(prefix)
    except DamagedError:
        return False
    return True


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
    try:
        with reading(prefix) as name:
            require_variables(
                variables, tf.train.NewCheckpointReader(name).get_variable_to_shape_map()
            )
            yield name
    except DamagedError as damage:
        raise with_recovery_hint(damage, prefix.parent) from damage


def assign(session: tf.Session, variables: list[tf.Variable], weights: Weights) -> None:
    require_variables(variables, {name: value.shape for name, value in weights.items()})
    feed = {each.initializer.inputs[1]: weights[each.op.name] for each in variables}
    session.run([each.initializer for each in variables], feed)


def whole_checkpoints(folder: Path, run: Run) -> list[str]:
    return [name for name in (run.latest, run.best) if name and is_whole(folder / name)]


def with_recovery_hint(damage: DamagedError, folder: Path) -> DamagedError:
    """Add the command that saves what is left in a run's folder, if anything is."""
    for name in (RUN_FILE, SPARE_RUN_FILE):
        with contextlib.suppress(DamagedError):
            if not whole_checkpoints(folder, read_record(folder / name)):
                return damage
            recover = command("recover", "--checkpoint", folder)
            return DamagedError(f"{damage}; to go on from what is whole, run: {recover}")
    for prefix in filter(is_whole, reversed(trained_checkpoints(folder))):
        start = command("train", "--init-from", prefix, "--checkpoint", f"{folder.absolute()}-2")
        return DamagedError(
            f"{damage}; to go on from its weights, add the run's --data and settings to: {start}"
        )
    return damage


def read_run(folder: Path) -> Run:
    try:
        return read_record(folder / RUN_FILE)
    except DamagedError as damage:
        raise with_recovery_hint(damage, folder) from damage


def holds_run(folder: Path) -> bool:
    """Whether a run has been saved here, even if its run.json is lost."""
    return (folder / RUN_FILE).exists() or bool(trained_checkpoints(folder))


def run_from_shapes(prefix: Path) -> Run:
    """A checkpoint with no record, such as the article's listing writes, tells only its shapes."""
    with reading(prefix) as name:
        shapes = tf.train.NewCheckpointReader(name).get_variable_to_shape_map()
        if "down1/kernel" in shapes or "backbone/layernorm.bias" in shapes:
            raise CapsNetError(f"{prefix} does not tell its image size; put its run.json beside it")
        if any(each.startswith("routing/") for each in shapes):
            raise CapsNetError(f"{prefix} does not tell its routing; put its run.json beside it")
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
        with contextlib.suppress(
            DamagedError
        ):  # a checkpoint of that run, or the user's copy of one
            return read_record(path.parent / RUN_FILE), path
    return run_from_shapes(path), path


def read_checkpoint(checkpoint: str | Path) -> tuple[Run, Path, Weights]:
    """As `find_checkpoint`, with the checkpoint's weights."""
    run, prefix = find_checkpoint(checkpoint)
    while True:
        try:
            return run, prefix, read_variables(prefix, optimiser=False)
        except DamagedError as damage:
            failed = prefix
            run, prefix = find_checkpoint(checkpoint)
            if prefix == failed:  # and so no running train has replaced it meanwhile
                raise with_recovery_hint(damage, prefix.parent) from damage
