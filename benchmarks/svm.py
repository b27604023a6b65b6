"""Support vector machines against LIBSVM and LIBLINEAR (through scikit-learn) and oneDAL.

Every contender gets the same standardised matrix; `sms_spam` is its character 1- to 4-grams as TF-IDF.
"""

import dataclasses
import warnings

import numpy as np
import scipy.sparse

from benchmarks import datasets
from benchmarks.racer import Race, classifier_entry

KERNEL = {"C": 10, "cache_size": 1000}


def load_matrix(name):
    data = datasets.load(name)
    if name != "sms_spam":
        return data.standardised()
    from sklearn.feature_extraction.text import TfidfVectorizer

    terms = TfidfVectorizer(analyzer="char", ngram_range=(1, 4)).fit(data.X["text"])
    return data.transformed(lambda X: terms.transform(X["text"]).sorted_indices())


def single_precision(data):
    """oneDAL is up to twice as fast in float32."""
    return data.transformed(lambda X: X.astype(np.float32))


def ours(**options):
    def contender(data, threads):
        from fenlei import SVC

        model = SVC(**KERNEL | options, standardize=False, n_jobs=threads, random_state=0)
        return classifier_entry(model, data, "predict")

    return contender


def libsvm(data, threads):
    from sklearn.svm import SVC

    return classifier_entry(SVC(**KERNEL), data, "predict")


def onedal(data, threads):
    from sklearnex.svm import SVC

    return classifier_entry(SVC(**KERNEL), single_precision(data), "predict")


def exact_unless_huge(data, threads):
    return ours(C=1)(data, threads) if len(data.y) < 100_000 else None


def linear_entry(model, data):
    """Its quality includes the objective that it reached, summed over the classes."""
    entry = classifier_entry(model, data, "predict")

    def quality(fitted):
        positives = fitted.classes_[1:] if len(fitted.classes_) == 2 else fitted.classes_
        signs = np.where(data.y[:, None] == positives, 1, -1)
        losses = np.maximum(1 - signs * (data.X @ fitted.coef_.T + fitted.intercept_), 0)
        penalty = (np.square(fitted.coef_).sum() + np.square(fitted.intercept_).sum()) / 2
        return entry.quality(fitted) | {"objective": penalty + (losses ** (1 if model.loss == "hinge" else 2)).sum()}

    return dataclasses.replace(entry, quality=quality)


def linear_race(loss, sets):
    def our_linear(data, threads):
        from fenlei import LinearSVC

        return linear_entry(LinearSVC(loss=loss, standardize=False, n_jobs=threads, random_state=0), data)

    def liblinear(tol):
        def contender(data, threads):
            from sklearn.exceptions import ConvergenceWarning
            from sklearn.svm import LinearSVC

            if tol > 1e-4 and not scipy.sparse.issparse(data.X):
                return None
            warnings.simplefilter("ignore", ConvergenceWarning)  # the objective shows how far it got
            return linear_entry(LinearSVC(loss=loss, tol=tol, random_state=0), data)

        return contender

    # On text LIBLINEAR comes within 0.02% of the same objective at a far looser tolerance than scikit-learn's default.
    loose = 0.01 if loss == "hinge" else 0.1
    contenders = {"fenlei": our_linear, "LIBLINEAR": liblinear(1e-4), f"LIBLINEAR, tol {loose}": liblinear(loose)}
    return Race(sets, contenders, load=load_matrix)


RACES = {
    "svc": Race(
        ["spam", "letter", "adult", "fashion:10000", "sms_spam", "synthetic:20000"],
        {"fenlei": ours(), "oneDAL": onedal, "LIBSVM": libsvm},
        on_python_314=("oneDAL",),
        load=load_matrix,
    ),
    "svc-fashion": Race(["fashion:60000"], {"fenlei": ours(cache_size=400)}, load=load_matrix),
    "nystroem": Race(
        ["adult", "synthetic:1000000"],
        {"fenlei, 500 landmarks": ours(C=1, n_landmarks=500), "fenlei, exact": exact_unless_huge},
        load=load_matrix,
    ),
    "linear-svc": linear_race(
        "squared_hinge", ["spam", "letter", "adult", "fashion:2000", "sms_spam", "synthetic:200000"]
    ),
    "linear-svc-hinge": linear_race(
        "hinge", ["spam", "letter", "adult", "fashion:2000", "sms_spam", "synthetic:200000"]
    ),
}
