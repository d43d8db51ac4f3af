"""Ask the explorer's server for all that its page can show."""

import pytest

from capsnet_tools.explorer.model import Explored
from capsnet_tools.explorer.server import create_app
from capsnet_tools.explorer.views import VIEWS

ASKED = {"input": {}, "round": 3, "nudges": [0.1] * 16, "predictions": [0.5] * 24}


def assert_every_view_answers(checkpoint):
    client = create_app(Explored(checkpoint)).test_client()

    def answer(path, **asked):
        response = client.post(f"/api/{path}", json=ASKED | asked)
        assert response.status_code == 200, (asked, response.json)
        return response.json

    for view in VIEWS.keys() - {"tensor"}:
        assert answer("view", view=view)["view"]
    for tensor in client.get("/api/network").json["tensors"]:
        name, sizes = tensor["name"], [size or 1 for size in tensor["shape"]]
        assert tensor["source"], name
        last = [size - 1 for size in sizes]
        shown = answer("view", view="tensor", tensor=name, shown=[], at=last)["view"]["values"]
        explained = answer("arithmetic", tensor=name, index=last)
        assert shown == [[pytest.approx(explained["value"], rel=1e-4)]] and explained["steps"]
