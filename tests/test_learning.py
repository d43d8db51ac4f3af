"""A network that does not learn is reported, and scores cannot flatter it."""

import json
import shlex

import numpy as np
import pytest
from helpers import some_digits

from capsnet_support.diagnosis import trouble
from capsnet_support.scores import score_text


@pytest.mark.parametrize(
    ("side", "each", "white", "cause"), [(32, 60, True, "saturated"), (17, 100, False, "flat")]
)
def test_the_warning_names_the_cause_and_its_command_works(
    side, each, white, cause, cli, digits, tmp_path
):
    arrays = {}
    for part, count in (("train", each), ("test", 30)):
        x, y = some_digits(digits, count, side, range(3), colour=white, part=part)
        arrays |= {f"x_{part}": 255 - x if white else x, f"y_{part}": y}
    np.savez(tmp_path / "data.npz", **arrays)
    flags = ["--data", tmp_path / "data.npz", "--checkpoint", tmp_path / "run", "--fast"]
    flags += ["--preset=paper", "--batch-size=50"] * white
    (warning,) = cli("train", *flags, "--max-steps=12").ok().err.splitlines()
    assert "not learning after 2 epochs" in warning and cause in warning
    assert "--learning-rate 0.0001" in warning and ("--w-stddev 0.1" in warning) != white
    _, *advised = shlex.split(warning.rsplit(": python ", 1)[1])
    assert cli(*advised, "--epochs=6").ok().err == ""
    assert cli("eval", "--checkpoint", advised[-1], "--json").json()["accuracy"] > 0.95


LABELS = np.repeat(range(4), [60, 60, 6, 3])
RIGHT = 0.1 + 0.8 * np.eye(4)[LABELS]


@pytest.mark.parametrize(
    ("lengths", "words"),
    [
        (0.9 + RIGHT / 100, "saturated"),
        (RIGHT / 1000, "flat"),
        (RIGHT[[0] * 129], "at chance, and every image gets the same class"),
        (np.roll(RIGHT, 1, axis=1), "do not follow the labels"),
    ],
)
def test_each_kind_of_trouble_is_told_apart(lengths, words):
    assert words in trouble(lengths, LABELS, "article")
    assert trouble(RIGHT, LABELS, "article") is None


@pytest.mark.parametrize("level", [0, 0.95])
def test_the_deep_stem_is_not_warned_of_its_lengths_while_it_learns(level):
    assert trouble(level + RIGHT / 1000, LABELS, "deep") is None
    assert bool(trouble(level + RIGHT / 1000, LABELS, "deep", is_last=True)) == bool(level)
    found = trouble(level + RIGHT[[0] * 129] / 1000, LABELS, "deep")
    assert "at chance" in found and ("saturated" if level else "flat") in found


def test_always_naming_the_largest_class_is_shown_up():
    lengths, names = np.tile([0.9, 0, 0, 0, 0], (129, 1)), ["ship", "b", "c", "d\x1b[2J", "e"]
    given = {"accuracy": 60 / 129, "loss": 1}, lengths, LABELS, names, "test"
    found = json.loads(score_text(*given, as_json=True))
    assert (found["balanced_accuracy"], found["majority_share"]) == (0.25, 60 / 129)
    assert found["recall"] == dict(zip(names, [1, 0, 0, 0, None], strict=True))
    text = score_text(*given, as_json=False)
    assert "Balanced accuracy: 25.00%" in text and "ship=100.0%" in text and "\x1b" not in text
