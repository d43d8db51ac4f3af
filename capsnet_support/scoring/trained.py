"""Read a checkpoint, check that the script still fits it, and open it as a `Network`."""

import contextlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from capsnet_support.attaching.check import check_to_open
from capsnet_support.attaching.edits import Overlay
from capsnet_support.attaching.parts import DEFAULT_PARTS, Parts
from capsnet_support.attaching.script import Script
from capsnet_support.checkpoint.lone import lone_prefix, lone_record
from capsnet_support.checkpoint.read import Weights, assign, read_checkpoint, reading
from capsnet_support.data.loading import load_data
from capsnet_support.devices.one_device import make_gpus_exact
from capsnet_support.messages import CapsNetError
from capsnet_support.model.layers import training_flag
from capsnet_support.run import Run
from capsnet_support.scoring.network import Network
from capsnet_support.settings import edits_since
from capsnet_support.tf1 import Tensors, tf


def check_lone_network(script: Script, prefix: Path) -> None:
    """By the script's own test, on its own graph."""
    own = script.copy()
    with tf.Graph().as_default(), tf.Session() as session:
        own.build_network()
        saver = tf.train.Saver()
        try:
            with reading(prefix) as name:
                own.tf = Overlay(tf, train=Overlay(tf.train, latest_checkpoint=lambda _: name))
                own.restore_or_init(session, saver, str(prefix.parent), lone_record(prefix))
        except SystemExit:
            raise CapsNetError(
                f"the network has changed since {prefix.parent} was trained; give capsnet.py the "
                "edits of the script that trained it, or choose another --checkpoint"
            ) from None


def as_lone_run(script: Script, run: Run, prefix: Path) -> Run:
    check_lone_network(script, prefix)
    settings = replace(script.article, epochs=max(script.article.epochs, len(run.history)))
    height, width, channels = script.copy().image_shape
    run = replace(run, settings=settings, image_shape=(height, width, channels))
    run.edits = edits_since(script.article, {})
    if run.data != "mnist":  # only the images themselves tell what kind they are
        run.preparation = "resize"
        with contextlib.suppress(CapsNetError, OSError):
            if (data := load_data(run.data, run)).fingerprint() == run.data_fingerprint:
                run.preparation, run.ground = data.kind.preparation, data.kind.background
    return run


class TensorsWithoutOptimiser(Tensors):
    """Adam triples a network's memory, so `training_op` is built when it is first looked up."""

    add_optimiser: Callable[[], tf.Operation]

    def __missing__(self, name: str) -> tf.Operation:
        if name != "training_op":
            raise KeyError(name)
        self[name] = self.add_optimiser()
        return self[name]


@dataclass(frozen=True)
class Trained:
    """A checkpoint in memory, which the script and the parts are known to fit."""

    script: Script
    run: Run
    prefix: Path
    weights: Weights
    parts: Parts

    @classmethod
    def read(cls, script: Script, checkpoint: str | Path, parts: Parts = DEFAULT_PARTS) -> Self:
        run, prefix, weights = read_checkpoint(checkpoint)
        if lone_prefix(prefix):
            run = as_lone_run(script, run, prefix)
        check_to_open(script, run, parts, checkpoint)
        return cls(script, run, prefix, weights, parts)

    def open(
        self, fast: bool | None = False, batch_size: int | None = None, can_train: bool = True
    ) -> Network:
        """Build the run's graph without its optimiser, and load the weights.

        Without `can_train` it has no branches for training, which other runtimes cannot take.
        """
        script, run = self.script, self.run
        if batch_size is not None:
            run = replace(run, settings=replace(run.settings, batch_size=batch_size))
        settings, fast = replace(run.settings, bfloat16=False), run.settings.is_fast(fast)
        make_gpus_exact()
        with tf.Graph().as_default():
            if not can_train:
                training_flag(fixed=False)
            built = script.build_graph(
                settings, *run.sizes, fast=fast, parts=self.parts, optimiser=False
            )
            session, tensors = tf.Session(), TensorsWithoutOptimiser(built)
            assign(session, tf.global_variables(), self.weights)

        def add_optimiser() -> tf.Operation:
            with session.graph.as_default(), session.graph.name_scope(None):
                earlier = len(tf.global_variables())
                training_op = script.training_step(built["loss"], built["learning_rate"], settings)
                session.run(tf.variables_initializer(tf.global_variables()[earlier:]))
            return training_op

        tensors.add_optimiser = add_optimiser
        return Network(run, tensors, session, self.parts)
