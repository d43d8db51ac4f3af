"""Read a table that names pictures and gives each its label."""

import contextlib
from collections import Counter, defaultdict
from pathlib import Path, PurePosixPath

from capsnet_support.basics import CapsNetError
from capsnet_support.classes import composed
from capsnet_support.keys import part_of
from capsnet_support.messages import note, printable
from capsnet_tools.tables import (
    DELIMITERS,
    LABEL_HEADINGS,
    MORE_LABEL_HEADINGS,
    Row,
    chosen_column,
    class_name,
    first_lines,
    label_by_heading,
    plain,
    rows_from,
    table_text,
)


class PictureIndex:
    """Finds a picture by any ending of its path, with or without the suffix."""

    def __init__(self, paths: list[Path]) -> None:
        self.by_name: dict[str, list[Path]] = defaultdict(list)
        for path in paths:
            for name in (path.name, path.stem):
                self.by_name[composed(name).lower()].append(path)

    def find(self, cell: str, part: str | None = None) -> list[Path]:
        """The best matches: those that share most of the cell's folders, and then its part."""
        written = PurePosixPath(composed(cell.strip()).replace("\\", "/").lower())
        found = self.by_name.get(written.name, [])

        def likeness(path: Path) -> tuple[int, bool]:
            folders = [composed(name).lower() for name in path.parent.parts]
            pairs = zip(reversed(folders), reversed(written.parent.parts), strict=False)
            return sum(ours == theirs for ours, theirs in pairs), part in map(part_of, folders[-2:])

        best = max(map(likeness, found), default=None) if len(found) > 1 else None
        return [path for path in found if best is None or likeness(path) == best]


def narrow_rows(table: Path) -> list[Row]:
    lines = first_lines(table)
    delimiter = max(DELIMITERS + " ", key=lambda mark: sum(mark in line for line in lines))
    with table_text(table) as file:
        return [
            (number, [c.strip() for c in cells]) for number, cells in rows_from(file, delimiter)
        ]


def picture_column(rows: list[Row], index: PictureIndex) -> int | None:
    """The column that names most pictures. Labels such as 1 and 2 may name a few by chance."""
    sample = rows[:: len(rows) // 200 + 1]
    cells = {(column, cell) for _, row in sample for column, cell in enumerate(row)}
    found = [(column, cell) for column, cell in cells if index.find(cell)]
    counts = Counter(column for column, _ in found)
    with_suffix = {column for column, cell in found if PurePosixPath(cell).suffix}
    columns = [column for column in sorted(counts) if counts[column] >= 0.4 * len(sample)]
    return max(columns, key=lambda column: (column in with_suffix, counts[column]), default=None)


def names_pictures(table: Path, index: PictureIndex) -> bool:
    with contextlib.suppress(CapsNetError):  # a README in another encoding, say
        if all(len(line) < 2000 for line in first_lines(table)):
            rows = narrow_rows(table)
            return picture_column(rows, index) is not None and len(rows[-1][1]) > 1
    return False


def find_label_column(
    table: Path, header: list[str] | None, rows: list[Row], pictures: int, classes: set[str]
) -> int:
    width = len(rows[0][1])
    others = [column for column in range(width) if column != pictures]
    if header:
        others = label_by_heading(dict(zip(range(width), header, strict=False)) | {pictures: ""})
    if len(others) > 1 and classes:
        others = [c for c in others if all(row[c : c + 1] and row[c] in classes for _, row in rows)]
    if len(others) != 1:
        raise CapsNetError(f"cannot tell which column of {table} is the label; give --label-column")
    return others[0]


def read_labels(
    table: Path, index: PictureIndex, choice: str | None, classes: set[str]
) -> tuple[dict[Path, str], list[str]]:
    """Return each listed picture's class, and a line for each listed picture that is missing."""
    rows = narrow_rows(table)
    column = picture_column(rows, index)
    if column is None:
        raise CapsNetError(f"{table} names none of the pictures")
    is_picture = [bool(index.find(row[column])) if len(row) > column else False for _, row in rows]
    above = rows[: is_picture.index(True)]  # titles, the header, and perhaps missing pictures
    suffix = PurePosixPath(rows[len(above)][1][column]).suffix
    headers = [
        place
        for place, (_, row) in enumerate(above)
        if len(row) > column and not (suffix and row[column].endswith(suffix))
    ]
    usual = (*LABEL_HEADINGS, *MORE_LABEL_HEADINGS)
    named = [place for place in headers if any(plain(cell) in usual for cell in rows[place][1])]
    place = (named or headers or [-1])[-1]
    header, rows = rows[place][1] if place >= 0 else None, rows[place + 1 :]
    if choice:
        label = chosen_column(choice, header or [""] * len(rows[0][1]), table)
    else:
        label = find_label_column(table, header, rows, column, classes)
        if header and len(header) > 2 and label < len(header):
            note(printable(f"Note: the column {header[label]} of {table} is taken as the label"))

    labels: dict[Path, str] = {}
    missing = []
    for number, row in rows:
        where = f"line {number} of {table}"
        if row == header:  # two files joined
            continue
        if len(row) <= max(column, label) or not row[label]:
            raise CapsNetError(f"{where} has no label")
        if any(row[len(header or rows[0][1]) :]):
            raise CapsNetError(f"{where} has more cells than the first row")
        found, name = index.find(row[column], part_of(table.name)), composed(class_name(row[label]))
        if len(found) > 1:
            raise CapsNetError(f"{row[column]} on {where} could be {found[0]} or {found[1]}")
        if not found:
            missing.append(f"{row[column]} on {where} is missing")
        elif labels.setdefault(found[0], name) != name:
            raise CapsNetError(f"{where} gives {row[column]} a second label; a picture takes one")
    return labels, missing
