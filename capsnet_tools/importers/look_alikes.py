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


def reaches(points: Array, sample: Array, ranks: Array) -> Array:
    """How near to each point a copy must be. A flat thumbnail has none."""
    squares = 2 - 2 * points @ sample.T
    squares.partition(np.unique(ranks), axis=1)
    usual = np.sqrt(squares[np.arange(len(points)), ranks].clip(min=0))
    return np.asarray(np.minimum(FARTHEST, NEARER * usual) * points.any(axis=1))


def look_alike_pairs(thumbnails: Array, labels: Array) -> list[Pair]:
    """A tree finds candidates along the main axes, so that not all pairs are compared."""
    count = len(thumbnails)
    sample = as_points(thumbnails[random_state("look-alikes").permutation(count)[:SAMPLE_SIZE]])
    axes = np.linalg.eigh(sample.T @ sample)[1][:, -SEARCH_AXES:]
    ranks = np.minimum(RANK, np.bincount(labels)[labels] // 2)  # half of a small class is usual too
    reach, projected = np.zeros(count), np.zeros((count, SEARCH_AXES))
    for start in range(0, count, CHUNK):
        chunk = slice(start, start + CHUNK)
        points = as_points(thumbnails[chunk])
        reach[chunk], projected[chunk] = reaches(points, sample, ranks[chunk]), points @ axes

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
