"""How a run starts: fresh, resumed, from other weights, or from the article's checkpoint."""

import contextlib
import functools
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np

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
from capsnet_support.classes import same_classes
from capsnet_support.data import Dataset, Source, load_data
from capsnet_support.distribute import ONE_DEVICE, Team
from capsnet_support.files import exclusive_use
from capsnet_support.messages import flag, note, say
from capsnet_support.parts import STOCK, Parts, check_forward_parts, check_same_parts
from capsnet_support.runs import RUN_FILE, DamagedError, Run, warn_of_polarity
from capsnet_support.settings import ARTICLE, DEEP, Settings, as_settings, is_fast
from capsnet_support.sizes import MEMORY_LIMIT_GB, check_memory, training_memory_gb
from capsnet_support.suiting import SMALLEST_BATCH, as_flags, is_free, suit, with_values_of
from capsnet_support.tf1 import tf

SAVE_EVERY_SECONDS = 120.0
CLASS_VARIABLES = ("W", "hidden1/kernel")  # these have a part for each class


@dataclass(frozen=True)
class Request:
    """What `fit` was asked for. Data and settings that are None come from the earlier run."""

    data: Source | None = None
    settings: Settings | str | None = None
    changes: dict[str, Any] = field(default_factory=dict)
    parts: Parts = STOCK
    init_from: str | Path | None = None
    fast: bool | None = None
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


def admit(request: Request, settings: Settings, image_shape: ImageShape, classes: int) -> None:
    fast = is_fast(request.fast, settings)
    check_memory(settings, image_shape, classes, fast, request.memory_limit)


def admitted_data(
    request: Request, settings: Settings, earlier: Run | None, any_classes: bool = False
) -> Dataset:
    source = request.data
    if source is None:
        source = earlier.data if earlier else "mnist"
    check = functools.partial(admit, request, settings)
    data = load_data(source, earlier, check, any_classes)
    if not len(data.train):
        raise CapsNetError(f"{data.source} has no images to train on; eval can score it")
    check(data.image_shape, len(data.class_names))
    return data


def suited_settings(
    request: Request, settings: Settings, data: Dataset
) -> tuple[Settings, list[str]]:
    """Return the settings for this data, and the names of those that it chose."""
    kind, values = suit(settings, data.train, request.changes)
    settings = replace(settings, **values)
    sizes = data.image_shape, len(data.class_names), is_fast(request.fast, settings)
    while (
        "batch_size" in values
        and settings.batch_size > SMALLEST_BATCH
        and training_memory_gb(settings, *sizes) > request.memory_limit
    ):
        values["batch_size"] = max(SMALLEST_BATCH, settings.batch_size // 2)
        settings = replace(settings, **values)
    admit(request, settings, data.image_shape, len(data.class_names))
    if values:
        say(f"Chosen for {len(data.train)} images of {kind}: {as_flags(values)}")
    return settings, list(values)


def new_run(request: Request, earlier: Run | None) -> tuple[Run, Dataset]:
    # What suited the earlier run's data is chosen anew.
    base = with_values_of(DEEP, earlier.suited, earlier.settings) if earlier else ARTICLE
    settings = as_settings(request.settings, base, request.changes)
    least = settings
    if settings.suit_data and "batch_size" not in request.changes:
        least = replace(settings, batch_size=min(SMALLEST_BATCH, settings.batch_size))
    data = admitted_data(request, least, earlier, any_classes=bool(request.init_from))
    suited: list[str] = []
    if settings.suit_data:
        settings, suited = suited_settings(request, settings, data)
    run = Run(
        settings,
        data.image_shape,
        data.class_names,
        data=data.source,
        data_fingerprint=data.fingerprint(),
        preparation=data.preparation(),
        init_from=request.origin,
        parts=request.parts.names(),
        suited=suited,
        ground=data.train.ground(),
    )
    return run, data


def settings_to_resume(request: Request, run: Run, folder: Path) -> Settings:
    settings = as_settings(request.settings, run.settings, request.changes)
    left_to_data = [name for name in run.suited if is_free(name, settings, request.changes)]
    settings = with_values_of(run.settings, left_to_data, settings)
    saved, asked = asdict(run.settings), asdict(settings)
    depends_on_length = settings.schedule == "linear" or settings.plain_finish > 0
    if not depends_on_length and settings.epochs >= len(run.history):
        del asked["epochs"]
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
        run, data = new_run(request, earlier)
        warn_of_polarity(earlier, data.train)
        if not same_classes(run.class_names, earlier.class_names):
            for name in CLASS_VARIABLES:  # even if there are as many classes as before
                weights.pop(name, None)
        elif (present := len(np.unique(data.train.labels))) < len(run.class_names):
            note(
                f"Note: the data has {present} of the checkpoint's {len(run.class_names)} classes, "
                "and the run keeps them all; if its classes are new ones, give it class_names"
            )
        return Start("other weights", run, data, prefix, weights)
    if is_prefix(folder):
        run, data = new_run(request, run_from_shapes(folder))
        return Start("article's checkpoint", run, data, folder, read_state(folder))
    return Start("fresh", *new_run(request, None))


@contextlib.contextmanager
def starting(request: Request, folder: Path, team: Team = ONE_DEVICE) -> Iterator[Start]:
    """Yield the start, and hold the folder meanwhile. Refused input leaves no folder behind."""

    def planned() -> Start:
        start = plan_start(request, folder)
        team.check_batch_size(start.run.settings.batch_size)
        return start

    if not team.is_chief:
        yield planned()
        return
    if folder.is_dir():
        with exclusive_use(folder):
            yield planned()
        return
    start = planned()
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

    def layer(variable: tf.Variable) -> str:
        return str(variable.op.name.split("/")[0])

    trainable = [each for each in variables if each.trainable]
    fresh = {layer(each): None for each in trainable if not fits(each)}
    kept = {layer(each): None for each in trainable if layer(each) not in fresh}
    taken = [each for each in variables if fits(each) and layer(each) not in fresh]
    assign(session, taken, start.state)
    afresh = f"; starting afresh: {', '.join(fresh)}" if fresh else ""
    say(f"Kept from {start.run.init_from}: {', '.join(kept) or 'nothing'}{afresh}")
