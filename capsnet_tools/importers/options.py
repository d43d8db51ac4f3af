"""What prepare's flags ask of its readers."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from capsnet_support.messages import CapsNetError
from capsnet_support.pictures.fit_to_network import Form


@dataclass(frozen=True)
class ReadOptions:
    output: Path  # which must not be among the files that are read
    sides: tuple[int, int] | None = None
    like: Form | None = None
    label_column: str | None = None
    group_column: str | None = None
    class_level: int | None = None
    pattern: re.Pattern[str] | None = None
    transpose: bool | None = None
    skip_unreadable: bool = False

    def refuse_to_replace(self, inputs: Iterable[Path]) -> None:
        if self.output.exists() and any(map(self.output.samefile, inputs)):
            raise CapsNetError(f"{self.output} is being read; choose another --output")

    def refuse_pattern(self, source: Path) -> None:
        if self.pattern:
            raise CapsNetError(f"--pattern reads the paths of pictures, and {source} holds pixels")
