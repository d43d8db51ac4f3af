"""The networks that are compared: how to time, train and open one."""

import functools
import math
import statistics
import timeit
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

import capsnet
from capsnet_support.attaching.parts import DEFAULT_PARTS, Parts, training_feed
from capsnet_support.checkpoint.read import holds_run, read_run
from capsnet_support.data.batches import training_batch
from capsnet_support.data.dataset import Dataset, Split
from capsnet_support.data.loading import Source
from capsnet_support.devices.memory import Footprint, default_limit_gb
from capsnet_support.messages import CapsNetError
from capsnet_support.model.backbone import frozen_features
from capsnet_support.run import Run
from capsnet_support.scoring.network import Network, Trained
from capsnet_support.settings import Settings
from capsnet_support.tf1 import tf
from capsnet_support.training.features import FeatureCache
from capsnet_tools.compare.baseline import baseline_parts, baseline_settings
from capsnet_tools.exporting.weights import save_weights

TIMED_STEPS = 3
SCORING_COST = 1 / 3  # of an image, against a training step's


def lasting(settings: Settings, steps: int, validations: int) -> Settings:
    """Fit the whole schedule into `steps`, rounded up so that the validations are evenly spaced."""
    epochs = min(validations, steps)
    decay = settings.decay ** (settings.epochs / epochs)
    return replace(settings, epochs=epochs, epoch_steps=math.ceil(steps / epochs), decay=decay)


def keep_each_epoch(network: Network, split: Split, *, folder: Path) -> dict[str, float]:
    run = network.run
    graph = capsnet.SCRIPT.plain_graph(run, network.parts, optimiser=False)
    save_weights(network.session, graph, folder / f"epoch-{len(run.history) + 1}", run)
    return {}


@dataclass(frozen=True)
class Contender:
    """One network."""

    kind: str  # its label in the tables
    folder: Path
    settings: Settings
    parts: Parts = DEFAULT_PARTS
    task: str = Run.task
    backbone: str | Path | None = None
    feature_cache: FeatureCache = field(default_factory=FeatureCache)
    keeps_epochs: bool = False  # as checkpoints inside its folder, called epoch-1 and so on
    is_stored: bool = False  # whether the folder holds a finished run, which is only scored

    def baseline(self) -> "Contender":
        settings = baseline_settings(self.settings)
        return replace(self, settings=settings, parts=baseline_parts(self.parts, self.settings))

    def lasting(self, steps: int, validations: int) -> "Contender":
        return replace(self, settings=lasting(self.settings, steps, validations))

    def seconds_left(self, data: Dataset, seconds_per_step: float) -> float:
        """Roughly: the steps, and a pass over the images of each validation and of the test."""
        settings, epoch_steps = self.settings, self.settings.steps_per_epoch(len(data.train))
        done = read_run(self.folder).step if holds_run(self.folder) else 0
        steps = settings.epochs * epoch_steps - done
        scored = math.ceil(steps / epoch_steps) * len(data.validation) + len(data.test)
        return seconds_per_step * (steps + SCORING_COST * scored / settings.batch_size)

    def seconds_per_step(self, data: Dataset, timing_seconds: float = 0.0) -> float:
        """The median of a few steps, and of more until they have taken `timing_seconds`."""
        footprint = Footprint.of(capsnet.SCRIPT, self.settings, data.sizes, self.parts, fast=True)
        footprint.check(self.settings.batch_size, default_limit_gb())
        next_batch = self.parts.batches or training_batch
        with tf.Graph().as_default(), tf.Session() as session:
            tensors = capsnet.SCRIPT.build_graph(
                self.settings, *data.sizes, fast=True, parts=self.parts
            )

            def step() -> None:
                feed = training_feed(next_batch(data.train, self.settings, 0), tensors)
                if frozen := frozen_features(session.graph):  # training runs a backbone only once
                    shape = len(feed[tensors["X"]]), frozen.features.shape[1]
                    feed[frozen.features] = np.ones(shape)
                session.run(tensors["training_op"], feed)

            session.run(tf.global_variables_initializer())
            step()  # the first also prepares the graph
            times: list[float] = []
            while len(times) < TIMED_STEPS or sum(times) < timing_seconds:
                times.append(timeit.timeit(step, number=1))
            return statistics.median(times)

    def fit(self, source: Source) -> Run:
        """Train, or resume. A finished run is only checked against the settings and the parts."""
        stored = read_run(self.folder).settings if holds_run(self.folder) else self.settings
        if stored.routing != self.settings.routing:  # `fit` resumes a routing's earlier form
            raise CapsNetError(
                f"{self.folder} holds a run of {stored.routing}, not of {self.settings.routing}; "
                "move it away, or choose another --output"
            )
        options = self.parts.given()
        if self.keeps_epochs:
            options["validation"] = functools.partial(keep_each_epoch, folder=self.folder)
        options["task"], options["feature_cache"] = self.task, self.feature_cache
        options["backbone"] = self.backbone if self.settings.stem == "pretrained" else None
        return capsnet.fit(source, self.settings, checkpoint=self.folder, fast=True, **options)

    def open(self, inner: str = "") -> Network:
        """Its best weights, or those of a checkpoint inside its folder."""
        parts = replace(self.parts, loss=None)
        return Trained.read(capsnet.SCRIPT, self.folder / inner, parts).open(fast=True)
