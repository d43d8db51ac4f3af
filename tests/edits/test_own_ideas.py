"""Edits that students bring of their own, and from tutorials."""

import importlib.util
import os
import subprocess
import sys

import numpy as np
import pytest
import reference
from explored import assert_explored
from helpers import NARROW, OTHER_SQUASH, ROOT, TINY_FLAGS, edited, outcome, run_file, saved_arrays
from narrow import NARROWED, UNITS
from runtimes import run_onnx

import capsnet
from capsnet import tf
from capsnet_tools.commands import check

DIGIT = ROOT / "docs" / "images" / "digit.jpg"
MINIMISE = '    return optimizer.minimize(loss, name="training_op")\n'
STEP = "                _, loss_train = sess.run([net.training_op, net.loss], feed_dict)\n"
DROPOUT = {
    "    return conv2\n": """    keep_prob = tf.placeholder_with_default(1.0, (), name="keep_prob")
    return tf.nn.dropout(conv2, rate=1 - keep_prob)
""",
    '"mask_with_labels:0": True}': '"mask_with_labels:0": True, "keep_prob:0": 0.8}',
}


def penalty(weight):
    line = f'    loss = tf.add(loss, {weight} * tf.nn.l2_loss(W), name="loss")\n'
    return {"    correct = ": f"{line}    correct = "}


def decay(weight):
    kernels = 'tf.trainable_variables(".*kernel")'
    decayed = f"[tf.assign_sub(kernel, {weight} * kernel) for kernel in {kernels}]"
    return {MINIMISE: f"    return tf.group(optimizer.minimize(loss), {decayed})\n"}


@pytest.fixture
def train(cli, tiny, tmp_path):
    flags = ["--data", tiny, "--checkpoint", tmp_path / "run", *TINY_FLAGS]
    return lambda *more: cli("train", *flags, *more)


@pytest.mark.slow
def test_the_loss_that_is_trained_is_the_loss_everywhere(edit, train, cli, tiny, tmp_path):
    folder, validation = tmp_path / "run", capsnet.load_data(tiny).validation
    edit(penalty(0.01))
    printed = train("--w-stddev=1").ok().out
    weights = saved_arrays(folder, "best")
    plain = reference.forward(weights, validation.images, validation.labels, capsnet.ARTICLE)
    expected = pytest.approx(plain["loss"] + 0.005 * (weights["W"] ** 2).sum(), rel=1e-4)
    assert expected != plain["loss"]
    assert float(printed.rsplit("Loss: ", 1)[1].split()[0]) == expected
    assert run_file(folder)["best_loss"] == expected
    scored = cli("eval", "--checkpoint", folder, "--split=validation", "--json")
    assert (scored.json()["loss"], scored.err) == (expected, "")
    with tf.Graph().as_default(), tf.Session() as session:
        path = tf.train.latest_checkpoint(folder)
        tf.train.import_meta_graph(f"{path}.meta").restore(session, path)
        feed = {"X:0": validation.images, "y:0": validation.labels}
        assert session.run("loss:0", feed) == expected
    edit(penalty(0.02))
    train("--w-stddev=1").refused("(loss differs)")


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"feed_dict = {net.X: X_batch": "feed_dict = {net.X: 1 - X_batch"}, "feed of X"),
        ({'"mask_with_labels:0": True': '"mask_with_labels:0": False'}, "feed of mask_with_labels"),
        ({STEP: STEP + STEP}, "the loop's"),
        ({"(loss, name=": "(loss, var_list=tf.trainable_variables('(?!conv1)'), name="}, "step"),
        ({"AdamOptimizer(learning_rate)": "AdamOptimizer(learning_rate, 0.8)"}, "optimiser"),
        (decay(1e-5), "decay"),
        ({"conv2d(conv1,": "conv2d(tf.stop_gradient(conv1),"}, "which variables learn"),
        ({"stddev=init_sigma": "stddev=2 * init_sigma"}, "first value of W"),
        ({"m_plus = 0.9": "m_plus = 0.89"}, "loss"),
        ({"m_minus = 0.1": "m_minus = 0.15"}, "loss"),
    ],
)
def test_an_edit_to_training_is_not_resumed(change, words, edit, cli, run_copy, tiny_run):
    edit(change)
    copy = run_copy / "copy_of_capsnet.py"
    cli("train", "--checkpoint", run_copy).refused("the network has changed", words, str(copy))
    assert outcome(run_copy) == outcome(tiny_run)
    cli("eval", "--checkpoint", run_copy).ok()


def test_the_margin_loss_alone_can_be_the_loss(edit, train, cli, tmp_path):
    edit({"    correct = ": "    loss = margin\n    correct = "})
    train("--max-steps=0", "--reconstruction-weight=9").ok()
    scores = cli("eval", "--checkpoint", tmp_path / "run", "--json").json()
    assert scores["loss"] == scores["margin_loss"] and scores["reconstruction_loss"] > 0.01


def test_the_explorer_shows_the_loss_that_is_trained(edit, train, tmp_path, browser):
    edit(penalty(0.01))
    train("--max-steps=0", "--w-stddev=1").ok()
    unexplained, _ = assert_explored(browser, tmp_path / "run")
    assert unexplained == {"loss"}


@pytest.mark.slow
@pytest.mark.parametrize(
    "machine",
    [
        {"TF_ENABLE_ONEDNN_OPTS": "0", "TF_NUM_INTRAOP_THREADS": "7"},
        {"ONEDNN_MAX_CPU_ISA": "SSE41", "TF_NUM_INTRAOP_THREADS": "1"},
    ],
)
def test_a_run_resumes_on_other_arithmetic(machine, run_copy):
    command = [sys.executable, NARROW, "train", "--checkpoint", run_copy, "--epochs=3"]
    subprocess.run(command, env=os.environ | machine, check=True)
    assert run_file(run_copy)["step"] == 9


@pytest.mark.slow
def test_another_keep_prob_or_decay_is_scored_but_not_resumed(edit, train, cli, tmp_path):
    edit(DROPOUT, decay(1e-4))
    train("--max-steps=1").ok()
    train("--max-steps=2").ok()
    edit(DROPOUT, decay(1.1e-4))
    train().refused("the network has changed")
    edit(DROPOUT, decay(1e-4), {'"keep_prob:0": 0.8': '"keep_prob:0": 0.7'})
    train().refused("feed of keep_prob")
    cli("eval", "--checkpoint", tmp_path / "run").ok()


def test_a_print_a_summary_and_a_log_in_the_loop_resume(edit, cli, run_copy, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    set_up = """        tf.summary.scalar("my_loss", net.loss)
        tf.summary.histogram("lengths", sess.graph.get_tensor_by_name("y_proba:0"))
        merged, writer = tf.summary.merge_all(), tf.summary.FileWriter("logs", sess.graph)
"""
    step = """                fetches = [net.training_op, net.loss, merged]
                _, loss_train, summary = sess.run(fetches, feed_dict)
                writer.add_summary(summary, epoch)
                print("A batch of", len(y_batch), "has", sess.run(net.accuracy, feed_dict))
                with open("log.txt", "a") as log:
                    log.write(f"{loss_train}\\n")
"""
    edit({"        saver = tf": f"{set_up}        saver = tf", STEP: step})
    assert cli("train", "--checkpoint", run_copy, "--epochs=3").ok().out.count("A batch of") == 3
    assert len((tmp_path / "log.txt").read_text().split()) == 3
    assert len(list(tmp_path.glob("logs/*"))) == 1


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({STEP: f"{STEP}                print(los_train)\n"}, "line 291: NameError"),
        (
            {"return conv2\n": "return tf.nn.dropout(conv2, tf.placeholder(tf.float32))\n"},
            "default",
        ),
        ({'name="y_proba")': 'name="lengths")'}, "no longer names a tensor y_proba"),
        ({"tf.argmax(y_proba": "tf.argmin(y_proba"}, "the largest of y_proba"),
    ],
)
def test_an_edit_that_cannot_train_gets_one_line_and_no_folder(
    change, words, edit, train, tmp_path
):
    edit(change)
    train().refused(words)
    assert not (tmp_path / "run").exists()


def test_a_tutorials_own_is_training_is_the_graphs(edit):
    flag = 'tf.placeholder_with_default(False, (), name="is_training")'
    edit({"return conv2\n": f"return tf.nn.dropout(conv2, rate=0.5 * tf.to_float({flag}))\n"})
    with tf.Graph().as_default(), tf.Session() as session:
        raw = capsnet.build_graph(fast=True, optimiser=False)["caps1_raw"]
        session.run(tf.global_variables_initializer())
        feeds = [{"X:0": np.ones((2, 28, 28, 1)), "is_training:0": each} for each in (False, True)]
        scoring, training = (np.count_nonzero(session.run(raw, feed)) for feed in feeds)
    assert training == pytest.approx(scoring / 2, rel=0.2)


@pytest.mark.parametrize("devices", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_minimize_without_a_name_trains_its_var_list(devices, edit, train, tmp_path):
    edit({'loss, name="training_op"': 'loss, var_list=tf.trainable_variables("W")'})
    weights = []
    for steps in (0, 1):
        train("--max-steps", steps, "--devices", devices, "--w-stddev=1").ok()
        weights.append(saved_arrays(tmp_path / "run", "latest"))
    moved = {name for name, value in weights[0].items() if (value != weights[1][name]).any()}
    assert moved == {"W", "W/Adam", "W/Adam_1", "beta1_power", "beta2_power"}


@pytest.mark.slow
def test_a_keras_layer_without_a_name_is_scored_and_resumed(edit, train, cli, tmp_path):
    edit({"return conv2\n": "return tf.keras.layers.Conv2D(16, 1)(conv2)\n"})
    train("--epochs=1").ok()
    first = saved_arrays(tmp_path / "run", "latest")["conv2d_2/kernel"]
    for batch_size in (1, 500):  # which choose other ways to convolve
        flags = ["--split=validation", "--json", "--batch-size", batch_size]
        scores = cli("eval", "--checkpoint", tmp_path / "run", *flags).json()
        assert scores["loss"] == pytest.approx(run_file(tmp_path / "run")["best_loss"], rel=1e-5)
    train().ok()
    assert (saved_arrays(tmp_path / "run", "latest")["conv2d_2/kernel"] != first).any()


@pytest.mark.slow
def test_every_command_follows_another_y_proba(edit, train, cli, tool, tiny_arrays, tmp_path):
    lengths = "safe_norm(caps2_output, axis=-2"
    edit({f"y_proba = {lengths},": f"y_proba = tf.subtract(1.0, {lengths}),"})
    train("--w-stddev=3").ok()
    run, labels = ["--checkpoint", tmp_path / "run"], tiny_arrays["y_test"]
    images = (tiny_arrays["x_test"][..., None] / 255).astype("float32")
    weights = saved_arrays(run[1], "best")
    expected = 1 - reference.forward(weights, images, labels, capsnet.ARTICLE)["y_proba"]
    scores = cli("eval", *run, "--json", "--predictions", tmp_path / "p.csv").json()
    assert scores["accuracy"] == np.mean(expected.argmax(axis=1) == labels)
    written = np.loadtxt(tmp_path / "p.csv", delimiter=",", skiprows=1, usecols=(5, 6, 7))
    tool("export", *run, "--format=onnx", "--output", tmp_path / "m.onnx").ok()
    with capsnet.restore(run[1]) as network:
        predicted = network.predict(images).lengths
    for found in (written, predicted, run_onnx(tmp_path / "m.onnx", images)["lengths"]):
        np.testing.assert_allclose(found, expected, atol=1e-5)
    tool("export", *run, "--format=keras", "--output", tmp_path / "m.keras").refused("edited")


FIRST_OF_TWO = "    W = prediction_matrices(caps1_output, caps2_n_caps)  # 1,1152,10,16,8\n"
SECOND_LAYER = {
    FIRST_OF_TWO: """    W_middle = tf.get_variable("W_middle", [1, caps1_output.shape[1], 5, 6, 8])
    middle = tf.reshape(routing(caps1_output, W_middle, 2), [-1, 5, 6], name="middle")
    W = prediction_matrices(middle, caps2_n_caps)
""",
    "routing(caps1_output, W, routing_rounds)": "routing(middle, W, routing_rounds)",
}
SCOPED_LAYER = SECOND_LAYER | {
    FIRST_OF_TWO: """    middle = capsule_layer(caps1_output, 5, 6, name="middle")
    W = prediction_matrices(middle, caps2_n_caps)
"""
}
LEAKY_SOFTMAX = {
    '    weights = tf.nn.softmax(raw_weights, axis=2, name=f"routing_weights{suffix}")': """\
    with_leak = tf.concat([tf.zeros_like(raw_weights[:, :, :1]), raw_weights], axis=2)
    weights = tf.nn.softmax(with_leak, axis=2, name=f"routing_weights{suffix}")[:, :, 1:]"""
}
RENAMED = {
    "def route(": "def agree(",
    "return route(": "return agree(",
    "def squash(": "def shrink(",
    "return squash(caps1": "return shrink(caps1",
    "return squash(weighted": "return shrink(weighted",
}
OTHER_ROUTINGS = [SECOND_LAYER, SCOPED_LAYER, LEAKY_SOFTMAX, RENAMED]


@pytest.mark.parametrize("change", OTHER_ROUTINGS)
def test_report_and_explore_leave_out_what_does_not_apply(
    change, edit, train, tool, tmp_path, browser
):
    edit(change)
    train("--epochs=1", "--w-stddev=3").ok()
    tool("report", "--checkpoint", tmp_path / "run", "--output", tmp_path).ok()
    page = (tmp_path / "report.html").read_text("utf-8")
    assert "It is left out, since" in page and "round by round" not in page
    _, texts = assert_explored(browser, tmp_path / "run")
    assert "has been edited" in texts["routing"]


@pytest.mark.slow
def test_a_network_of_another_squash_reads_a_digit(edit, tool, digits, tmp_path):
    edit(OTHER_SQUASH)
    rows = np.isin(digits["y_train"], (0, 7))
    data = digits["x_train"][rows], digits["y_train"][rows].astype(str)
    capsnet.fit(data, "tuned", checkpoint=tmp_path, fast=True, epochs=2, batch_size=30)
    (answer,) = tool("predict", DIGIT, "--checkpoint", tmp_path, "--json").json()
    assert answer["text"] == "7" and len(answer["lengths"]) == 2


@pytest.mark.slow
@pytest.mark.parametrize("change", [{"lambda_ = 0.5": "lambda_ = 2"}, {"s = 0.1": "s = 0.0"}])
def test_another_loss_changes_no_answer(change, edit, cli, tool, tiny_run, tiny_arrays, tmp_path):
    run, images, labels = ["--checkpoint", tiny_run], tiny_arrays["x_test"], tiny_arrays["y_test"]
    before = cli("eval", *run, "--json").json()
    edit(change)
    scored = cli("eval", *run, "--json")
    assert "the loss here is the script's edited one" in scored.ok().err
    with capsnet.restore(tiny_run) as network:
        lengths = network.predict(images).lengths
    present, absent = (0.9 - lengths).clip(0) ** 2, (lengths - capsnet.m_minus).clip(0) ** 2
    margin = np.where(np.eye(3)[labels], present, capsnet.lambda_ * absent).sum(axis=1).mean()
    assert scored.json()["margin_loss"] == pytest.approx(margin, rel=1e-5)
    assert scored.json()["accuracy"] == before["accuracy"]
    tool("predict", DIGIT, *run).ok()
    tool("export", *run, "--format=weights", "--output", tmp_path / "weights").ok()
    cli("train", *run).refused("the network has changed")


def test_another_decoder_changes_no_answer_either(edit, cli, tool, tiny_run, tmp_path):
    run = ["--checkpoint", tiny_run]
    before = tool("predict", DIGIT, *run, "--json").json()
    edit({f"n_hidden1 = {UNITS}": "n_hidden1 = 20"})
    assert tool("predict", DIGIT, *run, "--json").json() == before
    tool("export", *run, "--format=savedmodel", "--output", tmp_path / "model").ok()
    cli("eval", *run).refused("decoder_output differs")


def test_a_refusal_names_the_file_that_trained_the_run(tool, tiny, tmp_path):
    path, folder = tmp_path / "my_capsnet.py", tmp_path / "run"
    path.write_text(edited(NARROWED, OTHER_SQUASH), "utf-8")
    specification = importlib.util.spec_from_file_location("my_capsnet", path)
    mine = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(mine)
    folder.mkdir()
    (folder / "copy_of_my_capsnet.py").write_text("# The user's own")
    mine.fit(tiny, "article", checkpoint=folder, max_steps=0)
    copy = folder / "copy_of_my_capsnet-2.py"
    assert copy.read_bytes() == path.read_bytes()
    copy.write_text(f"open({str(tmp_path / 'executed')!r}, 'w')")
    result = tool("predict", DIGIT, "--checkpoint", folder)
    result.refused("the edits of my_capsnet.py, which trained it", str(copy))
    assert "undo" not in result.err and not (tmp_path / "executed").exists()


def test_the_copy_stays_as_it_began_and_is_not_exported(edit, cli, tool, run_copy, tmp_path):
    edit({"# uji = Wij ui": "# A comment of mine"})
    cli("train", "--checkpoint", run_copy, "--epochs=3").ok()
    (copy,) = run_copy.glob("*.py")
    assert copy.read_bytes() == (ROOT / "capsnet.py").read_bytes()
    tool("export", "--checkpoint", run_copy, "--format=weights", "--output", tmp_path / "w").ok()
    assert not list(tmp_path.glob("w/*.py")) and "copy_of" not in str(run_file(tmp_path / "w"))


def test_check_compares_the_edited_constants(edit, tool):
    edit({"caps2_n_dims = 16": "caps2_n_dims = 4"})
    assert check.networks()["article's layers"].caps2_dims == 4
    edit({"batch_size = 50": "batch_size = 0"})
    tool("check").refused("must be 1 or more")
