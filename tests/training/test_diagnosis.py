"""A run that ends at chance says so, and a healthy one is left in peace."""

import numpy as np
import pytest
from helpers import TINY_FLAGS, some_digits

from capsnet_support.training.validation import why_at_chance


@pytest.mark.slow
def test_the_last_line_names_the_cause(cli, tiny, tmp_path):
    flags = ["--data", tiny, "--checkpoint", tmp_path, *TINY_FLAGS, "--fast"]
    for _ in range(2):  # the second finds the run finished
        printed = cli("train", *flags, "--learning-rate=0").ok().out
        assert printed.splitlines()[-1].startswith("Ended at chance by step 6, since ")
        assert "Finished" not in printed


@pytest.mark.slow
def test_a_saturated_run_is_called_so(cli, digits, tmp_path):
    arrays = {}
    for part, count in (("train", 60), ("test", 30)):
        x, y = some_digits(digits, count, 32, range(3), colour=True, part=part)
        arrays |= {f"x_{part}": 255 - x, f"y_{part}": y}
    np.savez(tmp_path / "data.npz", **arrays)
    flags = ["--data", tmp_path / "data.npz", "--checkpoint", tmp_path / "run", "--fast"]
    flags += ["--preset=paper", "--batch-size=50", "--epochs=2", "--w-stddev=10"]
    for _ in range(2):  # the second finds the run finished
        last_line = cli("train", *flags).ok().out.splitlines()[-1]
        assert "at chance" in last_line and "saturated" in last_line


LABELS = np.repeat(range(4), [60, 60, 6, 3])
RIGHT = 0.1 + 0.8 * np.eye(4)[LABELS]
ALWAYS_THE_FIRST = RIGHT[[0] * 129]


@pytest.mark.parametrize(
    ("lengths", "words"),
    [
        (0.9 + ALWAYS_THE_FIRST / 100, "saturated"),
        (ALWAYS_THE_FIRST / 1000, "alike"),
        (ALWAYS_THE_FIRST, "alike"),
        (np.roll(RIGHT, 1, axis=1), "look random"),
    ],
)
def test_chance_is_noticed(lengths, words):
    assert words in why_at_chance(lengths, LABELS)


@pytest.mark.parametrize("lengths", [RIGHT, RIGHT / 1000, 0.95 + RIGHT / 1000])
def test_a_network_that_ranks_the_classes_rightly_has_learned(lengths):
    assert why_at_chance(lengths, LABELS) == ""
