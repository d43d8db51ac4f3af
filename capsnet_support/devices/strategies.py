"""Choose where a run trains: on one device, on several, or on the workers in TF_CONFIG."""

import contextlib
import os
import re
from collections.abc import Iterator

import numpy as np

from capsnet_support.devices.cluster import Cluster
from capsnet_support.devices.one_device import Strategy, gpu_names, turn_off_tf32
from capsnet_support.devices.replicas import Replicas
from capsnet_support.messages import CapsNetError
from capsnet_support.tf1 import tf

Jobs = dict[str, list[str]]  # addresses by job
MOST_CPU_DEVICES = 16


def read_cluster() -> tuple[Jobs, str, int] | None:
    """The addresses by job, and this process's job and index. None if it is alone."""
    if not os.environ.get("TF_CONFIG", "").strip():
        return None
    try:
        resolver = tf.distribute.cluster_resolver.TFConfigClusterResolver()
        listed = {job: tasks for job, tasks in resolver.cluster_spec().as_dict().items() if tasks}
        addresses = [address for tasks in listed.values() for address in tasks]
        if len(addresses) < 2:
            return None
        # Google's AI Platform calls the chief "master".
        jobs = {job.replace("master", "chief"): tasks for job, tasks in listed.items()}
        job, task = (resolver.task_type or "").replace("master", "chief"), resolver.task_id
        if not job or task is None:
            raise ValueError("it lacks 'task'")
        if not all(map(is_address, addresses)):
            raise ValueError("each job must be a list of HOST:PORT")
        chiefs = len(listed.get("chief", [])) + len(listed.get("master", []))
        if jobs.keys() - {"chief", "worker"} or chiefs > 1:
            raise ValueError("only workers and at most one chief can take part")
        if len(set(addresses)) < len(addresses):
            raise ValueError("an address is listed twice")
        if not 0 <= task < len(jobs.get(job, [])):
            raise ValueError(f"its cluster has no {job} {task}")
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise CapsNetError(f"cannot use TF_CONFIG ({error}); see docs/devices.md") from error
    return jobs, job, task


def is_address(text: str) -> bool:
    match = re.fullmatch(r"[^\s/]+:([0-9]+)", text)
    return match is not None and 0 < int(match[1]) < 2**16


@contextlib.contextmanager
def chosen_strategy(devices: int, join_cluster: bool) -> Iterator[Strategy]:
    """Yield the strategy that --devices and --cluster ask for."""
    workers, gpus = read_cluster(), len(gpu_names())
    if workers and not join_cluster:
        raise CapsNetError(
            "TF_CONFIG lists several workers, and joining them opens a port through which anyone "
            "on the network can run code; add --cluster (cluster=True) to accept that, or unset "
            "TF_CONFIG to train alone"
        )
    if join_cluster and not os.environ.get("TF_CONFIG", "").strip():
        raise CapsNetError("--cluster needs TF_CONFIG to list the workers; see docs/devices.md")
    most = gpus or (1 if workers else MOST_CPU_DEVICES)
    if not (isinstance(devices, int | float | np.number) and devices in range(1, most + 1)):
        where = f"{gpus} visible GPUs" if gpus else "a worker's CPU" if workers else "a CPU"
        raise CapsNetError(f"--devices must be from 1 to {most} on {where}, not {devices}")
    turn_off_tf32()
    if workers:
        cluster = Cluster(int(devices), *workers)
        with cluster.together():
            yield cluster
    else:
        yield Replicas(int(devices)) if devices > 1 else Strategy()
