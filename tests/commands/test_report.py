import base64
import json
import re
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
import reference
from helpers import run_file, saved_arrays

import capsnet
from capsnet_tools.reporting import sections
from capsnet_tools.reporting.occlusion import occlusion_map
from capsnet_tools.reporting.sections import confusion_counts
from capsnet_tools.routing_trace import trace_image


def test_the_page_stands_alone_and_keeps_names_as_text(tool, cli, named_run, tmp_path):
    tool("report", "--checkpoint", named_run, "--output", tmp_path).ok()
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    embedded = {base64.b64decode(each.removeprefix("data:image/png;base64,")) for each in sources}
    assert len(embedded) == 7
    assert embedded == {path.read_bytes() for path in tmp_path.glob("*.png")}
    assert "<b>" not in page and "&lt;b&gt;$x^$ &amp; co" in page
    assert "ends in a softmax" in page
    accuracy = cli("eval", "--checkpoint", named_run, "--json").json()["accuracy"]
    assert f"{accuracy:.2%} right on the 9 test images" in page
    assert f'Error, %</td><td dir="auto">{100 - 100 * accuracy:.2f}<' in page
    assert "Answers changed, %" in page


def test_confusion_and_mistakes_on_a_case_worked_out_by_hand():
    labels, lengths = np.array([0, 0, 1, 0]), np.array([[0.9, 0], [0, 0.5], [0.8, 0], [0, 0.6]])
    assert confusion_counts(labels, lengths.argmax(1), 2).tolist() == [[1, 2], [1, 0]]
    assert sections.confident_mistakes(labels, lengths).tolist() == [2, 3, 1]


def test_nudges_and_couplings(digit_run, digits):
    image, weights = digits["x_test"][300], saved_arrays(digit_run, "best")
    with capsnet.restore(digit_run) as network:
        drawings = sections.nudged_drawings(network, image)
        rounds = trace_image(network, image)
        predictions = network.fetch("caps1_output", image)[0]
        layer = network.fetch("decoder_input", image)[0]
    layer[3 * 16 + 5] += 0.25  # the image is a 3
    for name in ("hidden1", "hidden2", "decoder_output"):
        before_activation = layer @ weights[f"{name}/kernel"] + weights[f"{name}/bias"]
        layer = before_activation.clip(0)
    np.testing.assert_allclose(
        drawings[-1, 5].ravel(), 1 / (1 + np.exp(-before_activation)), atol=1e-5
    )
    for count in (1, 2, 7):
        expected = reference.route(predictions, weights["W"], count)
        np.testing.assert_allclose(rounds[count - 1].capsules, expected, atol=1e-4)


def test_the_occlusion_map_finds_the_one_patch_that_a_network_reads():
    def score(split):
        patch = split.images[:, 20:24, 8:12].mean(axis=(1, 2, 3))
        return {}, np.c_[np.full(len(split), 0.1), patch]

    image = np.zeros((28, 42, 1), "uint8")
    image[20:24, 8:12] = image[2:6, 30:34] = 255
    drops = occlusion_map(SimpleNamespace(score=score), image)
    assert drops[21, 9] == drops.max() == 1 and not drops[:16].any() and not drops[:, 18:].any()


@pytest.mark.slow
def test_no_name_steers_the_terminal_or_reverses_the_page(tool, cli, named_run, tmp_path):
    folder, names = tmp_path / "run\x1b[31m", ["a\u202egnp.exe", "b\u2066", "می\u200cرود"]
    shutil.copytree(named_run, folder)
    arrays = dict(np.load(folder / "data.npz")) | {"class_names": names}
    np.savez(folder / "data.npz", **arrays)
    record = run_file(folder) | {"class_names": names, "data": str(folder / "data.npz")}
    (folder / "run.json").write_text(json.dumps(record))
    run = ["--checkpoint", folder]
    results = [
        cli("train", *run).ok(),
        cli("eval", *run, "--predictions", folder / "answers.csv").ok(),
        cli("eval", f"--{folder}"),
        tool("report", *run, "--output", folder).ok(),
        tool("recover", *run).ok(),
        tool("export", *run, "--format=weights", "--output", folder / "shared").ok(),
    ]
    texts = [each.out + each.err for each in results]
    for text in texts + [(folder / n).read_text("utf-8") for n in ("report.html", "answers.csv")]:
        assert not {"\x1b", "\u202e", "\u2066"} & {*text}
    assert names[2] in texts[1]  # whose joiner is a part of the word
