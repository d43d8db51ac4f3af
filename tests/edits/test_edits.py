"""Edit a copy of capsnet.py as a student would, and every command follows."""

import re
import shlex
import signal
import subprocess
import sys

import numpy as np
import pytest
import reference
from explored import assert_explored
from helpers import (
    OTHER_SQUASH,
    ROOT,
    TINY_FLAGS,
    assert_same_up_to_rounding,
    outcome,
    run_file,
    saved_arrays,
)
from narrow import FILTERS, NARROWED, UNITS, full_depth
from runtimes import run_onnx

import capsnet
from capsnet import tf

PAGE = (ROOT / "docs" / "change.md").read_text("utf-8")
CONV1_END = 'strides=1, padding="valid", activation=tf.nn.relu'
CONV3 = {
    "    return conv2\n": """    conv3 = conv2d(
        conv2, name="conv3", filters=24, kernel_size=(3, 2), padding="same"
    )
    return tf.nn.dropout(conv3, 0.2 * tf.cast(training_flag(), tf.float32), name="thinned")
"""
}


def listed(result):
    return [" ".join(line.split()) for line in result.ok().out.splitlines()]


@pytest.mark.parametrize("batch_size", [1, 500])  # which choose other ways to convolve
def test_each_key_of_the_two_dicts_works(batch_size, edit):
    edit(
        {CONV1_END: CONV1_END.replace("valid", "same").replace("relu", "tanh")},
        {'strides=2, padding="valid"': 'strides=2, padding="same"'},
        {"kernel_size=9, strides=1": "kernel_size=4, strides=1"},
    )
    images = np.random.RandomState(0).rand(2, 18, 19, 1)
    with tf.Graph().as_default(), tf.Session() as session:
        t = capsnet.build_graph(
            capsnet.Settings(batch_size=batch_size), (18, 19, 1), optimiser=False
        )
        session.run(tf.global_variables_initializer())
        kernels = session.run(["conv1/kernel:0", "conv2/kernel:0"])
        conv1 = tf.tanh(tf.nn.conv2d(t["X"], kernels[0], 1, "SAME"))
        conv2 = tf.nn.relu(tf.nn.conv2d(conv1, kernels[1], 2, "SAME"))
        found, expected = session.run([t["conv2"], conv2], {t["X"]: images})
    assert kernels[0].shape == (4, 4, 1, FILTERS) and found.shape == (2, 9, 10, FILTERS)
    np.testing.assert_allclose(found, expected, atol=1e-4)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("strides=1,", "strides=1, dilation=2,", "line 123: TypeError: conv2d() got an unexpected"),
        ("strides=1,", "strides=0,", "conv1's sizes must be 1 or more"),
        (CONV1_END, CONV1_END.replace("valid", "full"), "'valid' or 'same'"),
        (CONV1_END, CONV1_END.replace("tf.nn.relu", "'rleu'"), "not callable"),
        ("strides=1,", "strides=4,", "conv2's 9×9 kernel is larger than its 5×5 input"),
        ("caps_1_maps * caps_1_dims,", "30,", "caps_1_dims must divide the last 30 maps"),
    ],
)
def test_a_faulty_dict_is_refused(old, new, words, edit, cli):
    edit({old: new})
    cli("shapes").refused(words)


def test_every_command_follows_other_sizes_and_a_third_convolution(
    edit, cli, tool, tiny, tiny_arrays, tmp_path, browser
):
    sizes = {"caps2_n_dims = 16": "caps2_n_dims = 5", "caps_1_dims = 8": "caps_1_dims = 6"}
    edit(sizes, CONV3, {'strides=2, padding="valid"': 'strides=4, padding="same"'})
    assert {
        "conv3 (image B, row 5, column 5, map 24)",
        "thinned (B, 5, 5, 24)",
        "W (1, primary capsule 100, class 10, 5, 6)",
    } <= {*listed(cli("shapes"))}
    run = ["--checkpoint", tmp_path / "run"]
    cli("train", "--data", tiny, *run, *TINY_FLAGS, "--w-stddev=3").ok()
    tool("report", *run, "--output", tmp_path).ok()
    tool("export", *run, "--format=onnx", "--output", tmp_path / "m.onnx").ok()
    images = (tiny_arrays["x_test"][..., None] / 255).astype("float32")
    with capsnet.restore(run[1]) as network:
        expected = network.fetch("caps2_output", images)[:, 0, :, :, 0]
    found = run_onnx(tmp_path / "m.onnx", images)["capsules"]
    np.testing.assert_allclose(found, expected, atol=1e-4)

    unexplained, texts = assert_explored(browser, run[1])  # conv3's first value is among the zeros
    assert unexplained == {"thinned"}
    assert "A class capsule has 5 dimensions, where the article's has 16" in texts["overview"]


def test_the_explorer_states_no_formula_that_was_edited(edit, tiny, tmp_path, browser):
    other_loss = {"tf.square(tf.maximum(0.0, m_plus": "tf.abs(tf.maximum(0.0, m_plus"}
    edit(OTHER_SQUASH, other_loss, {"raw_weights, axis=2": "raw_weights, axis=1"})
    capsnet.fit(tiny, "tuned", checkpoint=tmp_path, max_steps=0)
    unexplained, texts = assert_explored(browser, tmp_path)
    squashed = {"caps1_output", "caps2_output_round_1", "caps2_output_round_2"}
    assert unexplained == {
        *squashed,
        "routing_weights",
        "routing_weights_round_2",
        "present_error_raw",
    }
    assert "Over axis 1" in texts["routing"] and "routing has been edited" in texts["routing"]
    assert "Couplings begin equal" not in texts
    assert "A length of 1 becomes 0.67" in texts["squash"] and "‖s‖²" not in texts["squash"]
    assert "The margin loss is not the article's" in texts["loss"]


def test_the_memory_estimate_follows(edit, cli, tiny, tmp_path):
    flags = ["train", "--data", tiny, "--checkpoint", tmp_path, "--preset=article", "--max-steps=0"]
    edit({f"n_hidden2 = {UNITS}": "n_hidden2 = 10**7"})
    result = cli(*flags)
    result.refused("GB of memory")
    weights_gb = 4 * (UNITS + 18 * 18) * 10**7 / 1e9
    assert 4 * weights_gb < float(re.search(r"about ([\d.]+) GB", result.err)[1]) < 8 * weights_gb


@pytest.mark.slow
def test_an_edited_constant_acts_as_its_flag_would(edit, cli, run_copy, tiny_run, tmp_path):
    run = ["--checkpoint", run_copy]
    edit({"alpha = 0.0005": "alpha = 0.5"})
    cli("train", *run).refused("--reconstruction-weight 0.0005, not 0.5", "alpha in the script")
    assert "alpha is 0.0005 here, as in training, and not 0.5" in cli("eval", *run).ok().err
    assert outcome(run_copy) == outcome(tiny_run)
    edit({"n_epoch = 10": "n_epoch = 3"})
    assert "Epoch 3/3" in cli("train", *run).ok().out
    assert "Epoch 4/4" in cli("train", *run, "--epochs=4").ok().out
    printed = cli("train", *run).ok().out
    assert "Val accuracy" not in printed and "n_epoch is 4 here, and not the script's 3" in printed


@pytest.mark.slow
def test_an_overruled_constant_is_named(edit, cli, tiny, tmp_path):
    edit(
        {"caps2_n_caps = 10": "caps2_n_caps = 7", "n_epoch = 10": "n_epoch = 3"},
        {"caps2_n_dims = 16": "caps2_n_dims = 4", "batch_size = 50": "batch_size = 5"},
    )
    flags = ["--data", tiny, "--preset=tuned", "--batch-size=6"]
    for command in (["shapes"], ["train", "--checkpoint", tmp_path, "--max-steps=0"]):
        assert listed(cli(*command, *flags))[:3] == [
            "n_epoch is 12 here, and not the script's 3",
            "batch_size is 6 here, and not the script's 5",
            "caps2_n_caps is 3 here, and not the script's 7",
        ]
    assert saved_arrays(tmp_path, "latest")["W"].shape[2:4] == (3, 4)  # no preset sets that 4
    assert "caps2_n_caps is 10 here" in cli("shapes", "--preset=deep").ok().out
    edit({"= (28, 28, 1)": "= (32, 32, 3)", "= tf.nn.softmax  #": "= tf.nn.tanh  #"})
    printed = cli("shapes", "--preset=tuned").ok().out
    assert "not the script's (32, 32, 3)" in printed and "not the script's tanh" in printed


@pytest.mark.parametrize(
    "change",
    [
        OTHER_SQUASH,
        {CONV1_END: CONV1_END.replace("relu", "elu")},
        {f"n_hidden1 = {UNITS}": "n_hidden1 = 20"},
        {"raw_weights, axis=2": "raw_weights, axis=1"},
    ],
)
def test_an_older_checkpoint_is_refused(change, edit, cli, run_copy, tiny_run):
    edit(change)
    for command in (["eval"], ["eval", "--fast"], ["train", "--epochs=3"]):
        result = cli(*command, "--checkpoint", run_copy)
        assert result.status == 1
        assert "the network has changed" in result.err.splitlines()[-1]
    assert outcome(run_copy) == outcome(tiny_run)


@pytest.mark.slow
def test_every_tool_refuses_it_and_the_shipped_networks_too(edit, cli, tool, tiny_run, tmp_path):
    edit(OTHER_SQUASH)
    words = "the network has changed", "undo the edit", "another --checkpoint"
    digit = ROOT / "docs" / "images" / "digit.jpg"
    for command in (["report"], ["explore"], ["export", "--format=onnx"], ["predict", digit]):
        tool(*command, "--checkpoint", tiny_run).refused(*words)
    cli("train", "--init-from", tiny_run, "--checkpoint", tmp_path, "--max-steps=0").ok()
    edit(OTHER_SQUASH, narrowed={})
    for shipped in (ROOT / "checkpoints").glob("pretrained*"):
        with full_depth():
            cli("eval", "--checkpoint", shipped).refused(*words, "caps1_output differs")


@pytest.mark.slow
def test_a_comment_a_moved_line_and_fast_pass_and_a_dropout_rate_does_not(
    edit, cli, tiny, tmp_path
):
    edit(CONV3)
    cli("train", "--data", tiny, "--checkpoint", tmp_path, *TINY_FLAGS, "--max-steps=0").ok()
    first = "    tf.set_random_seed(seed)\n"
    second = '    y = tf.placeholder(tf.int64, [None], name="y")  # B\n'
    edit(CONV3, {second: "", first: f"{second}    # The labels come first.\n{first}"})
    cli("train", "--checkpoint", tmp_path, "--fast", "--max-steps=0").ok()
    edit(CONV3, {"0.2 * tf.cast": "0.25 * tf.cast"})
    cli("train", "--checkpoint", tmp_path).refused("the network has changed")


def test_fast_gives_way_to_an_edited_routing(edit, cli, tiny, tiny_arrays, tmp_path):
    edit({"tf.add(raw_weights, agreement": "tf.add(raw_weights, 0 * agreement"})
    flags = ["--data", tiny, "--checkpoint", tmp_path, *TINY_FLAGS, "--w-stddev=30", "--fast"]
    assert "the tiles are used" in cli("train", *flags).ok().err
    images, one_round = tiny_arrays["x_test"][..., None] / 255, capsnet.Settings(routing_rounds=1)
    expected = reference.forward(saved_arrays(tmp_path, "best"), images, [0] * 9, one_round)
    with capsnet.restore(tmp_path, fast=True) as network:
        found = network.fetch("caps2_output", images)[:, 0, :, :, 0]
    np.testing.assert_allclose(found, expected["caps2_output"], atol=1e-5)


def test_a_matmul_that_broadcasts_in_place_of_the_tiles_has_the_same_gradients(edit):
    def gradients():
        with tf.Graph().as_default(), tf.Session() as session:
            t = capsnet.build_graph(capsnet.Settings(w_stddev=3), (19, 19, 1), 3, optimiser=False)
            session.run(tf.global_variables_initializer())
            feed = {t["X"]: np.random.RandomState(0).rand(2, 19, 19, 1), t["y"]: [0, 1]}
            return session.run(tf.gradients(t["loss"], [t["W"], t["caps1_output"]]), feed)

    expected = gradients()
    edit({"tf.matmul(W_tiled, tiled,": "tf.matmul(W, tile,"})
    for found, each in zip(gradients(), expected, strict=True):
        np.testing.assert_allclose(found, each, rtol=1e-3, atol=1e-7)


def test_an_edited_layer_is_not_replaced_by_the_quick_one(edit):
    def conv1_and_hidden1():
        with tf.Graph().as_default(), tf.Session() as session:
            t = capsnet.build_graph(fast=True, optimiser=False)
            session.run(tf.global_variables_initializer())
            feed = {t["X"]: np.ones((1, 28, 28, 1)), t["decoder_input"]: np.ones((1, 160))}
            return session.run([t["conv1"], t["hidden1"]], feed)

    conv1, hidden1 = conv1_and_hidden1()
    edit({"d(tf.nn.conv2d(inputs": "d(tf.nn.conv2d(2 * inputs", "l(inputs, k": "l(3 * inputs, k"})
    for found, expected in zip(conv1_and_hidden1(), (2 * conv1, 3 * hidden1), strict=True):
        np.testing.assert_allclose(found, expected, atol=1e-5)


def test_a_function_is_edited_by_its_code_or_by_a_program_and_not_by_its_layout(edit, monkeypatch):
    edit(
        {"# uji = Wij ui": "# Mine", "(W_tiled, tiled,": "(\n  W_tiled,  tiled,", "Each round": "A"}
    )
    assert not capsnet.SCRIPT.has_own_routing()
    monkeypatch.setattr(capsnet, "route", lambda predicted, rounds: predicted[:, :1])
    assert capsnet.SCRIPT.has_own_routing()
    monkeypatch.undo()
    edit({"# ---- The data": "route = routing_round\n# ---- The data"})
    assert capsnet.SCRIPT.has_own_routing()


def test_fast_gives_an_edited_squash_the_shapes_that_the_script_does(edit):
    edit({"tf.square(s), axis, keepdims=True": "tf.square(s), 3 if s.shape.rank == 5 else 1, True"})
    found = []
    for fast in (False, True):
        with tf.Graph().as_default(), tf.Session() as session:
            t = capsnet.build_graph(capsnet.Settings(w_stddev=3), fast=fast, optimiser=False)
            session.run(tf.global_variables_initializer())
            found.append(session.run(t["caps2_output"], {t["X"]: np.ones((2, 28, 28, 1))}))
    assert "W_tiled" not in t
    np.testing.assert_allclose(*found, atol=1e-5)


def test_the_two_stages_follow_lines_that_are_added_to_build_network(edit):
    edit(
        {
            "    W = pre": '    caps1_output *= tf.get_variable("gain", [])\n    W = pre',
            "    correct = ": "    loss += 100\n    correct = ",
        }
    )
    with tf.Graph().as_default(), tf.Session() as session:
        forward = capsnet.forward_pass(tf.ones([2, 17, 17, 1]), classes=3)
        loss = capsnet.losses(forward, tf.constant([0, 1], tf.int64))["loss"]
        session.run(tf.global_variables_initializer())
        (gain,) = tf.trainable_variables("gain")
        assert session.run(loss) == pytest.approx(100.81, abs=0.01)
        assert tf.gradients(loss, gain) != [None]


@pytest.mark.slow
@pytest.mark.parametrize("devices", [1, 2])
def test_the_loop_that_trains_is_the_scripts(devices, edit, cli, tiny, tiny_arrays, tmp_path):
    """It is fed other images, prints more, and stops early."""
    x = tiny_arrays["x_train"]
    np.savez(tmp_path / "negative.npz", **tiny_arrays | {"x_train": 255 - x})
    flags = ["train", *TINY_FLAGS, "--w-stddev=3", "--devices", devices, "--checkpoint"]
    cli(*flags, tmp_path / "expected", "--data", tmp_path / "negative.npz", "--max-steps=3").ok()
    more = 'print("On the training set:", score(sess, net, train_set)[1]); break'
    edit(
        {"feed_dict = {net.X: X_batch": "feed_dict = {net.X: 1 - X_batch"},
        {"accuracy], {net.X: X_batch": "accuracy], {net.X: 1 - X_batch"},
        {"print(line, flush=True)": more},
    )
    printed = cli(*flags, tmp_path / "found", "--data", tiny).ok().out
    assert "On the training set: 0." in printed or "On the training set: 1.0" in printed
    assert "Stopped, resumably, at step 3" in printed
    assert_same_up_to_rounding(tmp_path / "expected", tmp_path / "found")


@pytest.mark.slow
def test_another_optimiser_on_some_variables_trains_those_alone(edit, tiny, tmp_path):
    only = 'minimize(loss, var_list=tf.trainable_variables("W|stem2"))'
    edit({"AdamOptimizer": "GradientDescentOptimizer", 'minimize(loss, name="training_op")': only})
    weights = []
    for steps in (0, 1):
        capsnet.fit(tiny, "deep", checkpoint=tmp_path, max_steps=steps)
        weights.append(saved_arrays(tmp_path, "latest"))
    moved = {name for name, value in weights[0].items() if (value != weights[1][name]).any()}
    assert {name for name in moved if name.endswith(("W", "kernel"))} == {"W", "stem2/kernel"}
    assert "stem2/kernel/Muon" in moved and "W/Adam" not in weights[0]


@pytest.mark.parametrize(
    ("change", "command", "words"),
    [
        ({"image_shape) / 255": "image_shape) / 128"}, "train", "`batches`"),
        ({"Test accuracy": "Accuracy"}, "eval", "`evaluate`"),
        (
            {"batches(*train_set,": "batches(train_set[0][:5], train_set[1][:5],"},
            "train",
            "train_set",
        ),
        ({"restore_or_init(sess, saver, checkpoint, record)": "pass"}, "train", "restore_or_init"),
        ({"feed_dict)\n": "feed_dict); break\n"}, "train", "to their end"),
    ],
)
def test_an_edit_that_the_project_cannot_follow_is_refused(
    change, command, words, edit, cli, run_copy
):
    edit(change)
    more = ["--epochs=4"] if command == "train" else []
    cli(command, "--checkpoint", run_copy, *more).refused(words)
    assert [row["step"] for row in run_file(run_copy)["history"]] == [3, 6]


@pytest.mark.slow
def test_the_softmax_the_rounds_and_the_seed_act_as_their_flags(edit, cli, tiny, tmp_path):
    flags = ["train", "--data", tiny, *TINY_FLAGS, "--checkpoint"]
    cli(
        *flags, tmp_path / "a", "--decoder-activation=sigmoid", "--routing-rounds=3", "--seed=1"
    ).ok()
    edit(
        {"= tf.nn.softmax  #": "= tf.nn.sigmoid  #", "rounds = 2": "rounds = 3", "d = 42": "d = 1"}
    )
    cli(*flags, tmp_path / "b").ok()
    assert outcome(tmp_path / "a") == outcome(tmp_path / "b")


def test_a_bad_constant_gets_one_line(edit, cli):
    edit({"n_epoch = 10": "n_epoch = 0"})
    cli("shapes").refused("--epochs must be 1 or more, not 0")


@pytest.mark.parametrize("module", ["numpy", "tensorflow"])
def test_ctrl_c_during_the_tools_import_prints_nothing(module, tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", f"{tmp_path}:{ROOT}")
    (tmp_path / f"{module}.py").write_text(
        "import signal, sys; signal.raise_signal(signal.SIGINT); compat = sys.v1 = sys\n"
        "sys.modules['tensorflow.compat.v1'] = sys.modules['tensorflow.compat'] = sys"
    )
    result = subprocess.run(
        [sys.executable, "-m", "capsnet_tools", "--help"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # as on a terminal
    )
    assert (result.returncode, result.stdout, result.stderr) == (-signal.SIGINT, "", "")


def steps_of_the_page():
    """Each edit of change.md, with the commands that follow it. The first has no edit."""
    steps = [({}, [])]
    for kind, block in re.findall(r"```(\w+)\n(.*?)```", PAGE, re.DOTALL):
        if kind == "sh":
            steps[-1][1].extend(shlex.split(line)[2:] for line in block.splitlines())
            continue
        hunks = [
            ["".join(re.findall(rf"^\{sign}(.*\n)", hunk, re.M)) for sign in "-+"]
            for hunk in block.split("@@\n")
        ]
        steps.append((dict(hunks), []))
    return steps


@pytest.mark.slow
def test_the_pages_edits_have_the_parameters_of_its_table(edit, cli):
    parameters = []
    for change, _ in steps_of_the_page()[1:]:
        edit(change, narrowed={})
        parameters.append(listed(cli("shapes"))[-1].split()[0])
    assert re.findall(r"^\| \d\. .*? \| ([\d,]+) \|", PAGE, re.M) == parameters
    assert len(parameters) == 5


@pytest.mark.slow
def test_the_pages_commands_run_and_each_edit_is_noticed(edit, cli, tiny, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for change, commands in steps_of_the_page():
        edit(change, narrowed={k: v for k, v in NARROWED.items() if k not in str(change)})
        if change:
            cli("train", "--checkpoint", "checkpoints/article").refused("the network has changed")
        for command in commands:
            data = ["--data", tiny, "--preset=article"] if command[0] == "train" else []
            cli(*command, *data).ok()
    assert [run_file(each)["step"] for each in (tmp_path / "checkpoints").iterdir()] == [2] * 6


@pytest.mark.slow
@pytest.mark.parametrize("number", range(6))
def test_each_of_the_pages_networks_learns(number, edit, cli, tmp_path, monkeypatch, full_size):
    monkeypatch.chdir(tmp_path)
    change, (*_, train, score) = steps_of_the_page()[number]
    edit(change, narrowed={})
    cli(*train, "--epochs=1").ok()
    assert cli(*score, "--json").json()["accuracy"] > 0.9
