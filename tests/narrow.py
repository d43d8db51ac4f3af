"""The tests' network: the script with 32 filters in each convolution, in place of 256.

Importing this narrows it. As a program, this is the narrow capsnet.py.
"""

import contextlib
import os
import signal
import sys
from unittest import mock

import capsnet
from capsnet_tools.__main__ import main as tools_main

FILTERS = 32
PARAMS = capsnet.conv1_params, capsnet.conv2_params
AS_WRITTEN = [params["filters"] for params in PARAMS]
for params in PARAMS:
    params["filters"] = FILTERS


@contextlib.contextmanager
def full_size():
    with contextlib.ExitStack() as stack:
        for params, filters in zip(PARAMS, AS_WRITTEN, strict=True):
            stack.enter_context(mock.patch.dict(params, filters=filters))
        yield


def train(*flags):
    return capsnet.main(["train", *map(str, flags)])


def train_until_killed(event, name, *flags):
    """The kill comes as Python is about to do `event` to a file."""

    def strike(found, arguments):
        if found == event and name in str(arguments[0]):
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(strike)
    return train(*flags)


def explore(*flags):
    with contextlib.nullcontext() if "--checkpoint" in flags else full_size():
        return tools_main(["explore", "--no-browser", *map(str, flags)])


if __name__ == "__main__":
    sys.exit(capsnet.main())
