"""--parts, in every command."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from helpers import OWN_PARTS, TINY_FLAGS, outcome, run_file
from PIL import Image
from runtimes import RUNTIMES

import capsnet

ROUTING = "def routing(u, W, rounds):\n    return {}\n"


@pytest.fixture
def own(parts_run):
    return ["--checkpoint", parts_run, "--parts", OWN_PARTS]


@pytest.fixture(scope="module")
def activations(parts_run, tiny_arrays):
    with capsnet.restore(parts_run, parts=OWN_PARTS) as network:
        return 1 / (1 + np.exp(-network.fetch("scores", tiny_arrays["x_test"])))


def test_eval_predict_and_shapes_use_the_files_functions(
    own, activations, cli, tool, tiny_arrays, tmp_path
):
    scored = cli("eval", *own, "--json")
    assert scored.err == "" and 100 < scored.json()["loss"] < 102
    assert scored.json()["accuracy"] == np.mean(activations.argmax(1) == tiny_arrays["y_test"])
    Image.fromarray(tiny_arrays["x_test"][4]).save(tmp_path / "one.png")
    (row,) = tool("predict", tmp_path / "one.png", *own, "--json", "--preparation=resize").json()
    np.testing.assert_allclose(row["lengths"], activations[4], atol=1e-3)
    assert "hidden_capsules" in cli("shapes", "--parts", OWN_PARTS).ok().out


@pytest.mark.parametrize("form", RUNTIMES)
def test_an_export_needs_no_file_afterwards(form, own, activations, tool, tiny_arrays, tmp_path):
    tool("export", "--format", form, *own, "--output", tmp_path / "model").ok()
    images = (tiny_arrays["x_test"][..., None] / 255).astype("float32")
    found = RUNTIMES[form](tmp_path / "model", images)
    np.testing.assert_allclose(found["lengths"], activations, atol=1e-4)


def test_shared_weights_keep_the_parts_variables(own, cli, tool, tiny, tmp_path):
    tool("export", "--format=weights", *own, "--output", tmp_path / "w").ok()
    shared = cli("eval", "--checkpoint", tmp_path / "w", "--data", tiny, *own[2:], "--json")
    assert shared.json() == cli("eval", *own, "--json").json()


def test_the_report_shows_nothing_of_the_replaced_steps(own, tool, tmp_path):
    tool("report", *own, "--output", tmp_path).ok()
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "<td>mean_vote</td>" in page
    assert "round by round" not in page and "<td>dynamic</td>" not in page


@pytest.mark.slow
def test_a_run_resumes_exactly_from_the_file_as_an_editor_saves_it(parts_run, cli, tiny, tmp_path):
    saved = tmp_path / "mes pièces.py"
    saved.write_bytes(b"\xef\xbb\xbf" + OWN_PARTS.read_bytes().replace(b"\n", b"\r\n"))
    flags = ["--data", tiny, "--checkpoint", tmp_path / "run", "--preset=tuned", "--epochs=1"]
    flags.append("--batch-size=8")
    cli("train", *flags, "--parts", OWN_PARTS, "--max-steps=1").ok()
    cli("train", *flags).refused("--parts")
    cli("train", *flags, "--parts", saved).ok()
    assert outcome(tmp_path / "run") == outcome(parts_run)


def test_no_code_is_loaded_on_a_checkpoints_word(parts_run, cli, tool, tmp_path, monkeypatch):
    run = shutil.copytree(parts_run, tmp_path / "run")
    monkeypatch.chdir(run)
    for name in ("own_parts.py", "mean_vote.py", "parts.py"):
        Path(name).write_text("open('ran', 'w')")
    assert OWN_PARTS.name not in str(run_file(run))
    cli("eval", "--checkpoint", run).refused("--parts")
    for command in (["report"], ["explore"], ["export", "--format=onnx"]):
        tool(*command, "--checkpoint", run).refused("--parts")
    assert not Path("ran").exists()


def test_a_default_checkpoint_takes_another_routing_and_says_so(tiny_run, cli, tmp_path):
    (tmp_path / "mine.py").write_text(ROUTING.format("0 * W[:, 0, :, :, 0] * u[:, :1, :1]"))
    result = cli("eval", "--checkpoint", tiny_run, "--parts", tmp_path / "mine.py", "--json")
    assert result.json()["margin_loss"] == pytest.approx(0.9**2, abs=1e-3)  # every length is 0
    assert "not trained with this routing" in result.err


def test_a_changed_file_is_refused(parts_run, cli, tmp_path):
    changed = tmp_path / "changed.py"
    changed.write_text(OWN_PARTS.read_text().replace("poses[..., 0]", "poses[..., 1]"))
    cli("eval", "--checkpoint", parts_run, "--parts", changed).refused("the network has changed")


@pytest.mark.parametrize(
    ("code", "words"),
    [
        (None, "there is none"),
        ("def route(u, W, rounds): pass", "defines no function called"),
        ("loss = 0.5", "must be a function"),
        ("\ndef routing(:", "line 2"),
        ("\n\nimport no_such_module", "line 3: ModuleNotFoundError"),
        ("raise SystemExit(0)", "SystemExit"),
        ("def routing(u): pass", "TypeError"),
        (ROUTING.format("u @ W"), "line 2: ValueError"),
        (ROUTING.format("u"), "must return [B, 3, 16]"),
    ],
)
def test_a_faulty_file_gets_one_line_and_leaves_no_run(code, words, cli, tiny, tmp_path):
    if code:
        (tmp_path / "mine.py").write_text(code)
    flags = ["--data", tiny, "--checkpoint", tmp_path / "run", *TINY_FLAGS]
    cli("train", *flags, "--parts", tmp_path / "mine.py").refused(words)
    assert not (tmp_path / "run").exists()


def test_two_routings_are_refused(cli, tiny, tmp_path):
    flags = ["--data", tiny, "--checkpoint", tmp_path, "--routing=em", "--parts", OWN_PARTS]
    cli("train", *flags).refused("--routing", "give one")
