"""What the project adds to the script: `fit`, `restore`, its other names and the command line."""

import argparse
import contextlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from capsnet_support import cli
from capsnet_support.arrays import MNIST_CLASSES, MNIST_SHAPE
from capsnet_support.attaching.parts import Loss, PrimaryCapsules, load_parts
from capsnet_support.attaching.script import Script
from capsnet_support.data.batches import training_batch
from capsnet_support.data.loading import Source, load_data
from capsnet_support.devices.strategies import chosen_strategy
from capsnet_support.messages import CapsNetError, Interrupted
from capsnet_support.model import layers
from capsnet_support.model.predictions import Predictions, softmax_over_classes
from capsnet_support.model.routings import Routing, Squash
from capsnet_support.model.sizes import describe_shape
from capsnet_support.run import Run
from capsnet_support.scoring.network import Network, Trained
from capsnet_support.scoring.results import evaluate
from capsnet_support.settings import Settings, refuse_idle
from capsnet_support.tf1 import tf
from capsnet_support.training.loop import REPLACED, Loop
from capsnet_support.training.new_run import new_run, preset_for
from capsnet_support.training.options import TrainOptions
from capsnet_support.training.start import starting


def print_shapes(script: Script, flags: dict[str, Any]) -> None:
    """The graph that train builds with the same flags. MNIST's sizes need no download."""
    options = TrainOptions.of(script, flags.pop("data", None), flags.pop("preset", None), "", flags)
    if options.data:
        run, _ = new_run(replace(options, memory_limit=math.inf), None)
        settings, sizes = run.settings, run.sizes
    else:
        preset = None if options.settings else preset_for(None, options)
        settings, sizes = options.settings_over(None, preset), (MNIST_SHAPE, MNIST_CLASSES)
        refuse_idle(settings, options.changes)
        options.say_what_holds(settings, sizes)
    with tf.Graph().as_default():
        fast = settings.is_fast(options.fast)
        tensors = script.build_graph(settings, *sizes, fast=fast, parts=options.parts)
        for name, tensor in tensors.items():
            print(f"{name:29} {describe_shape(name, tensor)}")
        print(f"{sum(each.shape.num_elements() for each in tf.trainable_variables()):,} parameters")


@dataclass(frozen=True)
class Interface:
    script: Script

    def folder(self, checkpoint: str | Path | None) -> str | Path:
        return str(self.script.copy().checkpoint_dir) if checkpoint is None else checkpoint

    def fit(
        self,
        data: Source | None = None,
        settings: Settings | str | None = None,
        *,
        checkpoint: str | Path | None = None,
        devices: int = 1,
        cluster: bool = False,
        **options: Any,
    ) -> Run:
        """Train, or resume the run in `checkpoint`, and return the run.

        `data` is a name, a path or arrays, and `settings` is a `Settings` or a preset's name. The
        `options` are train's other flags, such as `epochs=3`, and your own parts, such as
        `routing=`. docs/python.md lists them.
        """
        self.script.refuse_edits("train", *REPLACED)
        asked = TrainOptions.of(self.script, data, settings, self.folder(checkpoint), options)
        with chosen_strategy(devices, cluster) as strategy, starting(asked, strategy) as start:
            Loop(start, strategy).train()
        return start.run

    def restore(
        self,
        checkpoint: str | Path | None = None,
        *,
        fast: bool | None = False,
        batch_size: int | None = None,
        parts: str | Path | None = None,
        primary_capsules: PrimaryCapsules | None = None,
        squash: Squash | None = None,
        routing: Routing | None = None,
        loss: Loss | None = None,
    ) -> Network:
        """Open the best weights of a run's folder, or a bare checkpoint prefix."""
        own = load_parts(
            parts, primary_capsules=primary_capsules, squash=squash, routing=routing, loss=loss
        )
        return Trained.read(self.script, self.folder(checkpoint), own).open(fast, batch_size)

    def main(self, arguments: Sequence[str] | None = None) -> int:
        """Run train, eval or shapes, and return the exit status."""

        def action(options: argparse.Namespace) -> None:
            command, flags = options.command, cli.given_flags(options)
            if command == "train":
                self.fit(flags.pop("data", None), flags.pop("preset", None), **flags)
            elif command == "eval":
                evaluate(self.script, options)
            else:
                print_shapes(self.script, flags)

        return cli.run_command(cli.script_parser(str(self.folder(None))), action, arguments)


def attach(
    names: dict[str, Any],
) -> tuple[Script, Callable[..., Run], Callable[..., Network], Callable[..., int]]:
    """Add the names of docs/python.md to the script's, and return the four that it spells out."""
    script = Script(names)
    routings, interface = script.routings(script.copy()), Interface(script)
    functions: list[Any] = [
        script.build_graph, script.forward_pass, script.losses, script.training_step,
        script.primary_capsules, script.capsule_layer, script.with_settings,
        layers.input_images, layers.input_labels, layers.accuracy, layers.variable, layers.keep,
        layers.training_flag, load_data, training_batch, softmax_over_classes,
        Predictions, Network, Settings, CapsNetError, Interrupted,
    ]  # fmt: skip
    offered = {each.__name__: each for each in functions}
    offered |= {"ROUTINGS": routings, "route_without_predictions": routings["dynamic"]}
    with contextlib.suppress(CapsNetError):  # a bad constant, which a command then names
        offered |= {"ARTICLE": script.article, "PRESETS": script.presets}
    names.update({k: each for k, each in offered.items() if k not in script.source.functions})
    return script, interface.fit, interface.restore, interface.main
