"""The pretrained stem: a frozen backbone's features, in place of the article's conv1 and conv2."""

from capsnet_support.model import backbone
from capsnet_support.model.layers import variable
from capsnet_support.tf1 import tf

OFFSET = 1.0  # u and −u are equally long, so on centred features opposite classes would look alike
SCALE = 0.2  # keeps the primary capsules off squash's flat end
DROPOUT = 0.5
STATISTICS = ("feature_statistics/mean", "feature_statistics/stddev")


def feature_maps(X: tf.Tensor) -> tf.Tensor:
    """Images to [B, 768], which make 96 capsules of 8. Training feeds `features`."""
    features = tf.identity(backbone.image_features(X), name="features")
    count = features.shape[1]
    mean = variable(STATISTICS[0], [count], tf.zeros_initializer(), trainable=False)
    stddev = variable(STATISTICS[1], [count], tf.ones_initializer(), trainable=False)
    # Dropout is fed, so that the step's number decides it and a resumed run is exact.
    dropout = tf.placeholder_with_default(tf.ones([1, count]), [None, count], name="dropout")
    return SCALE * (dropout * (features - mean) / stddev + OFFSET)
