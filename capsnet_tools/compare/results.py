"""Tables and figures, and the files that they are written to."""

import io
import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from capsnet_support.arrays import Array
from capsnet_support.messages import say
from capsnet_tools.files import write_together
from capsnet_tools.routing_measures import as_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Row = dict[str, Any]  # by heading; a row may lack some


@dataclass
class Results:
    tables: dict[str, list[Row]]  # by title
    figures: dict[str, "Figure"]  # by the file's stem
    verdicts: list[str] = field(default_factory=list)  # sentences
    files: dict[str, bytes] = field(default_factory=dict)  # any others, by name
    summary: list[Row] = field(default_factory=list)  # the main one of the tables

    def add(self, other: "Results", label: str = "") -> None:
        """A label opens each of the other's titles, figure names and sentences."""
        opening, stem = (f"{label}: ", f"{label}-") if label else ("", "")
        self.tables |= {opening + title: rows for title, rows in other.tables.items()}
        self.figures |= {stem + name: figure for name, figure in other.figures.items()}
        self.verdicts += [opening + sentence for sentence in other.verdicts]
        self.files |= other.files
        self.summary += other.summary


def percent(outcomes: Array) -> float | None:
    return 100 * float(outcomes.mean()) if outcomes.size else None


def cell(heading: str, value: object) -> str:
    if value is None:
        return ""
    if isinstance(value, list):  # an interval
        return " to ".join(cell(heading, each) for each in value)
    return as_text(heading, value) if isinstance(value, float) else str(value)


def markdown(title: str, rows: list[Row]) -> str:
    headings = list(dict.fromkeys(heading for row in rows for heading in row))
    lines = [headings, ["---"] * len(headings)]
    lines += [[cell(heading, row.get(heading)) for heading in headings] for row in rows]
    return f"## {title}\n\n" + "".join(f"| {' | '.join(line)} |\n" for line in lines)


def write_results(results: Results, plan: dict[str, Any], folder: Path) -> None:
    """Write results.md, results.json and the figures, and print the tables."""
    text = "\n".join(markdown(title, rows) for title, rows in results.tables.items())
    text += "".join(f"\n{verdict}\n" for verdict in results.verdicts)
    links = "".join(f"\n![{name}]({name}.png)\n" for name in results.figures)
    record = plan | {"tables": results.tables, "verdicts": results.verdicts}
    files = {
        folder / "results.md": (text + links).encode(),
        folder / "results.json": json.dumps(record, indent=1).encode(),
    }
    files |= {folder / name: content for name, content in results.files.items()}
    for name, figure in results.figures.items():
        png = io.BytesIO()
        figure.savefig(png, format="png", dpi=120)
        files[folder / f"{name}.png"] = png.getvalue()
    write_together(files)
    names = ", ".join(["results.md", "results.json", *results.files])
    say(f"\n{text}\nWrote {names} and the figures in {folder}")
