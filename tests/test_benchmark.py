"""The benchmark's arithmetic and its baseline. No test depends on a time."""

import numpy as np
import pytest
import reference

from capsnet import tf
from capsnet_tools import benchmark


def test_the_baseline_is_the_same_network():
    rng = np.random.RandomState(0)
    u, W = rng.randn(2, 32, 8).astype("float32"), 0.1 * rng.randn(1, 32, 3, 16, 8).astype("float32")
    with tf.Graph().as_default(), tf.Session() as session:
        found = session.run(benchmark.route_by_einsum(tf.constant(u), tf.constant(W), 3))
    np.testing.assert_allclose(
        found.squeeze(), [reference.route(each, W, 3) for each in u], atol=1e-5
    )


def test_the_deep_steps_products_by_hand():
    convolutions = [22**2 * 32 * 48, 11**2 * 48 * 96, 9**2 * 96 * 96, 7**2 * 96 * 128, 25 * 128**2]
    rest = 9 * sum(convolutions) + 3 * 400 * 10 * 128 + 160 * 512 + 512 * 1024 + 1024 * 784
    expected = 2 * (2 * 24**2 * 25 * 32 + 3 * rest) / 1e9
    assert benchmark.deep_step_gflop(1, 28) == pytest.approx(expected)


def test_ratios_are_to_the_articles_graph(tool, capfd, monkeypatch):
    flags = ["--batch-sizes=1", "--image-sizes=17", "--repeats=2", "--json"]
    with monkeypatch.context() as patch:  # each takes a process
        patch.setattr(benchmark, "CONTENDERS", ("article", "fast"))
        (case,) = tool("benchmark", *flags).json()["cases"]
    article, fast = case["contenders"]["article"], case["contenders"]["fast"]
    ratio = article["train_ms"]["median"] / fast["train_ms"]["median"]
    assert fast["train_speedup"] == pytest.approx(ratio)
    assert fast["memory_ratio"] == pytest.approx(fast["peak_mb"] / article["peak_mb"])
    benchmark.print_comparison(case)
    printed = capfd.readouterr().out
    assert f"{ratio:.2f}×" in printed and "einsum   skipped" in printed
