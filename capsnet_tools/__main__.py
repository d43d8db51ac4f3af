"""The command line: one module a command."""

import argparse
import gc
import sys
from collections.abc import Sequence

from capsnet_tools.quiet import ended_by_ctrl_c, muted_stderr

with ended_by_ctrl_c(), muted_stderr():
    import capsnet  # noqa: F401 (first, since it sets TensorFlow up)
    from capsnet_support.cli import Parser, run_command
    from capsnet_support.training.terminal import signals_as_ctrl_c
    from capsnet_tools.commands import (
        benchmark,
        check,
        compare,
        explore,
        export,
        predict,
        prepare,
        recover,
        report,
        reproduce,
    )

gc.freeze()  # searching TensorFlow's modules for garbage costs each command over a second
COMMANDS = explore, predict, prepare, report, export, recover, compare, reproduce, benchmark, check


def run(options: argparse.Namespace) -> None:
    with signals_as_ctrl_c():
        options.action(options)


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser(prog="capsnet-tools", description="Commands around capsnet.py.")
    commands = parser.add_subparsers(dest="command", required=True)
    for module in COMMANDS:
        name, summary = module.__name__.split(".")[-1], module.__doc__
        command = commands.add_parser(name, help=summary, description=summary)
        command.set_defaults(action=module.run)
        module.add_arguments(command)
    return run_command(parser, run, arguments)


if __name__ == "__main__":
    sys.exit(main())
