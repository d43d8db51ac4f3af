"""Where a network looks: cover one part of an image at a time, and see what its answer loses."""

import itertools

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.data.dataset import Split
from capsnet_support.scoring.network import Network

CELLS, COVERED = 7, 2  # along a side: of the image, and of the cover


def covers(height: int, width: int) -> Array:
    """[36, height, width]: where each cover lies. They overlap by half."""
    rows, columns = (
        np.linspace(0, side, CELLS + 1).round().astype(int) for side in (height, width)
    )
    corners = list(itertools.product(range(CELLS - COVERED + 1), repeat=2))
    masks = np.zeros((len(corners), height, width), bool)
    for mask, (top, left) in zip(masks, corners, strict=True):
        mask[rows[top] : rows[top + COVERED], columns[left] : columns[left + COVERED]] = True
    return masks


def occlusion_map(network: Network, pixels: Array) -> Array:
    """[height, width]: by how much the answer's lead over the next class falls, on average, when
    a pixel is covered with the image's median colour."""
    masks = covers(*pixels.shape[:2])
    covered = np.where(masks[..., None], np.median(pixels, axis=(0, 1)), pixels)
    images = np.concatenate([pixels[None], covered])
    _, lengths = network.score(Split(images, np.zeros(len(images), np.int64)))
    answer = lengths[0].argmax()
    leads = lengths[:, answer] - np.delete(lengths, answer, axis=1).max(axis=1)
    return np.asarray(np.tensordot(leads[0] - leads[1:], masks, 1) / masks.sum(axis=0))
