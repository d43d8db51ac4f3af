"""The arithmetic that made one value of a tensor, with the numbers that the graph computed."""

import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

import capsnet
from capsnet import round_suffix
from capsnet_support.arrays import Array
from capsnet_tools.explorer.model import PARTS_OWN, Explored

Index = tuple[int, ...]
Rule = Callable[[Explored, str, Index], list[str]]
RULES: dict[str, Rule] = {}
SHOWN_TERMS = 4
TIMES = "\N{NO-BREAK SPACE}×\N{NO-BREAK SPACE}"


def rule(*families: str) -> Callable[[Rule], Rule]:
    def register(function: Rule) -> Rule:
        RULES.update(dict.fromkeys(families, function))
        return function

    return register


def n(value: Any) -> str:
    return f"{float(value):.4g}".replace("-", "−")


def at(name: str, *index: Any) -> str:
    return f"{name}[{', '.join(map(str, index))}]"


def round_of(name: str) -> int:
    found = re.search(r"_round_(\d+)", name)
    return int(found[1]) if found else 1


def terms_sum(values: Array, factors: Array | None = None, most: int = SHOWN_TERMS) -> str:
    """A long sum shows its largest terms, and then the rest as one number."""
    values, factors = values.ravel(), None if factors is None else factors.ravel()
    terms = values if factors is None else values * factors
    shown = np.arange(len(terms)) if len(terms) <= most else np.argsort(-abs(terms))[:most]
    pieces = [
        n(values[k]) if factors is None else f"{n(values[k])}{TIMES}{n(factors[k])}" for k in shown
    ]
    if rest := len(terms) - len(shown):
        pieces.append(f"{n(terms.sum() - terms[shown].sum())} from the other {rest:,}")
    return f"{'  +  '.join(pieces)}  =  {n(terms.sum())}"


def weighted_inputs(inputs: Array, weights: Array, bias: Any, activation: str) -> list[str]:
    total = float((inputs * weights).sum() + bias)
    last = {
        "relu": f"ReLU: max(0, {n(total)})",
        "sigmoid": f"Sigmoid: 1 / (1 + exp(−({n(total)})))",
        "softmax": f"Softmax: exp({n(total)}), over the sum of that for every pixel",
        "linear": "No activation follows",
    }
    return [
        f"Input × weight: {terms_sum(inputs, weights)}",
        f"Plus the bias {n(bias)}: {n(total)}",
        last.get(activation, f"Then {activation}"),
    ]


@rule("X")
def pixel(model: Explored, name: str, index: Index) -> list[str]:
    return [f"The pixel's value {n(255 * model[name][index])}, divided by 255"]


@rule("convolution")
def convolution(model: Explored, name: str, index: Index) -> list[str]:
    layer, (_, row, column, feature_map) = model.layer(name), index
    assert layer is not None
    source, kernel = model.name_of(layer.inputs), model[f"{name}/kernel"][..., feature_map]
    padded = np.pad(model[source][0], [*layer.padding, (0, 0)])
    top, left = row * layer.strides[0], column * layer.strides[1]
    window = padded[top:, left:][: kernel.shape[0], : kernel.shape[1]]
    top, left = top - layer.padding[0][0], left - layer.padding[1][0]
    place = (
        f"Rows {top} to {top + len(window) - 1} and columns {left} to {left + window.shape[1] - 1}"
    )
    zeros = ", with zeros outside it" * bool(np.any(layer.padding))
    return [
        f"{place} of {source}{zeros}, against kernel {feature_map}",
        *weighted_inputs(window, kernel, model[f"{name}/bias"][feature_map], layer.activation),
    ]


@rule("stem")
def normalised_convolution(model: Explored, name: str, index: Index) -> list[str]:
    size = " × ".join(map(str, model[f"{name}/kernel"].shape[:3]))
    mean, variance, bias = (
        model[f"{name}/{part}"][index[3]] for part in ("mean", "variance", "bias")
    )
    return [
        f"A sum of {size} products of the layer before with kernel {index[3]}",
        f"Less its mean {n(mean)}, over its spread {n(variance**0.5)}, plus the bias {n(bias)}",
        "Then ReLU",
    ]


def dense_layer(model: Explored, name: str, index: Index) -> list[str]:
    layer = model.layer(name)
    assert layer is not None
    weights, bias = model[f"{name}/kernel"][:, index[1]], model[f"{name}/bias"][index[1]]
    return weighted_inputs(model[model.name_of(layer.inputs)][0], weights, bias, layer.activation)


@rule("caps1_raw", "caps1_output_expanded", "caps1_output_tile", "y_pred", "X_flat")
@rule("reconstruction_mask_reshaped", "decoder_input", "present_error", "absent_error")
def reshaped(model: Explored, name: str, index: Index) -> list[str]:
    before = model.names[model.names.index(name) - 1]
    source = {"X_flat": "X", "present_error": f"{name}_raw", "absent_error": f"{name}_raw"}.get(
        name, before
    )
    if model[source].size != model[name].size:
        return ["The mean of a small square of X, as the decoder draws a smaller image"]
    place = np.unravel_index(np.ravel_multi_index(index, model[name].shape), model[source].shape)
    if source == "features":
        return [
            f"{at(source, *place)} = {n(model[source][place])}, standardised, plus 1, times 0.2"
        ]
    return [f"The same number as {at(source, *place)}: a reshape computes nothing"]


@rule("W_tiled", "caps1_output_tiled", "caps2_output_tiled")
def tiled(model: Explored, name: str, index: Index) -> list[str]:
    source = "caps1_output_tile" if name == "caps1_output_tiled" else name.removesuffix("_tiled")
    place = (place % size for place, size in zip(index, model[source].shape, strict=True))
    return [f"A copy of {at(source, *place)}"]


@rule("caps1_output", "caps2_output")
def squashed(model: Explored, name: str, index: Index) -> list[str]:
    if name == "caps1_output":
        vector, place = model["caps1_raw"][index[:2]], index[2]
    else:
        vector, place = (
            model[f"weighted_sum{round_suffix(round_of(name))}"][index[:3]].ravel(),
            index[3],
        )
    squared = float((vector**2).sum())
    articles = squared / (1 + squared) * vector[place] / math.sqrt(squared + 1e-7)
    if not math.isclose(articles, model[name][index], rel_tol=1e-3, abs_tol=1e-9):
        return [f"‖s‖² = {terms_sum(vector, vector)}", "Then a squash that is not the article's"]
    return [
        f"‖s‖² = {terms_sum(vector, vector)}",
        f"‖s‖² / (1 + ‖s‖²) = {n(squared / (1 + squared))}, which is the new length",
        f"Times s / ‖s‖ = {n(vector[place])} / {n(math.sqrt(squared + 1e-7))}",
    ]


@rule("caps2_predicted")
def prediction(model: Explored, name: str, index: Index) -> list[str]:
    row, capsule = model["W"][index[:4]], model["caps1_output"][index[:2]]
    heading = f"Row {index[3]} of {at('W', *index[:3])} times primary capsule {index[1]}"
    return [heading, terms_sum(row, capsule, most=8)]


@rule("raw_weights")
def raw_weight(model: Explored, name: str, index: Index) -> list[str]:
    if round_of(name) == 1:
        return ["Zero: before routing, no class is preferred"]
    weight, agreement = (
        model[each + round_suffix(round_of(name) - 1)][index]
        for each in ("raw_weights", "agreement")
    )
    return [f"The last round's raw weight {n(weight)}, plus the agreement {n(agreement)}"]


@rule("routing_weights")
def coupling(model: Explored, name: str, index: Index) -> list[str]:
    raw = model[name.replace("routing", "raw")][index[:2]].ravel()
    return [
        f"exp({n(raw[index[2]])}) = {n(np.exp(raw[index[2]]))}",
        f"Divided by the sum over this capsule's {len(raw)} classes: {terms_sum(np.exp(raw))}",
    ]


@rule("weighted_predictions")
def weighted(model: Explored, name: str, index: Index) -> list[str]:
    weight = model[f"routing_weights{round_suffix(round_of(name))}"][index[:3]].item()
    return [f"The coupling {n(weight)} × the prediction {n(model['caps2_predicted'][index])}"]


@rule("weighted_sum")
def summed(model: Explored, name: str, index: Index) -> list[str]:
    terms = model[name.replace("sum", "predictions")][0, :, index[2], index[3]]
    return [f"Over all the primary capsules: {terms_sum(terms)}"]


@rule("agreement")
def dot_product(model: Explored, name: str, index: Index) -> list[str]:
    output = model[f"caps2_output_round_{round_of(name)}"][0, 0, index[2]]
    return [f"Prediction × class capsule: {terms_sum(model['caps2_predicted'][index[:3]], output)}"]


@rule("y_proba", "caps2_output_norm")
def length(model: Explored, name: str, index: Index) -> list[str]:
    vector = model["caps2_output"][0, 0, index[2]]
    return [f"The square root of {terms_sum(vector, vector)}"]


@rule("present_error_raw", "absent_error_raw")
def hinge(model: Explored, name: str, index: Index) -> list[str]:
    norm = n(model["caps2_output_norm"][index])
    gap = (
        f"{capsnet.m_plus} − {norm}"
        if name.startswith("present")
        else f"{norm} − {capsnet.m_minus}"
    )
    return [f"max(0, {gap})²"]


@rule("L")
def class_loss(model: Explored, name: str, index: Index) -> list[str]:
    T, present, absent = (n(model[each][index]) for each in ("T", "present_error", "absent_error"))
    return [f"{T} × {present}  +  {capsnet.lambda_} × (1 − {T}) × {absent}"]


@rule("caps2_output_masked")
def masked(model: Explored, name: str, index: Index) -> list[str]:
    mask = model["reconstruction_mask"][0, index[2]]
    return [f"The capsule's {n(model['caps2_output'][index])} × the mask's {n(mask)}"]


@rule("squared_difference")
def pixel_error(model: Explored, name: str, index: Index) -> list[str]:
    return [f"({n(model['X_flat'][index])} − {n(model['decoder_output'][index])})²"]


@rule("margin_loss", "reconstruction_loss", "loss")
def losses(model: Explored, name: str, index: Index) -> list[str]:
    pixels = model["X_flat"].size
    if name == "margin_loss":
        return [f"L, summed over the classes: {terms_sum(model['L'])}"]
    if name == "reconstruction_loss":
        return [f"The errors' sum, {n(model['squared_difference'].sum())}, over {pixels} pixels"]
    alpha = model.run.settings.alpha(pixels)
    return [f"{n(model['margin_loss'])}  +  {n(alpha)} × {n(model['reconstruction_loss'])}"]


@rule(PARTS_OWN)
def of_a_part(model: Explored, name: str, index: Index) -> list[str]:
    return ["Computed by a step that replaces the article's"]


def in_words(model: Explored, name: str) -> str:
    """For the tensors that hold a choice or a stored value."""
    label, answer = model["y"][0], model["y_pred"][0]
    return {
        "features": "The frozen backbone's output for the whole image",
        "W_init": f"Drawn at random, with a standard deviation of {model.run.settings.w_stddev}",
        "W": "Learned by gradient descent, from W_init",
        "y_proba_argmax": f"The place of the largest length, {n(model['y_proba'].max())}",
        "y": "The label, which you choose beside the image",
        "T": f"1 at the label, {label}, and 0 elsewhere",
        "mask_with_labels": "False, as it is unless training feeds it",
        "reconstruction_targets": f"mask_with_labels is false, so it is y_pred, {answer}",
        "reconstruction_mask": f"1 at the target, {answer}, and 0 elsewhere",
        "correct": f"Whether y, {label}, equals y_pred, {answer}",
        "accuracy": "The mean of correct, over this one image",
    }.get(name, "Computed by the line of the script that is shown")


def explain(model: Explored, name: str, index: Index) -> dict[str, Any]:
    value = model[name][index]
    family = model.family_of(name)
    found = RULES.get(family, dense_layer if model.layer(name) else None)
    steps = found(model, name, index) if found else [in_words(model, name)]
    return {
        "title": f"{at(name, *index) if index else name} = {n(value)}",
        "value": float(value),
        "steps": steps,
    }
