"""Nearest neighbours against oneDAL, FAISS and scikit-learn, and NCA against scikit-learn's.

A search can spend its time in either step, so `Fit` in the race `knn` is the fit and the prediction together.
"""

import numpy as np

from benchmarks.racer import Entry, Race
from benchmarks.svm import load_matrix, single_precision

NEIGHBOURS = 5
MOST_QUERIES = 20_000


def search_entry(fit, predict, data):
    queries, truth, row = data.X_test[:MOST_QUERIES], data.y_test[:MOST_QUERIES], data.X_test[:1]

    def both():
        model = fit()
        return model, predict(model, queries)

    return Entry(both, lambda done: {"accuracy": np.mean(done[1] == truth)}, None, lambda done: predict(done[0], row))


def estimator_entry(model, data):
    return search_entry(lambda: model.fit(data.X, data.y), type(model).predict, data)


def ours(data, threads):
    from fenlei import KNeighborsClassifier

    return estimator_entry(KNeighborsClassifier(NEIGHBOURS, standardize=False, n_jobs=threads), data)


def scikit_learn(data, threads):
    from sklearn.neighbors import KNeighborsClassifier

    return estimator_entry(KNeighborsClassifier(NEIGHBOURS, n_jobs=threads), data)


def onedal(data, threads):
    from sklearnex.neighbors import KNeighborsClassifier

    if not isinstance(data.X, np.ndarray):
        return None
    return estimator_entry(KNeighborsClassifier(NEIGHBOURS), single_precision(data))


def faiss_flat(data, threads):
    import faiss

    if not isinstance(data.X, np.ndarray):
        return None
    data = single_precision(data)

    def fit():
        index = faiss.IndexFlatL2(data.X.shape[1])
        index.add(data.X)
        return index

    def predict(index, queries):
        labels = data.y[index.search(queries, NEIGHBOURS)[1]]
        return (labels[:, :, None] == np.arange(labels.max() + 1)).sum(axis=1).argmax(axis=1)

    return search_entry(fit, predict, data)


def metric_entry(learner, data):
    """Its quality is the accuracy of five neighbours in the metric that it learned from up to 3,000 rows."""
    from sklearn.neighbors import KNeighborsClassifier

    X, y = data.X[:3000], data.y[:3000]

    def quality(fitted):
        voter = KNeighborsClassifier(NEIGHBOURS).fit(fitted.transform(X), y)
        return {"accuracy": voter.score(fitted.transform(data.X_test), data.y_test)}

    return Entry(lambda: learner.fit(X, y), quality)


def our_nca(data, threads):
    from fenlei import NCA

    return metric_entry(NCA(standardize=False, n_jobs=threads, random_state=0), data)


def their_nca(data, threads):
    from sklearn.neighbors import NeighborhoodComponentsAnalysis

    return metric_entry(NeighborhoodComponentsAnalysis(random_state=0), data)


RACES = {
    "knn": Race(
        [
            "synthetic:200000x3",
            "synthetic:200000x8",
            "letter",
            "synthetic:200000",
            "spam",
            "adult",
            "fashion:10000",
            "sms_spam",
        ],
        {"fenlei": ours, "oneDAL": onedal, "FAISS": faiss_flat, "scikit-learn": scikit_learn},
        on_python_314=("oneDAL",),
        load=load_matrix,
    ),
    "nca": Race(["vehicle", "spam", "letter"], {"fenlei": our_nca, "scikit-learn": their_nca}, load=load_matrix),
}
