"""Train on several devices of one machine, with tf.distribute (docs/devices.md).

Each device runs a replica of the graph on its shard of the batch. The replicas' gradients are
summed, and the machine takes the usual step on its one set of variables. So scoring and
checkpoints are one device's.
"""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from capsnet_support.attaching.script import Script
from capsnet_support.attaching.source import Built
from capsnet_support.devices.one_device import Build, Strategy, gpu_names
from capsnet_support.messages import CapsNetError
from capsnet_support.model.deep_stem import SHARD, Shard
from capsnet_support.model.layers import KEPT
from capsnet_support.model.muon import Gradients
from capsnet_support.model.winograd import FROM_WEIGHTS
from capsnet_support.settings import Settings
from capsnet_support.tf1 import Feed, Tensors, tf, tf2


class Replicas(Strategy):
    """Several devices of one machine."""

    def __init__(self, devices: int) -> None:
        self.devices, kind = devices, "GPU" if gpu_names() else "CPU"
        counts = {"GPU": 0, kind: devices}
        self.config = tf.ConfigProto(allow_soft_placement=True, device_count=counts)
        names = [f"/{kind}:{index}" for index in range(devices)]
        with tf.Graph().as_default():
            reduction = tf2.distribute.ReductionToOneDevice()
            self.distribution = tf2.distribute.MirroredStrategy(names, reduction)

    def sum_over_replicas(self, replica: Callable[[], tf.Tensor]) -> tf.Tensor:
        """Build `replica` on each device, and sum what they return on the first."""
        extended, results = self.distribution.extended, self.distribution.run(replica)
        total = extended.reduce_to("SUM", results, extended.worker_devices[0])
        return self.distribution.experimental_local_results(total)[0]

    def training_graph(self, build: Build, script: Script, settings: Settings) -> Built:
        def optimise(_: tf.Tensor, rate: tf.Tensor) -> tf.Operation:
            gradients = self.summed_gradients(build, settings)
            return script.training_step(self.loss, rate, settings, gradients)

        self.tensors = build(settings, optimiser=optimise)  # it scores, and holds the variables
        return self.tensors

    def summed_gradients(self, build: Build, settings: Settings) -> Gradients:
        replicas, graph = self.devices * self.workers, tf.get_default_graph()
        self.replicas: list[tuple[Tensors, Shard]] = []
        variables = tf.global_variables()
        unshared = {key: tf.get_collection(key) for key in (FROM_WEIGHTS, KEPT)}
        of_shard = replace(settings, batch_size=math.ceil(settings.batch_size / replicas))
        trained: list[tf.Variable] = []
        scopes: list[str] = []

        def gradients_and_loss() -> tf.Tensor:
            """One replica's, end to end in one vector, so that they are summed at once."""
            with tf.variable_scope("", reuse=True), tf.name_scope("shard") as scope:
                scopes.append(scope)
                shard = Shard(tf.placeholder(tf.float32, ()), tf.placeholder(tf.float32, ()))
                tensors: Tensors = {}
                self.replicas.append((tensors, shard))  # now, since the replicas take turns
                SHARD.set(shard)  # each replica is built in a thread of its own
                tensors |= build(of_shard, optimiser=False)
            loss, weights = shard.fraction * tensors["loss"], tf.trainable_variables()
            pairs = zip(tf.gradients(loss, weights), weights, strict=True)
            found = {weight: gradient for gradient, weight in pairs if gradient is not None}
            trained[:] = found
            results = *found.values(), loss, shard.fraction * tensors["accuracy"]
            return tf.concat([tf.reshape(each, [-1]) for each in results], 0)

        sums = self.sum_over_replicas(gradients_and_loss)
        if len(tf.global_variables()) > len(variables):
            raise CapsNetError("on several devices, a part must make variables by capsnet.variable")
        *flat, scores = tf.split(sums, [*(math.prod(each.shape) for each in trained), 2])
        self.loss, self.accuracy = scores[0], scores[1]
        # Scoring needs none of the replicas, and one of them suffices to move the statistics.
        for key, collection in unshared.items():
            graph.get_collection_ref(key)[:] = collection
        updates = graph.get_collection_ref(tf.GraphKeys.UPDATE_OPS)
        updates[:] = [each for each in updates if each.name.startswith(scopes[0])]
        return [(tf.reshape(g, w.shape), w) for g, w in zip(flat, trained, strict=True)]

    def shard(self, feed: Feed) -> Feed:
        """Cut the feed of the whole batch into one for this machine's replicas."""
        values = {name: feed[each] for name, each in self.tensors.items() if each in feed}
        if len(values) < len(feed):
            raise CapsNetError("on several devices, each tensor that the loop feeds needs a name=")
        images, rate = len(values["X"]), self.tensors["learning_rate"]
        shards = np.array_split(np.arange(images), self.devices * self.workers)
        sharded = {rate: values["learning_rate"]}
        own_shards = shards[self.index * self.devices :][: self.devices]
        for (tensors, shard), rows in zip(self.replicas, own_shards, strict=True):
            sharded |= {shard.fraction: len(rows) / images, shard.whole_batch: images}
            rows = rows if len(rows) else np.array([0])  # an image that counts for nothing
            for name, value in values.items():
                is_fixed = tensors[name].shape.is_fully_defined()
                by_image = np.shape(value)[:1] == (images,) and not is_fixed
                sharded[tensors[name]] = np.asarray(value)[rows] if by_image else value
        return sharded
