"""TensorFlow 1's interface, loaded quietly. TF_CPP_MIN_LOG_LEVEL=0 shows all that it prints."""

import contextlib
import faulthandler
import os
import platform
import signal
from collections.abc import Iterator
from pathlib import Path

from capsnet_support.signals import deferred_signals

QUIET = "3"


@contextlib.contextmanager
def muted_stderr() -> Iterator[None]:
    """Hide the notices of TensorFlow's C++ side that no log level silences, but not a crash."""
    with contextlib.ExitStack() as stack:
        with contextlib.suppress(OSError):  # a process may have no standard error
            if os.environ["TF_CPP_MIN_LOG_LEVEL"] == QUIET:
                stderr = stack.enter_context(os.fdopen(os.dup(2), "wb"))
                if not faulthandler.is_enabled():
                    faulthandler.enable(stderr, all_threads=False)
                    stack.callback(faulthandler.disable)
                nowhere = stack.enter_context(Path(os.devnull).open("wb"))
                os.dup2(nowhere.fileno(), 2)
                stack.callback(os.dup2, stderr.fileno(), 2)
        yield


os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", QUIET)
os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")  # or it takes all of a GPU's memory
if platform.machine() in ("x86_64", "AMD64"):
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")  # as on recent CPUs; faster batched matmuls
# An interrupted import of TensorFlow can end in any error, so a signal waits until it is done.
with deferred_signals() as received, muted_stderr():
    import tensorflow as tf2  # noqa: F401 (for the few calls that only it has)
    import tensorflow.compat.v1 as tf

    if os.environ.get("CAPSNET_CPU", "0") not in ("", "0"):
        tf.config.set_visible_devices([], "GPU")  # which, unlike CUDA's variable, hides Metal too
for number in received:
    signal.raise_signal(number)

Tensors = dict[str, tf.Tensor]
