"""Find the copies of a picture that were resized or saved again.

Each picture is a point: its thumbnail, centred and of length 1. Two points whose correlation is
r lie √(2 − 2r) apart.
"""

import math

import numpy as np
from PIL import Image
from scipy.spatial import KDTree

from capsnet_support.arrays import Array, random_state
from capsnet_support.data.groups import Pair

THUMBNAIL_SHAPE = (16, 16)
FARTHEST = math.sqrt(2 - 2 * 0.99)
# Among many 1s, or from a fixed camera, different pictures are that near too. So a copy must also
# be much nearer than is usual there, by the picture's distance to its 20th nearest in a sample.
NEARER, RANK, SAMPLE_SIZE = 0.3, 20, 5000
ROUNDING = 0.001  # a reach this short is that of many equal thumbnails
SEARCH_AXES, CANDIDATES, CHUNK = 12, 8, 100


def thumbnail(picture: Image.Image) -> Array:
    return np.asarray(picture.convert("L").resize(THUMBNAIL_SHAPE, Image.Resampling.BILINEAR))


def thumbnails_of(pixels: Array) -> Array:
    thumbnails = np.empty((len(pixels), *THUMBNAIL_SHAPE), np.uint8)
    for row, image in enumerate(pixels):
        thumbnails[row] = thumbnail(Image.fromarray(image.mean(axis=-1).round().astype(np.uint8)))
    return thumbnails


def as_points(thumbnails: Array) -> Array:
    """A flat thumbnail stays at zero."""
    points = thumbnails.reshape(-1, math.prod(THUMBNAIL_SHAPE)).astype(np.float32)
    points -= points.mean(axis=1, keepdims=True)
    points /= np.sqrt(np.einsum("pv,pv->p", points, points)).clip(min=1e-6)[:, None]
    return points


def reaches(points: Array, sample: Array, halves: Array, sampled_share: float) -> Array:
    """How near to each point a copy must be. `halves` is half the size of each point's class."""
    squares = 2 - 2 * points @ sample.T
    # However many its copies are, a wide gap lies between them and all the other pictures.
    is_near = squares < FARTHEST**2
    last_copy = squares.max(axis=1, where=is_near, initial=0)
    first_other = squares.min(axis=1, where=~is_near, initial=4)
    copies = is_near.sum(axis=1)
    are_apart = (last_copy < NEARER**2 * first_other) & (copies < halves * sampled_share)

    ranks = np.minimum(RANK, halves)
    squares.partition(np.unique(ranks), axis=1)
    usual = np.sqrt(squares[np.arange(len(points)), ranks].clip(min=0))
    reach = np.where(are_apart & (copies > ranks), FARTHEST, np.minimum(FARTHEST, NEARER * usual))
    return np.asarray(reach * points.any(axis=1))  # a flat thumbnail has no copies


def look_alike_pairs(thumbnails: Array, labels: Array) -> list[Pair]:
    """A tree finds candidates along the main axes, so that not all pairs are compared."""
    count = len(thumbnails)
    sample = as_points(thumbnails[random_state("look-alikes").permutation(count)[:SAMPLE_SIZE]])
    axes = np.linalg.eigh(sample.T @ sample)[1][:, -SEARCH_AXES:]
    halves = np.bincount(labels)[labels] // 2  # what half of a class has in common is no copy
    reach, projected = np.zeros(count), np.zeros((count, SEARCH_AXES))
    for start in range(0, count, CHUNK):
        chunk = slice(start, start + CHUNK)
        points = as_points(thumbnails[chunk])
        reach[chunk] = reaches(points, sample, halves[chunk], len(sample) / count)
        projected[chunk] = points @ axes

    rows = np.flatnonzero(reach > ROUNDING)
    tree, pairs = KDTree(projected[rows]), list[Pair]()
    for start in range(0, len(rows), CHUNK):
        own = rows[start : start + CHUNK]
        _, nearest = tree.query(projected[own], CANDIDATES, distance_upper_bound=FARTHEST)
        is_found = nearest < len(rows)
        first, second = own[is_found.nonzero()[0]], rows[nearest[is_found]]
        gaps = np.linalg.norm(as_points(thumbnails[first]) - as_points(thumbnails[second]), axis=1)
        is_copy = (first != second) & (gaps < np.minimum(reach[first], reach[second]))
        pairs += zip(first[is_copy].tolist(), second[is_copy].tolist(), strict=True)
    return pairs
