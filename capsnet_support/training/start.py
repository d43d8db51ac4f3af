"""How a run starts: fresh, resumed, from other weights, or from the article's checkpoint."""

import contextlib
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

import numpy as np

from capsnet_support.attaching import check
from capsnet_support.attaching.script import Optimise
from capsnet_support.attaching.source import Built
from capsnet_support.checkpoint import read
from capsnet_support.checkpoint.record import RUN_FILE
from capsnet_support.data.dataset import Dataset, seen_hashes
from capsnet_support.devices.one_device import Strategy
from capsnet_support.files import exclusive_use
from capsnet_support.messages import CapsNetError, flag, note, say
from capsnet_support.model.routings import FURTHER_LAYERS
from capsnet_support.run import Run
from capsnet_support.scoring.network import as_lone_run, lone_changes
from capsnet_support.settings import CONSTANTS, Settings, edits_since
from capsnet_support.tf1 import Tensors, ops_leading_to, tf
from capsnet_support.training.new_run import is_free, new_run, training_data, with_values_of
from capsnet_support.training.options import TrainOptions


@dataclass
class Start:
    options: TrainOptions
    run: Run
    data: Dataset
    checkpoint: Path | None = None  # to restore whole
    weights: read.Weights = field(default_factory=dict)  # of the backbone, or of --init-from
    has_new_classes: bool = False
    has_statistics: bool = True  # of the backbone's features

    @property
    def is_fast(self) -> bool:
        return self.run.settings.is_fast(self.options.fast)

    def build(self, settings: Settings, optimiser: bool | Optimise = True) -> Built:
        """The script's graph, for this run's images, classes and parts."""
        parts = self.options.parts
        return self.options.script.build_graph(
            settings, *self.run.sizes, fast=self.is_fast, parts=parts, optimiser=optimiser,
            tiles_untouched=not (parts.batches or parts.loss),  # which may use any tensor
        )  # fmt: skip

    def take_weights(self, session: tf.Session, tensors: Tensors) -> None:
        """Give each layer the starting weights, if all of its own fit."""
        lengthen_primary_capsules(session, self.options.script.copy().caps_1_dims)
        weights, variables = self.weights, tf.global_variables()
        if self.has_new_classes:  # these have a part for each class, even if as many as before
            masked = tensors["decoder_input"]
            first_ops = ops_leading_to(tensors["decoder_output"]).intersection(masked.consumers())
            before = {op for each in first_ops for op in ops_leading_to(each, [masked.op])}
            first_kernels = [each for each in variables if each.op in before]
            for each in (tensors["W"], *first_kernels):
                weights.pop(each.op.name, None)

        def fits(variable: tf.Variable) -> bool:
            return variable.op.name in weights and variable.shape == weights[variable.op.name].shape

        def layer(variable: tf.Variable) -> str:
            return str(variable.op.name.split("/")[0])

        fresh = {layer(each): None for each in variables if each.trainable and not fits(each)}
        taken = [each for each in variables if fits(each) and layer(each) not in fresh]
        read.assign(session, taken, weights)
        weights.clear()  # they are as large as the network
        if self.options.init_from:
            kept = ", ".join({layer(each): None for each in taken if each.trainable})
            afresh = f"; starting afresh: {', '.join(fresh)}" if fresh else ""
            say(f"Kept from {self.run.init_from}: {kept or 'nothing'}{afresh}")


def lengthen_primary_capsules(session: tf.Session, dims: int) -> None:
    """Before a further layer, give each of the article's primary capsules biases of length 1.

    Without them the capsules start so short that one more squash leaves no gradient.
    """
    for each in tf.global_variables():
        if each.op.name == "conv2/bias" and tf.get_collection(FURTHER_LAYERS):
            read.assign(session, [each], {each.op.name: np.full(each.shape, dims**-0.5)})


def settings_to_resume(options: TrainOptions, run: Run) -> Settings:
    settings = options.settings_over(run)
    left_to_data = [name for name in run.suited if is_free(name, settings, options.changes)]
    settings = with_values_of(run.settings, left_to_data, settings)
    saved, asked = asdict(run.settings), asdict(settings)
    depends_on_length = settings.schedule == "linear" or settings.plain_finish > 0
    if not depends_on_length and settings.epochs >= len(run.history):
        del asked["epochs"]
    if options.init_from:
        saved["init_from"], asked["init_from"] = run.init_from, options.origin
    edits = edits_since(options.script.article, run.edits).keys() - options.changes.keys()
    if conflicts := [
        f"{flag(name)} {saved[name]}, not {asked[name]}"
        + (f" ({CONSTANTS[name]} in the script)" if name in edits else "")
        for name in asked
        if asked[name] != saved[name]
    ]:
        raise CapsNetError(
            f"conflicting settings: the run in {options.folder} has {', '.join(conflicts)}; "
            "resume it as it is, or choose another --checkpoint"
        )
    return settings


def resume(options: TrainOptions, run: Run, checkpoint: Path) -> Start:
    folder = options.folder
    run.settings = settings_to_resume(options, run)
    options.footprint(run.settings, run.sizes).check(run.settings.batch_size, options.memory_limit)
    data = training_data(options, run)
    if data.fingerprint() != run.data_fingerprint:
        raise CapsNetError(
            f"the run in {folder} was trained on other data ({run.data}); "
            f"to build on it, use --init-from {folder} with another --checkpoint"
        )
    options.say_what_holds(run.settings, run.sizes)
    run = replace(
        run,
        check=check.check_to_resume(options.script, run, options.parts, data.train, folder),
        data=data.source,
        parts=options.parts.names(),
        edits=edits_since(options.script.article, {}),
        seen=run.seen or seen_hashes(data, {}),
        first_label=data.first_label if run.first_label is None else run.first_label,
    )
    return Start(options, run, data, checkpoint)


def take_over(options: TrainOptions, prefix: Path) -> Start:
    """Go on from the lone script's checkpoint, which counts epochs and not steps."""
    run, _, _ = read.read_checkpoint(prefix)
    check.refuse_changes(lone_changes(options.script, prefix), options.script, run, prefix.parent)
    start = resume(options, as_lone_run(options.script, run), prefix)
    run, steps = start.run, start.run.settings.steps_per_epoch(len(start.data.train))
    run.history = [row | {"step": row["epoch"] * steps, "seconds": 0.0} for row in run.history]
    run.step = len(run.history) * steps
    return start


def plan_start(options: TrainOptions, strategy: Strategy) -> Start:
    folder = options.folder
    if read.holds_run(folder):
        run = read.read_run(folder)
        if run.latest is None:
            raise CapsNetError(
                f"{folder} holds finished weights, which train never overwrites; "
                f"use --init-from {folder} with another --checkpoint"
            )
        start = resume(options, run, folder / run.latest)
    elif lone := read.lone_prefix(folder):
        start = take_over(options, lone)
    else:
        start = begin(options)
    strategy.check_batch_size(start.run.settings.batch_size)
    return start


def begin(options: TrainOptions) -> Start:
    earlier, checkpoint, weights = None, None, read.Weights()
    if options.init_from:  # the network may have changed since, as the new run is a new network
        earlier, _, weights = read.read_checkpoint(options.init_from)
        check.require_parts(earlier, options.parts, options.init_from)
    elif read.is_prefix(options.folder):
        earlier, checkpoint = read.run_from_shapes(options.folder), options.folder
    run, data = new_run(options, earlier)
    has_new_classes = bool(earlier and earlier.class_names != run.class_names)
    present = len(np.unique(data.train.labels))
    if options.init_from and not has_new_classes and present < len(run.class_names):
        note(
            f"Note: the data has {present} of the checkpoint's {len(run.class_names)} classes, "
            "and the run keeps them all; if its classes are new ones, give it class_names"
        )
    has_backbone = bool(earlier and earlier.settings.stem == "pretrained")
    if run.settings.stem == "pretrained" and not has_backbone:
        weights |= options.feature_cache.read_backbone(options.backbone, run.image_shape).weights
    run.check = check.compute_check(options.script, run, options.parts, data.train)
    return Start(options, run, data, checkpoint, weights, has_new_classes, has_backbone)


@contextlib.contextmanager
def starting(options: TrainOptions, strategy: Strategy) -> Iterator[Start]:
    """Yield the start, and hold the folder meanwhile. Refused input leaves no folder behind."""
    folder = options.folder
    if not strategy.is_chief:
        yield plan_start(options, strategy)
    elif folder.is_dir():
        with exclusive_use(folder):
            yield plan_start(options, strategy)
    else:
        start = plan_start(options, strategy)
        with exclusive_use(folder):
            if (folder / RUN_FILE).exists():
                raise CapsNetError(f"{folder} was in use by another train; run train again")
            yield start
