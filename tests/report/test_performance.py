import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.stats import binomtest
from sklearn import metrics

from fenlei.report.templating import percent
from fenlei.selection.performance import Performance


def performance(seed, classes, rows=80, weighted=True):
    """Probabilities in tenths, so that many are tied and lie on a threshold."""
    random = np.random.default_rng(seed)
    probabilities = random.multinomial(10, np.full(classes, 1 / classes), rows) / 10
    weights = random.random(rows) + 0.1 if weighted else np.ones(rows)
    rule = (seed % 2, 0.345) if classes == 2 else (None, None)
    actual = np.arange(rows) % classes
    return Performance([*range(classes)], actual, probabilities.argmax(axis=1), probabilities, weights, *rule)


@given(st.integers(0, 1000), st.integers(2, 4))
def test_counts_and_curves_match_a_plain_count(seed, classes):
    it = performance(seed, classes)
    weights = it.weights / it.weights.mean()
    assert_allclose(it.confusion, metrics.confusion_matrix(it.actual, it.predicted, sample_weight=weights))
    for curve in it.curves:
        scored = it.actual == curve.label, it.probabilities[:, curve.label]
        assert curve.area == pytest.approx(metrics.roc_auc_score(*scored, sample_weight=weights), abs=1e-3)
    about = it.predicted if classes > 2 else np.full(len(weights), it.positive)
    stated, true = it.probabilities[np.arange(len(about)), about], it.actual == about
    above, cuts = stated > it.cuts.thresholds[:, None], it.cuts
    assert (0.345 in cuts.thresholds) == (classes == 2)
    expected = [(side & truth) @ weights for side in (above, ~above) for truth in (true, ~true)]
    assert_allclose([cuts.true_above, cuts.false_above, cuts.true_below, cuts.false_below], expected, atol=1e-9)


def test_calibration_has_wilson_s_intervals():
    it = performance(1, 2, rows=1000, weighted=False)
    rows = it.probabilities[:, 1] == 0.5
    expected = binomtest(int(it.actual[rows].sum()), int(rows.sum())).proportion_ci(method="wilson")
    at = np.abs(it.calibration.stated - 0.5).argmin()
    assert_allclose([it.calibration.low[at], it.calibration.high[at]], expected, atol=1e-4)


def test_a_long_curve_is_thinned_but_keeps_its_shape():
    random = np.random.default_rng(0)
    actual = (random.random(50_000) < 0.01).astype(int)
    scores = (actual + 2 * random.random(len(actual))) / 3
    [curve] = Performance([0, 1], actual, actual, np.column_stack([1 - scores, scores]), np.ones(len(actual)), 1).curves
    assert len(curve.recall) <= 402
    assert curve.area == pytest.approx(metrics.roc_auc_score(actual, scores), abs=1e-3)


def test_a_share_is_never_rounded_to_all_or_none():
    assert [*map(percent, (0, 1e-5, 0.1234, 0.99999, 1, np.nan))] == ["0%", "<0.1%", "12.3%", ">99.9%", "100%", "–"]
