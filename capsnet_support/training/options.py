"""What a call of `fit` asks for."""

import math
import os
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from capsnet_support.arrays import MNIST_CLASSES, MNIST_SHAPE, Sizes
from capsnet_support.attaching.parts import Parts, load_parts
from capsnet_support.attaching.script import Script
from capsnet_support.data.loading import Source
from capsnet_support.devices.memory import Footprint, default_limit_gb
from capsnet_support.messages import CapsNetError, say
from capsnet_support.model.layers import name_of_activation
from capsnet_support.run import Run
from capsnet_support.settings import CONSTANTS, Settings, changed, edits_since
from capsnet_support.training.features import FeatureCache

SAVE_EVERY_SECONDS = 120.0
OPTIONS = ("init_from", "backbone", "fast", "max_steps", "save_every", "memory_limit")
TOOLS_OPTIONS = ("task", "feature_cache")


@dataclass(frozen=True)
class TrainOptions:
    """Data and settings that are None come from the earlier run."""

    script: Script
    data: Source | None
    settings: Settings | str | None
    folder: Path
    parts: Parts
    changes: dict[str, Any]  # of single settings
    init_from: str | Path | None = None
    backbone: str | Path | None = None
    fast: bool | None = None
    max_steps: int | None = None
    save_every: float = SAVE_EVERY_SECONDS
    memory_limit: float = field(default_factory=default_limit_gb)
    task: str = Run.task
    feature_cache: FeatureCache = field(default_factory=FeatureCache)

    @classmethod
    def of(
        cls,
        script: Script,
        data: Source | None,
        settings: Settings | str | None,
        checkpoint: str | Path,
        keywords: dict[str, Any],
    ) -> Self:
        """Sort `fit`'s keywords into parts, options and changes of single settings."""
        changes = dict(keywords)
        functions = {role: changes.pop(role, None) for role in vars(Parts())}
        if isinstance(functions["routing"], str):  # the name of a published one is a setting
            changes["routing"] = functions.pop("routing")
        parts = load_parts(changes.pop("parts", None), **functions)
        is_named = isinstance(settings, Settings) and settings.routing != "dynamic"
        if parts.routing and (is_named or "routing" in changes):
            raise CapsNetError("--routing and a routing of your own cannot both run; give one")
        if isinstance(settings, str) and settings not in script.presets:
            presets = ", ".join(script.presets)
            raise CapsNetError(f"there is no preset {settings!r}; there are {presets}")
        options = {name: changes.pop(name) for name in OPTIONS + TOOLS_OPTIONS if name in changes}
        if options.get("max_steps") is not None:
            options["max_steps"] = math.ceil(options["max_steps"])
        return cls(script, data, settings, Path(checkpoint).expanduser(), parts, changes, **options)

    @property
    def origin(self) -> str | None:
        """`init_from`, as run.json records it."""
        if self.init_from is None:
            return None
        return os.path.normpath(Path(self.init_from).expanduser().absolute())

    def settings_over(self, earlier: Run | None, preset: str | None = None) -> Settings:
        """Flags override a preset, or else the earlier run and the constants edited since then."""
        given = self.settings or preset
        if earlier and not given:
            given = replace(earlier.settings, **edits_since(self.script.article, earlier.edits))
        base = given if isinstance(given, Settings) else self.script.presets[given or "article"]
        return changed(base, self.changes | ({"routing": "dynamic"} if self.parts.routing else {}))

    def footprint(self, settings: Settings, sizes: Sizes) -> Footprint:
        return Footprint.of(self.script, settings, sizes, self.parts, settings.is_fast(self.fast))

    def say_what_holds(self, settings: Settings, sizes: Sizes) -> None:
        """Name each edit to the script's constants that a flag, a preset or the data overrules."""
        own, edits = self.script.copy(), edits_since(self.script.article, {}).items()
        values = {CONSTANTS[name]: (getattr(settings, name), edited) for name, edited in edits}
        if tuple(own.image_shape) != MNIST_SHAPE:
            values["image_shape"] = sizes[0], tuple(own.image_shape)
        if own.caps2_n_caps != MNIST_CLASSES:
            values["caps2_n_caps"] = sizes[1], own.caps2_n_caps
        activation = name_of_activation(own.decoder_activation)
        if settings.decoder_activation == "sigmoid" and activation != "softmax":
            values["decoder_activation"] = "sigmoid", activation
        for name, (value, edited) in values.items():
            if value != edited:
                say(f"{name} is {value} here, and not the script's {edited}")
        if settings.stem != "article":
            say(f"The {settings.stem} stem replaces conv1_params, conv2_params and caps_1_maps")
        elif not settings.conv2_relu:
            say("conv2 goes without the activation of conv2_params; --conv2-relu keeps it")
