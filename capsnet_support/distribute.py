"""Train on several devices or machines, with tf.distribute (docs/devices.md).

Each device runs a replica of the graph on its share of the batch. The strategy sums the replicas'
gradients, and each machine takes the usual step on its one set of variables. So scoring and
checkpoints are one device's.
"""

import contextlib
import json
import math
import threading
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from capsnet_support.basics import Array, CapsNetError
from capsnet_support.checkpoints import assign
from capsnet_support.devices import (
    describe_devices,
    gpu_names,
    make_gpus_exact,
    read_cluster,
    wait_for,
)
from capsnet_support.layers import FROM_WEIGHTS
from capsnet_support.messages import flag
from capsnet_support.runs import Run
from capsnet_support.settings import Settings
from capsnet_support.tf1 import Tensors, tf, tf2

MOST_CPU_DEVICES = 16
SILENT_SECONDS = 30  # after which a worker counts as dead
MESSAGE_WORDS = 2**17  # of 8 bytes; a collective has one fixed shape
APART = tf.RunOptions(experimental={"collective_graph_key": 2})  # from the loop's own sums
RUN_PROGRESS = ("step", "seconds", "epoch_loss_sum", "best_loss", "best", "latest", "history")
LOST_PEER = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.UnavailableError,
)
Feed = dict[tf.Tensor, Any]


@dataclass(frozen=True)
class Share:
    """A replica's part of a step's batch."""

    fraction: tf.Tensor
    whole_batch: tf.Tensor  # the images of all the replicas


SHARE: ContextVar[Share | None] = ContextVar("share", default=None)  # while a replica is built


def count_images(X: tf.Tensor) -> tf.Tensor:
    """In the whole batch, even if `X` is only a share of it."""
    share = SHARE.get()
    return share.whole_batch if share else tf.cast(tf.shape(X)[0], tf.float32)


def all_reduce(own: tf.Tensor) -> tf.Tensor:
    """The sum over the replicas. The strategy's own has no gradient on TensorFlow 1's variables."""

    def summed(value: tf.Tensor) -> tf.Tensor:
        return tf.distribute.get_replica_context().merge_call(
            lambda strategy, values: strategy.extended.reduce_to("SUM", values, values), (value,)
        )

    # Every replica's loss depends on the sum, so its gradient is summed too.
    zeros_with_gradient = tf.custom_gradient(lambda value: (tf.zeros_like(value), summed))
    return tf.stop_gradient(summed(own)) + zeros_with_gradient(own)


def batch_norm(maps: tf.Tensor, scale: tf.Tensor, bias: tf.Tensor, epsilon: float) -> Any:
    """As `tf.nn.fused_batch_norm`, by the statistics of the whole batch."""
    if not (share := SHARE.get()):
        return tf.nn.fused_batch_norm(maps, scale, bias, epsilon=epsilon)
    values = tf.cast(maps, tf.float32)  # B,H,W,M
    moments = tf.stack([tf.reduce_mean(each, [0, 1, 2]) for each in (values, tf.square(values))])
    moments = all_reduce(share.fraction * moments)
    mean, variance = moments[0], moments[1] - tf.square(moments[0])
    normalised = tf.nn.batch_normalization(values, mean, variance, bias, scale, epsilon)
    count = share.whole_batch * math.prod(maps.shape[1:3])
    return tf.cast(normalised, maps.dtype), mean, variance * count / tf.maximum(count - 1, 1)


class AdamOnSums(tf.train.AdamOptimizer):  # type: ignore[misc]
    """Adam, on gradients that the replicas have already computed."""

    def __init__(self, rate: tf.Tensor, gradients: list[tuple[tf.Tensor, tf.Variable]]) -> None:
        super().__init__(rate)
        self.gradients = gradients

    def compute_gradients(self, *arguments: Any, **options: Any) -> Any:
        return self.gradients


class Team:
    """What trains a run: here one device, in the subclasses more."""

    devices = workers = 1  # on this machine, and machines
    index = 0  # of this machine
    target = ""  # of a Session: this process, or a worker's server
    config: tf.ConfigProto | None = None

    @property
    def is_chief(self) -> bool:
        """Only the chief writes."""
        return self.index == 0

    def describe(self) -> str:
        return describe_devices(self.devices)

    def check_batch_size(self, batch_size: int) -> None:
        if batch_size < self.devices * self.workers:
            raise CapsNetError(
                f"{self.devices * self.workers} devices cannot share batches of {batch_size}; "
                "--batch-size is the whole batch, so raise it or use fewer"
            )

    def open_session(self, graph: tf.Graph) -> tf.Session:
        make_gpus_exact()
        return tf.Session(self.target, graph, self.config)

    def training_graph(
        self, build: Callable[..., Tensors], step: Callable[..., tf.Operation], settings: Settings
    ) -> Tensors:
        """`build` and `step` are the script's `build_graph` and `training_step`."""
        return build(settings)

    def training_loss(self, tensors: Tensors) -> tf.Tensor:
        return tensors["loss"]

    def share_out(self, feed: Feed) -> Feed:
        return feed

    def start_alike(self, session: tf.Session, run: Run, **options: object) -> None:
        """Refuse workers that disagree, and bring the others to the chief's state."""

    def signal_to_stop(self, own_signal: int) -> int:
        """A signal that any worker has had, or 0."""
        return own_signal


ONE_DEVICE = Team()


class Devices(Team):
    """Several devices of one machine."""

    def __init__(self, devices: int) -> None:
        self.devices, kind = devices, "GPU" if gpu_names() else "CPU"
        self.config = tf.ConfigProto(allow_soft_placement=True, device_count={kind: devices})
        names = [f"/{kind}:{index}" for index in range(devices)]
        with tf.Graph().as_default():
            self.strategy = tf2.distribute.MirroredStrategy(
                names, tf2.distribute.ReductionToOneDevice()
            )

    def sum_over_replicas(self, replica: Callable[[], tf.Tensor], seconds: int = 0) -> tf.Tensor:
        """Build `replica` on each device. Waiting for over `seconds` fails, unless that is 0."""
        options = tf2.distribute.experimental.CommunicationOptions(timeout_seconds=seconds or None)
        first_device = self.strategy.extended.worker_devices[0]
        total = self.strategy.extended.reduce_to(
            "SUM", self.strategy.run(replica), first_device, options
        )
        return self.strategy.experimental_local_results(total)[0]

    def training_graph(
        self, build: Callable[..., Tensors], step: Callable[..., tf.Operation], settings: Settings
    ) -> Tensors:
        replicas, graph = self.devices * self.workers, tf.get_default_graph()
        self.tensors = build(settings, optimiser=False)  # it scores, and holds the variables
        self.replicas: list[tuple[Tensors, Share]] = []
        variables, from_weights = tf.global_variables(), tf.get_collection(FROM_WEIGHTS)
        of_share = replace(settings, batch_size=math.ceil(settings.batch_size / replicas))
        trained: list[tf.Variable] = []
        scopes: list[str] = []

        def gradients_and_loss() -> tf.Tensor:
            """One replica's, end to end in one vector, so that they are summed at once."""
            with tf.variable_scope("", reuse=True), tf.name_scope("share") as scope:
                scopes.append(scope)
                share = Share(tf.placeholder(tf.float32, ()), tf.placeholder(tf.float32, ()))
                tensors: Tensors = {}
                self.replicas.append((tensors, share))  # now, since the replicas take turns
                SHARE.set(share)  # each replica is built in a thread of its own
                tensors |= build(of_share, optimiser=False)
            loss, weights = share.fraction * tensors["loss"], tf.trainable_variables()
            pairs = zip(tf.gradients(loss, weights), weights, strict=True)
            found = {weight: gradient for gradient, weight in pairs if gradient is not None}
            trained[:] = found
            return tf.concat([tf.reshape(each, [-1]) for each in (*found.values(), loss)], 0)

        sums = self.sum_over_replicas(gradients_and_loss)
        if len(tf.global_variables()) > len(variables):
            raise CapsNetError("on several devices, a part must make variables by capsnet.variable")
        *flat, loss = tf.split(sums, [*(math.prod(each.shape) for each in trained), 1])
        self.loss = loss[0]
        # Scoring needs none of the replicas, and one of them suffices to move the statistics.
        graph.get_collection_ref(FROM_WEIGHTS)[:] = from_weights
        updates = graph.get_collection_ref(tf.GraphKeys.UPDATE_OPS)
        updates[:] = [each for each in updates if each.name.startswith(scopes[0])]
        pairs = [
            (tf.reshape(gradient, weight.shape), weight)
            for gradient, weight in zip(flat, trained, strict=True)
        ]
        rate = self.tensors["learning_rate"]
        training_op = step(self.loss, rate, settings, AdamOnSums(rate, pairs))
        return self.tensors | {"training_op": training_op}

    def training_loss(self, tensors: Tensors) -> tf.Tensor:
        return self.loss

    def share_out(self, feed: Feed) -> Feed:
        """Cut the feed of the whole batch into one for this machine's replicas."""
        values = {name: feed[each] for name, each in self.tensors.items() if each in feed}
        images, rate = len(values["X"]), self.tensors["learning_rate"]
        shares = np.array_split(np.arange(images), self.devices * self.workers)
        shared = {rate: values["learning_rate"]}
        own_shares = shares[self.index * self.devices :][: self.devices]
        for (tensors, share), rows in zip(self.replicas, own_shares, strict=True):
            shared |= {share.fraction: len(rows) / images, share.whole_batch: images}
            rows = rows if len(rows) else np.array([0])  # an image that counts for nothing
            for name, value in values.items():
                is_fixed = tensors[name].shape.is_fully_defined()
                by_image = np.shape(value)[:1] == (images,) and not is_fixed
                shared[tensors[name]] = np.asarray(value)[rows] if by_image else value
        return shared


def is_from_lost_worker(error: Exception) -> bool:
    return isinstance(error, LOST_PEER) or "Collective ops is aborted" in str(error)


class Workers(Devices):
    """One of the machines that TF_CONFIG lists."""

    def __init__(self, devices: int, cluster: dict[str, list[str]], job: str, task: int) -> None:
        self.addresses = [address for listed in cluster.values() for address in listed]
        self.devices, self.workers = devices, len(self.addresses)
        self.index = task if job == "chief" else len(cluster.get("chief", [])) + task
        self.address, self.sessions = cluster[job][task], list[tf.Session]()
        self.finished, self.left = threading.Event(), threading.Event()
        self.lost = self.ends_together = False
        spec, gpus = tf.train.ClusterSpec(cluster), devices if gpu_names() else 0
        resolver = tf.distribute.cluster_resolver.SimpleClusterResolver(
            spec, task_type=job, task_id=task, num_accelerators={"GPU": gpus}, rpc_layer="grpc"
        )
        ring = tf2.distribute.experimental.CommunicationOptions(implementation="RING")
        with tf.Graph().as_default() as graph:
            self.strategy = tf2.distribute.MultiWorkerMirroredStrategy(resolver, ring)
            # Two ops, since a Session keeps the options with which it first ran each.
            self.greeting = self.collective(1, SILENT_SECONDS)
            self.heartbeat = self.collective(1, SILENT_SECONDS)
            self.numbers = self.collective(self.workers)
            self.words = self.collective(MESSAGE_WORDS)
        self.config = self.strategy.update_config_proto(tf.ConfigProto(allow_soft_placement=True))
        try:
            self.server = tf.distribute.Server(spec, job, task, "grpc", self.config)
        except tf.errors.OpError as error:
            raise CapsNetError(
                f"cannot listen at {self.address} ({error.message}); is its port in use? "
                "A process holds its port until it ends, and so trains only once"
            ) from error
        self.target = self.server.target
        self.session = self.open_session(graph)

    def describe(self) -> str:
        return f"{super().describe()}; worker {self.index} of {self.workers}, at {self.address}"

    def open_session(self, graph: tf.Graph) -> tf.Session:
        self.sessions.append(super().open_session(graph))
        return self.sessions[-1]

    def collective(self, size: int, seconds: int = 0) -> Callable[..., Array]:
        """A function that sums a vector of whole numbers over the workers."""
        own = tf.placeholder(tf.int64, [size])
        total = self.sum_over_replicas(lambda: tf.identity(own), seconds) // self.devices
        return lambda values, options=None: self.session.run(total, {own: values}, options)

    def number_of_each(self, own: int) -> Array:
        return self.numbers(own * (np.arange(self.workers) == self.index))

    def bytes_of(self, sender: int, own: bytes) -> bytes:
        """The others add zeros, so that the sum is what the sender has."""
        length, size = int(self.number_of_each(len(own))[sender]), 8 * MESSAGE_WORDS
        content, received = own if sender == self.index else b"", []
        for start in range(0, length, size):
            words = np.frombuffer(content[start : start + size].ljust(size, b"\0"), "<i8")
            received.append(self.words(words).astype("<i8").tobytes())
        return b"".join(received)[:length]

    def start_alike(self, session: tf.Session, run: Run, **options: object) -> None:
        flags = {flag(name): value for name, value in (asdict(run.settings) | options).items()}
        data = run.data_fingerprint, run.class_names
        terms = {"the data": data, "their parts": run.parts, **flags}
        progress = {name: getattr(run, name) for name in RUN_PROGRESS}
        own = json.dumps([terms, progress]).encode()
        (agreed, progress), *others = (
            json.loads(self.bytes_of(index, own)) for index in range(self.workers)
        )
        for index, (theirs, _) in enumerate(others, 1):
            if differences := [
                f"{name} ({value} and {theirs.get(name)})" if name.startswith("--") else name
                for name, value in agreed.items()
                if theirs.get(name) != value
            ]:
                self.ends_together = True
                raise CapsNetError(
                    f"workers 0 and {index} disagree on {', '.join(differences)}; "
                    "give every worker the same data and flags"
                )
        vars(run).update(progress)
        variables, state = session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES), {}
        for each, value in zip(variables, session.run(variables), strict=True):
            content = self.bytes_of(0, value.tobytes())
            state[each.op.name] = np.frombuffer(content, value.dtype).reshape(value.shape)
        assign(session, variables, state)

    def signal_to_stop(self, own_signal: int) -> int:
        number = int(self.number_of_each(own_signal).max())
        self.ends_together = number > 0
        return number

    def keep_watch(self) -> None:
        """Meet the others every second until all have finished. If one is gone, stop the loop."""
        try:
            while self.heartbeat([self.finished.is_set()], APART)[0] < self.workers:
                if self.left.wait(1):
                    break
        except (tf.errors.OpError, RuntimeError):  # the latter from a closed session
            self.lost = not self.left.is_set()
            if not self.finished.is_set():
                self.close()

    def close(self) -> None:
        for session in self.sessions:
            session.close()  # which cancels a step that waits

    @contextlib.contextmanager
    def together(self) -> Iterator[None]:
        # The first sum of each kind waits for the chief without end, and cannot be interrupted.
        # So they come once all are listening, and before anything can make one leave.
        wait_for(self.addresses)
        watch = threading.Thread(target=self.keep_watch, daemon=True)
        try:
            self.greeting([0])
            self.heartbeat([0], APART)
            watch.start()
            yield
            self.ends_together = True
        except Exception as error:
            if self.lost or is_from_lost_worker(error):
                raise CapsNetError(
                    "another worker has died or cannot be reached; "
                    "start them all again to resume from the last save"
                ) from error
            raise
        finally:
            if self.ends_together:  # the chief may still be saving
                self.finished.set()
                watch.join()
            self.left.set()
            self.close()
            if watch.is_alive():
                watch.join(SILENT_SECONDS)  # Python aborts if it exits with a thread in TensorFlow


@contextlib.contextmanager
def joining(devices: int) -> Iterator[Team]:
    """Yield the team that --devices and TF_CONFIG ask for."""
    cluster, gpus = read_cluster(), len(gpu_names())
    most = gpus or (1 if cluster else MOST_CPU_DEVICES)
    if not (isinstance(devices, int | np.integer) and 1 <= devices <= most):
        where = f"{gpus} visible GPUs" if gpus else "a worker's CPU" if cluster else "a CPU"
        raise CapsNetError(f"--devices must be from 1 to {most} on {where}, not {devices}")
    if cluster:
        workers = Workers(int(devices), *cluster)
        with workers.together():
            yield workers
    else:
        yield Devices(int(devices)) if devices > 1 else ONE_DEVICE
