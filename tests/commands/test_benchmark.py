"""The benchmark's arithmetic and its baseline. No test depends on a time."""

import contextlib
import re
from unittest import mock

import numpy as np
import pytest
import reference

from capsnet import tf
from capsnet_tools.commands import benchmark


def test_the_einsum_contender_is_the_same_network():
    rng = np.random.RandomState(0)
    u, W = rng.randn(2, 32, 8).astype("float32"), 0.1 * rng.randn(1, 32, 3, 16, 8).astype("float32")
    with tf.Graph().as_default(), tf.Session() as session:
        found = session.run(benchmark.route_by_einsum(tf.constant(u), tf.constant(W), 3))
    np.testing.assert_allclose(
        found.squeeze(), [reference.route(each, W, 3) for each in u], atol=1e-5
    )


@pytest.mark.parametrize(("name", "convolutions"), [("article", 2), ("default", 0)])
def test_the_baseline_is_the_listing_on_conv2d(name, convolutions, monkeypatch):
    graphs = []

    def record_and_stop():
        graphs.append(tf.get_default_graph())
        raise InterruptedError

    monkeypatch.setattr(tf, "Session", record_and_stop)
    with pytest.raises(InterruptedError):
        benchmark.set_up_contender(name, 50, 28, 10)
    ops = graphs[0].get_operations()
    assert sum(op.type == "Conv2D" for op in ops) == convolutions
    assert "W_tiled" in [op.name for op in ops]


def test_a_contender_that_takes_a_quarter_of_the_time_is_four_times_as_fast(tool, monkeypatch):
    class Worker(contextlib.nullcontext):
        def __init__(self, *arguments):
            super().__init__(self)

        def submit(self, function, *arguments):
            if function is benchmark.set_up_contender:
                self.cost = {"article": 800, "fast": 200}[arguments[0]]
                return mock.Mock(result=lambda: {"peak_mb": self.cost, "first_step_seconds": 1})
            return mock.Mock(result=lambda: self.cost)

    monkeypatch.setattr(benchmark, "CONTENDERS", ("article", "fast"))
    monkeypatch.setattr(benchmark, "ProcessPoolExecutor", Worker)
    fast = tool("benchmark", "--json").json()["cases"][0]["contenders"]["fast"]
    assert (fast["train_speedup"], fast["eval_speedup"], fast["memory_ratio"]) == (4, 4, 0.25)
    assert "4.00×" in tool("benchmark").ok().out


@pytest.mark.slow
def test_a_real_contender_runs_in_a_process_of_its_own(tool, monkeypatch):
    monkeypatch.setattr(benchmark, "CONTENDERS", ("deep",))
    printed = tool("benchmark", "--batch-sizes=2", "--image-sizes=17", "--repeats=1").ok().out
    assert re.search(r"deep +\d+\.\d \(", printed) and "on one image" in printed
