"""The exceptions that a command turns into one line, or into an exit status."""

import sys
import traceback
from pathlib import Path
from types import FrameType
from typing import Any


class CapsNetError(Exception):
    """A fault in the user's input, told in one line."""


class DamagedError(CapsNetError):
    """A checkpoint's file is missing or cannot be read."""


class DivergedError(CapsNetError):
    """The loss or the weights of a run are no longer finite."""


class Interrupted(KeyboardInterrupt):
    """A request to stop, held back until the run is saved. Its argument is the signal."""


def is_our_module(frame: FrameType) -> bool:
    is_script = Path(frame.f_code.co_filename).name == "capsnet.py"
    is_ours = is_script or str(frame.f_globals.get("__package__")).startswith("capsnet_")
    return is_ours and frame.f_code.co_name == "<module>"


def hide_tracebacks_of_import() -> None:
    """Ctrl-C or a bad constant can end capsnet as it is imported, before a command can catch it."""
    report_fully = sys.excepthook

    def report(kind: type[BaseException], error: BaseException, trace: Any) -> None:
        is_importing = any(is_our_module(frame) for frame, _ in traceback.walk_tb(trace))
        if is_importing and isinstance(error, CapsNetError):
            print(f"capsnet: error: {error}", file=sys.stderr)
        elif not (is_importing and isinstance(error, KeyboardInterrupt)):
            report_fully(kind, error, trace)

    sys.excepthook = report
