"""What commit cbd47b2 released. These tests, and the files in released/, never change."""

import argparse
import functools
import json
import tarfile

import numpy as np
import pytest
from helpers import ROOT, run_file
from released import record

import capsnet
from capsnet import tf

FOLDER = ROOT / "tests" / "released"
SURFACE = json.loads((FOLDER / "surface.json").read_text())


def test_every_name_resolves():
    assert [name for name in SURFACE["names"] if not hasattr(capsnet, name)] == []
    starred = {}
    exec("from capsnet import *", starred)
    assert {name for name in SURFACE["calls"] if "." not in name} <= starred.keys()


def test_every_call_keeps_its_parameters_and_needs_no_new_one():
    for name, released in SURFACE["calls"].items():
        found = record.parameters(functools.reduce(getattr, name.split("."), capsnet))
        by_name = {each[0]: each for each in found}
        for place, (parameter, kind, optional) in enumerate(released):
            _, kind_now, optional_now = by_name.pop(parameter)
            assert optional_now or not optional, name
            if kind == "POSITIONAL_OR_KEYWORD":
                assert (found[place][0], kind_now) == (parameter, kind), name
        assert all(optional or kind.startswith("VAR") for _, kind, optional in by_name.values())


@pytest.mark.parametrize("command", SURFACE["flags"])
def test_every_flag_is_there(command):
    assert set(SURFACE["flags"][command]) <= set(record.flags(command))


@pytest.mark.parametrize("graph", SURFACE["tensors"])
def test_every_tensor_keeps_its_name_type_shape_and_order(graph):
    preset, kind = graph.split()
    released, found = SURFACE["tensors"][graph], record.tensors(preset, kind == "fast")
    assert [item for item in found.items() if item[0] in released] == list(released.items())


@pytest.mark.parametrize("preset", SURFACE["presets"])
def test_every_preset_keeps_its_recipe(preset):
    assert capsnet.PRESETS[preset] == capsnet.Settings(**SURFACE["presets"][preset])


@pytest.mark.parametrize("preset", SURFACE["batches"])
def test_every_preset_draws_the_same_batches(preset):
    assert record.batches_hash(preset) == SURFACE["batches"][preset]


@pytest.fixture
def stopped_run(tmp_path):
    """The flags that resume a format 1 run, stopped at step 6 of 12."""
    (tmp_path / "run").mkdir()
    with tarfile.open(FOLDER / "format_1_stopped.tar.xz") as archive:
        for member in archive:
            (tmp_path / "run" / member.name).write_bytes(archive.extractfile(member).read())
    record.write_stopped_runs_data(tmp_path / "data.npz")
    return ["train", f"--checkpoint={tmp_path / 'run'}", f"--data={tmp_path / 'data.npz'}"]


def assert_ended_as_recorded(folder):
    rows = zip(run_file(folder)["history"], SURFACE["resumed_history"], strict=True)
    for found, recorded in rows:
        for key in recorded.keys() - {"seconds"}:
            assert found[key] == pytest.approx(recorded[key], rel=1e-4), key


def test_a_format_1_run_resumes_in_mid_epoch_to_the_recorded_losses(cli, stopped_run, tmp_path):
    assert "Resuming at step 6" in cli(*stopped_run).ok().out
    assert_ended_as_recorded(tmp_path / "run")


def test_a_program_made_of_the_released_steps_trains(stopped_run, tmp_path):
    folder = tmp_path / "run"
    parsed = vars(capsnet.build_parser().parse_args(stopped_run))
    released = {flag[2:].replace("-", "_") for flag in SURFACE["flags"]["train"]}
    options = argparse.Namespace(**{key: parsed[key] for key in released & parsed.keys()})
    with capsnet.exclusive_use(folder):
        run, data, prefix = capsnet.plan_run(options, folder)
        assert capsnet.resumed_settings(options, run, folder) == run.settings
        assert capsnet.chosen_settings(options, capsnet.ARTICLE) == capsnet.ARTICLE
        with capsnet.Network(run) as network, network.session.graph.as_default():
            capsnet.load_state(network.session, prefix, tf.global_variables())
            capsnet.training_loop(network, data, folder, options)
            run.step += 1
            capsnet.save_run(network.session, tf.train.Saver(), folder, run, best=True)
    capsnet.remove_unused_files(folder)
    assert_ended_as_recorded(folder)
    assert sorted(path.stem for path in folder.glob("*.index")) == ["best-13", "latest-13"]
    with capsnet.reading(capsnet.find_checkpoint(folder)[1]) as name:
        assert dict(tf.train.list_variables(name))["W/Adam"] == [1, 32, 2, 16, 8]
    options.max_steps, options.checkpoint = 0, tmp_path / "new"
    capsnet.train(options)
    assert capsnet.load_run_data(capsnet.read_run(tmp_path / "new"), None).class_names == ["0", "1"]


def test_a_restored_network_takes_a_training_step(tiny_run, tiny_arrays):
    images, labels = tiny_arrays["x_test"][..., None] / 255, tiny_arrays["y_test"]
    with capsnet.restore(tiny_run) as network, network.session.graph.as_default():
        tensors, before = network.tensors, network.fetch("W", images)
        step = tensors["training_op"]
        adam = [each for each in tf.global_variables() if not each.trainable]
        network.session.run(tf.variables_initializer(adam))
        feed = {tensors["X"]: images, tensors["y"]: labels, tensors["learning_rate"]: 0.5}
        network.session.run(step, feed)
        assert 0 < np.abs(network.fetch("W", images) - before).max() <= 0.5
