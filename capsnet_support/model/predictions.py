"""The two sums that a routing takes over the predictions uji = Wij ui, without building them.

Axes: B images, N primary capsules, K classes, D dimensions of a class capsule. The classes come
first in the couplings, because one class at a time stays in the CPU's cache.
"""

from capsnet_support.model.winograd import FROM_WEIGHTS
from capsnet_support.tf1 import tf


class Predictions:
    def __init__(self, caps1_output: tf.Tensor, W: tf.Variable) -> None:
        _, capsules, self.classes, self.dims, caps1_dims = W.shape
        self.u = tf.transpose(caps1_output, [0, 2, 1])  # B,8,N
        self.inputs = caps1_dims * capsules
        by_capsule = tf.reshape(W, [capsules, -1])  # N,K·D·8
        self.all_W = tf.reshape(tf.transpose(by_capsule), [-1, self.inputs])  # K·D,8·N
        tf.add_to_collection(FROM_WEIGHTS, self.all_W)
        self.class_Ws = tf.split(self.all_W, self.classes)  # each D,8·N

    def total(self) -> tf.Tensor:
        """Σi uji, which is one matmul for all the classes: B,K,D."""
        sums = tf.matmul(tf.reshape(self.u, [-1, self.inputs]), self.all_W, transpose_b=True)
        return tf.reshape(sums, [-1, self.classes, self.dims])

    def weighted_sum(self, couplings: tf.Tensor) -> tf.Tensor:
        """Σi cij uji = Σi Wij (cij ui): K,B,N to B,K,D."""
        sums = []
        for coupling, class_W in zip(tf.unstack(couplings), self.class_Ws, strict=True):
            weighted = tf.reshape(tf.expand_dims(coupling, 1) * self.u, [-1, self.inputs])  # B,8·N
            sums.append(tf.matmul(weighted, class_W, transpose_b=True))  # B,D
        return tf.stack(sums, axis=1)

    def agreement(self, capsules: tf.Tensor) -> tf.Tensor:
        """uji · vj = ui · (Wijᵀ vj): B,K,D to K,B,N."""
        agreements = []
        for v, class_W in zip(tf.unstack(capsules, axis=1), self.class_Ws, strict=True):
            pulled_back = tf.reshape(tf.matmul(v, class_W), [-1, *self.u.shape[1:]])  # B,8,N
            agreements.append(tf.reduce_sum(pulled_back * self.u, axis=1))  # B,N
        return tf.stack(agreements)


def softmax_over_classes(raw_weights: tf.Tensor) -> tf.Tensor:
    """On K,B,N. It is written out because `tf.nn.softmax` would transpose."""
    powers = tf.exp(raw_weights - tf.stop_gradient(tf.reduce_max(raw_weights, axis=0)))
    return powers / tf.reduce_sum(powers, axis=0)
