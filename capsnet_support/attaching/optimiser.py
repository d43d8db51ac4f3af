"""Run the script's `optimise`, whichever optimiser it names, beside the deep stem's own updates."""

from typing import Any

from capsnet_support.attaching.edits import Copy, Overlay
from capsnet_support.model.deep_stem import statistics_updates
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

    def extended(kind: Any) -> Any:
        class Extended(kind):  # type: ignore[misc]
            def compute_gradients(self, *arguments: Any, **options: Any) -> Any:
                ungated = options | {"gate_gradients": kind.GATE_NONE}  # one gate, below, serves
                return super().compute_gradients(*arguments, **ungated)

            def apply_gradients(
                self, grads_and_vars: Gradients, global_step: Any = None, name: str | None = None
            ) -> tf.Operation:
                pairs = [pair for pair in grads_and_vars if pair[0] is not None]
                # No variable changes until the loss and all the gradients exist.
                with tf.control_dependencies([tf.group(loss, [each for each, _ in pairs])]):
                    rest, muon_steps = step_kernels(pairs, rate, settings)
                    return tf.group(super().apply_gradients(rest, global_step), muon_steps)

        return Extended

    optimisers = Overlay(
        tf.train, **{name: extended(getattr(tf.train, name)) for name in OPTIMISERS}
    )
    script.tf, script.learning_rate = Overlay(script.tf, train=optimisers), rate
    minimised = loss
    if gradients:
        given, weights = zip(*gradients, strict=True)
        minimised = with_gradient(loss, weights, lambda factor: [factor * each for each in given])
    return tf.group(script.optimise(minimised), statistics_updates(loss), name="training_op")
