"""The reproduce command and the two tasks, end to end on a few tiny digits."""

import json

import numpy as np
import pytest
import reference
from helpers import AWKWARD_NAMES, outcome, run_file, saved_arrays
from matplotlib.figure import Figure

import capsnet
from capsnet_support.messages import Interrupted
from capsnet_support.settings import ROUTING_NAMES
from capsnet_support.training.monitor import Monitor
from capsnet_tools.bench import compare
from capsnet_tools.compare import affine, overlap
from capsnet_tools.compare.comparison import Comparison
from capsnet_tools.compare.contenders import Contender
from capsnet_tools.compare.results import Results

FIRST_RUN, BASELINE_RUN = "deep/dynamic/seed-42", "deep/baseline/seed-42"
RESULTS = Results({}, {"comparison": Figure()}, ["A verdict."])


def tables_in(folder):
    return list(json.loads((folder / "results.json").read_text())["tables"].values())


@pytest.mark.slow
def test_overlap_scores_its_checkpoint_and_resumes_exactly(
    tool, tiny_arrays, tmp_path, monkeypatch, untimed
):
    np.savez(tiny := tmp_path / "data.npz", **tiny_arrays, class_names=AWKWARD_NAMES)
    flags = ["reproduce", "overlap", "--data", tiny, "--preset=deep", "--steps=2", "--output"]
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    printed = tool(*flags, whole).ok().out
    assert printed.startswith("2 networks with 1 run each, whose steps take about ")
    assert (whole / "results.md").read_text().split("\n!")[0] in printed
    assert (whole / "drawn-apart.png").read_bytes().startswith(b"\x89PNG")

    data = overlap.Overlap().arranged(capsnet.load_data(tiny))
    with capsnet.restore(whole / FIRST_RUN) as network:  # with no parts
        found = {}
        for part in ("validation", "test"):
            pairs = overlap.fixed_pairs(getattr(data, part))
            unnamed = network.predict(pairs.images).lengths.argmin(axis=1)  # of three classes
            found[part] = pairs.labels != unnamed[:, None]
    _, (summary, _), _, (measures,), (capsules, baseline, *_, paper) = tables_in(whole)
    assert summary["Test error, %"] == pytest.approx(capsules["Pair error, %"])
    assert measures["Error, %"] == pytest.approx(capsules["Pair error, %"])
    assert "not for other seeds" in printed
    assert capsules["Pair error, %"] == pytest.approx(100 - 100 * found["test"].all(axis=1).mean())
    assert capsules["Digit error, %"] == pytest.approx(100 - 100 * found["test"].mean())
    assert (capsules["Steps"], baseline["Steps"], paper["Pair error, %"]) == (2, 2, 5.2)
    best = min(run_file(whole / FIRST_RUN)["history"], key=lambda row: row["val_loss"])
    assert best["val_accuracy"] == pytest.approx(found["validation"].all(axis=1).mean())

    def stop_at_step_one(log):
        if log.run.step == 1:
            raise Interrupted(2)

    with monkeypatch.context() as patch:
        patch.setattr(Monitor, "stop_if_asked", stop_at_step_one)
        assert tool(*flags, broken).status == 130
    tool(*flags, broken, "--seed=1").refused("another --seed")
    assert "Resuming at step 1" in tool(*flags, broken).ok().out
    for name in (FIRST_RUN, BASELINE_RUN):
        assert outcome(broken / name) == outcome(whole / name)

    stored = {"stored": whole / FIRST_RUN, "one round": "one-round"}
    asked = {"task": "overlap", "steps": 1, "output": tmp_path / "beside"}
    with pytest.raises(capsnet.CapsNetError, match="needs --seeds 1"):
        compare(stored, tiny, **asked)
    first, _ = compare(stored, tiny, seeds=1, **asked)
    assert first["Test error, %"] == summary["Test error, %"]
    assert outcome(broken / FIRST_RUN) == outcome(whole / FIRST_RUN)  # it was only scored


@pytest.mark.slow
@pytest.mark.usefixtures("full_depth")
def test_affine_turns_minutes_into_steps_once(tool, tiny, tmp_path, monkeypatch):
    flags = ["reproduce", "affine", "--data", tiny, "--preset=deep", "--minutes=1"]
    monkeypatch.setattr(Contender, "seconds_per_step", lambda *_: 30.0)
    tool(*flags, "--output", tmp_path).ok()
    *_, final, stopped, by_angle, by_scale = tables_in(tmp_path)
    assert [row["Steps"] for row in final[:2]] == [2, 2]
    assert [row["Network"] for row in by_angle] == ["dynamic", "baseline"]
    assert list(by_scale[0])[1:] == ["0.8 to 0.9", "0.9 to 1", "1 to 1.1", "1.1 to 1.25"]

    warped, _ = affine.transformed(affine.Affine().arranged(capsnet.load_data(tiny)).test)
    early = tmp_path / FIRST_RUN / f"epoch-{stopped[0]['Steps']}"
    for row, folder in ((final[0], tmp_path / FIRST_RUN), (stopped[0], early)):
        settings = capsnet.Settings(**run_file(folder)["settings"])
        result = reference.forward(saved_arrays(folder, "best"), warped.images, [0] * 9, settings)
        right = result["y_proba"].argmax(axis=1) == warped.labels
        assert row["Transformed, %"] == pytest.approx(100 * right.mean())

    monkeypatch.setattr(Contender, "seconds_per_step", lambda *_: 10.0)
    asked = []
    monkeypatch.setattr(Comparison, "results", lambda self: asked.append(self) or RESULTS)
    plan = json.loads((tmp_path / "plan.json").read_text())
    tool(*flags, "--output", tmp_path, "--bfloat16").refused("another --bfloat16")
    tool(*flags, "--output", tmp_path).ok()
    assert asked[0].plan["steps"] == {"dynamic": 2, "baseline": 2}
    plan["request"]["protocol"] = 2
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    tool(*flags, "--output", tmp_path).refused("another protocol")


def test_slow_first_steps_do_not_set_a_long_runs_length(tiny, tmp_path, monkeypatch):
    data, contender = capsnet.load_data(tiny), Contender("", tmp_path, capsnet.ARTICLE)
    seconds = iter([2.0] * 3 + [0.5] * 100)
    monkeypatch.setattr("timeit.timeit", lambda *_, **__: next(seconds))
    assert contender.seconds_per_step(data, timing_seconds=10) == 0.5


def test_bfloat16_reaches_the_deep_stem_and_its_control_alone(tool, tiny, tmp_path, monkeypatch):
    asked = []
    monkeypatch.setattr(Contender, "seconds_per_step", lambda *_: 1.0)
    monkeypatch.setattr(Comparison, "results", lambda self: asked.append(self) or RESULTS)
    flags = ["--data", tiny, "--bfloat16", "--output", tmp_path]
    tool("reproduce", "routing", *flags, "--preset=paper").refused("--bfloat16", "deep stem")
    tool("reproduce", "overlap", *flags).ok()
    in_16_bits = [network.settings.bfloat16 for each in asked for network in each.networks]
    assert in_16_bits == [True, True, False, False]
    assert "paper: A verdict." in (tmp_path / "results.md").read_text()


@pytest.mark.slow
def test_routing_is_a_comparison_of_eight_networks_over_three_seeds(
    tool, tiny, tmp_path, monkeypatch
):
    asked = []
    monkeypatch.setattr(Comparison, "results", lambda self: asked.append(self) or RESULTS)
    tool("reproduce", "routing", "--data", tiny, "--output", tmp_path / "whole").ok()
    tool("reproduce", "routing", "--data", tiny, "--output", tmp_path / "short", "--steps=4").ok()
    whole, short = asked
    assert [(each.settings.routing, each.settings.routing_rounds) for each in whole.entrants] == [
        *((name, 2) for name in ROUTING_NAMES),
        ("dynamic", 1),
        ("dynamic", 2),
    ]
    assert (len(whole.seeds), whole.entrants[-1].parts.names()["routing"]) == (3, "dense_head")
    assert {whole.steps(each) for each in whole.entrants} == {6}  # two passes of 8, 8 and 2 images
    assert {short.steps(each) for each in short.entrants} == {4}
    assert "A verdict." in (tmp_path / "whole" / "results.md").read_text()


def test_what_cannot_be_run_is_refused_and_leaves_nothing(tool, tiny, tiny_arrays, tmp_path):
    def refused(experiment, arrays, *words):
        np.savez(tmp_path / "data.npz", **arrays)
        flags = ["--data", tmp_path / "data.npz", "--output", tmp_path / "out"]
        tool("reproduce", experiment, *flags).refused(*words)

    x, y, x_test, y_test = tiny_arrays.values()
    refused("affine", tiny_arrays | {"x_train": 255 - x}, "black background")
    refused("overlap", tiny_arrays | {"y_test": y_test % 2}, "three classes", "test")
    refused("routing", {"x_test": x_test, "y_test": y_test}, "no images to train on")
    refused("routing", {"x_train": x, "y_train": y}, "needs test images")
    flags = ["reproduce", "affine", "--data", tiny, "--output", tmp_path]
    tool(*flags[:-1], tmp_path / "out", "--minutes=inf").refused("--minutes")
    tool(*flags).refused("holds other files")
    assert [path.name for path in tmp_path.iterdir()] == ["data.npz"]
    (tmp_path / "plan.json").write_text('["the user\'s own"]')
    tool(*flags).refused("not an experiment's plan")
