"""The splits, the classes and the groups that folders give their pictures."""

import functools
import itertools
import re
from collections import defaultdict
from dataclasses import dataclass, field
from pathlib import Path

from capsnet_support.data.labels import composed, listed, name_key
from capsnet_support.messages import note
from capsnet_tools.importers import pattern_advice as advice
from capsnet_tools.importers.patterns import Matches
from capsnet_tools.importers.picture_files import is_litter
from capsnet_tools.importers.split_names import class_in_two_splits, is_split_name, split_named_in

FOLD = re.compile(r"(fold|split)[-_ ]?\d+", re.IGNORECASE)


@dataclass
class Layout:
    # These three are by picture, for those that have one.
    splits: dict[Path, str] = field(default_factory=dict)
    classes: dict[Path, str] = field(default_factory=dict)
    class_folders: dict[Path, Path] = field(default_factory=dict)
    # Why the folders give no class to some pictures. It counts only if no table labels them.
    faults: list[tuple[list[Path], str]] = field(default_factory=list)

    def has_classes(self) -> bool:
        return len({*self.classes.values()}) > 1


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


def splits_anywhere(matches: Matches, class_folders: dict[Path, Path]) -> dict[Path, str]:
    """Once the user has said where the classes are, any other folder may name a split."""
    named_in, splits = functools.cache(split_named_in), {}
    for path in matches.by_picture:
        for folder in reversed(path.parents[: matches.depth(path.parent)]):  # the innermost wins
            if (split := named_in(folder.name)) and folder != class_folders.get(path):
                splits[path] = split
    return splits if {*splits.values()} > {"train"} else {}


def loose_pictures(folder: Path, loose: list[Path], has_classes: bool, matches: Matches) -> str:
    fault = f"{min(loose)} is in no class's folder; "
    fault += "move it into one, or label the pictures with a CSV of their names and classes"
    if has_classes:
        return f"{fault}; {only_in_folders(folder, matches)} leaves such pictures out"
    if split_named_in(folder.name):
        fault += f"; if {folder.name} is a class and no split, give --class-level 1"
    return fault + advice.class_in_names(loose, matches)


def only_in_folders(folder: Path, matches: Matches) -> str:
    return matches.flag_with("^" + ".+/" * (matches.depth(folder) + 1))


def two_levels(inside: dict[Path, list[Path]], matches: Matches) -> str | None:
    """The fault, if a class's folder holds several folders."""
    inner = {}
    for each, own in inside.items():
        inner[each] = list(by_subfolder(unwrapped(each, own, set()), own)[0])
    top = next((top for top in inside if len(inner[top]) > 1), None)
    if top is None:
        return None
    inner_level = matches.depth(inner[top][0]) - matches.depth(top) + 1
    fault = (
        f"the classes could be {listed(each.name for each in inside)}, or the folders in {top}, "
        f"{listed(each.name for each in inner[top])}; name the folder that holds the classes, "
        f"or give --class-level 1 for the outer ones or {inner_level} for the inner"
    )
    folders = [each for own in inner.values() for each in own]
    outer = advice.folder_at(matches.depth(top))
    if all(is_split_name(each.name) and each.parent in inside for each in folders):
        pattern = outer + advice.SPLIT_FOLDER
        return f"{fault}; if the inner ones are splits, {advice.offer(pattern, matches)}"
    if len({each.name for each in folders}) < len(folders):
        return f"{fault}, which stay apart; {advice.namesakes_as_one(folders, matches)}"
    return f"{fault}; {advice.offer(outer, matches)}"


def add_classes(
    layout: Layout, folder: Path, paths: list[Path], split: str, level: int | None, matches: Matches
) -> None:
    """A picture's class is the folder that it lies in, `level` folders below `folder`."""
    known = {name_key(each.name) for each in {*layout.class_folders.values()}}
    folder = unwrapped(folder, paths, known)
    inside, loose = by_subfolder(folder, paths)
    for _ in range(1, level or 1):
        deeper = [by_subfolder(top, own) for top, own in inside.items()]
        inside = {inner: own for folders, _ in deeper for inner, own in folders.items()}
        loose += [path for _, above in deeper for path in above]
    if loose and (split == "train" or inside):
        parent = next(iter(inside)).parent if inside else folder
        layout.faults.append((loose, loose_pictures(parent, loose, len(inside) > 1, matches)))
    if split != "train" and len(inside) == 1 and name_key(next(iter(inside)).name) not in known:
        return  # such as test/images/, whose pictures have no labels
    if not level and (fault := two_levels(inside, matches)):
        layout.faults.insert(0, (paths, fault))
        return
    if split == "train" and len(inside) > 1 and not (level or matches.pattern.pattern):
        for each in sorted(folder.iterdir()):
            if each.is_dir() and each not in inside and not is_litter(each.name):
                fault = f"the class folder {each} holds no pictures; if it is no class, give "
                layout.faults.append((paths, fault + only_in_folders(folder, matches)))
    layout.class_folders |= {path: top for top, own in inside.items() for path in own}


def is_split_or_fold(name: str) -> bool:
    return is_split_name(name) or bool(FOLD.fullmatch(name))


def class_names(folders: list[Path], level: int, matches: Matches) -> dict[Path, str]:
    """Folders of one name stay apart, by their parents' names, unless those are splits."""

    def full_name(folder: Path) -> str:
        parents = itertools.filterfalse(is_split_or_fold, folder.parts[-level:-1])
        return composed("/".join([*parents, folder.name]))

    full_names = {folder: full_name(folder) for folder in folders}
    if len({*map(name_key, full_names.values())}) == len({name_key(each.name) for each in folders}):
        return {folder: composed(folder.name) for folder in folders}
    note(f"Note: folders stay apart by their parents; {advice.namesakes_as_one(folders, matches)}")
    return full_names


def find_layout(matches: Matches, class_level: int | None) -> Layout:
    if matches.has("label"):
        folders = matches.class_folders()
        return Layout(splits_anywhere(matches, folders), matches.values("label"), folders)
    paths = list(matches.by_picture)
    layout, root = Layout(), unwrapped(matches.root, paths, set())
    inside, _ = by_subfolder(root, paths)
    splits = split_folders(inside, class_level)
    for top, split in sorted(splits.items(), key=lambda item: item[1] != "train"):
        layout.splits |= dict.fromkeys(inside[top], split)
        add_classes(layout, top, inside[top], split, class_level, matches)
    if not splits:
        add_classes(layout, root, paths, "train", class_level, matches)
        layout.splits = splits_anywhere(matches, layout.class_folders) if class_level else {}
    names = class_names([*dict.fromkeys(layout.class_folders.values())], class_level or 1, matches)
    layout.classes = {path: names[folder] for path, folder in layout.class_folders.items()}
    without_folders = [top for top, own in inside.items() if not by_subfolder(top, own)[0]]
    if not class_level and (pair := class_in_two_splits(without_folders)):
        fault = (
            f"{pair[0]} and {pair[1].name} look like one class in two splits; give --class-level 1 "
            f"if each folder is a class, or else {advice.split_in_folders_name(matches)}"
        )
        layout.faults.insert(0, (paths, fault))
    return layout


def first_difference(routes: list[list[str]]) -> int | None:
    levels = enumerate(itertools.zip_longest(*routes))
    return next((level for level, names in levels if len({*names}) > 1), None)


def folders_inside_classes(class_folders: dict[Path, Path]) -> dict[Path, str]:
    """By picture, its folder at the level where the folders inside its class first differ."""
    routes: dict[Path, dict[Path, list[str]]] = defaultdict(dict)  # by class folder and picture
    is_split = functools.cache(is_split_name)
    for path, folder in class_folders.items():
        routes[folder][path] = [n for n in path.parts[len(folder.parts) : -1] if not is_split(n)]
    levels = {folder: first_difference([*own.values()]) for folder, own in routes.items()}
    levels_found = {folder: level for folder, level in levels.items() if level is not None}
    groups: dict[Path, str] = {}
    for folder, own in routes.items() if levels_found else ():  # else they only wrap the classes
        level = levels_found.get(folder, min(levels_found.values()))
        groups |= {path: route[level] for path, route in own.items() if route[level:]}
    return groups
