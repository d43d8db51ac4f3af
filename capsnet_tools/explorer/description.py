"""All that the page must know of a network, and that is the same for every image."""

import inspect
import math
from pathlib import Path

import numpy as np

import capsnet
from capsnet_support.arrays import Array
from capsnet_support.attaching.parts import Parts
from capsnet_support.data.dataset import Split
from capsnet_support.messages import printable
from capsnet_support.model import backbone, deep_stem
from capsnet_support.model.sizes import drawn_shape
from capsnet_support.pictures.kinds import LEAST_KEPT
from capsnet_support.run import PAIRS
from capsnet_support.scoring.network import Network
from capsnet_support.tf1 import depends_on
from capsnet_tools.explorer.images import as_text, bundled_examples, centres_digits, read_picture
from capsnet_tools.explorer.model import Explored
from capsnet_tools.explorer.source_lines import lines_of_constants, source_of_tensor
from capsnet_tools.explorer.stages import Stage
from capsnet_tools.explorer.tensor_records import Json, TensorRecords
from capsnet_tools.routing_trace import (
    grid_of,
    has_default_routing,
    has_one_layer_of_tiles,
    shows_couplings,
)

CREDIT = "The examples are from MNIST, by LeCun, Cortes and Burges, under CC BY-SA 3.0."
SQUASHED_LENGTHS = np.r_[np.linspace(0, 5, 101), np.geomspace(5.25, 1000, 100)]
CAPSULE_LENGTHS = np.linspace(0, 1, 51)


def squash_curve(network: Network) -> list[list[float]] | None:
    """Lengths before and after the graph's own squash, if the primary capsules go through it."""
    if network.parts.primary_capsules:
        return None
    raw, squashed = network.tensors["caps1_raw"], network.tensors["caps1_output"]
    _, capsules, dims = raw.shape
    points = len(SQUASHED_LENGTHS)
    vectors = np.zeros((math.ceil(points / capsules) * capsules, dims))
    vectors[:points, 0] = SQUASHED_LENGTHS
    found = network.session.run(squashed, {raw: vectors.reshape(-1, capsules, dims)})
    after = np.linalg.norm(found.reshape(-1, dims)[:points], axis=1)
    return as_points(SQUASHED_LENGTHS, after)


def cost_curves(network: Network) -> Json:
    """What the graph's own margin loss charges for each length, if class 0 is true and 1 is not."""
    capsules, y, L = (network.tensors[name] for name in ("caps2_output", "y", "L"))
    vectors = np.zeros((len(CAPSULE_LENGTHS), *capsules.shape[1:]))
    vectors[:, 0, :, 0, 0] = CAPSULE_LENGTHS[:, None]
    costs = network.session.run(L, {capsules: vectors, y: np.zeros(len(vectors))})
    return {
        "present": as_points(CAPSULE_LENGTHS, costs[:, 0]),
        "absent": as_points(CAPSULE_LENGTHS, costs[:, 1]),
    }


def as_points(across: Array, up: Array) -> list[list[float]]:
    """JSON has no number for what an edited formula may give at zero."""
    return [[float(x), float(y)] for x, y in zip(across, up, strict=True) if np.isfinite(y)]


def stage_record(stage: Stage, network: Network) -> Json:
    inputs = stage.blank_inputs()
    outputs = stage.run(network.session, inputs)
    return {
        "inputs": {
            name: {"shape": each.shape, "type": each.dtype.name} for name, each in inputs.items()
        },
        "outputs": {name: each.shape for name, each in outputs.items()},
    }


def places_of(parts: Parts) -> dict[str, str]:
    """A part is often named for its role, so its file says more."""
    places = {}
    for role, name in parts.names().items():
        code = getattr(inspect.unwrap(getattr(parts, role)), "__code__", None)
        places[role] = f"{name}() in {printable(Path(code.co_filename).name)}" if code else name
    return places


def describe(model: Explored, own_examples: Split | None, picture: Path | None) -> Json:
    """The page begins with `picture`. Without examples of its own, a run gets the bundled ones."""
    network, run, settings = model.network, model.network.run, model.network.run.settings
    parts, examples = places_of(network.parts), own_examples or bundled_examples(run)
    tensors = network.tensors
    alpha = settings.alpha(tensors["X_flat"].shape[1])
    return {
        "name": printable(model.name),
        "step": model.step,
        "version": model.version,
        "classes": [printable(name) for name in run.class_names],
        "readsPairs": run.task == PAIRS,
        # How an image is brought to the form of the training images.
        "imageShape": run.image_shape,
        "preparation": "digit" if centres_digits(run) else run.preparation,
        "leastKept": LEAST_KEPT,
        "background": run.ground,
        "examples": [as_text(pixels) for pixels in examples.pixels],
        "exampleLabels": examples.labels.tolist(),
        "credit": CREDIT if len(examples) and not own_examples else None,
        "picture": as_text(read_picture(picture, run)) if picture else None,
        # The graph.
        "tensors": TensorRecords(network).all(),
        "stages": {name: stage_record(stage, network) for name, stage in model.stages.items()},
        "weights": {name: each.shape for name, each in model.weights.items()},
        "grid": grid_of(network),
        "drawnShape": drawn_shape(tensors),
        "namesCouplings": shows_couplings(network),
        "squashCurve": squash_curve(network),
        "costCurves": cost_curves(network),
        # Its choices and constants.
        "stem": settings.stem,
        "routing": parts.get("routing", settings.routing),
        "rounds": settings.routing_rounds,
        "isRoutingEdited": has_default_routing(network) and capsnet.SCRIPT.has_own_routing(),
        "hasOneLayerOfTiles": has_one_layer_of_tiles(network),
        "parts": parts,
        "trainedParts": run.parts,
        "initSigma": settings.w_stddev,
        "margins": [capsnet.m_plus, capsnet.m_minus, capsnet.lambda_],
        "alpha": alpha,
        "lossHasDrawing": bool(alpha) and depends_on(tensors["loss"], tensors["decoder_output"]),
        "normalisingEpsilon": deep_stem.EPSILON,
        "featureScale": backbone.SCALE,
        "featureOffset": backbone.OFFSET,
        # For the view that tries other sizes.
        "constantLines": lines_of_constants(),
        "layerSources": {name: source_of_tensor(name) for name in ("conv1", "conv2")},
    }
