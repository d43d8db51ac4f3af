"""The paper's formulas in float64 numpy, sharing no code with capsnet.py."""

import numpy as np


def convolve(images, kernel, bias, stride):
    window = kernel.shape[:2]
    windows = np.lib.stride_tricks.sliding_window_view(images.astype(float), window, axis=(1, 2))
    return np.tensordot(windows[:, ::stride, ::stride], kernel, ([4, 5, 3], [0, 1, 2])) + bias


def length(vectors):
    return np.sqrt((vectors**2).sum(-1) + 1e-7)


def squash(vectors):
    q = (vectors**2).sum(-1, keepdims=True)
    return q / (1 + q) * vectors / np.sqrt(q + 1e-7)


def softmax(values):
    powers = np.exp(values - values.max(-1, keepdims=True))
    return powers / powers.sum(-1, keepdims=True)


def route(primary, W, rounds):
    """One image's class capsules: the paper's procedure 1."""
    predictions = np.einsum("ijkl,il->ijk", W[0], primary)
    logits = np.zeros(predictions.shape[:2])
    for _ in range(rounds):
        capsules = squash(np.einsum("ij,ijk->jk", softmax(logits), predictions))
        logits += np.einsum("ijk,jk->ij", predictions, capsules)
    return capsules


def margin_loss(lengths, label):
    return sum(
        max(0, 0.9 - value) ** 2 if index == label else 0.5 * max(0, value - 0.1) ** 2
        for index, value in enumerate(lengths)
    )


def two_convolutions(weights, images, settings):
    conv1 = convolve(images, weights["conv1/kernel"], weights["conv1/bias"], 1).clip(0)
    conv2 = convolve(conv1, weights["conv2/kernel"], weights["conv2/bias"], 2)
    return conv2.clip(0) if settings.conv2_relu else conv2


def deep_stem(weights, maps, training=False):
    """The table of docs/deep.md, for images of 26 to 33 pixels."""
    for number in range(1, 7):
        name = f"stem{number}"
        if number == 3:
            maps = np.pad(maps, [(0, 0), (1, 1), (1, 1), (0, 0)])
        maps = convolve(maps, weights[f"{name}/kernel"], 0, 1)
        if number == 2:
            pairs = np.lib.stride_tricks.sliding_window_view(maps, (2, 2), axis=(1, 2))
            maps = pairs[:, ::2, ::2].max(axis=(4, 5))
        mean = maps.mean(axis=(0, 1, 2)) if training else weights[f"{name}/mean"]
        variance = maps.var(axis=(0, 1, 2)) if training else weights[f"{name}/variance"]
        scale = 0.5 if number == 6 else 1
        maps = (scale * (maps - mean) / np.sqrt(variance + 1e-3) + weights[f"{name}/bias"]).clip(0)
    return maps


def forward(weights, images, labels, settings, training=False):
    if settings.stem == "deep":
        last, maps = "stem6", deep_stem(weights, images, training)
    else:
        last, maps = "conv2", two_convolutions(weights, images, settings)
    primary = squash(maps.reshape(len(images), -1, 8))
    capsules = np.array([route(each, weights["W"], settings.routing_rounds) for each in primary])
    margin = np.mean([margin_loss(*pair) for pair in zip(length(capsules), labels, strict=True)])

    layer = (capsules * np.eye(capsules.shape[1])[labels][..., None]).reshape(len(images), -1)
    for name in ("hidden1", "hidden2"):
        layer = (layer @ weights[f"{name}/kernel"] + weights[f"{name}/bias"]).clip(0)
    layer = layer @ weights["decoder_output/kernel"] + weights["decoder_output/bias"]
    drawn = softmax(layer) if settings.decoder_activation == "softmax" else 1 / (1 + np.exp(-layer))
    errors = (drawn - images.reshape(len(images), -1)) ** 2
    penalty = errors.mean() if settings.reconstruction_error == "mean" else errors.sum(1).mean()
    return {
        last: maps,
        "caps1_output": primary,
        "caps2_output": capsules,
        "y_proba": length(capsules),
        "decoder_output": drawn,
        "margin_loss": margin,
        "reconstruction_loss": errors.mean(),
        "loss": margin + settings.reconstruction_weight * penalty,
    }
