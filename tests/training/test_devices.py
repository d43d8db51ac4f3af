import json
import sys
from unittest import mock

import numpy as np
import pytest
from helpers import (
    TINY_FLAGS,
    assert_same_up_to_rounding,
    outcome,
    run_file,
    without_kinks,
)

import capsnet
from capsnet import tf
from capsnet_support.devices import one_device as devices
from capsnet_support.devices.strategies import read_cluster
from capsnet_support.tf1 import tf2
from capsnet_tools.commands import check


@pytest.mark.slow
@without_kinks()
def test_a_run_moves_between_one_device_and_several(cli, tiny, tmp_path):
    flags = ["train", "--data", tiny, *TINY_FLAGS, "--epochs=1", "--checkpoint"]
    cli(*flags, tmp_path / "one").ok()
    flags.append(tmp_path / "moved")
    assert "Using 2 logical devices" in cli(*flags, "--devices=2", "--max-steps=1").ok().out
    assert "Using the CPU" in cli(*flags, "--max-steps=2").ok().out
    cli(*flags, "--devices=3").ok()
    assert_same_up_to_rounding(tmp_path / "moved", tmp_path / "one")


@pytest.mark.slow
@pytest.mark.parametrize("preset", ["paper", "tuned", "deep"])
@without_kinks()
def test_two_devices_give_ones_result_even_if_one_has_no_share(preset, tiny, tmp_path):
    for count in (1, 2):  # 18 images are batches of 17 and 1
        folder = tmp_path / str(count)
        capsnet.fit(
            tiny, preset, checkpoint=folder, fast=True, devices=count, epochs=1, batch_size=17
        )
    assert_same_up_to_rounding(tmp_path / "2", tmp_path / "1")


@pytest.mark.slow
def test_a_run_on_two_devices_resumes_exactly(cli, tiny, tmp_path):
    flags = ["train", "--data", tiny, "--devices=2", "--fast", *TINY_FLAGS, "--epochs=1"]
    cli(*flags, "--checkpoint", tmp_path / "whole").ok()
    cli(*flags, "--checkpoint", tmp_path / "broken", "--max-steps=1").ok()
    cli(*flags, "--checkpoint", tmp_path / "broken").ok()
    assert outcome(tmp_path / "broken") == outcome(tmp_path / "whole")


@pytest.mark.slow
@without_kinks()
def test_the_users_own_tensors_are_shared_out_too(tiny, tmp_path):
    def loss(tensors, settings):
        worth = capsnet.keep(tf.placeholder_with_default([1.0], [None], name="worth"))
        by_class = capsnet.keep(tf.placeholder_with_default(tf.ones(3), [3], name="by_class"))
        return tf.reduce_mean(worth * tf.reduce_sum(by_class * tensors["L"], axis=1))

    def batches(train, settings, step):  # as many images as there are classes
        images, labels = capsnet.training_batch(train, settings, step)
        return {"X": images, "y": labels, "worth": [1, 2, 7], "by_class": [3, 1, 0]}

    for count in (1, 2):
        common = {"loss": loss, "batches": batches, "batch_size": 3, "max_steps": 2}
        capsnet.fit(tiny, "tuned", checkpoint=tmp_path / str(count), devices=count, **common)
    assert_same_up_to_rounding(tmp_path / "2", tmp_path / "1")


def test_a_variable_that_each_replica_would_have_for_itself_is_refused(tiny, tmp_path):
    def loss(tensors, settings):
        return tensors["stock_loss"] * tf.Variable(1.0)

    with pytest.raises(capsnet.CapsNetError, match=r"capsnet\.variable"):
        capsnet.fit(tiny, "article", checkpoint=tmp_path, loss=loss, devices=2, fast=True)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--devices=0"], "1 or more"),
        (["--devices=1000"], "from 1 to 16"),
        (["--devices=3", "--batch-size=2"], "whole batch"),
    ],
)
def test_too_many_devices_are_refused(cli, tiny, tmp_path, flags, words):
    cli("train", "--data", tiny, "--checkpoint", tmp_path / "run", *flags).refused(words)
    assert not (tmp_path / "run").exists()


def cluster(task=("worker", 0), **jobs):
    return json.dumps({"cluster": jobs, "task": {"type": task[0], "index": task[1]}})


@pytest.mark.parametrize(
    ("config", "words"),
    [
        ("{cluster: 1}", "TF_CONFIG"),
        ('{"cluster": {"worker": ["127.0.0.1:1", "127.0.0.1:2"]}}', "lacks 'task'"),
        (cluster(worker="127.0.0.1:1"), "TF_CONFIG"),
        (cluster(worker=["127.0.0.1", "127.0.0.1:1"]), "HOST:PORT"),
        (cluster(worker=["127.0.0.1:70000", "127.0.0.1:1"]), "HOST:PORT"),
        (cluster(worker=["127.0.0.1:1", "127.0.0.1:1"]), "twice"),
        (cluster(ps=["127.0.0.1:1"], worker=["127.0.0.1:2"]), "only workers"),
        (cluster(("worker", 2), worker=["127.0.0.1:1", "127.0.0.1:2"]), "no worker 2"),
    ],
)
def test_a_bad_tf_config_is_refused(monkeypatch, config, words):
    monkeypatch.setenv("TF_CONFIG", config)
    with pytest.raises(capsnet.CapsNetError, match=words):
        read_cluster()


@pytest.mark.parametrize("config", ["", " ", "{}", cluster(worker=["127.0.0.1:1"], ps=[])])
def test_a_lone_worker_needs_no_server(monkeypatch, config):
    monkeypatch.setenv("TF_CONFIG", config)
    assert read_cluster() is None


def test_a_master_is_the_chief(monkeypatch):
    monkeypatch.setenv("TF_CONFIG", cluster(("master", 0), master=["a:1"], worker=["b:1"]))
    assert read_cluster() == ({"chief": ["a:1"], "worker": ["b:1"]}, "chief", 0)


def test_an_inherited_tf_config_opens_no_port(cli, tiny, tmp_path, monkeypatch):
    monkeypatch.setattr(tf.distribute, "Server", None)
    flags = ["train", "--data", tiny, "--checkpoint", tmp_path / "run"]
    cli(*flags, "--cluster").refused("needs TF_CONFIG")
    monkeypatch.setenv("TF_CONFIG", cluster(worker=["127.0.0.1:1", "127.0.0.1:2"]))
    cli(*flags).refused("--cluster", "run code")
    assert not (tmp_path / "run").exists()


def test_gpus_are_named_and_a_driver_without_one_is_pointed_out(monkeypatch):
    monkeypatch.setattr(devices, "gpu_names", lambda: ["T4", "A100"])
    assert devices.describe_devices(2) == "GPU 0 (T4), GPU 1 (A100)"
    assert devices.describe_devices(1) == "GPU 0 (T4); --devices 2 would use all"
    monkeypatch.setattr(devices, "gpu_names", list)
    with mock.patch("shutil.which", return_value="nvidia-smi"):
        assert "driver is here, but TensorFlow sees no GPU" in devices.describe_devices(1)
        with mock.patch("platform.system", return_value="Windows"):
            assert "only inside WSL 2" in devices.describe_devices(1)


@pytest.mark.slow
def test_with_a_gpu_only_a_command_line_turns_determinism_on(monkeypatch, cli, tiny, tmp_path):
    from tensorflow.python.framework import config

    def switches():
        return config.tensor_float_32_execution_enabled(), config.is_op_determinism_enabled()

    def unseeded(caps1_output, W, rounds):
        gain = capsnet.variable("gain", [], tf.random_uniform_initializer(1, 2))
        return capsnet.route_without_predictions(gain * caps1_output, W, rounds)

    monkeypatch.setattr(sys, "argv", ["capsnet.py", "shapes"])
    assert capsnet.main() == 0 and switches() == (True, False)
    monkeypatch.setattr(devices, "gpu_names", lambda: ["T4"])
    try:
        capsnet.fit(tiny, "deep", checkpoint=tmp_path, max_steps=0, routing=unseeded)
        cli("shapes").ok()
        with capsnet.restore(tmp_path, routing=unseeded):
            assert tf.random.normal([3]).shape == (3,)
            assert sorted(tf2.data.Dataset.range(3).shuffle(3).as_numpy_iterator()) == [0, 1, 2]
        assert switches() == (False, False)
        assert capsnet.main() == 0 and switches() == (False, True)
        # Determinism refuses a random op unless its graph has a seed.
        capsnet.fit(tiny, "deep", checkpoint=tmp_path, max_steps=1, routing=unseeded)
    finally:
        config.enable_tensor_float_32_execution(True)
        config.disable_op_determinism()
    assert run_file(tmp_path)["step"] == 1


@pytest.mark.slow
def test_check_passes_the_cpu_and_fails_a_device_that_computes_wrongly(tool, monkeypatch):
    """The GPU here is the CPU, with a fault in its loss."""
    monkeypatch.setattr(check, "IMAGES", 4)
    monkeypatch.setattr(check, "networks", lambda: {"deep stem": check.DEEP})
    assert tool("check").ok().out.endswith(" ok\n")
    sound_step = check.one_step

    def step(device, *arguments):
        with mock.patch.object(capsnet, "m_plus", 0.9 if "CPU" in device else 0.8):
            return sound_step("/CPU:0", *arguments)

    monkeypatch.setattr(check, "gpu_names", lambda: ["T4"])
    monkeypatch.setattr(check, "one_step", step)
    result = tool("check")
    result.refused("GPU 0 (T4) failed")
    assert [line.split()[-1] for line in result.out.splitlines()[1:]] == ["ok", "WRONG", "WRONG"]


def test_check_fails_a_nan_and_a_step_that_does_not_repeat():
    expected = dict.fromkeys([*check.OUTPUTS, "W", f"{check.UPDATE}W"], np.ones(2))
    for name in expected:
        nan = expected | {name: np.array([1, np.nan])}
        assert check.compare(nan, nan, expected)[1].endswith("WRONG")
        drifted = expected | {name: np.array([1, 1 + 1e-9])}
        passed, line = check.compare(expected, drifted, expected)
        assert not passed and line.endswith("DOES NOT REPEAT")
