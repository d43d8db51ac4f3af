"""Tell whether a user's part is the one that a run was trained with, by what it computes.

A probe runs each part on fixed inputs and fixed weights, and keeps a few random sums of the
results. Nothing is ever imported on a checkpoint's word.
"""

import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from capsnet_support.arrays import Array, random_state
from capsnet_support.checkpoint.read import assign
from capsnet_support.checkpoint.record import Run
from capsnet_support.errors import CapsNetError
from capsnet_support.messages import note, printable
from capsnet_support.model.devices import make_gpus_exact
from capsnet_support.model.layers import plain_ops
from capsnet_support.model.parts import Parts
from capsnet_support.tf1 import Tensors, tf

Build = Callable[..., Tensors]  # the script's build_graph
Probes = dict[str, list[list[float]]]  # by role: the output's sums, and then each gradient's
FORWARD_ROLES = ("primary_capsules", "routing")  # without these, the weights mean nothing
PROBED_ROLES = (*FORWARD_ROLES, "loss")
IMAGES, SUMS = 4, 6
TOLERANCE = 1e-4  # relative; another machine rounds differently


def fixed_values(key: str, shape: Sequence[int | None], length: float = 1.0) -> Array:
    """Seeded random values. A vector on the last axis is about `length` long."""
    sizes = [IMAGES if size is None else size for size in shape]
    values = random_state("probe", key).standard_normal(sizes)
    return np.asarray(values * length / math.sqrt(math.prod(sizes[-1:])), np.float32)


def fixed_weights(each: tf.Variable) -> Array:
    """Of a size at which no layer saturates or dies away."""
    name, shape = each.op.name, each.shape.as_list()
    if len(shape) < 2:
        return np.asarray(random_state("probe", name).uniform(0.2, 0.8, shape))
    inputs = shape[-1] if name == "W" else math.prod(shape[:-1])
    return fixed_values(name, shape, math.sqrt(shape[-1] / inputs))


def fixed_feed(tensors: Tensors, role: str, classes: int) -> dict[tf.Tensor, Any]:
    """Everything before the part is fed, so that no other part affects its result."""
    X, caps1_output, decoded = tensors["X"], tensors["caps1_output"], tensors["decoder_output"]
    feed: dict[tf.Tensor, Any] = {X: random_state("probe").rand(IMAGES, *X.shape[1:])}
    feed[tensors["y"]] = np.arange(IMAGES) % classes
    if role != "primary_capsules":
        feed[caps1_output] = fixed_values("caps1_output", caps1_output.shape, 0.6)
    if role == "loss":
        capsules = fixed_values("caps2_output", tensors["caps2_output"].shape[:-1])
        lengths = np.linspace(0.02, 1, IMAGES * classes).reshape(1, classes, IMAGES, 1)
        feed[tensors["caps2_output"]] = (capsules * np.moveaxis(lengths, 2, 0))[..., None]
        feed[decoded] = random_state("probe", "decoded").rand(IMAGES, decoded.shape[1])
    return feed


def probed_tensors(tensors: Tensors, role: str) -> list[tf.Tensor]:
    """A part's output, and its gradients: a stopped gradient changes a run too."""
    output, *inputs = (
        tensors[name]
        for name in {
            "primary_capsules": ["caps1_output"],
            "routing": ["caps2_output", "caps1_output"],
            "loss": ["loss", "caps2_output", "decoder_output"],
        }[role]
    )
    weighted = output * fixed_values("gradient", output.shape)
    gradients = tf.gradients(weighted, inputs, stop_gradients=inputs, unconnected_gradients="zero")
    return [output, *map(tf.convert_to_tensor, gradients)]


def random_sums(values: Array) -> list[float]:
    factors = random_state("probe", "sums").standard_normal((SUMS, np.size(values)))
    return [float(each) for each in np.nan_to_num(factors @ np.ravel(values))]


def probe_parts(build: Build, run: Run, parts: Parts, fast: bool) -> Probes:
    """A part that draws random numbers, or needs a feed of its own, is left out."""
    roles = [role for role in PROBED_ROLES if role in parts.names()]
    if not roles:
        return {}
    settings, classes = replace(run.settings, bfloat16=False), len(run.class_names)
    probes: Probes = {}
    make_gpus_exact()
    with tf.Graph().as_default(), tf.Session() as session, plain_ops():
        tensors = build(settings, run.image_shape, classes, fast=fast, parts=parts, optimiser=False)
        session.run(tf.global_variables_initializer())
        trained = tf.trainable_variables()
        assign(session, trained, {each.op.name: fixed_weights(each) for each in trained})
        for role in roles:
            fetches, feed = probed_tensors(tensors, role), fixed_feed(tensors, role, classes)
            with contextlib.suppress(tf.errors.InvalidArgumentError):
                first, second = ([*map(random_sums, session.run(fetches, feed))] for _ in range(2))
                if agree(first, second):
                    probes[role] = first
    return probes


def agree(found: list[list[float]], recorded: list[list[float]]) -> bool:
    return all(
        np.linalg.norm(np.subtract(ours, theirs)) <= TOLERANCE * np.linalg.norm(theirs)
        for ours, theirs in zip(found, recorded, strict=True)
    )


def is_same_part(role: str, run: Run, parts: Parts, probes: Probes, outputs_only: bool) -> bool:
    """By the probe if the run has one, and otherwise by name."""
    if role not in run.probes:
        return run.parts.get(role) == parts.names().get(role)
    compared = slice(1 if outputs_only else None)
    return role in probes and agree(probes[role][compared], run.probes[role][compared])


def check_parts_to_restore(run: Run, parts: Parts, build: Build, checkpoint: object) -> None:
    """The weights need the parts that come before the classes. A default run takes any."""
    needed = [role for role in FORWARD_ROLES if role in run.parts]
    for role in needed:
        if role not in parts.names():
            raise CapsNetError(
                f"{checkpoint} was trained with its own {role}, {run.parts[role]!r}; name a "
                f"file that defines {role} with --parts, or from Python pass it as {role}="
            )
    for role, name in parts.names().items():
        if role in FORWARD_ROLES and role not in needed:
            note(printable(f"Note: {checkpoint} was not trained with this {role}, {name!r}"))
    forward = Parts(parts.primary_capsules, parts.routing)
    probes = probe_parts(build, run, forward, fast=True) if needed and run.probes else {}
    for role in needed:
        if not is_same_part(role, run, parts, probes, outputs_only=True):
            raise CapsNetError(
                f"this {role} does not compute what {run.parts[role]!r} did when {checkpoint} was "
                "trained with it; pass the function as it was then"
            )


def check_parts_to_resume(run: Run, parts: Parts, probes: Probes, checkpoint: object) -> None:
    given = parts.names()
    for role in sorted(run.parts.keys() | given.keys()):
        if not is_same_part(role, run, parts, probes, outputs_only=False):
            had, asked = (
                repr(names[role]) if role in names else "the default one"
                for names in (run.parts, given)
            )
            change = (
                f"is {had}, not {asked}" if had != asked else f"was another function called {had}"
            )
            raise CapsNetError(
                f"the {role} of the run in {checkpoint} {change}; resume it with the same "
                "--parts, or the same functions in capsnet.fit, or choose another checkpoint"
            )
