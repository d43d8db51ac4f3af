"""Write one HTML page that shows what a network has learned."""

import argparse
import base64
import html
import warnings
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

import capsnet
from capsnet import Network
from capsnet_support.basics import Array, CapsNetError, ImageShape
from capsnet_support.checkpoints import read_checkpoint
from capsnet_support.classes import numbered_classes
from capsnet_support.data import Split
from capsnet_support.files import numbered_names
from capsnet_support.messages import flag, printable
from capsnet_support.parts import STOCK, check_forward_parts
from capsnet_support.runs import split_to_score
from capsnet_support.scores import recalls
from capsnet_support.settings import DEFAULT_CHECKPOINT
from capsnet_support.sizes import CAPS2_DIMS, capsule_grid, drawn_shape
from capsnet_tools import extras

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
    add("--checkpoint", default=DEFAULT_CHECKPOINT, help="folder or prefix (%(default)s)")
    add("--data", help="as for train (the run's)")
    add("--split", choices=("train", "validation", "test"), default="test", help="(%(default)s)")
    add("--output", type=Path, default="report", help="a folder, or the .html itself (%(default)s)")


def confusion_counts(labels: Array, predicted: Array, classes: int) -> Array:
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, classes)


def confident_mistakes(labels: Array, lengths: Array) -> Array:
    rows = np.argsort(-lengths.max(axis=1), kind="stable")
    wrong: Array = lengths.argmax(axis=1) != labels
    return rows[wrong[rows]][:MOST_MISTAKES]


def drawn_size(network: Network) -> ImageShape:
    return drawn_shape(network.run.settings, network.run.image_shape)


def nudged_drawings(network: Network, image: Array) -> Array:
    """Decode the winning capsule with each dimension moved in turn: [nudges, 16, *image]."""
    dims, winner = CAPS2_DIMS, network.fetch("y_pred", image)[0]
    masked = network.fetch("decoder_input", image)[0]
    inputs = masked + NUDGES[:, None, None] * np.eye(len(masked))[winner * dims :][:dims]
    feed = {network.tensors["decoder_input"]: inputs.reshape(-1, len(masked))}
    drawings = network.session.run(network.tensors["decoder_output"], feed)
    return np.reshape(drawings, (len(NUDGES), dims, *drawn_size(network)))


def coupling_maps(network: Network, image: Array) -> list[Array]:
    """Each round's [rows, columns, classes], averaged over a place's capsules by their lengths."""
    rows, columns, _ = capsule_grid(network.run.settings, network.run.image_shape)
    lengths = np.linalg.norm(network.fetch("caps1_output", image), axis=-1) + 1e-9
    lengths = lengths.reshape(rows, columns, -1, 1)
    maps = []
    for number in range(1, network.run.settings.routing_rounds + 1):
        weights = network.fetch(f"routing_weights{capsnet.round_suffix(number)}", image)
        weights = weights.reshape(*lengths.shape[:3], -1)
        maps.append((weights * lengths).sum(axis=2) / lengths.sum(axis=2))
    return maps


def sections(network: Network, split: Split, lengths: Array) -> Iterator[Section]:
    from capsnet_tools import figures

    run, predicted = network.run, lengths.argmax(axis=1)
    names = figures.drawable_names(run.class_names)
    text = "Training's loss is the epoch's mean. The lowest validation loss picks the checkpoint."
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
    inputs, drawn = (
        network.fetch(name, examples.images).reshape(-1, *drawn_size(network))
        for name in ("X_flat", "decoder_output")
    )
    black = BLACK_RECONSTRUCTIONS * (run.settings.decoder_activation == "softmax")
    text = "Each class's first image, and what the decoder draws from the longest capsule." + black
    columns = [names[label] for label in examples.labels]
    figure = figures.grid(np.array([inputs, drawn]), ["input", "drawn"], columns, 0.8)
    yield Section("reconstructions", "Reconstructions", text, figure)

    example = examples[len(examples) // 2 :][:1]
    image, name = example.images[0], run.class_names[example.labels[0]]
    nudges = [f"{nudge:+.2f}" for nudge in NUDGES]
    dimensions = numbered_classes(CAPS2_DIMS)
    figure = figures.grid(nudged_drawings(network, image), nudges, dimensions, 0.5)
    text = f"One image of the class {name}. Each column moves one of its capsule's 16 dimensions."
    text += " The softmax blackens these too." * bool(black)
    yield Section("dimensions", "What the dimensions mean", text, figure)

    shown = np.sort(np.argsort(-network.fetch("y_proba", image).ravel())[:MOST_CLASSES])
    maps = [each[..., shown] for each in coupling_maps(network, image)]
    text = (
        "The share that the primary capsules at each place send to each class, longer capsules "
        "counting for more. Round 1 shares equally; then agreement draws the shares to a class."
    )
    figure = figures.couplings(image, maps, [names[label] for label in shown])
    yield Section("couplings", "Routing, round by round", text, figure)


def class_rows(names: list[str], split: Split, lengths: Array) -> str:
    """A table of the whole names, which is also the key to the figures if they use numbers."""
    from capsnet_tools import figures

    shares, counts = recalls(lengths, split.labels), np.bincount(split.labels, minlength=len(names))
    rows = ["<tr><th>in the figures</th><th>class</th><th>images</th><th>recall</th></tr>"]
    for label, drawn in enumerate(figures.drawable_names(names)):
        recall = f"{shares[label]:.1%}" if label in shares else ""
        cells = (
            html.escape(printable(cell)) for cell in (drawn, names[label], counts[label], recall)
        )
        rows.append("<tr>" + "".join(f'<td dir="auto">{cell}</td>' for cell in cells) + "</tr>")
    return "\n".join(rows)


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


def render(section: Section, folder: Path, earlier_page: str = "") -> str:
    """Save a section's figure as a PNG, and return its HTML with that PNG inside."""
    markup = f"<h2>{section.heading}</h2>\n<p>{html.escape(section.text)}</p>\n"
    if section.figure:
        path = figure_path(folder, section.name, earlier_page)
        section.figure.savefig(path, dpi=110)
        markup += f'<img alt="{section.heading}" src="data:image/png;base64,{encoded(path)}">\n'
    return markup


def run(options: argparse.Namespace) -> None:
    extras.require("report")
    import matplotlib.style

    from capsnet_tools import figures

    page = options.output if options.output.suffix == ".html" else options.output / "report.html"
    earlier_page = earlier_report(page)
    run, _, weights = read_checkpoint(options.checkpoint)  # once, for a train may be replacing it
    check_forward_parts(run.parts, STOCK, options.checkpoint)
    with Network(run, fast=True, optimiser=False) as network:
        network.load(weights)
        split = split_to_score(run, options.data, options.split)
        _, lengths = network.score_with_lengths(split)
    one_at_a_time = replace(run, settings=replace(run.settings, batch_size=1))
    page.parent.mkdir(parents=True, exist_ok=True)
    with (
        Network(one_at_a_time, optimiser=False) as network,  # it names the couplings
        matplotlib.style.context(figures.STYLE),
        warnings.catch_warnings(action="ignore", category=UserWarning),  # a crowded layout
    ):
        network.load(weights)
        body = "".join(
            render(each, page.parent, earlier_page) for each in sections(network, split, lengths)
        )
    wrong = int((lengths.argmax(axis=1) != split.labels).sum())
    summary = (
        f"{1 - wrong / len(split):.2%} right on the {len(split):,} {options.split} images "
        f"({wrong:,} mistakes)."
    )
    settings = "".join(
        f"<tr><th>{flag(name)}</th><td>{value}</td></tr>"
        for name, value in asdict(run.settings).items()
    )
    title = html.escape(f"{TITLE}{Path(options.checkpoint).resolve().name}")
    content = PAGE.format(
        title=title,
        summary=html.escape(summary),
        classes=class_rows(run.class_names, split, lengths),
        sections=body,
        settings=settings,
    )
    page.write_text(content, encoding="utf-8")
    print(f"Wrote {page}")
