"""The classes that tables give, beside those of the folders.

Where the two differ, it is refused, unless a flag chooses one.
"""

import contextlib
from pathlib import Path

from capsnet_support.data.labels import listed, name_key
from capsnet_support.messages import CapsNetError, quoted
from capsnet_tools.importers.csv_rows import (
    LABEL_HEADINGS,
    MORE_LABEL_HEADINGS,
    label_by_heading,
    plain,
)
from capsnet_tools.importers.label_tables import (
    LabelTable,
    labels_of,
    one_hot_labels,
    split_of_table,
)
from capsnet_tools.importers.pattern_advice import folder_at
from capsnet_tools.importers.patterns import Matches
from capsnet_tools.importers.picture_folders import Layout


def folder_names_for(labels: list[str], folders: list[str]) -> dict[str, str] | None:
    """Each label's folder, if the two divide the pictures alike, and no label is another folder."""
    pairs = {(name_key(label), folder) for label, folder in {*zip(labels, folders, strict=True)}}
    keys = {name_key(folder): folder for _, folder in pairs}
    is_one_to_one = len(pairs) == len(dict(pairs)) == len(keys)
    is_crossed = any(keys.get(label, folder) != folder for label, folder in pairs)
    return dict(pairs) if is_one_to_one and not is_crossed else None


def is_about_class_folders(table: LabelTable, layout: Layout) -> bool:
    """A single folder, such as images/, only holds the pictures, unless the table names classes."""
    if len({layout.classes[path] for path in table.pictures if path in layout.classes}) != 1:
        return not layout.classes.keys().isdisjoint(table.pictures)
    classes = {*map(name_key, {*layout.classes.values()})}
    cells = {cell for column in table.other_columns() for cell in table.column(column)}
    return len(classes) > 1 and not classes.isdisjoint(map(name_key, cells))


def names_agreeing_with_folders(
    table: LabelTable, layout: Layout, matches: Matches
) -> dict[str, str]:
    """The folder that each of the table's labels stands for."""
    rows = [row for row, path in enumerate(table.pictures) if path in layout.classes]
    folders = [layout.classes[table.pictures[row]] for row in rows]
    others = table.other_columns()
    candidates = label_by_heading({column: table.headings[column] for column in others}) or others
    readings = [table.column(column) for column in candidates]
    with contextlib.suppress(CapsNetError):  # a row marks several classes
        readings += filter(None, [one_hot_labels(table, others)])
    for labels in readings:
        if names := folder_names_for([labels[row] for row in rows], folders):
            return names
    folder = layout.class_folders[table.pictures[rows[0]]]
    column = "COLUMN" if candidates[1:] else quoted(table.name_of(candidates[0]))
    raise CapsNetError(
        f"{table.path} and the folders {listed(sorted({*folders}))} give different classes; for "
        f"the table's, give --label-column {column}, and for the folders', "
        + matches.flag_with(folder_at(matches.depth(folder)))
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


def labelling_tables(tables: list[LabelTable], choice: str | None) -> list[LabelTable]:
    return [each for n, each in enumerate(tables) if not lacks_labels(each, tables[:n], choice)]


def classes_with(
    tables: list[LabelTable], layout: Layout, matches: Matches, choice: str | None
) -> dict[Path, str]:
    """By picture. `choice` is --label-column."""
    labelled, folder_names = dict[Path, tuple[str, Path]](), dict[str, str]()
    for table in tables:
        if not choice and is_about_class_folders(table, layout):
            folder_names |= names_agreeing_with_folders(table, layout, matches)
            if layout.classes.keys() >= {*table.pictures}:
                continue
        classes = {*layout.classes.values(), *(label for label, _ in labelled.values())}
        labels = labels_of(table, choice, classes)
        for line, path, label in zip(table.lines, table.pictures, labels, strict=True):
            earlier, source = labelled.setdefault(path, (label, table.path))
            if name_key(earlier) != name_key(label):
                raise CapsNetError(
                    f"line {line} of {table.path} gives {path.name} another label than {source} "
                    "gave it before; a picture takes one"
                )
    given = {path: folder_names.get(name_key(own), own) for path, (own, _) in labelled.items()}
    # A folder whose pictures get other labels, such as images/, is no class, nor is one beside it.
    overruled_splits = {
        layout.splits.get(path)
        for path, label in given.items()
        if name_key(layout.classes.get(path, label)) != name_key(label)
    }
    by_folder = layout.classes.items()
    return {p: own for p, own in by_folder if layout.splits.get(p) not in overruled_splits} | given
