"""A trained network of the article's layers, as a Keras model with the same weights."""

from pathlib import Path
from typing import Any

import keras
import numpy as np

from capsnet_support.arrays import Array, random_state
from capsnet_support.attaching.check import FORWARD_ROLES
from capsnet_support.files import with_retries
from capsnet_support.messages import CapsNetError
from capsnet_support.model.layers import layer_of
from capsnet_support.scoring.network import Network, Trained
from capsnet_tools.keras_layers import ClassCapsules, Lengths, PrimaryCapsules

TOLERANCE = 1e-3  # relative, for the rounding of another backend
INSTEAD = "use --format onnx or savedmodel"


def convolution_options(network: Network, name: str) -> dict[str, Any]:
    """As the script built it, since its constants may have been edited."""
    layer = layer_of(network.tensors[name]) if name in network.tensors else None
    if layer is None or not hasattr(keras.activations, layer.activation):
        raise CapsNetError(f"Keras has no layer like this network's {name}; {INSTEAD}")
    return {
        "kernel_size": tuple(layer.kernel.shape[:2]),
        "strides": tuple(layer.strides),
        "padding": "same" if np.any(layer.padding) else "valid",
        "activation": layer.activation,
        "name": name,
    }


def model_like(network: Network) -> keras.Model:
    tensors, settings = network.tensors, network.run.settings
    conv1, conv2 = (convolution_options(network, name) for name in ("conv1", "conv2"))
    _, _, classes, caps2_dims, caps1_dims = tensors["W"].shape
    images = keras.Input(network.run.image_shape, name="images")
    filters, caps1_maps = tensors["conv1"].shape[3], tensors["conv2"].shape[3] // caps1_dims
    maps = keras.layers.Conv2D(filters, data_format="channels_last", **conv1)(images)
    primary = PrimaryCapsules(caps1_maps, caps1_dims, **conv2)(maps)
    capsules = ClassCapsules(
        classes, caps2_dims, settings.routing_rounds, settings.w_stddev, name="capsules"
    )(primary)
    lengths = Lengths(name="lengths")(capsules)
    outputs = {
        "class": keras.ops.argmax(lengths, axis=-1),
        "lengths": lengths,
        "capsules": capsules,
    }
    return keras.Model(images, outputs, name="capsnet")


def agree(found: Any, expected: Array) -> bool:
    gap = np.ravel(keras.ops.convert_to_numpy(found)) - expected.ravel()
    return bool(np.linalg.norm(gap) <= TOLERANCE * np.linalg.norm(expected))


def write_model(trained: Trained, path: Path) -> None:
    run, weights = trained.run, trained.weights
    has_own_parts = any(role in trained.parts.given() for role in FORWARD_ROLES)
    if has_own_parts or (run.settings.stem, run.settings.routing) != ("article", "dynamic"):
        raise CapsNetError(f"--format keras is for the article's layers and routing; {INSTEAD}")
    images = random_state("keras").rand(3, *run.image_shape).astype("float32")
    with trained.open(fast=True) as network:
        model, expected = model_like(network), network.fetch(["caps2_output", "y_proba"], images)
    names = "conv1/kernel", "conv1/bias", "conv2/kernel", "conv2/bias"
    try:
        model.set_weights([*(weights[name] for name in names), weights["W"][0]])
        found = map(model(images).get, ("capsules", "lengths"))
        is_same = all(map(agree, found, expected))
    except ValueError:  # a shape differs
        is_same = False
    if not is_same:
        raise CapsNetError(
            f"capsnet.py's edited steps are not those of the Keras layers; {INSTEAD}"
        )
    model.save(path.with_suffix(".keras"))  # Keras writes no other ending
    with_retries(path.with_suffix(".keras").rename, path)
