"""The article's capsule layers for Keras 3, on its TensorFlow, JAX or PyTorch backend.

This file needs only Keras, so it can be copied into another project. capsnet.py is the reference.
Axes: B images, N primary capsules, K classes, D dimensions of a class capsule.
"""

from typing import Any

import keras
from keras import ops

Tensor = Any  # of whichever backend is in use
Shape = tuple[int | None, ...]
EPSILON = 1e-7  # keeps the gradient of a length finite at zero


def squash(s: Tensor) -> Tensor:
    """Keep the direction of each vector on the last axis, and bring its length into 0 to 1."""
    squared_norm = ops.sum(ops.square(s), axis=-1, keepdims=True)
    # v = ‖s‖² / (1 + ‖s‖²) · s / ‖s‖
    return squared_norm / (1 + squared_norm) * s / ops.sqrt(squared_norm + EPSILON)


@keras.saving.register_keras_serializable("capsnet")
class PrimaryCapsules(keras.layers.Layer):
    """A convolution whose values at each place are read as `maps` vectors of `dims`, and squashed.

    (B, height, width, channels) to (B, N, dims). The defaults are the article's conv2.
    """

    def __init__(
        self,
        maps: int = 32,
        dims: int = 8,
        kernel_size: int | tuple[int, int] = 9,
        strides: int | tuple[int, int] = 2,
        padding: str = "valid",
        activation: Any = "relu",
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.maps, self.dims = maps, dims
        self.conv = keras.layers.Conv2D(
            maps * dims,
            kernel_size,
            strides,
            padding,
            data_format="channels_last",
            activation=activation,
            dtype=self.dtype_policy,
        )

    def build(self, input_shape: Shape) -> None:
        self.conv.build(input_shape)

    def call(self, inputs: Tensor) -> Tensor:
        conv2 = self.conv(inputs)  # B,6,6,256
        _, rows, columns, _ = ops.shape(conv2)
        return squash(ops.reshape(conv2, (-1, rows * columns * self.maps, self.dims)))  # B,1152,8

    def get_config(self) -> dict[str, Any]:
        conv = self.conv.get_config()
        own = {key: conv[key] for key in ("kernel_size", "strides", "padding", "activation")}
        return {**super().get_config(), "maps": self.maps, "dims": self.dims, **own}


@keras.saving.register_keras_serializable("capsnet")
class ClassCapsules(keras.layers.Layer):
    """Predictions through a matrix for each pair of capsules, and routing by agreement.

    (B, N, any) to (B, capsules, dims). `stddev` is that of the matrices at the start.
    """

    def __init__(
        self,
        capsules: int = 10,
        dims: int = 16,
        rounds: int = 2,
        stddev: float = 0.01,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if rounds < 1:
            raise ValueError(f"rounds must be 1 or more, not {rounds}")
        self.capsules, self.dims, self.rounds, self.stddev = capsules, dims, rounds, stddev
        self.input_spec = keras.InputSpec(ndim=3)

    def build(self, input_shape: Shape) -> None:
        _, inputs, input_dims = input_shape
        self.W = self.add_weight(
            shape=(inputs, self.capsules, self.dims, input_dims),  # 1152,10,16,8
            initializer=keras.initializers.RandomNormal(stddev=self.stddev),
            name="W",
        )

    def call(self, inputs: Tensor) -> Tensor:
        # uji = Wij ui
        predictions = ops.einsum("nkdj,bnj->bknd", self.W, inputs)  # B,K,N,D
        # bij = 0
        raw_weights = ops.zeros_like(predictions[..., 0])  # B,K,N
        for number in range(1, self.rounds + 1):
            # cij = exp(bij) / Σk exp(bik)
            couplings = ops.softmax(raw_weights, axis=1)  # B,K,N
            # vj = squash(Σi cij uji)
            capsules = squash(ops.einsum("bkn,bknd->bkd", couplings, predictions))  # B,K,D
            if number < self.rounds:
                # bij ← bij + uji · vj
                raw_weights = raw_weights + ops.einsum("bknd,bkd->bkn", predictions, capsules)
        return capsules

    def get_config(self) -> dict[str, Any]:
        own = {key: getattr(self, key) for key in ("capsules", "dims", "rounds", "stddev")}
        return {**super().get_config(), **own}


@keras.saving.register_keras_serializable("capsnet")
class Lengths(keras.layers.Layer):
    """(B, K, D) to (B, K). The answer is the class whose capsule is longest."""

    def call(self, inputs: Tensor) -> Tensor:
        return ops.sqrt(ops.sum(ops.square(inputs), axis=-1) + EPSILON)


@keras.saving.register_keras_serializable("capsnet")
class MarginLoss(keras.losses.Loss):
    """Ask for a length over `m_plus` from the true class, and under `m_minus` from the others.

    The labels are class numbers, (B,). With `sparse=False` they are ones and zeros, (B, K), so that
    an image can have several.
    """

    def __init__(
        self,
        m_plus: float = 0.9,
        m_minus: float = 0.1,
        lambda_: float = 0.5,
        sparse: bool = True,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.m_plus, self.m_minus, self.lambda_, self.sparse = m_plus, m_minus, lambda_, sparse

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        classes, last_size = y_pred.shape[-1], y_true.shape[-1] if ops.ndim(y_true) > 1 else 1
        if last_size != (1 if self.sparse else classes):
            raise ValueError(
                f"labels of shape {tuple(y_true.shape)} do not fit sparse={self.sparse}, which "
                f"takes {'class numbers' if self.sparse else f'{classes} ones and zeros an image'}"
            )
        T = y_true  # B,K
        if self.sparse:
            labels = ops.cast(ops.reshape(y_true, (-1,)), "int32")
            T = ops.one_hot(labels, classes, dtype=self.dtype)
        present_error = ops.square(ops.relu(self.m_plus - y_pred))
        absent_error = ops.square(ops.relu(y_pred - self.m_minus))
        # Σj Tj max(0, m⁺ − ‖vj‖)² + λ (1 − Tj) max(0, ‖vj‖ − m⁻)²
        return ops.sum(T * present_error + self.lambda_ * (1 - T) * absent_error, axis=-1)

    def get_config(self) -> dict[str, Any]:
        own = {key: getattr(self, key) for key in ("m_plus", "m_minus", "lambda_", "sparse")}
        return {**super().get_config(), **own}
