import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn import metrics

from contract.estimators import mixed
from fenlei import GradientBoostingClassifier, evaluate
from fenlei.selection.calibration import Calibrator
from fenlei.selection.estimate import estimate_of_one, truth_of
from fenlei.selection.judge import Judge, greedy_weights
from fenlei.selection.metrics import METRICS


@pytest.mark.parametrize(("classes", "values"), [(2, 9), (2, 60), (2, 10**6), (4, 9)])
def test_a_resample_scores_as_scikit_learn_scores_its_weights(classes, values):
    random = np.random.default_rng(0)
    y, weights = random.integers(classes, size=900), random.random(900) + 0.1
    probabilities = random.integers(1, values, (900, classes)) + 2.0 * (y[:, None] == np.arange(classes))  # with ties
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    truth = truth_of(y, weights, None, random)
    draws = random.integers(0, 3, (truth.blocks.max() + 1, 3)).astype(float)
    for resample in range(3):
        options = {"sample_weight": weights * draws[truth.blocks, resample]}
        areas = [metrics.roc_auc_score(y == label, probabilities[:, label], **options) for label in range(classes)]
        precisions = [
            metrics.average_precision_score(y == label, probabilities[:, label], **options) for label in range(classes)
        ]
        guesses = probabilities.argmax(axis=1)
        expected = {
            "balanced_accuracy": metrics.balanced_accuracy_score(y, guesses, **options),
            "f1": metrics.f1_score(y, guesses, average="binary" if classes == 2 else "macro", **options),
            "average_precision": precisions[1] if classes == 2 else np.mean(precisions),
            "log_loss": metrics.log_loss(y, probabilities, **options),
            "accuracy": metrics.accuracy_score(y, guesses, **options),
            "roc_auc": areas[1] if classes == 2 else np.mean(areas),
        }
        for name, value in expected.items():
            assert_allclose(METRICS[name].resampled(truth, probabilities, draws)[resample], value)


def both_classes(positive):
    return np.column_stack([1 - positive, positive])


def judge_of(y, random, parts=5):
    parts = [np.arange(len(y))[np.argsort(y, kind="stable")][part::parts] for part in range(parts)]
    return Judge(truth_of(y, np.ones(len(y)), None, random), parts, np.bincount(y) / len(y), "log_loss", None, np.inf)


def test_the_best_of_many_guessers_is_not_taken_for_skill():
    nested, naive = [], []
    for seed in range(25):
        random = np.random.default_rng(seed)
        judge = judge_of(np.arange(200) % 2, random)
        standings = [
            judge.standing(str(at), both_classes(guess), 1e-7, 0)
            for at, guess in enumerate(random.uniform(0.4, 0.6, (30, 200)))
        ]
        choice = judge.choose(standings)
        naive.append(METRICS["roc_auc"].score(judge.truth, choice.probabilities))
        nested.append(METRICS["roc_auc"].score(judge.truth, judge.nested(standings, choice)[0]))
    assert np.mean(naive) > 0.6
    assert abs(np.mean(nested) - 0.5) < 0.03


def test_the_interval_covers_a_known_score_and_is_as_wide_as_theory_says():
    chances = expit(np.random.default_rng(0).normal(0, 2, 200_000))
    losses = -np.log(np.where(np.random.default_rng(1).random(len(chances)) < chances, chances, 1 - chances))
    covered, widths = 0, []
    for seed in range(40):
        random = np.random.default_rng(seed)
        some = random.choice(chances, 600)
        truth = truth_of((random.random(600) < some).astype(int), np.ones(600), None, random)
        estimate = estimate_of_one(truth, both_classes(some), random, ["log_loss"])["log_loss"]
        covered += estimate["low"] <= losses.mean() <= estimate["high"]
        widths.append(estimate["high"] - estimate["low"])
    assert covered >= 36
    assert_allclose(np.mean(widths), 2 * 1.96 * losses.std() / np.sqrt(600), rtol=0.1)


def test_calibration_undoes_a_known_distortion_and_leaves_true_probabilities_alone():
    random = np.random.default_rng(0)
    true = softmax(random.normal([0, 1, -1], 1.5, (20_000, 3)), axis=1)
    y = (random.random((len(true), 1)) > true.cumsum(axis=1)).sum(axis=1)
    priors, weights = np.bincount(y) / len(y), np.ones(len(y))
    distorted = softmax(2.5 * np.log(true) - np.log(priors), axis=1)
    calibration, given = Calibrator(distorted, y, priors, 1e-12).fit(weights)
    assert_allclose(calibration.apply(distorted), true, atol=0.02)
    assert_allclose(given, calibration.apply(distorted)[np.arange(len(y)), y], rtol=1e-4)
    assert_allclose(Calibrator(true, y, priors, 1e-12).fit(weights)[0].apply(true), true, atol=0.01)


def test_the_greedy_blend_finds_a_known_mixture_and_keeps_to_a_cost():
    random = np.random.default_rng(0)
    chances = random.beta(0.4, 0.4, (3, 30_000))
    y = random.random(30_000) < [0.75, 0.25, 0] @ chances
    given, shares = np.where(y, chances, 1 - chances), np.full(30_000, 1 / 30_000)
    assert_allclose(greedy_weights(given, shares, np.ones(3), np.inf), [0.75, 0.25, 0], atol=0.03)
    assert_array_equal(greedy_weights(given, shares, np.ones(3), 1.5), [1, 0, 0])


def test_evaluate_agrees_with_scikit_learn():
    (X, y), (X_test, y_test) = mixed(), mixed(seed=1)
    model = GradientBoostingClassifier(n_estimators=2, max_depth=1).fit(X[["amount", "plan"]], y)
    result, predicted = evaluate(model, X_test, y_test), model.predict(X_test)
    assert_array_equal(result.confusion, metrics.confusion_matrix(y_test, predicted))
    assert_allclose(result.precision, metrics.precision_score(y_test, predicted, average=None))
    assert_allclose(result.recall, metrics.recall_score(y_test, predicted, average=None))
    loss = result.metrics["log_loss"]
    assert_allclose(loss["value"], metrics.log_loss(y_test, model.predict_proba(X_test)))
    assert loss["low"] < loss["value"] < loss["high"]
    assert_allclose([loss["baseline"], result.metrics["accuracy"]["baseline"]], [np.log(3), 1 / 3])


def test_evaluate_names_what_training_did_not_see():
    X, y = mixed()
    labels = np.array(["a", "b", "c"], object)[y]
    model = GradientBoostingClassifier(n_estimators=5).fit(X, labels)
    labels[:3] = None, "new", labels[2].upper() + " "
    result = evaluate(model, X.assign(plan="Lifetime"), labels)
    assert (result.rows, result.classes, result.recall[-1]) == (149, ["a", "b", "c", "new"], 0)
    assert [finding["kind"] for finding in result.findings] == ["unlabelled", "unseen", "unknown_label"]
    with pytest.raises(ValueError, match="the model's classes are"):
        evaluate(model, X, y)
