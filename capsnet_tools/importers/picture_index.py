"""Find the picture that a table's cell names."""

import itertools
import re
from collections import defaultdict
from collections.abc import Set
from pathlib import Path

from capsnet_support.data.labels import composed
from capsnet_tools.importers.split_names import split_named_in

Ending = tuple[str, ...]  # the last parts of a path


class PictureIndex:
    """Finds a picture by any ending of its path, with or without its suffix, in constant time."""

    def __init__(self, paths: list[Path], root: Path, left_out: Set[Path] = frozenset()) -> None:
        self.left_out = left_out  # by --pattern; a row may still name them
        self.example = paths[0].name if paths else ""
        self.by_ending: dict[tuple[str | None, Ending], list[Path]] = defaultdict(list)
        self.by_lower_case: dict[tuple[str | None, Ending], list[Path]] = defaultdict(list)
        self.folder_names: set[str] = set()
        for path in paths:
            folders = [composed(name) for name in path.relative_to(root).parent.parts]
            self.folder_names.update(name.lower() for name in folders)
            splits = {None, *map(split_named_in, folders)}
            for name, depth in itertools.product((path.name, path.stem), range(len(folders) + 1)):
                ending = (*folders[depth:], composed(name))
                for split in splits:
                    self.by_ending[split, ending].append(path)
                    self.by_lower_case[split, lower_case(ending)].append(path)

    def find(self, cell: str, split: str | None = None) -> list[Path]:
        """The pictures with the longest ending in common, and of those the ones of `split`."""
        written = tuple(filter(None, re.split(r"[/\\]", composed(cell.strip()))))
        for start in range(len(written)):
            ending = written[start:]
            for within in (split, None):
                exact = self.by_ending.get((within, ending))
                if found := exact or self.by_lower_case.get((within, lower_case(ending))):
                    return found
            if len(ending) == 2 and ending[0].lower() in self.folder_names:
                break  # its folder is here and lacks it, so a namesake elsewhere is another picture
        return []


def lower_case(ending: Ending) -> Ending:
    return tuple(name.lower() for name in ending)
