"""The types and the error that every module shares."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
ImageShape = tuple[int, int, int]  # height, width, channels


class CapsNetError(Exception):
    """A fault in the user's input, told in one line."""


def random_state(*key: object) -> np.random.RandomState:
    return np.random.RandomState(list(repr(key).encode()))  # its stream is the same in every numpy
