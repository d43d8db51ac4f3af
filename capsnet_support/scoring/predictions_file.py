"""A CSV with every image's answer, in which users' names stay text."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from capsnet_support.arrays import Array
from capsnet_support.data.dataset import Split
from capsnet_support.messages import CapsNetError, printable

OPENING = b"file,label,answer,doubtful,seen,"


def as_text_cell(text: str) -> str:
    """Keep a spreadsheet from running a name as a formula, and a terminal from obeying it."""
    text = re.sub(r"[^\t\r\n]+", lambda piece: printable(piece[0]), text)
    is_formula = text.lstrip().startswith(("=", "+", "-", "@")) or text.startswith(("\t", "\r"))
    return "'" + text if is_formula and not re.fullmatch(r"[-+][0-9.,]*[0-9][.,]?", text) else text


def check_replaceable(path: Path) -> None:
    if path.exists():
        with path.open("rb") as file:
            if not OPENING.startswith(file.read(len(OPENING))):
                raise CapsNetError(f"{path} exists and holds no predictions; choose another name")


def answer_rows(
    split: Split, lengths: Array, class_names: list[str], columns: dict[str, Array]
) -> Iterator[dict[str, Any]]:
    """`columns` stand between the answer and the lengths."""
    assert split.files is not None
    for row, own in enumerate(lengths):
        label, answer = class_names[split.labels[row]], class_names[own.argmax()]
        cells = {"file": split.files[row], "label": label, "answer": answer}
        cells |= {heading: values[row] for heading, values in columns.items()}
        pairs = zip(class_names, own.tolist(), strict=True)
        yield cells | {f"length {name}": round(length, 6) for name, length in pairs}


def as_csv(rows: Iterable[dict[str, Any]]) -> bytes:
    text = io.StringIO()
    writer = csv.writer(text)
    for number, row in enumerate(rows):
        if number == 0:
            writer.writerow(map(as_text_cell, row))
        writer.writerow(as_text_cell(v) if isinstance(v, str) else v for v in row.values())
    return text.getvalue().encode()
