"""The tests' network: 32 filters in each convolution, a small decoder, and half the deep stem.

Importing this narrows it. It also turns off TensorFlow's graph optimiser, which takes longer than
such a network's few steps. As a program, this is the narrow capsnet.py.
"""

import contextlib
import os
import signal
import sys
from unittest import mock

import capsnet
from capsnet_support.model import deep_stem
from capsnet_tools.__main__ import main as tools_main

FILTERS, UNITS = 32, 24
NARROWED = {
    "filters=256": f"filters={FILTERS}",
    "maps = 32": f"maps = {FILTERS // 8}",
    "n_hidden1 = 512": f"n_hidden1 = {UNITS}",
    "n_hidden2 = 1024": f"n_hidden2 = {UNITS}",
}
PARAMS = capsnet.conv1_params, capsnet.conv2_params
WRITTEN_FILTERS, WRITTEN_CORE = [params["filters"] for params in PARAMS], deep_stem.CORE
WRITTEN_UNITS = {"n_hidden1": capsnet.n_hidden1, "n_hidden2": capsnet.n_hidden2}


def optimise_graphs(is_on):
    capsnet.tf.config.optimizer.set_experimental_options({"disable_meta_optimizer": not is_on})


for params in PARAMS:
    params["filters"] = FILTERS
capsnet.n_hidden1 = capsnet.n_hidden2 = UNITS
deep_stem.CORE = WRITTEN_CORE[:3]  # these have every kind of step
optimise_graphs(False)
capsnet.tf.debugging.disable_traceback_filtering()


@contextlib.contextmanager
def full_depth():
    """The decoder and the deep stem as they are written, which the shipped deep networks need."""
    with (
        mock.patch.multiple(capsnet, **WRITTEN_UNITS),
        mock.patch.object(deep_stem, "CORE", WRITTEN_CORE),
    ):
        yield


@contextlib.contextmanager
def full_size():
    """The script as users run it."""
    with contextlib.ExitStack() as stack:
        optimise_graphs(True)
        stack.callback(optimise_graphs, False)
        stack.enter_context(full_depth())
        for params, filters in zip(PARAMS, WRITTEN_FILTERS, strict=True):
            stack.enter_context(mock.patch.dict(params, filters=filters))
        yield


def train(*flags):
    return capsnet.main(["train", *map(str, flags)])


def kill_at(event, name, number=signal.SIGKILL):
    """The signal comes once, as Python is about to do `event` to a file."""
    unsent = [number]

    def strike(found, arguments):
        if unsent and found == event and name in str(arguments[0]):
            os.kill(os.getpid(), unsent.pop())

    sys.addaudithook(strike)


def train_until_killed(event, name, *flags):
    kill_at(event, name)
    return train(*flags)


def tool_until_signal(number, name, *arguments):
    kill_at("open", name, number)
    return tools_main(list(map(str, arguments)))


def explore(*flags):
    return tools_main(["explore", "--no-browser", *map(str, flags)])


if __name__ == "__main__":
    sys.exit(capsnet.main())
