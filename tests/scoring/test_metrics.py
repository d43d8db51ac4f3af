"""The scores, against scipy and against cases worked out by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from capsnet_support.scoring.metrics import (
    accuracy_interval,
    choose_sure_lead,
    classification_metrics,
    leads,
    roc_auc,
)
from capsnet_support.scoring.results import results_as_text

LABELS = np.repeat(range(4), [60, 60, 6, 3])


def test_always_naming_the_largest_class_is_shown_up():
    lengths, names = np.tile([0.9, 0, 0, 0, 0], (129, 1)), ["ship", "b", "c", "d\x1b[2J", "e"]
    found = classification_metrics(lengths, LABELS, names)
    assert (found["balanced_accuracy"], found["majority_share"]) == (0.25, 60 / 129)
    assert found["recall"] == dict(zip(names, [1, 0, 0, 0, None], strict=True))
    assert found["precision"] == dict(zip(names, [60 / 129, *[None] * 4], strict=True))
    assert found["f1"]["ship"] == pytest.approx(stats.hmean([1, 60 / 129]))
    text = results_as_text(found | {"split": "test", "loss": 1, "seen": 0, "unseen": None})
    assert "Balanced accuracy: 25.00%" in text and "\x1b" not in text and "seen" not in text


@given(st.integers(1, 500), st.floats(0, 1))
def test_the_interval_is_wilsons(count, fraction):
    right = round(fraction * count)
    expected = stats.binomtest(right, count).proportion_ci(method="wilson")
    assert accuracy_interval(right, count) == pytest.approx(list(expected), abs=1e-9)


@given(*[st.lists(st.integers(0, 9), min_size=1, max_size=30)] * 2)
def test_the_area_under_the_roc_curve_is_mann_and_whitneys_u(members, others):
    is_member = np.arange(len(members + others)) < len(members)
    wins = stats.mannwhitneyu(members, others, method="asymptotic").statistic
    expected = wins / len(members) / len(others)
    assert roc_auc(np.array(members + others), is_member) == pytest.approx(expected)


@pytest.mark.parametrize(("errors", "marked"), [(0, 0.003), (30, 0.09), (130, 0.3), (500, 0.75)])
def test_a_run_marks_more_answers_the_more_it_gets_wrong(errors, marked):
    lengths = np.c_[np.linspace(0.1, 0.9, 1000), np.full(1000, 0.1)]
    threshold = choose_sure_lead(lengths, np.arange(1000) < errors)
    assert (leads(lengths) < threshold).mean() == pytest.approx(marked, abs=0.005)
