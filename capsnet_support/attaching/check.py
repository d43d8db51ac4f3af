"""Tell whether the network is still the one that a run was trained with, by what it computes.

The whole graph, with the user's parts, runs on fixed images and fixed weights. The run's record
keeps a few random sums of each result. Nothing is ever imported on a checkpoint's word.
"""

import contextlib
import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from capsnet_support.arrays import Array, random_state
from capsnet_support.attaching.parts import Parts, as_values
from capsnet_support.attaching.script import Script
from capsnet_support.data.batches import training_batch
from capsnet_support.data.dataset import Split
from capsnet_support.messages import CapsNetError, note
from capsnet_support.model.layers import plain_ops, variable
from capsnet_support.run import Check, Run
from capsnet_support.tf1 import Tensors, ops_leading_to, tf

IMAGES, SUMS, BINS = 3, 4, 1009
# Relative, since another machine rounds differently. Rounding can tip a ReLU, and so a gradient.
TOLERANCE, GRADIENT_TOLERANCE = 1e-4, 1e-2
FORWARD_ROLES = ("primary_capsules", "squash", "routing")  # without these, weights mean nothing
IN_TRAINING = "in training, "  # opens the name of each result that only a resumed run must repeat
GRADIENT, IN_BATCH = f"{IN_TRAINING}the gradient of ", f"{IN_TRAINING}in the batch of step "
CONFIG = tf.ConfigProto(device_count={"GPU": 0})
CONFIG.graph_options.rewrite_options.disable_meta_optimizer = True  # each fetch runs only once


def fixed_values(key: str, shape: Sequence[int]) -> Array:
    """Normal values. They repeat, since drawing millions would be slow, and so must sum to 0."""
    values = random_state("check", key).standard_normal(BINS)
    return np.resize((values - values.mean()).astype("float32"), shape)


def fixed_weights(name: str, shape: Sequence[int]) -> Array:
    """Of a size at which no layer saturates or dies away."""
    if len(shape) < 2:
        return 0.3 + 0.2 * np.tanh(fixed_values(name, shape))
    inputs = shape[-1] if len(shape) == 5 else math.prod(shape[:-1])  # a W, or a kernel
    return fixed_values(name, shape) / math.sqrt(inputs)


def random_sums(values: Any) -> list[float]:
    flat = np.nan_to_num(np.ravel(values))
    bins = np.pad(flat, (0, -len(flat) % BINS)).reshape(-1, BINS).sum(axis=0, dtype=float)
    factors = random_state("check").standard_normal((SUMS, BINS))
    return [float(f"{each:.8g}") for each in factors @ bins]


def session_with_fixed_seeds(graph: tf.Graph) -> tf.Session:
    """On a copy of the graph. A random op's seed comes from its place, and a line may be moved."""
    definition = graph.as_graph_def()
    branches = [node for function in definition.library.function for node in function.node_def]
    for node in [*definition.node, *branches]:
        if "seed2" in node.attr:
            node.attr["seed"].i = node.attr["seed2"].i = 1
    with tf.Graph().as_default():
        tf.import_graph_def(definition, name="")
        return tf.Session(config=CONFIG)


def planned_runs(tensors: Tensors, training: bool) -> Iterable[tuple[Tensors, Tensors]]:
    """Pairs of fetches and feeds. Capsules of every length are fed, so that both margins show."""
    X, capsules = tensors["X"], tensors["caps2_output"]
    classes = capsules.shape[2]
    feed = {"X": abs(fixed_values("X", [IMAGES, *X.shape[1:]])).clip(max=2) / 2}
    feed["y"] = np.arange(IMAGES) % classes
    directions = fixed_values("capsules", [IMAGES, *capsules.shape[1:]])
    lengths = np.linspace(0.02, 0.98, IMAGES * classes).reshape(IMAGES, 1, classes, 1, 1)
    fed = {"caps2_output": lengths * directions / np.linalg.norm(directions, axis=3, keepdims=True)}

    def named(*names: str, opening: str = "") -> Tensors:
        return {opening + name: tensors[name] for name in names if name in tensors}

    def gradients(result: str, *names: str) -> Tensors:
        inputs = [tensors[name] for name in names]
        weighted = tensors[result] * (directions if result == "caps2_output" else 1)
        found = tf.gradients(weighted, inputs, stop_gradients=inputs, unconnected_gradients="zero")
        labels = [GRADIENT + name for name in names]
        return dict(zip(labels, map(tf.convert_to_tensor, found), strict=True))

    yield named("caps1_output", "caps2_output"), feed
    later = named("y_proba", "y_pred", "margin_loss", "decoder_output", "reconstruction_loss")
    yield later | {"loss": tensors.get("stock_loss", tensors["loss"])}, feed | fed
    if training:
        feed = feed | {"is_training": True, "mask_with_labels": True}
        earlier = named("caps2_output", opening=IN_TRAINING)
        yield earlier | gradients("caps2_output", "caps1_output"), feed
        later = named("decoder_output", "loss", opening=IN_TRAINING)
        yield later | gradients("loss", "caps2_output", "decoder_output"), feed | fed


def graph_results(script: Script, run: Run, parts: Parts, training: bool) -> dict[str, Any]:
    settings, sizes = replace(run.settings, bfloat16=False), (run.image_shape, len(run.class_names))
    with tf.Graph().as_default() as graph, plain_ops():
        tensors = script.build_graph(settings, *sizes, fast=True, parts=parts, optimiser=False)
        runs = list(planned_runs(tensors, training))
        variables, trained = tf.global_variables(), tf.trainable_variables()
        values = {each.op.name: tf.convert_to_tensor(each).name for each in variables}
    results: dict[str, Any] = {}
    with session_with_fixed_seeds(graph) as session:
        session.run([each.initializer.name for each in variables])
        first_values = session.run(values) if training else {}
        weights = {
            each.initializer.inputs[1].name: fixed_weights(each.op.name, each.shape.as_list())
            for each in trained
        }
        session.run([each.initializer.name for each in trained], weights)
        for fetches, feed in runs:
            with contextlib.suppress(tf.errors.InvalidArgumentError):  # it needs a feed of its own
                results |= session.run(
                    {label: tensor.name for label, tensor in fetches.items()},
                    {tensors[name].name: value for name, value in feed.items()},
                )
    if training:
        stops = [op for op in graph.get_operations() if op.type == "StopGradient"]
        reached = ops_leading_to(tensors["loss"], stops)
        results[IN_TRAINING + "which variables learn"] = sum(each.op in reached for each in trained)
    for name, value in first_values.items():
        if np.any(value):
            results[f"{IN_TRAINING}the first value of {name}"] = np.ravel(value)[:BINS]
    return results


def optimiser_result(script: Script, run: Run) -> Array:
    """Where three steps take a few numbers."""
    with tf.Graph().as_default(), tf.Session(config=CONFIG) as session:
        weights = variable("weights", None, [0.01, -0.3, 1.0, -20.0])
        try:
            step = script.training_step(tf.reduce_sum(weights**4), 0.1, run.settings)
        except ValueError:  # it trains only variables that it knows by name
            return np.zeros(1)
        session.run(tf.global_variables_initializer())
        start = session.run(weights)
        for _ in range(3):
            session.run(step)
        return np.asarray(session.run(weights) - start)


def batch_sums(run: Run, parts: Parts, train: Split) -> Check:
    """Of the first and the last step of an epoch. Empty if the step does not decide the batch."""
    draw, steps = parts.batches or training_batch, (0, run.settings.steps_per_epoch(len(train)) - 1)

    def sums() -> Check:
        return {
            f"{IN_BATCH}{step}, {name}": random_sums(np.asarray(value, float))
            for step in steps
            for name, value in as_values(draw(train, run.settings, step)).items()
        }

    first = sums()
    return first if not parts.batches or sums() == first else {}


def compute_check(script: Script, run: Run, parts: Parts, train: Split | None = None) -> Check:
    """With the training split, it also covers all that only training computes."""
    results = graph_results(script, run, parts, training=train is not None)
    if train is not None:
        results[IN_TRAINING + "the optimiser's step"] = optimiser_result(script, run)
    check = {label: random_sums(value) for label, value in results.items()}
    return check if train is None else check | batch_sums(run, parts, train)


def differences(found: Check, recorded: Check) -> list[str]:
    def agrees(label: str) -> bool:
        if label not in found or label not in recorded:
            return False
        tolerance = GRADIENT_TOLERANCE if label.startswith(GRADIENT) else TOLERANCE
        gap = np.linalg.norm(np.subtract(found[label], recorded[label]))
        return bool(gap <= tolerance * np.linalg.norm(recorded[label]))

    return [label for label in recorded | found if not agrees(label)]


def refuse_if_changed(compute: Callable[[], Check], recorded: Check, checkpoint: object) -> Check:
    found = compute()
    if changed := differences(found, recorded) if recorded else []:
        unrepeatable = differences(compute(), found)  # as with a part that draws from np.random
        for label in changed:
            if label not in unrepeatable:
                raise CapsNetError(
                    f"the network has changed since {checkpoint} was trained ({label} differs); "
                    "undo the edit to capsnet.py or to your parts, or train the new network with "
                    "another --checkpoint"
                )
    return found


def require_parts(run: Run, parts: Parts, checkpoint: object) -> None:
    for role in FORWARD_ROLES:
        if role in run.parts and role not in parts.names():
            raise CapsNetError(
                f"{checkpoint} was trained with its own {role}, {run.parts[role]!r}; name a "
                f"file that defines {role} with --parts, or from Python pass it as {role}="
            )


def refuse_other_parts(run: Run, parts: Parts, roles: Iterable[str], checkpoint: object) -> None:
    """A part that the check does not cover is known by its name."""
    for role in roles:
        had, given = run.parts.get(role), parts.names().get(role)
        is_covered = role != "validation" and bool(run.check)
        if role == "batches":
            is_covered = any(label.startswith(IN_BATCH) for label in run.check)
        if had != given and not (is_covered and had and given):
            had, given = (repr(name) if name else "the default one" for name in (had, given))
            raise CapsNetError(
                f"the {role} of the run in {checkpoint} is {had}, not {given}; give it the same "
                "--parts, or the same functions from Python, or choose another --checkpoint"
            )


def check_of_scoring(check: Check) -> Check:
    return {label: sums for label, sums in check.items() if not label.startswith(IN_TRAINING)}


def check_to_open(script: Script, run: Run, parts: Parts, checkpoint: object) -> None:
    """Any loss may score a run, and any routing may be tried on one that has none of its own."""
    require_parts(run, parts, checkpoint)
    if parts.routing and "routing" not in run.parts:
        name = parts.names()["routing"]
        note(f"Note: {checkpoint} was not trained with this routing, {name!r}")
        parts = replace(parts, routing=None)
    refuse_other_parts(run, parts, FORWARD_ROLES, checkpoint)
    if recorded := check_of_scoring(run.check):
        forward = replace(parts, loss=None)
        refuse_if_changed(lambda: compute_check(script, run, forward), recorded, checkpoint)


def check_to_resume(script: Script, run: Run, parts: Parts, train: Split, folder: object) -> Check:
    """Return the check to record, which a run that has none gains here."""
    refuse_other_parts(run, parts, sorted(run.parts | parts.names()), folder)
    found = refuse_if_changed(lambda: compute_check(script, run, parts, train), run.check, folder)
    return run.check or found
