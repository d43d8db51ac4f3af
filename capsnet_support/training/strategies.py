"""Choose where a run trains: on one device, on several, or on several machines."""

import contextlib
import os
from collections.abc import Iterator

import numpy as np

from capsnet_support.errors import CapsNetError
from capsnet_support.model.devices import gpu_names, make_gpus_exact
from capsnet_support.training.cluster import Cluster
from capsnet_support.training.one_device import Strategy
from capsnet_support.training.replicas import Replicas
from capsnet_support.training.tf_config import read_cluster

MOST_CPU_DEVICES = 16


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
    make_gpus_exact()
    if workers:
        cluster = Cluster(int(devices), *workers)
        with cluster.together():
            yield cluster
    else:
        yield Replicas(int(devices)) if devices > 1 else Strategy()
