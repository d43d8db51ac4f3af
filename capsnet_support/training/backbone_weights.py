"""Fetch the backbone's published weights, and bring them to the graph's layout."""

import hashlib
import logging
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from capsnet_support.arrays import Array, ImageShape
from capsnet_support.checkpoint.read import Weights
from capsnet_support.extras import require
from capsnet_support.messages import CapsNetError
from capsnet_support.model import backbone
from capsnet_support.tf1 import tf

REPOSITORY, FILE_NAME = "facebook/dinov2-small", "model.safetensors"
REVISION = "ed25f3a31f01632728cabb09d1542f84ab7b0056"
FILE_BYTES = 88_249_960
FILE_SHA256 = "ae1e99fcefd534ed978cdeb8326f08030c96e28b7a81ffcbc98a857c84d14be1"


class Backbone(NamedTuple):
    """The weights, and a graph of the backbone alone."""

    weights: Weights
    X: tf.Tensor
    features: tf.Tensor


def download_backbone() -> Path:
    """Hugging Face's cache answers a pinned revision without the network."""
    from huggingface_hub import hf_hub_download

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it reports each retry
    try:
        return Path(hf_hub_download(REPOSITORY, FILE_NAME, revision=REVISION))
    except Exception as error:  # its HTTP library's errors share no narrower class
        raise CapsNetError(
            f"cannot download the backbone ({type(error).__name__}); fetch "
            f"https://huggingface.co/{REPOSITORY}/resolve/{REVISION}/{FILE_NAME} (88 MB) and give "
            "it as --backbone FILE, or train without it, with --preset deep"
        ) from error


def sha256_of(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def backbone_file(given: str | Path | None) -> Path:
    """A file of the published one's size claims to be it, and must then have its sum too."""
    path = Path(given).expanduser() if given else download_backbone()
    if path.is_dir():  # a snapshot, or Hugging Face's folder of all the snapshots
        snapshot = path / "snapshots" / REVISION
        path = (snapshot if snapshot.is_dir() else path) / FILE_NAME
    if not path.is_file():
        raise CapsNetError(f"no backbone at {path}; --backbone takes {FILE_NAME}, or its folder")
    if path.stat().st_size == FILE_BYTES and sha256_of(path) != FILE_SHA256:
        raise CapsNetError(f"{path} is damaged, since its sha256 sum is wrong; fetch it again")
    return path


def cubic_resampling(size: int, new_size: int) -> Array:
    """[new_size, size]: the bicubic interpolation that the backbone's authors use."""
    matrix, a = np.zeros((new_size, size)), -0.75
    for row in range(new_size):
        place = (row + 0.5) * size / new_size - 0.5
        for source in range(math.floor(place) - 1, math.floor(place) + 3):
            d = abs(place - source)
            near, far = ((a + 2) * d - (a + 3)) * d * d + 1, a * (((d - 5) * d + 8) * d - 4)
            matrix[row, min(max(source, 0), size - 1)] += near if d <= 1 else far
    return matrix


def for_grid(positions: Array, rows: int, columns: int) -> Array:
    """The position embeddings were learned on 37×37 patches."""
    side = math.isqrt(positions.shape[1] - 1)
    grid = positions[0, 1:].reshape(side, side, -1)
    grid = np.einsum("ra,abd->rbd", cubic_resampling(side, rows), grid)
    grid = np.einsum("cb,rbd->rcd", cubic_resampling(side, columns), grid)
    return np.concatenate([positions[:, :1], grid.reshape(1, rows * columns, -1)], axis=1)


def read_backbone(path: str | Path | None, image_shape: ImageShape) -> Backbone:
    """From the user's file, or else from Hugging Face."""
    require("photos", "or train without the backbone, with --preset deep")
    from safetensors import SafetensorError
    from safetensors.numpy import load_file

    path = backbone_file(path)
    try:
        published = load_file(path)
        positions = published["embeddings.position_embeddings"]
        if positions.shape[2] != backbone.WIDTH:
            raise ValueError(f"its tokens have {positions.shape[2]} values")
        grid = backbone.patch_grid(*image_shape[:2])
        published["embeddings.position_embeddings"] = for_grid(positions, *grid)
    except (SafetensorError, KeyError, ValueError, TypeError, IndexError) as error:
        raise CapsNetError(f"{path} is not {REPOSITORY}'s {FILE_NAME} ({error})") from error
    weights = {}
    for name, values in published.items():
        if values.ndim == 4:  # the patches' convolution, as a matrix
            values = values.transpose(0, 2, 3, 1).reshape(len(values), -1)
        is_matrix = values.ndim == 2 and name.endswith(".weight")  # stored as outputs by inputs
        weights[f"backbone/{name}"] = np.asarray(values.T if is_matrix else values, np.float32)
    with tf.Graph().as_default():
        X = tf.placeholder(tf.float32, [None, *image_shape])
        features = backbone.image_features(X)
        for each in tf.global_variables():
            if np.shape(weights.get(each.op.name, 0)) != tuple(each.shape):
                raise CapsNetError(f"{path} is not {REPOSITORY}'s (it lacks {each.op.name})")
    return Backbone(weights, X, features)
