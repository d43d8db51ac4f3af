"""The array types that every module uses, and seeded random numbers."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Arrays = dict[str, Array]
ImageShape = tuple[int, int, int]  # height, width, channels
Sizes = tuple[ImageShape, int]  # that, and the number of classes
MNIST_SHAPE, MNIST_CLASSES = (28, 28, 1), 10
MIN_IMAGE_SIDE = 17  # two 9×9 convolutions leave one position


def random_state(*key: object) -> np.random.RandomState:
    return np.random.RandomState(list(repr(key).encode()))  # its stream is the same in every numpy
