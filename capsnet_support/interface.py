"""What the project adds to the script: `fit`, `restore`, its other names and the command line."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from capsnet_support import cli, commands
from capsnet_support.checkpoint.record import Run
from capsnet_support.data.batches import training_batch
from capsnet_support.data.loading import Source, load_data
from capsnet_support.errors import CapsNetError, Interrupted
from capsnet_support.model.layers import (
    accuracy,
    input_images,
    input_labels,
    training_flag,
    variable,
)
from capsnet_support.model.network import Network, Trained
from capsnet_support.model.parts import Loss, PrimaryCapsules, Routing, Squash
from capsnet_support.model.parts_file import load_parts
from capsnet_support.model.predictions import Predictions, softmax_over_classes
from capsnet_support.model.script import Script, routings_with
from capsnet_support.model.tensor_names import keep
from capsnet_support.settings import Settings
from capsnet_support.training.loop import REPLACED, Loop
from capsnet_support.training.options import TrainOptions
from capsnet_support.training.start import starting
from capsnet_support.training.strategies import chosen_strategy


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
            command, flags = options.command, commands.given_flags(options)
            if command == "train":
                self.fit(flags.pop("data", None), flags.pop("preset", None), **flags)
            elif command == "eval":
                commands.evaluate(self.script, options)
            else:
                commands.print_shapes(self.script, flags)

        return cli.run_command(cli.script_parser(str(self.folder(None))), action, arguments)


def attach(
    names: dict[str, Any],
) -> tuple[Script, Callable[..., Run], Callable[..., Network], Callable[..., int]]:
    """Add the names of docs/python.md to the script's, and return the four that it spells out."""
    script = Script(names)
    routings, interface = routings_with(script.copy().squash), Interface(script)
    functions: list[Any] = [
        script.build_graph, script.forward_pass, script.losses, script.training_step,
        script.primary_capsules, script.capsule_layer, script.with_settings,
        input_images, input_labels, accuracy, variable, keep, training_flag, load_data,
        training_batch, softmax_over_classes,
        Predictions, Network, Settings, CapsNetError, Interrupted,
    ]  # fmt: skip
    offered = {each.__name__: each for each in functions}
    offered |= {"ARTICLE": script.article, "PRESETS": script.presets, "ROUTINGS": routings}
    offered["route_without_predictions"] = routings["dynamic"]
    names.update({k: each for k, each in offered.items() if k not in script.source.functions})
    return script, interface.fit, interface.restore, interface.main
