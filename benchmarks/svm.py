"""Support vector machines against LIBSVM and LIBLINEAR (through scikit-learn) and oneDAL.

Every contender gets the same standardised matrix; `sms_spam` is its character 1- to 4-grams as TF-IDF.
"""

import dataclasses
import warnings

import numpy as np

from benchmarks import datasets
from benchmarks.racer import Race, classifier_entry

C = 10
PEER_CACHE = 1000  # MB, five times the default that fenlei keeps

# By loss and width: the loosest of those tried at which LIBLINEAR still comes within 0.01% of the least objective.
LOOSEST_TOLERANCES = {
    ("squared_hinge", 57): 1e-3,  # spam
    ("squared_hinge", 16): 1e-2,  # letter
    ("squared_hinge", 105): 1e-3,  # adult
    ("squared_hinge", 51_689): 0.05,  # sms_spam
    ("hinge", 51_689): 0.005,
}


def load_matrix(name):
    if name.startswith("adult:"):
        data, rows = load_matrix("adult"), int(name.partition(":")[2])
        return dataclasses.replace(data, X=data.X[:rows], y=data.y[:rows])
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

        model = SVC(**{"C": C} | options, standardize=False, n_jobs=threads, random_state=0)
        return classifier_entry(model, data, "predict")

    return contender


def libsvm(data, threads):
    from sklearn.svm import SVC

    if len(data.y) > 20_000:  # it would take minutes
        return None
    return classifier_entry(SVC(C=C, cache_size=PEER_CACHE), data, "predict")


def onedal(data, threads):
    from sklearnex.svm import SVC

    return classifier_entry(SVC(C=C, cache_size=PEER_CACHE), single_precision(data), "predict")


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

    def liblinear(tolerance_for):
        def contender(data, threads):
            from sklearn.exceptions import ConvergenceWarning
            from sklearn.svm import LinearSVC

            warnings.simplefilter("ignore", ConvergenceWarning)  # the objective shows how far it got
            tol = tolerance_for(data)
            return tol and linear_entry(LinearSVC(loss=loss, tol=tol, random_state=0), data)

        return contender

    contenders = {
        "fenlei": our_linear,
        "LIBLINEAR": liblinear(lambda data: 1e-4),
        "LIBLINEAR (loosest tol)": liblinear(lambda data: LOOSEST_TOLERANCES.get((loss, data.X.shape[1]))),
    }
    return Race(sets, contenders, load=load_matrix)


RACES = {
    "svc": Race(
        ["spam", "letter", "adult:10000", "adult", "fashion:4000", "sms_spam", "synthetic:10000"],
        {"fenlei": ours(), "oneDAL": onedal, "LIBSVM": libsvm},
        on_python_314=("oneDAL",),
        load=load_matrix,
    ),
    "svc-fashion": Race(["fashion:60000"], {"fenlei": ours()}, load=load_matrix),
    "nystroem": Race(
        ["adult", "synthetic:1000000"],
        {"fenlei (500 landmarks)": ours(C=1, n_landmarks=500), "fenlei (exact)": exact_unless_huge},
        load=load_matrix,
    ),
    "linear-svc": linear_race(
        "squared_hinge", ["spam", "letter", "adult", "fashion:1000", "sms_spam", "synthetic:200000"]
    ),
    "linear-svc-hinge": linear_race(
        "hinge", ["spam", "letter", "adult", "fashion:1000", "sms_spam", "synthetic:50000"]
    ),
}
