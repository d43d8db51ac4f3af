"""Run one of the paper's experiments: a comparison whose networks and length are chosen."""

import argparse
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from capsnet_support.cli import at_least
from capsnet_support.messages import CapsNetError
from capsnet_support.settings import PRESETS, ROUTING_NAMES
from capsnet_tools.commands.compare import add_length_flags
from capsnet_tools.compare.plan import planned_steps, write_plan
from capsnet_tools.compare.request import comparison_for
from capsnet_tools.compare.results import Results, write_results

PROTOCOL = 3  # a folder of an earlier one does not resume


@dataclass(frozen=True)
class Experiment:
    networks: list[str]
    data: str
    presets: list[str]
    minutes: float | None
    options: dict[str, Any]  # of `compare`


PAIR, RATES = ["dynamic", "baseline"], (0.0005, 0.002, 0.008, 0.032, 0.128)
EXPERIMENTS = {
    "overlap": Experiment(PAIR, "mnist", ["deep", "paper"], 90.0, {"task": "overlap", "seeds": 1}),
    "affine": Experiment(PAIR, "mnist", ["deep"], 15.0, {"task": "affine", "seeds": 1}),
    "routing": Experiment(
        [*ROUTING_NAMES, "one-round", "baseline"],
        "fashion-mnist",
        ["deep"],
        None,
        {"epochs": 2, "rates": RATES, "widen": True},
    ),
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("experiment", choices=EXPERIMENTS, help="of 90 minutes a run, of 15, and of two epochs")
    add("--data", help="as for train (mnist; for routing, fashion-mnist)")
    add("--preset", nargs="+", choices=PRESETS, help="(deep; for overlap, deep paper)")
    add("--seed", type=at_least(0), default=PRESETS["article"].seed, help="(%(default)s)")
    add("--output", type=Path, help="a folder for networks and results (checkpoints/EXPERIMENT)")
    add("--bfloat16", action="store_true", help="as for train, in the networks with the deep stem")
    add_length_flags(parser)


def run(options: argparse.Namespace) -> None:
    experiment = EXPERIMENTS[options.experiment]
    folder = (options.output or Path("checkpoints", options.experiment)).expanduser()
    presets = options.preset or experiment.presets
    in_16_bits = [each for each in presets if options.bfloat16 and PRESETS[each].stem == "deep"]
    if options.bfloat16 and not in_16_bits:
        raise CapsNetError("--bfloat16 acts on the deep stem; add --preset deep")
    request = {"experiment": options.experiment, "protocol": PROTOCOL}
    planned_steps(folder, request)

    shared = experiment.options | {"seed": options.seed, "steps": options.steps}
    if not options.steps:
        shared["minutes"] = experiment.minutes if options.minutes is None else options.minutes
    comparisons = {
        preset: comparison_for(
            experiment.networks,
            options.data or experiment.data,
            preset,
            folder / preset,
            bfloat16=preset in in_16_bits,
            **shared,
        )
        for preset in presets
    }
    write_plan(folder, {"request": request, "steps": {}})
    results = Results({}, {})
    for preset, comparison in comparisons.items():
        results.add(comparison.results(), preset if len(comparisons) > 1 else "")
    plans = {preset: comparison.plan for preset, comparison in comparisons.items()}
    write_results(results, {"request": request, "plans": plans}, folder)
