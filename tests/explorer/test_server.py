"""The explorer's server, without a browser."""

import numpy as np
import pytest
from explored import ASKED, assert_every_view_answers
from helpers import SCRIPT
from narrow import full_size

import capsnet
from capsnet_tools.explorer.model import Explored
from capsnet_tools.explorer.server import create_app


@pytest.fixture(scope="module")
def client():
    with full_size():
        return create_app(Explored("pretrained")).test_client()


def test_any_checkpoint_can_be_explored(named_run, wide_run, tmp_path):
    x = np.random.RandomState(0).randint(0, 256, (400, 17, 17))
    capsnet.fit(
        (x, np.arange(400) % 200), "tuned", checkpoint=tmp_path, max_steps=0, routing_rounds=1
    )
    for checkpoint in (named_run, wide_run, tmp_path):
        assert_every_view_answers(checkpoint)


def test_each_tensor_shows_the_line_that_makes_it(client):
    lines = SCRIPT.read_text("utf-8").splitlines()
    found = {each["name"]: each["source"] for each in client.get("/api/network").json["tensors"]}
    for source in found.values():
        assert lines[source["line"] - 1].strip() == source["text"].splitlines()[0]
    for name, words in [
        ("W_tiled", "tf.tile(W,"),
        ("routing_weights_round_2", "tf.nn.softmax(raw_weights, axis=2"),
        ("raw_weights_round_2", "tf.add(raw_weights, agreement"),
        ("caps2_output_round_1_tiled", "tf.tile(caps2_output"),
        ("hidden2", "dense(hidden1"),
        ("loss", "tf.add(margin"),
    ]:
        assert words in found[name]["text"]


@pytest.mark.parametrize(
    ("name", "index"),
    [
        ("caps2_predicted", [0, 700, 7, 3, 0]),
        ("weighted_sum_round_2", [0, 0, 7, 5, 0]),
        ("agreement", [0, 1008, 7, 0, 0]),
    ],
)
def test_the_arithmetic_comes_to_the_graphs_value(client, name, index):
    found = client.post("/api/arithmetic", json=ASKED | {"tensor": name, "index": index}).json
    total = float(found["steps"][-1].split("=")[-1].replace("−", "-"))
    assert total == pytest.approx(found["value"], rel=1e-3)


def test_the_wrong_axis_makes_each_classs_couplings_add_up_to_one(client):
    right, wrong = (
        client.post("/api/view", json=ASKED | {"view": "routing", "wrongAxis": switch}).json["view"]
        for switch in (False, True)
    )
    assert right["sums"][0] == pytest.approx(1) and wrong["sums"][1] == pytest.approx(1)
    assert max(wrong["lengths"][1]) < 0.01 < 0.9 < max(right["lengths"][1])


def test_other_sites_and_paths_are_refused(client):
    assert client.get("/api/network", headers={"Host": "example.com"}).status_code == 400
    assert client.get("/api/network", headers={"Origin": "http://example.com"}).status_code == 403
    assert client.get("/static/../server.py").status_code == 404
    assert client.get("/api/network", headers={"Origin": "http://localhost"}).status_code == 200


def test_a_bad_request_gets_a_message_and_the_server_goes_on(client):
    assert "The file is none of" in client.post("/api/picture", data=b"text").json["error"]
    assert "20 MB" in client.post("/api/picture", data=bytes(21 * 10**6)).json["error"]
    for asked in ({"view": "x"}, {"input": {"drawing": "AAAA"}}, {"input": {"scale": 0}}):
        assert client.post("/api/view", json=ASKED | {"view": "loss"} | asked).status_code == 400
    assert client.post("/api/view", json=ASKED | {"view": "loss"}).json["answer"] == 0


def test_it_follows_a_run_that_is_still_training(tiny, tmp_path):
    capsnet.fit(tiny, "tuned", checkpoint=tmp_path, max_steps=0, schedule="constant")
    client = create_app(Explored(tmp_path)).test_client()
    before = client.post("/api/view", json=ASKED | {"view": "loss"}).json["lengths"]
    capsnet.fit(checkpoint=tmp_path, max_steps=1)
    assert client.get("/api/weights").json == {"step": 1}
    assert client.post("/api/view", json=ASKED | {"view": "loss"}).json["lengths"] != before
