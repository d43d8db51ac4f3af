"""Train routings, your own parts and the baseline over several seeds or folds, and compare them."""

import argparse

from capsnet_support.cli import add_backbone_flag, add_settings_flags, at_least, given_flags
from capsnet_tools.compare.entrants import LINEAR, NAMES, PIXELS, USUAL
from capsnet_tools.compare.request import DEFAULT_OUTPUT, DEFAULT_SEEDS, TASKS, compare


def add_length_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_mutually_exclusive_group().add_argument
    add("--steps", type=at_least(1), help="the length of each run")
    add("--minutes", type=at_least(0.0), help="as many steps as the first network takes in these")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "networks",
        nargs="*",
        default=[USUAL],
        metavar="NETWORK",
        help=f"{', '.join(NAMES)}, {LINEAR}, {PIXELS}, a FILE.py or a run's folder; the first is "
        f"the reference (dynamic and baseline, and on photos {LINEAR} and {PIXELS})",
    )
    add(
        "--parts",
        action="append",
        default=[],
        metavar="FILE.py",
        help="run this file, and add a network with its routing or other parts",
    )
    add("--data", default="mnist", help="as for train (%(default)s)")
    add("--task", choices=TASKS, help="one of the paper's two tests (plain classification)")
    add("--seeds", type=at_least(1), help=f"from --seed on ({DEFAULT_SEEDS}, or 1 with --folds)")
    add("--folds", type=at_least(2), metavar="K", help="cross-validate on all the images")
    add_backbone_flag(parser)
    add("--rates", type=float, nargs="+", default=[], help="Adam's rates to try for each network")
    add("--widen", action="store_true", help="try further rates while the best is at an end")
    add_length_flags(parser)
    add("--output", default=DEFAULT_OUTPUT, help="for the networks and results (%(default)s)")
    add_settings_flags(parser, without=["routing"])


def run(options: argparse.Namespace) -> None:
    flags = given_flags(options)
    compare(
        [*flags.pop("networks"), *flags.pop("parts")], settings=flags.pop("preset", None), **flags
    )
