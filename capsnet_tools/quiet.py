"""Keep TensorFlow from cluttering the terminal. TF_CPP_MIN_LOG_LEVEL=0 shows all that it prints."""

import contextlib
import faulthandler
import os
import signal
from collections.abc import Iterator
from pathlib import Path


@contextlib.contextmanager
def muted_stderr() -> Iterator[None]:
    """Hide the notices of TensorFlow's C++ side that no log level silences, but not a crash."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # a process may have no standard error
            if os.environ.get("TF_CPP_MIN_LOG_LEVEL", "3") == "3":
                stderr = stack.enter_context(os.fdopen(os.dup(2), "wb"))
                if not faulthandler.is_enabled():
                    faulthandler.enable(stderr, all_threads=False)
                    stack.callback(faulthandler.disable)
                nowhere = stack.enter_context(Path(os.devnull).open("wb"))
                os.dup2(nowhere.fileno(), 2)
                stack.callback(os.dup2, stderr.fileno(), 2)
        yield


@contextlib.contextmanager
def ended_by_ctrl_c() -> Iterator[None]:
    """An interrupted import of TensorFlow can end in any error, so the signal ends the process."""
    with contextlib.ExitStack() as stack:
        if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            stack.callback(signal.signal, signal.SIGINT, signal.default_int_handler)
            signal.signal(signal.SIGINT, signal.SIG_DFL)
        yield
