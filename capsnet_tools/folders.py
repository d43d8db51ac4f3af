"""Work out each picture's class and part from how a folder is laid out."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from capsnet_support.basics import CapsNetError
from capsnet_support.classes import composed
from capsnet_support.file_kinds import is_table
from capsnet_support.keys import PART_WORDS, part_of
from capsnet_support.messages import note, printable
from capsnet_tools.label_files import PictureIndex, names_pictures, read_labels
from capsnet_tools.pictures import files_in, is_litter, is_picture, note_passed_over

Listed = tuple[Path, str, str]  # a picture, its class and its part


@dataclass
class Listing:
    pictures: list[Listed] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)  # those that a table names in vain
    tables: list[Path] = field(default_factory=list)  # that gave labels


def by_subfolder(folder: Path, paths: list[Path]) -> tuple[dict[Path, list[Path]], list[Path]]:
    """Return the pictures under each of a folder's folders, and those that lie loose in it."""
    inside: dict[Path, list[Path]] = defaultdict(list)
    loose, depth = [], len(folder.parts)
    for path in paths:
        if len(path.parts) == depth + 1:
            loose.append(path)
        else:
            inside[folder / path.parts[depth]].append(path)
    return inside, loose


def unwrapped(folder: Path, paths: list[Path], classes: set[str]) -> Path:
    """Step into a folder that only wraps another, as unpacking an archive often leaves."""
    inside, loose = by_subfolder(folder, paths)
    if loose or len(inside) != 1:
        return folder
    (only,) = inside
    holds_folders = by_subfolder(only, paths)[0]
    if composed(only.name) in classes or not holds_folders:
        return folder
    return unwrapped(only, paths, classes)


def part_folders(folder: Path, paths: list[Path]) -> dict[Path, str]:
    """The folders for training, validating and testing, if the pictures are divided so."""
    inside, _ = by_subfolder(folder, paths)
    parts = {top: part for top in inside if (part := part_of(top.name))}
    # A class may well be called train, but then it holds pictures and no folders of them.
    with_folders = [top for top in parts if by_subfolder(top, inside[top])[0]]
    is_plain = any(top.name.lower() in PART_WORDS for top in with_folders)
    if not (is_plain or (with_folders and len({*parts.values()}) > 1)):
        return {}
    if "train" not in parts.values() or len(parts) == 1 < len(inside):
        found = ", ".join(top.name for top in inside)
        raise CapsNetError(f"{folder} holds {found}; expected train, and perhaps val and test")
    return parts


def by_class_folder(folder: Path, paths: list[Path], part: str) -> list[Listed]:
    inside, loose = by_subfolder(folder, paths)
    if loose:
        raise CapsNetError(
            f"{min(loose)} is in no class's folder; move it into one or away, or label the "
            "pictures with a CSV of their names and classes"
        )
    for each in sorted(folder.iterdir()) if part == "train" else []:
        if each.is_dir() and each not in inside and not is_litter(each.name):
            raise CapsNetError(f"the class folder {each} holds no pictures")
    return [(path, composed(top.name), part) for top, own in inside.items() for path in own]


def by_tables(
    tables: list[Path], paths: list[Path], choice: str | None, classes: set[str], part: str | None
) -> Listing:
    listing, index = Listing(tables=tables), PictureIndex(paths)
    seen: dict[Path, Path] = {}
    for table in tables:
        labels, missing = read_labels(table, index, choice, classes)
        listing.missing += missing
        for path, name in labels.items():
            if seen.setdefault(path, table) != table:
                raise CapsNetError(f"{seen[path]} and {table} both label {path}; name one of them")
            own_part = part or part_of(table.name) or part_of(path.parent.name) or "train"
            listing.pictures.append((path, name, own_part))
    return listing


def label_tables(tables: list[Path], paths: list[Path]) -> list[Path]:
    index = PictureIndex(paths)
    real = [table for table in tables if "submission" not in table.name.lower()]
    return [table for table in real if names_pictures(table, index)]


def by_part_folders(
    parts: dict[Path, str], inside: dict[Path, list[Path]], tables: list[Path], choice: str | None
) -> Listing:
    listing = Listing()
    for top, part in sorted(parts.items(), key=lambda item: item[1] != "train"):
        classes = {name for _, name, own_part in listing.pictures if own_part == "train"}
        folder = unwrapped(top, inside[top], classes)
        folders, _ = by_subfolder(folder, inside[top])
        if part == "train" or len(folders) > 1 or classes & {composed(f.name) for f in folders}:
            listing.pictures += by_class_folder(folder, inside[top], part)
            continue
        near = [each for each in tables if top in each.parents or part_of(each.name) == part]
        labelled = by_tables(label_tables(near, inside[top]), inside[top], choice, classes, part)
        listing.pictures += labelled.pictures
        listing.missing += labelled.missing
        listing.tables += labelled.tables
    return listing


def find_layout(source: Path, paths: list[Path], tables: list[Path], choice: str | None) -> Listing:
    root = unwrapped(source, paths, set())
    inside, loose = by_subfolder(root, paths)
    if parts := part_folders(root, paths):
        return by_part_folders(parts, inside, tables, choice)
    beside = label_tables([each for each in tables if each.parent not in inside], paths)
    only_parts = all(part_of(top.name) for top in inside)
    if beside and (loose or len(inside) < 2 or only_parts):
        return by_tables(beside, paths, choice, set(), None)
    if only_parts and {part_of(top.name) for top in inside} > {"train"}:
        top = next(top for top in inside if part_of(top.name) == "train")
        return Listing(by_class_folder(top, inside[top], "train"))  # which names a loose picture
    if len(inside) == 1 and not loose and (labels := label_tables(tables, paths)):
        return by_tables(labels, paths, choice, set(), None)
    for table in beside:
        note(printable(f"Note: the folders give the classes; for those of {table}, prepare that"))
    return Listing(by_class_folder(root, paths, "train"))


def list_folder(source: Path, label_column: str | None = None) -> Listing:
    """List the pictures of a folder, or of a table of labels, and say what is left out."""
    files = list(files_in(source if source.is_dir() else source.parent))
    paths = [path for path in files if is_picture(path.name)]
    if not source.is_dir():
        listing = by_tables([source], paths, label_column, set(), "train")
    elif paths:
        tables = [path for path in files if is_table(path) and path.is_file()]
        listing = find_layout(source, paths, tables, label_column)
        others = [f for f in files if not is_picture(f.name) and f not in listing.tables]
        note_passed_over(others, "as hidden or not named as pictures")
    else:
        raise CapsNetError(f"{source} holds no folders of pictures")
    listed = {path for path, _, _ in listing.pictures}
    unlabelled: dict[Path, int] = defaultdict(int)
    for path in paths:
        unlabelled[path.parent] += path not in listed
    counts = [f"{count:,} in {folder}" for folder, count in unlabelled.items() if count]
    note_passed_over(counts, "as pictures without a label")
    return listing
