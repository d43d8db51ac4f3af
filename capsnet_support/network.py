"""Run a built graph on images: any tensor, the scores, or the classes."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike

from capsnet_support.basics import Array, CapsNetError
from capsnet_support.checkpoints import State, assign
from capsnet_support.data import Split, as_input
from capsnet_support.distribute import ONE_DEVICE, Team
from capsnet_support.layers import FROM_WEIGHTS
from capsnet_support.parts import STOCK, Parts
from capsnet_support.runs import Run
from capsnet_support.tf1 import Tensors, tf

METRICS = ("loss", "accuracy", "margin_loss", "reconstruction_loss")
NEED_LABELS = ("y", "T", "L", "margin_loss", "loss", "correct", "accuracy")


class Prediction(NamedTuple):
    names: list[str]  # each image's class
    lengths: Array  # [images, classes]


class OpenGraph:
    """A graph's named tensors in an open Session. `capsnet.Network` builds the graph."""

    parts: Parts = STOCK

    def __init__(self, run: Run, tensors: Tensors, team: Team = ONE_DEVICE) -> None:
        self.run, self.tensors, self.team = run, tensors, team
        self.session = team.open_session(tensors["X"].graph)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.session.close()

    def load(self, state: State) -> None:
        variables = self.session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES)
        assign(self.session, variables, state)

    def feeds(self, split: Split) -> Iterator[dict[tf.Tensor, Array]]:
        """Yield a feed for each batch, the last short one included."""
        derived = self.session.graph.get_collection(FROM_WEIGHTS)
        fixed = dict(zip(derived, self.session.run(derived), strict=True))
        for start in range(0, len(split), self.run.settings.batch_size):
            batch = split[start : start + self.run.settings.batch_size]
            yield fixed | {self.tensors["X"]: batch.images, self.tensors["y"]: batch.labels}

    def fetch(self, name: str, images: ArrayLike, labels: ArrayLike | None = None) -> Array:
        """Compute a named tensor for any number of images, in 0 to 1 or 0 to 255.

        Only the losses, `accuracy` and the other tensors that compare with `y` need `labels`.
        """
        if name not in self.tensors or name == "training_op":
            raise CapsNetError(f"this graph has no tensor {name!r}; it has {list(self.tensors)}")
        if labels is None and name in NEED_LABELS:
            raise CapsNetError(f"{name} needs labels")
        split, tensor = as_input(images, labels, self.run), self.tensors[name]
        if name in METRICS:
            return np.asarray(self.score(split)[name])
        if not depends_on(tensor, self.tensors["X"], self.tensors["y"]):
            return np.asarray(self.session.run(tensor))
        values = [self.session.run(tensor, feed) for feed in self.feeds(split)]
        if np.ndim(values[0]) == 0:  # of the user's own parts
            return np.asarray(values[0] if len(values) == 1 else values)
        return np.concatenate(values)

    def predict(self, images: ArrayLike) -> Prediction:
        """Classify one image or many. Either way there is a name and a row of lengths for each."""
        lengths = self.fetch("y_proba", images)[:, 0, :, 0]
        return Prediction([self.run.class_names[label] for label in lengths.argmax(1)], lengths)

    def score(self, split: Split, on_batch: Callable[[], None] = lambda: None) -> dict[str, float]:
        """Average the losses and the accuracy over every image, masking by prediction."""
        return self.score_with_lengths(split, on_batch)[0]

    def score_with_lengths(
        self, split: Split, on_batch: Callable[[], None] = lambda: None
    ) -> tuple[dict[str, float], Array]:
        metrics = {name: self.tensors[name] for name in METRICS}
        totals, lengths = dict.fromkeys(METRICS, 0.0), []
        for feed in self.feeds(split):
            on_batch()
            means, capsules = self.session.run([metrics, self.tensors["caps2_output"]], feed)
            # In float64, since the shortest capsules all tie in y_proba.
            lengths.append(np.linalg.norm(capsules[:, 0, :, :, 0].astype(float), axis=-1))
            for name, mean in means.items():
                total = float(mean) * len(capsules)
                totals[name] += round(total) if name == "accuracy" else total
        scores = {name: total / len(split) for name, total in totals.items()}
        return scores, np.concatenate(lengths)

    def validate(
        self, split: Split, on_batch: Callable[[], None]
    ) -> tuple[dict[str, float], Array]:
        """As `score_with_lengths`, with the scores of the user's own validation."""
        scores, lengths = self.score_with_lengths(split, on_batch)
        own = self.parts.validation(self, split) if self.parts.validation else {}
        if not isinstance(own, Mapping):
            raise CapsNetError(f"a validation must return a dict of scores, not {own!r}")
        return scores | {name: float(value) for name, value in own.items()}, lengths


def depends_on(tensor: tf.Tensor, *inputs: tf.Tensor) -> bool:
    seen, waiting = set(), [tensor.op]
    while waiting:
        op = waiting.pop()
        if op not in seen:
            seen.add(op)
            waiting += [each.op for each in op.inputs]
    return any(each.op in seen for each in inputs)


class GraphWithLateOptimiser(tf.Graph):  # type: ignore[misc]
    """A graph that calls `add_optimiser` when `training_op` is first asked for."""

    add_optimiser: Callable[[], None] | None = None

    def as_graph_element(self, obj: Any, *arguments: Any, **options: Any) -> Any:
        if isinstance(obj, str) and obj == "training_op" and self.add_optimiser:
            add_optimiser, self.add_optimiser = self.add_optimiser, None
            with self.as_default(), self.name_scope(None):
                add_optimiser()
        return super().as_graph_element(obj, *arguments, **options)


class TensorsWithLateOptimiser(Tensors):
    """Named tensors that find `training_op` in their graph, and so have it built on demand."""

    def __contains__(self, name: object) -> bool:
        return name == "training_op" or super().__contains__(name)

    def __missing__(self, name: str) -> Any:
        if name != "training_op":
            raise KeyError(name)
        return self["X"].graph.as_graph_element(name)

    def get(self, name: str, default: Any = None) -> Any:
        return self[name] if name in self else default  # noqa: SIM401
