"""Find the picture files in a folder."""

import os
from collections.abc import Iterator, Sequence
from pathlib import Path

from capsnet_support.messages import note

SUFFIXES = {
    *(".png", ".jpg", ".jpeg", ".jpe", ".jfif", ".tif", ".tiff", ".bmp", ".gif", ".webp"),
    *(".ppm", ".pgm", ".pbm", ".pnm", ".avif"),
    *(".heic", ".heif"),
}


SYSTEM_LITTER = ("__macosx", "@eadir", ".ds_store", "thumbs.db", "desktop.ini", ".git", ".gitkeep")


def is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in SYSTEM_LITTER


def is_picture(name: str) -> bool:
    return not is_litter(name) and has_picture_suffix(name)


def is_named_pdf(path: Path) -> bool:
    return not is_litter(path.name) and path.suffix.lower() == ".pdf"


def files_in(folder: Path) -> Iterator[Path]:
    """Yield the files under a folder in a fixed order, without those that systems leave about.

    Links are followed, except back into a folder that holds them. A hidden folder is yielded
    as it is.
    """
    real_ancestors = {folder.parent.resolve(), *folder.resolve().parents} - {folder.resolve()}

    def walk(parent: Path, above: set[Path]) -> Iterator[Path]:
        if parent.resolve() in above:
            return
        with os.scandir(parent) as listing:
            entries = sorted((each.is_dir(), each.name) for each in listing)
        for is_folder, name in entries:
            if is_folder and not is_litter(name):
                yield from walk(parent / name, above | {parent.resolve()})
            elif not (name.startswith("._") or name.lower() in SYSTEM_LITTER):
                yield parent / name

    return walk(folder, real_ancestors)


def pictures_in(folder: Path) -> Iterator[Path]:
    """Yield the pictures under a folder, in a fixed order."""
    return (path for path in files_in(folder) if is_picture(path.name))


def note_passed_over(paths: Sequence[object], reason: str) -> None:
    if paths:
        more = f" and {len(paths) - 5:,} more" if len(paths) > 5 else ""
        note(f"Note: passed over, {reason}: {', '.join(map(str, paths[:5]))}{more}")


def has_picture_suffix(name: str) -> bool:
    return Path(name).suffix.lower() in SUFFIXES
