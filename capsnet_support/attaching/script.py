"""The script from outside: its graph, as a run's settings and parts edit it."""

import contextlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

from capsnet_support.attaching import edits
from capsnet_support.attaching.edits import Copy, Overlay
from capsnet_support.attaching.parts import DEFAULT_PARTS, Parts, faults_of
from capsnet_support.attaching.source import Built, NamedTensors, ScriptSource, in_a_part
from capsnet_support.messages import CapsNetError, note
from capsnet_support.model import layers, predictions, routings
from capsnet_support.model.deep_stem import statistics_updates
from capsnet_support.model.layers import keep, training_flag
from capsnet_support.model.muon import Gradients
from capsnet_support.model.routings import Routing, Squash
from capsnet_support.run import Run
from capsnet_support.settings import CONSTANTS, Settings, presets_over
from capsnet_support.tf1 import Tensors, tf

Optimise = Callable[[tf.Tensor, tf.Tensor], tf.Operation]  # from the loss and the learning rate
ROUTING = ("routing", "predict_capsules", "route", "routing_round")  # all that --fast replaces


class Classified(Exception):
    """Ends `build_network` once the answer is built."""


class Script:
    """`names` are the script's own globals, so a constant that a program sets there holds."""

    def __init__(self, names: dict[str, Any]) -> None:
        self.names, self.source = names, ScriptSource(names)
        self.has_noted_routing = False

    def copy(self) -> Copy:
        return Copy(self.names)

    def routings(self, script: Copy) -> dict[str, Routing]:
        """Most do without `squash`, so it is looked up only when it is called."""
        return routings.by_name(lambda *arguments, **options: script.squash(*arguments, **options))

    @property
    def article(self) -> Settings:
        """The settings that its constants stand for."""
        script = self.copy()
        values = {name: getattr(script, constant) for name, constant in CONSTANTS.items()}
        is_sigmoid = layers.name_of_activation(values["decoder_activation"]) == "sigmoid"
        values["decoder_activation"] = "sigmoid" if is_sigmoid else "softmax"
        return Settings(**values)

    @property
    def presets(self) -> dict[str, Settings]:
        return presets_over(self.article)

    def has_own_routing(self) -> bool:
        return bool(self.source.edited(*ROUTING))

    def can_route_quickly(self) -> bool:
        """--fast has its own copy of the routing, which must not hide an edit to the script's."""
        is_edited = self.has_own_routing()
        if is_edited and not (self.has_noted_routing or layers.PLAIN_OPS.get()):  # as in the check
            note("Note: the fast routing cannot follow your edit, so the tiles are used")
            self.has_noted_routing = True
        return not is_edited

    def quick_routing(self, script: Copy, parts: Parts = DEFAULT_PARTS) -> Routing:
        is_edited = self.source.edited("squash") and not parts.squash
        squash = edits.on_columns(script.squash) if is_edited else script.squash
        return partial(routings.dynamic, squash=squash)

    def refuse_edits(self, command: str, *functions: str) -> None:
        """For the functions whose work the project does itself."""
        for name in self.source.edited(*functions):
            raise CapsNetError(
                f"the project's {command} does the work of `{name}` itself, so your edit to that "
                "would do nothing; undo it, or delete the script's lines that attach the project"
            )

    def with_settings(self, settings: Settings) -> Copy:
        """A copy of the script whose constants are the settings', with the quick layers."""
        script = self.copy()
        edits.set_constants(script, settings, self.article)
        edits.seed_by_name(script, settings)
        if not self.source.edited("conv2d"):
            script.conv2d = partial(layers.conv2d, script.layer_weights, settings.batch_size)
        if not self.source.edited("dense"):
            script.dense = partial(layers.recorded_dense, script.dense)
        return script

    def for_run(
        self, settings: Settings, parts: Parts, fast: bool, is_training: tf.Tensor | bool
    ) -> Copy:
        """That copy, with the run's stem, parts and routing."""
        script = self.with_settings(settings)
        edits.give_tensors(script, {"is_training": is_training})
        edits.use_stem(script, settings, is_training)
        edits.use_parts(script, parts, settings, fast, is_training)
        if parts.routing or settings.routing != "dynamic":
            published = self.routings(script)[settings.routing]
            edits.use_routing(script, parts.routing or published)
        elif fast and self.can_route_quickly():
            edits.use_routing(script, self.quick_routing(script, parts))
        elif not layers.PLAIN_OPS.get():
            script.tf = Overlay(script.tf, matmul=predictions.matmul)
        return script

    @contextlib.contextmanager
    def building(self, settings: Settings) -> Iterator[NamedTensors]:
        """Leave eager mode, seed the random ops that have no seed, and list what is built."""
        with tf.get_default_graph().as_default() as graph, edits.keras_names_afresh():
            if graph.seed is None:
                graph.seed = settings.seed % 2**31
            yield NamedTensors(self.source)

    def build_network(
        self, script: Copy, settings: Settings, parts: Parts, so_far: Callable[[], Tensors],
        optimise: Callable[[tf.Tensor], tf.Operation],
    ) -> Built:  # fmt: skip
        """Run the copy's `build_network`. What it minimises is `loss`, unless a part has one."""
        script.seed, losses = tf.get_default_graph().seed, Tensors()
        edits.shrink_drawing(script, settings)
        if parts.loss:
            with tf.name_scope("loss") as loss_name:  # which keeps the name for the part's
                pass

        def optimise_final(loss: tf.Tensor) -> tf.Operation:
            losses["script"] = losses["final"] = loss
            if parts.loss:
                keep(tf.identity(loss, name="stock_loss"))
                tensors = so_far()
                with in_a_part():
                    own = parts.loss(tensors, settings)
                losses["final"] = tf.identity(own, name=loss_name)
            return optimise(losses["final"])

        script.optimise = optimise_final
        with contextlib.nullcontext() if parts.given() else faults_of(self.source.path):
            net = script.build_network()
        if not losses:
            raise CapsNetError("the script's build_network must pass its loss to optimise")
        tensors = Built(so_far())
        if parts.loss or tensors.get("loss") is not losses["script"]:  # it has been replaced
            tensors.setdefault("stock_loss", tensors.pop("loss", losses["script"]))
            tensors.pop("loss_1", None)  # as TensorFlow calls the second of that name
        tensors.net = net
        net.loss = tensors["loss"] = losses["final"]
        return tensors

    def build_graph(
        self,
        settings: Settings | None = None,
        image_shape: tuple[int, ...] | None = None,
        classes: int | None = None,
        *,
        fast: bool = False,
        parts: Parts = DEFAULT_PARTS,
        optimiser: bool | Optimise = True,
        tiles_untouched: bool = False,
    ) -> Built:
        """Build the network in the default graph, and return its named tensors, in order.

        What is not given is as the script's constants have it. With `tiles_untouched`, nobody will
        feed the tiles or ask for their gradients.
        """
        settings = settings or self.article
        with self.building(settings) as named_tensors:
            script = self.for_run(settings, parts, fast, training_flag())
            script.image_shape = tuple(image_shape or script.image_shape)
            script.caps2_n_caps = classes or script.caps2_n_caps
            if tiles_untouched and not self.source.edited("predict_capsules"):
                script.predict_capsules = predictions.image_by_image(script.predict_capsules)
            rate = tf.placeholder_with_default(settings.learning_rate, (), name="learning_rate")
            keep(rate)

            def optimise(loss: tf.Tensor) -> tf.Operation:
                if callable(optimiser):
                    return optimiser(loss, rate)
                return self.training_step(loss, rate, settings) if optimiser else tf.no_op()

            return self.build_network(script, settings, parts, named_tensors, optimise)

    def forward_pass(
        self,
        X: tf.Tensor,
        settings: Settings | None = None,
        classes: int | None = None,
        *,
        fast: bool = False,
        parts: Parts = DEFAULT_PARTS,
        is_training: tf.Tensor | bool | None = None,
    ) -> Tensors:
        """From any tensor of images to `y_pred`. Returns the named tensors, in order."""
        settings = settings or self.article
        is_training = training_flag() if is_training is None else is_training
        with self.building(settings) as named_tensors:
            script = self.for_run(settings, parts, fast, is_training)
            script.image_shape, script.seed = tuple(X.shape[1:]), tf.get_default_graph().seed
            script.caps2_n_caps = classes or script.caps2_n_caps
            edits.give_tensors(script, {"X": X})
            classify = script.classify

            def classify_and_stop(*arguments: Any) -> None:
                classify(*arguments)
                raise Classified

            script.classify = classify_and_stop
            with contextlib.suppress(Classified):
                script.build_network()
            return {"X": X} | named_tensors() | {"is_training": is_training}

    def losses(
        self,
        forward: Tensors,
        y: tf.Tensor,
        settings: Settings | None = None,
        parts: Parts = DEFAULT_PARTS,
    ) -> Tensors:
        """From a forward pass and its labels to `loss` and `accuracy`."""
        settings = settings or self.article
        script, X = self.with_settings(settings), forward["X"]
        script.image_shape, script.caps2_n_caps = X.shape[1:], forward["caps2_output"].shape[2]
        edits.give_tensors(script, {"X": X, "y": y, "caps2_output": forward["caps2_output"]})
        # Up to the answer, each step hands back the forward pass's result.
        script.convolutions = lambda *_: forward.get("conv2", X)
        script.maps_to_capsules = lambda *_: forward.get("caps1_output")
        script.prediction_matrices = lambda *_: forward.get("W")
        script.routing = lambda *_: forward["caps2_output"]
        with self.building(settings) as named_tensors, contextlib.ExitStack() as first_half:
            outer = tf.get_variable_scope()
            scope = tf.variable_scope(outer, reuse=tf.AUTO_REUSE, auxiliary_name_scope=False)
            first_half.enter_context(scope)  # for the variables of a layer that an edit added

            def classify(*_: object) -> tf.Tensor:
                first_half.close()
                return forward["y_pred"]

            def so_far() -> Tensors:
                return forward | {"y": y} | named_tensors()

            script.classify = classify
            tensors = self.build_network(script, settings, parts, so_far, lambda _: tf.no_op())
            return {name: each for name, each in tensors.items() if each is not forward.get(name)}

    def training_step(
        self,
        loss: tf.Tensor,
        learning_rate: tf.Tensor | float,
        settings: Settings | None = None,
        gradients: Gradients | None = None,
    ) -> tf.Operation:
        """One step of the script's optimiser. Several devices bring their summed `gradients`."""
        settings = settings or self.article
        script = self.with_settings(settings)
        script.learning_rate, updates = learning_rate, statistics_updates(loss)
        edits.extend_optimisers(script, loss, settings)
        if gradients:
            given, weights = zip(*gradients, strict=True)
            loss = predictions.with_gradient(loss, weights, lambda by: [by * g for g in given])
        return tf.group(script.optimise(loss), updates, name="training_op")

    def primary_capsules(
        self,
        X: tf.Tensor,
        settings: Settings,
        fast: bool = False,
        is_training: tf.Tensor | bool = False,
        squash: Squash | None = None,
    ) -> tf.Tensor:
        """Images to the primary capsules. A user's part takes the same first four arguments."""
        script = self.with_settings(settings)
        edits.use_stem(script, settings, is_training)
        script.squash = squash or script.squash
        return script.maps_to_capsules(script.convolutions(X))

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
        script = self.copy()
        if not routing:
            routing = self.quick_routing(script) if self.can_route_quickly() else script.routing
        return routings.capsule_layer(inputs, capsules, dims, name, routing, rounds)

    def plain_graph(self, run: Run, parts: Parts, optimiser: bool) -> bytes:
        """A checkpoint's .meta file: the graph with its tiles, in TensorFlow's own ops alone."""
        settings = replace(run.settings, bfloat16=False)
        with tf.Graph().as_default(), layers.plain_ops():
            tensors = self.build_graph(settings, *run.sizes, parts=parts, optimiser=optimiser)
            definition = tf.train.Saver().export_meta_graph(
                collection_list=[tf.GraphKeys.GLOBAL_VARIABLES, tf.GraphKeys.TRAINABLE_VARIABLES],
                strip_default_attrs=True,  # so that an older TensorFlow reads it too
            )
        if "stock_loss" in tensors and not parts.loss:  # so that the whole sum is named loss
            parts = replace(parts, loss=lambda tensors, _: tensors["stock_loss"])
            return self.plain_graph(run, parts, optimiser)
        return bytes(definition.SerializeToString(deterministic=True))
