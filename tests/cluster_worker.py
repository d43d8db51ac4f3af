"""A worker's `train`, which sends itself a signal as it draws one step's batch."""

import os

import narrow
from children import enter_network_of
from helpers import without_kinks

from capsnet_support.data.batches import training_batch
from capsnet_support.devices import cluster
from capsnet_support.training import monitor


def train(holder, at_step, number, silent_seconds, *flags):
    def batch_and_signal(split, settings, step):
        if step == at_step:
            os.kill(os.getpid(), number)
        return training_batch(split, settings, step)

    enter_network_of(holder)
    cluster.SILENT_SECONDS, monitor.training_batch = silent_seconds, batch_and_signal
    with without_kinks():
        return narrow.train("--cluster", *flags)
