"""Train the reader that predict uses: python -m capsnet_tools.reader_training --help"""

import argparse
import functools
import math
import sys
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

import capsnet
from capsnet_support.arrays import MNIST_SHAPE
from capsnet_support.cli import Parser, at_least, run_command
from capsnet_support.data.batches import training_batch
from capsnet_support.data.dataset import Split
from capsnet_support.data.labels import numbered_classes
from capsnet_support.data.loading import load_data
from capsnet_support.messages import CapsNetError, say
from capsnet_support.run import READER
from capsnet_support.scoring.network import Network
from capsnet_support.settings import Settings
from capsnet_tools.reader_training.examples import NO_DIGIT, make_examples

EXAMPLES_PER_DIGIT = 5
VALIDATIONS = 10


def validate_with_non_digits(
    network: Network, split: Split, *, examples: Split
) -> dict[str, float]:
    """The margin loss picks the checkpoint. A non-digit is right if all capsules stay short."""
    scores, lengths = network.score(examples)
    answers = np.where(lengths.max(axis=1) > 0.5, lengths.argmax(axis=1), NO_DIGIT)
    return {"loss": scores["margin_loss"], "accuracy": float((answers == examples.labels).mean())}


def reader_batch(train: Split, settings: Settings, step: int, *, examples: Split) -> dict[str, Any]:
    images, labels = training_batch(examples, settings, step)
    return {"X": images, "y": labels, "accuracy": np.nan}  # it would count each non-digit as wrong


def train_reader(options: argparse.Namespace) -> None:
    data = load_data(options.data)
    if data.image_shape != MNIST_SHAPE or data.class_names != numbered_classes(10):
        raise CapsNetError(
            f"the reader is made from MNIST's ten digits, and {options.data} has others"
        )
    say(f"Making {EXAMPLES_PER_DIGIT * len(data.train):,} examples")
    train, validation = (
        make_examples(split, EXAMPLES_PER_DIGIT * len(split), seed)
        for seed, split in enumerate((data.train, data.validation[::2]))
    )
    settings = replace(
        capsnet.SCRIPT.presets["deep"],
        suit_data=False,
        epochs=VALIDATIONS,
        epoch_steps=math.ceil(options.steps / VALIDATIONS),
        shift=1,
        warp=0.6,
        elastic=0.5,
        erase=0.0,  # a digit that lacks a piece is often meant to be none
        fill="black",
        reconstruction_weight=0.1,
    )
    capsnet.fit(
        options.data,
        settings,
        checkpoint=options.checkpoint,
        init_from="pretrained-deep",
        task=READER,
        batches=functools.partial(reader_batch, examples=train),
        validation=functools.partial(validate_with_non_digits, examples=validation),
    )


def main(arguments: Sequence[str] | None = None) -> int:
    parser = Parser(prog="python -m capsnet_tools.reader_training", description=__doc__)
    parser.add_argument("--data", default="mnist", help="as for train (%(default)s)")
    parser.add_argument("--checkpoint", default="checkpoints/reader", help="(%(default)s)")
    parser.add_argument("--steps", type=at_least(1), default=6000, help="(%(default)s)")
    return run_command(parser, train_reader, arguments)


if __name__ == "__main__":
    sys.exit(main())
