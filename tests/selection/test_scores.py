import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn import metrics

from contract.estimators import mixed
from fenlei import GradientBoostingClassifier, evaluate
from fenlei.selection.estimate import estimate_of_best, truth_of
from fenlei.selection.metrics import METRICS


@pytest.mark.parametrize("classes", [2, 4])
def test_a_resample_scores_as_scikit_learn_scores_its_weights(classes):
    random = np.random.default_rng(0)
    y, weights = random.integers(classes, size=900), random.random(900) + 0.1
    probabilities = random.integers(1, 9, (900, classes)) + 2.0 * (y[:, None] == np.arange(classes))  # with many ties
    probabilities /= probabilities.sum(axis=1, keepdims=True)
    truth = truth_of(y, weights, None, random)
    draws = random.integers(0, 3, (truth.blocks.max() + 1, 3)).astype(float)
    for resample in range(3):
        options = {"sample_weight": weights * draws[truth.blocks, resample]}
        areas = [metrics.roc_auc_score(y == label, probabilities[:, label], **options) for label in range(classes)]
        expected = {
            "log_loss": metrics.log_loss(y, probabilities, **options),
            "accuracy": metrics.accuracy_score(y, probabilities.argmax(axis=1), **options),
            "roc_auc": areas[1] if classes == 2 else np.mean(areas),
        }
        for name, value in expected.items():
            assert_allclose(METRICS[name].resampled(truth, probabilities, draws)[resample], value)


def both_classes(positive):
    return np.column_stack([1 - positive, positive])


def test_the_best_of_many_guessers_is_not_taken_for_skill():
    covered, corrected, naive = 0, [], []
    for seed in range(40):
        random = np.random.default_rng(seed)
        truth, auc = truth_of(np.arange(200) % 2, np.ones(200), None, random), METRICS["roc_auc"]
        ranked = sorted(map(both_classes, random.random((30, 200))), key=lambda guess: -auc.score(truth, guess))
        estimate = estimate_of_best(truth, ranked, auc, random)["roc_auc"]
        covered += estimate["low"] <= 0.5 <= estimate["high"]
        corrected.append(estimate["value"])
        naive.append(auc.score(truth, ranked[0]))
    assert covered >= 36
    assert np.mean(naive) > 0.57
    assert abs(np.mean(corrected) - 0.5) < 0.02


def test_the_interval_covers_a_known_score_and_is_not_much_wider_than_a_test_sets():
    chances = expit(np.random.default_rng(0).normal(0, 2, 200_000))
    losses = -np.log(np.where(np.random.default_rng(1).random(len(chances)) < chances, chances, 1 - chances))
    covered, widths = 0, []
    for seed in range(40):
        random = np.random.default_rng(seed)
        some = random.choice(chances, 600)
        truth = truth_of((random.random(600) < some).astype(int), np.ones(600), None, random)
        estimate = estimate_of_best(truth, [both_classes(some)], METRICS["log_loss"], random)["log_loss"]
        covered += estimate["low"] <= losses.mean() <= estimate["high"]
        widths.append(estimate["high"] - estimate["low"])
    assert covered >= 36
    assert np.mean(widths) < 1.5 * 2 * 1.96 * losses.std() / np.sqrt(600)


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
