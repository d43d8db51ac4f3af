"""Closed terminals, kills, readers beside a writer, users' own files, and damage."""

import errno
import os
import pty
import shlex
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
import zipfile
from pathlib import Path

import narrow
import pytest
from children import child
from helpers import (
    NARROW,
    ROOT,
    TINY_FLAGS,
    cut,
    files_limited_to,
    outcome,
    run_file,
)
from PIL import Image

import capsnet
from capsnet_support.checkpoint import read
from capsnet_support.checkpoint.read import find_checkpoint
from capsnet_support.checkpoint.write import remove_unused_files
from capsnet_support.files import exclusive_use
from capsnet_support.training.terminal import deferred_signals


def states(folder):
    return {path.stem for path in folder.glob("*.index")}


def test_kills_in_the_middle_of_saves_lose_nothing(cli, tiny, tiny_run, tmp_path):
    flags = [f"--checkpoint={tmp_path}", f"--data={tiny}", *TINY_FLAGS, "--save-every=0"]
    for event, name, latest, unnamed in [
        ("os.remove", "latest-0.index", "latest-1", {"latest-0"}),  # switched, and not yet tidied
        ("open", "best-3", "latest-2", {"latest-3", "best-3"}),  # written, and not yet switched
    ]:
        with child(narrow.train_until_killed, event, name, *flags) as training:
            assert training.result().status == -signal.SIGKILL
        assert run_file(tmp_path)["latest"] == latest
        assert states(tmp_path) == {latest, *unnamed}
        assert Path(f"{capsnet.tf.train.latest_checkpoint(tmp_path)}.meta").exists()
        cli("eval", "--checkpoint", tmp_path).ok()
    cut(next(tmp_path.glob("best-3.data*")))  # as if the kill had come a little earlier
    (tmp_path / "best-3.data-00000-of-00001.tempstate123").write_bytes(b"half")
    cli("train", "--checkpoint", tmp_path).ok()
    assert outcome(tmp_path) == outcome(tiny_run)


@pytest.mark.slow
@pytest.mark.parametrize("make_ends", [os.pipe, pty.openpty])
def test_output_that_closes_saves_the_run(make_ends, tiny, tmp_path):
    ours, theirs = make_ends()
    flags = [
        f"--checkpoint={tmp_path}",
        f"--data={tiny}",
        *TINY_FLAGS,
        "--batch-size=1",
        "--epochs=1000",
    ]
    command = [sys.executable, NARROW, "train", *flags]
    with subprocess.Popen(command, stdout=theirs, stderr=subprocess.PIPE) as process:
        os.close(theirs)
        opening = os.read(ours, 8)
        os.close(ours)
        assert process.communicate(timeout=100)[1] == b""
    assert (opening, process.returncode) == (b"Training", 128 + signal.SIGPIPE)
    assert run_file(tmp_path)["latest"] == f"latest-{run_file(tmp_path)['step']}" != "latest-0"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("number", "file", "command"),
    [
        (signal.SIGTERM, "/model", "export --format=onnx --checkpoint {run} --output {out}/m.onnx"),
        (signal.SIGTERM, "/site/", "explore --checkpoint {run} --publish {out}/site"),
        (signal.SIGHUP, "7/b.jpg", "prepare {zip} --output {out}/m.npz"),
    ],
)
def test_a_signal_leaves_no_temporary_folder(number, file, command, tiny_run, tmp_path):
    (out := tmp_path / "out").mkdir()
    with zipfile.ZipFile(tmp_path / "digits.zip", "w") as archive:
        for name in ("7/a.jpg", "7/b.jpg"):
            archive.write(ROOT / "docs" / "images" / "digit.jpg", name)
    words = [w.format(run=tiny_run, out=out, zip=archive.filename) for w in command.split()]
    with child(narrow.tool_until_signal, number, file, *words, TMPDIR=str(out)) as tool:
        result = tool.result()
    assert (result.status, result.err) == (128 + number, "")
    assert list(out.iterdir()) == []


def test_under_nohup_a_hangup_is_still_ignored():
    previous = signal.signal(signal.SIGHUP, signal.SIG_IGN)
    try:
        with deferred_signals():
            assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
    finally:
        signal.signal(signal.SIGHUP, previous)


@pytest.mark.slow
def test_readers_beside_a_train_that_saves_at_every_step(cli, tool, tiny, tmp_path):
    flags = [f"--data={tiny}", *TINY_FLAGS, "--batch-size=1", "--epochs=1000", "--save-every=0"]
    run = ["--checkpoint", tmp_path]
    with child(narrow.train, *run, *flags) as training:
        training.wait_until((tmp_path / "history.csv").exists)
        cli("eval", *run).ok()
        tool("predict", ROOT / "docs" / "images" / "digit.jpg", *run).ok()
        assert training.process.is_alive() and run_file(tmp_path)["step"] > 0


@pytest.mark.slow
def test_a_state_replaced_just_before_it_is_opened(cli, tiny, tmp_path, monkeypatch):
    capsnet.fit(tiny, "article", checkpoint=tmp_path, batch_size=7, max_steps=1)
    read_variables = read.read_variables

    def overtaken(*arguments, **options):
        monkeypatch.setattr(read, "read_variables", read_variables)
        capsnet.fit(checkpoint=tmp_path, max_steps=2)
        return read_variables(*arguments, **options)

    monkeypatch.setattr(read, "read_variables", overtaken)
    assert "scoring step 2" in cli("eval", "--checkpoint", tmp_path).ok().err


@pytest.mark.slow
def test_the_users_own_files_are_left_alone(cli, tool, run_copy):
    for path in list(run_copy.glob("latest-6.*")):
        for name in ("best-1", "latest-9", "keeper"):
            shutil.copy(path, run_copy / f"{name}{path.suffix}")
    for name in ("history.csv", "confusion.png", "latest-6.index.bak", "net.onnx.classes.json"):
        (run_copy / name).write_text("mine\n")
    ours = ("latest-6.index", "latest-6.data", "latest-6.meta", "best-3", "best-6")
    ours += ("run.json", ".run.json", "checkpoint")
    theirs = [p for p in run_copy.iterdir() if not p.name.startswith(ours) or p.suffix == ".bak"]
    before = [(path.stat().st_mtime_ns, path.stat().st_ino) for path in theirs]
    run = ["--checkpoint", run_copy]
    cli("train", *run, "--epochs=3").ok()
    for _ in range(2):  # the second replaces the first one's figures
        tool("report", *run, "--output", run_copy).ok()
    tool("export", *run, "--format=onnx", "--output", run_copy / "net.onnx").refused("classes.json")
    assert [(path.stat().st_mtime_ns, path.stat().st_ino) for path in theirs] == before
    assert len((run_copy / "history-2.csv").read_text().splitlines()) == 4
    assert sorted(path.name for path in run_copy.glob("*-2.png")) == ["confusion-2.png"]
    assert "Resuming at step 9" in cli("train", *run).ok().out
    assert find_checkpoint(run_copy / "keeper")[0].settings.batch_size == 7
    (run_copy / "report.html").write_text("<title>Mine</title>")
    tool("report", *run, "--output", run_copy).refused("is no report")


def advised(result):
    """The arguments of the command that ends a message."""
    result.refused("damaged")
    words = shlex.split(result.err.rsplit(": python ", 1)[1])
    return words[2:] if words[0] == "-m" else words[1:]


@pytest.fixture(scope="module")
def stopped_run(tiny, tmp_path_factory):
    folder = tmp_path_factory.mktemp("stopped")
    capsnet.fit(tiny, "article", checkpoint=folder, epochs=2, batch_size=7, max_steps=4)
    return folder


@pytest.fixture
def stopped(stopped_run, tmp_path):
    """A run with best-3 and latest-4, in a folder whose name needs quoting."""
    return shutil.copytree(stopped_run, tmp_path / "my run")


@pytest.mark.parametrize(
    ("pattern", "damage"), [("latest-4.data*", cut), ("run.json", cut), ("run.json", os.remove)]
)
def test_the_advised_command_recovers_the_whole_run(pattern, damage, cli, tool, stopped, tiny_run):
    damage(next(stopped.glob(pattern)))
    tool(*advised(cli("train", "--checkpoint", stopped))).ok()
    cli("train", "--checkpoint", stopped).ok()
    assert outcome(stopped) == outcome(tiny_run)
    assert "Nothing" in tool("recover", "--checkpoint", stopped).ok().out


@pytest.mark.slow
def test_the_latest_state_stands_in_for_a_damaged_best(cli, tool, stopped):
    expected = cli("eval", "--checkpoint", stopped / "latest-4", "--json").json()
    cut(stopped / "best-3.index")
    tool(*advised(cli("eval", "--checkpoint", stopped))).ok()
    assert cli("eval", "--checkpoint", stopped, "--json").json() == expected
    assert (stopped / "damaged-best-3.index").exists()
    cli("train", "--checkpoint", stopped).ok()
    assert states(stopped) == {"best-6", "latest-6", "damaged-best-3"}


def test_with_no_record_at_all_the_weights_are_saved(cli, tool, stopped, tiny):
    expected = cli("eval", "--checkpoint", stopped / "latest-4", "--json").json()["loss"]
    for path in list(stopped.glob("*run.json*")):
        path.unlink()
    arguments = advised(tool(*advised(cli("eval", "--checkpoint", stopped))))
    cli(*arguments, "--data", tiny, "--max-steps=0").ok()
    found = cli("eval", "--checkpoint", arguments[-1], "--json").json()["loss"]
    assert found == pytest.approx(expected)


@pytest.mark.parametrize("message", ["database is locked", "disk I/O error"])  # ENOLCK, ENOSYS
def test_a_file_system_without_locks_gets_a_note(message, tmp_path, monkeypatch, capfd):
    class Unlockable(sqlite3.Connection):
        def executescript(self, script):
            raise sqlite3.OperationalError(message)

    monkeypatch.setattr(sqlite3, "connect", Unlockable)
    with exclusive_use(tmp_path):
        assert "cannot be locked" in capfd.readouterr().err


def test_eval_is_judged_by_what_it_needs(cli, digit_run):
    flags = ["eval", "--fast", "--checkpoint", digit_run, "--batch-size=3000"]
    assert cli(*flags, "--json").json()["examples"] == 1000
    cli(*flags, "--memory-limit=0.9").refused("batches of 1000", "GB of memory")


@pytest.mark.parametrize("content", [b"", b"[", b"7"])
def test_a_damaged_journal_stops_nothing_and_deletes_nothing(content, stopped):
    files = sorted(stopped.iterdir())
    (stopped / ".saving").write_bytes(content)
    remove_unused_files(stopped)
    assert sorted(stopped.iterdir()) == files


@pytest.mark.slow
def test_a_save_survives_an_unflushable_folder_and_a_locked_history(cli, stopped, monkeypatch):
    fsync, rename = os.fsync, os.replace

    def files_only(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EINVAL, "Invalid argument")
        fsync(descriptor)

    def unless_open_in_a_spreadsheet(source, target):
        if Path(target).name == "history.csv":
            raise PermissionError(errno.EACCES, "Access is denied")
        rename(source, target)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", files_only)
        patch.setattr(os, "replace", unless_open_in_a_spreadsheet)
        patch.setattr("capsnet_support.files.PAUSES", [0])
        cli("train", "--checkpoint", stopped).ok()
        assert run_file(stopped)["latest"] == "latest-6"
    cli("train", "--checkpoint", stopped).ok()
    assert len((stopped / "history.csv").read_text().splitlines()) == 3


def test_only_a_full_disk_is_called_full(cli, stopped, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "fsync", full)
    cli("train", "--checkpoint", stopped).refused("the disk is full", "older saves are intact")


@pytest.mark.parametrize("form", ["savedmodel", "onnx", "weights"])
def test_an_export_that_runs_out_of_room_leaves_nothing(form, tool, tiny_run, tmp_path):
    with files_limited_to(10**5):
        result = tool(
            "export", "--format", form, "--checkpoint", tiny_run, "--output", tmp_path / "m"
        )
    result.refused("cannot")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.slow
def test_a_report_that_runs_out_of_room_spares_the_earlier_one(tool, tiny_run, tmp_path):
    command = ["report", "--checkpoint", tiny_run, "--output", tmp_path]
    tool(*command).ok()
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with files_limited_to(len(before[tmp_path / "report.html"]) // 2):
        tool(*command, "--split=train").refused("too large")
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_full_disk_is_reported_with_the_files_name(cli, tool, tiny, tiny_run, tmp_path):
    Image.effect_noise((18, 18), 90).resize((900, 900)).save(picture := tmp_path / "noise.bmp")
    shutil.make_archive(tmp_path / "set", "zip", tmp_path, picture.name)
    answers, prepared = tmp_path / "answers.csv", tmp_path / "out.npz"
    with files_limited_to(450):  # the messages are written to a file too
        scored = cli("eval", "--checkpoint", tiny_run, "--predictions", answers)
        written = tool("prepare", tiny, "--output", prepared)
        unpacked = tool("prepare", tmp_path / "set.zip", "--output", prepared)
    scored.refused(f"File too large: '{answers}'")
    written.refused(f"File too large: '{prepared}'")
    unpacked.refused("set.zip into", "File too large")
    assert {path.name for path in tmp_path.iterdir()} == {"noise.bmp", "set.zip"}


@pytest.mark.parametrize("heading", [",my notes", ",length in cm", ""])
def test_a_column_that_was_added_to_the_predictions_is_kept(heading, cli, tiny_run, tmp_path):
    answers = tmp_path / "a.csv"
    command = "eval", "--checkpoint", tiny_run, "--predictions", answers
    cli(*command).ok()
    first, second, *rest = answers.read_text().splitlines()
    answers.write_text(edited := "\n".join([first + heading, second + ",7", *rest]))
    cli(*command).refused("a.csv has a column that was added")
    assert answers.read_text() == edited


def test_weights_from_the_latest_checkpoint_record_its_own_step(tool, stopped, tmp_path):
    for name, step, loss in (("latest-4", 4, None), ("best-3", 3, run_file(stopped)["best_loss"])):
        flags = ["--checkpoint", stopped / name, "--output", tmp_path / name]
        tool("export", "--format=weights", *flags).ok()
        assert [run_file(tmp_path / name)[key] for key in ("step", "best_loss")] == [step, loss]
