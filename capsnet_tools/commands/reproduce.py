"""Run one of the paper's experiments beside a baseline, and write its tables and figures."""

import argparse
import math
from pathlib import Path
from typing import Any

from capsnet_support.cli import at_least
from capsnet_support.data.dataset import Dataset
from capsnet_support.data.loading import load_data
from capsnet_support.errors import CapsNetError
from capsnet_support.extras import require
from capsnet_support.messages import say
from capsnet_support.settings import PRESETS
from capsnet_tools.bench.contenders import EPOCHS, Contender
from capsnet_tools.bench.folds import as_source
from capsnet_tools.bench.plan import planned_steps, write_plan
from capsnet_tools.bench.results import write_results
from capsnet_tools.experiments import affine, overlap, routing

EXPERIMENTS = {"overlap": overlap, "affine": affine, "routing": routing}
LONGEST_MINUTES = 1e6
# The first steps are slow, so a long run's length must not rest on them alone.
TIMING_FRACTION, LONGEST_TIMING_SECONDS = 0.02, 15.0


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", choices=EXPERIMENTS)
    add("--data", help="as for train (mnist; for routing, fashion-mnist)")
    add("--preset", nargs="+", choices=PRESETS, help="(deep; for overlap, deep paper)")
    add("--seed", type=at_least(0), default=PRESETS["article"].seed, help="(%(default)s)")
    add("--output", type=Path, help="a folder for networks and results (checkpoints/EXPERIMENT)")
    add("--bfloat16", action="store_true", help="as for train, in the networks with the deep stem")
    add = parser.add_mutually_exclusive_group().add_argument
    add("--minutes", type=at_least(0.0), help="of training for each network (90, 15, two epochs)")
    add("--steps", type=at_least(1), help="for each network, in place of --minutes")


def request_of(options: argparse.Namespace) -> dict[str, Any]:
    """All that a resumed experiment must share with its beginning, apart from the data."""
    experiment = EXPERIMENTS[options.experiment]
    presets = list(dict.fromkeys(options.preset or experiment.DEFAULT_PRESETS))
    minutes = experiment.DEFAULT_MINUTES if options.minutes is None else options.minutes
    if minutes is not None and not 0 < minutes <= LONGEST_MINUTES:
        raise CapsNetError(f"--minutes must be over 0 and at most {LONGEST_MINUTES:,.0f}")
    if options.bfloat16 and not any(PRESETS[preset].stem == "deep" for preset in presets):
        raise CapsNetError("--bfloat16 acts on the deep stem; add --preset deep")
    return {
        "experiment": options.experiment,
        "protocol": experiment.PROTOCOL,
        "preset": presets,
        "seed": options.seed,
        "minutes": None if options.steps else minutes,
        "steps": options.steps,
        "bfloat16": options.bfloat16,
    }


def steps_for(network: Contender, data: Dataset, request: dict[str, Any]) -> int:
    if request["steps"]:
        return int(request["steps"])
    if request["minutes"] is None:
        return network.settings.epochs * network.settings.steps_per_epoch(len(data.train))
    seconds = 60 * float(request["minutes"])
    timing = min(TIMING_FRACTION * seconds, LONGEST_TIMING_SECONDS)
    return math.ceil(seconds / network.seconds_per_step(data, timing))


def train(networks: list[Contender], data: Dataset) -> None:
    left = [each for each in networks if not each.is_finished()]
    seconds = sum(each.seconds_left(data, each.seconds_per_step(data)) for each in left)
    say(
        f"{len(networks)} networks, in about {math.ceil(seconds / 60)} min. "
        "Stop at any time, and give the same command to resume"
    )
    for contender in left:
        say(f"\nNetwork {networks.index(contender) + 1}/{len(networks)}: {contender.label}")
        contender.fit(as_source(data))


def run(options: argparse.Namespace) -> None:
    require("report")
    import matplotlib.style

    from capsnet_tools.figures import STYLE

    experiment, request = EXPERIMENTS[options.experiment], request_of(options)
    folder = (options.output or Path("checkpoints", options.experiment)).expanduser()
    source = options.data or experiment.DEFAULT_DATA
    data = load_data(source)
    if not (len(data.train) and len(data.test)):
        raise CapsNetError(f"an experiment needs training and test images; {data.source} lacks one")
    request["data"] = data.fingerprint()
    steps = planned_steps(folder, request)
    if experiment is routing:
        networks = routing.contenders(request["preset"], source, options.seed, folder)
    else:
        data = experiment.arrange(data)
        networks = experiment.contenders(request["preset"], data, options.seed, folder)
    if options.bfloat16:
        networks = [each.in_bfloat16() for each in networks]
    for each in networks:
        if each.preset not in steps:  # the first network of a preset sets the steps of all
            steps[each.preset] = steps_for(each, data, request)
    validations = routing.EPOCHS if experiment is routing else EPOCHS
    networks = [each.lasting(steps[each.preset], validations) for each in networks]
    plan = {"request": request, "steps": steps}
    write_plan(folder, plan)

    with matplotlib.style.context(STYLE):
        if experiment is routing:
            results = routing.results(networks, source, data)
        else:
            train(networks, data)
            results = experiment.results(networks, data)
        write_results(results, plan, folder)
