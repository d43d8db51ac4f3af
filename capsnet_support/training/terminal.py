"""The terminal: the progress line of a train, and the signals that ask a command to stop."""

import contextlib
import math
import signal
import threading
import time
from collections.abc import Callable, Iterable, Iterator

from capsnet_support.messages import Interrupted, on_terminal, say

LINE_WIDTH = 70
BROKEN_PIPE = 13  # SIGPIPE, which Windows does not name


class Progress:
    """A line that a terminal rewrites at every step, and that a log gets twice a minute."""

    def __init__(self, first_step: int, last_step: int, fast: bool) -> None:
        self.first_step, self.last_step = first_step, last_step
        self.hint = "" if fast else "  (--fast trains the same network in two thirds of the time)\n"
        self.started, self.shown = time.monotonic(), -math.inf
        self.reader_gone = False

    def say(self, text: str, end: str = "\n") -> None:
        """Write over the progress line, if there is one."""
        if not say(text.ljust(LINE_WIDTH) if on_terminal() else text, end):
            self.reader_gone = True

    def show(self, step: int, text: str) -> None:
        now, timed_steps = time.monotonic(), step - self.first_step - 1
        if timed_steps == 0:
            self.started = now  # the first step also prepares the graph
        elif on_terminal() or now - self.shown > 30:
            left = round((now - self.started) / timed_steps * (self.last_step - step))
            clock = f"{left // 3600}:{left // 60 % 60:02}:{left % 60:02}"
            self.say(f"{text}  {clock} left ", self.hint or ("\r" if on_terminal() else "\n"))
            self.shown, self.hint = now, ""


def stopping_signals() -> list[int]:
    if threading.current_thread() is not threading.main_thread():
        return []  # Python delivers none here
    numbers: list[int] = [signal.SIGINT, signal.SIGTERM]
    if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # nohup
        numbers.append(signal.SIGHUP)
    # None is a handler of the program that embeds Python, which we could not put back.
    return [number for number in numbers if signal.getsignal(number) is not None]


@contextlib.contextmanager
def handling(numbers: Iterable[int], handler: Callable[[int], None]) -> Iterator[None]:
    with contextlib.ExitStack() as stack:
        for number in numbers:
            previous = signal.signal(number, lambda number, frame: handler(number))
            stack.callback(signal.signal, number, previous)
        yield


@contextlib.contextmanager
def deferred_signals() -> Iterator[list[int]]:
    """Yield a list, to which each signal's number is added in place of its usual effect."""
    received: list[int] = []
    with handling(stopping_signals(), received.append):
        yield received


def signals_as_ctrl_c() -> contextlib.AbstractContextManager[None]:
    """SIGTERM and SIGHUP would end Python at once, and leave its temporary files behind."""

    def interrupt(number: int) -> None:
        raise Interrupted(number)

    fatal = [number for number in stopping_signals() if signal.getsignal(number) == signal.SIG_DFL]
    return handling(fatal, interrupt)
