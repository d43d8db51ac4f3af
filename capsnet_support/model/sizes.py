"""The sizes of the layers, known without building a graph."""

import math

from capsnet_support.arrays import MIN_IMAGE_SIDE, ImageShape
from capsnet_support.model import backbone
from capsnet_support.model.stem_plan import plan_stem, reduction
from capsnet_support.settings import Settings

FEATURE_MAPS = 256
CAPS1_DIMS = 8


def conv2_size(side: int) -> int:
    return (side - MIN_IMAGE_SIDE) // 2 + 1


def capsule_grid(settings: Settings, shape: ImageShape) -> tuple[int, int, int]:
    """The rows and columns of places that have primary capsules, and the capsules at a place."""
    if settings.stem == "deep":
        last = plan_stem(shape, settings.stem_side)[-1]
        return *last.size, last.maps // CAPS1_DIMS
    if settings.stem == "pretrained":
        return 1, 1, 2 * backbone.WIDTH // CAPS1_DIMS
    return conv2_size(shape[0]), conv2_size(shape[1]), FEATURE_MAPS // CAPS1_DIMS


def decoder_reduction(settings: Settings, shape: ImageShape) -> tuple[int, int]:
    """The rows and columns of the image that make one pixel of the decoder's drawing."""
    if settings.stem == "article":
        return 1, 1
    return reduction(shape[0], settings.stem_side), reduction(shape[1], settings.stem_side)


def drawn_shape(settings: Settings, shape: ImageShape) -> ImageShape:
    """The shape of the image that the decoder draws."""
    down, across = decoder_reduction(settings, shape)
    return math.ceil(shape[0] / down), math.ceil(shape[1] / across), shape[2]
