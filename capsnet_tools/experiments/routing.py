"""What routing and reconstruction are worth: the paper's Table 1."""

import functools
from dataclasses import replace
from pathlib import Path

import numpy as np

import capsnet
from capsnet_support.arrays import Array
from capsnet_support.data.dataset import Dataset
from capsnet_support.settings import PRESETS
from capsnet_support.tf1 import tf
from capsnet_tools.experiments.contenders import Contender
from capsnet_tools.experiments.results import Results, Row, percent, sampling_error

DEFAULT_PRESETS, DEFAULT_MINUTES = ["paper"], 4.0
SEEDS = 2
SCORED_ROUNDS = range(1, 6)
VARIANTS = {  # rounds, and whether it reconstructs; the slowest comes first, to be timed
    "3 rounds, reconstruction": (3, True),
    "3 rounds": (3, False),
    "1 round, reconstruction": (1, True),
    "1 round": (1, False),
}
PUBLISHED = {
    "3 rounds, reconstruction": 0.25,
    "3 rounds": 0.35,
    "1 round, reconstruction": 0.29,
    "1 round": 0.34,
    "baseline": 0.39,  # its own, larger CNN
}


def arrange(data: Dataset) -> Dataset:
    return data


def contenders(presets: list[str], data: Dataset, seed: int, folder: Path) -> list[Contender]:
    networks = []
    for preset in presets:
        for each_seed in range(seed, seed + SEEDS):
            base = replace(PRESETS[preset], seed=each_seed, suit_data=False)
            for kind, (rounds, draws) in VARIANTS.items():
                weight = base.reconstruction_weight if draws else 0.0
                settings = replace(base, routing_rounds=rounds, reconstruction_weight=weight)
                name = f"{preset}-{rounds}{'-reconstruction' * draws}-{each_seed}"
                networks.append(Contender(preset, kind, folder / name, settings))
            networks.append(networks[-1].baseline(folder / f"{preset}-control-{each_seed}"))
    return networks


def are_wrong(contender: Contender, data: Dataset) -> Array:
    with contender.open() as network:
        _, lengths = network.score(data.test)
    return np.asarray(lengths.argmax(axis=1) != data.test.labels)


def route_for(fixed_rounds: int, caps1_output: tf.Tensor, W: tf.Variable, rounds: int) -> tf.Tensor:
    return capsnet.route_without_predictions(caps1_output, W, fixed_rounds)


def errors_by_rounds(contender: Contender, data: Dataset) -> Row:
    row: Row = {"Network": f"{contender.label}, seed {contender.settings.seed}"}
    for rounds in SCORED_ROUNDS:
        parts = replace(contender.parts, routing=functools.partial(route_for, rounds))
        row[str(rounds)] = percent(are_wrong(replace(contender, parts=parts), data))
    return row


def errors_by_seed(seeds: list[Contender], data: Dataset) -> Row:
    wrong = {f"Seed {contender.settings.seed}": are_wrong(contender, data) for contender in seeds}
    row: Row = {"Network": seeds[0].label}
    row |= {heading: percent(outcomes) for heading, outcomes in wrong.items()}
    # The seeds share their test images, so the mean's error comes from each image's mean.
    each_image = np.mean(list(wrong.values()), axis=0)
    row |= {"Mean": percent(each_image), "Sampling error": sampling_error(each_image)}
    return row | {"The paper, on MNIST": PUBLISHED[seeds[0].kind]} | seeds[0].effort()


def results(networks: list[Contender], data: Dataset) -> Results:
    from capsnet_tools import figures

    rows = [
        errors_by_seed([each for each in networks if each.label == label], data)
        for label in dict.fromkeys(contender.label for contender in networks)
    ]
    by_rounds = [errors_by_rounds(networks[0], data)]
    tables = {
        f"Error, %, on {len(data.test):,} test images": rows,
        "Error, %, of one trained network, by the rounds that it is scored with": by_rounds,
    }
    return Results(tables, {"by-rounds": figures.lines(by_rounds, "rounds", "error, %")})
