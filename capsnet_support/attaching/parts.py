"""The steps that a user can replace, and their file. No other code is ever loaded."""

import contextlib
import functools
import runpy
import sys
import traceback
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from capsnet_support.data.dataset import Split
from capsnet_support.messages import CapsNetError
from capsnet_support.model.routings import Routing, Squash
from capsnet_support.settings import Settings
from capsnet_support.tf1 import Feed, Tensors, tf

# X, settings, fast, is_training -> [B, N, 8]
PrimaryCapsules = Callable[[tf.Tensor, Settings, bool, tf.Tensor], tf.Tensor]
# caps1_output, classes, settings -> [1, N, K, 16, 8]
PredictionMatrices = Callable[[tf.Tensor, int, Settings], tf.Variable]
# the named tensors, settings -> a scalar
Loss = Callable[[Tensors, Settings], tf.Tensor]
# the training split, settings, step -> (images, labels), or values by tensor name
Batches = Callable[[Split, Settings, int], Any]
# the network, the validation split -> scores by name, which replace or join the default ones
Validation = Callable[[Any, Split], Mapping[str, float]]


@dataclass(frozen=True)
class Parts:
    """None is the default step."""

    primary_capsules: PrimaryCapsules | None = None
    routing: Routing | None = None
    loss: Loss | None = None
    batches: Batches | None = None
    validation: Validation | None = None
    squash: Squash | None = None
    prediction_matrices: PredictionMatrices | None = None  # for the baseline, which has no W

    def given(self) -> dict[str, Any]:
        return {role: part for role, part in vars(self).items() if part is not None}

    def names(self) -> dict[str, str]:
        return {role: name_of(part) for role, part in self.given().items() if role in ROLES}


DEFAULT_PARTS = Parts()
TRAINING_FEEDS = {"mask_with_labels": True, "is_training": True}
ROLES = ("primary_capsules", "squash", "routing", "loss", "batches", "validation")  # a user's


def name_of(part: object) -> str:
    if isinstance(part, functools.partial):
        return name_of(part.func)
    return str(getattr(part, "__name__", type(part).__name__))


def as_values(batch: Any) -> dict[str, Any]:
    """A batch's values by tensor name, from those or from a pair of images and labels."""
    values = dict(batch if isinstance(batch, Mapping) else zip("Xy", batch, strict=True))
    if "X" not in values:
        raise CapsNetError("a batch must feed the images, as X")
    return values


def training_feed(batch: Any, tensors: Tensors, defaults: Any = TRAINING_FEEDS) -> Feed:
    values = defaults | as_values(batch)
    if "y" not in values:  # a loss may do without labels, and there is then no accuracy
        values |= {"y": np.zeros(0), "accuracy": np.nan}
    if unknown := [name for name in values if name not in tensors]:
        raise CapsNetError(f"a batch feeds {unknown[0]!r}, and the graph keeps no such tensor")
    return {tensors[name]: value for name, value in values.items()}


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
