"""The groups of related pictures that tables of labels give."""

from collections import defaultdict
from pathlib import Path

from capsnet_tools.importers.csv_rows import LABEL_HEADINGS, plain
from capsnet_tools.importers.label_tables import LabelTable
from capsnet_tools.importers.options import ReadOptions
from capsnet_tools.importers.tags import (
    NO_GROUPS,
    Tag,
    column_tags,
    columns_named,
    group_columns,
    may_be_label,
    refuse_merged_cells,
    refuse_unnamed_groups,
)


def find_group_columns(tables: list[LabelTable], has_classes: bool, options: ReadOptions) -> None:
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


def tags_in(tables: list[LabelTable], choice: str | None) -> dict[Path, list[Tag]]:
    """By picture. `choice` is --group-column."""
    tags: dict[Path, list[Tag]] = defaultdict(list)
    for table in tables if choice != NO_GROUPS else []:
        for column in table.group_columns:
            refuse_merged_cells(table.column(column), table.name_of(column), table.path)
        for path, row in zip(table.pictures, table.rows, strict=True):
            tags[path] += column_tags((table.headings[c], row[c]) for c in table.group_columns)
    return tags


def check_other_columns(
    table: LabelTable, classes: dict[Path, str], tags: dict[Path, list[Tag]]
) -> None:
    """None of them may look like groups."""
    pairs = zip(table.pictures, table.rows, strict=True)
    rows = {path: row for path, row in pairs if path in classes}
    columns = {
        table.name_of(column): [row[column] for row in rows.values()]
        for column in range(len(table.headings))
        if column not in (table.picture_column, *table.group_columns)
    }
    refuse_unnamed_groups(columns, [classes[p] for p in rows], [tags[p] for p in rows], table.path)
