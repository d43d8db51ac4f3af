"""Read a table that names pictures, and gives each its label and perhaps its split."""

import functools
import json
import re
from collections import Counter
from dataclasses import dataclass, field
from pathlib import Path

from capsnet_support.data.labels import name_key
from capsnet_support.messages import CapsNetError
from capsnet_tools.importers.csv_rows import (
    ID_HEADINGS,
    LABEL_HEADINGS,
    MORE_LABEL_HEADINGS,
    Row,
    chosen_column,
    count_filled,
    label_by_heading,
    plain,
    sniffed_delimiter,
    splits_in,
    table_rows,
    table_text,
)
from capsnet_tools.importers.picture_files import has_picture_suffix
from capsnet_tools.importers.picture_index import PictureIndex
from capsnet_tools.importers.split_names import SPLIT_NAMES, split_named_in


@dataclass
class LabelTable:
    path: Path
    headings: list[str]  # empty strings if it has no header
    picture_column: int
    group_columns: list[int] = field(default_factory=list)
    lines: list[int] = field(default_factory=list)  # these three have an entry for each picture
    pictures: list[Path] = field(default_factory=list)
    rows: list[list[str]] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)  # a message for each picture that is not there

    def column(self, number: int) -> list[str]:
        return [row[number] for row in self.rows]

    def name_of(self, column: int) -> str:
        """As a flag takes it."""
        return self.headings[column] or str(column + 1)

    @functools.cached_property
    def split_column(self) -> int | None:
        for number, heading in enumerate(self.headings):
            if number != self.picture_column and splits_in(self.column(number), heading, self.path):
                return number
        return None

    def splits(self) -> list[str] | None:
        if self.split_column is None:
            return None
        return splits_in(self.column(self.split_column), "split", self.path)

    def other_columns(self) -> list[int]:
        """Those that may hold labels."""
        taken = self.picture_column, self.split_column, *self.group_columns
        has_header = any(self.headings)
        return [
            number
            for number, heading in enumerate(self.headings)
            if number not in taken
            and any(self.column(number))
            and not (has_header and plain(heading) in (*ID_HEADINGS, ""))
        ]


def split_of_table(path: Path) -> str | None:
    return split_named_in(path.name) or split_named_in(path.parent.name)


def json_rows(path: Path) -> list[Row]:
    """JSON Lines as a header and rows."""
    with table_text(path) as file:
        lines = [(number, line) for number, line in enumerate(file, 1) if line.strip()]
    objects = []
    for number, line in lines:
        try:
            objects.append((number, {**json.loads(line)}))
        except (ValueError, TypeError) as error:
            raise CapsNetError(f"line {number} of {path} is not a JSON object") from error
    keys = list(dict.fromkeys(key for _, each in objects for key in each))

    def cell(value: object) -> str:
        return "" if value is None or isinstance(value, list | dict) else str(value).strip()

    return [(0, keys), *((number, [cell(each.get(k)) for k in keys]) for number, each in objects)]


def find_picture_column(rows: list[Row], index: PictureIndex) -> int | None:
    """The column that names most pictures. Labels such as 1 and 2 may name a few by chance."""
    sample = rows[:: len(rows) // 200 + 1]
    cells = {(column, cell) for _, row in sample for column, cell in enumerate(row)}
    found = [(column, cell) for column, cell in cells if index.find(cell)]
    counts = Counter(column for column, _ in found)
    with_suffix = {column for column, cell in found if has_picture_suffix(cell)}
    columns = [c for c in sorted(counts) if c in with_suffix or counts[c] >= 0.4 * len(sample)]
    return max(columns, key=lambda column: (column in with_suffix, counts[column]), default=None)


def find_header(above: list[Row], below: list[Row], column: int) -> int | None:
    """Above the first picture that is there stand titles, the header and missing pictures."""
    values = {pair for _, row in below for pair in enumerate(row) if pair[1]}
    pattern = re.sub(r"\d+", "0", below[0][1][column])

    def is_like_the_data(row: list[str]) -> bool:
        if has_picture_suffix(below[0][1][column]):
            return has_picture_suffix(row[column])
        is_named_alike = re.sub(r"\d+", "0", row[column]) == pattern
        return is_named_alike or any(pair in values for pair in enumerate(row))

    full = [place for place, (_, row) in enumerate(above) if len(row) > column and row[column]]
    candidates = [place for place in full if not is_like_the_data(above[place][1])]
    usual = (*LABEL_HEADINGS, *MORE_LABEL_HEADINGS)
    named = [place for place in candidates if any(plain(cell) in usual for cell in above[place][1])]
    wide = [place for place in candidates if count_filled(above[place][1]) > 1]
    return max(named or wide, default=None)


def read_label_table(path: Path, index: PictureIndex, split: str | None) -> LabelTable | None:
    """None if the table is not about pictures. `split` is the one that its name or place gives."""
    if path.suffix.lower() == ".jsonl":
        rows = json_rows(path)
    else:
        rows = [(number, [cell.strip() for cell in cells]) for number, cells in table_rows(path)]
    column = find_picture_column(rows, index)
    if column is None:
        wide_rows = (row for _, row in rows if count_filled(row) > 1)
        if name := next((c for row in wide_rows for c in row if has_picture_suffix(c)), None):
            raise CapsNetError(
                f"{path} names none of the pictures: it has names such as {name}, and the files "
                f"have names such as {index.example}"
            )
        return None

    first = next(n for n, (_, row) in enumerate(rows) if index.find("".join(row[column:][:1])))
    place = find_header(rows[:first], rows[first:], column)
    if place is None:
        rows = [each for each in rows[:first] if count_filled(each[1]) > 1] + rows[first:]
        headings = [""] * len(rows[0][1])
    else:
        headings, rows = rows[place][1], rows[place + 1 :]
    table = LabelTable(path, headings, column)
    has_spaces = path.suffix.lower() != ".jsonl" and sniffed_delimiter(path) == " "
    for number, row in rows:
        where = f"line {number} of {path}"
        if row == headings:  # two files joined
            continue
        if has_spaces and 1 < count_filled(row) != count_filled(rows[0][1]):
            raise CapsNetError(
                f"{where} has other spaces than line {rows[0][0]}, so its columns cannot be told "
                "apart; put commas between them"
            )
        if any(row[len(headings) :]):
            raise CapsNetError(f"{where} has more cells than the first row")
        row = row + [""] * (len(headings) - len(row))
        own_split = next(filter(None, map(SPLIT_NAMES.get, map(str.lower, row))), split)
        named = index.find(row[column], own_split)
        found = [picture for picture in named if picture not in index.left_out]
        if len(found) > 1:
            raise CapsNetError(f"{row[column]} on {where} could be {found[0]} or {found[1]}")
        if found:
            table.lines.append(number)
            table.pictures.append(found[0])
            table.rows.append(row)
        elif not named:
            table.missing.append(f"{row[column]} on {where} is missing")
    return table


def one_hot_labels(table: LabelTable, columns: list[int]) -> list[str] | None:
    """The heading over each row's 1, if the table has a column of 0s and 1s for each class."""
    keys = {cell: name_key(cell) for row in table.rows for cell in map(row.__getitem__, columns)}
    if len(columns) < 2 or not any(table.headings) or {*keys.values()} != {"0", "1"}:
        return None
    marked = [[table.headings[c] for c in columns if keys[row[c]] == "1"] for row in table.rows]
    for line, names in zip(table.lines, marked, strict=True):
        if len(names) != 1:
            if any(plain(table.headings[column]) in LABEL_HEADINGS for column in columns):
                return None
            raise CapsNetError(
                f"line {line} of {table.path} marks {len(names)} classes, and a picture takes one; "
                "to tell one class from the rest, give it as --label-column"
            )
    return [names[0] for names in marked]


def labels_of(table: LabelTable, choice: str | None, classes: set[str]) -> list[str]:
    """Each picture's label. `classes` are those that are known from the training pictures."""
    columns = table.other_columns()
    if choice:
        columns = [chosen_column(choice, table.headings, table.path)]
    elif labels := one_hot_labels(table, columns):
        return labels
    elif any(table.headings):
        columns = label_by_heading({column: table.headings[column] for column in columns})
    if len(columns) > 1 and classes:
        columns = [column for column in columns if {*table.column(column)} <= classes]
    if len(columns) != 1:
        raise CapsNetError(
            f"cannot tell which column of {table.path} is the label; give --label-column"
        )
    labels = table.column(columns[0])
    if not all(labels):
        raise CapsNetError(f"line {table.lines[labels.index('')]} of {table.path} has no label")
    return labels
