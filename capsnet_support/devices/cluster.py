"""Train on several machines, each of which runs the Session loop on its shard of the batch."""

import contextlib
import json
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict

import numpy as np

from capsnet_support.arrays import Array
from capsnet_support.attaching.check import differences
from capsnet_support.checkpoint.read import assign
from capsnet_support.devices.one_device import gpu_names
from capsnet_support.devices.replicas import Replicas
from capsnet_support.messages import CapsNetError, flag, note, say
from capsnet_support.run import Run
from capsnet_support.tf1 import tf, tf2

MESSAGE_WORDS = 2**17  # of 8 bytes; a collective has one fixed shape
APART = {"collective_graph_key": 2}  # from the loop's own sums
RUN_PROGRESS = ["step", "seconds", "epoch_loss_sum", "epoch_accuracy_sum", "history"]
RUN_PROGRESS += ["best_loss", "best", "latest", "at_chance"]
LOST_PEER = (
    tf.errors.AbortedError,
    tf.errors.CancelledError,
    tf.errors.DeadlineExceededError,
    tf.errors.UnavailableError,
)
JOIN_SECONDS = 300  # for every worker to start
SILENT_SECONDS = 30  # after which a worker counts as dead


def is_from_lost_worker(error: Exception) -> bool:
    return isinstance(error, LOST_PEER) or "Collective ops is aborted" in str(error)


def impatient(**options: object) -> tf.RunOptions:
    """Cancel a step that a worker leaves unanswered.

    A collective's own timeout will not do. It frees the step while a request is still out, and
    that request's end can then crash the process.
    """
    return tf.RunOptions(timeout_in_ms=1000 * SILENT_SECONDS, **options)


def bypass_proxies(addresses: list[str]) -> None:
    """gRPC would send the workers' traffic to `http_proxy`, even on loopback, and hang."""
    earlier = os.environ.get("no_grpc_proxy") or os.environ.get("no_proxy")  # noqa: SIM112
    hosts = [address.rpartition(":")[0].strip("[]") for address in addresses]
    os.environ["no_grpc_proxy"] = ",".join(filter(None, [earlier, *hosts]))  # noqa: SIM112


def wait_for(addresses: list[str]) -> None:
    """Return once every worker is listening."""
    say(f"Waiting up to {JOIN_SECONDS} s for all {len(addresses)} workers")
    deadline = time.monotonic() + JOIN_SECONDS
    for address in addresses:
        host, _, port = address.rpartition(":")
        while True:
            try:
                socket.create_connection((host.strip("[]"), int(port)), timeout=5).close()
                break
            except OSError as error:
                if time.monotonic() > deadline:
                    raise CapsNetError(f"the worker at {address} does not answer") from error
                time.sleep(0.2)


class Cluster(Replicas):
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
        bypass_proxies(self.addresses)
        ring = tf2.distribute.experimental.CommunicationOptions(implementation="RING")
        with tf.Graph().as_default() as graph:
            self.distribution = tf2.distribute.MultiWorkerMirroredStrategy(resolver, ring)
            # Two ops, since a Session keeps the options with which it first ran each.
            self.greeting = self.collective(1, impatient())
            self.heartbeat = self.collective(1, impatient(experimental=APART))
            self.numbers = self.collective(self.workers)
            self.words = self.collective(MESSAGE_WORDS)
        config = tf.ConfigProto(allow_soft_placement=True, device_count={"GPU": gpus})
        self.config = self.distribution.update_config_proto(config)
        try:
            self.server = tf.distribute.Server(spec, job, task, "grpc", self.config)
        except tf.errors.OpError as error:
            raise CapsNetError(
                f"cannot listen at {self.address} ({error.message}); is its port in use? "
                "A process holds its port until it ends, and so trains only once"
            ) from error
        self.target = self.server.target
        note(
            f"Port {self.address.rpartition(':')[2]} is open on every interface, without "
            "authentication, until this process ends: whoever reaches it can run code as you"
        )
        self.session = tf.Session(self.target, graph, self.config)
        self.sessions.append(self.session)

    def describe(self) -> str:
        return f"{super().describe()}; worker {self.index} of {self.workers}, at {self.address}"

    def collective(self, size: int, options: tf.RunOptions | None = None) -> Callable[..., Array]:
        """A function that sums a vector of whole numbers over the workers."""
        own = tf.placeholder(tf.int64, [size])
        total = self.sum_over_replicas(lambda: tf.identity(own)) // self.devices
        return lambda values: self.session.run(total, {own: values}, options)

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

    def synchronise(self, session: tf.Session, run: Run, **options: object) -> None:
        self.sessions.append(session)
        flags = {flag(name): value for name, value in (asdict(run.settings) | options).items()}
        data = run.data_fingerprint, run.class_names
        terms = {"the data": data, "their parts": run.parts, **flags}
        progress = {name: getattr(run, name) for name in RUN_PROGRESS}
        own = json.dumps([terms, run.check, progress]).encode()
        answers = [json.loads(self.bytes_of(index, own)) for index in range(self.workers)]
        (agreed, check, progress), *others = answers
        for index, (theirs, their_check, _) in enumerate(others, 1):
            disputed = [
                f"{name} ({value} and {theirs.get(name)})" if name.startswith("--") else name
                for name, value in agreed.items()
                if theirs.get(name) != value
            ]
            if not disputed and differences(their_check, check):
                disputed = ["the network"]
            if disputed:
                self.ends_together = True
                raise CapsNetError(
                    f"workers 0 and {index} disagree on {', '.join(disputed)}; "
                    "give every worker the same script, data and flags"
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
            while self.heartbeat([self.finished.is_set()])[0] < self.workers:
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
            self.heartbeat([0])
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
