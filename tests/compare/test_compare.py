"""compare, its statistics, and the page that leads a researcher through it."""

import json
import re
import shlex
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import reference
from helpers import OWN_PARTS, ROOT, outcome, run_file, saved_arrays
from hypothesis import given
from hypothesis import strategies as st
from runtimes import run_onnx
from scipy import stats

import capsnet
from capsnet import tf
from capsnet_support.attaching.parts import load_parts
from capsnet_support.messages import Interrupted
from capsnet_support.training.monitor import Monitor
from capsnet_tools.bench import compare
from capsnet_tools.compare.contenders import Contender
from capsnet_tools.compare.differences import Difference
from capsnet_tools.compare.plan import planned_steps, write_plan
from capsnet_tools.compare.search import Search, results_of_searches

PAGE = (ROOT / "docs" / "routing.md").read_text("utf-8")
PYTHON_BLOCKS = re.findall(r"```python\n(.*?)```", PAGE, re.DOTALL)


@given(st.integers(0, 999), st.integers(2, 8), st.sampled_from([48, 2000]))
def test_the_interval_is_as_wide_as_the_seeds_and_the_images_each_ask(seed, seeds, images):
    ours, first = 100.0 * (np.random.RandomState(seed).rand(2, seeds, images) < 0.3)
    width = np.ptp(Difference.between(ours > 0, first > 0).interval)
    for axis in (0, 1):
        if np.ptp(differences := (ours - first).mean(axis)):
            paired = stats.ttest_1samp(differences, 0).confidence_interval()
            assert width >= min(np.ptp(paired), 100)  # an interval is cut at ±100 points


@pytest.mark.parametrize("images", [20, 48, 10_000])
@pytest.mark.parametrize("only_ours", range(9))
def test_a_few_images_decide_only_where_mcnemars_exact_test_does(images, only_ours):
    first = np.zeros((3, images), bool)
    ours = first | (np.arange(images) < only_ours)
    is_real = only_ours and stats.binomtest(0, only_ours).pvalue < 0.05
    assert Difference.between(ours, first).verdict == ("worse" if is_real else "within chance")


def test_networks_that_agree_on_48_images_may_differ_by_five_points():
    same = np.zeros((3, 48), bool)
    by_fold = np.split(same, 4, axis=1)
    for difference in (Difference.between(same, same), Difference.over_folds(by_fold, by_fold)):
        # A difference of 6% goes unseen on 48 images one time in twenty.
        assert difference.interval == pytest.approx([-6, 6], abs=0.3)


def test_the_interval_holds_the_true_difference_95_times_in_100():
    """Images differ in how hard each network finds them, and seeds in how well they train."""
    rng, held = np.random.RandomState(0), []
    for _ in range(400):
        hardness = rng.rand(2, 1, 300) < [[[0.15]], [[0.1]]]
        wrong = hardness ^ (rng.rand(2, 3, 300) < rng.uniform(0, 0.04, (2, 3, 1)))
        low, high = Difference.between(*wrong).interval
        held.append(low < 5 * 0.96 < high)
    assert np.mean(held) >= 0.95


def test_the_interval_over_folds_has_nadeau_and_bengios_width():
    first = [np.zeros((1, 10_000), bool)] * 5
    ours = [np.arange(10_000)[None] < 100 * errors for errors in (1, 2, 3, 4, 5)]
    # The variance of 2.5, times 1/5 + 1/4, and Student's 2.776 for four degrees of freedom.
    assert Difference.over_folds(ours, first).interval == pytest.approx([0.055, 5.945], abs=1e-3)


def test_equal_networks_are_seldom_told_apart_and_unequal_ones_are():
    rng = np.random.RandomState(0)

    def verdict(error):
        return Difference.between(rng.rand(3, 4000) < error, rng.rand(3, 4000) < 0.1).verdict

    assert np.mean([verdict(0.1) == "within chance" for _ in range(400)]) >= 0.95
    assert (verdict(0.02), verdict(0.2)) == ("better", "worse")


@pytest.mark.slow
def test_the_table_is_of_runs_on_the_same_batches_and_resumes(
    tiny, tiny_arrays, tmp_path, monkeypatch
):
    fed = []

    def after_step(monitor, *results, original=Monitor.after_step):
        original(monitor, *results)
        if len(fed) == 4:  # in the second network's first epoch
            raise Interrupted(2)

    def recorded(train, settings, step, original=capsnet.training_batch):
        images, labels = original(train, settings, step)
        fed.append((settings.seed, step, images.tobytes()))
        return images, labels

    monkeypatch.setattr("capsnet_support.training.monitor.training_batch", recorded)
    monkeypatch.setattr(Monitor, "after_step", after_step)
    asked = {"epochs": 1, "batch_size": 7, "shift": 1, "seed": 5, "seeds": 2, "output": tmp_path}
    asked["w_stddev"] = 10  # or the capsules are so short that their lengths tie in y_proba
    with pytest.raises(Interrupted):
        compare(["dynamic", "one-round"], tiny, "article", **asked)
    with pytest.raises(capsnet.CapsNetError, match="another --epochs"):
        compare(["dynamic", "one-round"], tiny, "article", **asked | {"epochs": 2})
    rows = compare(["dynamic", "one-round"], tiny, "article", **asked)
    assert (len(fed), len(set(fed))) == (12, 6)  # no step twice, and both networks fed alike

    images, labels = tiny_arrays["x_test"][..., None] / 255, tiny_arrays["y_test"]
    errors = np.zeros((2, 2))
    for (row, seed), _ in np.ndenumerate(errors):
        weights = saved_arrays(tmp_path / rows[row]["Network"] / f"seed-{5 + seed}", "best")
        result = reference.forward(
            weights, images, labels, capsnet.Settings(routing_rounds=2 - row)
        )
        errors[row, seed] = 100 * np.mean(result["y_proba"].argmax(1) != labels)
    assert np.ptp(errors, axis=1).all()  # so that there is a spread to get wrong
    for row, each in zip(rows, errors, strict=True):
        assert (row["Test error, %"], row["Spread"]) == pytest.approx(
            (each.mean(), stats.tstd(each))
        )
        assert row["Parameters"] == 82 * 32 + (81 * 32 + 1) * 32 + 4 * 3 * 16 * 8
    assert rows[1]["Difference"] == pytest.approx(errors[1].mean() - errors[0].mean())
    tables = json.loads((tmp_path / "results.json").read_text())["tables"]
    assert tables["2 seeds on 9 test images, against dynamic"] == rows
    one_round = tables["What the routings do"][1]
    assert one_round["Entropy"] == pytest.approx(np.log(3))
    assert one_round["Error if equal, %"] == pytest.approx(errors[1].mean())
    assert "Within chance of dynamic: one-round." in (tmp_path / "results.md").read_text()
    assert (tmp_path / "comparison.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_each_network_takes_the_rate_that_validates_best(tool, tiny, tmp_path, untimed):
    flags = ["--data", tiny, "--preset=tuned", "--epochs=1", "--seeds=2", "--output", tmp_path]
    printed = (
        tool("compare", "dynamic", "max-min", *flags, "--rates", "1e-9", "0.003", "1e30").ok().out
    )
    assert printed.count("| diverged |") == 2
    assert printed.index("## Validation error") < printed.index("## 2 seeds on 9 test images")
    for network in ("dynamic", "max-min"):
        trials = [run_file(tmp_path / network / f"rate-{rate}") for rate in (1e-9, 0.003)]
        best = max(trials, key=lambda run: (run["history"][0]["val_accuracy"], -run["best_loss"]))
        settings = run_file(tmp_path / network / "seed-43")["settings"]
        assert settings["learning_rate"] == best["settings"]["learning_rate"]
        assert settings["learning_rate"] * settings["muon_factor"] == pytest.approx(0.001 * 15)


@pytest.mark.parametrize(
    ("least", "widen", "tried", "is_at_an_end"),
    [
        (0.004, True, [0.001, 0.004, 0.016], False),
        (0.064, False, [0.001, 0.004, 0.016], True),
        (0.064, True, [0.001, 0.004, 0.016, 0.064, 0.256], False),
        (0.001, True, [0.001, 0.004, 0.016, 0.00025], False),
        (1e9, True, [0.001, 0.004, 0.016, 0.064, 0.256, 1.024, 4.096], True),
    ],
)
def test_a_search_widens_past_its_best_rate_or_says_that_it_is_at_an_end(
    least, widen, tried, is_at_an_end, monkeypatch
):
    def fit(trial, source):
        error = abs(np.log(trial.settings.learning_rate / least)) / 100
        return SimpleNamespace(history=[{"val_accuracy": 1 - error, "val_loss": 1}])

    monkeypatch.setattr(Contender, "fit", fit)
    search = Search("ours", None, {})
    chosen = search.run(Contender("ours", Path(), capsnet.ARTICLE), tried[:3], widen, 10, "")
    assert list(search.found) == tried
    assert chosen.settings.learning_rate == min(least, max(tried))
    assert bool(results_of_searches([search]).verdicts) == is_at_an_end


def test_networks_that_compute_the_same_are_refused(tiny, tmp_path):
    def written_out(u, W, rounds):
        return capsnet.route(capsnet.predict_capsules(u, W), rounds)

    for networks, shared in (
        (["dynamic", written_out], {}),
        (["one-round", "max-min"], {"routing_rounds": 1}),
    ):
        with pytest.raises(capsnet.CapsNetError, match="compute the same"):
            compare(networks, tiny, "tuned", output=tmp_path / "out", **shared)
    assert not (tmp_path / "out").exists()


def test_a_kill_while_the_plan_is_first_written_does_not_block_the_resume(tmp_path):
    kill = "import os, sys; sys.addaudithook(lambda event, _: event == 'os.rename' and os._exit(9))"
    write = "from capsnet_support.files import *; write_atomically(Path('plan.json'), b'{}')"
    assert subprocess.run([sys.executable, "-Bc", f"{kill}; {write}"], cwd=tmp_path).returncode == 9
    assert len(list(tmp_path.iterdir())) == 1
    assert planned_steps(tmp_path, {}) == {}
    write_plan(tmp_path, {})
    assert [path.name for path in tmp_path.iterdir()] == ["plan.json"]


def test_a_network_that_diverges_is_named(tiny, tmp_path, untimed):
    with pytest.raises(capsnet.CapsNetError, match="wild diverged"):
        compare(
            {"wild": {"learning_rate": 1e30}, "tame": "dynamic"}, tiny, "tuned", output=tmp_path
        )


def test_what_cannot_be_compared_is_refused_and_leaves_nothing(tool, tiny, tiny_arrays, tmp_path):
    broken = tmp_path / "broken.py"
    broken.write_text("def routing(u, W, rounds):\n    return u")
    np.savez(
        tmp_path / "no test.npz", x_train=tiny_arrays["x_train"], y_train=tiny_arrays["y_train"]
    )
    flags = ["--data", tiny, "--preset=deep", "--output", tmp_path / "out"]
    for arguments, words in (
        (["em"], "two networks"),
        (["em", "em"], "called em"),
        (["em", "dynamik"], "not a .py file, a run's folder or one of dynamic"),
        (["em", "missing.py"], "there is none"),
        ([broken, "em"], "must return"),
        (["--rates=0"], "--rates"),
        (["--seeds=0"], "--seeds"),
        (["--widen"], "two --rates"),
        (["--steps=5", "--epoch-steps=2"], "give one"),
        (["--task=overlap", "--folds=2"], "leave out --folds"),
        (["--task=affine", "--warp=1"], "sets --warp itself"),
        (["--task=overlap", "em", OWN_PARTS], "has its own loss"),
        (["em", "pretrained-overlap"], "other --data"),
        (["em", "linear"], "--stem pretrained"),
        (["--backbone=model.safetensors"], "--stem pretrained"),
    ):
        tool("compare", *arguments, *flags).refused(words)
    tool("compare", *flags, "--data", tmp_path / "no test.npz").refused("test images")
    tool("compare", *flags, "--output", tmp_path).refused("holds other files")
    for networks, shared, words in (
        ({"../up": "em", "b": "em"}, {}, "cannot name a folder"),
        ({"a": {"seed": 1}, "b": "em"}, {}, "seed of its own"),
        (["em", "dynamic"], {"parts": OWN_PARTS}, "parts is not a setting"),
        (["em", "dynamic"], {"routing": "em"}, "routing is not a setting"),
    ):
        with pytest.raises(capsnet.CapsNetError, match=words):
            compare(networks, tiny, "deep", output=tmp_path / "out", **shared)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_the_page_leads_from_a_function_to_a_table_a_report_and_onnx(
    cli, tool, tiny, tiny_arrays, tmp_path, monkeypatch, untimed
):
    monkeypatch.chdir(tmp_path)
    Path("sharpened.py").write_text(PYTHON_BLOCKS[0])
    commands = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.DOTALL))
    quick = f"{shlex.quote(str(tiny))} --preset tuned --w-stddev 1 --seeds 2"
    commands = commands.replace("--steps 1000", f"--steps 1 --data {quick} --seeds 1")
    for line in commands.replace("mnist-5k --preset deep", quick).splitlines():
        words = shlex.split(line)
        (cli(*words[2:]) if words[1] == "capsnet.py" else tool(*words[3:])).ok()
    table = Path("checkpoints/compare/results.md").read_text()
    assert re.findall(r"^\| (\w+) \|", table, re.M)[1:4] == ["dynamic", "baseline", "sharpened"]
    pairs = json.loads(Path("checkpoints/pairs/results.json").read_text())["tables"]
    assert pairs["Beside the paper"][1]["Network"] == "sharpened"
    assert None not in pairs["What the routings do"][1].values()
    assert 'alt="Routing"' in Path("report/report.html").read_text("utf-8")
    run = Path("checkpoints/compare/sharpened/seed-42")
    assert saved_arrays(run, "best")["sharpness"] != 1
    images = (tiny_arrays["x_test"][..., None] / 255).astype("float32")
    with capsnet.restore(run, parts="sharpened.py") as network:
        expected = network.predict(images).lengths
    np.testing.assert_allclose(run_onnx("capsnet.onnx", images)["lengths"], expected, atol=1e-4)

    before = outcome(run)
    Path("sharpened.py").write_text(PYTHON_BLOCKS[0].replace("sharpness * raw", "-sharpness * raw"))
    flags = ["--data", tiny, "--preset=tuned", "--w-stddev=1", "--epochs=1"]
    tool("compare", "sharpened.py", "dynamic", *flags).refused("the network has changed")
    assert outcome(run) == before


@pytest.mark.slow
def test_the_pages_python_compares_a_further_layer_and_larger_capsules(
    three_digits, tmp_path, monkeypatch, untimed
):
    monkeypatch.chdir(tmp_path)
    names = {}
    code = "".join(PYTHON_BLOCKS[1:3]).replace('"mnist-5k"', repr(str(three_digits)))
    exec(code.replace("epochs=1, seeds=2", "epochs=3, batch_size=20, seeds=1"), names)
    assert all(row["Test error, %"] < 10 for row in names["rows"])
    assert names["measures"]["Entropy"] == pytest.approx(np.log(3), abs=0.01)
    plain, deeper, wider = (row["Parameters"] for row in names["rows"])
    inputs = saved_arrays(Path("checkpoints/layers/dynamic/seed-42"), "best")["W"].shape[1]
    assert wider - plain == inputs * 3 * 16 * 8
    assert deeper - plain == inputs * 16 * 12 * 8 + 16 * 3 * 16 * 12 - inputs * 3 * 16 * 8


@pytest.mark.usefixtures("full_depth")
def test_the_pages_convolutional_layer_routes_each_window_with_the_same_matrices(digits, tmp_path):
    (tmp_path / "parts.py").write_text(PYTHON_BLOCKS[3])
    parts, images = load_parts(tmp_path / "parts.py"), digits["x_test"][:2, ..., None] / 255
    with tf.Graph().as_default(), tf.Session() as session:
        tensors = capsnet.build_graph(capsnet.PRESETS["deep"], fast=True, parts=parts)
        session.run(tf.global_variables_initializer())
        feed = {tensors["X"]: images, tensors["is_training"]: True}
        maps, found, W = session.run(
            ["stem6:0", tensors["caps1_output"], "conv_capsules/W:0"], feed
        )
        session.run(tensors["training_op"], feed | {tensors["y"]: [0, 0]})
        assert not np.allclose(session.run("conv_capsules/W:0"), W)
    grid = reference.squash(maps.reshape(2, 5, 5, 16, 8))
    for image, row, column in np.ndindex(2, 3, 3):
        window = grid[image, row : row + 3, column : column + 3].reshape(-1, 8)
        routed = found.reshape(2, 3, 3, 8, 12)[image, row, column]
        np.testing.assert_allclose(routed, reference.route(window, W, 2), atol=1e-4)


@pytest.mark.slow
@pytest.mark.usefixtures("full_depth")
def test_the_pages_convolutional_layer_learns(three_digits, tmp_path):
    (parts := tmp_path / "parts.py").write_text(PYTHON_BLOCKS[3])
    run = capsnet.fit(
        three_digits, "deep", checkpoint=tmp_path, parts=parts, epochs=2, batch_size=20
    )
    assert run.history[-1]["val_accuracy"] > 0.9
