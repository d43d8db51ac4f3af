import base64
import re

import numpy as np
import reference
from helpers import saved_arrays

import capsnet
from capsnet_support.scoring.metrics import confusion_counts
from capsnet_tools.commands import report
from capsnet_tools.routing_trace import trace_image


def test_the_page_stands_alone_and_keeps_names_as_text(tool, cli, named_run, tmp_path):
    tool("report", "--checkpoint", named_run, "--output", tmp_path).ok()
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    sources = re.findall(r'(?:src|href)="([^"]*)"', page)
    embedded = {base64.b64decode(each.removeprefix("data:image/png;base64,")) for each in sources}
    assert len(embedded) == 6
    assert embedded == {path.read_bytes() for path in tmp_path.glob("*.png")}
    assert "<b>" not in page and "&lt;b&gt;$x^$ &amp; co" in page
    assert "ends in a softmax" in page
    accuracy = cli("eval", "--checkpoint", named_run, "--json").json()["accuracy"]
    assert f"{accuracy:.2%} right on the 9 test images" in page


def test_confusion_and_mistakes_on_a_case_worked_out_by_hand():
    labels, lengths = np.array([0, 0, 1, 0]), np.array([[0.9, 0], [0, 0.5], [0.8, 0], [0, 0.6]])
    assert confusion_counts(labels, lengths.argmax(1), 2).tolist() == [[1, 2], [1, 0]]
    assert report.confident_mistakes(labels, lengths).tolist() == [2, 3, 1]


def test_nudges_and_couplings(digit_run, digits):
    image, weights = digits["x_test"][300], saved_arrays(digit_run, "best")
    with capsnet.restore(digit_run) as network:
        drawings = report.nudged_drawings(network, image)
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
