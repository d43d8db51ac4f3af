"""Take two steps of the script's own `train`, to see what it feeds and how it moves the weights.

They minimise a stand-in loss. The real gradients pass ReLUs, which another CPU's rounding can tip.
"""

import contextlib
import math
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace
from typing import Any, Self
from unittest import mock

import numpy as np

from capsnet_support.arrays import Array, random_state
from capsnet_support.attaching.edits import Overlay
from capsnet_support.attaching.parts import faults_of
from capsnet_support.attaching.script import Script
from capsnet_support.attaching.source import Built
from capsnet_support.data.dataset import Split
from capsnet_support.messages import CapsNetError
from capsnet_support.run import Run
from capsnet_support.tf1 import Feed, depends_on, tf

BINS = 1009  # a prime
# One op at a time, so that an edit's two updates of one variable keep their order.
CONFIG = tf.ConfigProto(device_count={"GPU": 0}, inter_op_parallelism_threads=-1)
CONFIG.graph_options.rewrite_options.disable_meta_optimizer = True  # each fetch runs only once


def fixed_values(key: str, shape: Sequence[int]) -> Array:
    """Normal values. They repeat, since drawing millions would be slow, and so must sum to 0."""
    values = random_state("check", key).standard_normal(BINS)
    return np.resize((values - values.mean()).astype("float32"), shape)


def fixed_weights(variables: list[tf.Variable]) -> Feed:
    """A feed for their initialisers, of sizes at which no layer saturates or dies away."""
    feed = {}
    for each in variables:
        values, shape = fixed_values(each.op.name, each.shape), each.shape.as_list()
        inputs = shape[-1] if len(shape) == 5 else math.prod(shape[:-1])  # of a W, or a kernel
        weights = values / math.sqrt(inputs) if len(shape) > 1 else 0.3 + 0.2 * np.tanh(values)
        feed[each.initializer.inputs[1]] = weights
    return feed


def open_to_read_only(file: str, mode: str = "r", *more: Any, **options: Any) -> Any:
    return Path(file if "r" in mode else os.devnull).open(mode, *more, **options)


class LoopSession(tf.Session):  # type: ignore[misc]
    """When the loop runs `training_op`, `on_step` stands between it and `run`."""

    training_op: tf.Operation | None = None
    on_step: Any = None

    def run(self, fetches: Any, feed_dict: Any = None, *more: Any, **options: Any) -> Any:
        def run(fetches: Any, feed: Any) -> Any:
            return tf.Session.run(self, fetches, feed, *more, **options)

        if not (feed_dict and any(each is self.training_op for each in tf.nest.flatten(fetches))):
            return run(fetches, feed_dict)
        feed = {self.graph.as_graph_element(key): value for key, value in feed_dict.items()}
        return self.on_step(run, fetches, feed)

    def __enter__(self) -> Self:
        self.defaults = contextlib.ExitStack()
        self.defaults.enter_context(self.graph.as_default())
        self.defaults.enter_context(self.as_default())
        return self

    def __exit__(self, *exception: object) -> None:
        self.defaults.close()  # and the Session stays open for the last save


class LoopTrial:
    """Each method that has the name of one of the script's functions takes its place."""

    def __init__(self, script: Script, run: Run, build: Callable[..., Built], train: Split) -> None:
        self.script, self.settings, self.build = script, replace(run.settings, muon_factor=0), build
        self.batch, self.feeds = train[: run.settings.batch_size], dict[str, Any]()
        self.session: LoopSession | None = None
        own, images = script.with_settings(run.settings), (train.pixels, train.labels)
        own.image_shape, own.caps2_n_caps = run.sizes
        for name in ("build_network", "restore_or_init", "batches"):
            setattr(own, name, getattr(self, name))
        own.open_run = lambda *_: ({"history": [], "best_loss": math.inf}, images, images)
        # Nothing is printed or written.
        own.save_best = own.print = mock.Mock()
        own.open = open_to_read_only
        own.tf = Overlay(own.tf, train=Overlay(tf.train, Saver=mock.Mock()))
        own.tf.summary = Overlay(tf.summary, FileWriter=mock.MagicMock())
        own.tf.Session = lambda target="", graph=None, config=None: LoopSession("", graph, CONFIG)
        with tempfile.TemporaryDirectory() as folder, faults_of(script.source.path):
            own.train(run.data, folder, 2)
        assert self.session
        with contextlib.closing(self.session):
            last = self.session.run(self.trained)
        before = np.concatenate([np.ravel(each)[:BINS] for each in self.first.values()])
        self.step: Array = np.concatenate([np.ravel(each)[:BINS] for each in last]) - before
        self.decay: Array = self.step[before < 0]  # no gradient reaches these

    def build_network(self) -> SimpleNamespace:
        self.tensors = self.build(self.optimise)
        net = self.tensors.net
        net.loss = net.accuracy = tf.constant(0.5)
        return net

    def optimise(self, loss: tf.Tensor, rate: tf.Tensor) -> tf.Operation:
        self.variables = tf.global_variables()  # without the optimiser's
        self.trained: Any = sorted(tf.trainable_variables(), key=lambda each: each.op.name)
        squares = [tf.nn.l2_loss(tf.nn.relu(each)) for each in self.trained]
        return self.script.training_step(tf.add_n(squares), rate, self.settings)

    def restore_or_init(self, session: LoopSession, *_: object) -> None:
        self.first: Feed = fixed_weights(self.trained)
        session.run(tf.global_variables_initializer(), self.first)
        session.training_op, session.on_step = self.tensors.net.training_op, self.run_step
        self.session = session

    def batches(self, *_: object) -> Iterator[tuple[Array, Array, float]]:
        if not self.session:
            raise CapsNetError("the script's train must call restore_or_init before its loop")
        yield self.batch.images, self.batch.labels, 1.0

    def run_step(self, run: Any, fetches: Any, feed: Feed) -> Any:
        feed = {self.tensors["is_training"]: True, self.tensors["learning_rate"]: 0.1} | feed
        for tensor, value in feed.items():
            if depends_on(self.tensors["loss"], tensor):
                self.feeds[tensor.op.name] = np.append(self.feeds.get(tensor.op.name, []), value)
        return run(fetches, feed)
