"""The pretrained stem: DINOv2-small (Oquab and others, 2023), a vision transformer, frozen.

Axes: B images, T tokens (one for the class, and one for each 14×14 patch), D = 384 values.
The variables have the names of the published weights, after "backbone/".
"""

import math
from dataclasses import dataclass

from capsnet_support.messages import CapsNetError
from capsnet_support.model.layers import keep, variable
from capsnet_support.tf1 import tf, tf2

WIDTH, LAYERS, HEADS, PATCH = 384, 12, 6, 14
FEWEST_PATCHES, MOST_PATCHES = 8, 14  # along the longer side
SIDE = PATCH * MOST_PATCHES
PIXEL_MEAN, PIXEL_STDDEV = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)  # ImageNet's, as it learned
OFFSET = 1.0  # u and −u are equally long, so on centred features opposite classes would look alike
SCALE = 0.2  # keeps the primary capsules off squash's flat end


def patch_grid(height: int, width: int) -> tuple[int, int]:
    longer = min(MOST_PATCHES, max(FEWEST_PATCHES, round(max(height, width) / PATCH)))
    rows, columns = (max(1, round(longer * side / max(height, width))) for side in (height, width))
    return rows, columns


def frozen(name: str, *shape: int) -> tf.Variable:
    return variable(f"backbone/{name}", shape, tf.zeros_initializer(), trainable=False)


def linear(tokens: tf.Tensor, units: int, name: str) -> tf.Tensor:
    _, count, inputs = tokens.shape
    flat = tf.matmul(tf.reshape(tokens, [-1, inputs]), frozen(f"{name}.weight", inputs, units))
    return tf.reshape(tf.nn.bias_add(flat, frozen(f"{name}.bias", units)), [-1, count, units])


def layer_norm(tokens: tf.Tensor, name: str) -> tf.Tensor:
    centred = tokens - tf.reduce_mean(tokens, axis=-1, keepdims=True)
    variance = tf.reduce_mean(tf.square(centred), axis=-1, keepdims=True)
    normalised = centred * tf.rsqrt(variance + 1e-6)
    return normalised * frozen(f"{name}.weight", WIDTH) + frozen(f"{name}.bias", WIDTH)


def attention(tokens: tf.Tensor, name: str) -> tf.Tensor:
    count, depth = tokens.shape[1], WIDTH // HEADS

    def by_head(role: str) -> tf.Tensor:  # B,heads,T,64
        values = linear(tokens, WIDTH, f"{name}.attention.{role}")
        return tf.transpose(tf.reshape(values, [-1, count, HEADS, depth]), [0, 2, 1, 3])

    scores = tf.matmul(by_head("query") / math.sqrt(depth), by_head("key"), transpose_b=True)
    mixed = tf.matmul(tf.nn.softmax(scores), by_head("value"))  # B,heads,T,64
    mixed = tf.reshape(tf.transpose(mixed, [0, 2, 1, 3]), [-1, count, WIDTH])
    return linear(mixed, WIDTH, f"{name}.output.dense")


def block(tokens: tf.Tensor, name: str) -> tf.Tensor:
    attended = attention(layer_norm(tokens, f"{name}.norm1"), f"{name}.attention")
    tokens += frozen(f"{name}.layer_scale1.lambda1", WIDTH) * attended
    hidden = linear(layer_norm(tokens, f"{name}.norm2"), 4 * WIDTH, f"{name}.mlp.fc1")
    hidden = 0.5 * hidden * (1 + tf.erf(hidden / math.sqrt(2)))  # GELU
    scale = frozen(f"{name}.layer_scale2.lambda1", WIDTH)
    return tokens + scale * linear(hidden, WIDTH, f"{name}.mlp.fc2")


def patches_of(X: tf.Tensor) -> tf.Tensor:
    """[B, T − 1, 14·14·3], after bringing the images to a whole number of patches, in colour."""
    _, height, width, channels = X.shape
    if channels not in (1, 3):
        raise CapsNetError(f"the backbone takes 1 or 3 channels, not {channels}; use --preset deep")
    rows, columns = patch_grid(height, width)
    if (step := max(height, width) // SIDE) > 1:
        X = tf.nn.avg_pool2d(X, step, step, "SAME")
    if X.shape[1:3] != (rows * PATCH, columns * PATCH):
        X = tf2.image.resize(X, (rows * PATCH, columns * PATCH))
    X = (X - tf.constant(PIXEL_MEAN)) / tf.constant(PIXEL_STDDEV)  # a grey channel becomes three
    patches = tf.transpose(tf.reshape(X, [-1, PATCH, columns, PATCH * 3]), [0, 2, 1, 3])
    return tf.reshape(patches, [-1, rows * columns, PATCH * PATCH * 3])


def image_features(X: tf.Tensor) -> tf.Tensor:
    """The class token, and the mean of the patches' tokens: [B, 2·D]."""
    tokens = linear(patches_of(X), WIDTH, "embeddings.patch_embeddings.projection")
    class_token = tf.tile(frozen("embeddings.cls_token", 1, 1, WIDTH), [tf.shape(tokens)[0], 1, 1])
    tokens = tf.concat([class_token, tokens], axis=1)  # B,T,D
    tokens += frozen("embeddings.position_embeddings", 1, tokens.shape[1], WIDTH)
    for number in range(LAYERS):
        tokens = block(tokens, f"encoder.layer.{number}")
    tokens = layer_norm(tokens, "layernorm")
    return tf.concat([tokens[:, 0], tf.reduce_mean(tokens[:, 1:], axis=1)], axis=1)


@dataclass(frozen=True)
class FrozenFeatures:
    """A graph has one if it has a backbone. Training computes the features once, and feeds them."""

    features: tf.Tensor
    mean: tf.Variable
    stddev: tf.Variable


def frozen_features(graph: tf.Graph) -> FrozenFeatures | None:
    return next(iter(graph.get_collection(FrozenFeatures)), None)


def stem(X: tf.Tensor) -> tf.Tensor:
    """Images to a frozen backbone's [B, 768], which make 96 capsules of 8."""
    features = keep(tf.identity(image_features(X), name="features"))
    count = features.shape[1]
    mean = variable("feature_statistics/mean", [count], tf.zeros_initializer(), trainable=False)
    stddev = variable("feature_statistics/stddev", [count], tf.ones_initializer(), trainable=False)
    tf.add_to_collection(FrozenFeatures, FrozenFeatures(features, mean, stddev))
    # Dropout is fed, so that the step's number decides it and a resumed run is exact.
    dropout = keep(tf.placeholder_with_default(tf.ones([1, count]), [None, count], name="dropout"))
    return SCALE * (dropout * (features - mean) / stddev + OFFSET)
