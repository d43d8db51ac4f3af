"""Print predict's answers: as text, JSON, CSV or Kaggle's two columns."""

import csv
import io
import json
import sys
from collections.abc import Iterable, Sequence
from typing import Any

from capsnet_support.messages import note, on_terminal, printable
from capsnet_support.scoring.results import as_text_cell

Answer = dict[str, Any]
UNREAD_INK: Answer = {"label": "?", "lengths": None, "doubtful": True}


def source_of(row: Answer) -> str:
    if "page" in row:
        return f"{row['file']}, page {row['page']}"
    return f"{row['file']}, row {row['id']}" if "id" in row else str(row["file"])


def print_text(rows: Iterable[Answer], class_names: list[str]) -> None:
    for row in rows:
        if row["blank"]:
            answer = "blank"
        elif "digits" in row or row["lengths"] is None:
            doubts = [str(n) for n, each in enumerate(row.get("digits", []), 1) if each["doubtful"]]
            answer = row["text"].replace("\n", " / ") + "  doubtful" * row["doubtful"]
            answer += f": digit {', '.join(doubts)}" if doubts else ""
        else:
            pairs = zip(class_names, row["lengths"], strict=True)
            lengths = " ".join(f"{name}={length:.2f}" for name, length in pairs)
            answer = f"{row['label']}  ({lengths})" + "  doubtful" * row.get("doubtful", False)
        print(printable(f"{source_of(row)}: {answer}"))


def print_json(rows: Iterable[Answer], class_names: list[str]) -> None:
    print("[", end="")
    for index, row in enumerate(rows):
        print(",\n " * (index > 0) + json.dumps(row), end="")
    print("]")


def use_utf8() -> None:
    """Windows would write redirected output in its own code page."""
    if isinstance(sys.stdout, io.TextIOWrapper) and not on_terminal():
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")


def print_cells(cells: list[Any]) -> None:
    line = io.StringIO()
    csv.writer(line).writerow(cells)  # with its own line ending, it quotes a carriage return too
    print(line.getvalue().removesuffix("\r\n"))


def print_csv(
    rows: Iterable[Answer], class_names: list[str], more_columns: Sequence[str] = ()
) -> None:
    """With --digits, a line for each digit, and one for each piece of unread ink."""
    use_utf8()
    lengths = [as_text_cell(f"length {name}") for name in class_names]
    print_cells(["file", "label", "blank", *lengths, "doubtful", *more_columns])
    for row in rows:
        unread = [UNREAD_INK | {"box": box} for box in row.get("unread", [])]
        for answer in (row.get("digits") or [row]) + unread:
            names = [as_text_cell(row["file"]), as_text_cell(answer["label"] or "")]
            lengths = answer["lengths"] or [""] * len(class_names)
            sides = zip(("left", "top", "right", "bottom"), answer.get("box", ()), strict=False)
            more = row | answer | dict(sides)
            added = [as_text_cell(str(more.get(column, ""))) for column in more_columns]
            doubtful = int(answer.get("doubtful", False))
            print_cells([*names, int(row["blank"]), *lengths, doubtful, *added])


def print_kaggle(rows: Iterable[Answer], class_names: list[str]) -> None:
    """Kaggle takes no third column, so the doubtful rows are named on standard error."""
    use_utf8()
    print_cells(["ImageId", "Label"])
    doubts = []
    for row in rows:
        name = str(row.get("id", source_of(row)))
        print_cells([as_text_cell(name), as_text_cell(row["label"] or "")])
        doubts += [name] * row["doubtful"]
    if doubts:
        note(f"Note: {len(doubts)} doubtful: {', '.join(doubts)}")
