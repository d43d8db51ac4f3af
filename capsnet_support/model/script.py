"""What capsnet.py defines, and which functions take its steps in a run."""

import contextlib
import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from capsnet_support.arrays import random_state
from capsnet_support.errors import CapsNetError
from capsnet_support.messages import note
from capsnet_support.model import gradients, routings, unscaled_routings
from capsnet_support.model.layers import training_flag
from capsnet_support.model.parts import (
    Parts,
    PredictionMatrices,
    PrimaryCapsules,
    Routing,
    Squash,
    as_class_capsules,
)
from capsnet_support.model.script_names import ScriptNames
from capsnet_support.model.tensor_names import NamedTensors, in_a_part, keep
from capsnet_support.settings import Settings, presets_over
from capsnet_support.tf1 import Tensors, tf


@dataclass(frozen=True)
class Steps:
    """What `build_graph` calls. The script's functions, ours and a user's fill the same slots."""

    primary_capsules: PrimaryCapsules
    squash: Squash
    prediction_matrices: PredictionMatrices
    routing: Routing
    is_tiled: bool
    stock_loss_name: str
    final_loss: Callable[[tf.Tensor, Callable[[], Tensors]], tf.Tensor]


@dataclass(eq=False)
class Script:
    """The script hands over its constants and functions, since nothing here may import it."""

    path: str
    article: Settings
    classes: int
    build_graph: Callable[..., Tensors]
    primary_capsules: Callable[..., tf.Tensor]
    squash: Squash
    prediction_matrices: PredictionMatrices
    routing: Callable[..., tf.Tensor]
    training_step: Callable[..., tf.Operation]

    def __post_init__(self) -> None:
        self.names, self.presets = ScriptNames(self.path), presets_over(self.article)
        self.routings = routings_with(self.squash)

    @contextlib.contextmanager
    def building(self, settings: Settings) -> Iterator[NamedTensors]:
        """Leave eager mode, seed the random ops that have no seed, and list what is built."""
        with tf.get_default_graph().as_default() as graph:
            if graph.seed is None:
                graph.seed = settings.seed % 2**31
            yield NamedTensors(self.names)

    def steps(self, settings: Settings, parts: Parts, fast: bool = False) -> Steps:
        squash = named_squash(parts.squash) if parts.squash else self.squash
        is_the_articles = not parts.routing and settings.routing == "dynamic"
        is_tiled = is_the_articles and not (fast and fast_agrees(self, settings.routing_rounds))

        def own_capsules(*arguments: object) -> tf.Tensor:
            with in_a_part():
                capsules = parts.given()["primary_capsules"](*arguments)
            return tf.identity(capsules, name="caps1_output")

        def routing(caps1_output: tf.Tensor, W: tf.Variable, rounds: int) -> tf.Tensor:
            if is_tiled:
                with gradients.quick_for_dot_products():
                    return self.routing(caps1_output, W, rounds, squash)
            chosen = parts.routing or routings_with(squash)[settings.routing]
            with in_a_part():
                return as_class_capsules(chosen(caps1_output, W, rounds), W)

        def final_loss(stock_loss: tf.Tensor, named_tensors: Callable[[], Tensors]) -> tf.Tensor:
            if not parts.loss:
                return stock_loss
            tensors = {"stock_loss": keep(stock_loss)} | named_tensors()
            with in_a_part():
                loss = parts.loss(tensors, settings)
            return tf.identity(loss, name="loss")

        return Steps(
            own_capsules
            if parts.primary_capsules
            else functools.partial(self.primary_capsules, squash=squash),
            squash,
            parts.prediction_matrices or self.prediction_matrices,
            routing,
            is_tiled,
            "stock_loss" if parts.loss else "loss",
            final_loss,
        )

    def capsule_layer(
        self,
        inputs: tf.Tensor,
        capsules: int,
        dims: int,
        name: str,
        routing: Routing | None = None,
        rounds: int = 2,
    ) -> tf.Tensor:
        """A further layer, from B,N,D to B,`capsules`,`dims`. Its variables are under `name`."""
        default = self.routings["dynamic"] if fast_agrees(self, rounds) else self.routing
        return routings.capsule_layer(inputs, capsules, dims, name, routing or default, rounds)


def routings_with(squash: Squash) -> dict[str, Routing]:
    return routings.by_name(squash) | unscaled_routings.BY_NAME


def named_squash(own: Squash) -> Squash:
    def squash(s: tf.Tensor, axis: int, name: str | None = None) -> tf.Tensor:
        with in_a_part():
            squashed = own(s, axis)
        if not (tf.is_tensor(squashed) and squashed.shape[1:] == s.shape[1:]):
            raise CapsNetError(f"a squash must return a tensor of {s.shape}, not {squashed!r}")
        return tf.identity(squashed, name=name)

    return squash


@functools.cache
def fast_agrees(script: Script, rounds: int) -> bool:
    """--fast has its own copy of the routing, which must not hide an edit to the script's."""
    if not (agrees := has_articles_routing(script, rounds)):
        note("Note: capsnet.py's routing is no longer what --fast computes, so the tiles are used")
    return agrees


@functools.cache
def has_articles_routing(script: Script, rounds: int) -> bool:
    """Whether the script's routing, whatever its squash, still computes what our copy does."""
    rng, agrees = random_state("fast"), False
    with (
        tf.Graph().as_default() as graph,
        tf.Session(config=tf.ConfigProto(device_count={"GPU": 0})) as session,
        contextlib.suppress(ValueError, tf.errors.OpError),  # as with variables, or fixed sizes
    ):
        graph.seed = 0
        u = tf.constant(rng.randn(2, 6, 8) / 2, tf.float32)
        W = tf.constant(rng.randn(1, 6, 3, 4, 8) / 2, tf.float32)
        results = []  # of each routing: the class capsules and their gradients, end to end
        for routing in (script.routing, script.routings["dynamic"]):
            v: tf.Tensor = routing(u, W, rounds)
            parts = [tf.reshape(each, [-1]) for each in (v, *tf.gradients(v**3, [u, W]))]
            results.append(tf.concat(parts, axis=0))
        pairs = [session.run(results, {training_flag(): switch}) for switch in (False, True)]
        agrees = all(np.allclose(tiled, fast, rtol=1e-3, atol=1e-5) for tiled, fast in pairs)
    return agrees
