"""Each section of the report: its words, its figure and its table."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
from matplotlib.figure import Figure

from capsnet_support.arrays import Array
from capsnet_support.data.dataset import Split
from capsnet_support.data.labels import numbered_classes
from capsnet_support.model.backbone import frozen_features
from capsnet_support.model.sizes import drawn_shape
from capsnet_support.scoring.network import Network
from capsnet_tools import figures
from capsnet_tools.reporting.occlusion import occlusion_map
from capsnet_tools.routing_measures import MEANINGS, UNNAMED, as_text, measures_on
from capsnet_tools.routing_trace import (
    MOST_ROUNDS,
    can_trace,
    grid_of,
    shows_couplings,
    strongest_by_place,
    trace_image,
)

NUDGES = np.linspace(-0.25, 0.25, 11)
MOST_MISTAKES, MOST_LISTED = 24, 500  # in the figure, and in the table
MOST_CLASSES = 10  # side by side in one figure
BLACK_RECONSTRUCTIONS = (
    " They are black because this decoder, like the article's, ends in a softmax: the pixels of an"
    " image must sum to 1, where those of a digit sum to about 100. Train with --preset paper, or"
    " with --decoder-activation sigmoid --reconstruction-error sum, to see them drawn."
)
MAPPED = 3  # right answers, and as many wrong ones


@dataclass
class Section:
    name: str
    heading: str
    text: str
    figure: Figure | None
    table: list[list[str]] = field(default_factory=list)  # its first row is the headings


def confusion_counts(labels: Array, predicted: Array, classes: int) -> Array:
    """A row for each label, and a column for each prediction."""
    return np.bincount(labels * classes + predicted, minlength=classes**2).reshape(classes, classes)


def confident_mistakes(labels: Array, lengths: Array) -> Array:
    """The rows of all the wrong answers, by their capsules' lengths."""
    rows = np.argsort(-lengths.max(axis=1), kind="stable")
    wrong: Array = lengths.argmax(axis=1) != labels
    return np.asarray(rows[wrong[rows]])


def nudged_drawings(network: Network, image: Array) -> Array:
    """Decode the winning capsule with each dimension moved in turn: [nudges, 16, *image]."""
    dims, winner = network.tensors["caps2_output"].shape[3], network.fetch("y_pred", image)[0]
    masked = network.fetch("decoder_input", image)[0]
    inputs = masked + NUDGES[:, None, None] * np.eye(len(masked))[winner * dims :][:dims]
    feed = {network.tensors["decoder_input"]: inputs.reshape(-1, len(masked))}
    drawings = network.session.run(network.tensors["decoder_output"], feed)
    return np.reshape(drawings, (len(NUDGES), dims, *drawn_shape(network.tensors)))


def decoder_sections(
    network: Network, examples: Split, image: Array, name: str
) -> Iterator[Section]:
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
    dimensions = numbered_classes(network.tensors["caps2_output"].shape[3])
    figure = figures.grid(nudged_drawings(network, image), nudges, dimensions, 0.5)
    text = f"One image of the class {name}. Each column moves one of its capsule's dimensions."
    text += " The softmax blackens these too." * bool(black)
    yield Section("dimensions", "What the dimensions mean", text, figure)


def routing_section(network: Network, image: Array, names: list[str]) -> Section:
    if can_trace(network):
        trained = network.run.settings.routing_rounds
        rounds = trace_image(network, image, max(MOST_ROUNDS, trained))
        text = (
            "One image's routing, continued beyond the trained rounds. The maps show each place's "
            "strongest coupling to the winning class. A few couplings grow, and most hardly move."
        )
        figure = figures.routing(image, rounds, grid_of(network), names, trained)
        return Section("couplings", "Routing, round by round", text, figure)
    if not shows_couplings(network):
        text = "It is left out, since this network does not route as the article's does."
        return Section("couplings", "Routing", text, None)
    couplings, lengths = (each[0] for each in network.fetch(["couplings", "y_proba"], image))
    maps = {
        figures.short(names[label]): strongest_by_place(couplings[:, label], grid_of(network))
        for label in np.argsort(-lengths.ravel())[:4]
    }
    text = "One image's last couplings: each place's strongest, to the classes that score highest."
    return Section("couplings", "Routing", text, figures.heatmaps(maps, columns=4))


def measures_section(network: Network, split: Split) -> Section:
    heading, classes = "What the routing does", len(network.run.class_names)
    if not (measures := measures_on(network, split, split.labels[:, None])):
        return Section("measures", heading, f"It cannot be measured, since {UNNAMED}.", None)
    text = (
        "Each primary capsule divides itself among the classes by its couplings. Equal couplings "
        f"have an entropy of {math.log(classes):.4f}, and a choice of one class has 0."
    )
    table = [["Measure", "Value", "Meaning"]]
    for name, value in measures.items():
        if value is not None:
            table.append([name, as_text(name, value), MEANINGS[name]])
    return Section("measures", heading, text, None, table)


def captions_of(split: Split, lengths: Array, rows: Array, class_names: list[str]) -> list[str]:
    """They are numbered as `file_table` numbers the same rows."""
    names = [figures.short(name) for name in figures.drawable_names(class_names)]
    return [
        f"{number}. {names[split.labels[row]]}\n"
        f"→ {names[lengths[row].argmax()]} ({lengths[row].max():.2f})"
        for number, row in enumerate(rows, 1)
    ]


def file_table(split: Split, lengths: Array, rows: Array, names: list[str]) -> list[list[str]]:
    assert split.files is not None
    table = [["Number", "File", "Label", "Answer", "Length"]]
    for number, row in enumerate(rows, 1):
        label, answer = names[split.labels[row]], names[lengths[row].argmax()]
        table.append([str(number), split.files[row], label, answer, f"{lengths[row].max():.2f}"])
    return table


def mistakes_section(split: Split, lengths: Array, class_names: list[str]) -> Section:
    heading, rows = "The most confident mistakes", confident_mistakes(split.labels, lengths)
    if not len(rows):
        return Section("mistakes", heading, "None.", None)
    shown = rows[:MOST_MISTAKES]
    captions = captions_of(split, lengths, shown, class_names)
    text = "The label, then the prediction and its capsule's length."
    if len(rows) > MOST_LISTED:
        text += f" The table ends at {MOST_LISTED}; eval --predictions writes every answer."
    table = file_table(split, lengths, rows[:MOST_LISTED], class_names)
    return Section("mistakes", heading, text, figures.gallery(split[shown].images, captions), table)


def occlusion_section(network: Network, split: Split, lengths: Array) -> Section:
    right = np.flatnonzero(lengths.argmax(axis=1) == split.labels)
    first_of_class = right[np.unique(split.labels[right], return_index=True)[1]]
    shown = [*dict.fromkeys([*first_of_class, *right[:MAPPED]])][:MAPPED]
    rows = np.array([*shown, *confident_mistakes(split.labels, lengths)[:MAPPED]], int)
    captions = captions_of(split, lengths, rows, network.run.class_names)
    maps = [occlusion_map(network, split.pixels[row]) for row in rows]
    text = (
        "Right answers, and then the most confident mistakes. One part of each image is covered at "
        "a time. Covering a red part shortens the answer's lead over the next class, and covering "
        "a blue part lengthens it. Each map has its own scale, whose end stands below it."
    )
    figure = figures.occlusion(split[rows].images, maps, captions)
    table = file_table(split, lengths, rows, network.run.class_names)
    return Section("occlusion", "Where the network looks", text, figure, table)


def sections(
    network: Network, fast_network: Network, split: Split, lengths: Array
) -> Iterator[Section]:
    """`network` has the tiles, and takes one image at a time."""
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

    yield mistakes_section(split, lengths, run.class_names)
    yield occlusion_section(fast_network, split, lengths)

    examples = split[np.unique(split.labels, return_index=True)[1][:MOST_CLASSES]]
    example = examples[len(examples) // 2 :][:1]
    image, name = example.images[0], run.class_names[example.labels[0]]
    if run.settings.reconstruction_weight:  # or the decoder has learned nothing
        yield from decoder_sections(network, examples, image, name)

    yield measures_section(fast_network, split)
    if not frozen_features(network.session.graph):  # a backbone's capsules have no places
        yield routing_section(network, image, names)
