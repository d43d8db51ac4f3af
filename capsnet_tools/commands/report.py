"""Write one HTML page that shows what a network has learned."""

import argparse
import base64
import html
import io
import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

import capsnet
from capsnet import Network
from capsnet_support.arrays import Array
from capsnet_support.checkpoint.record import Run
from capsnet_support.cli import add_checkpoint_flag, add_parts_flag
from capsnet_support.data.class_names import numbered_classes
from capsnet_support.data.dataset import Split
from capsnet_support.errors import CapsNetError
from capsnet_support.extras import require
from capsnet_support.files import numbered_names, write_together
from capsnet_support.messages import flag, printable
from capsnet_support.model.network import Trained
from capsnet_support.model.parts import Parts
from capsnet_support.model.parts_file import load_parts
from capsnet_support.model.sizes import drawn_shape
from capsnet_support.scoring.metrics import CLASS_COLUMNS, classification_metrics, confusion_counts
from capsnet_support.scoring.split import split_to_score
from capsnet_support.scoring.text import class_cells, seen_sentence
from capsnet_tools.routing_trace import (
    MOST_ROUNDS,
    grid_of,
    has_default_routing,
    shows_couplings,
    strongest_by_place,
    trace_image,
)

if TYPE_CHECKING:
    from matplotlib.figure import Figure

TITLE = "CapsNet report: "
NUDGES = np.linspace(-0.25, 0.25, 11)
MOST_MISTAKES = 24
MOST_CLASSES = 10  # side by side in one figure
BLACK_RECONSTRUCTIONS = (
    " They are black because this decoder, like the article's, ends in a softmax: the pixels of an"
    " image must sum to 1, where those of a digit sum to about 100. Train with --preset paper, or"
    " with --decoder-activation sigmoid --reconstruction-error sum, to see them drawn."
)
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


@dataclass
class Section:
    name: str
    heading: str
    text: str
    figure: "Figure | None"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_checkpoint_flag(parser)
    add("--data", help="as for train (the run's)")
    add("--split", choices=("train", "validation", "test"), default="test", help="(%(default)s)")
    add("--output", type=Path, default="report", help="a folder, or the .html itself (%(default)s)")
    add_parts_flag(parser)


def confident_mistakes(labels: Array, lengths: Array) -> Array:
    rows = np.argsort(-lengths.max(axis=1), kind="stable")
    wrong: Array = lengths.argmax(axis=1) != labels
    return rows[wrong[rows]][:MOST_MISTAKES]


def nudged_drawings(network: Network, image: Array) -> Array:
    """Decode the winning capsule with each dimension moved in turn: [nudges, 16, *image]."""
    dims, winner = network.run.settings.caps2_dims, network.fetch("y_pred", image)[0]
    masked = network.fetch("decoder_input", image)[0]
    inputs = masked + NUDGES[:, None, None] * np.eye(len(masked))[winner * dims :][:dims]
    feed = {network.tensors["decoder_input"]: inputs.reshape(-1, len(masked))}
    drawings = network.session.run(network.tensors["decoder_output"], feed)
    return np.reshape(drawings, (len(NUDGES), dims, *drawn_shape(network.tensors)))


def decoder_sections(
    network: Network, examples: Split, image: Array, name: str
) -> Iterator[Section]:
    from capsnet_tools import figures

    run, names = network.run, figures.drawable_names(network.run.class_names)
    inputs, drawn = (
        network.fetch(name, examples.images).reshape(-1, *drawn_shape(network.tensors))
        for name in ("X_flat", "decoder_output")
    )
    black = BLACK_RECONSTRUCTIONS * (run.settings.decoder_activation == "softmax")
    text = "Each class's first image, and what the decoder draws from the longest capsule." + black
    columns = [names[label] for label in examples.labels]
    figure = figures.grid(np.array([inputs, drawn]), ["input", "drawn"], columns, 0.8)
    yield Section("reconstructions", "Reconstructions", text, figure)

    nudges = [f"{nudge:+.2f}" for nudge in NUDGES]
    dimensions = numbered_classes(run.settings.caps2_dims)
    figure = figures.grid(nudged_drawings(network, image), nudges, dimensions, 0.5)
    text = f"One image of the class {name}. Each column moves one of its capsule's dimensions."
    text += " The softmax blackens these too." * bool(black)
    yield Section("dimensions", "What the dimensions mean", text, figure)


def routing_section(network: Network, image: Array, names: list[str]) -> Section:
    from capsnet_tools import figures

    if has_default_routing(network):
        trained = network.run.settings.routing_rounds
        rounds = trace_image(network, image, max(MOST_ROUNDS, trained))
        text = (
            "One image's routing, continued beyond the trained rounds. The maps show each place's "
            "strongest coupling to the winning class. A few couplings grow, and most hardly move."
        )
        figure = figures.routing(image, rounds, grid_of(network), names, trained)
        return Section("couplings", "Routing, round by round", text, figure)
    if not shows_couplings(network):
        text = "This routing has no tensor of shape (B, N, K) that is named couplings."
        return Section("couplings", "Routing", text, None)
    couplings, lengths = (each[0] for each in network.fetch(["couplings", "y_proba"], image))
    maps = {
        figures.short(names[label]): strongest_by_place(couplings[:, label], grid_of(network))
        for label in np.argsort(-lengths.ravel())[:4]
    }
    text = "One image's last couplings: each place's strongest, to the classes that score highest."
    return Section("couplings", "Routing", text, figures.heatmaps(maps, columns=4))


def sections(network: Network, split: Split, lengths: Array) -> Iterator[Section]:
    from capsnet_tools import figures

    run, predicted = network.run, lengths.argmax(axis=1)
    names = figures.drawable_names(run.class_names)
    text = "Training's scores are each epoch's means. The lowest validation loss picks the best."
    if run.history:
        yield Section("curves", "Training", text, figures.curves(run.history))
    else:
        yield Section("curves", "Training", "This checkpoint records no finished epoch.", None)

    figure = figures.confusion(confusion_counts(split.labels, predicted, len(names)), names)
    text = "A row is a label and a column a prediction. The shading is logarithmic."
    yield Section("confusion", "Confusion matrix", text, figure)

    rows = confident_mistakes(split.labels, lengths)
    captions = [
        f"{figures.short(names[split.labels[row]])}\n"
        f"→ {figures.short(names[predicted[row]])} ({lengths[row].max():.2f})"
        for row in rows
    ]
    text = "The label, then the prediction and its capsule's length." if captions else "None."
    gallery = figures.gallery(split[rows].images, captions) if captions else None
    yield Section("mistakes", "The most confident mistakes", text, gallery)

    examples = split[np.unique(split.labels, return_index=True)[1][:MOST_CLASSES]]
    example = examples[len(examples) // 2 :][:1]
    image, name = example.images[0], run.class_names[example.labels[0]]
    if run.settings.reconstruction_weight:  # or the decoder has learned nothing
        yield from decoder_sections(network, examples, image, name)

    yield routing_section(network, image, names)


def class_rows(results: dict[str, Any]) -> str:
    """A table of the whole names, which is also the key to the figures if they use numbers."""
    from capsnet_tools import figures

    names = list(results["images"])
    headings = ("In the figures", "Class", *CLASS_COLUMNS.values())
    rows = ["<tr>" + "".join(f"<th>{heading}</th>" for heading in headings) + "</tr>"]
    for name, drawn in zip(names, figures.drawable_names(names), strict=True):
        cells = (
            html.escape(printable(cell)) for cell in (drawn, name, *class_cells(results, name))
        )
        rows.append("<tr>" + "".join(f'<td dir="auto">{cell}</td>' for cell in cells) + "</tr>")
    return "\n".join(rows)


def settings_rows(run: Run, parts: Parts) -> str:
    values = {flag(name): value for name, value in asdict(run.settings).items()}
    if parts.routing:
        del values["--routing"]
    values |= {f"own {role}": name for role, name in (run.parts | parts.names()).items()}
    return "".join(
        f"<tr><th>{html.escape(name)}</th><td>{html.escape(str(value))}</td></tr>"
        for name, value in values.items()
    )


def summary_of(results: dict[str, Any], split_name: str) -> str:
    count, (low, high) = results["examples"], results["accuracy_interval"]
    wrong, seen = round((1 - results["accuracy"]) * count), seen_sentence(results)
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


def render(section: Section, folder: Path, earlier_page: str, files: dict[Path, bytes]) -> str:
    """Return a section's HTML with its figure inside, and add that figure's PNG to `files`."""
    markup = f"<h2>{section.heading}</h2>\n<p>{html.escape(section.text)}</p>\n"
    if section.figure:
        png = io.BytesIO()
        section.figure.savefig(png, format="png", dpi=110)
        files[figure_path(folder, section.name, earlier_page)] = png.getvalue()
        source = f"data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}"
        markup += f'<img alt="{section.heading}" src="{source}">\n'
    return markup


def run(options: argparse.Namespace) -> None:
    require("report")
    import matplotlib.style

    from capsnet_tools import figures

    page = options.output if options.output.suffix == ".html" else options.output / "report.html"
    earlier_page = earlier_report(page)
    # It is read once, for a train may be replacing it.
    trained = Trained.read(capsnet.SCRIPT, options.checkpoint, load_parts(options.parts))
    run = trained.run
    split, is_seen = split_to_score(run, options.data, options.split)
    with trained.open(fast=True) as network:
        _, lengths = network.score(split)
    results = classification_metrics(lengths, split.labels, run.class_names, is_seen)
    files: dict[Path, bytes] = {}
    with (
        trained.open(batch_size=1) as network,  # with tiles
        matplotlib.style.context(figures.STYLE),
        warnings.catch_warnings(action="ignore", category=UserWarning),  # a crowded layout
    ):
        body = "".join(
            render(section, page.parent, earlier_page, files)
            for section in sections(network, split, lengths)
        )
    title = html.escape(f"{TITLE}{Path(options.checkpoint).resolve().name}")
    content = PAGE.format(
        title=title,
        summary=html.escape(summary_of(results, options.split)),
        classes=class_rows(results),
        sections=body,
        settings=settings_rows(run, trained.parts),
    )
    page.parent.mkdir(parents=True, exist_ok=True)
    write_together(files | {page: content.encode()})
    print(f"Wrote {page}")
