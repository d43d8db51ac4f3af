"""The explorer's command and its server, without a browser."""

import io
import json
import re
import urllib.request

import numpy as np
import pytest
from children import child
from helpers import ROOT, SCRIPT
from narrow import explore
from PIL import Image

from capsnet_tools.explorer.model import Explored
from capsnet_tools.explorer.server import create_app


@pytest.fixture(scope="module")
def client(tiny_run):
    return create_app(Explored(tiny_run)).test_client()


def run_forward(client, body=bytes(4 * 18 * 18), stage="forward", **asked):
    asked = {"version": client.get("/api/version").json["version"], "name": "y_proba"} | asked
    return client.post(f"/api/stages/{stage}", data=body, query_string=asked)


def test_the_command_serves_the_page_with_its_first_picture(tiny_run):
    with child(explore, ROOT / "docs" / "images" / "digit.jpg", "--checkpoint", tiny_run) as server:
        address = server.wait_until(
            lambda: re.search(r"http://127\.0\.0\.1:\d+/", server.printed())
        )
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{address[0]}network.json") as response:
            assert len(json.load(response)["picture"]) == 18 * 18 * 4 // 3


def test_each_tensor_shows_the_line_that_makes_it(client):
    lines = SCRIPT.read_text("utf-8").splitlines()
    found = {each["name"]: each["source"] for each in client.get("/network.json").json["tensors"]}
    for source in found.values():
        assert lines[source["line"] - 1].strip() == source["text"].splitlines()[0]
    for name, words in [
        ("W_tiled", "tf.tile(W,"),
        ("routing_weights_round_2", "tf.nn.softmax(raw_weights, axis=2"),
        ("raw_weights_round_2", "tf.add(raw_weights, agreement"),
        ("caps2_output_round_1_tiled", "tf.tile(v,"),
        ("hidden2", "dense(hidden1"),
        ("loss", "tf.add(margin"),
    ]:
        assert words in found[name]["text"]


def test_other_sites_and_paths_are_refused(client):
    assert client.get("/network.json", headers={"Host": "example.com"}).status_code == 400
    assert client.get("/network.json", headers={"Origin": "http://example.com"}).status_code == 403
    assert client.get("/../server.py").status_code == 404
    assert client.get("/network.json", headers={"Origin": "http://localhost"}).status_code == 200


def test_a_bad_request_gets_a_message_and_the_server_goes_on(client):
    assert "The file is none of" in client.post("/api/picture", data=b"text").json["error"]
    assert "20 MB" in client.post("/api/picture", data=bytes(21 * 10**6)).json["error"]
    page, tiff = Image.new("L", (30, 30)), io.BytesIO()
    page.save(tiff, "TIFF", save_all=True, append_images=[page])
    error = client.post("/api/picture", data=tiff.getvalue()).json["error"]
    assert error == "The file has 2 pages; save one of them as a picture of its own"
    assert run_forward(client, b"short").status_code == 400
    assert run_forward(client, stage="other").status_code == 404
    assert run_forward(client, name="other").status_code == 404
    assert run_forward(client, version="older").status_code == 409
    assert np.frombuffer(run_forward(client).data, "<f4").shape == (3,)


def test_a_fault_of_the_servers_own_is_logged(client, monkeypatch, caplog):
    monkeypatch.setattr(Explored, "run", lambda *_: 1 / 0)
    response = run_forward(client)
    assert response.status_code == 500 and "its terminal says why" in response.json["error"]
    assert "ZeroDivisionError" in caplog.text
