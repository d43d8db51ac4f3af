"""Train on several devices of one machine, with tf.distribute (docs/devices.md).

Each device runs a replica of the graph on its shard of the batch. The replicas' gradients are
summed, and the machine takes the usual step on its one set of variables. So scoring and
checkpoints are one device's.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from types import SimpleNamespace

import numpy as np

from capsnet_support.devices.one_device import Feed, Strategy, gpu_names
from capsnet_support.messages import CapsNetError
from capsnet_support.model.batch_statistics import SHARD, Shard
from capsnet_support.model.winograd import FROM_WEIGHTS
from capsnet_support.settings import Settings
from capsnet_support.tf1 import Tensors, tf, tf2


class Replicas(Strategy):
    """Several devices of one machine."""

    def __init__(self, devices: int) -> None:
        self.devices, kind = devices, "GPU" if gpu_names() else "CPU"
        self.config = tf.ConfigProto(
            allow_soft_placement=True, device_count={"GPU": 0, kind: devices}
        )
        names = [f"/{kind}:{index}" for index in range(devices)]
        with tf.Graph().as_default():
            self.distribution = tf2.distribute.MirroredStrategy(
                names, tf2.distribute.ReductionToOneDevice()
            )

    def sum_over_replicas(self, replica: Callable[[], tf.Tensor]) -> tf.Tensor:
        """Build `replica` on each device, and sum what they return on the first."""
        first_device = self.distribution.extended.worker_devices[0]
        total = self.distribution.extended.reduce_to(
            "SUM", self.distribution.run(replica), first_device
        )
        return self.distribution.experimental_local_results(total)[0]

    def training_graph(
        self, build: Callable[..., Tensors], step: Callable[..., tf.Operation], settings: Settings
    ) -> Tensors:
        replicas, graph = self.devices * self.workers, tf.get_default_graph()
        self.tensors = build(settings, optimiser=False)  # it scores, and holds the variables
        self.replicas: list[tuple[Tensors, Shard]] = []
        variables, from_weights = tf.global_variables(), tf.get_collection(FROM_WEIGHTS)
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
        graph.get_collection_ref(FROM_WEIGHTS)[:] = from_weights
        updates = graph.get_collection_ref(tf.GraphKeys.UPDATE_OPS)
        updates[:] = [each for each in updates if each.name.startswith(scopes[0])]
        pairs = [
            (tf.reshape(gradient, weight.shape), weight)
            for gradient, weight in zip(flat, trained, strict=True)
        ]
        training_op = step(self.loss, self.tensors["learning_rate"], settings, pairs)
        return self.tensors | {"training_op": training_op}

    def for_the_loop(self, net: SimpleNamespace, tensors: Tensors) -> SimpleNamespace:
        return SimpleNamespace(**vars(net) | {"training_op": tensors["training_op"]})

    def loss_and_accuracy(self, tensors: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        return self.loss, self.accuracy

    def shard(self, feed: Feed) -> Feed:
        """Cut the feed of the whole batch into one for this machine's replicas."""
        values = {name: feed[each] for name, each in self.tensors.items() if each in feed}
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
