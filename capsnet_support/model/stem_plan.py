"""Which layers the deep stem has for an image's size."""

import math
from dataclasses import dataclass

from capsnet_support.arrays import ImageShape

Pair = tuple[int, int]  # rows, columns
SMALLEST_GRID = 4  # a layer is padded where it would leave less
CORE = (  # the window's side, the maps, whether it is always padded, and whether it pools
    (5, 32, False, False),
    (3, 48, False, True),
    (3, 96, True, False),
    (3, 96, False, False),
    (3, 128, False, False),
    (3, 128, False, False),
)


@dataclass(frozen=True)
class Layer:
    name: str
    kernel_shape: tuple[int, int, int, int]  # rows, columns, maps in, maps out
    strides: Pair
    padded: bool
    pooled: bool
    convolved: Pair  # the size after the convolution
    size: Pair  # and after the pooling

    @property
    def maps(self) -> int:
        return self.kernel_shape[3]

    @property
    def products(self) -> int:
        """The multiplications for one image."""
        return math.prod(self.convolved) * math.prod(self.kernel_shape)


def reduction(side: int, largest_side: int) -> int:
    """The power of two by which the stem's first layers shrink a side."""
    factor = 1
    while math.ceil(side / factor) > largest_side:
        factor *= 2
    return factor


def plan_stem(image_shape: ImageShape, largest_side: int) -> list[Layer]:
    """A side over `largest_side` is first halved until it fits."""
    rows, columns, inputs = image_shape
    layers: list[Layer] = []
    while max(rows, columns) > largest_side:
        strides = min(2, reduction(rows, largest_side)), min(2, reduction(columns, largest_side))
        rows, columns = math.ceil(rows / strides[0]), math.ceil(columns / strides[1])
        name, maps, size = f"down{len(layers) + 1}", 32 if layers else 16, (rows, columns)
        layers.append(Layer(name, (3, 3, inputs, maps), strides, True, False, size, size))
        inputs = maps
    for number, (window, maps, always_padded, pooled) in enumerate(CORE, 1):
        padded = always_padded or min(rows, columns) - (window - 1) < SMALLEST_GRID
        if not padded:
            rows, columns = rows - (window - 1), columns - (window - 1)
        convolved = rows, columns
        if pooled:
            rows, columns = rows // 2, columns // 2
        shape = window, window, inputs, maps
        layers.append(
            Layer(f"stem{number}", shape, (1, 1), padded, pooled, convolved, (rows, columns))
        )
        inputs = maps
    return layers
