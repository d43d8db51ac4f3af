"""Run one of the paper's experiments beside a baseline, and write its tables and figures."""

import argparse
import json
import math
from pathlib import Path
from typing import Any

from capsnet_support.cli import at_least
from capsnet_support.data.dataset import Dataset
from capsnet_support.data.loading import load_data
from capsnet_support.errors import CapsNetError
from capsnet_support.extras import require
from capsnet_support.files import write_atomically
from capsnet_support.messages import flag, say
from capsnet_support.settings import PRESETS
from capsnet_tools.experiments import affine, overlap, routing
from capsnet_tools.experiments.contenders import Contender
from capsnet_tools.experiments.results import write_results

EXPERIMENTS = {"overlap": overlap, "affine": affine, "routing": routing}
PLAN_FILE = "plan.json"
SCORING_COST = 1 / 3  # of an image, against a training step's
LONGEST_MINUTES = 1e6
# The first steps are slow, so a long run's length must not rest on them alone.
TIMING_FRACTION, LONGEST_TIMING_SECONDS = 0.02, 15.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", choices=EXPERIMENTS)
    add("--data", default="mnist", help="as for train (%(default)s)")
    add("--preset", nargs="+", choices=PRESETS, help="(deep paper; for routing, paper)")
    add("--seed", type=at_least(0), default=PRESETS["article"].seed, help="(%(default)s)")
    add("--output", type=Path, help="a folder for networks and results (checkpoints/EXPERIMENT)")
    add("--bfloat16", action="store_true", help="as for train, in the networks with the deep stem")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--minutes", type=at_least(0.0), help="of training for each network (90, 30 and 4)")
    add("--steps", type=at_least(1), help="for each network, in place of --minutes")


def planned_steps(folder: Path, request: dict[str, Any]) -> dict[str, int]:
    """Each preset's steps, if the experiment has begun: they must not change with the timing."""
    if not (folder / PLAN_FILE).exists():
        if folder.exists() and any(folder.iterdir()):
            raise CapsNetError(f"{folder} holds other files; choose another --output")
        return {}
    try:
        plan = json.loads((folder / PLAN_FILE).read_bytes())
        begun_with = {"bfloat16": False} | plan["request"]  # which a plan may lack
        changed = [name for name in request if begun_with[name] != request[name]]
        steps = {preset: int(count) for preset, count in plan["steps"].items()}
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise CapsNetError(
            f"{folder / PLAN_FILE} is not an experiment's plan; choose another --output"
        ) from error
    if changed:
        what = "experiment" if "experiment" in changed else " and ".join(map(flag, changed))
        raise CapsNetError(
            f"{folder} was begun with another {what}; resume it as {PLAN_FILE} there has it, "
            "or choose another --output"
        )
    return steps


def seconds_left(contender: Contender, data: Dataset, seconds_per_step: float) -> float:
    """Roughly: the steps, and two passes over the images of each validation and of the test."""
    settings, steps = contender.settings, contender.steps_left()
    scored = 2 * (math.ceil(steps / settings.epoch_steps) * len(data.validation) + len(data.test))
    return seconds_per_step * (steps + SCORING_COST * scored / settings.batch_size)


def run(options: argparse.Namespace) -> None:
    require("report")
    import matplotlib.style

    from capsnet_tools.figures import STYLE

    experiment = EXPERIMENTS[options.experiment]
    folder = (options.output or Path("checkpoints", options.experiment)).expanduser()
    presets = list(dict.fromkeys(options.preset or experiment.DEFAULT_PRESETS))
    minutes = experiment.DEFAULT_MINUTES if options.minutes is None else options.minutes
    if not 0 < minutes <= LONGEST_MINUTES:
        raise CapsNetError(f"--minutes must be over 0 and at most {LONGEST_MINUTES:,.0f}")
    bfloat16 = options.bfloat16
    if bfloat16 and not any(PRESETS[preset].stem == "deep" for preset in presets):
        raise CapsNetError("--bfloat16 acts on the deep stem; add --preset deep")
    data = load_data(options.data)
    if not (len(data.train) and len(data.test)):
        raise CapsNetError(f"an experiment needs training and test images; {data.source} lacks one")
    request = {
        "experiment": options.experiment,
        "data": data.fingerprint(),
        "preset": presets,
        "seed": options.seed,
        "minutes": None if options.steps else minutes,
        "steps": options.steps,
        "bfloat16": bfloat16,
    }
    steps, data = planned_steps(folder, request), experiment.arrange(data)
    networks: list[Contender] = experiment.contenders(presets, data, options.seed, folder)
    if bfloat16:
        networks = [each.in_bfloat16() for each in networks]

    step_seconds = {}
    for preset in presets:
        first = next(each for each in networks if each.preset == preset)
        is_planned = preset in steps or options.steps
        timing = 0.0 if is_planned else min(TIMING_FRACTION * 60 * minutes, LONGEST_TIMING_SECONDS)
        step_seconds[preset] = first.seconds_per_step(data, timing)
        steps.setdefault(preset, options.steps or math.ceil(60 * minutes / step_seconds[preset]))
    networks = [each.lasting(steps[each.preset]).as_begun() for each in networks]
    plan = {"request": request, "steps": steps}
    folder.mkdir(parents=True, exist_ok=True)
    write_atomically(folder / PLAN_FILE, json.dumps(plan, indent=1).encode())
    seconds = sum(seconds_left(each, data, step_seconds[each.preset]) for each in networks)
    say(
        f"{len(networks)} networks, in about {math.ceil(seconds / 60)} min. "
        "Stop at any time, and give the same command to resume"
    )

    for number, contender in enumerate(networks, 1):
        if not contender.is_finished():
            say(f"\nNetwork {number}/{len(networks)}: {contender.label}")
            contender.train(data)
    with matplotlib.style.context(STYLE):
        tables = write_results(experiment.results(networks, data), plan, folder)
    say(f"\n{tables}\nWrote results.md, results.json and the figures in {folder}")
