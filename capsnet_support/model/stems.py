"""The stems that can take the place of the article's conv1 and conv2."""

from dataclasses import dataclass

from capsnet_support.messages import CapsNetError
from capsnet_support.model import backbone, deep_stem
from capsnet_support.model.layers import keep, variable
from capsnet_support.settings import Settings
from capsnet_support.tf1 import tf

OFFSET = 1.0  # u and −u are equally long, so on centred features opposite classes would look alike
SCALE = 0.2  # keeps the primary capsules off squash's flat end


@dataclass(frozen=True)
class FrozenFeatures:
    """A graph has one if it has a backbone. Training computes the features once, and feeds them."""

    features: tf.Tensor
    mean: tf.Variable
    stddev: tf.Variable


def frozen_features(graph: tf.Graph) -> FrozenFeatures | None:
    return next(iter(graph.get_collection(FrozenFeatures)), None)


def pretrained(X: tf.Tensor, settings: Settings, is_training: tf.Tensor | bool) -> tf.Tensor:
    """Images to a frozen backbone's [B, 768], which make 96 capsules of 8."""
    features = keep(tf.identity(backbone.image_features(X), name="features"))
    count = features.shape[1]
    mean = variable("feature_statistics/mean", [count], tf.zeros_initializer(), trainable=False)
    stddev = variable("feature_statistics/stddev", [count], tf.ones_initializer(), trainable=False)
    tf.add_to_collection(FrozenFeatures, FrozenFeatures(features, mean, stddev))
    # Dropout is fed, so that the step's number decides it and a resumed run is exact.
    dropout = keep(tf.placeholder_with_default(tf.ones([1, count]), [None, count], name="dropout"))
    return SCALE * (dropout * (features - mean) / stddev + OFFSET)


OTHER_STEMS = {"deep": deep_stem.feature_maps, "pretrained": pretrained}


def check_capsules(maps: tf.Tensor, dims: int) -> None:
    if maps.shape[-1] % dims:
        raise CapsNetError(
            f"the {maps.shape[-1]} values at each place of the last layer cannot be cut into "
            f"capsules of caps_1_dims = {dims}; make one a multiple of the other"
        )


def drawing_window(height: int, width: int, settings: Settings) -> list[int]:
    """The pixels that the decoder draws as one. Another stem halves a side over `stem_side`."""
    window = [1, 1]
    for axis, size in enumerate((height, width)):
        while settings.stem in OTHER_STEMS and size > window[axis] * settings.stem_side:
            window[axis] *= 2
    return window
