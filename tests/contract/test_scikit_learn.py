import pickle

import numpy as np
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

from contract.estimators import CLASSES, every_classifier, every_estimator, make, mixed, output, target_for, terms_of

WEIGHT_CHECKS = [f"check_sample_weight_equivalence_on_{layout}_data" for layout in ("dense", "sparse")]


def failing_checks(estimator):
    terms = terms_of(type(estimator))
    reason = terms.weights_differ_from_repeats
    return terms.failing_checks | (dict.fromkeys(WEIGHT_CHECKS, reason) if reason else {})


@parametrize_with_checks([make(kind) for kind in CLASSES], expected_failed_checks=failing_checks)
def test_estimator_checks(estimator, check):
    check(estimator)


@every_classifier
def test_grid_search_over_a_pipeline(kind):
    X, y = mixed()
    grid = {f"{kind.__name__.lower()}__class_weight": [None, "balanced"]}
    search = GridSearchCV(make_pipeline(FunctionTransformer(), make(kind)), grid, cv=2, error_score="raise").fit(X, y)
    assert search.best_score_ > 0.45


@every_estimator
def test_pickle_keeps_predictions(kind):
    X, y = mixed()
    model = make(kind).fit(X, target_for(kind, y))
    np.testing.assert_array_equal(output(model, X), output(pickle.loads(pickle.dumps(model)), X))
