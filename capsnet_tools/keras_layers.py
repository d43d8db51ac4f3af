"""The article's capsule layers for Keras 3, on its TensorFlow, JAX or PyTorch backend.

This file needs only Keras, so it can be copied into another project. capsnet.py is the reference.
Axes: B images, N primary capsules, K classes, D dimensions of a class capsule.
"""

import importlib
import math
from typing import Any

import keras
from keras import ops

Tensor = Any  # of whichever backend is in use
Shape = tuple[int | None, ...]
EPSILON = 1e-7  # keeps the gradient of a length finite at zero


@keras.saving.register_keras_serializable("capsnet")
def squash(s: Tensor) -> Tensor:
    """Keep the direction of each vector on the last axis, and bring its length into 0 to 1."""
    dtype = keras.backend.standardize_dtype(s.dtype)
    if dtype in ("float16", "bfloat16"):  # in which a squared length soon rounds to 0 or infinity
        return ops.cast(squash(ops.cast(s, "float32")), dtype)
    squared_norm = ops.sum(ops.square(s), axis=-1, keepdims=True)
    # v = ‖s‖² / (1 + ‖s‖²) · s / ‖s‖
    return squared_norm / (1 + squared_norm) * s / ops.sqrt(squared_norm + EPSILON)


@keras.saving.register_keras_serializable("capsnet")
class PrimaryCapsules(keras.layers.Layer):
    """A convolution whose values at each place are read as `maps` vectors of `dims`, and squashed.

    (B, height, width, channels) to (B, N, dims). The defaults are the article's conv2, except for
    `bias`, the biases' first value. It follows from the sizes, unless you give the article's 0.
    """

    def __init__(
        self,
        maps: int = 32,
        dims: int = 8,
        kernel_size: int | tuple[int, int] = 9,
        strides: int | tuple[int, int] = 2,
        padding: str = "valid",
        activation: Any = "relu",
        bias: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        self.maps, self.dims, self.bias = maps, dims, bias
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
        if len(input_shape) != 4:
            raise ValueError(
                f"PrimaryCapsules takes maps of (batch, height, width, channels), not {input_shape}"
                ". To make a capsule of each step of a sequence, use Activation(squash) instead"
            )
        _, capsules, _ = self.compute_output_shape(input_shape)
        # Without biases the capsules start so short that a few more squashes leave nothing. But
        # Adam's first steps saturate the next layer if they are both long and many.
        bias_length = 0.5 * min(1, 1152 / (capsules or 1)) ** (1 / 3)
        bias = bias_length / math.sqrt(self.dims) if self.bias is None else self.bias
        self.conv.bias_initializer = keras.initializers.Constant(bias)
        self.conv.build(input_shape)

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        images, rows, columns, _ = self.conv.compute_output_shape(input_shape)
        return images, rows * columns * self.maps if rows and columns else None, self.dims

    def call(self, inputs: Tensor) -> Tensor:
        conv2 = self.conv(inputs)  # B,6,6,256
        _, rows, columns, _ = ops.shape(conv2)
        return squash(ops.reshape(conv2, (-1, rows * columns * self.maps, self.dims)))  # B,1152,8

    def get_config(self) -> dict[str, Any]:
        conv = self.conv.get_config()
        own = {key: conv[key] for key in ("kernel_size", "strides", "padding", "activation")}
        own |= {key: getattr(self, key) for key in ("maps", "dims", "bias")}
        return {**super().get_config(), **own}


@keras.saving.register_keras_serializable("capsnet")
class ClassCapsules(keras.layers.Layer):
    """Predictions through a matrix for each pair of capsules, and routing by agreement.

    (B, N, any) to (B, capsules, dims). `stddev` is that of the matrices at the start. It follows
    from the sizes, unless you give one, such as the article's 0.01.
    """

    def __init__(
        self,
        capsules: int = 10,
        dims: int = 16,
        rounds: int = 2,
        stddev: float | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**options)
        if rounds < 1:
            raise ValueError(f"rounds must be 1 or more, not {rounds}")
        self.capsules, self.dims, self.rounds, self.stddev = capsules, dims, rounds, stddev

    def build(self, input_shape: Shape) -> None:
        if len(input_shape) != 3:
            raise ValueError(
                f"ClassCapsules takes (batch, capsules, dims), not {input_shape}. Make capsules "
                "with PrimaryCapsules, or with Reshape((-1, dims)) and Activation(squash)"
            )
        _, inputs, input_dims = input_shape
        if inputs is None or input_dims is None:
            raise ValueError(
                f"ClassCapsules has a matrix for each input capsule, and {input_shape} leaves them "
                "open. Give keras.Input fixed sizes, and resize the images or pad the sequences"
            )
        # K / √(N·D) would make the sums as long as the inputs. The 1.5 makes up for the squash.
        from_sizes = 1.5 * self.capsules / math.sqrt(inputs * self.dims)
        stddev = from_sizes if self.stddev is None else self.stddev
        self.W = self.add_weight(
            shape=(inputs, self.capsules, self.dims, input_dims),  # 1152,10,16,8
            initializer=keras.initializers.RandomNormal(stddev=stddev),
            name="W",
        )
        self.input_spec = keras.InputSpec(shape=(None, inputs, input_dims))

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return input_shape[0], self.capsules, self.dims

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

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.dtype_policy = self.variable_dtype  # float32 under mixed precision too

    def compute_output_shape(self, input_shape: Shape) -> Shape:
        return tuple(input_shape[:-1])

    def call(self, inputs: Tensor) -> Tensor:
        return ops.sqrt(ops.sum(ops.square(inputs), axis=-1) + EPSILON)


def require(condition: Tensor, message: str) -> None:
    """Stop a training step, which each backend runs in its own way."""

    def raise_unless(holds: Any) -> None:
        if not holds:
            raise ValueError(message)

    if keras.backend.backend() == "tensorflow":
        importlib.import_module("tensorflow").debugging.Assert(condition, [message])
    elif keras.backend.backend() == "jax":
        importlib.import_module("jax").debug.callback(raise_unless, condition)
    else:
        raise_unless(condition)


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

    def targets(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        """Tj is 1 for a class that is present, and 0 for the others. It has y_pred's shape."""
        classes = y_pred.shape[-1]
        if self.sparse and classes == 1:
            raise ValueError("one capsule needs sparse=False, and a label of 1 where it is present")
        labels = y_true if ops.ndim(y_true) == ops.ndim(y_pred) else ops.expand_dims(y_true, -1)
        width = 1 if self.sparse else classes
        if ops.ndim(labels) != ops.ndim(y_pred) or labels.shape[-1] != width:
            wanted = "a class number" if self.sparse else f"{classes} ones and zeros"
            raise ValueError(
                f"labels of shape {tuple(y_true.shape)} do not fit sparse={self.sparse}, which "
                f"takes {wanted} for each image"
            )
        if self.sparse:
            return ops.cast(labels == ops.arange(classes, dtype=self.dtype), self.dtype)
        return labels

    def call(self, y_true: Tensor, y_pred: Tensor) -> Tensor:
        T = self.targets(y_true, y_pred)  # B,K
        in_range = ops.all(ops.sum(T, axis=-1) == 1 if self.sparse else (T >= 0) & (T <= 1))
        largest = y_pred.shape[-1] - 1 if self.sparse else 1
        require(in_range, f"a label is out of range, since MarginLoss takes 0 to {largest}")
        present_error = ops.square(ops.relu(self.m_plus - y_pred))
        absent_error = ops.square(ops.relu(y_pred - self.m_minus))
        # Σj Tj max(0, m⁺ − ‖vj‖)² + λ (1 − Tj) max(0, ‖vj‖ − m⁻)²
        L = ops.sum(T * present_error + self.lambda_ * (1 - T) * absent_error, axis=-1)
        return ops.where(in_range, L, math.nan)  # XLA leaves out TensorFlow's assertions

    def get_config(self) -> dict[str, Any]:
        own = {key: getattr(self, key) for key in ("m_plus", "m_minus", "lambda_", "sparse")}
        return {**super().get_config(), **own}
