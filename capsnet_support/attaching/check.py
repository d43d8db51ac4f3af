"""Tell whether the network is still the one that a run was trained with, by what it computes.

The whole graph, with the user's parts, runs on fixed images and fixed weights. The run's record
keeps a few random sums of each result. Nothing is ever imported on a checkpoint's word.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from capsnet_support.arrays import Array, random_state
from capsnet_support.attaching.parts import Parts, as_values
from capsnet_support.attaching.script import Optimise, Script
from capsnet_support.attaching.source import Built
from capsnet_support.attaching.trial import BINS, CONFIG, LoopTrial, fixed_values, fixed_weights
from capsnet_support.data.batches import training_batch
from capsnet_support.data.dataset import Split
from capsnet_support.messages import CapsNetError, note
from capsnet_support.model.layers import plain_ops, variable
from capsnet_support.run import Check, Run
from capsnet_support.tf1 import Tensors, ops_leading_to, tf

IMAGES, SUMS = 3, 4
# Relative, since another machine rounds differently. Rounding can tip a ReLU, and so a gradient.
TOLERANCE, ROUGH_TOLERANCE = 1e-4, 1e-2
FORWARD_ROLES = ("primary_capsules", "squash", "routing")  # without these, weights mean nothing
IN_TRAINING = "in training, "  # opens the name of each result that only a resumed run must repeat
GRADIENT, IN_BATCH = f"{IN_TRAINING}the gradient of ", f"{IN_TRAINING}in the batch of step "
IN_LOOP = f"{IN_TRAINING}the loop's "
DECAY = f"{IN_LOOP}decay of the weights"
LOSSES = ("loss", "margin_loss", "reconstruction_loss")
OLDER_STEP = f"{IN_TRAINING}the optimiser's step"  # which formats 5 and 6 have for the loop's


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


def planned_runs(tensors: Tensors, parts: Parts, training: bool) -> Iterable[tuple[Tensors, Any]]:
    """Pairs of fetches and feeds. Capsules of every length are fed, so that both margins show."""
    X, capsules = tensors["X"], tensors["caps2_output"]
    classes = capsules.shape[2]
    feed = {"X": abs(fixed_values("X", [IMAGES, *X.shape[1:]])).clip(max=2) / 2}
    feed["y"] = np.arange(IMAGES) % classes
    directions = fixed_values("capsules", [IMAGES, *capsules.shape[1:]])
    lengths = np.linspace(0.02, 0.98, IMAGES * classes).reshape(IMAGES, 1, classes, 1, 1)
    fed = {"caps2_output": lengths * directions / np.linalg.norm(directions, axis=3, keepdims=True)}

    def named(*names: str, opening: str = "") -> Tensors:
        return {opening + name: tensors[name] for name in names}

    def gradients(result: str, *names: str) -> Tensors:
        inputs = [tensors[name] for name in names]
        weighted = tensors[result] * (directions if result == "caps2_output" else 1)
        found = tf.gradients(weighted, inputs, stop_gradients=inputs, unconnected_gradients="zero")
        labels = [GRADIENT + name for name in names]
        return dict(zip(labels, map(tf.convert_to_tensor, found), strict=True))

    yield named("caps1_output", "caps2_output"), feed
    later = named("y_proba", "y_pred", "margin_loss", "decoder_output", "reconstruction_loss")
    yield later | {"loss": tensors["stock_loss" if parts.loss else "loss"]}, feed | fed
    if training:
        feed = feed | {"is_training": True, "mask_with_labels": True}
        earlier = named("caps2_output", opening=IN_TRAINING)
        yield earlier | gradients("caps2_output", "caps1_output"), feed
        later = named("decoder_output", "loss", opening=IN_TRAINING)
        yield later | gradients("loss", "caps2_output", "decoder_output"), feed | fed


def graph_results(tensors: Tensors, parts: Parts, trial: LoopTrial | None) -> dict[str, Any]:
    graph, ops = tensors["X"].graph, ops_leading_to(tensors["loss"])
    for op in ops - {tensors["X"].op, tensors["y"].op}:
        if op.type == "Placeholder":
            raise CapsNetError(f"scoring cannot feed {op.name}; use tf.placeholder_with_default")
    with graph.as_default():
        runs = list(planned_runs(tensors, parts, trial is not None))
        variables = trial.variables if trial else tf.global_variables()
        trained = trial.trained if trial else tf.trainable_variables()
        values = {each.op.name: tf.convert_to_tensor(each).name for each in variables if trial}
    with session_with_fixed_seeds(graph) as session:
        session.run([each.initializer.name for each in variables])
        first_values, results = session.run(values), dict[str, Any]()
        weights = {tensor.name: value for tensor, value in fixed_weights(trained).items()}
        session.run([each.initializer.name for each in trained], weights)
        for fetches, feed in runs:
            with contextlib.suppress(tf.errors.InvalidArgumentError):  # a part needs other feeds
                results |= session.run(
                    {label: tensor.name for label, tensor in fetches.items()},
                    {tensors[name].name: value for name, value in feed.items()},
                )
    answers = results["y_proba"].reshape(IMAGES, -1).argmax(axis=1)
    if not np.array_equal(answers, results["y_pred"]):
        raise CapsNetError("the commands answer with the largest of y_proba, so y_pred must too")
    if trial:
        reached = ops_leading_to(tensors["loss"], [op for op in ops if op.type == "StopGradient"])
        results[IN_TRAINING + "which variables learn"] = sum(each.op in reached for each in trained)
        for name, value in first_values.items():
            if np.any(value):
                results[f"{IN_TRAINING}the first value of {name}"] = np.ravel(value)[:BINS]
        results |= {f"{IN_LOOP}feed of {name}": value for name, value in trial.feeds.items()}
        results |= {f"{IN_LOOP}step of the optimiser": trial.step, DECAY: trial.decay}
    return results


def older_step(script: Script, run: Run) -> Array:
    """Where three steps take a few numbers."""
    with tf.Graph().as_default(), tf.Session(config=CONFIG) as session:
        weights = variable("weights", None, start := np.array([0.01, -0.3, 1, -20], np.float32))
        step = script.training_step(tf.reduce_sum(weights**4), 0.1, run.settings)
        session.run(tf.global_variables_initializer())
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
    settings = replace(run.settings, bfloat16=False)

    def build(optimiser: bool | Optimise) -> Built:
        return script.build_graph(settings, *run.sizes, fast=True, parts=parts, optimiser=optimiser)

    with tf.Graph().as_default(), plain_ops():
        trial = None if train is None else LoopTrial(script, run, build, train)
        results = graph_results(trial.tensors if trial else build(False), parts, trial)
    if trial and OLDER_STEP in run.check:
        with contextlib.suppress(ValueError, LookupError):  # it knows the variables by name
            results[OLDER_STEP] = older_step(script, run)
    check = {label: random_sums(value) for label, value in results.items()}
    return check if train is None else check | batch_sums(run, parts, train)


def differences(found: Check, recorded: Check) -> list[str]:
    def agrees(label: str) -> bool:
        if label not in found or label not in recorded:
            return label.startswith(IN_LOOP) and OLDER_STEP in recorded
        tolerance = ROUGH_TOLERANCE if label.startswith((GRADIENT, DECAY)) else TOLERANCE
        gap = np.linalg.norm(np.subtract(found[label], recorded[label]))
        return bool(gap <= tolerance * np.linalg.norm(recorded[label]))

    return [label for label in recorded | found if not agrees(label)]


def changes_since(recorded: Check, found: Check, compute: Callable[[], Check]) -> list[str]:
    """Without the results that never repeat, as those of a part that draws from np.random."""
    changed = differences(found, recorded) if recorded else []
    unrepeatable = differences(compute(), found) if changed else []
    return [label for label in changed if label not in unrepeatable]


def refuse_changes(labels: list[str], script: Script, run: Run, folder: Path) -> None:
    name, copy = script.source.path.name, folder / run.script_copy
    advice = f"undo the edit to {name} or to your parts"
    if run.script not in ("", name):
        advice = f"give {name} the edits of {run.script}, which trained it"
    if labels:
        kept = f"; {copy} is the script that began it" if copy.is_file() else ""
        raise CapsNetError(
            f"the network has changed since {folder} was trained ({labels[0]} differs); {advice}, "
            f"or choose another --checkpoint{kept}"
        )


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


def changes_in_scoring(script: Script, run: Run, parts: Parts, checkpoint: object) -> list[str]:
    """Any loss may score a run, and any routing may be tried on one that has none of its own."""
    require_parts(run, parts, checkpoint)
    if parts.routing and "routing" not in run.parts:
        note(f"Note: {checkpoint} was not trained with this routing, {parts.names()['routing']!r}")
        parts = replace(parts, routing=None)
    refuse_other_parts(run, parts, FORWARD_ROLES, checkpoint)
    compute = functools.partial(compute_check, script, run, replace(parts, loss=None))
    return changes_since(check_of_scoring(run.check), compute(), compute) if run.check else []


def check_to_resume(script: Script, run: Run, parts: Parts, train: Split, folder: Path) -> Check:
    """Return the check to record. A run of an earlier format gains here what it lacks."""
    refuse_other_parts(run, parts, sorted(run.parts | parts.names()), folder)
    compute = functools.partial(compute_check, script, run, parts, train)
    refuse_changes(changes_since(run.check, found := compute(), compute), script, run, folder)
    return {label: run.check.get(label, found[label]) for label in found if label != OLDER_STEP}
