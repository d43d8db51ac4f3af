"""`train` that sends itself a signal as it draws a batch: worker.py STEP SIGNAL FLAGS..."""

import os
import sys

from helpers import without_kinks

import capsnet
from capsnet_support.data.batches import training_batch
from capsnet_support.training import cluster, start

at_step, number, *flags = sys.argv[1:]


def batch_and_signal(train, settings, step):
    if step == int(at_step):
        os.kill(os.getpid(), int(number))
    return training_batch(train, settings, step)


cluster.SILENT_SECONDS = int(os.environ["SILENT_SECONDS"])
start.training_batch = batch_and_signal
with without_kinks():
    sys.exit(capsnet.main(["train", *flags]))
