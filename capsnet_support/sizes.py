"""The sizes of the layers, and the memory that they need."""

import math

from capsnet_support.basics import CapsNetError, ImageShape
from capsnet_support.settings import Settings

KERNEL_SIZE = 9
FEATURE_MAPS = 256
CAPS1_DIMS = 8
CAPS2_DIMS = 16
MIN_IMAGE_SIDE = 17  # two 9×9 convolutions leave one position
MEMORY_LIMIT_GB = 16.0


def conv2_size(side: int) -> int:
    return (side - MIN_IMAGE_SIDE) // 2 + 1


def count_primary_capsules(image_shape: ImageShape) -> int:
    return conv2_size(image_shape[0]) * conv2_size(image_shape[1]) * FEATURE_MAPS // CAPS1_DIMS


def training_memory_gb(settings: Settings, shape: ImageShape, classes: int, fast: bool) -> float:
    """Estimate a training step's peak memory. The factors are fitted to the benchmark's peaks."""
    pairs = count_primary_capsules(shape) * classes
    parameters = pairs * CAPS1_DIMS * CAPS2_DIMS + 1024 * math.prod(shape)
    per_pair = 30 * settings.routing_rounds if fast else 400 + 50 * settings.routing_rounds
    per_image = pairs * per_pair + shape[0] * shape[1] * FEATURE_MAPS * 4
    return 0.8 + 4 * (6 * parameters + settings.batch_size * per_image) / 1e9


def scoring_memory_gb(settings: Settings, shape: ImageShape, classes: int, fast: bool) -> float:
    """The same for scoring a batch, which keeps no gradients and frees each tensor after use."""
    pairs = count_primary_capsules(shape) * classes
    parameters = pairs * CAPS1_DIMS * CAPS2_DIMS + 1024 * math.prod(shape)
    convolutions = shape[0] * shape[1] * FEATURE_MAPS * 2
    routing = pairs * (15 if fast else 170)
    return 0.8 + 4 * (3 * parameters + settings.batch_size * max(convolutions, routing)) / 1e9


def check_memory(
    settings: Settings,
    shape: ImageShape,
    classes: int,
    fast: bool,
    limit_gb: float,
    training: bool = True,
) -> None:
    estimate = training_memory_gb if training else scoring_memory_gb
    needed = estimate(settings, shape, classes, fast)
    if needed > limit_gb:
        raise CapsNetError(
            f"{shape[0]}×{shape[1]} images with {classes} classes in batches of "
            f"{settings.batch_size} would need about {needed:,.0f} GB of memory, past the limit of "
            f"{limit_gb:g} GB (--memory-limit); reduce the image size, the number of classes or "
            f"--batch-size{'' if fast else ', or use --fast'}"
        )
