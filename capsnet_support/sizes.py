"""The sizes of the layers, and the memory that they need."""

import math

from capsnet_support.basics import CapsNetError, ImageShape
from capsnet_support.settings import Settings
from capsnet_support.stem_plan import plan_stem, reduction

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


def capsule_grid(settings: Settings, shape: ImageShape) -> tuple[int, int, int]:
    """The rows and columns of places that have primary capsules, and the capsules at a place."""
    if settings.stem == "deep":
        last = plan_stem(shape, settings.stem_side)[-1]
        return *last.size, last.maps // CAPS1_DIMS
    return conv2_size(shape[0]), conv2_size(shape[1]), FEATURE_MAPS // CAPS1_DIMS


def drawn_shape(settings: Settings, shape: ImageShape) -> ImageShape:
    """The shape of the image that the decoder draws."""
    if settings.stem == "deep":
        largest = settings.stem_side
        rows, columns = (math.ceil(side / reduction(side, largest)) for side in shape[:2])
        return rows, columns, shape[2]
    return shape


def count_map_values(settings: Settings, shape: ImageShape) -> int:
    """About how many numbers the convolutions give for one image."""
    if settings.stem == "deep":
        layers = plan_stem(shape, settings.stem_side)
        return math.prod(shape) + sum(math.prod(layer.convolved) * layer.maps for layer in layers)
    return shape[0] * shape[1] * FEATURE_MAPS


def count_pairs_and_parameters(
    settings: Settings, shape: ImageShape, classes: int
) -> tuple[int, int]:
    """The pairs of a primary capsule and a class, and the weights that grow with the data."""
    pairs = math.prod(capsule_grid(settings, shape)) * classes
    return pairs, pairs * CAPS1_DIMS * CAPS2_DIMS + 1024 * math.prod(drawn_shape(settings, shape))


def training_memory_gb(settings: Settings, shape: ImageShape, classes: int, fast: bool) -> float:
    """Estimate a training step's peak memory. The factors are fitted to the benchmark's peaks."""
    pairs, parameters = count_pairs_and_parameters(settings, shape, classes)
    per_pair = 30 * settings.routing_rounds if fast else 400 + 50 * settings.routing_rounds
    per_image = pairs * per_pair + 4 * count_map_values(settings, shape)
    return 0.8 + 4 * (6 * parameters + settings.batch_size * per_image) / 1e9


def scoring_memory_gb(settings: Settings, shape: ImageShape, classes: int, fast: bool) -> float:
    """The same for scoring a batch, which keeps no gradients and frees each tensor after use."""
    pairs, parameters = count_pairs_and_parameters(settings, shape, classes)
    convolutions = 2 * count_map_values(settings, shape)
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
        deep = " or --preset deep" if training and settings.stem == "article" else ""
        raise CapsNetError(
            f"{shape[0]}×{shape[1]} images with {classes} classes in batches of "
            f"{settings.batch_size} would need about {needed:,.0f} GB of memory, past the limit of "
            f"{limit_gb:g} GB (--memory-limit); reduce the image size, the number of classes or "
            f"--batch-size{'' if fast else ', or use --fast'}{deep}"
        )
