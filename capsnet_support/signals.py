"""Hold back the signals that stop a command, until it can stop safely."""

import contextlib
import signal
import threading
from collections.abc import Iterator

BROKEN_PIPE = 13  # SIGPIPE, which Windows does not name


def stopping_signals() -> list[int]:
    if threading.current_thread() is not threading.main_thread():
        return []  # Python delivers none here
    numbers: list[int] = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    # None is a handler of the program that embeds Python, which we could not put back.
    return [number for number in numbers if signal.getsignal(number) is not None]


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yield a list, to which each signal's number is added in place of its usual effect."""
    received: list[int] = []
    with contextlib.ExitStack() as stack:
        for number in stopping_signals():
            previous = signal.signal(number, lambda number, frame: received.append(number))
            stack.callback(signal.signal, number, previous)
        yield received
