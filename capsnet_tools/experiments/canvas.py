"""Digits on a larger black canvas, as the overlap and affine experiments need them."""

from dataclasses import replace

import numpy as np

import capsnet
from capsnet_support.data.dataset import Dataset, Split
from capsnet_support.errors import CapsNetError
from capsnet_support.settings import Settings


def framed(split: Split, margin: int) -> Split:
    sides = (margin, margin)
    return Split(np.pad(split.pixels, [(0, 0), sides, sides, (0, 0)]), split.labels)


def on_canvas(data: Dataset, margin: int) -> Dataset:
    """Each image in the middle of a canvas that is `margin` wider on every side."""
    if not data.kind.has_dark_borders:
        raise CapsNetError(
            f"this experiment needs images on a black background, and {data.source} has another"
        )
    return replace(
        data,
        train=framed(data.train, margin),
        validation=framed(data.validation, margin),
        test=framed(data.test, margin),
    )


def canvas_settings(preset: str, data: Dataset, seed: int) -> Settings:
    """A preset with none of its augmentation, and with a stem that keeps the canvas's size."""
    return replace(
        capsnet.PRESETS[preset],
        seed=seed,
        suit_data=False,
        stem_side=max(capsnet.PRESETS[preset].stem_side, *data.image_shape[:2]),
        shift=0,
        warp=0.0,
        elastic=0.0,
        erase=0.0,
        plain_finish=0.0,
    )
