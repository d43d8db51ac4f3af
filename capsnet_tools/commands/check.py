"""Compare a training step on each device with the CPU's."""

import argparse
import contextlib
from dataclasses import replace

import numpy as np

import capsnet
from capsnet_support.arrays import Array
from capsnet_support.attaching.parts import training_feed
from capsnet_support.checkpoint.read import Weights, assign
from capsnet_support.devices.one_device import gpu_names, turn_off_tf32
from capsnet_support.messages import CapsNetError, say
from capsnet_support.model.layers import plain_ops
from capsnet_support.settings import DEEP, Settings
from capsnet_support.tf1 import tf

IMAGES = Settings.batch_size  # faults of GPUs have hidden in batches as large as the real ones
OUTPUTS = ("caps2_output", "decoder_output", "loss")
UPDATE = "update of "
OUTPUT_TOLERANCE = 1e-4
GRADIENT_TOLERANCE = 1e-2  # rounding alone tips a few ReLUs on or off


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has no flags."""


def networks() -> dict[str, Settings]:
    return {"article's layers": replace(capsnet.SCRIPT.article, w_stddev=0.1), "deep stem": DEEP}


def one_step(device: str, settings: Settings, fast: bool, weights: Weights) -> list[Weights]:
    """The outputs, the gradients and the optimisers' updates, each computed twice.

    An empty `weights` is filled.
    """
    images = np.random.RandomState(0).rand(IMAGES, 28, 28, 1)
    config = tf.ConfigProto(allow_soft_placement=True)  # as in training, some ops need the CPU
    with tf.Graph().as_default(), tf.device(device), tf.Session(config=config) as session:
        with contextlib.nullcontext() if fast else plain_ops():
            tensors = capsnet.SCRIPT.build_graph(settings, fast=fast, optimiser=False)
        # The optimisers get a loss whose gradient is exact. Adam would magnify any rounding in it.
        trained = tf.trainable_variables()
        exact_loss = tf.add_n([tf.nn.l2_loss(each + 0.01) for each in trained])
        training_op = capsnet.SCRIPT.training_step(exact_loss, 0.01, settings)
        variables = tf.global_variables()
        if not weights:
            session.run(tf.global_variables_initializer())
            weights.update(session.run({each.op.name: each for each in variables}))
        fetches = {name: tensors[name] for name in OUTPUTS}
        for weight, gradient in zip(trained, tf.gradients(tensors["loss"], trained), strict=True):
            fetches[weight.op.name] = gradient
        feed = training_feed((images, np.arange(IMAGES) % capsnet.caps2_n_caps), tensors)
        results = []
        for _ in range(2):
            assign(session, variables, weights)
            result = session.run(fetches, feed)
            session.run(training_op, feed)
            for each, value in zip(trained, session.run(trained), strict=True):
                result[f"{UPDATE}{each.op.name}"] = value - weights[each.op.name]
            results.append(result)
        return results


def relative_error(found: Array, expected: Array) -> float:
    return float(np.linalg.norm(found - expected) / np.linalg.norm(expected))


def compare(found: Weights, again: Weights, expected: Weights) -> tuple[bool, str]:
    errors = {name: relative_error(found[name], value) for name, value in expected.items()}
    outputs = np.max([errors.pop(name) for name in OUTPUTS])  # np.max keeps a NaN
    updates = np.max([errors.pop(name) for name in expected if name.startswith(UPDATE)])
    gradients = np.max(list(errors.values()))
    repeats = all(np.array_equal(found[name], again[name]) for name in found)
    agrees = bool(
        outputs <= OUTPUT_TOLERANCE and np.max([gradients, updates]) <= GRADIENT_TOLERANCE
    )
    verdict = "WRONG" if not agrees else "ok" if repeats else "DOES NOT REPEAT"
    figures = f"outputs {outputs:.0e}  gradients {gradients:.0e}  updates {updates:.0e}"
    return agrees and repeats, f"{figures}  {verdict}"


def run(options: argparse.Namespace) -> None:
    turn_off_tf32()
    devices = {"/CPU:0": "CPU"}
    devices |= {f"/GPU:{index}": f"GPU {index} ({name})" for index, name in enumerate(gpu_names())}
    say(f"TensorFlow {tf.__version__}; relative errors against the plain graph on the CPU")
    if len(devices) == 1:
        say("TensorFlow sees no GPU, so only the CPU's fast graph is compared")
    failed = []
    for network, settings in networks().items():
        weights: Weights = {}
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
            "or stay on the CPU with CAPSNET_CPU=1"
        )
