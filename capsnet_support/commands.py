"""The bodies of train, eval and shapes. Each is given the script's function that it calls."""

import argparse
import json
import math
from collections.abc import Callable
from dataclasses import fields, replace
from typing import Any

from capsnet_support.arrays import MNIST_SHAPE
from capsnet_support.checkpoint.record import Run
from capsnet_support.data.loading import load_data
from capsnet_support.errors import CapsNetError
from capsnet_support.messages import note
from capsnet_support.model.memory import check_memory
from capsnet_support.model.network import Network
from capsnet_support.model.parts_file import load_parts
from capsnet_support.model.tensor_names import describe_shape
from capsnet_support.scoring.metrics import classification_metrics
from capsnet_support.scoring.split import split_to_score
from capsnet_support.scoring.text import results_as_text
from capsnet_support.settings import PRESETS, Settings, as_settings
from capsnet_support.tf1 import Tensors, tf
from capsnet_support.training.auto_settings import preset_for


def given_settings(options: argparse.Namespace) -> dict[str, Any]:
    flags = {spec.name: vars(options).get(spec.name) for spec in fields(Settings)}
    return {name: value for name, value in flags.items() if value is not None}


def train(fit: Callable[..., Run], options: argparse.Namespace) -> None:
    fit(
        options.data,
        options.preset,
        checkpoint=options.checkpoint,
        fast=options.fast,
        parts=options.parts,
        init_from=options.init_from,
        backbone=options.backbone,
        max_steps=options.max_steps,
        save_every=options.save_every,
        memory_limit=options.memory_limit,
        devices=options.devices,
        cluster=options.cluster,
        **given_settings(options),
    )


def evaluate(restore: Callable[..., Network], options: argparse.Namespace) -> None:
    with restore(
        options.checkpoint, fast=options.fast, batch_size=options.batch_size, parts=options.parts
    ) as network:
        run = network.run
        split, is_seen = split_to_score(run, options.data, options.split)
        batch = replace(run.settings, batch_size=min(run.settings.batch_size, len(split)))
        sizes, fast = (run.image_shape, len(run.class_names)), run.settings.is_fast(options.fast)
        check_memory(batch, *sizes, fast, options.memory_limit, training=False)
        if run.latest and not run.best:
            note(f"No epoch has finished yet; scoring step {run.step}")
        if "loss" in run.parts and not network.parts.loss:
            note(f"The loss here is the default one; the run trained on {run.parts['loss']!r}")
        scores, lengths = network.score(split)
    if not math.isfinite(scores["loss"]):
        raise CapsNetError(f"the loss of {options.checkpoint} is not finite on this data")
    results = scores | {"split": options.split}
    results |= classification_metrics(lengths, split.labels, run.class_names, is_seen)
    print(json.dumps(results) if options.json else results_as_text(results))


def print_shapes(build_graph: Callable[..., Tensors], options: argparse.Namespace) -> None:
    """The graph that train builds with the same flags."""
    changes, preset, sizes = given_settings(options), options.preset, (MNIST_SHAPE, 10)
    if options.data:
        data = load_data(options.data)
        sizes = data.image_shape, len(data.class_names)
        preset = preset or preset_for(data, changes.get("stem"))[0]
    settings = as_settings(preset, PRESETS["article"], changes)
    parts = load_parts(options.parts)
    with tf.Graph().as_default():
        tensors = build_graph(settings, *sizes, fast=bool(options.fast), parts=parts)
        for name, tensor in tensors.items():
            print(f"{name:29} {'op' if name == 'training_op' else describe_shape(name, tensor)}")
        print(f"{sum(each.shape.num_elements() for each in tf.trainable_variables()):,} parameters")
