"""Load the user's parts from the file that `--parts` names. No other code is ever loaded."""

import contextlib
import functools
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from capsnet_support.errors import CapsNetError
from capsnet_support.model.parts import ROLES, Parts, name_of


@contextlib.contextmanager
def faults_of(path: Path) -> Iterator[None]:
    """Turn an exception in the file's code into one line that says where it is."""
    try:
        yield
    except (CapsNetError, MemoryError):
        raise
    except SyntaxError as error:
        line = f", line {error.lineno}" if error.lineno else ""  # none in a UTF-16 file
        raise CapsNetError(f"{error.filename or path}{line}: {error.msg}") from error
    except (Exception, SystemExit) as error:
        frames = traceback.extract_tb(error.__traceback__)
        lines = [frame.lineno for frame in frames if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise CapsNetError(f"{place}: {type(error).__name__}: {error}") from error


def guarded(part: Callable[..., Any], path: Path) -> Callable[..., Any]:
    @functools.wraps(part, updated=())
    def call(*arguments: Any) -> Any:
        with faults_of(path):
            return part(*arguments)

    call.__name__ = name_of(part)
    return call


def read_parts(path: Path) -> dict[str, Any]:
    if not path.is_file() or path.suffix.lower() != ".py":
        raise CapsNetError(f"--parts takes a .py file, and there is none at {path}")
    if (folder := str(path.resolve().parent)) not in sys.path:
        sys.path.append(folder)  # it may import its neighbours
    with faults_of(path):
        names = runpy.run_path(str(path), run_name="capsnet_parts")
    found = {role: names[role] for role in ROLES if names.get(role) is not None}
    if getattr(found.get("squash"), "__module__", None) == "capsnet":  # imported, to be called
        del found["squash"]
    if not found:
        raise CapsNetError(f"{path} defines no function called {' or '.join(ROLES)}")
    for role, part in found.items():
        if not callable(part):
            raise CapsNetError(f"{role} in {path} must be a function, not {type(part).__name__}")
    return {role: guarded(part, path) for role, part in found.items()}


def load_parts(path: str | Path | None, **functions: Any) -> Parts:
    """The file's parts, if there is a file. A function that is given here overrides the file's."""
    from_file = {} if path is None else read_parts(Path(path).expanduser())
    for role, part in functions.items():
        if not (part is None or callable(part)):
            raise CapsNetError(f"{role} must be a function, not {part!r}")
    return Parts(**from_file | Parts(**functions).given())
