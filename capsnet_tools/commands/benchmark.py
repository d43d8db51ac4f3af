"""Time the default graph, --fast and the deep stem beside the article's own listing."""

import argparse
import contextlib
import itertools
import json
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
from capsnet_support.arrays import MIN_IMAGE_SIDE, MNIST_CLASSES
from capsnet_support.attaching.parts import Parts, training_feed
from capsnet_support.cli import add_memory_flag, at_least
from capsnet_support.data.dataset import Split
from capsnet_support.data.labels import numbered_classes
from capsnet_support.devices.memory import Footprint
from capsnet_support.messages import CapsNetError
from capsnet_support.model.layers import plain_ops
from capsnet_support.run import Run
from capsnet_support.scoring.network import METRICS, Network
from capsnet_support.settings import Settings
from capsnet_support.tf1 import tf

CONTENDERS = ("article", "einsum", "default", "fast", "deep")
ON_CONV2D = ("article", "einsum")  # the listing as it is, and the usual way to write the network
jobs: dict[str, Callable[[], object]] = {}  # what this process can be asked to time


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add, positive = parser.add_argument, at_least(1)
    add("--batch-sizes", type=positive, nargs="+", default=[50], metavar="N", help="(50)")
    side = at_least(MIN_IMAGE_SIDE)
    add("--image-sizes", type=side, nargs="+", default=[28], metavar="SIDE", help="(28)")
    add("--repeats", type=positive, default=15, help="timings of each contender (15)")
    add("--classes", type=at_least(2), default=MNIST_CLASSES, metavar="N", help="(%(default)s)")
    add("--contenders", nargs="+", choices=CONTENDERS, default=CONTENDERS, help="(all)")
    add_memory_flag(parser)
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


def contender(name: str, batch_size: int) -> tuple[Settings, Parts, bool]:
    """Return its settings and parts, and whether it has the fast graph."""
    preset = capsnet.SCRIPT.presets["deep" if name == "deep" else "article"]
    parts = Parts(routing=route_by_einsum if name == "einsum" else None)
    return replace(preset, batch_size=batch_size), parts, name in ("fast", "deep")


def set_up_contender(name: str, batch_size: int, side: int, classes: int) -> dict[str, float]:
    """Build and warm a contender in this process. Return its peak memory and its start's time."""
    import resource  # Windows has none, and the other commands must load there

    settings, parts, fast = contender(name, batch_size)
    run = Run(settings, (side, side, 1), numbered_classes(classes), preparation="resize")
    started = time.perf_counter()
    is_plain = name in ON_CONV2D
    with tf.Graph().as_default(), plain_ops() if is_plain else contextlib.nullcontext():
        tensors = capsnet.SCRIPT.build_graph(
            settings, *run.sizes, fast=fast, parts=parts, tiles_untouched=not is_plain
        )
        session = tf.Session()
        session.run(tf.global_variables_initializer())
    pixels = np.random.RandomState(0).randint(0, 256, (2 * batch_size, side, side, 1))
    split = Split(pixels, np.arange(len(pixels)) % classes)
    feed = training_feed((split[:batch_size].images, split[:batch_size].labels), tensors)
    jobs["train"] = lambda: session.run([tensors["training_op"], tensors["loss"]], feed)
    jobs["train"]()
    seconds = time.perf_counter() - started
    for _ in range(2):
        jobs["train"]()
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    network = Network(run, tensors, session)
    scoring = next(network.feeds(split))
    jobs["eval"] = lambda: session.run([tensors[metric] for metric in METRICS], scoring)
    jobs["predict_one"] = lambda: network.predict(pixels[:1])
    jobs["predict_two"] = lambda: network.predict(pixels[:2])
    for job in jobs_of(name):
        jobs[job]()
    peak_mb = peak * (1 if sys.platform == "darwin" else 1024) / 1e6
    return {"peak_mb": peak_mb, "first_step_seconds": seconds}


def jobs_of(name: str) -> list[str]:
    return ["train", "eval", *(["predict_one", "predict_two"] if name == "deep" else [])]


def milliseconds(job: str) -> float:
    started = time.perf_counter()
    jobs[job]()
    return 1000 * (time.perf_counter() - started)


def summary(times: list[float]) -> dict[str, float]:
    return {"median": statistics.median(times), "min": min(times), "max": max(times)}


def compare(batch_size: int, side: int, options: argparse.Namespace) -> dict[str, Any]:
    """Give each contender a process, and let them take turns, so that noise falls on all."""
    names = []
    for name in options.contenders:
        settings, parts, fast = contender(name, batch_size)
        sizes = (side, side, 1), options.classes
        footprint = Footprint.of(capsnet.SCRIPT, settings, sizes, parts, fast)
        if footprint.gigabytes(batch_size) <= options.memory_limit:
            names.append(name)
    results: dict[str, Any] = {}
    times: dict[tuple[str, str], list[float]] = {
        (name, job): [] for name in names for job in jobs_of(name)
    }
    with contextlib.ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        workers = {name: stack.enter_context(ProcessPoolExecutor(1, spawn)) for name in names}
        for name in names:
            task = name, batch_size, side, options.classes
            results[name] = workers[name].submit(set_up_contender, *task).result()
        for _ in range(options.repeats):
            for (name, job), samples in times.items():
                samples.append(workers[name].submit(milliseconds, job).result())
    for name, result in results.items():
        result |= {f"{job}_ms": summary(times[name, job]) for job in jobs_of(name)}
        if article := results.get("article"):
            result["memory_ratio"] = result["peak_mb"] / article["peak_mb"]
            for job in ("train", "eval"):
                ratio = article[f"{job}_ms"]["median"] / result[f"{job}_ms"]["median"]
                result[f"{job}_speedup"] = ratio
    return {"batch_size": batch_size, "image_size": side, "contenders": results}


def print_comparison(case: dict[str, Any], names: list[str]) -> None:
    print(f"\nBatch {case['batch_size']}, {case['image_size']}×{case['image_size']} images")
    print(
        f"{'':8}{'training ms (range)':>24}{'':7}{'evaluation ms (range)':>24}{'':7}  peak MB",
        end="",
    )
    print(f"{'first step, s':>22}")
    for name in names:
        if not (result := case["contenders"].get(name)):
            print(f"{name:8} skipped: past --memory-limit")
            continue
        ratios = {key: f"{result[key]:.2f}×" for key in result if key.endswith(("ratio", "up"))}
        line = f"{name:8}"
        for job in ("train", "eval"):
            times = "{median:.1f} ({min:.0f} to {max:.0f})".format_map(result[f"{job}_ms"])
            line += f"{times:>24}{ratios.get(f'{job}_speedup', ''):>7}"
        line += f"{result['peak_mb']:9.0f}{ratios.get('memory_ratio', ''):>7}"
        print(f"{line}{result['first_step_seconds']:15.1f}")
    if deep := case["contenders"].get("deep"):
        one, two = (deep[f"predict_{count}_ms"]["median"] for count in ("one", "two"))
        print(
            f"With the deep stem, predict takes {one:.1f} ms on one image and {two:.1f} ms on two"
        )
    sys.stdout.flush()


def run(options: argparse.Namespace) -> None:
    if os.name != "posix":
        raise CapsNetError("the benchmark measures memory on Linux and macOS only")
    machine = f"{platform.machine()}, {os.cpu_count()} cores, TensorFlow {tf.__version__}"
    if not options.json:
        print(f"{machine}; medians of {options.repeats}; ratios are to the article's listing")
    cases = []
    for side, batch_size in itertools.product(options.image_sizes, options.batch_sizes):
        try:
            cases.append(compare(batch_size, side, options))
        except BrokenProcessPool as error:
            raise CapsNetError("a contender was killed; lower --memory-limit") from error
        if not options.json:
            print_comparison(cases[-1], options.contenders)
    if options.json:
        print(json.dumps({"machine": machine, "repeats": options.repeats, "cases": cases}))
