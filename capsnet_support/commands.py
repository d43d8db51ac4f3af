"""The bodies of eval and shapes."""

import argparse
import json
import math
from dataclasses import replace
from typing import Any

from capsnet_support.arrays import MNIST_CLASSES, MNIST_SHAPE
from capsnet_support.errors import CapsNetError
from capsnet_support.files import write_atomically
from capsnet_support.messages import note
from capsnet_support.model.memory import Footprint
from capsnet_support.model.network import Trained
from capsnet_support.model.parts_file import load_parts
from capsnet_support.model.script import Script
from capsnet_support.model.sizes import describe_shape
from capsnet_support.model.tiles import tiles_untouched
from capsnet_support.scoring.doubt import leads
from capsnet_support.scoring.predictions_file import answer_rows, as_csv, check_replaceable
from capsnet_support.scoring.results import results_on
from capsnet_support.scoring.split import split_to_score
from capsnet_support.scoring.text import results_as_text
from capsnet_support.settings import constant_of, edits_since, refuse_idle
from capsnet_support.tf1 import tf
from capsnet_support.training.new_run import new_run, preset_for_data, say_what_holds
from capsnet_support.training.options import TrainOptions


def given_flags(options: argparse.Namespace) -> dict[str, Any]:
    flags = {name: value for name, value in vars(options).items() if value is not None}
    return {name: value for name, value in flags.items() if name not in ("command", "action")}


def evaluate(script: Script, options: argparse.Namespace) -> None:
    script.refuse_edits("eval", "load_mnist", "batches", "evaluate")
    if script.source.edited("score"):
        note("Note: eval does not run your edited `score`, which only validates in train")
    if options.predictions:
        check_replaceable(options.predictions)
    trained = Trained.read(script, options.checkpoint, load_parts(options.parts))
    run, fast = trained.run, trained.run.settings.is_fast(options.fast)
    split, is_seen = split_to_score(run, options.data, options.split)
    footprint = Footprint.of(script, run.settings, run.sizes, trained.parts, fast)
    batch_size = min(options.batch_size or run.settings.batch_size, len(split))
    footprint.check(batch_size, options.memory_limit, training=False)
    if run.latest and not run.best:
        note(f"No epoch has finished yet; scoring step {run.step}")
    if "loss" in run.parts and not trained.parts.loss:
        note(f"The loss here is the default one; the run trained on {run.parts['loss']!r}")
    for name, value in edits_since(script.article, run.edits).items():
        if value != (own := getattr(run.settings, name)):
            note(f"Note: the run was trained with {constant_of(name)} at {own}, not at {value}")
    with tiles_untouched(), trained.open(fast, options.batch_size) as network:
        results, lengths = results_on(network, split, is_seen)
    if not math.isfinite(results["loss"]):
        raise CapsNetError(f"the loss of {options.checkpoint} is not finite on this data")
    if options.predictions:
        is_doubtful = leads(lengths) < run.sure_lead
        columns = {"doubtful": is_doubtful.astype(int), "seen": is_seen.astype(int)}
        options.predictions.parent.mkdir(parents=True, exist_ok=True)
        rows = answer_rows(split, lengths, run.class_names, columns)
        write_atomically(options.predictions, as_csv(rows))
    results["split"] = options.split
    print(json.dumps(results) if options.json else results_as_text(results))


def print_shapes(script: Script, flags: dict[str, Any]) -> None:
    """The graph that train builds with the same flags. MNIST's sizes need no download."""
    options = TrainOptions.of(script, flags.pop("data", None), flags.pop("preset", None), "", flags)
    if options.data:
        run, _ = new_run(replace(options, memory_limit=math.inf), None)
        settings, sizes = run.settings, run.sizes
    else:
        preset = None if options.settings else preset_for_data(options, None)
        settings, sizes = options.settings_over(None, preset), (MNIST_SHAPE, MNIST_CLASSES)
        refuse_idle(settings, options.changes)
        say_what_holds(options, settings, sizes, preset)
    with tf.Graph().as_default():
        fast = settings.is_fast(options.fast)
        tensors = script.build_graph(settings, *sizes, fast=fast, parts=options.parts)
        for name, tensor in tensors.items():
            print(f"{name:29} {describe_shape(name, tensor)}")
        print(f"{sum(each.shape.num_elements() for each in tf.trainable_variables()):,} parameters")
