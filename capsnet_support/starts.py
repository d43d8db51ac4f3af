"""How a run starts: fresh, resumed, from other weights, or from the article's checkpoint."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

from capsnet_support.basics import CapsNetError, ImageShape
from capsnet_support.checkpoints import (
    State,
    assign,
    holds_run,
    is_prefix,
    read_checkpoint,
    read_run,
    read_state,
    run_from_shapes,
    with_way_out,
)
from capsnet_support.data import Dataset, Source, load_data
from capsnet_support.files import exclusive_use
from capsnet_support.messages import flag, say
from capsnet_support.parts import STOCK, Parts, check_forward_parts, check_same_parts
from capsnet_support.runs import RUN_FILE, DamagedError, Run
from capsnet_support.settings import ARTICLE, Settings, as_settings
from capsnet_support.sizes import MEMORY_LIMIT_GB, check_memory
from capsnet_support.tf1 import tf

SAVE_EVERY_SECONDS = 120.0


@dataclass(frozen=True)
class Request:
    """What `fit` was asked for. Data and settings that are None come from the earlier run."""

    data: Source | None = None
    settings: Settings | str | None = None
    changes: dict[str, Any] = field(default_factory=dict)
    parts: Parts = STOCK
    init_from: str | Path | None = None
    fast: bool = False
    max_steps: int | None = None
    save_every: float = SAVE_EVERY_SECONDS
    memory_limit: float = MEMORY_LIMIT_GB

    @property
    def origin(self) -> str | None:
        """`init_from`, as run.json records it."""
        if self.init_from is None:
            return None
        return os.path.normpath(Path(self.init_from).expanduser().absolute())


@dataclass(frozen=True)
class Start:
    kind: Literal["fresh", "resumed", "other weights", "article's checkpoint"]
    run: Run
    data: Dataset
    prefix: Path | None = None
    state: State = field(default_factory=dict)


def admitted_data(request: Request, settings: Settings, earlier: Run | None) -> Dataset:
    def admit(image_shape: ImageShape, classes: int) -> None:
        check_memory(settings, image_shape, classes, request.fast, request.memory_limit)

    source = request.data
    if source is None:
        source = earlier.data if earlier else "mnist"
    data = load_data(source, earlier, admit)
    admit(data.image_shape, len(data.class_names))
    return data


def new_run(request: Request, earlier: Run | None) -> tuple[Run, Dataset]:
    settings = as_settings(
        request.settings, earlier.settings if earlier else ARTICLE, request.changes
    )
    data = admitted_data(request, settings, earlier)
    run = Run(
        settings,
        data.image_shape,
        data.class_names,
        data=data.source,
        data_fingerprint=data.fingerprint(),
        preparation=data.preparation(),
        init_from=request.origin,
        parts=request.parts.names(),
    )
    return run, data


def settings_to_resume(request: Request, run: Run, folder: Path) -> Settings:
    settings = as_settings(request.settings, run.settings, request.changes)
    saved, asked = asdict(run.settings), asdict(settings)
    if settings.schedule != "linear" and settings.epochs >= len(run.history):
        del asked["epochs"]  # no step so far depends on it
    if request.init_from:
        saved["init_from"], asked["init_from"] = run.init_from, request.origin
    if changed := [name for name in asked if asked[name] != saved[name]]:
        conflicts = ", ".join(f"{flag(name)} {saved[name]}, not {asked[name]}" for name in changed)
        raise CapsNetError(
            f"conflicting settings: the run in {folder} has {conflicts}; "
            "resume it as it is, or choose another --checkpoint"
        )
    return settings


def resume(request: Request, folder: Path) -> Start:
    run = read_run(folder)
    if run.latest is None:
        raise CapsNetError(
            f"{folder} holds finished weights, which train never overwrites; "
            f"use --init-from {folder} with another --checkpoint"
        )
    check_same_parts(run.parts, request.parts, folder)
    settings = settings_to_resume(request, run, folder)
    try:
        state = read_state(folder / run.latest)
    except DamagedError as damage:
        raise with_way_out(damage, folder) from damage
    data = admitted_data(request, settings, run)
    if data.fingerprint() != run.data_fingerprint:
        raise CapsNetError(
            f"the run in {folder} was trained on other data ({run.data}); "
            f"to build on it, use --init-from {folder} with another --checkpoint"
        )
    resumed = replace(run, settings=settings, data=data.source)
    return Start("resumed", resumed, data, folder / run.latest, state)


def plan_start(request: Request, folder: Path) -> Start:
    if holds_run(folder):
        return resume(request, folder)
    if request.init_from:
        earlier, prefix, weights = read_checkpoint(request.init_from)
        check_forward_parts(earlier.parts, request.parts, request.init_from)
        return Start("other weights", *new_run(request, earlier), prefix, weights)
    if is_prefix(folder):
        run, data = new_run(request, run_from_shapes(folder))
        return Start("article's checkpoint", run, data, folder, read_state(folder))
    return Start("fresh", *new_run(request, None))


@contextlib.contextmanager
def starting(request: Request, folder: Path) -> Iterator[Start]:
    """Yield the start, and hold the folder meanwhile. Refused input leaves no folder behind."""
    if folder.is_dir():
        with exclusive_use(folder):
            yield plan_start(request, folder)
        return
    start = plan_start(request, folder)
    with exclusive_use(folder):
        if (folder / RUN_FILE).exists():
            raise CapsNetError(f"{folder} was in use by another train; run train again")
        yield start


def initialise(session: tf.Session, start: Start) -> None:
    """Give every variable its first value."""
    variables = session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
    session.run([each.initializer for each in variables])
    if start.kind == "other weights":
        take_what_fits(session, variables, start)
    elif start.kind != "fresh":
        assign(session, variables, start.state)
    start.state.clear()  # it is as large as the network


def take_what_fits(session: tf.Session, variables: list[tf.Variable], start: Start) -> None:
    def fits(variable: tf.Variable) -> bool:
        value = start.state.get(variable.op.name)
        return value is not None and variable.shape == value.shape

    def layers(chosen: list[tf.Variable]) -> str:
        return ", ".join(dict.fromkeys(each.op.name.split("/")[0] for each in chosen))

    kept = [each for each in variables if fits(each)]
    fresh = [each for each in variables if each.trainable and not fits(each)]
    assign(session, kept, start.state)
    afresh = f"; starting afresh: {layers(fresh)}" if fresh else ""
    say(f"Kept from {start.run.init_from}: {layers(kept) or 'nothing'}{afresh}")
