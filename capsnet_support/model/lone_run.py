"""Open a run of the lone script, which is the script's network as its constants have it."""

import contextlib
from dataclasses import replace
from pathlib import Path

from capsnet_support.checkpoint.lone import lone_record
from capsnet_support.checkpoint.read import reading
from capsnet_support.checkpoint.record import Run
from capsnet_support.data.loading import load_data
from capsnet_support.errors import CapsNetError
from capsnet_support.model.editing import Overlay
from capsnet_support.model.script import Script
from capsnet_support.settings import edits_since
from capsnet_support.tf1 import tf


def check_lone_network(script: Script, prefix: Path) -> None:
    """By the script's own test, on its own graph."""
    own = script.copy()
    with tf.Graph().as_default(), tf.Session() as session:
        own.build_network()
        saver = tf.train.Saver()
        try:
            with reading(prefix) as name:
                own.tf = Overlay(tf, train=Overlay(tf.train, latest_checkpoint=lambda _: name))
                own.restore_or_init(session, saver, str(prefix.parent), lone_record(prefix))
        except SystemExit:
            raise CapsNetError(
                f"the network has changed since {prefix.parent} was trained; give capsnet.py the "
                "edits of the script that trained it, or choose another --checkpoint"
            ) from None


def as_lone_run(script: Script, run: Run, prefix: Path) -> Run:
    check_lone_network(script, prefix)
    settings = replace(script.article, epochs=max(script.article.epochs, len(run.history)))
    height, width, channels = script.copy().image_shape
    run = replace(run, settings=settings, image_shape=(height, width, channels))
    run.edits = edits_since(script.article, {})
    if run.data != "mnist":  # only the images themselves tell what kind they are
        run.preparation = "resize"
        with contextlib.suppress(CapsNetError, OSError):
            if (data := load_data(run.data, run)).fingerprint() == run.data_fingerprint:
                run.preparation, run.ground = data.kind.preparation, data.kind.background
    return run
