"""Ask the explorer's server for all that its page can show."""

import pytest

from capsnet_support.model.parts_file import load_parts
from capsnet_tools.explorer.model import Explored
from capsnet_tools.explorer.server import create_app
from capsnet_tools.explorer.views import VIEWS

ASKED = {"input": {}, "round": 3, "nudges": [0.1] * 16, "predictions": [0.5] * 24}


def assert_every_view_answers(checkpoint, parts=None):
    """Returns the network's description."""
    client = create_app(Explored(checkpoint, load_parts(parts))).test_client()
    network = client.get("/api/network").json
    is_the_articles = parts is None and network["routing"] == "dynamic"
    assert (network["views"] == list(VIEWS)) == is_the_articles

    dims = next(each["shape"][3] for each in network["tensors"] if each["name"] == "W")

    def answer(path, **asked):
        response = client.post(f"/api/{path}", json=ASKED | {"nudges": [0.1] * dims} | asked)
        assert response.status_code == 200, (asked, response.json)
        return response.json

    for view in set(network["views"]) - {"tensor"}:
        assert answer("view", view=view)["view"]
    for tensor in network["tensors"]:
        name, sizes = tensor["name"], [size or 1 for size in tensor["shape"]]
        assert tensor["source"] or (tensor["family"] == "part" and not is_the_articles), name
        last = [size - 1 for size in sizes]
        shown = answer("view", view="tensor", tensor=name, shown=[], at=last)["view"]["values"]
        explained = answer("arithmetic", tensor=name, index=last)
        assert shown == [[pytest.approx(explained["value"], rel=1e-4)]] and explained["steps"]
    return network
