"""Write a file whole or not at all, and keep a folder to one writer."""

import contextlib
import itertools
import os
import sqlite3
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar

from capsnet_support.messages import CapsNetError, note

PAUSES = (0.05, 0.1, 0.2, 0.4, 0.8, 1.6)  # in seconds, between the tries at a busy file
Result = TypeVar("Result")


def with_retries(action: Callable[..., Result], *arguments: Any, **options: Any) -> Result:
    """Windows refuses to change a file while a virus scanner or another reader has it open."""
    for pause in PAUSES:
        try:
            return action(*arguments, **options)
        except Exception as error:
            is_savers = "Failed to rename" in str(error)  # as TensorFlow's Saver reports it
            if not (isinstance(error, PermissionError) or is_savers):
                raise
        time.sleep(pause)
    return action(*arguments, **options)


def write_atomically(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


@contextlib.contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path to write. Whatever happens, `path` is then either the old file or the new."""
    partial = path.with_name(f".{path.name}.{os.getpid()}-{threading.get_ident()}.partial")
    try:
        yield partial
        flush_to_disk(partial)
        with_retries(partial.replace, path)
    except OSError as error:  # that of a full disk has no file's name in it
        if error.errno and error.filename in (None, partial, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)
    with contextlib.suppress(OSError):  # Windows, SMB and WSL cannot flush a folder
        flush_to_disk(path.parent)


def flush_to_disk(path: Path) -> None:
    if path.is_dir():
        descriptor = os.open(path, os.O_RDONLY)
    else:
        descriptor = with_retries(os.open, path, os.O_RDWR)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def numbered_names(stem: str, suffix: str, mark: str = "-") -> Iterator[str]:
    """history.csv, history-2.csv and so on: the names to try when the first is taken."""
    yield stem + suffix
    yield from (f"{stem}{mark}{number}{suffix}" for number in itertools.count(2))


def lock(path: Path) -> sqlite3.Connection:
    """SQLite's lock works on every system, between threads too, and ends when its process does."""
    connection = sqlite3.connect(path, timeout=0)
    try:
        connection.executescript("PRAGMA journal_mode = OFF; BEGIN EXCLUSIVE")
    except sqlite3.Error:
        connection.close()
        raise
    return connection


def has_locks(folder: Path) -> bool:
    """A file system without locks calls every file busy, even one that nobody else knows of."""
    with tempfile.TemporaryDirectory(prefix=".lock-", dir=folder) as private:
        try:
            lock(Path(private, "lock")).close()
        except sqlite3.Error:
            return False
    return True


@contextlib.contextmanager
def exclusive_use(folder: Path) -> Iterator[None]:
    """Refuse a folder that another train holds, and hold it."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / "lock").exists():
        (folder / "lock").touch()
    with contextlib.ExitStack() as stack:
        try:
            stack.callback(lock(folder / "lock").close)
        except sqlite3.Error as error:
            if "locked" in str(error) and has_locks(folder):
                raise CapsNetError(f"{folder} is in use by another train ({error})") from error
            note(f"Note: {folder} cannot be locked, so take care to run one train in it at a time")
        yield
