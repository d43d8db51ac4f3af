"""A table's rows, however a spreadsheet or a program saved them."""

import contextlib
import csv
import gzip
import io
import itertools
import re
import statistics
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from capsnet_support.arrays import MIN_IMAGE_SIDE
from capsnet_support.messages import CapsNetError
from capsnet_tools.importers.file_kinds import is_table
from capsnet_tools.importers.picture_files import has_picture_suffix
from capsnet_tools.importers.split_names import is_split_name, split_named_in

LABEL_HEADINGS = ("label", "class", "digit", "target", "y")
MORE_LABEL_HEADINGS = ("labels", "classes", "category", "classid", "classname", "species", "breed")
SPLIT_HEADINGS = ("split", "subset", "usage")
ID_HEADINGS = ("id", "imageid", "index", "idx", "unnamed0", "rowid")
DELIMITERS = ";\t|,"  # in this order, since commas beside another may be decimal ones
QUOTED_CELL = re.compile(r'(?<![^\s,;|])"(?:[^"]|"")*"')
FEWEST_PIXELS = MIN_IMAGE_SIDE**2
Row = tuple[int, list[str]]  # a line's number and its cells


def plain(heading: str) -> str:
    return re.sub(r"[\W_]", "", heading.lower())


def zipped_table(path: Path) -> str | None:
    """The name of the table in a zip that holds nothing else."""
    if path.suffix.lower() != ".zip" or not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        names = [n for n in archive.namelist() if not n.endswith("/") and "__MACOSX" not in n]
    return names[0] if len(names) == 1 and is_table(Path(names[0])) else None


def holds_table(path: Path) -> bool:
    return is_table(path) or zipped_table(path) is not None


@contextlib.contextmanager
def table_text(path: Path) -> Iterator[IO[str]]:
    try:
        with contextlib.ExitStack() as stack:
            stream: Any
            if member := zipped_table(path):
                stream = stack.enter_context(zipfile.ZipFile(path)).open(member)
            else:
                stream = (gzip.open if path.suffix.lower() == ".gz" else open)(path, "rb")
            yield stack.enter_context(io.TextIOWrapper(stream, "utf-8-sig", newline=""))
    except (UnicodeDecodeError, csv.Error) as error:
        raise CapsNetError(f"{path} is not CSV in UTF-8 ({error}); save it as CSV UTF-8") from error
    except (gzip.BadGzipFile, zipfile.BadZipFile, EOFError, zlib.error, RuntimeError) as error:
        raise CapsNetError(f"cannot unpack {path} ({error})") from error


def sniffed_delimiter(path: Path) -> str:
    """One that splits most rows alike. Of several, it is the one that splits the header so too."""
    with table_text(path) as file:
        text = QUOTED_CELL.sub("quoted", "".join(itertools.islice(file, 200)))
    lines = [line for line in re.split(r"[\r\n]+", text) if line.strip(" \t,;|")] or [""]

    def usual_count(delimiter: str) -> int:  # below any titles
        return statistics.mode(line.count(delimiter) for line in lines[len(lines) // 2 :])

    fitting = {each: count for each in DELIMITERS if (count := usual_count(each))}
    if not fitting:  # a single column, unless spaces part a list's names from its labels
        are_names = ".txt" not in path.name.lower() and has_picture_suffix(lines[-1].strip())
        return " " if usual_count(" ") and not are_names else ","
    splitting = [[each for each in fitting if line.count(each) == fitting[each]] for line in lines]
    first_row = next((n for n, own in enumerate(splitting) if len(own) == len(fitting)), 0)
    of_header = splitting[first_row - 1] if first_row else []
    return (of_header or [*fitting])[0]


def table_rows(path: Path) -> Iterator[Row]:
    """Yield the rows that are not empty."""
    delimiter = sniffed_delimiter(path)
    with table_text(path) as file:
        reader = csv.reader(file, delimiter=delimiter, skipinitialspace=True)
        for cells in reader:
            if any(cell.strip() for cell in cells):
                yield reader.line_num, cells


def count_filled(cells: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in cells)


def is_wide(path: Path) -> bool:
    """Whether a table is one of pixels, and not, say, of labels."""
    first_rows = itertools.islice(table_rows(path), 200)
    return any(count_filled(cells) >= FEWEST_PIXELS for _, cells in first_rows)


def splits_in(cells: list[str], heading: str, path: Path) -> list[str] | None:
    """The splits that a column names, if it is headed so, or holds nothing but their names."""
    meanings = {cell: split_named_in(cell) for cell in {*cells}}
    unknown = sorted(cell for cell, split in meanings.items() if split is None)
    if unknown and plain(heading) == "split":
        raise CapsNetError(
            f"the split column of {path} has the value {unknown[0]!r}; use train, val or test"
        )
    has_only_names = all(map(is_split_name, meanings)) and plain(heading) not in LABEL_HEADINGS
    if unknown or not (has_only_names or plain(heading) in SPLIT_HEADINGS):
        return None
    return [str(meanings[cell]) for cell in cells]


def chosen_column(choice: str, headings: list[str], path: Path) -> int:
    """The column that --label-column names: by its heading, as first or last, or from 1."""
    by_heading = [
        index for index, heading in enumerate(headings) if plain(heading) == plain(choice)
    ]
    if by_heading and plain(choice):
        return by_heading[0]
    places = {"first": 0, "last": len(headings) - 1}
    place = int(choice) - 1 if choice.isdecimal() else places.get(choice.lower(), -1)
    if not 0 <= place < len(headings):
        raise CapsNetError(
            f"{path} has no column {choice}; give a heading, first, last or a number"
        )
    return place


def label_by_heading(headings: dict[int, str]) -> list[int]:
    """The columns that may be the label, of those that are no pixels and no file names."""
    for usual in (LABEL_HEADINGS, MORE_LABEL_HEADINGS):
        if named := [column for column, heading in headings.items() if plain(heading) in usual]:
            return named
    return [column for column, text in headings.items() if plain(text) not in (*ID_HEADINGS, "")]
