"""`explore --publish`. test_page.py tries the default network's site."""

import base64
import json
import re
import shutil

import numpy as np
import pytest
from explored import assert_page_agrees, opened, serving_files, settled, tensors_on
from helpers import OWN_PARTS, ROOT
from playwright.sync_api import expect

import capsnet
from capsnet_support.data.inputs import pixels_for
from capsnet_tools.explorer import publish

DIGIT = ROOT / "docs" / "images" / "digit.jpg"


@pytest.fixture(autouse=True)
def npm_is_offline(monkeypatch):
    monkeypatch.setenv("npm_config_offline", "true")


@pytest.fixture
def no_runtime(monkeypatch):
    def write_runtime(folder):
        folder.mkdir()
        (folder / "ort.wasm").touch()

    monkeypatch.setattr(publish, "find_npm", lambda: "npm")
    monkeypatch.setattr(publish, "write_runtime", write_runtime)


def test_what_cannot_work_is_refused_and_writes_nothing(tool, tiny_run, tmp_path, monkeypatch):
    command = ["explore", "--checkpoint", tiny_run, "--publish"]
    tool(*command, tmp_path).refused("exists")
    tool(*command, tmp_path / "site", "--port=8000").refused("--port would do nothing")
    tool("explore", "--own-examples").refused("needs --publish")
    monkeypatch.setenv("PATH", str(tmp_path))
    tool(*command, tmp_path / "site").refused("npm, which is missing")
    failing = shutil.which("false", path="/usr/bin:/bin")
    monkeypatch.setattr(publish, "find_npm", lambda: failing)
    tool(*command, tmp_path / "site").refused("npm could not get")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("tf.random_uniform(tf.shape(s)) * s", "otherwise than the script"),
        ("tf.math.expm1(s)", "ONNX cannot run this network"),
    ],
)
def test_a_network_that_onnx_would_get_wrong_is_refused(
    body, words, tool, tiny, tmp_path, no_runtime
):
    parts, run = tmp_path / "parts.py", tmp_path / "run"
    parts.write_text(f"from capsnet import tf\ndef squash(s, axis):\n    return {body}\n")
    capsnet.fit(tiny, "tuned", checkpoint=run, max_steps=0, parts=parts, routing="max-min")
    site = tmp_path / "out" / "site"
    tool("explore", "--checkpoint", run, "--parts", parts, "--publish", site).refused(words)
    flags = ["--checkpoint", run, "--parts", parts, "--output", site.with_name("model.onnx")]
    tool("export", "--format=onnx", *flags).refused(words)
    assert list(site.parent.iterdir()) == []


@pytest.mark.slow
def test_own_pictures_and_paths_stay_out_unless_asked(tool, parts_run, tiny, tmp_path, no_runtime):
    command = ["explore", "--checkpoint", parts_run, "--parts", OWN_PARTS, "--publish"]
    tool(*command, tmp_path / "plain").ok()
    assert json.loads((tmp_path / "plain" / "network.json").read_text())["examples"] == []
    for path in filter(lambda path: path.is_file(), (tmp_path / "plain").rglob("*")):
        assert str(tiny.parent.parent).encode() not in path.read_bytes()
        assert str(ROOT).encode() not in path.read_bytes()

    tool(*command, tmp_path / "asked", "--own-examples").ok()
    examples = json.loads((tmp_path / "asked" / "network.json").read_text())["examples"]
    validation = capsnet.load_data(tiny).validation.pixels
    assert set(map(base64.urlsafe_b64decode, examples)) == {each.tobytes() for each in validation}


@pytest.mark.published
@pytest.mark.parametrize("name", ["named_run", "wide_run", "parts_run"])
def test_other_networks_are_published_whole(name, request, browser, tool, tmp_path):
    run, site = request.getfixturevalue(name), tmp_path / "site"
    parts = OWN_PARTS if name == "parts_run" else None
    flags = ["--parts", parts] if parts else []
    tool("explore", "--checkpoint", run, *flags, "--own-examples", "--publish", site).ok()
    assert "MIT License" in (site / "runtime" / "LICENSE").read_text()
    with (
        serving_files(site) as address,
        opened(browser, address) as page,
        capsnet.restore(run, fast=False, parts=parts) as network,
    ):
        assert bool(assert_page_agrees(page, network)) == bool(parts)
        page.locator("input[type=file]").set_input_files(DIGIT)
        page.wait_for_url("**picture=*")
        [image] = tensors_on(settled(page), "X")
        assert np.abs(255 * image[0] - pixels_for(DIGIT, network.run)).mean() < 3


@pytest.mark.published
def test_loading_shows_its_progress_and_names_a_damaged_file(browser, tool, tiny_run, tmp_path):
    site = tmp_path / "site"
    tool("explore", "--checkpoint", tiny_run, "--publish", site).ok()
    (site / "model" / "weights-000.bin").write_bytes(b"as from a host that limits a file's size")
    with serving_files(site) as address, browser.new_page() as page:
        page.goto(address)
        expect(page.get_by_role("alert")).to_contain_text(re.compile("000.bin is not the.*reload"))
        expect(page.locator("#loaded")).to_have_text(re.compile(r"15 of 1\d MB"))
        assert 0.5 < page.locator("progress").evaluate("bar => bar.value") < 1


@pytest.mark.slow
def test_a_run_is_published_after_an_edit_to_the_loss(edit, tool, tiny_run, tmp_path, no_runtime):
    edit({"lambda_ = 0.5": "lambda_ = 0.25"})
    result = tool("explore", "--checkpoint", tiny_run, "--publish", tmp_path / "site").ok()
    assert "the script's edited one" in result.err
    assert json.loads((tmp_path / "site" / "network.json").read_text())["margins"][2] == 0.25
