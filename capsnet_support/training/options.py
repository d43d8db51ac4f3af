"""What a call of `fit` asks for."""

import math
import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from capsnet_support.arrays import ImageShape
from capsnet_support.data.loading import Source
from capsnet_support.errors import CapsNetError
from capsnet_support.model.memory import MEMORY_LIMIT_GB, check_memory
from capsnet_support.model.parts import ROLES, Parts
from capsnet_support.model.parts_file import load_parts
from capsnet_support.model.probe import Build
from capsnet_support.settings import Settings, as_settings

SAVE_EVERY_SECONDS = 120.0


@dataclass(frozen=True)
class TrainOptions:
    """What `fit` was asked for. Data and settings that are None come from the earlier run."""

    data: Source | None
    settings: Settings | str | None
    folder: Path
    build_graph: Build
    article: Settings  # with the script's own constants
    parts: Parts
    changes: dict[str, Any]  # of single settings
    init_from: str | Path | None = None
    backbone: str | Path | None = None
    fast: bool | None = None
    max_steps: int | None = None
    save_every: float = SAVE_EVERY_SECONDS
    memory_limit: float = MEMORY_LIMIT_GB

    @classmethod
    def of(
        cls,
        data: Source | None,
        settings: Settings | str | None,
        checkpoint: str | Path,
        build_graph: Build,
        article: Settings,
        keywords: dict[str, Any],
    ) -> Self:
        """Sort `fit`'s keywords into parts, options and changes of single settings."""
        changes = dict(keywords)
        functions = {role: changes.pop(role, None) for role in ROLES}
        if isinstance(functions["routing"], str):  # the name of a published one is a setting
            changes["routing"] = functions.pop("routing")
        parts = load_parts(changes.pop("parts", None), **functions)
        is_named = isinstance(settings, Settings) and settings.routing != "dynamic"
        if parts.routing and (is_named or "routing" in changes):
            raise CapsNetError("--routing and a routing of your own cannot both run; give one")
        names = ("init_from", "backbone", "fast", "max_steps", "save_every", "memory_limit")
        options = {name: changes.pop(name) for name in names if name in changes}
        if options.get("max_steps") is not None:
            options["max_steps"] = math.ceil(options["max_steps"])
        folder = Path(checkpoint).expanduser()
        return cls(data, settings, folder, build_graph, article, parts, changes, **options)

    @property
    def origin(self) -> str | None:
        """`init_from`, as run.json records it."""
        if self.init_from is None:
            return None
        return os.path.normpath(Path(self.init_from).expanduser().absolute())

    def settings_over(self, base: Settings, preset: str | None = None) -> Settings:
        """The single changes override the given settings or `preset`, which override `base`."""
        given = self.settings or preset
        return as_settings(self.article if given == "article" else given, base, self.changes)

    def admit(self, settings: Settings, image_shape: ImageShape, classes: int) -> None:
        fast = settings.is_fast(self.fast)
        check_memory(settings, image_shape, classes, fast, self.memory_limit)
