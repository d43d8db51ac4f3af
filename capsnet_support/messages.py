"""Errors and lines for the user. A stream that is missing or has closed never raises here."""

import os
import re
import shlex
import sys
import unicodedata
from contextvars import ContextVar
from pathlib import Path
from typing import TextIO

STAND_IN = ContextVar("stand_in", default=("", ""))  # a temporary path, and what notes call it
CONTROLS = ("Cc", "Cs", "Zl", "Zp")  # Unicode's categories
REORDERINGS = ("LRE", "RLE", "LRO", "RLO", "PDF", "LRI", "RLI", "FSI", "PDI")  # its directions


class CapsNetError(Exception):
    """A fault in the user's input, told in one line."""


class DamagedError(CapsNetError):
    """A checkpoint's file is missing or cannot be read."""


class DivergedError(CapsNetError):
    """The loss or the weights of a run are no longer finite."""


class Interrupted(KeyboardInterrupt):
    """A request to stop, held back until the run is saved. Its argument is the signal."""


def write(stream: TextIO | None, text: str) -> bool:
    """Return False if the stream's reader has gone, as after `| head` or a closed terminal."""
    if stream is None or getattr(stream, "closed", False):
        return True
    try:
        stream.write(text)
        stream.flush()
    except OSError:
        return False
    return True


def say(text: str, end: str = "\n") -> bool:
    return write(sys.stdout, "\n".join(map(printable, text.split("\n"))) + end)


def note(text: str) -> None:
    scratch, name = STAND_IN.get()
    write(sys.stderr, printable(text.replace(scratch, name)) + "\n")


def on_terminal() -> bool:
    try:
        return sys.stdout.isatty()
    except (AttributeError, ValueError):
        return False


def printable(text: object) -> str:
    """Spell out control characters, so that a name cannot steer the terminal or reverse a line."""

    def is_control(letter: str) -> bool:
        is_reordering = unicodedata.bidirectional(letter) in REORDERINGS
        return is_reordering or unicodedata.category(letter) in CONTROLS

    return "".join(repr(letter)[1:-1] if is_control(letter) else letter for letter in str(text))


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def quoted(argument: str) -> str:
    """As the user's shell needs it. Those of Windows take < and | for their own."""
    if os.name != "nt":
        return shlex.quote(argument)
    return f'"{argument}"' if re.search(r"[^\w.:/\\=-]", argument) else argument


def command(name: str, *arguments: object) -> str:
    """A command that can be pasted into the user's shell, in a checkout or after an install."""
    if name not in ("train", "eval"):
        program = "python -m capsnet_tools"
    elif Path("capsnet.py").is_file():
        program = "python capsnet.py"
    else:
        program = "python -m capsnet"
    return " ".join([program, name, *(quoted(str(argument)) for argument in arguments)])
