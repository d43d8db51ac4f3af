"""The script's graph in a Session, with every tensor's value for the image on the page."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

import capsnet
from capsnet_support.arrays import Array
from capsnet_support.checkpoint.read import assign, find_checkpoint, read_checkpoint
from capsnet_support.model.layers import Layer, layer_of
from capsnet_support.model.network import Trained
from capsnet_support.model.parts import DEFAULT_PARTS, Parts
from capsnet_support.model.sizes import drawn_shape
from capsnet_support.model.stems import frozen_features
from capsnet_support.model.tensor_names import family_of
from capsnet_support.tf1 import tf
from capsnet_tools.explorer.inputs import examples_for
from capsnet_tools.routing_trace import (
    MOST_ROUNDS,
    Round,
    RoutingTracer,
    grid_of,
    has_default_routing,
)

PARTS_OWN = "part"
TOY_SHAPE = (6, 2, 2)  # primary capsules, classes, dimensions
SAME_FOR_EVERY_IMAGE = ("W_init", "W", "W_tiled")
NOT_SHOWN = ("learning_rate", "is_training")


class Explored:
    def __init__(self, checkpoint: str | Path, parts: Parts = DEFAULT_PARTS) -> None:
        self.checkpoint = checkpoint
        trained = Trained.read(capsnet.SCRIPT, checkpoint, parts)
        self.run, self.prefix, self.network = (
            trained.run,
            trained.prefix,
            trained.open(batch_size=1),
        )
        self.session, self.tensors = self.network.session, self.network.tensors
        self.has_default_stem = parts.primary_capsules is None
        self.has_default_routing = has_default_routing(self.network)
        self.names = [name for name in self.tensors if self.is_shown(name)]
        if "caps2_output" in self.names:  # it is listed last, and made before y_proba
            self.names.remove("caps2_output")
            self.names.insert(self.names.index("y_proba"), "caps2_output")
        self.grid = grid_of(self.network)
        self.drawn_shape = drawn_shape(self.tensors)
        self.examples = examples_for(self.run)
        self.tracer = RoutingTracer(self.network, self.tensors["W"].shape[1:4])
        self.toy_tracer = RoutingTracer(self.network, TOY_SHAPE)
        with self.session.graph.as_default(), tf.variable_scope("", reuse=True):
            self.vectors = tf.placeholder(tf.float32, [None, 1])
            self.squashed = self.tracer.squash(self.vectors, axis=-1)
        self.first_W = self.session.run(self.tensors["W_init"])  # its first draw is the run's own
        self.forget()

    def is_shown(self, name: str) -> bool:
        if name == "caps2_output":  # the default routing's last round has it under another name
            return not self.has_default_routing
        if name == "dropout" and frozen_features(self.session.graph):  # only training feeds it
            return False
        shape = self.tensors[name].shape
        is_known = shape.rank is not None and shape[1:].is_fully_defined()
        return name not in NOT_SHOWN and is_known and self.tensors[name].dtype != tf.string

    def family_of(self, name: str) -> str:
        """Which of the script's steps made a tensor, or PARTS_OWN if none of them did."""
        replaced = []  # each lies between two of the script's tensors
        if not self.has_default_stem:
            replaced.append(("X", "W_init"))
        if not self.has_default_routing:
            replaced.append(("W", "y_proba"))
        if self.network.parts.loss:
            replaced.append(("stock_loss", "correct"))
        place = self.names.index
        if any(place(before) < place(name) < place(after) for before, after in replaced):
            return PARTS_OWN
        if (layer := self.layer(name)) and layer.strides:
            return "stem" if layer.is_normalised else "convolution"
        return "loss" if name == "stock_loss" else family_of(name)

    def layer(self, name: str) -> Layer | None:
        return layer_of(self.tensors[name])

    def name_of(self, tensor: tf.Tensor) -> str:
        """Its name on the page, or else in the graph."""
        return next((name for name in self.names if self.tensors[name] is tensor), tensor.op.name)

    def forget(self) -> None:
        self.shown: tuple[bytes, int | None] | None = None
        self.values: dict[str, Array] = {"W_init": self.first_W}
        self.traces: dict[bool, list[Round]] = {}

    def follow_training(self) -> None:
        """Load the run's newer weights, if it has saved any."""
        if find_checkpoint(self.checkpoint)[1] != self.prefix:
            run, prefix, weights = read_checkpoint(self.checkpoint)
            assign(
                self.session,
                self.session.graph.get_collection(tf.GraphKeys.GLOBAL_VARIABLES),
                weights,
            )
            self.run, self.prefix = run, prefix
            self.forget()

    def show(self, image: Array, label: int | None) -> None:
        """Run the graph, unless it last ran on these. With no label, its answer stands in."""
        if self.shown == (image.tobytes(), label):
            return
        t = self.tensors
        if not self.shown or self.shown[0] != image.tobytes():
            before_y = self.names[: self.names.index("y")]
            fetches = {
                n: t[n] for n in [*before_y, "caps2_output"] if n not in SAME_FOR_EVERY_IMAGE
            }
            self.values |= self.session.run(fetches, {t["X"]: image[None]})
            self.traces = {}
        feed = {t[name]: self.values[name] for name in ("X", "caps2_output")}
        feed[t["y"]] = self.values["y_pred"] if label is None else np.array([label])
        self.values |= self.session.run(
            {n: t[n] for n in self.names[self.names.index("y") :]}, feed
        )
        self.shown = image.tobytes(), label

    def __getitem__(self, name: str) -> Array:
        """A named tensor or a variable. The large ones are fetched when they are first shown."""
        if name not in self.values:
            feed = {self.tensors["X"]: self.values["X"]}
            self.values[name] = self.session.run(self.tensors.get(name, f"{name}:0"), feed)
        return np.asarray(self.values[name])

    def predictions(self, capsule: int) -> Array:
        """One primary capsule's, [K, D]. Only the article's routing has them all in a tensor."""
        if self.has_default_routing:
            return np.asarray(self["caps2_predicted"][0, capsule, ..., 0])
        return np.asarray(self["W"][0, capsule] @ self["caps1_output"][0, capsule])

    def trace(self, wrong_axis: bool) -> list[Round]:
        if wrong_axis not in self.traces:
            count = max(MOST_ROUNDS, self.run.settings.routing_rounds)
            predictions = self["caps2_predicted"][0, ..., 0]
            self.traces[wrong_axis] = self.tracer.rounds(predictions, count, wrong_axis)
        return self.traces[wrong_axis]

    def drawing_of(self, label: int, nudges: ArrayLike = 0) -> Array:
        """What the decoder draws from one class's capsule, moved by `nudges`."""
        t, capsules = self.tensors, self["caps2_output"].copy()
        capsules[0, 0, label, :, 0] += np.asarray(nudges, np.float32)
        feed = {t["caps2_output"]: capsules, t["reconstruction_targets"]: [label]}
        return np.asarray(self.session.run(t["decoder_output"], feed)).reshape(self.drawn_shape)

    @property
    def stem_names(self) -> list[str]:
        """The convolutions between X and the capsules, if the layers are the script's."""
        before = self.names[: self.names.index("caps1_output")]
        return [name for name in before if self.family_of(name) in ("stem", "convolution")]
