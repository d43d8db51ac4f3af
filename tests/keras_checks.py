"""Hold the Keras layers to what the script computed, on whichever backend is in use.

python keras_checks.py FOLDER      test_keras_layers.py writes FOLDER. This needs no TensorFlow.
"""

import sys
import unittest
from pathlib import Path

import keras
import numpy as np
from keras.ops import convert_to_numpy as as_array

from capsnet_tools.keras_layers import ClassCapsules, Lengths, MarginLoss, PrimaryCapsules, squash

NAMES = "conv1/kernel", "conv1/bias", "conv2/kernel", "conv2/bias", "W"


def assert_close(found, expected, name):
    """To 1e-5 of the tensor's largest value."""
    atol = 1e-5 * abs(expected).max()
    np.testing.assert_allclose(as_array(found), expected, rtol=0, atol=atol, err_msg=name)


def new_model(script):
    model = keras.Sequential(
        [
            keras.Input(script["X"].shape[1:]),
            keras.layers.Conv2D(32, 9, activation="relu"),
            PrimaryCapsules(maps=4),
            ClassCapsules(5, 6, rounds=int(script["rounds"])),
            Lengths(),
        ]
    )
    model.set_weights([script[name] for name in NAMES])
    return model


def check_outputs_and_gradients(script):
    model, values = new_model(script), script["X"]
    names = "conv1", "caps1_output", "caps2_output", "y_proba"
    for layer, name in zip(model.layers, names, strict=True):
        values = layer(values)
        assert_close(values, script[name], name)
    assert_close(MarginLoss()(script["y"], values), script["margin_loss"], "margin_loss")
    one_hot = np.eye(5, dtype="float32")[script["y"]]
    assert_close(MarginLoss(sparse=False)(one_hot, values), script["margin_loss"], "one-hot")

    # A step of plain descent is the gradient times the rate. This rate drowns the rounding.
    rate = 2.0**20
    model.compile(keras.optimizers.SGD(rate), MarginLoss())
    model.train_on_batch(script["X"], script["y"])
    for name, after in zip(NAMES, model.get_weights(), strict=True):
        assert_close((script[name] - after) / rate, script[f"gradient of {name}"], name)


def check_saving(script, folder):
    model = new_model(script)
    model.compile("adam", MarginLoss(m_plus=0.7, lambda_=0.25))
    model.train_on_batch(script["X"], script["y"])
    model.save(folder / "saved.keras")
    loaded = keras.saving.load_model(folder / "saved.keras")
    for _ in range(2):  # the second needs the optimiser's state too
        for each in (model, loaded):
            each.train_on_batch(script["X"], script["y"])
        assert_close(loaded(script["X"]), as_array(model(script["X"])), "loaded")
    assert (loaded.loss.m_plus, loaded.loss.lambda_) == (0.7, 0.25)


def check_saving_a_sequences_squash(folder):
    model = keras.Sequential([keras.Input((4, 2)), keras.layers.Activation(squash), Lengths()])
    model.save(folder / "sequence.keras")
    lengths = keras.saving.load_model(folder / "sequence.keras")(np.full((1, 4, 2), 2**-0.5))
    assert_close(lengths, np.full((1, 4), 0.5), "a unit vector's squash")


def check_labels():
    """By hand: lengths of 0.7 and 0.3 cost 0.2² where present, and half of 0.2² where absent."""
    lengths = np.array([[0.7], [0.3]], "float32")
    for labels in ([1, 0], [[1], [0]]):
        assert_close(MarginLoss(sparse=False)(np.array(labels), lengths), np.float32(0.03), "one")
    refused = unittest.TestCase().assertRaisesRegex
    with refused(ValueError, "one capsule needs sparse=False"):
        MarginLoss()(np.array([1, 0]), lengths)
    for sparse, label in ((True, 3), (True, -1), (True, 0.5), (False, [0, 2, 0])):
        model = keras.Sequential([keras.Input((4, 2)), ClassCapsules(3), Lengths()])
        model.compile("sgd", MarginLoss(sparse=sparse))
        with refused(Exception, "a label is out of range"):
            model.train_on_batch(np.ones((1, 4, 2)), np.array([label]))


def check_16_bits():
    """Squared, these lengths are 0 and infinite in 16 bits."""
    for length in (0.005, 500):
        s = keras.ops.convert_to_tensor([[0.6 * length, 0.8 * length]], "float16")
        found = as_array(Lengths(dtype="mixed_float16")(squash(s)))
        expected = np.hypot(length**2 / (1 + length**2), 1e-7**0.5)
        assert found.dtype == "float32"
        np.testing.assert_allclose(found, expected, rtol=1e-3)
        np.testing.assert_allclose(
            as_array(squash(s))[0, 1], 0.8 * length**2 / (1 + length**2), rtol=0.01
        )


def check_frames(script):
    model, frames = new_model(script), np.stack([script["X"], script["X"][::-1]], axis=1)
    each_frame = keras.Sequential(
        [keras.Input(frames.shape[1:]), *map(keras.layers.TimeDistributed, model.layers)]
    )
    assert each_frame.output_shape == (None, 2, 5)
    assert_close(each_frame(frames)[:, 1], script["y_proba"][::-1], "TimeDistributed")
    labels = np.stack([script["y"], script["y"][::-1]], axis=1)
    assert_close(MarginLoss()(labels, each_frame(frames)), script["margin_loss"], "frames' loss")


def check_in_a_torch_module(script):
    import torch

    class Network(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.capsules, self.lengths = ClassCapsules(5, 6, int(script["rounds"])), Lengths()
            self.capsules.build(script["caps1_output"].shape)

        def forward(self, primary):
            return self.lengths(self.capsules(primary))

    network = Network()
    network.capsules.set_weights([script["W"]])
    lengths = network(torch.from_numpy(script["caps1_output"]))
    MarginLoss()(torch.from_numpy(script["y"]), lengths).backward()
    (W,) = network.parameters()
    assert_close(W.grad, script["gradient of W"], "in a torch.nn.Module")


def check(folder):
    for path in ("1 round.npz", "3 rounds.npz"):
        script = dict(np.load(folder / path))
        check_outputs_and_gradients(script)
    check_saving(script, folder)
    check_saving_a_sequences_squash(folder)
    check_labels()
    check_16_bits()
    check_frames(script)
    if keras.backend.backend() == "torch":
        check_in_a_torch_module(script)
    exported, expected = keras.saving.load_model(folder / "run.keras"), np.load(folder / "run.npz")
    for count in (1, 7):
        found = exported(expected["images"][:count])
        assert found.keys() == {"class", "lengths", "capsules"}
        for name, value in found.items():
            assert_close(value, expected[name][:count], name)


if __name__ == "__main__":
    check(Path(sys.argv[1]))
    assert "tensorflow" not in sys.modules
    print(f"The layers agree with the script on {keras.backend.backend()}")
