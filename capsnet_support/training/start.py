"""How a run starts: fresh, resumed, from other weights, or from the article's checkpoint."""

import contextlib
import functools
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Literal

import numpy as np

from capsnet_support.checkpoint.read import (
    Weights,
    assign,
    holds_run,
    is_prefix,
    read_checkpoint,
    read_run,
    read_variables,
    run_from_shapes,
    with_recovery_hint,
)
from capsnet_support.checkpoint.record import RUN_FILE, Run
from capsnet_support.data.batches import training_batch
from capsnet_support.data.dataset import Dataset
from capsnet_support.data.hashes import seen_hashes
from capsnet_support.errors import CapsNetError, DamagedError
from capsnet_support.files import exclusive_use
from capsnet_support.messages import flag, note, say
from capsnet_support.model.backbone_weights import read_backbone
from capsnet_support.model.network import Network
from capsnet_support.model.parts import Batches
from capsnet_support.model.pretrained_stem import STATISTICS
from capsnet_support.model.probe import check_parts_to_restore, check_parts_to_resume, probe_parts
from capsnet_support.settings import Settings
from capsnet_support.tf1 import Tensors, tf
from capsnet_support.training.auto_settings import is_free, with_values_of
from capsnet_support.training.features import data_with_features, feature_batches
from capsnet_support.training.new_run import new_run, training_data
from capsnet_support.training.one_device import Strategy
from capsnet_support.training.options import TrainOptions

CLASS_VARIABLES = ("W", "hidden1/kernel")  # these have a part for each class


@dataclass
class Start:
    kind: Literal["fresh", "resumed", "other weights", "article's checkpoint"]
    options: TrainOptions
    run: Run
    data: Dataset
    weights: Weights = field(default_factory=dict)

    @property
    def is_fast(self) -> bool:
        return self.run.settings.is_fast(self.options.fast)

    @functools.cached_property
    def next_batch(self) -> Batches:
        own = self.options.parts.batches
        if self.data.train.features is not None:
            return feature_batches(own)
        return own or training_batch

    def build(self, settings: Settings, optimiser: bool = True) -> Tensors:
        """The script's graph, for this run's images, classes and parts."""
        sizes, parts = (self.run.image_shape, len(self.run.class_names)), self.options.parts
        return self.options.build_graph(
            settings, *sizes, fast=self.is_fast, parts=parts, optimiser=optimiser
        )

    def restore_into(self, network: Network, strategy: Strategy) -> None:
        """Replace the variables' first values by the checkpoint's, if the run starts from one."""
        session, variables = network.session, tf.global_variables()
        if self.kind == "other weights":
            take_what_fits(session, variables, self)
        elif self.kind != "fresh":
            assign(session, variables, self.weights)
        elif self.weights:
            assign(session, [each for each in variables if is_backbone(each.op.name)], self.weights)
        has_statistics = STATISTICS[0] in self.weights
        self.weights.clear()  # they are as large as the network
        if self.kind == "article's checkpoint":  # which does not record its loss
            self.run.best_loss = network.score(self.data.validation)[0]["loss"]
        strategy.synchronise(session, self.run, max_steps=self.options.max_steps)
        has_backbone = "dropout" in network.tensors and self.run.settings.stem == "pretrained"
        if has_backbone and len(self.run.history) < self.run.settings.epochs:
            is_new = not (has_statistics or self.run.step)
            self.data = data_with_features(self.data, network, set_statistics=is_new)


def settings_to_resume(options: TrainOptions, run: Run) -> Settings:
    settings = options.settings_over(run.settings)
    left_to_data = [name for name in run.suited if is_free(name, settings, options.changes)]
    settings = with_values_of(run.settings, left_to_data, settings)
    saved, asked = asdict(run.settings), asdict(settings)
    depends_on_length = settings.schedule == "linear" or settings.plain_finish > 0
    if not depends_on_length and settings.epochs >= len(run.history):
        del asked["epochs"]
    if options.init_from:
        saved["init_from"], asked["init_from"] = run.init_from, options.origin
    if changed := [name for name in asked if asked[name] != saved[name]]:
        conflicts = ", ".join(f"{flag(name)} {saved[name]}, not {asked[name]}" for name in changed)
        raise CapsNetError(
            f"conflicting settings: the run in {options.folder} has {conflicts}; "
            "resume it as it is, or choose another --checkpoint"
        )
    return settings


def resume(options: TrainOptions) -> Start:
    folder, run = options.folder, read_run(options.folder)
    if run.latest is None:
        raise CapsNetError(
            f"{folder} holds finished weights, which train never overwrites; "
            f"use --init-from {folder} with another --checkpoint"
        )
    settings = settings_to_resume(options, run)
    probes = probe_parts(options.build_graph, run, options.parts, settings.is_fast(options.fast))
    check_parts_to_resume(run, options.parts, probes, folder)
    try:
        weights = read_variables(folder / run.latest)
    except DamagedError as damage:
        raise with_recovery_hint(damage, folder) from damage
    options.admit(settings, run.image_shape, len(run.class_names))
    data = training_data(options, run, functools.partial(options.admit, settings), own=True)
    if data.fingerprint() != run.data_fingerprint:
        raise CapsNetError(
            f"the run in {folder} was trained on other data ({run.data}); "
            f"to build on it, use --init-from {folder} with another --checkpoint"
        )
    run = replace(run, settings=settings, data=data.source, parts=options.parts.names())
    run.probes, run.seen = run.probes or probes, run.seen or seen_hashes(data, {})
    if run.first_label is None:
        run.first_label = data.first_label
    return Start("resumed", options, run, data, weights)


def is_backbone(name: str) -> bool:
    return name.startswith("backbone/")


def first_backbone(options: TrainOptions, run: Run) -> Weights:
    if run.settings.stem != "pretrained":
        return {}
    return read_backbone(options.backbone, run.image_shape)


def from_other_weights(options: TrainOptions, checkpoint: str | Path) -> Start:
    earlier, _, weights = read_checkpoint(checkpoint)
    check_parts_to_restore(earlier, options.parts, options.build_graph, checkpoint)
    run, data = new_run(options, earlier)
    if run.class_names != earlier.class_names:
        for name in CLASS_VARIABLES:  # even if there are as many classes as before
            weights.pop(name, None)
    elif (present := len(np.unique(data.train.labels))) < len(run.class_names):
        note(
            f"Note: the data has {present} of the checkpoint's {len(run.class_names)} classes, "
            "and the run keeps them all; if its classes are new ones, give it class_names"
        )
    if not any(map(is_backbone, weights)):
        weights |= first_backbone(options, run)
    return Start("other weights", options, run, data, weights)


def plan_start(options: TrainOptions) -> Start:
    folder = options.folder
    if holds_run(folder):
        return resume(options)
    if options.init_from:
        return from_other_weights(options, options.init_from)
    if is_prefix(folder):
        run, data = new_run(options, run_from_shapes(folder))
        return Start("article's checkpoint", options, run, data, read_variables(folder))
    run, data = new_run(options, None)
    return Start("fresh", options, run, data, first_backbone(options, run))


@contextlib.contextmanager
def starting(options: TrainOptions, strategy: Strategy) -> Iterator[Start]:
    """Yield the start, and hold the folder meanwhile. Refused input leaves no folder behind."""
    folder = options.folder

    def planned() -> Start:
        start = plan_start(options)
        strategy.check_batch_size(start.run.settings.batch_size)
        return start

    if not strategy.is_chief:
        yield planned()
        return
    if folder.is_dir():
        with exclusive_use(folder):
            yield planned()
        return
    start = planned()
    with exclusive_use(folder):
        if (folder / RUN_FILE).exists():
            raise CapsNetError(f"{folder} was in use by another train; run train again")
        yield start


def take_what_fits(session: tf.Session, variables: list[tf.Variable], start: Start) -> None:
    def fits(variable: tf.Variable) -> bool:
        value = start.weights.get(variable.op.name)
        return value is not None and variable.shape == value.shape

    def layer(variable: tf.Variable) -> str:
        return str(variable.op.name.split("/")[0])

    trainable = [each for each in variables if each.trainable]
    fresh = {layer(each): None for each in trainable if not fits(each)}
    kept = {layer(each): None for each in trainable if layer(each) not in fresh}
    taken = [each for each in variables if fits(each) and layer(each) not in fresh]
    assign(session, taken, start.weights)
    afresh = f"; starting afresh: {', '.join(fresh)}" if fresh else ""
    say(f"Kept from {start.run.init_from}: {', '.join(kept) or 'nothing'}{afresh}")
