"""List each picture with its class and its split, from the folders and from tables of labels.

Where the two give different classes, a column headed as the label wins, and else it is refused.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from capsnet_support.data.labels import listed, name_key
from capsnet_support.messages import CapsNetError
from capsnet_tools.importers.csv_rows import LABEL_HEADINGS, MORE_LABEL_HEADINGS, plain
from capsnet_tools.importers.file_kinds import is_table
from capsnet_tools.importers.label_tables import LabelTable, labels_of, read_label_table
from capsnet_tools.importers.options import ReadOptions
from capsnet_tools.importers.other_tasks import refuse_detection, refuse_segmentation
from capsnet_tools.importers.picture_files import files_in, is_litter, is_picture, note_passed_over
from capsnet_tools.importers.picture_folders import Layout, find_layout
from capsnet_tools.importers.picture_index import PictureIndex
from capsnet_tools.importers.split_names import split_named_in
from capsnet_tools.importers.tags import (
    Tag,
    column_tags,
    columns_named,
    group_columns,
    may_be_label,
)

LABEL_FILE_NAME = re.compile(r"label|annotation", re.IGNORECASE)
NO_LABEL = ("unlabeled", "unlabelled")  # Roboflow has such a column, or such a folder


@dataclass
class Listing:
    classes: dict[Path, str] = field(default_factory=dict)  # by picture
    splits: dict[Path, str] = field(default_factory=dict)  # a picture that has none is to train on
    tags: dict[Path, list[Tag]] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)  # those that a table names in vain


def label_files(files: list[Path], layout: Layout) -> list[Path]:
    """The files that may give labels, those of the training pictures first."""
    has_classes = len({*layout.classes.values()}) > 1
    found = []
    for path in files:
        if is_picture(path.name) or is_litter(path.name) or "submission" in path.name.lower():
            continue
        if has_classes and layout.class_folders.intersection(path.parents):
            continue  # it describes one class's pictures
        is_named_so = LABEL_FILE_NAME.search(path.name)
        if path.suffix.lower() == ".txt":  # most are a README or a licence
            if is_named_so or split_named_in(path.name):
                found.append(path)
        elif is_table(path) or path.suffix.lower() == ".jsonl":
            found.append(path)
        elif path.suffix.lower() in (".xls", ".xlsx", ".ods") and (is_named_so or not has_classes):
            raise CapsNetError(
                f"{path} may hold the labels, and is a workbook; save it as CSV UTF-8"
            )
        elif path.suffix.lower() == ".json" and not has_classes and layout.faults:
            layout.faults.insert(0, (layout.faults[0][0], json_is_not_read(path)))
    return sorted(found, key=lambda path: split_of_table(path) not in (None, "train"))


def json_is_not_read(path: Path) -> str:
    return f"{path} may hold the labels, but JSON is not read; save them as CSV or JSON Lines"


def split_of_table(path: Path) -> str | None:
    return split_named_in(path.name) or split_named_in(path.parent.name)


def folder_names_for(labels: list[str], folders: list[str]) -> dict[str, str] | None:
    """Each label's folder, if the two divide the pictures alike."""
    pairs = {(name_key(label), folder) for label, folder in {*zip(labels, folders, strict=True)}}
    is_one_to_one = len(pairs) == len(dict(pairs)) == len({*folders})
    return dict(pairs) if is_one_to_one else None


def names_agreeing_with_folders(
    table: LabelTable, folders: list[str], classes: set[str]
) -> dict[str, str] | None:
    """None if the table's own labels count instead, because a heading says that they are labels."""
    headings = {column: plain(table.headings[column]) for column in table.other_columns()}
    labels = [column for column, text in headings.items() if text in LABEL_HEADINGS]
    for column in labels or headings:
        if names := folder_names_for(table.column(column), folders):
            return names
    if labels:
        return None
    if names := folder_names_for(labels_of(table, None, classes), folders):
        return names
    raise CapsNetError(
        f"{table.path} and the folders {listed(sorted({*folders}))} give different classes; for "
        "the table's, give --label-column, and for the folders', move the table away"
    )


def lacks_labels(table: LabelTable, earlier: list[LabelTable], choice: str | None) -> bool:
    """As a list of names does, or a competition's test table, which has a column fewer."""
    headings = {plain(heading) for heading in table.headings}
    is_to_test = split_of_table(table.path) in ("test", "eval")
    if not table.other_columns():
        if headings.intersection(LABEL_HEADINGS) and not is_to_test:
            raise CapsNetError(f"the label column of {table.path} is empty")
        return True
    has_fewer = any(headings < {*map(plain, each.headings)} for each in earlier)
    usual = [plain(choice)] if choice else (*LABEL_HEADINGS, *MORE_LABEL_HEADINGS)
    return has_fewer and is_to_test and not headings.intersection(usual)


def add_groups(listing: Listing, tables: list[LabelTable], options: ReadOptions) -> None:
    has_classes = len({*listing.classes.values()}) > 1
    for table in tables:
        columns = group_columns(table.headings, options.group_column, table.path)
        label = options.label_column
        labels = columns_named(label, table.headings, table.path) if label else []
        table.group_columns = [column for column in columns if column not in labels]
    headings = {plain(heading) for table in tables for heading in table.headings}
    has_labels = headings & {*LABEL_HEADINGS} or any(map(LabelTable.other_columns, tables))
    for table in tables if not (has_classes or has_labels) else []:
        table.group_columns = [
            c for c in table.group_columns if not may_be_label(table.headings[c])
        ]
    for table in tables:
        for path, row in zip(table.pictures, table.rows, strict=True):
            cells = ((table.headings[column], row[column]) for column in table.group_columns)
            listing.tags.setdefault(path, []).extend(column_tags(cells))


def add_tables(listing: Listing, tables: list[LabelTable], choice: str | None) -> None:
    """`listing` comes with the classes that the folders give."""
    by_folder, labelled = dict(listing.classes), dict[Path, tuple[str, Path]]()
    folder_names: dict[str, str] = {}
    for number, table in enumerate(tables):
        named_split = split_named_in(table.path.name)
        splits = table.splits() or [named_split or ""] * len(table.pictures)
        listing.splits |= {p: s for p, s in zip(table.pictures, splits, strict=True) if s}
        if lacks_labels(table, tables[:number], choice):
            continue
        listing.missing += table.missing
        classes = {*by_folder.values(), *(label for label, _ in labelled.values())}
        folders = [by_folder[path] for path in table.pictures if path in by_folder]
        are_in_folders = len(folders) == len(table.pictures) and len({*folders}) > 1 and not choice
        if are_in_folders and (names := names_agreeing_with_folders(table, folders, classes)):
            folder_names |= names
            continue
        labels = labels_of(table, choice, classes)
        for line, path, label in zip(table.lines, table.pictures, labels, strict=True):
            earlier, source = labelled.setdefault(path, (label, table.path))
            if name_key(earlier) != name_key(label):
                raise CapsNetError(
                    f"line {line} of {table.path} gives {path.name} another label than {source} "
                    "gave it before; a picture takes one"
                )
    # A folder whose pictures a table labels, such as images/, is no class.
    containers = {by_folder[path] for path in labelled if path in by_folder}
    listing.classes = {path: name for path, name in by_folder.items() if name not in containers}
    for path, (label, _) in labelled.items():
        listing.classes[path] = folder_names.get(name_key(label), label)


def list_pictures(source: Path, options: ReadOptions) -> Listing:
    """List the pictures of a folder, or of a table of labels, and say what is left out."""
    root = source if source.is_dir() else source.parent
    files = list(files_in(root))
    try:
        return listing_of(source, root, files, options)
    except CapsNetError:
        refuse_detection(root, files)  # which is then the cause
        raise


def listing_of(source: Path, root: Path, files: list[Path], options: ReadOptions) -> Listing:
    paths = [path for path in files if is_picture(path.name)]
    layout = find_layout(root, paths, options.class_level) if source.is_dir() else Layout()
    candidates = label_files(files, layout) if source.is_dir() else [source]
    index = PictureIndex(paths, root) if candidates else PictureIndex([], root)
    read = (read_label_table(path, index, split_of_table(path)) for path in candidates)
    tables = [table for table in read if table]
    listing = Listing(dict(layout.classes), dict(layout.splits))
    add_groups(listing, tables, options)
    add_tables(listing, tables, options.label_column)
    if not source.is_dir() and not (tables and tables[0].splits()):
        listing.splits = {}  # the table that the user names is to train on, whatever its name

    in_tables = {path for table in tables for path in table.pictures}
    for pictures, fault in layout.faults:
        if in_tables.isdisjoint(pictures):
            raise CapsNetError(fault)
    if not listing.classes or (
        candidates and listing.classes == layout.classes and len(layout.class_folders) < 2
    ):
        lacking = candidates[0] if candidates else source
        raise CapsNetError(f"{lacking} labels no pictures: it needs their names and their classes")
    refuse_segmentation(source, {*listing.classes.values()})
    listing.classes = {
        p: name for p, name in listing.classes.items() if plain(name) not in NO_LABEL
    }
    if source.is_dir():
        used = {table.path for table in tables}
        others = [path for path in files if not is_picture(path.name) and path not in used]
        note_passed_over(others, "as neither pictures nor tables of their labels")
    unlabelled = Counter(path.parent for path in paths if path not in listing.classes)
    counts = [f"{count:,} in {folder}" for folder, count in unlabelled.items()]
    note_passed_over(counts, "as pictures without a label")
    return listing
