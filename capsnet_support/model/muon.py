"""Muon (Jordan and others, 2024), the optimiser of the deep stem's kernels.

A kernel's gradient is dominated by a few directions. Muon steps equally far in all of them.
"""

from capsnet_support.model.deep_stem import MUON_KERNELS, statistics_updates
from capsnet_support.model.layers import variable
from capsnet_support.settings import Settings
from capsnet_support.tf1 import tf

MOMENTUM = 0.9
ROUNDS = 5
QUINTIC = (3.4445, -4.7750, 2.0315)  # the published factors of s, s³ and s⁵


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


def adam_and_muon(
    adam: tf.train.AdamOptimizer, loss: tf.Tensor, rate: tf.Tensor | float, settings: Settings
) -> tf.Operation:
    """One step of Muon for the stem's kernels after the first, and of Adam for all else."""
    gradients = adam.compute_gradients(loss, gate_gradients=adam.GATE_GRAPH)
    kernels = tf.get_collection(MUON_KERNELS) if settings.muon_factor else []
    by_muon = {kernel.op.name for kernel in kernels}
    by_adam = [pair for pair in gradients if pair[1].op.name not in by_muon]
    with tf.control_dependencies([loss]):  # or a loss could read a variable after its update
        steps = [adam.apply_gradients(by_adam)]
        for gradient, kernel in gradients:
            if kernel.op.name in by_muon:
                muon_rate = settings.muon_factor * rate
                steps.append(muon_step(kernel, gradient, muon_rate, settings.weight_decay))
    return tf.group(steps, statistics_updates(loss), name="training_op")
