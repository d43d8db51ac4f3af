"""What the networks of a comparison are asked to do. overlap.py and affine.py have the paper's."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.data.dataset import Dataset, Split
from capsnet_support.messages import CapsNetError, flag
from capsnet_support.settings import Settings, changed, refuse_idle
from capsnet_tools.compare.contenders import Contender
from capsnet_tools.compare.results import Results
from capsnet_tools.compare.scores import Scores, Tested

NO_AUGMENTATION = {"shift": 0, "warp": 0.0, "elastic": 0.0, "erase": 0.0, "plain_finish": 0.0}


def framed(split: Split, margin: int) -> Split:
    sides = (margin, margin)
    return Split(np.pad(split.pixels, [(0, 0), sides, sides, (0, 0)]), split.labels)


class Task:
    """Name each image's class."""

    unit = "images"

    def arranged(self, data: Dataset) -> Dataset:
        """The images that the networks train and validate on."""
        return data

    def tested(self, test: Split, is_seen: Array) -> Tested:
        """From the arranged test images to those that are scored."""
        return Tested(test, test.labels[:, None], is_seen)

    def contender(self, network: Contender, data: Dataset) -> Contender:
        return network

    def baseline(self, network: Contender, data: Dataset) -> Contender:
        return self.contender(network, data).baseline()

    def results(
        self, runs: dict[str, list[Contender]], scores: dict[str, Scores], test: Split
    ) -> Results:
        """Its own tables and figures, which follow those of every comparison."""
        return Results({}, {})


class CanvasTask(Task):
    """Each image lies in the middle of a black canvas that is `margin` wider on every side."""

    name: str
    margin: int
    fixed_settings: ClassVar[dict[str, Any]] = NO_AUGMENTATION
    default_settings: ClassVar[dict[str, Any]] = {}

    def arranged(self, data: Dataset) -> Dataset:
        if not data.kind.has_dark_borders:
            raise CapsNetError(
                f"{self.name} needs images on a black background, and {data.source} has another"
            )
        train, validation, test = (framed(split, self.margin) for split in data.splits)
        return replace(data, train=train, validation=validation, test=test)

    def settings(self, preset: Settings, changes: dict[str, Any], data: Dataset) -> Settings:
        """The data chooses nothing, and the stem keeps the canvas's size."""
        fixed = self.fixed_settings | {"suit_data": False}
        for name, value in fixed.items():
            if changes.get(name, value) != value:
                raise CapsNetError(f"{self.name} sets {flag(name)} itself, so leave it out")
        side = max(preset.stem_side, max(data.image_shape[:2]) + 2 * self.margin)
        settings = changed(preset, {"stem_side": side} | self.default_settings | changes | fixed)
        refuse_idle(settings, changes)
        return settings

    def refuse_parts(self, network: Contender, *roles: str) -> None:
        for role in roles:
            if role in network.parts.given():
                raise CapsNetError(f"{self.name} has its own {role}, so {network.kind} cannot")
