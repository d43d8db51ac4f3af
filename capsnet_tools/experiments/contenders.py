"""The networks that an experiment compares: how to time, train and open one."""

import math
import statistics
import timeit
from dataclasses import dataclass, replace
from pathlib import Path

from numpy.typing import ArrayLike

import capsnet
from capsnet_support.checkpoint.read import holds_run, read_run
from capsnet_support.data.dataset import Dataset
from capsnet_support.model.memory import MEMORY_LIMIT_GB, check_memory
from capsnet_support.model.parts import DEFAULT_PARTS, Parts, training_feed
from capsnet_support.settings import Settings
from capsnet_support.tf1 import tf
from capsnet_tools.experiments.baseline import baseline_parts, baseline_settings

EPOCHS = 10  # validations in a run, whatever its length
TIMED_STEPS = 3


@dataclass(frozen=True)
class Contender:
    """One network. Those of one preset take the same number of steps."""

    preset: str
    kind: str
    folder: Path
    settings: Settings
    parts: Parts = DEFAULT_PARTS

    @property
    def label(self) -> str:
        return f"{self.preset}, {self.kind}"

    def baseline(self, folder: Path) -> "Contender":
        settings, parts = (
            baseline_settings(self.settings),
            baseline_parts(self.parts, self.settings),
        )
        return replace(self, kind="baseline", folder=folder, settings=settings, parts=parts)

    def in_bfloat16(self) -> "Contender":
        """Only the deep stem has 16 bits."""
        return replace(self, settings=replace(self.settings, bfloat16=self.settings.stem == "deep"))

    def lasting(self, steps: int) -> "Contender":
        """Fit the preset's whole schedule into `steps`, rounded up to whole epochs."""
        epochs = min(EPOCHS, steps)
        decay = self.settings.decay ** (self.settings.epochs / epochs)
        epoch_steps = math.ceil(steps / epochs)
        settings = replace(self.settings, epochs=epochs, epoch_steps=epoch_steps, decay=decay)
        return replace(self, settings=settings)

    def as_begun(self) -> "Contender":
        """A network that another release began keeps its settings."""
        if not holds_run(self.folder):
            return self
        return replace(self, settings=read_run(self.folder).settings)

    def steps_left(self) -> int:
        done = read_run(self.folder).step if holds_run(self.folder) else 0
        return self.settings.epochs * self.settings.epoch_steps - done

    def is_finished(self) -> bool:
        """Whether its last validation, too, is done."""
        return holds_run(self.folder) and len(read_run(self.folder).history) == self.settings.epochs

    def seconds_per_step(self, data: Dataset, timing_seconds: float = 0.0) -> float:
        """The median of a few steps, and of more until they have taken `timing_seconds`."""
        classes = len(data.class_names)
        check_memory(self.settings, data.image_shape, classes, True, MEMORY_LIMIT_GB)
        next_batch = self.parts.batches or capsnet.training_batch
        with tf.Graph().as_default(), tf.Session() as session:
            tensors = capsnet.build_graph(
                self.settings, data.image_shape, classes, fast=True, parts=self.parts
            )

            def step() -> None:
                batch = next_batch(data.train, self.settings, 0)
                session.run(tensors["training_op"], training_feed(batch, tensors))

            session.run(tf.global_variables_initializer())
            step()  # the first also prepares the graph
            times: list[float] = []
            while len(times) < TIMED_STEPS or sum(times) < timing_seconds:
                times.append(timeit.timeit(step, number=1))
            return statistics.median(times)

    def train(self, data: Dataset) -> None:
        arrays: dict[str, ArrayLike] = {
            "x_train": data.train.pixels,
            "y_train": data.train.labels,
            "x_val": data.validation.pixels,
            "y_val": data.validation.labels,
            "class_names": data.class_names,
        }
        capsnet.fit(arrays, self.settings, checkpoint=self.folder, fast=True, **vars(self.parts))

    def open(self, inner: str = "") -> capsnet.Network:
        """Its best weights, or those of a checkpoint inside its folder."""
        return capsnet.restore(
            self.folder / inner,
            fast=True,
            primary_capsules=self.parts.primary_capsules,
            routing=self.parts.routing,
        )

    def effort(self) -> dict[str, float]:
        run = read_run(self.folder)
        return {"Steps": run.step, "Minutes": run.seconds / 60}
