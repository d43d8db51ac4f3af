"""Time a training step of the Keras layers and of --fast, in turns, without the decoder.

python -m tests.measures.keras      KERAS_BACKEND chooses the backend
"""

import statistics
import timeit

import keras

import capsnet
from capsnet import tf
from capsnet_tools.keras_layers import ClassCapsules, Lengths, MarginLoss, PrimaryCapsules

TURNS = 15

batch = capsnet.load_data("mnist-5k").train[: capsnet.batch_size]
conv1 = keras.layers.Conv2D(256, 9, activation="relu")
model = keras.Sequential([conv1, PrimaryCapsules(), ClassCapsules(), Lengths()])
model.compile("adam", MarginLoss())
with tf.Graph().as_default():
    tensors = capsnet.build_graph(fast=True, optimiser=False)
    training_op, session = capsnet.training_step(tensors["margin_loss"], 0.001), tf.Session()
    session.run(tf.global_variables_initializer())

feed = {tensors["X"]: batch.images, tensors["y"]: batch.labels}
steps = {
    "--fast": lambda: session.run(training_op, feed),
    f"Keras on {keras.backend.backend()}": lambda: model.train_on_batch(*feed.values()),
}
times = {name: [] for name in steps}
for _ in range(TURNS + 2):
    for name, step in steps.items():
        times[name].append(timeit.timeit(step, number=1))
fast = statistics.median(times["--fast"][2:])  # the first steps also prepare the graph
for name, each in times.items():
    median = statistics.median(each[2:])
    print(f"{name}: {1000 * median:.0f} ms a step of 50 images, {median / fast:.1f} times --fast's")
