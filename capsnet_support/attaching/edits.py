"""A flag is an edit: it sets a constant or replaces a function, in a private copy of the script."""

import contextlib
import math
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict
from types import FunctionType
from typing import Any

from capsnet_support.attaching.parts import Parts
from capsnet_support.attaching.source import in_a_part
from capsnet_support.messages import CapsNetError
from capsnet_support.model import backbone, deep_stem, layers
from capsnet_support.model.muon import Gradients, step_kernels
from capsnet_support.model.routings import Routing, Squash, as_class_capsules
from capsnet_support.settings import CONSTANTS, Settings
from capsnet_support.tf1 import tf

OPTIMISERS = [name for name in dir(tf.train) if name.endswith("Optimizer")]


class Copy:
    """The script's names, as attributes. Its functions see what is set here, and no others do."""

    def __init__(self, script_names: dict[str, Any]) -> None:
        names = dict(script_names)
        for name, value in script_names.items():
            if isinstance(value, FunctionType) and value.__globals__ is script_names:
                code, closure = value.__code__, value.__closure__
                names[name] = FunctionType(code, names, name, value.__defaults__, closure)
                names[name].__kwdefaults__ = value.__kwdefaults__
        vars(self)["_names"] = names

    def __contains__(self, name: str) -> bool:
        return name in self._names

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # as a notebook asks, to learn how to display this
            raise AttributeError(name)
        if name not in self._names:
            raise CapsNetError(f"the script no longer defines {name}, which this command needs")
        return self._names[name]

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in ("print", "open"):
            getattr(self, name)  # or the edit would do nothing, in silence
        self._names[name] = value


class Overlay:
    """A module, such as `tf`, with some of its names replaced."""

    def __init__(self, module: Any, **replaced: Any) -> None:
        vars(self).update(replaced, _module=module)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._module, name)


def set_constants(script: Copy, settings: Settings, own: Settings) -> None:
    """`own` are the settings that the script's constants stand for."""
    values = asdict(settings) | {"decoder_activation": getattr(tf.nn, settings.decoder_activation)}
    for name, constant in CONSTANTS.items():
        if getattr(settings, name) != getattr(own, name):
            setattr(script, constant, values[name])
    if not settings.conv2_relu:
        script.conv2_params = script.conv2_params | {"activation": None}
    if settings.reconstruction_error == "sum":
        total_loss = script.total_loss

        def with_summed_error(X: tf.Tensor, decoded: tf.Tensor, margin: tf.Tensor) -> tf.Tensor:
            script.alpha = settings.alpha(decoded.shape[1])
            return total_loss(X, decoded, margin)

        script.total_loss = with_summed_error


def seed_by_name(script: Copy, settings: Settings) -> None:
    """So that one seed gives the same kernels and W, whatever else the graph holds."""

    def get_variable(name: str, *arguments: Any, **options: Any) -> tf.Variable:
        has_initializer = len(arguments) > 2 or "initializer" in options
        if has_initializer or not name.endswith("/kernel"):
            return layers.get_variable(name, *arguments, **options)
        with layers.own_seed(name.removesuffix("/kernel"), settings) as seed:
            glorot = tf.glorot_uniform_initializer(seed)
            return layers.get_variable(name, *arguments, initializer=glorot, **options)

    def random_normal(*arguments: Any, **options: Any) -> tf.Tensor:
        if options.get("name") != "W_init":
            return tf.random_normal(*arguments, **options)
        with layers.own_seed("W", settings) as seed:
            return tf.random_normal(*arguments, **{"seed": seed} | options)

    script.tf = Overlay(script.tf, get_variable=get_variable, random_normal=random_normal)


def use_stem(script: Copy, settings: Settings, is_training: tf.Tensor | bool) -> None:
    if settings.stem == "deep":
        script.convolutions = lambda X: deep_stem.feature_maps(X, settings, is_training)
    elif settings.stem == "pretrained":
        script.convolutions = backbone.stem
    if "maps_to_capsules" in script:
        maps_to_capsules = script.maps_to_capsules

        def whole_capsules(maps: tf.Tensor) -> tf.Tensor:
            if maps.shape[-1] % script.caps_1_dims:
                raise CapsNetError(f"caps_1_dims must divide the last {maps.shape[-1]} maps")
            return maps_to_capsules(maps)

        script.maps_to_capsules = whole_capsules


def drawing_window(height: int, width: int, settings: Settings) -> list[int]:
    """The pixels that the decoder draws as one. Another stem halves a side over `stem_side`."""
    window = [1, 1]
    for axis, size in enumerate((height, width)):
        while settings.stem != "article" and size > window[axis] * settings.stem_side:
            window[axis] *= 2
    return window


def shrink_drawing(script: Copy, settings: Settings) -> None:
    """With another stem, the decoder of a large image draws a smaller one."""
    height, width, channels = script.image_shape
    window = drawing_window(height, width, settings)
    if window != [1, 1]:
        pixels = math.ceil(height / window[0]) * math.ceil(width / window[1]) * channels
        decode, total_loss = script.decode, script.total_loss
        script.decode = lambda decoder_input, n_output: decode(decoder_input, pixels)
        pooling = window, window, "SAME"
        script.total_loss = lambda X, *rest: total_loss(tf.nn.avg_pool2d(X, *pooling), *rest)


def use_routing(script: Copy, chosen: Routing) -> None:
    def routing(caps1_output: tf.Tensor, W: tf.Variable, rounds: int) -> tf.Tensor:
        with in_a_part():
            return as_class_capsules(chosen(caps1_output, W, rounds), W)

    script.routing = routing


def use_parts(
    script: Copy, parts: Parts, settings: Settings, fast: bool, is_training: tf.Tensor | bool
) -> None:
    """Those that come before the routing."""
    if parts.squash:
        script.squash = named_squash(parts.squash)
    if matrices := parts.prediction_matrices:
        script.prediction_matrices = lambda capsules, classes: matrices(capsules, classes, settings)
    if own := parts.primary_capsules:

        def primary_capsules(X: tf.Tensor) -> tf.Tensor:
            with in_a_part():
                capsules = own(X, settings, fast, is_training)
            return tf.identity(capsules, name="caps1_output")

        script.convolutions, script.maps_to_capsules = lambda X: X, primary_capsules


def named_squash(own: Squash) -> Squash:
    def squash(s: tf.Tensor, axis: int, name: str | None = None) -> tf.Tensor:
        with in_a_part():
            squashed = own(s, axis)
        if not (tf.is_tensor(squashed) and squashed.shape[1:] == s.shape[1:]):
            raise CapsNetError(f"a squash must return a tensor of {s.shape}, not {squashed!r}")
        return tf.identity(squashed, name=name)

    return squash


def on_columns(squash: Squash) -> Squash:
    """--fast squashes B,K,D. An edited squash gets them as the script's routing gives them."""

    def squash_columns(s: tf.Tensor, axis: int) -> tf.Tensor:
        _, classes, dims = s.shape
        columns = squash(tf.reshape(s, [-1, 1, classes, dims, 1]), axis=-2)
        return tf.reshape(columns, [-1, classes, dims])

    return squash_columns


def give_tensors(script: Copy, given: dict[str, tf.Tensor]) -> None:
    """Where the script would make a placeholder or an identity of such a name, it gets that."""

    def unless_given(make: Callable[..., tf.Tensor]) -> Callable[..., tf.Tensor]:
        def tensor(*arguments: Any, **options: Any) -> tf.Tensor:
            name = options.get("name")
            return given[name] if name in given else make(*arguments, **options)

        return tensor

    makers = "placeholder", "placeholder_with_default", "identity"
    script.tf = Overlay(script.tf, **{k: unless_given(getattr(script.tf, k)) for k in makers})


@contextlib.contextmanager
def keras_names_afresh() -> Iterator[None]:
    """Keras 3 numbers unnamed layers through the process, so a second graph would get others."""
    with contextlib.ExitStack() as stack:
        if state := sys.modules.get("keras.src.backend.common.global_state"):
            earlier = state.get_global_attribute("object_name_uids")
            stack.callback(state.set_global_attribute, "object_name_uids", earlier)
            state.set_global_attribute("object_name_uids", None)
        yield


def extend_optimisers(script: Copy, loss: tf.Tensor, settings: Settings) -> None:
    """Whichever optimiser the script names leaves the deep stem's kernels to Muon."""

    def extended(kind: Any) -> Any:
        class Extended(kind):  # type: ignore[misc]
            def compute_gradients(self, *arguments: Any, **options: Any) -> Any:
                ungated = options | {"gate_gradients": kind.GATE_NONE}  # one gate, below, serves
                return super().compute_gradients(*arguments, **ungated)

            def apply_gradients(self, grads_and_vars: Gradients, *more: Any, **options: Any) -> Any:
                pairs = [pair for pair in grads_and_vars if pair[0] is not None]
                # No variable changes until the loss and all the gradients exist.
                with tf.control_dependencies([tf.group(loss, [each for each, _ in pairs])]):
                    rest, muon_steps = step_kernels(pairs, script.learning_rate, settings)
                    options["name"] = None  # which leaves training_op for the whole step
                    return tf.group(super().apply_gradients(rest, *more[:1], **options), muon_steps)

        return Extended

    optimisers = {name: extended(getattr(tf.train, name)) for name in OPTIMISERS}
    script.tf = Overlay(script.tf, train=Overlay(tf.train, **optimisers))
