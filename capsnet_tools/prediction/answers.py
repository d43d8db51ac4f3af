"""Answer predict's inputs in order: the images in batches, and the pages of numbers one by one."""

import argparse
import itertools
from collections.abc import Iterator

from capsnet_support.arrays import Array
from capsnet_support.pictures.decode import as_picture
from capsnet_support.scoring.network import Network
from capsnet_tools.prediction.classify import classified, lengths_of
from capsnet_tools.prediction.inputs import Input
from capsnet_tools.prediction.numbers import read_numbers
from capsnet_tools.prediction.output import Answer
from capsnet_tools.prediction.saved_pictures import PngFolder, with_boxes

BATCH_SIZE = 50


def heading(source: Input) -> Answer:
    places = {"id": source.id, "page": source.page}
    return {"file": str(source.path)} | {k: v for k, v in places.items() if v is not None}


def answers_for(
    inputs: Iterator[Input], network: Network, reader: Network | None, options: argparse.Namespace
) -> Iterator[Answer]:
    """`reader` is the network that finds the digits, if the inputs are pages."""
    seen = PngFolder(options.save_inputs) if options.save_inputs else None
    marked = PngFolder(options.save_boxes) if options.save_boxes else None
    # A page holds its whole picture, so one is kept at a time.
    while batch := list(itertools.islice(inputs, 1 if reader else BATCH_SIZE)):
        ready = [source.image for source in batch if source.image is not None]
        results: Iterator[Array] = iter(lengths_of(network, ready))
        for source in batch:
            answer: Answer = {"label": None, "text": "", "lengths": None, "doubtful": False}
            images = []
            if source.image is not None:
                answer = classified(next(results), network.run)
                answer["text"], images = answer["label"], [source.image]
            elif reader and source.picture:
                answer, images = read_numbers(source.picture, reader, network)
                if marked:
                    marked.save(with_boxes(source.picture, answer), source.path.stem)
                if not options.digits:
                    del answer["digits"], answer["unread"]
            if seen:
                for image in images:
                    seen.save(as_picture(image), source.stem)
            yield heading(source) | answer | {"blank": answer["label"] is None}
