"""The devices that there are, and what the Session loop asks of one."""

import platform
import shutil
from collections.abc import Callable

from capsnet_support.attaching.script import Script
from capsnet_support.attaching.source import Built
from capsnet_support.messages import CapsNetError
from capsnet_support.run import Run
from capsnet_support.settings import Settings
from capsnet_support.tf1 import Feed, tf, tf2

Build = Callable[..., Built]  # the script's `build_graph`, for a run's sizes and parts


def gpu_names() -> list[str]:
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return [each.get("device_name", "unnamed") for each in details]


def turn_off_tf32() -> None:
    """TF32 keeps 10 bits of 23. The switch holds for the whole process, so only a GPU sets it."""
    if gpu_names():
        tf.config.experimental.enable_tensor_float_32_execution(False)


def ask_for_determinism() -> None:
    """It makes every unseeded random op in the process raise, so only a command may ask."""
    if gpu_names():
        tf2.config.experimental.enable_op_determinism()


def describe_devices(count: int) -> str:
    """The first `count` GPUs, or else the CPU and why."""
    if names := gpu_names():
        used = ", ".join(f"GPU {index} ({name})" for index, name in enumerate(names[:count]))
        return used + (f"; --devices {len(names)} would use all" if count < len(names) else "")
    cpu = "the CPU" if count == 1 else f"{count} logical devices of the CPU"
    if shutil.which("nvidia-smi"):
        advice = "TF_CPP_MIN_LOG_LEVEL=0 shows why"
        if platform.system() == "Windows":
            advice = "on Windows it can use one only inside WSL 2"
        return f"{cpu}; NVIDIA's driver is here, but TensorFlow sees no GPU; {advice}"
    return f"{cpu}; TensorFlow sees no GPU"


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
        if batch_size < (count := self.devices * self.workers):
            raise CapsNetError(f"{count} devices cannot divide --batch-size, the whole batch")

    def training_graph(self, build: Build, script: Script, settings: Settings) -> Built:
        tensors = build(settings)
        self.loss, self.accuracy = tensors["loss"], tensors["accuracy"]  # of a step's whole batch
        return tensors

    def shard(self, feed: Feed) -> Feed:
        return feed

    def synchronise(self, session: tf.Session, run: Run, **options: object) -> None:
        """Refuse workers that disagree, and give all the chief's variables and progress."""

    def signal_to_stop(self, own_signal: int) -> int:
        """A signal that any worker has had, or 0."""
        return own_signal
