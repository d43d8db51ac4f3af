"""Time the article's graph, the fast one, the usual einsum one and the deep stem side by side."""

import argparse
import contextlib
import itertools
import json
import math
import multiprocessing
import os
import platform
import statistics
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from dataclasses import replace
from typing import Any

import numpy as np

import capsnet
from capsnet_support.basics import CapsNetError
from capsnet_support.classes import numbered_classes
from capsnet_support.console import at_least
from capsnet_support.data import Split
from capsnet_support.network import METRICS
from capsnet_support.runs import Run
from capsnet_support.settings import ARTICLE, DEEP, Settings
from capsnet_support.sizes import (
    CAPS2_DIMS,
    FEATURE_MAPS,
    KERNEL_SIZE,
    MEMORY_LIMIT_GB,
    MIN_IMAGE_SIDE,
    conv2_size,
    drawn_shape,
    training_memory_gb,
)
from capsnet_support.stem_plan import plan_stem
from capsnet_support.tf1 import tf
from capsnet_support.winograd import TILE, TILE_INPUTS, winograd_pays

CONTENDERS = ("article", "einsum", "fast", "deep")
CLASSES = 10
MATMUL_SIDE = 2048
jobs: dict[str, Callable[[], object]] = {}  # what this process can be asked to time


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, positive = parser.add_argument, at_least(1)
    add("--batch-sizes", type=positive, nargs="+", default=[50], metavar="N", help="(50)")
    side = at_least(MIN_IMAGE_SIDE)
    add("--image-sizes", type=side, nargs="+", default=[28], metavar="SIDE", help="(28)")
    add("--repeats", type=positive, default=15, help="timings of each contender (15)")
    add(
        "--memory-limit",
        type=at_least(0.0),
        default=MEMORY_LIMIT_GB,
        help="in GB; a contender that would need more is skipped (%(default)g)",
    )
    add("--json", action="store_true", help="print one JSON object")


def route_by_einsum(caps1_output: tf.Tensor, W: tf.Variable, rounds: int) -> tf.Tensor:
    """The usual way to write the capsule layer: predictions, but no tiles."""
    predictions = tf.einsum("nkij,bnj->bnki", W[0], caps1_output)
    raw_weights = tf.zeros_like(predictions[..., 0])
    for _ in range(rounds):  # the last round's agreement is never fetched
        output = capsnet.squash(
            tf.einsum("bnk,bnki->bki", tf.nn.softmax(raw_weights), predictions), axis=-1
        )
        raw_weights += tf.einsum("bnki,bki->bnk", predictions, output)
    return output[:, None, :, :, None]


def contender_settings(name: str, batch_size: int) -> tuple[Settings, bool]:
    """Return its settings, and whether it has the fast graph."""
    settings = replace(DEEP if name == "deep" else ARTICLE, batch_size=batch_size)
    return settings, name in ("fast", "deep")


def set_up_contender(name: str, batch_size: int, side: int) -> float:
    """Build and warm a contender in this process, and return its peak megabytes in training."""
    import resource  # Windows has none, and the other commands must load there

    settings, fast = contender_settings(name, batch_size)
    run = Run(settings, (side, side, 1), numbered_classes(CLASSES))
    network = capsnet.Network(run, fast, route_by_einsum if name == "einsum" else None)
    session, tensors = network.session, network.tensors
    with session.graph.as_default():
        session.run(tf.global_variables_initializer())
    pixels = np.random.RandomState(0).randint(0, 256, (batch_size, side, side, 1))
    batch = Split(pixels, np.arange(batch_size) % CLASSES)
    feed = {tensors["X"]: batch.images, tensors["y"]: batch.labels}
    feed[tensors["mask_with_labels"]] = feed[tensors["is_training"]] = np.array(True)
    jobs["train"] = lambda: session.run([tensors["training_op"], tensors["loss"]], feed)
    for _ in range(3):
        jobs["train"]()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    scoring = next(network.feeds(batch))
    jobs["eval"] = lambda: session.run([tensors[metric] for metric in METRICS], scoring)
    jobs["eval"]()
    return peak * (1 if sys.platform == "darwin" else 1024) / 1e6


def set_up_matmul() -> None:
    with tf.Graph().as_default():
        matrix, session = tf.Variable(tf.ones([MATMUL_SIDE] * 2)), tf.Session()
        session.run(matrix.initializer)
        corner = tf.matmul(matrix, matrix)[0, 0]
    jobs["matmul"] = lambda: session.run(corner)
    jobs["matmul"]()


def milliseconds(job: str) -> float:
    started = time.perf_counter()
    jobs[job]()
    return 1000 * (time.perf_counter() - started)


def fast_step_gflop(batch_size: int, side: int) -> float:
    """The fast step's large products, forwards and backwards. Transforms are left out."""
    size, maps, taps = conv2_size(side), FEATURE_MAPS, KERNEL_SIZE**2
    products = size**2 * taps
    if winograd_pays(side, side, batch_size):
        products = (math.ceil(size / TILE) * TILE_INPUTS) ** 2
    conv1 = (2 * size + 7) ** 2 * taps * maps  # it needs no gradient for its input
    routing = 3 * size**2 * maps * CLASSES * CAPS2_DIMS
    decoder = CLASSES * CAPS2_DIMS * 512 + 512 * 1024 + 1024 * side**2
    return 2 * batch_size * (2 * conv1 + 3 * (products * maps**2 + routing + decoder)) / 1e9


def deep_step_gflop(batch_size: int, side: int) -> float:
    """The same for the deep stem's step. Muon's products are left out."""
    shape = side, side, 1
    first, *rest = layers = plan_stem(shape, DEEP.stem_side)
    routing = 3 * math.prod(layers[-1].size) * layers[-1].maps * CLASSES * CAPS2_DIMS
    pixels = math.prod(drawn_shape(DEEP, shape))
    decoder = CLASSES * CAPS2_DIMS * 512 + 512 * 1024 + 1024 * pixels
    later = sum(layer.products for layer in rest) + routing + decoder
    return 2 * batch_size * (2 * first.products + 3 * later) / 1e9


def summary(times: list[float]) -> dict[str, float]:
    return {"median": statistics.median(times), "min": min(times), "max": max(times)}


def compare(batch_size: int, side: int, repeats: int, limit_gb: float) -> dict[str, Any]:
    """Give each contender a process, and let them take turns, so that noise falls on all."""
    names = []
    for name in CONTENDERS:
        settings, fast = contender_settings(name, batch_size)
        if training_memory_gb(settings, (side, side, 1), CLASSES, fast) <= limit_gb:
            names.append(name)
    results: dict[str, Any] = {}
    times: dict[tuple[str, str], list[float]] = {
        turn: [] for turn in [*itertools.product(names, ("train", "eval")), ("machine", "matmul")]
    }
    with contextlib.ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        workers = {
            name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in [*names, "machine"]
        }
        workers["machine"].submit(set_up_matmul).result()
        for name in names:
            peak = workers[name].submit(set_up_contender, name, batch_size, side).result()
            results[name] = {"peak_mb": peak}
        for _ in range(repeats):
            for (name, job), samples in times.items():
                samples.append(workers[name].submit(milliseconds, job).result())
    for name, result in results.items():
        result |= {f"{job}_ms": summary(times[name, job]) for job in ("train", "eval")}
        if article := results.get("article"):
            result["memory_ratio"] = result["peak_mb"] / article["peak_mb"]
            for job in ("train", "eval"):
                ratio = article[f"{job}_ms"]["median"] / result[f"{job}_ms"]["median"]
                result[f"{job}_speedup"] = ratio
    rate = 2 * MATMUL_SIDE**3 / statistics.median(times["machine", "matmul"]) / 1e6
    return {
        "batch_size": batch_size,
        "image_size": side,
        "contenders": results,
        "matmul_gflops": rate,
        "fast_limit_ms": 1000 * fast_step_gflop(batch_size, side) / rate,
        "deep_limit_ms": 1000 * deep_step_gflop(batch_size, side) / rate,
    }


def print_comparison(case: dict[str, Any]) -> None:
    print(f"\nBatch {case['batch_size']}, {case['image_size']}×{case['image_size']} images")
    print(f"{'':8}{'training ms (range)':>24}{'':7}{'evaluation ms (range)':>24}{'':7}  peak MB")
    for name in CONTENDERS:
        if not (result := case["contenders"].get(name)):
            print(f"{name:8} skipped: past --memory-limit")
            continue
        ratios = {key: f"{result[key]:.2f}×" for key in result if key.endswith(("ratio", "up"))}
        line = f"{name:8}"
        for job in ("train", "eval"):
            times = "{median:.1f} ({min:.0f} to {max:.0f})".format_map(result[f"{job}_ms"])
            line += f"{times:>24}{ratios.get(f'{job}_speedup', ''):>7}"
        print(f"{line}{result['peak_mb']:9.0f}{ratios.get('memory_ratio', ''):>7}")
    print(
        f"At this machine's {case['matmul_gflops']:.0f} GFLOP/s, the fast step's products alone "
        f"take {case['fast_limit_ms']:.0f} ms, and the deep step's {case['deep_limit_ms']:.0f} ms",
        flush=True,
    )


def run(options: argparse.Namespace) -> None:
    if os.name != "posix":
        raise CapsNetError("the benchmark measures memory on Linux and macOS only")
    machine = f"{platform.machine()}, {os.cpu_count()} cores, TensorFlow {tf.__version__}"
    if not options.json:
        print(f"{machine}; medians of {options.repeats}; ratios are to the article's graph")
    cases = []
    for side, batch_size in itertools.product(options.image_sizes, options.batch_sizes):
        try:
            cases.append(compare(batch_size, side, options.repeats, options.memory_limit))
        except BrokenProcessPool as error:
            raise CapsNetError("a contender was killed; lower --memory-limit") from error
        if not options.json:
            print_comparison(cases[-1])
    if options.json:
        print(json.dumps({"machine": machine, "repeats": options.repeats, "cases": cases}))
