"""Estimate the memory that a task needs from its graph, and refuse one that is too large."""

import ctypes
import math
import os
import re
from dataclasses import dataclass
from typing import Self

from capsnet_support.arrays import Sizes
from capsnet_support.attaching.parts import Parts
from capsnet_support.attaching.script import Script
from capsnet_support.messages import CapsNetError
from capsnet_support.model.layers import plain_ops
from capsnet_support.model.sizes import drawn_shape
from capsnet_support.settings import Settings
from capsnet_support.tf1 import ops_leading_to, tf

MOST_GB = 16.0
TENSORFLOW_GB = 0.8
# These hand their input on, or take its place, and so need no memory of their own.
WITHOUT_COPY = re.compile("Identity|Reshape|ExpandDims|Squeeze|Switch|Merge|Slice|BiasAdd")


def machine_bytes() -> float:
    if hasattr(os, "sysconf"):
        return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    kilobytes, windows = ctypes.c_ulonglong(), ctypes.windll.kernel32  # type: ignore[attr-defined]
    is_known = windows.GetPhysicallyInstalledSystemMemory(ctypes.byref(kilobytes))
    return 1024 * kilobytes.value if is_known else math.inf  # some virtual machines do not tell


def default_limit_gb() -> float:
    return round(min(MOST_GB, machine_bytes() / 1e9), 1)


def values_per_image(tensor: tf.Tensor) -> int:
    """Zero for a tensor that has no axis for the images, or whose shape is not known."""
    sizes = tensor.shape.as_list() if tensor.shape.rank else []
    return math.prod(filter(None, sizes)) if sizes.count(None) == 1 else 0


@dataclass(frozen=True)
class Footprint:
    """How many numbers a network holds."""

    task: str  # in words
    advice: str
    drawn_shape: tuple[int, ...]
    trained: int
    frozen: int
    for_gradients: int  # for each image: all that lies between a trained variable and the loss
    at_once: int  # for each image: the inputs and outputs of the largest op

    @classmethod
    def of(cls, script: Script, settings: Settings, sizes: Sizes, parts: Parts, fast: bool) -> Self:
        """Building the graph allocates nothing."""
        with tf.Graph().as_default() as graph, plain_ops():
            tensors = script.build_graph(settings, *sizes, fast=fast, parts=parts, optimiser=False)
            trained = sum(each.shape.num_elements() for each in tf.trainable_variables())
            frozen = sum(each.shape.num_elements() for each in tf.global_variables()) - trained
            learning = {each.op for each in tf.trainable_variables()}
        used, for_gradients, at_once = ops_leading_to(tensors["loss"]), 0, 0
        for op in filter(used.__contains__, graph.get_operations()):
            made = 0 if WITHOUT_COPY.fullmatch(op.type) else sum(map(values_per_image, op.outputs))
            at_once = max(at_once, made + sum(map(values_per_image, op.inputs)))
            if any(each.op in learning for each in op.inputs):
                learning.add(op)
                for_gradients += made
        (height, width, _), classes = sizes
        advice = "" if fast else ", or use --fast or --preset deep"
        task = f"{height}×{width} images with {classes} classes"
        return cls(task, advice, drawn_shape(tensors), trained, frozen, for_gradients, at_once)

    def gigabytes(self, batch_size: int, training: bool = True) -> float:
        """A step's peak. The factors are fitted to the benchmark's peaks."""
        if training:  # a weight has a gradient, Adam's two slots, and copies while it is saved
            per_image = 1.3 * self.for_gradients + 1.5 * self.at_once
            values = 6 * self.trained + batch_size * per_image
        else:
            values = 3 * self.trained + batch_size * self.at_once
        return TENSORFLOW_GB + 4 * (values + 3 * self.frozen) / 1e9

    def check(self, batch_size: int, limit_gb: float, training: bool = True) -> None:
        if (needed := self.gigabytes(batch_size, training)) > limit_gb:
            raise CapsNetError(
                f"{self.task} in batches of {batch_size} would need about {needed:,.1f} GB of "
                f"memory, past the limit of {limit_gb:g} GB (--memory-limit); reduce the image "
                f"size, the number of classes or --batch-size{self.advice}"
            )
