"""Run the script's `optimise`, whichever optimiser it names, beside the deep stem's own updates."""

from typing import Any

from capsnet_support.model.deep_stem import statistics_updates
from capsnet_support.model.editing import Copy, Overlay
from capsnet_support.model.muon import Gradients, step_kernels
from capsnet_support.model.tiles import with_gradient
from capsnet_support.settings import Settings
from capsnet_support.tf1 import tf

OPTIMISERS = [name for name in dir(tf.train) if name.endswith("Optimizer")]


def training_op(
    script: Copy,
    loss: tf.Tensor,
    rate: tf.Tensor | float,
    settings: Settings,
    gradients: Gradients | None,
) -> tf.Operation:
    """Several devices bring their own summed `gradients`."""

    def apply_gradients(
        optimiser: Any, grads_and_vars: Gradients, global_step: Any = None, name: str | None = None
    ) -> tf.Operation:
        pairs = [(gradient, weight) for gradient, weight in grads_and_vars if gradient is not None]
        # No variable changes until the loss and all the gradients exist.
        with tf.control_dependencies([tf.group(loss, [gradient for gradient, _ in pairs])]):
            rest, muon_steps = step_kernels(pairs, rate, settings)
            step = super(type(optimiser), optimiser).apply_gradients(rest, global_step)
            return tf.group(step, muon_steps)

    extended = {
        name: type(name, (getattr(tf.train, name),), {"apply_gradients": apply_gradients})
        for name in OPTIMISERS
    }
    script.tf, script.learning_rate = Overlay(script.tf, train=Overlay(tf.train, **extended)), rate
    minimised = loss
    if gradients:
        given, weights = zip(*gradients, strict=True)
        minimised = with_gradient(loss, weights, lambda factor: [factor * each for each in given])
    return tf.group(script.optimise(minimised), statistics_updates(loss), name="training_op")
