"""Open a trained network, and run it on images: any tensor, the scores, or the classes."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from capsnet_support.arrays import Array
from capsnet_support.attaching.parts import DEFAULT_PARTS, Parts
from capsnet_support.data.dataset import Split
from capsnet_support.data.inputs import as_input, as_network_pixels
from capsnet_support.messages import CapsNetError
from capsnet_support.model.stems import frozen_features
from capsnet_support.model.winograd import FROM_WEIGHTS
from capsnet_support.run import Run
from capsnet_support.tf1 import Tensors, depends_on, tf

METRICS = ("loss", "accuracy", "margin_loss", "reconstruction_loss")
LOSSES = tuple(name for name in METRICS if name != "accuracy")
SCORES = (*METRICS, "caps2_output")  # what is fetched to score a batch
MEANS = (*METRICS, "stock_loss")  # over the images of a batch


class Prediction(NamedTuple):
    names: list[str]  # each image's class
    lengths: Array  # [images, classes]


class Network:
    """A run's graph in an open Session."""

    def __init__(
        self, run: Run, tensors: Tensors, session: tf.Session, parts: Parts = DEFAULT_PARTS
    ) -> None:
        self.run, self.tensors, self.session, self.parts = run, tensors, session, parts

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.session.close()

    def feeds(self, split: Split) -> Iterator[dict[tf.Tensor, Array]]:
        """Yield a feed for each batch, the last short one included."""
        size = self.run.settings.batch_size
        derived = self.session.graph.get_collection(FROM_WEIGHTS) if len(split) > size else []
        fixed = dict(zip(derived, self.session.run(derived), strict=True))
        for start in range(0, len(split), size):
            batch = split[start : start + size]
            feed = fixed | {self.tensors["X"]: batch.images, self.tensors["y"]: batch.labels}
            if batch.features is not None and (frozen := frozen_features(self.session.graph)):
                feed[frozen.features] = batch.features[:, 0]
            yield feed

    def fetch(
        self,
        name: str | Sequence[str],
        images: ArrayLike | None = None,
        labels: ArrayLike | None = None,
    ) -> Any:
        """Compute a named tensor, or a list of them, on images exactly as they are given.

        Only the tensors that compare with `y` need `labels`, and `W` needs no images.
        """
        names = [name] if isinstance(name, str) else list(name)
        by_image = [each for each in names if self.needs_images(each, images, labels)]
        fixed = {each: self.tensors[each] for each in names if each not in by_image}
        values = self.session.run(fixed)
        if by_image:
            values |= self.fetch_by_batch(by_image, as_input(images, labels, self.run))
        results = [np.asarray(values[each]) for each in names]
        return results[0] if isinstance(name, str) else results

    def needs_images(self, name: str, images: object, labels: object) -> bool:
        """Also refuse a tensor that is unknown, or that lacks one of its inputs."""
        tensors = self.tensors
        if name not in tensors or name == "training_op":
            raise CapsNetError(f"this graph has no tensor {name!r}; it has {list(tensors)}")
        by_prediction = [tensors["reconstruction_targets"]]  # it reads y only in training
        if labels is None and depends_on(tensors[name], tensors["y"], unless_through=by_prediction):
            raise CapsNetError(f"{name} needs labels")
        needed = depends_on(tensors[name], tensors["X"], tensors["y"])
        if needed and images is None:
            raise CapsNetError(f"{name} needs images")
        return needed

    def fetch_by_batch(self, names: list[str], split: Split) -> dict[str, Any]:
        fetches = {name: self.tensors[name] for name in names}
        batches, sizes = [], []
        for feed in self.feeds(split):
            batches.append(self.session.run(fetches, feed))
            sizes.append(len(feed[self.tensors["y"]]))
        results: dict[str, Any] = {}
        for name in names:
            values = [batch[name] for batch in batches]
            if name in MEANS:
                results[name] = mean_over_images(name, values, sizes)
            elif np.ndim(values[0]) == 0:  # a scalar of the user's may be a mean, a sum or neither
                results[name] = values[0] if len(values) == 1 else values
            else:
                results[name] = np.concatenate(values)
        return results

    def predict(self, images: Any) -> Prediction:
        """Classify one image or many: arrays, Pillow images, or paths of picture files.

        They are first brought to the form of the training images.
        """
        pixels = as_network_pixels(images, self.run)
        split = Split(pixels, np.zeros(len(pixels), np.int64))
        lengths = self.fetch_by_batch(["y_proba"], split)["y_proba"][:, 0, :, 0]
        return Prediction([self.run.class_names[label] for label in lengths.argmax(1)], lengths)

    def score(self, split: Split) -> tuple[dict[str, float], Array]:
        """Return the mean losses and accuracy, masking by prediction, and the capsules' lengths."""
        fetches = {name: self.tensors[name] for name in SCORES}
        return mean_scores([self.session.run(fetches, feed) for feed in self.feeds(split)])


def mean_scores(batches: list[dict[str, Any]]) -> tuple[dict[str, float], Array]:
    """From each batch's SCORES to their means over the images, and the capsules' lengths."""
    capsules = [batch["caps2_output"][:, 0, :, :, 0] for batch in batches]
    sizes = [len(each) for each in capsules]
    means = {
        name: mean_over_images(name, [batch[name] for batch in batches], sizes) for name in METRICS
    }
    # In float64, since the shortest capsules all tie in y_proba.
    return means, np.concatenate([np.linalg.norm(each.astype(float), axis=-1) for each in capsules])


def mean_over_images(name: str, means: list[Any], sizes: list[int]) -> float:
    totals = [float(mean) * size for mean, size in zip(means, sizes, strict=True)]
    return sum(map(round, totals) if name == "accuracy" else totals) / sum(sizes)
