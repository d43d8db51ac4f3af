"""Windows and macOS, with a stand-in for each call that differs there."""

import ctypes
import importlib.metadata
import os
import re
import ssl
import time
import tomllib
from collections import Counter
from pathlib import Path
from types import SimpleNamespace

import certifi
import pytest
from helpers import PAGES, ROOT, TINY_FLAGS, code_blocks, edited, outcome
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from capsnet import tf
from capsnet_support.devices.memory import default_limit_gb
from capsnet_support.extras import MODULES
from capsnet_support.files import write_atomically

BUSY = PermissionError(13, "The process cannot access the file")


@pytest.fixture
def pauses(monkeypatch):
    monkeypatch.setattr(time, "sleep", (taken := []).append)
    return taken


def failing(function, is_busy, error=BUSY):
    def stand_in(subject, *arguments, **options):
        if is_busy(subject):
            raise error
        return function(subject, *arguments, **options)

    return stand_in


def twice_in_three():
    tries = Counter()

    def is_busy(subject):
        tries[subject] += 1
        return tries[subject] % 3

    return is_busy


def test_a_scanner_that_opens_every_file_costs_no_save(
    cli, tool, tiny, tiny_run, tmp_path, monkeypatch, pauses
):
    for name in ("replace", "rename"):
        monkeypatch.setattr(Path, name, failing(getattr(Path, name), twice_in_three()))
    busy = twice_in_three()
    monkeypatch.setattr(Path, "unlink", failing(Path.unlink, lambda p: p.exists() and busy(p)))
    in_tensorflow = tf.errors.UnknownError(None, None, "Failed to rename: a to: b : Access denied")
    save = failing(tf.train.Saver.save, twice_in_three(), in_tensorflow)
    monkeypatch.setattr(tf.train.Saver, "save", save)
    run = tmp_path / "run"
    cli("train", "--data", tiny, "--checkpoint", run, *TINY_FLAGS).ok()
    assert pauses and outcome(run) == outcome(tiny_run) and not (run / ".saving").exists()
    tool("export", "--format=weights", "--checkpoint", run, "--output", tmp_path / "shared").ok()


@pytest.mark.slow
def test_a_checkpoint_that_stays_open_is_deleted_by_a_later_save(
    cli, run_copy, monkeypatch, pauses
):
    (held,) = run_copy.glob("latest-6.data*")
    with monkeypatch.context() as patch:
        patch.setattr(Path, "unlink", failing(Path.unlink, held.__eq__))
        cli("train", "--checkpoint", run_copy, "--epochs=4").ok()
    assert held.exists()
    cli("train", "--checkpoint", run_copy, "--epochs=5").ok()
    assert {path.stem for path in run_copy.glob("latest-*")} == {"latest-15"}


def test_a_file_that_stays_open_is_given_up_soon_and_kept(tmp_path, monkeypatch, pauses):
    (tmp_path / "table.csv").write_text("old")
    monkeypatch.setattr(Path, "replace", failing(Path.replace, bool))
    with pytest.raises(PermissionError, match=r"table\.csv"):
        write_atomically(tmp_path / "table.csv", b"new")
    assert 1 < sum(pauses) < 5
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(("kilobytes", "limit"), [(8 * 2**20, 8.6), (64 * 2**20, 16), (0, 16)])
def test_windows_tells_its_memory(kilobytes, limit, monkeypatch):
    def installed(pointer):
        pointer._obj.value = kilobytes
        return bool(kilobytes)

    kernel32 = SimpleNamespace(GetPhysicallyInstalledSystemMemory=installed)
    monkeypatch.delattr(os, "sysconf")
    monkeypatch.setattr(ctypes, "windll", SimpleNamespace(kernel32=kernel32), raising=False)
    assert default_limit_gb() == limit


def test_a_python_without_certificates_gets_some_and_another_keeps_its_own(tmp_path, monkeypatch):
    def trusted():
        return ssl._create_default_https_context().get_ca_certs()  # as urllib makes it

    monkeypatch.setenv("SSL_CERT_DIR", str(tmp_path))
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    assert trusted() == []
    exec(edited(), {"__name__": "cell"})
    assert len(trusted()) > 100

    first = re.search(r"-----BEGIN.*?END CERTIFICATE-----", certifi.contents(), re.S)[0]
    (tmp_path / "cert.pem").write_text(first)
    monkeypatch.setenv("SSL_CERT_FILE", str(tmp_path / "cert.pem"))
    exec(edited(), {"__name__": "cell"})
    assert len(trusted()) == 1


def test_the_docs_commands_can_be_pasted_into_powershell_and_zsh():
    """The one has no && and no \\ at a line's end. The other takes a comment for arguments."""
    lines = [line for page in PAGES for b in code_blocks(page, "sh") for line in b.splitlines()]
    assert len(lines) > 50
    assert [line for line in lines if re.search(r"&&|\\$|#", line)] == []


def packages_of(extra):
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    found = set()
    for each in map(Requirement, project["optional-dependencies"][extra]):
        if each.name == "capsnet":
            found.update(*map(packages_of, each.extras))
        else:
            found.add(canonicalize_name(each.name))
    return found


def test_each_command_asks_for_what_its_extra_brings_and_the_page_needs_no_ocr():
    providers = importlib.metadata.packages_distributions()
    for extra, modules in MODULES.items():
        assert {canonicalize_name(providers[name][0]) for name in modules} == packages_of(extra)
    assert "rapidocr" in packages_of("pictures") - packages_of("publish") - packages_of("explore")
