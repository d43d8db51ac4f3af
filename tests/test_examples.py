"""The docs' commands that train must learn. Most run here on three digits, for a few steps.

Those of change.md, photos.md and the reader, and the examples in Python, have tests beside
their other ones.
"""

import re
import shlex
from dataclasses import replace
from pathlib import Path

import pytest
from helpers import PAGES, ROOT, code_blocks, run_file

from capsnet_tools.commands.reproduce import EXPERIMENTS

pytestmark = pytest.mark.slow
CHANGES = {
    r" --(data|checkpoint|output|epochs|steps|minutes|max-steps|seeds?) \S+": "",
    r" FLAGS": "",
    r"PRESET": "tuned",
    r" --cluster": "",  # test_cluster.py holds a cluster's run to one device's
    r" --bfloat16": "",  # test_deep_stem.py has it learn
    r"(reproduce \w+) --preset deep": r"\1",  # which is among the default presets
    r"pretrained-overlap": "dynamic",  # that run can be compared only on all of MNIST
}


def recipes(command):
    """The lines with that command, without what says only how long it runs, and on what."""
    text = "".join(block for page in PAGES for block in code_blocks(page, "sh"))
    for old, new in CHANGES.items():
        text = re.sub(old, new, text)
    lines = re.findall(rf"^python (?:capsnet.py|-m capsnet_tools) ({command}\b.*)", text, re.M)
    assert lines
    return sorted({line for line in lines if "--folds" not in line})


@pytest.fixture
def in_a_clone(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("data").symlink_to(ROOT / "data")
    Path("checkpoints").mkdir()
    for name in ("pretrained", "pretrained-deep"):
        Path("checkpoints", name).symlink_to(ROOT / "checkpoints" / name)
    Path("sharpened.py").write_text(code_blocks("docs/routing.md", "python")[0])


def test_the_readmes_first_commands_score_as_it_says(cli, in_a_clone, full_size):
    train, score = map(shlex.split, code_blocks("README.md", "sh")[0].splitlines()[-2:])
    cli(*train[2:]).ok()
    assert cli(*score[2:], "--json").json()["accuracy"] > 0.95


@pytest.mark.parametrize("recipe", recipes("train"))
def test_a_recipe_learns(recipe, cli, three_digits, in_a_clone, request):
    if "--init-from" in recipe:
        request.getfixturevalue("full_size")
    flags = ["--data", three_digits, "--epochs=3", "--batch-size=20"]
    cli(*shlex.split(recipe), *flags).ok()
    assert cli("eval", "--json").json()["accuracy"] > 0.9


@pytest.mark.parametrize("recipe", recipes("(?:compare|reproduce)"))
def test_each_network_of_a_comparison_learns(
    recipe, tool, three_digits, in_a_clone, untimed, monkeypatch, request
):
    if recipe == "reproduce routing":  # max-min stays at chance on the tests' half of the stem
        request.getfixturevalue("full_depth")
    few = EXPERIMENTS["routing"].options | {"rates": (0.002,), "widen": False, "seeds": 1}
    monkeypatch.setitem(EXPERIMENTS, "routing", replace(EXPERIMENTS["routing"], options=few))
    flags, output = ["--steps=80" if "overlap" in recipe else "--steps=40"], Path("out")
    if recipe.startswith("compare"):
        flags += ["--seeds=1", "--epochs=1", "--batch-size=25"]
        # Those of one task share a folder, so that each network trains once.
        output = three_digits.with_name("pairs" if "overlap" in recipe else "digits")
    tool(*shlex.split(recipe), *flags, "--data", three_digits, "--output", output).ok()
    runs = [path.parent for path in output.rglob("seed-*/run.json")]
    accuracies = {run: run_file(run)["history"][-1]["val_accuracy"] for run in runs}
    assert len(runs) > 1 and min(accuracies.values()) > 0.5, accuracies  # a guess gets a third
