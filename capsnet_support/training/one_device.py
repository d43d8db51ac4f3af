"""What the Session loop asks of a strategy, and the answers on one device."""

from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from capsnet_support.checkpoint.record import Run
from capsnet_support.errors import CapsNetError
from capsnet_support.model.devices import describe_devices
from capsnet_support.settings import Settings
from capsnet_support.tf1 import Tensors, tf

Feed = dict[tf.Tensor, Any]


class Strategy:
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
                f"{self.devices * self.workers} devices cannot divide batches of {batch_size}; "
                "--batch-size is the whole batch, so raise it or use fewer"
            )

    def training_graph(
        self, build: Callable[..., Tensors], step: Callable[..., tf.Operation], settings: Settings
    ) -> Tensors:
        """`build` and `step` are the script's `build_graph` and `training_step`."""
        return build(settings)

    def for_the_loop(self, net: SimpleNamespace, tensors: Tensors) -> SimpleNamespace:
        """`net` is what the script's `build_network` returned."""
        return net

    def loss_and_accuracy(self, tensors: Tensors) -> tuple[tf.Tensor, tf.Tensor]:
        """Of a training step's whole batch."""
        return tensors["loss"], tensors["accuracy"]

    def shard(self, feed: Feed) -> Feed:
        return feed

    def synchronise(self, session: tf.Session, run: Run, **options: object) -> None:
        """Refuse workers that disagree, and give all the chief's variables and progress."""

    def signal_to_stop(self, own_signal: int) -> int:
        """A signal that any worker has had, or 0."""
        return own_signal
