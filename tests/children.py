"""Run a command in a child process, without the seconds that importing TensorFlow takes.

The children are forked from a server that has imported it and opened no Session.
"""

import contextlib
import ctypes
import multiprocessing
import os
import signal
import sys
import tempfile
import time
from pathlib import Path

from helpers import Result

FORKS = multiprocessing.get_context("forkserver")
FORKS.set_forkserver_preload(["helpers", "narrow", "capsnet_tools.__main__"])


def as_child(main, arguments, output, environment):
    os.environ.update(environment)
    tempfile.tempdir = None  # so that it follows TMPDIR
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # in case the tests run under nohup
    for number, name in ((1, "out"), (2, "err")):
        os.dup2(os.open(output / name, os.O_WRONLY), number)
    sys.exit(main(*arguments))


def enter_network_of(pid):
    for kind in ("user", "net"):
        if ctypes.CDLL(None).setns(os.open(f"/proc/{pid}/ns/{kind}", os.O_RDONLY), 0):
            raise OSError(f"cannot enter the {kind} namespace")


class Child:
    def __init__(self, process, output):
        self.process, self.output = process, output

    def printed(self, stream="out"):
        return (self.output / stream).read_text("utf-8")

    def wait_until(self, condition):
        while not (found := condition()):
            assert self.process.is_alive(), self.printed("err")
            time.sleep(0.002)
        return found

    def result(self):
        self.process.join(180)
        return Result(self.process.exitcode, self.printed(), self.printed("err"))


@contextlib.contextmanager
def child(main, *arguments, **environment):
    """`main` is a function of a module, and returns the exit status."""
    with tempfile.TemporaryDirectory() as scratch:
        output = Path(scratch)
        for name in ("out", "err"):
            (output / name).touch()
        process = FORKS.Process(target=as_child, args=(main, arguments, output, environment))
        process.start()
        try:
            yield Child(process, output)
        finally:
            process.kill()
            process.join()
