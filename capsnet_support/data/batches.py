"""Each step's batch: the order of the training images, and their augmentation.

Axes: B images, H rows, W columns, C channels. An augmentation that moves pixels draws its random
numbers and returns a `Move`, so that all the moves together cost one interpolation.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.random import RandomState

from capsnet_support.arrays import Array, random_state
from capsnet_support.data.dataset import Split
from capsnet_support.pictures.kinds import border_colour
from capsnet_support.settings import Settings

# From each pixel of the result to its place in the original: y and x, [B,H,W], from the middle.
Move = Callable[[Array, Array], tuple[Array, Array]]


def balanced_order(labels: Array, rng: RandomState) -> Array:
    """An epoch of the usual length, in which a small class comes round several times."""
    classes = np.unique(labels)
    each = math.ceil(len(labels) / len(classes))
    rows = [np.resize(rng.permutation(np.flatnonzero(labels == label)), each) for label in classes]
    return rng.permutation(np.concatenate(rows))[: len(labels)]


def batch_rows(train: Split, settings: Settings, step: int) -> Array:
    passes, position = divmod(step, math.ceil(len(train) / settings.batch_size))
    rng = random_state(settings.seed, "order", passes)
    order = balanced_order(train.labels, rng) if settings.balance else rng.permutation(len(train))
    return order[position * settings.batch_size :][: settings.batch_size]


def training_batch(train: Split, settings: Settings, step: int) -> tuple[Array, Array]:
    """Return a step's images and labels. Seed and step decide them, so resumes are exact."""
    batch = train[batch_rows(train, settings, step)]
    steps_per_epoch = settings.steps_per_epoch(len(train))
    steps_left = settings.epochs * steps_per_epoch - step
    if 0 < steps_left <= settings.plain_finish * settings.epochs * steps_per_epoch:
        return batch.images, batch.labels
    rng = random_state(settings.seed, "augment", step)
    return augment(batch.images, settings, rng), batch.labels


def random_shift(count: int, pixels: int, rng: RandomState) -> Move:
    down, right = rng.randint(-pixels, pixels + 1, (2, count, 1, 1))
    return lambda y, x: (y - down, x - right)


def random_mirror(count: int, flip: bool, rng: RandomState) -> Move:
    sign = rng.choice([1, -1 if flip else 1], (count, 1, 1))
    return lambda y, x: (y, x * sign)


def random_warp(count: int, strength: float, rng: RandomState) -> Move:
    """Scale, shear and rotate. At strength 1: by up to 12%, 0.12 and 12°."""
    turn, zoom_y, zoom_x, shear = 0.12 * strength * rng.uniform(-1, 1, (4, count, 1, 1))
    angle = np.radians(100 * turn)
    cos, sin = np.cos(angle), np.sin(angle)

    def move(y: Array, x: Array) -> tuple[Array, Array]:
        y = y * (1 + zoom_y)
        x = x * (1 + zoom_x) + shear * y
        return cos * y - sin * x, sin * y + cos * x

    return move


def random_bend(count: int, height: int, width: int, pixels: float, rng: RandomState) -> Move:
    bend_y, bend_x = pixels * smooth_noise(count, height, width, rng)
    return lambda y, x: (y + bend_y, x + bend_x)


def smooth_noise(count: int, height: int, width: int, rng: RandomState) -> Array:
    """[2,B,H,W] of standard deviation 1: a 7×7 grid of noise, blurred to full size."""

    def blur(size: int) -> Array:
        distances = np.linspace(0, 6, size)[:, None] - np.arange(7)
        weights = np.exp(-(distances**2) / 2)
        return np.asarray(weights / np.linalg.norm(weights, axis=1, keepdims=True))

    return np.asarray(blur(height) @ rng.standard_normal((2, count, 7, 7)) @ blur(width).T)


def resample(images: Array, moves: list[Move]) -> Array:
    """Apply the moves in turn, and blend the four pixels nearest to where each place lands."""
    count, height, width, channels = images.shape
    middle_y, middle_x = (height - 1) / 2, (width - 1) / 2
    y, x = np.arange(height)[:, None] - middle_y, np.arange(width) - middle_x
    for move in moves:
        y, x = move(y, x)

    # A place outside the image lands on a frame around it.
    framed = np.pad(images, [(0, 0), (1, 2), (1, 2), (0, 0)])
    rows = np.clip(y + middle_y, -1, height) + 1  # B,H,W
    columns = np.clip(x + middle_x, -1, width) + 1
    top, left = rows.astype(int), columns.astype(int)

    _, framed_height, framed_width, _ = framed.shape
    all_pixels = framed.reshape(-1, channels)  # one flat index is much faster than three
    top_left = (np.arange(count)[:, None, None] * framed_height + top) * framed_width + left
    row_weights = [1 - abs(rows - row) for row in (top, top + 1)]
    column_weights = [1 - abs(columns - column) for column in (left, left + 1)]
    result = np.zeros_like(images)
    for down, row_weight in enumerate(row_weights):
        for right, column_weight in enumerate(column_weights):
            neighbours = all_pixels.take(top_left + (down * framed_width + right), axis=0)
            result += (row_weight * column_weight)[..., None] * neighbours
    return result


def random_erase(images: Array, fraction: float, rng: RandomState) -> Array:
    """Blank one rectangle in a fraction of the images."""
    count, height, width, _ = images.shape
    centre_y, centre_x, chance = rng.uniform(0, 1, (3, count, 1, 1))
    half_height, half_width = rng.uniform(0.08, 0.22, (2, count, 1, 1))
    in_rows = abs(np.arange(height)[:, None] / height - centre_y) < half_height  # B,H,1
    in_columns = abs(np.arange(width) / width - centre_x) < half_width  # B,1,W
    erased = in_rows & in_columns & (chance < fraction)
    return np.where(erased[..., None], 0, images)


def augment(images: Array, settings: Settings, rng: RandomState) -> Array:
    """Augment each of [B,H,W,C] at random."""
    if not settings.augments:
        return images
    if settings.fill == "black":
        return augment_on_black(images, settings, rng)
    background = border_colour(images)
    return np.asarray(background + augment_on_black(images - background, settings, rng)).clip(0, 1)


def augment_on_black(images: Array, settings: Settings, rng: RandomState) -> Array:
    count, height, width, _ = images.shape
    # The order of these draws is part of every preset's recipe.
    warp = random_warp(count, settings.warp, rng)
    shift = random_shift(count, settings.shift, rng)
    mirror = random_mirror(count, settings.flip, rng)
    bend = random_bend(count, height, width, settings.elastic, rng)
    moved = resample(images, [shift, mirror, warp, bend])
    return random_erase(moved, settings.erase, rng)
