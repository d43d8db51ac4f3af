"""--pattern, which says what the pictures' paths mean."""

import argparse
import re
from dataclasses import dataclass
from pathlib import Path

from capsnet_support.data.labels import composed
from capsnet_support.messages import CapsNetError, note, quoted
from capsnet_tools.importers.split_names import split_named_in

GROUP_NAMES = ("label", "group", "split")


def pattern(text: str) -> re.Pattern[str]:
    """The type of the flag."""
    try:
        compiled = re.compile(composed(text))
    except (re.error, OverflowError) as error:
        raise argparse.ArgumentTypeError(f"{text} is no regular expression ({error})") from error
    for name in compiled.groupindex:
        if name not in GROUP_NAMES:
            raise argparse.ArgumentTypeError(f"its groups are label, group and split, not {name}")
    return compiled


@dataclass(frozen=True)
class Matches:
    """The pictures that a pattern matches. With no pattern, that is all of them."""

    root: Path
    pattern: re.Pattern[str]
    by_picture: dict[Path, re.Match[str]]

    @classmethod
    def of(cls, root: Path, pictures: list[Path], pattern: re.Pattern[str] | None) -> "Matches":
        pattern = pattern or re.compile("")
        names = {path: composed(path.relative_to(root).as_posix()) for path in pictures}
        found = {path: match for path, name in names.items() if (match := pattern.search(name))}
        if left_out := [name for path, name in names.items() if path not in found]:
            if not found:
                raise CapsNetError(f"--pattern matches no picture; a path is such as {left_out[0]}")
            note(
                f"Note: --pattern leaves out {len(left_out):,} of the {len(names):,} pictures, "
                f"such as {left_out[0]}"
            )
        return cls(root, pattern, found)

    def name(self, picture: Path) -> str:
        """Its path within the source, as the pattern saw it."""
        return self.by_picture[picture].string

    def depth(self, folder: Path) -> int:
        return len(folder.relative_to(self.root).parts)

    def has(self, group: str) -> bool:
        return group in self.pattern.groupindex

    def values(self, group: str) -> dict[Path, str]:
        """By picture, for those whose path fills the group."""
        matches = self.by_picture.items() if self.has(group) else []
        return {path: match[group] for path, match in matches if (match[group] or "").strip()}

    def splits(self) -> dict[Path, str]:
        values = self.values("split")
        meanings = {value: split_named_in(value) for value in dict.fromkeys(values.values())}
        for value, meaning in meanings.items():
            if not meaning:
                raise CapsNetError(f"--pattern finds the split {value!r}; use train, val or test")
        return {path: str(meanings[value]) for path, value in values.items()}

    def class_folders(self) -> dict[Path, Path]:
        """By picture, the folder in whose name its label ends, if it is in a folder's name."""
        folders = {}
        for path in self.values("label"):
            name, end = self.name(path), self.by_picture[path].end("label")
            if levels_up := name[end:].count("/"):
                folders[path] = path.parents[levels_up - 1]
        return folders

    def flag_with(self, addition: str) -> str:
        """The flag, ready to paste, for a pattern that also does what the present one does."""
        text = addition
        if self.pattern.pattern:
            present = re.sub(r"^\(\?([a-z]+)\)(.*)", r"(?\1:\2)", self.pattern.pattern)  # as (?i)
            for group in self.pattern.groupindex:  # a name may occur only once
                addition = addition.replace(f"?P<{group}>", "")
            text = f"^(?=.*?(?:{present})).*?{addition}"
        return f"--pattern {quoted(text)}"
