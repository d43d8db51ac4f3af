"""The splits and the classes that a folder's own layout gives its pictures."""

from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from capsnet_support.data.labels import composed, listed, name_key
from capsnet_tools.importers.picture_files import is_litter
from capsnet_tools.importers.split_names import class_in_two_splits, split_named_in


@dataclass
class Layout:
    # These two are by picture, for those that lie in a split's or a class's folder.
    splits: dict[Path, str] = field(default_factory=dict)
    classes: dict[Path, str] = field(default_factory=dict)
    class_folders: set[Path] = field(default_factory=set)
    # Why the folders give no class to some pictures. It counts only if no table labels them.
    faults: list[tuple[list[Path], str]] = field(default_factory=list)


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
    """Step into a folder that only wraps other folders, as unpacking an archive often leaves."""
    inside, loose = by_subfolder(folder, paths)
    if loose or len(inside) != 1:
        return folder
    (only,) = inside
    if name_key(only.name) in classes or not by_subfolder(only, paths)[0]:
        return folder
    return unwrapped(only, paths, classes)


def split_folders(inside: dict[Path, list[Path]], class_level: int | None) -> dict[Path, str]:
    """The folders for training, validating and testing, if the pictures are divided so."""
    splits = {top: split for top in inside if (split := split_named_in(top.name))}
    # A class may well be called train, but then other classes lie beside it.
    holds_folders = any(by_subfolder(top, inside[top])[0] for top in splits)
    are_all_splits = len(splits) == len(inside) and not class_level
    is_divided = {*splits.values()} > {"train"} and (are_all_splits or holds_folders)
    return splits if is_divided else {}


def add_classes(
    layout: Layout, folder: Path, paths: list[Path], split: str, level: int | None
) -> None:
    """A picture's class is the folder that it lies in, `level` folders below `folder`."""
    known = {name_key(name) for name in {*layout.classes.values()}}
    folder = unwrapped(folder, paths, known)
    inside, loose = by_subfolder(folder, paths)
    for _ in range(1, level or 1):
        deeper = [by_subfolder(top, own) for top, own in inside.items()]
        inside = {inner: own for folders, _ in deeper for inner, own in folders.items()}
        loose += [path for _, above in deeper for path in above]
    if loose and (split == "train" or inside):
        fault = (
            f"{min(loose)} is in no class's folder; move it into one or away, or label the "
            "pictures with a CSV of their names and classes"
        )
        if loose == paths and split_named_in(folder.name):
            fault += f"; if {folder.name} is a class and no split, give --class-level 1"
        layout.faults.append((loose, fault))
    if split != "train" and len(inside) == 1 and name_key(next(iter(inside)).name) not in known:
        return  # such as test/images/, whose pictures have no labels
    for top, own in inside.items() if level is None else ():
        inner = by_subfolder(unwrapped(top, own, set()), own)[0]
        if len(inner) > 1:
            fault = (
                f"the classes could be {listed(each.name for each in inside)}, or the folders in "
                f"{top}, {listed(each.name for each in inner)}; name the folder that holds the "
                "classes, or give --class-level 1 for the outer ones or 2 for the inner"
            )
            layout.faults.insert(0, (paths, fault))
            return
    for each in sorted(folder.iterdir()) if split == "train" and not level else ():
        if each.is_dir() and each not in inside and not is_litter(each.name):
            layout.faults.append((paths, f"the class folder {each} holds no pictures"))
    layout.class_folders.update(inside)
    layout.classes |= {path: composed(top.name) for top, own in inside.items() for path in own}


def find_layout(source: Path, paths: list[Path], class_level: int | None) -> Layout:
    layout, root = Layout(), unwrapped(source, paths, set())
    inside, _ = by_subfolder(root, paths)
    splits = split_folders(inside, class_level)
    for top, split in sorted(splits.items(), key=lambda item: item[1] != "train"):
        layout.splits |= dict.fromkeys(inside[top], split)
        add_classes(layout, top, inside[top], split, class_level)
    if not splits:
        add_classes(layout, root, paths, "train", class_level)
    without_folders = [top for top, own in inside.items() if not by_subfolder(top, own)[0]]
    if not class_level and (pair := class_in_two_splits(without_folders)):
        fault = (
            f"{pair[0]} and {pair[1].name} look like one class in two splits; move the classes' "
            "folders into train/ and test/, or give --class-level 1 if each folder is a class"
        )
        layout.faults.insert(0, (paths, fault))
    return layout
