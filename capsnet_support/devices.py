"""The devices and machines that there are, and what a GPU needs to compute as the CPU does."""

import json
import os
import re
import shutil
import socket
import time

from capsnet_support.basics import CapsNetError
from capsnet_support.messages import say
from capsnet_support.tf1 import tf, tf2

JOIN_SECONDS = 300  # for every worker to start


def gpu_names() -> list[str]:
    details = map(tf.config.experimental.get_device_details, tf.config.get_visible_devices("GPU"))
    return [each.get("device_name", "unnamed") for each in details]


def make_gpus_exact() -> None:
    """Both switches hold for the whole process, so one without a GPU is left as it is."""
    if gpu_names():
        tf.config.experimental.enable_tensor_float_32_execution(False)  # it keeps 10 bits of 23
        tf2.config.experimental.enable_op_determinism()  # or a resumed run would drift


def describe_devices(count: int) -> str:
    """The first `count` GPUs, or else the CPU and why."""
    if names := gpu_names():
        used = ", ".join(f"GPU {index} ({name})" for index, name in enumerate(names[:count]))
        return used + (f"; --devices {len(names)} would use all" if count < len(names) else "")
    cpu = "the CPU" if count == 1 else f"{count} logical devices of the CPU"
    if shutil.which("nvidia-smi"):
        return f"{cpu}; NVIDIA's driver is here, but TensorFlow sees no GPU (docs/devices.md)"
    return f"{cpu}; TensorFlow sees no GPU"


def read_cluster() -> tuple[dict[str, list[str]], str, int] | None:
    """TF_CONFIG's addresses by job, and this process's job and index. None if it is alone."""
    try:
        config = json.loads(os.environ.get("TF_CONFIG", "").strip() or "{}")
        cluster = {job: listed for job, listed in config.get("cluster", {}).items() if listed}
        if not cluster:
            return None
        job, task = config["task"]["type"], int(config["task"]["index"])
        addresses = [address for listed in cluster.values() for address in listed]
        if not all(map(is_address, addresses)):
            raise ValueError("each job must be a list of HOST:PORT")
        if cluster.keys() - {"chief", "worker"} or len(cluster.get("chief", [])) > 1:
            raise ValueError("only workers and at most one chief can take part")
        if len(set(addresses)) < len(addresses):
            raise ValueError("an address is listed twice")
        if not 0 <= task < len(cluster.get(job, [])):
            raise ValueError(f"its cluster has no {job} {task}")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise CapsNetError(f"cannot use TF_CONFIG ({cause}); see docs/devices.md") from error
    return (cluster, job, task) if len(addresses) > 1 else None


def is_address(text: str) -> bool:
    match = re.fullmatch(r"[^\s/]+:([0-9]+)", text)
    return match is not None and 0 < int(match[1]) < 2**16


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
                    raise CapsNetError(
                        f"the worker at {address} does not answer ({error})"
                    ) from error
                time.sleep(0.2)
