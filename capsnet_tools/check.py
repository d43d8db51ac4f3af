"""Compare a training step on each device with the CPU's."""

import argparse
from dataclasses import replace

import numpy as np

import capsnet
from capsnet_support.basics import Array, CapsNetError
from capsnet_support.checkpoints import State, assign
from capsnet_support.devices import gpu_names, make_gpus_exact
from capsnet_support.messages import say
from capsnet_support.parts import as_feed
from capsnet_support.settings import ARTICLE, DEEP, Settings
from capsnet_support.tf1 import tf

IMAGES = ARTICLE.batch_size  # faults of GPUs have hidden in batches as large as the real ones
OUTPUTS = ("caps2_output", "decoder_output", "loss")
OUTPUT_TOLERANCE = 1e-4
GRADIENT_TOLERANCE = 1e-2  # rounding alone tips a few ReLUs on or off
NETWORKS = {"article's layers": replace(ARTICLE, w_stddev=0.1), "deep stem": DEEP}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has no flags."""


def one_step(device: str, settings: Settings, fast: bool, weights: State) -> list[State]:
    """The outputs and each weight's gradient, computed twice. An empty `weights` is filled."""
    images = np.random.RandomState(0).rand(IMAGES, 28, 28, 1)
    config = tf.ConfigProto(allow_soft_placement=True)  # as in training, some ops need the CPU
    with tf.Graph().as_default(), tf.device(device), tf.Session(config=config) as session:
        tensors = capsnet.build_graph(settings, fast=fast, optimiser=False)
        variables = tf.global_variables()
        if not weights:
            session.run(tf.global_variables_initializer())
            weights.update(session.run({each.op.name: each for each in variables}))
        assign(session, variables, weights)
        fetches = {name: tensors[name] for name in OUTPUTS}
        trained = tf.trainable_variables()
        for weight, gradient in zip(trained, tf.gradients(tensors["loss"], trained), strict=True):
            fetches[weight.op.name] = gradient
        feed = as_feed((images, np.arange(IMAGES) % 10), tensors)
        return [session.run(fetches, feed) for _ in range(2)]


def relative_error(found: Array, expected: Array) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def compare(found: State, again: State, expected: State) -> tuple[bool, str]:
    errors = {name: relative_error(found[name], value) for name, value in expected.items()}
    outputs = np.max([errors.pop(name) for name in OUTPUTS])  # np.max keeps a NaN
    gradients = np.max(list(errors.values()))
    repeats = all(np.array_equal(found[name], again[name]) for name in found)
    agrees = bool(outputs <= OUTPUT_TOLERANCE and gradients <= GRADIENT_TOLERANCE)
    verdict = "WRONG" if not agrees else "ok" if repeats else "DOES NOT REPEAT"
    return agrees and repeats, f"outputs {outputs:.0e}  gradients {gradients:.0e}  {verdict}"


def run(options: argparse.Namespace) -> None:
    make_gpus_exact()
    devices = {"/CPU:0": "CPU"}
    devices |= {f"/GPU:{index}": f"GPU {index} ({name})" for index, name in enumerate(gpu_names())}
    say(f"TensorFlow {tf.__version__}; relative errors against the plain graph on the CPU")
    if len(devices) == 1:
        say("TensorFlow sees no GPU, so only the CPU's fast graph is compared")
    failed = []
    for network, settings in NETWORKS.items():
        weights: State = {}
        expected, _ = one_step("/CPU:0", settings, False, weights)
        for device, name in devices.items():
            for fast in (True,) if name == "CPU" else (False, True):
                found, again = one_step(device, settings, fast, weights)
                passed, line = compare(found, again, expected)
                say(f"{name}, {network}, {'fast' if fast else 'plain'} graph: {line}")
                if not passed:
                    failed.append(name)
    if failed:
        raise CapsNetError(
            f"{' and '.join(dict.fromkeys(failed))} failed; try another release of TensorFlow, "
            "or hide a GPU with CUDA_VISIBLE_DEVICES"
        )
