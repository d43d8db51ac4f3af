"""The workers that the environment variable TF_CONFIG lists."""

import os
import re
import socket
import time

from capsnet_support.errors import CapsNetError
from capsnet_support.messages import say
from capsnet_support.tf1 import tf

JOIN_SECONDS = 300  # for every worker to start
Jobs = dict[str, list[str]]  # addresses by job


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


def bypass_proxies(addresses: list[str]) -> None:
    """gRPC would send the workers' traffic to `http_proxy`, even on loopback, and hang."""
    earlier = os.environ.get("no_grpc_proxy") or os.environ.get("no_proxy")  # noqa: SIM112
    hosts = [address.rpartition(":")[0].strip("[]") for address in addresses]
    os.environ["no_grpc_proxy"] = ",".join(filter(None, [earlier, *hosts]))  # noqa: SIM112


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
