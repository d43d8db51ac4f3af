"""TensorFlow's server listens on every interface, so these run in a network namespace."""

import contextlib
import json
import shutil
import signal
import subprocess

import cluster_worker
import numpy as np
import pytest
from children import child
from helpers import assert_same_up_to_rounding, run_file, without_kinks

pytestmark = pytest.mark.slow
# An epoch of the tiny set is batches of 17 and 1, so one worker has no share of the last.
FLAGS = ["--preset=deep", "--epochs=3", "--batch-size=17", "--save-every=0"]
PROXY = dict.fromkeys(["http_proxy", "https_proxy"], "http://127.0.0.1:9") | {"no_proxy": ""}
QUICK = ["--preset=article", "--fast"]  # to build
ADDRESSES = ["127.0.0.1:20000", "127.0.0.1:20001"]
NO_SIGNAL = (-1, 0)


@pytest.fixture(scope="module")
def in_namespace():
    """A process whose network has nothing but its own loopback, for the workers to join."""
    if not all(map(shutil.which, ("unshare", "ip"))):
        pytest.skip("a network namespace needs Linux's unshare and ip")
    command = [
        "unshare",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        "ip link set lo up && echo && cat",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        if not holder.stdout.readline():
            pytest.skip("this system does not let a user make a network namespace")
        yield holder.pid


@pytest.fixture
def two_workers(in_namespace, tiny, tmp_path):
    """Each has its own folder, as on two machines. Returns the results of those that end."""

    def run(
        signals=(NO_SIGNAL, NO_SIGNAL), own_flags=((), ()), with_chief=False, silent_seconds=30
    ):
        cluster, tasks = {"worker": ADDRESSES}, [("worker", 0), ("worker", 1)]
        if with_chief:
            cluster = {"worker": ADDRESSES[1:], "chief": ADDRESSES[:1]}
            tasks = [("chief", 0), ("worker", 0)]
        with contextlib.ExitStack() as stack:
            workers = []
            for index, (job, task) in enumerate(tasks):
                config = json.dumps({"cluster": cluster, "task": {"type": job, "index": task}})
                flags = [f"--data={tiny}", f"--checkpoint={tmp_path / str(index)}", *FLAGS]
                arguments = in_namespace, *signals[index], silent_seconds, *flags, *own_flags[index]
                worker = child(cluster_worker.train, *arguments, TF_CONFIG=config, **PROXY)
                workers.append(stack.enter_context(worker))
            results = [
                worker.result()
                for worker, (_, number) in zip(workers, signals, strict=True)
                if number != signal.SIGSTOP
            ]
        for result in results:
            exposure, _, result.err = result.err.partition("\n")
            assert "open on every interface" in exposure
        return results

    return run


def test_workers_survive_a_kill_and_a_stop_and_reach_one_devices_result(
    two_workers, cli, tiny, tmp_path
):
    chief, killed = two_workers([NO_SIGNAL, (1, signal.SIGKILL.value)])
    assert killed.status == -signal.SIGKILL
    assert "worker 0 of 2" in chief.out
    chief.refused("another worker has died", "start them all again")
    assert run_file(tmp_path / "0")["step"] == 1

    for result in two_workers([NO_SIGNAL, (2, signal.SIGTERM.value)], with_chief=True):
        assert result.status == 128 + signal.SIGTERM
        assert "Resuming at step 1" in result.out
        assert "Saved at step 3" in result.out

    for result in two_workers():
        assert "Finished at step 6" in result.ok().out
    assert not (tmp_path / "1").exists()
    with without_kinks():
        cli("train", "--data", tiny, "--checkpoint", tmp_path / "one", *FLAGS).ok()
    assert_same_up_to_rounding(tmp_path / "0", tmp_path / "one")


def test_a_worker_does_not_wait_for_a_chief_that_has_fallen_silent(two_workers):
    (other,) = two_workers([(1, signal.SIGSTOP.value), NO_SIGNAL], [QUICK, QUICK], silent_seconds=5)
    other.refused("another worker has died or cannot be reached")


def test_workers_with_other_data_or_settings_are_refused(two_workers, tiny_arrays, tmp_path):
    np.savez(tmp_path / "other.npz", **tiny_arrays | {"x_train": tiny_arrays["x_train"] // 2})
    other = [*QUICK, f"--data={tmp_path / 'other.npz'}", "--seed=7"]
    for result in two_workers(own_flags=[QUICK, other]):
        result.refused("workers 0 and 1 disagree on the data, --seed (42 and 7);")
    assert not (tmp_path / "0" / "run.json").exists()
