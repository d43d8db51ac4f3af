"""List each picture with its class, its split and its relatives, from its path and from tables."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from capsnet_support.data.labels import name_key
from capsnet_support.messages import CapsNetError
from capsnet_tools.importers.csv_rows import plain
from capsnet_tools.importers.file_kinds import is_table
from capsnet_tools.importers.label_tables import LabelTable, read_label_table, split_of_table
from capsnet_tools.importers.masks import refuse_masks
from capsnet_tools.importers.options import ReadOptions
from capsnet_tools.importers.other_tasks import refuse_detection, refuse_segmentation
from capsnet_tools.importers.pattern_advice import class_in_names
from capsnet_tools.importers.patterns import Matches
from capsnet_tools.importers.picture_files import files_in, is_litter, is_picture, note_passed_over
from capsnet_tools.importers.picture_folders import Layout, find_layout, folders_inside_classes
from capsnet_tools.importers.picture_index import PictureIndex
from capsnet_tools.importers.split_names import split_named_in
from capsnet_tools.importers.table_groups import check_other_columns, find_group_columns, tags_in
from capsnet_tools.importers.table_labels import classes_with, labelling_tables
from capsnet_tools.importers.tags import BY_PATTERN, Tag

LABEL_FILE_NAME = re.compile(r"label|annotation", re.IGNORECASE)
NO_LABEL = ("unlabeled", "unlabelled")  # Roboflow has such a column, or such a folder


@dataclass
class Listing:
    classes: dict[Path, str]  # by picture
    splits: dict[Path, str]  # a picture that has none is to train on
    tags: dict[Path, list[Tag]]
    missing: list[str]  # those that a table names in vain


def label_files(files: list[Path], layout: Layout, matches: Matches) -> list[Path]:
    """The files that may give labels, those of the training pictures first."""
    class_folders, found = {*layout.class_folders.values()}, []
    has_classes = layout.has_classes()
    for path in files:
        if is_picture(path.name) or is_litter(path.name) or "submission" in path.name.lower():
            continue
        if has_classes and class_folders.intersection(path.parents):
            continue  # it describes one class's pictures
        is_named_so = LABEL_FILE_NAME.search(path.name)
        if path.suffix.lower() == ".txt":  # most are a README or a licence
            if is_named_so or split_named_in(path.name):
                found.append(path)
        elif is_table(path) or path.suffix.lower() == ".jsonl":
            found.append(path)
        elif matches.has("label"):
            continue  # so labels that cannot be read are not missed
        elif path.suffix.lower() in (".xls", ".xlsx", ".ods") and (is_named_so or not has_classes):
            raise CapsNetError(
                f"{path} may hold the labels, and is a workbook; save it as CSV UTF-8"
            )
        elif path.suffix.lower() == ".json" and not has_classes and layout.faults:
            fault = f"{path} may hold the labels, but JSON is not read; "
            fault += "save them as CSV or JSON Lines" + class_in_names(layout.faults[0][0], matches)
            layout.faults.insert(0, (layout.faults[0][0], fault))
    return sorted(found, key=lambda path: split_of_table(path) not in (None, "train"))


def read_tables(candidates: list[Path], files: list[Path], matches: Matches) -> list[LabelTable]:
    pictures = [path for path in files if is_picture(path.name)] if candidates else []
    index = PictureIndex(pictures, matches.root, {*pictures} - matches.by_picture.keys())
    try:
        tables = [read_label_table(path, index, split_of_table(path)) for path in candidates]
    except CapsNetError:
        refuse_masks(matches, {})  # a row may name both a picture and its mask
        raise
    return [table for table in tables if table and (table.pictures or table.missing)]


def splits_of(source: Path, layout: Layout, tables: list[LabelTable]) -> dict[Path, str]:
    if not source.is_dir() and not (tables and tables[0].splits()):
        return {}  # the table that the user names is to train on, whatever its name
    splits = dict(layout.splits)
    for table in tables:
        own = table.splits() or [split_named_in(table.path.name) or ""] * len(table.pictures)
        splits |= {path: split for path, split in zip(table.pictures, own, strict=True) if split}
    return splits


def tags_by_path(classes: dict[Path, str], layout: Layout, matches: Matches) -> dict[Path, Tag]:
    if matches.has("group"):
        source, groups = BY_PATTERN, matches.values("group")
    else:
        folders = layout.class_folders.items()
        in_use = {p: folder for p, folder in folders if classes.get(p) == layout.classes[p]}
        source, groups = "the folders inside a class", folders_inside_classes(in_use)
    return {path: Tag(source, name_key(group)) for path, group in groups.items()}


def refuse_layout(
    layout: Layout, tables: list[LabelTable], classes: dict[Path, str], matches: Matches
) -> None:
    """Masks come first, since the advice on any other fault might take them in."""
    in_tables = {path for table in tables for path in table.pictures}
    faults = [fault for pictures, fault in layout.faults if in_tables.isdisjoint(pictures)]
    refuse_masks(matches, {} if faults else classes)
    if faults:
        raise CapsNetError(faults[0])
    refuse_segmentation(classes, matches)


def listing_of(source: Path, files: list[Path], matches: Matches, options: ReadOptions) -> Listing:
    layout = find_layout(matches, options.class_level) if source.is_dir() else Layout()
    candidates = label_files(files, layout, matches) if source.is_dir() else [source]
    tables = read_tables(candidates, files, matches)
    find_group_columns(tables, layout.has_classes(), options)
    tags = tags_in(tables, options.group_column)
    unchecked = [] if options.group_column or matches.has("group") else tables
    labelling = [] if matches.has("label") else labelling_tables(tables, options.label_column)
    try:
        classes = classes_with(labelling, layout, matches, options.label_column)
    except CapsNetError:
        for table in unchecked if layout.has_classes() else []:
            check_other_columns(table, layout.classes, tags)  # it may hold groups, and no labels
        raise
    refuse_layout(layout, tables, classes, matches)
    if not (labelling or layout.has_classes()):
        advice = class_in_names([*matches.by_picture], matches)
        if candidates:
            needs = "it needs their names and their classes"
            raise CapsNetError(f"{candidates[0]} labels no pictures: {needs}{advice}")
        if not classes or (advice and not options.like):
            raise CapsNetError(f"the folders of {source} give no two classes{advice}")
    for path, tag in tags_by_path(classes, layout, matches).items():
        tags[path].append(tag)
    for table in unchecked:
        check_other_columns(table, classes, tags)

    classes = {path: name for path, name in classes.items() if plain(name) not in NO_LABEL}
    if source.is_dir():
        used = {table.path for table in tables}
        others = [path for path in files if not is_picture(path.name) and path not in used]
        note_passed_over(others, "as neither pictures nor tables of their labels")
    unlabelled = Counter(path.parent for path in matches.by_picture if path not in classes)
    counts = [f"{count:,} in {folder}" for folder, count in unlabelled.items()]
    note_passed_over(counts, "as pictures without a label")
    missing = [message for table in labelling for message in table.missing]
    return Listing(classes, splits_of(source, layout, tables) | matches.splits(), tags, missing)


def list_pictures(source: Path, options: ReadOptions) -> Listing:
    """List the pictures of a folder, or of a table of labels, and say what is left out."""
    root = source if source.is_dir() else source.parent
    files = list(files_in(root))
    matches = Matches.of(root, [path for path in files if is_picture(path.name)], options.pattern)
    if matches.has("label") and not source.is_dir():
        raise CapsNetError(f"{source} and --pattern would each give the labels; name {root}")
    try:
        return listing_of(source, files, matches, options)
    except CapsNetError:
        if not options.pattern:
            refuse_detection(files, matches)  # which is then the cause
        raise
