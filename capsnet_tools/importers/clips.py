"""Find the frames of a clip: pictures that follow each other by name, and change little."""

import math

import numpy as np
from scipy import ndimage

from capsnet_support.arrays import Array, random_state
from capsnet_support.data.labels import natural_order
from capsnet_tools.importers.labelled import Labelled
from capsnet_tools.importers.look_alikes import NEARER, as_points
from capsnet_tools.importers.tags import Tag

SAMPLED_PAIRS, FEWEST_STEPS = 2000, 3
BY_CHANCE = 0.001  # how often unrelated pictures may give a class a clip
SUDDEN = 2  # a cut is this many times the steps around it
ONE_SCENE = 0.9  # of a class; a run that holds more is a fixed camera's


def runs_of(is_joined: Array) -> tuple[Array, Array]:
    """Each picture's run and that run's length, from whether each picture joins the next."""
    runs = np.cumsum(np.r_[False, ~is_joined])
    return runs, np.bincount(runs)[runs]


def clips_among(thumbnails: Array) -> Array:
    """Each picture's clip, or -1. The pictures are those of one class, in order."""
    points, count = as_points(thumbnails), len(thumbnails)
    steps = np.linalg.norm(np.diff(points, axis=0), axis=1)
    first, offset = random_state("clips").randint([0, 1], count, (SAMPLED_PAIRS, 2)).T
    gaps = np.linalg.norm(points[first] - points[(first + offset) % count], axis=1)
    near = NEARER * np.percentile(gaps, 75)
    # Unrelated pictures are sometimes near too, so a clip is a run that is too long for chance.
    chance = max(np.mean(gaps < near), 1 / count)
    fewest_steps = max(FEWEST_STEPS, math.log(BY_CHANCE / count) / math.log(chance))
    runs, lengths = runs_of(steps < near)
    is_frame = lengths - 1 >= fewest_steps
    if is_frame.mean() > 0.5:  # among clips, quick motion ends none, and only a cut does
        runs, lengths = runs_of(steps < np.maximum(near, SUDDEN * ndimage.median_filter(steps, 5)))
        is_frame = lengths > 1
    return np.where(is_frame & (lengths < ONE_SCENE * count), runs, -1)


def tag_clips(data: Labelled, labels: Array) -> None:
    in_order = np.array(sorted(range(len(labels)), key=lambda row: natural_order(data.files[row])))
    for label in np.flatnonzero(np.bincount(labels) > 2):
        rows = in_order[labels[in_order] == label]
        for row, clip in zip(rows, clips_among(data.thumbnails[rows]), strict=True):
            if clip >= 0:
                data.tags[row].append(Tag("the order of a clip's frames", f"{label}/{clip}"))
