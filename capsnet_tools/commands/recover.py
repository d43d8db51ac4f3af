"""Bring a damaged run back to what is whole in it."""

import argparse
from pathlib import Path

import capsnet
from capsnet_support.checkpoint.read import (
    checkpoint_files,
    checkpoint_step,
    holds_run,
    read_variables,
    trained_checkpoints,
)
from capsnet_support.checkpoint.record import RUN_FILE, SPARE_RUN_FILE, read_record, write_record
from capsnet_support.checkpoint.write import point_to_best
from capsnet_support.files import exclusive_use, numbered_names, with_retries
from capsnet_support.messages import CapsNetError, DamagedError, command, say
from capsnet_support.run import Run


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--checkpoint", default=capsnet.checkpoint_dir, help="folder (%(default)s)")


def set_aside(path: Path) -> None:
    names = numbered_names("damaged", f"-{path.name}")
    free = next(place for place in map(path.with_name, names) if not place.exists())
    with_retries(path.rename, free)


def is_whole(prefix: Path) -> bool:
    try:
        read_variables(prefix)
    except DamagedError:
        return False
    return True


def whole_checkpoints(folder: Path, run: Run) -> list[str]:
    return [name for name in (run.latest, run.best) if name and is_whole(folder / name)]


def without_record(damage: DamagedError, folder: Path) -> DamagedError:
    """The settings are lost, but the weights may be whole."""
    for prefix in filter(is_whole, reversed(trained_checkpoints(folder))):
        start = command("train", "--init-from", prefix, "--checkpoint", f"{folder.absolute()}-2")
        return DamagedError(
            f"{damage}; to go on from its weights, add the run's --data and settings to: {start}"
        )
    return damage


def surviving_record(folder: Path) -> tuple[Run, bool]:
    """Return the run, and whether it came from the spare copy."""
    try:
        return read_record(folder / RUN_FILE), False
    except DamagedError as damage:
        try:
            return read_record(folder / SPARE_RUN_FILE), True
        except DamagedError:
            raise without_record(damage, folder) from damage


def go_back_to_best(run: Run) -> str:
    """It has the optimiser's variables too, so the run repeats the lost steps exactly."""
    run.latest, run.step, run.epoch_loss_sum = run.best, checkpoint_step(run.best) or 0, 0.0
    run.epoch_accuracy_sum = 0.0
    run.history = [row for row in run.history if row["step"] <= run.step]
    run.seconds = run.history[-1]["seconds"] if run.history else 0.0
    return f"The latest checkpoint is lost; train resumes from the best, at step {run.step}"


def take_latest_as_best(run: Run) -> str:
    losses = {row["step"]: row["val_loss"] for row in run.history}
    run.best, run.best_loss = run.latest, losses.get(run.step)
    return f"The best checkpoint is lost; the latest, at step {run.step}, takes its place"


def run(options: argparse.Namespace) -> None:
    folder = Path(options.checkpoint).expanduser()
    if not holds_run(folder):
        raise CapsNetError(f"{folder} holds no run")
    with exclusive_use(folder):
        record, from_spare = surviving_record(folder)
        whole, history = whole_checkpoints(folder, record), record.history
        if not whole:
            raise CapsNetError(f"no checkpoint in {folder} is whole, so nothing can be recovered")
        done: list[str] = []
        damaged: list[Path] = []
        if from_spare:
            done.append(f"{RUN_FILE} is restored from its spare copy")
            damaged += folder.glob(RUN_FILE)
        if record.latest and record.latest not in whole:
            damaged += checkpoint_files(folder / record.latest)
            done.append(go_back_to_best(record))
        elif record.best and record.best not in whole:
            damaged += checkpoint_files(folder / record.best)
            done.append(take_latest_as_best(record))
        for path in damaged:
            set_aside(path)
        if done:
            write_record(folder, record, history)
            point_to_best(folder, record)
    if damaged:
        done.append("The damaged files now have names that start with damaged-")
    say("\n".join(done) or f"Nothing in {folder} is damaged")
