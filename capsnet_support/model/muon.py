"""Muon (Jordan and others, 2024), the optimiser of the deep stem's kernels.

A kernel's gradient is dominated by a few directions. Muon steps equally far in all of them.
"""

from capsnet_support.model.deep_stem import MUON_KERNELS
from capsnet_support.model.layers import variable
from capsnet_support.settings import Settings
from capsnet_support.tf1 import tf

MOMENTUM = 0.9
ROUNDS = 5
QUINTIC = (3.4445, -4.7750, 2.0315)  # the published factors of s, s³ and s⁵
Gradients = list[tuple[tf.Tensor, tf.Variable]]


def orthogonalise(matrix: tf.Tensor) -> tf.Tensor:
    """Bring every singular value s near to 1, by Newton-Schulz rounds of a polynomial in s."""
    linear, cubic, quintic = QUINTIC
    identity = tf.eye(matrix.shape[1])
    matrix = matrix / (tf.norm(matrix) + 1e-12)  # now every s is 1 or less
    for _ in range(ROUNDS):
        squares = tf.matmul(matrix, matrix, transpose_a=True)
        fourth_powers = tf.matmul(squares, squares)
        matrix = tf.matmul(matrix, linear * identity + cubic * squares + quintic * fourth_powers)
    return matrix


def muon_step(
    kernel: tf.Variable, gradient: tf.Tensor, rate: tf.Tensor, weight_decay: float
) -> tf.Tensor:
    with tf.control_dependencies(None):
        slot = variable(f"{kernel.op.name}/Muon", kernel.shape, tf.zeros_initializer(), False)
    momentum = tf.assign(slot, MOMENTUM * slot + gradient)
    ahead = gradient + MOMENTUM * momentum  # Nesterov's
    direction = orthogonalise(tf.reshape(ahead, [-1, kernel.shape[-1]]))  # a column for each map
    step = tf.reshape(direction, kernel.shape) + weight_decay * kernel
    return tf.assign_sub(kernel, rate * step)


def step_kernels(
    gradients: Gradients, rate: tf.Tensor | float, settings: Settings
) -> tuple[Gradients, list[tf.Operation]]:
    """Return the gradients that are left to Adam, and the updates of the deep stem's kernels."""
    kernels = {each.op for each in tf.get_collection(MUON_KERNELS) if settings.muon_factor}
    steps = [
        muon_step(kernel, gradient, settings.muon_factor * rate, settings.weight_decay)
        for gradient, kernel in gradients
        if kernel.op in kernels
    ]
    return [pair for pair in gradients if pair[1].op not in kernels], steps
