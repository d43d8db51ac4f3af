"""`compare`: from its arguments to a comparison, and from that to its files."""

import math
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import capsnet
from capsnet_support.data.dataset import Dataset
from capsnet_support.data.loading import Source, load_data
from capsnet_support.extras import require
from capsnet_support.messages import CapsNetError
from capsnet_support.scoring.results import check_replaceable
from capsnet_support.settings import Settings
from capsnet_support.training.backbone_weights import FILE_SHA256, backbone_file, sha256_of
from capsnet_support.training.features import FeatureCache
from capsnet_support.training.new_run import new_run, refuse_idle_backbone
from capsnet_support.training.options import TrainOptions
from capsnet_tools.compare.affine import Affine
from capsnet_tools.compare.comparison import Comparison
from capsnet_tools.compare.contenders import Contender
from capsnet_tools.compare.entrants import Entrants, entered, with_usual, yardsticks_for
from capsnet_tools.compare.folds import Division, Folds, as_source
from capsnet_tools.compare.overlap import Overlap
from capsnet_tools.compare.plan import planned_steps
from capsnet_tools.compare.results import Row, write_results
from capsnet_tools.compare.tables import PREDICTIONS_FILE, PREDICTIONS_OPENING
from capsnet_tools.compare.task import CanvasTask, Task
from capsnet_tools.compare.twins import refuse_twins

DEFAULT_OUTPUT, DEFAULT_SEEDS = "checkpoints/compare", 3
TASKS: dict[str, CanvasTask] = {task.name: task for task in (Overlap(), Affine())}
TASKS_PRESET = "deep"
VALIDATIONS = 10  # in a run of a given length, unless its epochs are given too
LONGEST_MINUTES = 1e6
# The first steps are slow, so a long run's length must not rest on them alone.
TIMING_FRACTION, LONGEST_TIMING_SECONDS = 0.02, 15.0


def settings_and_data(
    source: Source,
    settings: Settings | str | None,
    changes: dict[str, Any],
    backbone: str | Path | None = None,
    task: CanvasTask | None = None,
    cache: FeatureCache | None = None,
) -> tuple[Settings, Dataset]:
    """What the task or else `train` would choose. It is chosen once, for all the networks."""
    options = TrainOptions.of(capsnet.SCRIPT, source, settings, "", changes)
    if shared := changes.keys() - options.changes.keys() | {"routing"} & changes.keys():
        raise CapsNetError(f"{min(shared)} is not a setting that the networks can share")
    if task:
        data = load_data(source)
        if not len(data.train):
            raise CapsNetError(f"{data.source} has no images to train on")
        preset = replace(options, changes={}).settings_over(None, TASKS_PRESET)
        settings = task.settings(preset, changes, data)
        refuse_idle_backbone(backbone, settings)
        return settings, data
    options = replace(options, fast=True, backbone=backbone, feature_cache=cache or FeatureCache())
    run, data = new_run(options, None)
    return replace(run.settings, suit_data=False), data


def steps_in(minutes: float, network: Contender, data: Dataset) -> int:
    timing = min(TIMING_FRACTION * 60 * minutes, LONGEST_TIMING_SECONDS)
    return math.ceil(60 * minutes / network.seconds_per_step(data, timing))


def check_length(steps: int | None, minutes: float | None, changes: dict[str, Any]) -> None:
    lengths = {"--steps": steps, "--minutes": minutes, "--epoch-steps": changes.get("epoch_steps")}
    if len(given := [name for name, value in lengths.items() if value is not None]) > 1:
        raise CapsNetError(f"{given[0]} and {given[1]} each set a run's length; give one")
    if minutes is not None and not 0 < minutes <= LONGEST_MINUTES:
        raise CapsNetError(f"--minutes must be over 0 and at most {LONGEST_MINUTES:,.0f}")
    if steps is not None and not steps >= 1:
        raise CapsNetError("--steps must be 1 or more")


def comparison_for(
    entrants: Entrants,
    source: Source,
    settings: Settings | str | None,
    folder: Path,
    *,
    task: str | None = None,
    seeds: int | None = None,
    folds: int | None = None,
    rates: Sequence[float] = (),
    widen: bool = False,
    steps: int | None = None,
    minutes: float | None = None,
    backbone: str | Path | None = None,
    **changes: Any,
) -> Comparison:
    """Refuse what cannot be compared, and write nothing."""
    require("report")
    seeds, rates = (1 if folds else DEFAULT_SEEDS) if seeds is None else seeds, sorted(set(rates))
    check_length(steps, minutes, changes)
    if task is not None and task not in TASKS:
        raise CapsNetError(f"there is no task {task!r}; there are {', '.join(TASKS)}")
    if seeds < 1 or (folds is not None and folds < 2):
        raise CapsNetError("--seeds must be 1 or more, and --folds 2 or more")
    if task and folds:
        raise CapsNetError(f"{task} is scored on test images, so leave out --folds")
    if not all(0 < rate < math.inf for rate in rates):
        raise CapsNetError("each of --rates must be over 0")
    if widen and len(rates) < 2:
        raise CapsNetError("--widen would do nothing here, since it needs two --rates or more")

    canvas_task, cache = TASKS[task] if task else None, FeatureCache()
    shared, data = settings_and_data(source, settings, changes, backbone, canvas_task, cache)
    if not (folds or len(data.test)):
        raise CapsNetError(f"a comparison needs test images, or --folds; {data.source} has none")
    request: dict[str, Any] = {"experiment": "compare", "task": task, "data": data.fingerprint()}
    request |= asdict(shared) | {"rates": rates, "widen": widen or None, "folds": folds}
    request |= {"steps": steps, "minutes": minutes, "backbone": other_weights_sum(backbone)}
    planned = planned_steps(folder, request)
    if folds:
        check_replaceable(folder / PREDICTIONS_FILE, PREDICTIONS_OPENING, data.class_names)

    whole, chosen = Division.of(source, data), canvas_task or Task()
    if canvas_task:
        arranged = canvas_task.arranged(data)
        whole = replace(whole, source=as_source(arranged), data=arranged)
    entrants = with_usual(entrants, [] if task else yardsticks_for(shared, data))
    comparison = Comparison(
        entered(entrants, chosen, shared, whole.data, folder, backbone, cache),
        chosen,
        whole,
        Folds.of(data, folds, shared.seed) if folds else None,
        range(shared.seed, shared.seed + seeds),
        rates,
        widen,
        folder,
        request,
    )
    if minutes and comparison.networks:  # every network takes as many steps as the first
        steps = max(planned.values(), default=0)
        steps = steps or steps_in(minutes, comparison.networks[0], whole.data)
    if steps:
        comparison = comparison.lasting(steps, changes.get("epochs", VALIDATIONS))
    refuse_twins(comparison.networks, whole.data)
    return comparison


def other_weights_sum(given: str | Path | None) -> str | None:
    """None for the published weights."""
    found = sha256_of(backbone_file(given)) if given else FILE_SHA256
    return None if found == FILE_SHA256 else found


def compare(
    entrants: Entrants = (),
    data: Source = "mnist",
    settings: Settings | str | None = None,
    *,
    output: str | Path = DEFAULT_OUTPUT,
    **options: Any,
) -> list[Row]:
    """Train or resume the entrants, write the results in `output`, and return the main table.

    `data` and `settings` are as for `capsnet.fit`. The `options` are the command's other flags,
    such as `task="overlap"`, `seeds=5` or `epochs=3`.
    """
    folder = Path(output).expanduser()
    comparison = comparison_for(entrants, data, settings, folder, **options)
    results = comparison.results()
    write_results(results, comparison.plan, folder)
    return results.summary
