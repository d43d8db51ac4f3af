"""What the script offers to its users: `fit`, `restore` and the command line."""

import argparse
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from capsnet_support import cli, commands
from capsnet_support.checkpoint.record import Run
from capsnet_support.data.loading import Source
from capsnet_support.model.network import Network, Trained
from capsnet_support.model.parts import Loss, PrimaryCapsules, Routing, Squash
from capsnet_support.model.parts_file import load_parts
from capsnet_support.model.script import Script
from capsnet_support.settings import Settings
from capsnet_support.tf1 import Tensors, tf
from capsnet_support.training.monitor import Monitor
from capsnet_support.training.options import TrainOptions
from capsnet_support.training.start import starting
from capsnet_support.training.strategies import chosen_strategy


@dataclass(frozen=True)
class Interface:
    script: Script
    training_loop: Callable[[Tensors, Monitor], None]

    def fit(
        self,
        data: Source | None = None,
        settings: Settings | str | None = None,
        *,
        checkpoint: str | Path = cli.DEFAULT_CHECKPOINT,
        devices: int = 1,
        cluster: bool = False,
        **options: Any,
    ) -> Run:
        """Train, or resume the run in `checkpoint`, and return the run.

        `data` is a name, a path or arrays, and `settings` is a `Settings` or a preset's name. The
        `options` are train's other flags, such as `epochs=3`, and your own parts, such as
        `routing=`. docs/python.md lists them.
        """
        asked = TrainOptions.of(self.script, data, settings, checkpoint, options)
        with (
            chosen_strategy(devices, cluster) as strategy,
            starting(asked, strategy) as start,
            tf.Graph().as_default(),
        ):
            step, settings = self.script.training_step, start.run.settings
            tensors = strategy.training_graph(start.build, step, settings)
            self.training_loop(tensors, Monitor(tensors, start, strategy))
        return start.run

    def restore(
        self,
        checkpoint: str | Path = cli.DEFAULT_CHECKPOINT,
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
        return Trained.read(self.script, checkpoint, own).open(fast, batch_size)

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

        return cli.run_command(cli.script_parser(), action, arguments)
