import numpy as np
import pytest
import reference
from helpers import ARTICLE_RECORD, article_images, article_weights, start_session

import capsnet
from capsnet import tf
from capsnet_support.model.layers import plain_ops

pytestmark = pytest.mark.usefixtures("full_size")
both_graphs = pytest.mark.parametrize("fast", [False, True], ids=["article", "fast"])

# The article's tensors, in its order.
SHAPES = """
    X B,28,28,1  conv1 B,20,20,256  conv2 B,6,6,256  caps1_raw B,1152,8  caps1_output B,1152,8
    W_init 1,1152,10,16,8  W 1,1152,10,16,8  W_tiled B,1152,10,16,8
    caps1_output_expanded B,1152,8,1  caps1_output_tile B,1152,1,8,1
    caps1_output_tiled B,1152,10,8,1  caps2_predicted B,1152,10,16,1  raw_weights B,1152,10,1,1
    routing_weights B,1152,10,1,1  weighted_predictions B,1152,10,16,1  weighted_sum B,1,10,16,1
    caps2_output_round_1 B,1,10,16,1  caps2_output_round_1_tiled B,1152,10,16,1
    agreement B,1152,10,1,1  raw_weights_round_2 B,1152,10,1,1
    routing_weights_round_2 B,1152,10,1,1  weighted_predictions_round_2 B,1152,10,16,1
    weighted_sum_round_2 B,1,10,16,1  caps2_output_round_2 B,1,10,16,1  y_proba B,1,10,1
    y_proba_argmax B,1,1  y_pred B  y B  T B,10  caps2_output_norm B,1,10,1,1
    present_error_raw B,1,10,1,1  absent_error_raw B,1,10,1,1  present_error B,10  absent_error B,10
    L B,10  margin_loss -  mask_with_labels -  reconstruction_targets B  reconstruction_mask B,10
    reconstruction_mask_reshaped B,1,10,1,1  caps2_output_masked B,1,10,16,1  decoder_input B,160
    hidden1 B,512  hidden2 B,1024  decoder_output B,784  X_flat B,784  squared_difference B,784
    reconstruction_loss -  loss -  correct B  accuracy -
"""


def test_every_tensor_has_the_articles_name_shape_and_place():
    words = SHAPES.split()
    expected = dict(zip(words[::2], words[1::2], strict=True))
    with tf.Graph().as_default() as graph:
        tensors = capsnet.build_graph()
    assert list(tensors)[: len(expected) + 1] == [*expected, "training_op"]
    for name, shape in expected.items():
        tensor = graph.get_tensor_by_name(f"{name}:0")
        assert (",".join(str(size or "B") for size in tensor.shape) or "-") == shape, name
    places = [graph.get_operations().index(tensors[name].op) for name in expected]
    assert places == sorted(places)
    assert {tensors[name].op.type for name in expected if name.endswith("_tiled")} == {"Tile"}
    assert graph.get_operation_by_name("training_op") is tensors["training_op"]


@both_graphs
def test_variables_are_those_of_the_articles_checkpoint(fast):
    with tf.Graph().as_default():
        capsnet.build_graph(fast=fast)
        found = {each.op.name: each.shape.as_list() for each in tf.global_variables()}
    assert found == ARTICLE_RECORD["checkpoint_variables"]


@both_graphs
def test_replay_of_the_listing_on_tensorflow_1(digits, fast):
    record = ARTICLE_RECORD
    with tf.Graph().as_default():
        t = capsnet.build_graph(fast=fast)
        variables = {each.op.name: each for each in tf.trainable_variables()}
        gradients = dict(
            zip(variables, tf.gradients(t["loss"], [*variables.values()]), strict=True)
        )
        session = start_session(article_weights())
    feed = {t["X"]: article_images(digits), t["y"]: record["labels"]}
    training = feed | {t["mask_with_labels"]: True}

    assert session.run(t["y_pred"], feed).tolist() == record["y_pred"]
    lengths, capsules = session.run([t["y_proba"], t["caps2_output_round_2"]], feed)
    np.testing.assert_allclose(lengths.squeeze(), record["y_proba"], rtol=0, atol=1e-5)
    np.testing.assert_allclose(
        capsules[0].squeeze(), record["caps2_output_first_image"], rtol=1e-4, atol=2e-6
    )
    for key, inputs in (("masked_by_prediction", feed), ("masked_by_label", training)):
        losses = session.run({name: t[name] for name in record[key]}, inputs)
        assert losses == pytest.approx(record[key], rel=1e-4)
    assert session.run(t["reconstruction_targets"], feed).tolist() == record["y_pred"]
    assert session.run(t["reconstruction_targets"], training).tolist() == record["labels"]
    norms = {
        k: np.linalg.norm(v.astype(float)) for k, v in session.run(gradients, training).items()
    }
    assert norms == pytest.approx(record["gradient_norms"], rel=1e-4, abs=0)
    losses = [session.run([t["training_op"], t["loss"]], training)[1] for _ in range(4)]
    assert losses == pytest.approx(record["loss_at_adam_steps"], rel=1e-4)


@both_graphs
@pytest.mark.parametrize("preset", ["article", "paper", "tuned"])
def test_forward_pass_matches_the_numpy_reference(digits, preset, fast):
    settings, weights = capsnet.PRESETS[preset], article_weights()
    images, labels = article_images(digits)[:3], [4, 1, 9]
    expected = reference.forward(weights, images, labels, settings)
    with tf.Graph().as_default():
        t = capsnet.build_graph(settings, fast=fast, optimiser=False)
        feed = {t["X"]: images, t["y"]: labels, t["mask_with_labels"]: True}
        found = start_session(weights).run({name: t[name] for name in expected}, feed)
    for name, value in expected.items():
        np.testing.assert_allclose(found[name].squeeze(), value, rtol=1e-4, atol=3e-5, err_msg=name)


def test_squash_and_margin_loss_on_values_worked_out_by_hand():
    capsules = np.zeros((1, 1, 3, 16, 1), "float32")
    capsules[0, 0, :, 0, 0] = [0.5, 0.3, 0.05]
    with tf.Graph().as_default(), tf.Session() as session:
        squashed = session.run(capsnet.squash(tf.constant([[3.0, 4.0], [0, 0]]), axis=-1))
        loss = session.run(capsnet.margin_loss(tf.constant(capsules), tf.constant([0])))
    np.testing.assert_allclose(squashed, [[15 / 26, 20 / 26], [0, 0]], rtol=1e-6)
    assert loss == pytest.approx(0.4**2 + 0.5 * 0.2**2, rel=1e-5)


@both_graphs
def test_gradients_are_finite_on_a_black_image(fast):
    with tf.Graph().as_default(), tf.Session() as session:
        t = capsnet.build_graph(fast=fast, optimiser=False)
        gradients = tf.gradients(t["loss"], tf.trainable_variables())
        session.run(tf.global_variables_initializer())
        feed = {t["X"]: np.zeros((1, 28, 28, 1)), t["y"]: [3]}
        loss, values = session.run([t["loss"], gradients], feed)
    assert loss == pytest.approx((0.9 - 1e-7**0.5) ** 2, rel=1e-5)
    assert all(np.isfinite(value).all() for value in values)


@pytest.mark.parametrize(("stem", "count"), [("article", 2), ("deep", 6)])
def test_no_convolution_gets_a_batch_of_one(stem, count):
    with tf.Graph().as_default() as graph, tf.Session() as session, plain_ops():
        t = capsnet.build_graph(capsnet.Settings(stem=stem), optimiser=False)
        session.run(tf.global_variables_initializer())
        inputs = [op.inputs[0] for op in graph.get_operations() if op.type == "Conv2D"]
        values = session.run([*inputs, t["y_pred"]], {t["X"]: np.ones((1, 28, 28, 1))})
    assert [len(value) for value in values] == [2] * count + [1]


def test_weights_start_as_the_articles_do():
    with tf.Graph().as_default(), tf.Session() as session:
        capsnet.build_graph(optimiser=False)
        session.run(tf.global_variables_initializer())
        weights = session.run({each.op.name: each for each in tf.trainable_variables()})
    assert weights.pop("W").std() == pytest.approx(0.01, rel=0.01)
    for name, value in weights.items():
        fans = np.prod(value.shape[:-2]) * sum(value.shape[-2:])
        bound = np.sqrt(6 / fans) if name.endswith("kernel") else 0
        assert (value.max(), value.std()) == pytest.approx((bound, bound / 3**0.5), rel=0.02), name
