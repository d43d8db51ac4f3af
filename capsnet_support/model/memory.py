"""Estimate the memory that a task needs, and refuse one that is too large."""

import math

from capsnet_support.arrays import ImageShape
from capsnet_support.errors import CapsNetError
from capsnet_support.model import backbone
from capsnet_support.model.sizes import (
    CAPS1_DIMS,
    FEATURE_MAPS,
    capsule_grid,
    drawn_shape,
)
from capsnet_support.model.stem_plan import plan_stem
from capsnet_support.settings import Settings

MEMORY_LIMIT_GB = 16.0


def count_map_values(settings: Settings, shape: ImageShape) -> int:
    """About how many numbers the convolutions give for one image."""
    if settings.stem == "deep":
        layers = plan_stem(shape, settings.stem_side)
        return math.prod(shape) + sum(math.prod(layer.convolved) * layer.maps for layer in layers)
    if settings.stem == "pretrained":  # it keeps no gradients, so only one block counts
        tokens = math.prod(backbone.patch_grid(*shape[:2]))
        return math.prod(shape) + 4 * tokens * backbone.WIDTH
    return shape[0] * shape[1] * FEATURE_MAPS


def count_pairs_and_parameters(
    settings: Settings, shape: ImageShape, classes: int
) -> tuple[int, int]:
    """The pairs of a primary capsule and a class, and the weights that grow with the data."""
    pairs = math.prod(capsule_grid(settings, shape)) * classes
    in_W = pairs * CAPS1_DIMS * settings.caps2_dims
    return pairs, in_W + 1024 * math.prod(drawn_shape(settings, shape))


def values_per_pair(settings: Settings, fast: bool) -> tuple[float, float]:
    """How many numbers the routing holds for each pair and image: to train, and to score."""
    rounds, dims = settings.routing_rounds, settings.caps2_dims / 16
    if settings.routing == "em":  # it builds the predictions, but no tiles
        return dims * (60 + 50 * rounds), dims * 60
    if fast or settings.routing != "dynamic":
        return 30 * rounds, 15
    return dims * (400 + 50 * rounds), dims * 170


def training_memory_gb(settings: Settings, shape: ImageShape, classes: int, fast: bool) -> float:
    """Estimate a training step's peak memory. The factors are fitted to the benchmark's peaks."""
    pairs, parameters = count_pairs_and_parameters(settings, shape, classes)
    per_pair, _ = values_per_pair(settings, fast)
    per_image = pairs * per_pair + 4 * count_map_values(settings, shape)
    return 0.8 + 4 * (6 * parameters + settings.batch_size * per_image) / 1e9


def scoring_memory_gb(settings: Settings, shape: ImageShape, classes: int, fast: bool) -> float:
    """The same for scoring a batch, which keeps no gradients and frees each tensor after use."""
    pairs, parameters = count_pairs_and_parameters(settings, shape, classes)
    convolutions = 2 * count_map_values(settings, shape)
    routing = pairs * values_per_pair(settings, fast)[1]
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
