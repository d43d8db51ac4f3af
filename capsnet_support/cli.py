"""The script's flags, and one-line errors for every command."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Callable, Sequence
from dataclasses import fields
from pathlib import Path
from typing import Any, NoReturn

from capsnet_support.devices.memory import default_limit_gb
from capsnet_support.devices.one_device import ask_for_determinism
from capsnet_support.messages import CapsNetError, flag, note, printable, say
from capsnet_support.settings import PRESETS, ROUTING_NAMES, Settings
from capsnet_support.tf1 import tf
from capsnet_support.training.options import SAVE_EVERY_SECONDS
from capsnet_support.training.terminal import BROKEN_PIPE


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {printable(message)} (see --help)\n")


def at_least(low: float) -> Callable[[str], float]:
    """The type of a flag that takes a number of `low`'s type."""

    def number(text: str) -> float:
        if not type(low)(text) >= low:
            raise argparse.ArgumentTypeError(f"must be {low:g} or more, not {text}")
        return type(low)(text)

    return number


def add_checkpoint_flag(parser: argparse.ArgumentParser, default: str) -> None:
    meaning = "a run's folder, or a checkpoint's prefix (%(default)s)"
    parser.add_argument("--checkpoint", default=default, help=meaning)


def add_memory_flag(parser: argparse.ArgumentParser) -> None:
    meaning = "in GB; a task that would need more is not run (%(default)g)"
    limit = default_limit_gb()
    parser.add_argument("--memory-limit", type=at_least(0.0), default=limit, help=meaning)


def add_parts_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--parts", metavar="FILE.py", help="run this file, and use its parts")


def add_backbone_flag(parser: argparse.ArgumentParser) -> None:
    meaning = "the pretrained stem's weights, or their folder (downloaded once)"
    parser.add_argument("--backbone", metavar="FILE", help=meaning)


def add_settings_flags(parser: argparse.ArgumentParser, without: Sequence[str] = ()) -> None:
    add = parser.add_argument_group("settings (the article's in brackets)").add_argument
    add("--preset", choices=PRESETS, help="a set of the settings below (chosen from the data)")
    for spec in fields(Settings):
        kind: dict[str, Any] = {"type": spec.type, "choices": spec.metadata["one_of"]}
        if spec.name == "routing":
            kind["choices"] = ROUTING_NAMES
        if spec.type is bool:
            kind = {"action": argparse.BooleanOptionalAction}
        if spec.name not in without:
            add(flag(spec.name), help=f"{spec.metadata['help']} ({spec.default})", **kind)


def script_parser(checkpoint: str) -> Parser:
    parser = Parser(prog="capsnet", description="A capsule network for MNIST and your own images.")
    choices = parser.add_subparsers(dest="command", required=True)
    training = choices.add_parser("train", help="train, or resume, and keep the best checkpoint")
    scoring = choices.add_parser("eval", help="score the best checkpoint")
    shapes = choices.add_parser("shapes", help="list the named tensors and count the parameters")
    for command in (training, scoring, shapes):
        add = command.add_argument
        add("--data", help="mnist, fashion-mnist, mnist-5k, or a path (the run's, or mnist)")
        tiles = "route without the article's tiles (on, except with the article's layers)"
        add("--fast", action=argparse.BooleanOptionalAction, help=tiles)
        add_parts_flag(command)
    for command in (training, scoring):
        add_checkpoint_flag(command, checkpoint)
        add_memory_flag(command)

    add = training.add_argument
    add("--max-steps", type=at_least(0), metavar="N", help="stop, resumably, at step N")
    add("--devices", type=at_least(1), default=1, metavar="N", help="divide each batch among N (1)")
    add("--cluster", action="store_true", help="join the workers in TF_CONFIG; this opens a port")
    add("--init-from", type=os.path.abspath, help="start a new run from this checkpoint's weights")
    add_backbone_flag(training)
    add("--save-every", type=at_least(0.0), help=f"in seconds ({SAVE_EVERY_SECONDS:g})")
    add = scoring.add_argument
    add("--split", choices=("train", "validation", "test"), default="test", help="(%(default)s)")
    add("--batch-size", type=at_least(1), help="images at a time (the run's)")
    add("--predictions", type=Path, metavar="FILE.csv", help="also write each image's answer")
    add("--json", action="store_true", help="print one JSON object")

    for command in (training, shapes):
        add_settings_flags(command)
    return parser


def run_command(
    parser: Parser, action: Callable[[argparse.Namespace], None], arguments: Sequence[str] | None
) -> int:
    """Run `action` on the parsed flags, turn a fault into one line, and return the exit status."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name may not fit the terminal's encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    options = parser.parse_args(arguments)
    try:
        if arguments is None:  # a command line, and not a call from the user's Python
            ask_for_determinism()
        action(options)
    except KeyboardInterrupt as stop:
        return 128 + int(stop.args[0] if stop.args else signal.SIGINT)
    except BrokenPipeError:
        return 128 + BROKEN_PIPE
    except (CapsNetError, OSError) as error:
        message = str(error)
    except (MemoryError, tf.errors.ResourceExhaustedError):
        message = "out of memory or disk; reduce --batch-size or the image size, or use --fast"
    else:
        return 0
    finally:
        if not say("", end=""):  # or Python would complain of the unwritten rest as it exits
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    note(f"{parser.prog}: error: {' '.join(message.splitlines())}")
    return 1


def given_flags(options: argparse.Namespace) -> dict[str, Any]:
    flags = {name: value for name, value in vars(options).items() if value is not None}
    return {name: value for name, value in flags.items() if name not in ("command", "action")}
