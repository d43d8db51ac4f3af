"""Write one HTML page that shows what a network has learned."""

import argparse
import base64
import html
import io
import warnings
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import capsnet
from capsnet_support.attaching.parts import Parts, load_parts
from capsnet_support.cli import add_checkpoint_flag, add_parts_flag
from capsnet_support.extras import require
from capsnet_support.files import numbered_names
from capsnet_support.messages import CapsNetError, flag, printable, say
from capsnet_support.run import Run
from capsnet_support.scoring.metrics import CLASS_COLUMNS
from capsnet_support.scoring.network import Trained
from capsnet_support.scoring.results import (
    class_cells,
    counted,
    counted_rows,
    results_on,
    seen_sentence,
    split_to_score,
)
from capsnet_support.training.features import FeatureCache, with_features
from capsnet_tools.files import write_together

if TYPE_CHECKING:
    from capsnet_tools.reporting.sections import Section

TITLE = "CapsNet report: "
PAGE = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>{title}</title>
<style>
body {{ font: 16px/1.5 system-ui, sans-serif; max-width: 58rem; margin: 2rem auto; padding: 0 1rem;
  color: #1b1b1b; background: white; }}
h2 {{ margin-top: 2.5rem; }}
img {{ max-width: 100%; }}
th {{ text-align: left; padding-right: 2rem; font-weight: normal; font-family: monospace; }}
td {{ padding-right: 2rem; }}
</style>
<h1>{title}</h1>
<p>{summary}</p>
<table>{classes}</table>
{sections}
<h2>Settings</h2>
<table>{settings}</table>
</html>
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_checkpoint_flag(parser, capsnet.checkpoint_dir)
    add("--data", help="as for train (the run's)")
    add("--split", choices=("train", "validation", "test"), default="test", help="(%(default)s)")
    add("--output", type=Path, default="report", help="a folder, or the .html itself (%(default)s)")
    add_parts_flag(parser)


def as_html(text: object) -> str:
    return html.escape(printable(text))


def table_rows(table: list[list[str]]) -> str:
    """The first row is the headings."""
    rows = ["".join(f"<th>{as_html(heading)}</th>" for heading in table[0])]
    rows += ["".join(f'<td dir="auto">{as_html(cell)}</td>' for cell in row) for row in table[1:]]
    return "\n".join(f"<tr>{row}</tr>" for row in rows)


def class_rows(results: dict[str, Any]) -> str:
    """A table of the whole names, which is also the key to the figures if they use numbers."""
    from capsnet_tools import figures

    names = list(results["images"])
    pairs = zip(names, figures.drawable_names(names), strict=True)
    rows = [[drawn, name, *class_cells(results, name)] for name, drawn in pairs]
    return table_rows([["In the figures", "Class", *CLASS_COLUMNS.values()], *rows])


def settings_rows(run: Run, parts: Parts) -> str:
    values = {flag(name): value for name, value in asdict(run.settings).items()}
    if parts.routing:
        del values["--routing"]
    values |= {f"own {role}": name for role, name in (run.parts | parts.names()).items()}
    return "".join(
        f"<tr><th>{as_html(name)}</th><td>{as_html(value)}</td></tr>"
        for name, value in values.items()
    )


def summary_of(all_results: dict[str, Any], split_name: str) -> str:
    results = counted(all_results)
    count, (low, high) = results["examples"], results["accuracy_interval"]
    wrong, seen = round((1 - results["accuracy"]) * count), seen_sentence(all_results)
    return (
        f"{results['accuracy']:.2%} right on the {count:,} {split_name} images "
        f"({wrong:,} mistakes; 95% interval {low:.2%} to {high:.2%})." + f" {seen}." * bool(seen)
    )


def encoded(path: Path) -> str:
    return base64.b64encode(path.read_bytes()).decode()


def earlier_report(page: Path) -> str:
    """The page that this report replaces. One that we did not write is refused."""
    content = page.read_text(encoding="utf-8", errors="replace") if page.exists() else ""
    if content and f"<title>{TITLE}" not in content:
        raise CapsNetError(f"{page} exists and is no report; choose another --output")
    return content


def figure_path(folder: Path, name: str, earlier_page: str) -> Path:
    """A PNG is ours to replace only if the earlier page holds it, byte for byte."""
    paths = (folder / each for each in numbered_names(name, ".png"))
    return next(p for p in paths if not p.exists() or f'base64,{encoded(p)}"' in earlier_page)


def render(section: "Section", folder: Path, earlier_page: str, files: dict[Path, bytes]) -> str:
    """Return a section's HTML with its figure inside, and add that figure's PNG to `files`."""
    markup = f"<h2>{section.heading}</h2>\n<p>{as_html(section.text)}</p>\n"
    if section.figure:
        png = io.BytesIO()
        section.figure.savefig(png, format="png", dpi=110)
        files[figure_path(folder, section.name, earlier_page)] = png.getvalue()
        source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        markup += f'<img alt="{section.heading}" src="{source}">\n'
    return markup + (f"<table>{table_rows(section.table)}</table>\n" if section.table else "")


def run(options: argparse.Namespace) -> None:
    require("report")
    import matplotlib.style

    from capsnet_tools import figures
    from capsnet_tools.reporting.sections import sections

    page = options.output if options.output.suffix == ".html" else options.output / "report.html"
    earlier_page = earlier_report(page)
    # It is read once, for a train may be replacing it.
    trained = Trained.read(capsnet.SCRIPT, options.checkpoint, load_parts(options.parts))
    run = trained.run
    split, is_seen = split_to_score(run, options.data, options.split)
    files: dict[Path, bytes] = {}
    with (
        trained.open(fast=True) as fast_network,
        trained.open(batch_size=1) as network,  # with tiles
        matplotlib.style.context(figures.STYLE),
        warnings.catch_warnings(action="ignore", category=UserWarning),  # a crowded layout
    ):
        split = with_features(split, fast_network, FeatureCache())  # a backbone runs once
        results, lengths = results_on(fast_network, split, is_seen)
        rows = counted_rows(is_seen)
        body = "".join(
            render(section, page.parent, earlier_page, files)
            for section in sections(network, fast_network, split[rows], lengths[rows])
        )
    title = as_html(f"{TITLE}{Path(options.checkpoint).resolve().name}")
    content = PAGE.format(
        title=title,
        summary=as_html(summary_of(results, options.split)),
        classes=class_rows(counted(results)),
        sections=body,
        settings=settings_rows(run, trained.parts),
    )
    page.parent.mkdir(parents=True, exist_ok=True)
    write_together(files | {page: content.encode()})
    say(f"Wrote {page}")
