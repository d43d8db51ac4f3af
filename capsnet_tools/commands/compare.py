"""Train routings, your own parts and the baseline over several seeds, and compare them."""

import argparse

from capsnet_support.cli import add_settings_flags, at_least
from capsnet_support.commands import given_flags
from capsnet_tools.bench.comparison import DEFAULT_OUTPUT, DEFAULT_SEEDS, compare
from capsnet_tools.bench.entrants import NAMES


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "networks",
        nargs="*",
        default=["dynamic", "baseline"],
        metavar="NETWORK",
        help=f"{', '.join(NAMES)} or a FILE.py; the first is the reference (dynamic baseline)",
    )
    add(
        "--parts",
        action="append",
        default=[],
        metavar="FILE.py",
        help="run this file, and add a network with its routing or other parts",
    )
    add("--data", default="mnist", help="as for train, with test images (%(default)s)")
    add("--seeds", type=at_least(2), default=DEFAULT_SEEDS, help="from --seed on (%(default)s)")
    add("--rates", type=float, nargs="+", default=[], help="Adam's rates to try for each network")
    add("--output", default=DEFAULT_OUTPUT, help="for the networks and results (%(default)s)")
    add_settings_flags(parser, without=["routing"])


def run(options: argparse.Namespace) -> None:
    flags = given_flags(options)
    compare(
        [*flags.pop("networks"), *flags.pop("parts")], settings=flags.pop("preset", None), **flags
    )
