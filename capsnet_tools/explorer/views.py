"""What each view of the page shows. Only those slices are sent."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

import capsnet
from capsnet import round_suffix
from capsnet_support.arrays import Array
from capsnet_support.checkpoint.record import PAIRS
from capsnet_support.errors import CapsNetError
from capsnet_support.messages import printable
from capsnet_support.model.sizes import axis_names
from capsnet_tools.explorer.inputs import encoded_bytes
from capsnet_tools.explorer.model import PARTS_OWN, TOY_SHAPE, Explored
from capsnet_tools.explorer.source_lines import source_of_tensor
from capsnet_tools.routing_trace import MOST_ROUNDS, shows_couplings, strongest_by_place

Asked = Mapping[str, Any]
Json = dict[str, Any]
WINDOW = 32  # of a long axis, when two axes are shown
STRONGEST = 8


def numbers(values: ArrayLike) -> Any:
    """Nested lists, to five significant digits."""
    return np.vectorize(lambda value: float(f"{value:.5g}"), otypes=[float])(values).tolist()


def picture(image: Array) -> Json:
    return {"shape": image.shape, "bytes": encoded_bytes(255 * image.clip(0, 1))}


def layer_geometry(model: Explored) -> list[Json]:
    """For each layer, the steps from its input to its output: window, strides and padding."""
    layers = []
    for name in model.stem_names:
        if layer := model.layer(name):
            before = [zeros[0] for zeros in layer.padding]
            pooling = [[[2, 2], [2, 2], [0, 0]]] if layer.is_pooled else []
            step = [layer.kernel.shape.as_list()[:2], layer.strides, before]
            layers.append({"name": name, "steps": [step, *pooling]})
    return layers


def offered_views(model: Explored) -> list[str]:
    """Some explain the article's own steps, which a part or --routing may have replaced."""
    of_stem = () if model.has_default_stem else ("convolutions", "capsules", "squash")
    of_routing = () if model.has_default_routing else ("squash", "tiles", "routing", "toy")
    return [name for name in VIEWS if name not in (*of_stem, *of_routing)]


def description(model: Explored) -> Json:
    """All that is the same for every image."""
    run, tensors = model.run, []
    for name in model.names:
        shape = model.tensors[name].shape.as_list()
        source = (
            None
            if model.family_of(name) == PARTS_OWN
            else source_of_tensor(name.removeprefix("stock_"))
        )
        tensors.append(
            {"name": name, "shape": shape, "axes": axis_names(name, model.tensors[name])}
            | {"family": model.family_of(name), "source": source}
        )
    return {
        "name": printable(Path(model.checkpoint).resolve().name),
        "classes": [printable(name) for name in run.class_names],
        "imageShape": run.image_shape,
        "drawnShape": model.drawn_shape,
        "grid": model.grid,
        "layers": layer_geometry(model),
        "tensors": tensors,
        "rounds": run.settings.routing_rounds,
        "mostRounds": max(MOST_ROUNDS, run.settings.routing_rounds),
        "margins": [capsnet.m_plus, capsnet.m_minus, capsnet.lambda_],
        "decoder": run.settings.decoder_activation
        if run.settings.reconstruction_weight
        else "untrained",
        "readsPairs": run.task == PAIRS,
        "views": offered_views(model),
        "ownStem": not model.has_default_stem,
        "ownLoss": model.network.parts.loss is not None,
        "routing": model.network.parts.names().get("routing", run.settings.routing),
        "examples": [picture(image) for image in model.examples.images],
        "exampleLabels": model.examples.labels.tolist(),
    }


def chosen_class(model: Explored, asked: Asked) -> int:
    return int(asked.get("class", model["y_pred"][0])) % len(model.run.class_names)


def chosen_capsule(model: Explored, asked: Asked) -> int:
    """By default, the one whose prediction agrees most with the winning class."""
    winner = model["y_pred"][0]
    pulled_back = model["caps2_output"][0, 0, winner, :, 0] @ model["W"][0, :, winner]  # N,8
    agreements = (pulled_back * model["caps1_output"][0]).sum(axis=1)
    return int(asked.get("capsule", agreements.argmax())) % len(agreements)


def capsule_lengths(model: Explored) -> Array:
    return np.asarray(np.linalg.norm(model["caps1_output"][0], axis=-1).reshape(model.grid))


def layer_maps(model: Explored) -> list[Any]:
    """Each layer's mean over its maps."""
    return [numbers(abs(model[name][0]).mean(axis=-1)) for name in model.stem_names]


def last_couplings(model: Explored) -> Any:
    """Each place's strongest, to the winning class. None if the routing does not name them."""
    if model.has_default_routing:
        name = f"routing_weights{round_suffix(model.run.settings.routing_rounds)}"
    elif shows_couplings(model.network):
        name = "couplings"
    else:
        return None
    return numbers(strongest_by_place(model[name][0, :, chosen_class(model, {})], model.grid))


def overview(model: Explored, asked: Asked) -> Json:
    return {
        "layers": layer_maps(model),
        "capsules": numbers(capsule_lengths(model).mean(axis=2)),
        "predictions": numbers(model.predictions(chosen_capsule(model, {}))[:16]),
        "couplings": last_couplings(model),
        "classCapsules": numbers(model["caps2_output"][0, 0, :16, :, 0]),
        "drawing": picture(model["decoder_output"].reshape(model.drawn_shape)),
        **{name: numbers(model[name]) for name in ("margin_loss", "loss")},
    }


def tensor_slice(model: Explored, asked: Asked) -> Json:
    """Up to two axes are `shown`. Each other axis is held at its place in `at`."""
    name = asked["tensor"]
    if name not in model.names:
        raise CapsNetError(f"this network has no tensor {name}")
    values, shown = model[name], [int(axis) for axis in asked["shown"][:2]]
    axes = axis_names(name, model.tensors[name])
    usual = {"primary capsule": chosen_capsule(model, asked), "class": chosen_class(model, asked)}
    if "map" in axes:
        usual["map"] = int(values.sum(axis=(0, 1, 2)).argmax())
    starts, index = [], list[int | slice]()
    for axis, (size, given) in enumerate(zip(values.shape, asked["at"], strict=True)):
        start = (usual.get(axes[axis], 0) if given is None else int(given)) % size
        is_whole = len(shown) == 1 or axes[axis] in ("row", "column")
        length = size if is_whole else min(size, WINDOW)
        start = min(start, size - length) if axis in shown else start
        starts.append(start)
        index.append(slice(start, start + length) if axis in shown else start)
    part = values[tuple(index)]
    part = part.T if shown != sorted(shown) else part
    ends = float(values.min()), float(values.max())
    return {"values": numbers(np.atleast_2d(part)), "at": starts, "range": ends}


def convolutions(model: Explored, asked: Asked) -> Json:
    return {"layers": layer_maps(model)}


def capsules(model: Explored, asked: Asked) -> Json:
    capsule, per_place = chosen_capsule(model, asked), model.grid[2]
    first = capsule // per_place * per_place
    return {
        "capsule": capsule,
        "lengths": numbers(capsule_lengths(model)[..., capsule % per_place]),
        "place": numbers(model["caps1_raw"][0, first : first + per_place]),
        "output": numbers(model["caps1_output"][0, capsule]),
    }


def squash_curve(model: Explored, asked: Asked) -> Json:
    capsule, before = chosen_capsule(model, asked), np.linspace(0, 5, 101)
    sums = model[f"weighted_sum{round_suffix(model.run.settings.routing_rounds)}"][0, 0, :, :, 0]
    return {
        "curve": numbers(
            np.c_[before, model.session.run(model.squashed, {model.vectors: before[:, None]})]
        ),
        "primary": numbers(
            np.c_[np.linalg.norm(model["caps1_raw"][0], axis=-1), capsule_lengths(model).ravel()]
        ),
        "classes": numbers(np.c_[np.linalg.norm(sums, axis=-1), model["y_proba"].ravel()]),
        "capsule": capsule,
        "vectors": numbers([model[name][0, capsule] for name in ("caps1_raw", "caps1_output")]),
    }


def tiles(model: Explored, asked: Asked) -> Json:
    capsule, shown = chosen_capsule(model, asked), slice(5)
    return {
        "capsule": capsule,
        "vector": numbers(model["caps1_output"][0, capsule]),
        "copies": numbers(model["caps1_output_tiled"][0, capsule, shown]),
        "matrices": numbers(model["W_tiled"][0, capsule, shown]),
        "predictions": numbers(model["caps2_predicted"][0, capsule, shown]),
    }


def one_prediction(model: Explored, asked: Asked) -> Json:
    capsule, label = chosen_capsule(model, asked), chosen_class(model, asked)
    return {
        "capsule": capsule,
        "class": label,
        "matrix": numbers(model["W"][0, capsule, label]),
        "vector": numbers(model["caps1_output"][0, capsule, :, None]),
        "prediction": numbers(model.predictions(capsule)[label, :, None]),
    }


def in_a_plane(predictions: Array, capsule: Array) -> Array:
    """Across: along the class capsule. Up: the direction in which the rest spreads most."""
    along = capsule / (np.linalg.norm(capsule) + 1e-12)
    rest = predictions - np.outer(predictions @ along, along)
    up = np.linalg.eigh(rest.T @ rest)[1][:, -1]
    return np.asarray(np.c_[predictions @ along, rest @ up * np.sign(up.sum())])


def routing(model: Explored, asked: Asked) -> Json:
    rounds, label = model.trace(bool(asked.get("wrongAxis"))), chosen_class(model, asked)
    now = rounds[(int(asked["round"]) - 1) % len(rounds)]
    couplings, predictions = now.couplings[:, label], model["caps2_predicted"][0, :, label, :, 0]
    strongest = np.lexsort([-now.agreements[:, label], -couplings])[:STRONGEST]
    start = rounds[0].couplings.flat[0]
    return {
        "class": label,
        "lengths": numbers([each.lengths for each in rounds]),
        "spread": numbers([np.percentile(each.couplings, [50, 99, 100]) for each in rounds]),
        "start": float(start),
        "unmoved": float((abs(now.couplings / start - 1) < 0.1).mean()),
        "sums": numbers([now.couplings[strongest[0]].sum(), couplings.sum()]),
        "points": numbers(np.c_[in_a_plane(predictions, rounds[0].capsules[label]), couplings]),
        "places": numbers(strongest_by_place(couplings, model.grid)),
        "strongest": [
            [int(i), *numbers([couplings[i], now.agreements[i, label]])] for i in strongest
        ],
    }


def toy(model: Explored, asked: Asked) -> Json:
    predictions = np.array(asked["predictions"], np.float32).reshape(TOY_SHAPE)
    count = 1 + (int(asked["round"]) - 1) % MOST_ROUNDS
    last = model.toy_tracer.rounds(np.nan_to_num(predictions).clip(-9, 9), count)[-1]
    return {name: numbers(getattr(last, name)) for name in ("couplings", "capsules", "lengths")}


def loss(model: Explored, asked: Asked) -> Json:
    found = {
        name: numbers(model[name].squeeze())
        for name in ("L", "margin_loss", "reconstruction_loss", "loss")
    }
    return found | {"alpha": model.run.settings.alpha(model["X_flat"].size)}


def decoder(model: Explored, asked: Asked) -> Json:
    label, longest = chosen_class(model, asked), np.argsort(-model["y_proba"].ravel())[:2].tolist()
    nudges = np.nan_to_num(np.array(asked["nudges"], np.float32)).clip(-1, 1)
    return {
        "class": label,
        "capsule": numbers(model["caps2_output"][0, 0, label, :, 0]),
        "drawing": picture(model.drawing_of(label, nudges)),
        "apart": [{"class": each, "drawing": picture(model.drawing_of(each))} for each in longest],
    }


VIEWS = {
    "overview": overview,
    "tensor": tensor_slice,
    "convolutions": convolutions,
    "capsules": capsules,
    "squash": squash_curve,
    "tiles": tiles,
    "prediction": one_prediction,
    "routing": routing,
    "toy": toy,
    "loss": loss,
    "decoder": decoder,
}
