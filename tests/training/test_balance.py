"""A large class drowns a small one neither in the choice of a checkpoint nor in the last line."""

import numpy as np
import pytest
import reference
from helpers import saved_arrays, some_digits

import capsnet


@pytest.fixture(scope="module")
def unequal(digits):
    x, y = some_digits(digits, 40, 18, range(2))
    rows = np.r_[np.flatnonzero(y == 0), np.flatnonzero(y == 1)[:8]]
    x, y = x[rows], y[rows]
    return {
        "x_train": x,
        "y_train": y,
        "x_val": x[::-2],
        "y_val": y[::-2],
        "class_names": ["many", "few"],
    }


def test_each_class_has_equal_weight_in_the_validation_loss(unequal, tmp_path):
    options = {"epochs": 1, "batch_size": 7, "balance": True, "w_stddev": 3}
    run = capsnet.fit(unequal, "article", checkpoint=tmp_path, **options)
    weights, losses, recalls = saved_arrays(tmp_path, "best"), [], []
    for label in (0, 1):
        images = unequal["x_val"][unequal["y_val"] == label, :, :, None] / 255
        result = reference.forward(weights, images, [label] * len(images), run.settings)
        losses.append(result["loss"])
        recalls.append(np.mean(result["y_proba"].argmax(axis=1) == label))
    assert abs(losses[0] - losses[1]) > 0.01
    assert run.best_loss == pytest.approx(np.mean(losses), rel=1e-4)
    assert run.history[0]["val_balanced_accuracy"] == np.mean(recalls)


def test_one_answer_for_all_is_said_and_the_labels_are_not_blamed(unequal, tmp_path, capfd):
    capsnet.fit(unequal, "article", checkpoint=tmp_path, epochs=2, w_stddev=1)
    last_line = capfd.readouterr().out.splitlines()[-1].replace(str(tmp_path), "")
    assert "all answers are alike" in last_line
    assert "--balance" in last_line and "label" not in last_line
