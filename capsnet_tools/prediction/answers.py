"""Classify predict's inputs, and say how sure each answer is."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import capsnet
from capsnet_support.arrays import Array
from capsnet_tools.prediction.inputs import Input, PngFolder, with_boxes
from capsnet_tools.prediction.output import Answer

BATCH_SIZE = 50


SURE_LEAD = 0.7  # of the longest capsule over the next; docs/pictures.md has what it catches


def is_doubtful(lengths: Array) -> bool:
    second, longest = np.sort(lengths)[-2:]
    return bool(longest - second < SURE_LEAD)


def answer(lengths: Array, class_names: list[str]) -> Answer:
    return {
        "label": class_names[lengths.argmax()],
        "lengths": [round(float(length), 6) for length in lengths],
        "doubtful": is_doubtful(lengths),
    }


def as_row(source: Input, answers: list[Answer]) -> Answer:
    row: Answer = {"file": str(source.path), "label": None, "lengths": None, "blank": not answers}
    row["doubtful"] = source.is_several or any(each["doubtful"] for each in answers)
    if source.id is not None:
        row["id"] = source.id
    if source.page is not None:
        row["page"] = source.page
    if source.places is None:
        return row | {key: each[key] for each in answers for key in ("label", "lengths")}
    digits = [each | place for each, place in zip(answers, source.places, strict=True)]
    lines = itertools.groupby(digits, lambda digit: digit["row"])
    text = "\n".join("".join(digit["label"] for digit in line) for _, line in lines)
    return row | {"text": text, "digits": digits}


def answer_all(
    network: capsnet.Network, inputs: Iterator[Input], boxes_folder: Path | None = None
) -> Iterator[Answer]:
    boxes = PngFolder(boxes_folder) if boxes_folder else None
    while batch := list(itertools.islice(inputs, BATCH_SIZE)):
        images = [pixels / 255 for source in batch for pixels in source.images]
        results: Iterator[Array] = iter(
            network.fetch("y_proba", images)[:, 0, :, 0] if images else []
        )
        for source in batch:
            answers = [answer(next(results), network.run.class_names) for _ in source.images]
            row = as_row(source, answers)
            if boxes and source.picture:
                boxes.save(with_boxes(source.picture, row["digits"]), source.path.stem)
            yield row
