"""Gradient boosting against LightGBM, XGBoost and scikit-learn, all at 100 trees of 31 leaves and a rate of 0.1."""

import numpy as np

from benchmarks.racer import Entry, Race, classifier_entry, scores

ROUNDS, LEAVES, RATE = 100, 31, 0.1


def bins(data):
    """On a wide table fenlei takes fewer bins by default, so the peers get as few."""
    return int(np.clip(2**15 // data.X.shape[1], 32, 255))


def fenlei(data, threads, leaves=LEAVES):
    from fenlei import GradientBoostingClassifier

    options = {"n_estimators": ROUNDS, "max_leaf_nodes": leaves, "learning_rate": RATE, "random_state": 0}
    return classifier_entry(GradientBoostingClassifier(**options, n_jobs=threads), data)


def lightgbm(data, threads, leaves=LEAVES, **options):
    """Through its own interface, which is quicker than its scikit-learn one."""
    import lightgbm

    classes = int(data.y.max()) + 1
    options |= {"objective": "binary"} if classes == 2 else {"objective": "multiclass", "num_class": classes}
    options |= {"num_leaves": leaves, "learning_rate": RATE, "max_bin": bins(data), "num_threads": threads}
    row = data.X_test[:1]
    return Entry(
        lambda: lightgbm.train(options | {"verbose": -1}, lightgbm.Dataset(data.X, data.y), ROUNDS),
        lambda model: scores(model.predict(data.X_test), data.y_test),
        lambda model: model.predict(data.X_test, num_threads=threads),
        lambda model: model.predict(row, num_threads=1),
    )


def lightgbm_quantised(data, threads):
    return lightgbm(data, threads, use_quantized_grad=True)


def xgboost(data, threads, leaves=LEAVES):
    import xgboost

    classes = int(data.y.max()) + 1
    options = (
        {"objective": "binary:logistic"} if classes == 2 else {"objective": "multi:softprob", "num_class": classes}
    )
    options |= {"grow_policy": "lossguide", "max_leaves": leaves, "max_depth": 0, "eta": RATE}
    options |= {"max_bin": bins(data), "nthread": threads}
    row = data.X_test[:1]

    def fit():
        table = xgboost.QuantileDMatrix(data.X, data.y, max_bin=bins(data), enable_categorical=True, nthread=threads)
        return xgboost.train(options, table, ROUNDS)

    return Entry(
        fit,
        lambda model: scores(model.inplace_predict(data.X_test), data.y_test),
        lambda model: model.inplace_predict(data.X_test),
        lambda model: model.inplace_predict(row),
    )


def scikit_learn(data, threads):
    from sklearn.ensemble import HistGradientBoostingClassifier

    if hasattr(data.X, "columns"):  # it refuses a category of over 255 levels, so those go in as their codes
        large = [name for name, column in data.X.select_dtypes("category").items() if len(column.cat.categories) > 255]
        data = data.transformed(lambda X: X.assign(**{name: X[name].cat.codes for name in large}))
    options = {"max_iter": ROUNDS, "max_leaf_nodes": LEAVES, "learning_rate": RATE, "max_bins": bins(data)}
    return classifier_entry(HistGradientBoostingClassifier(**options, early_stopping=False), data)


CONTENDERS = {
    "fenlei": fenlei,
    "LightGBM": lightgbm,
    "LightGBM quantised": lightgbm_quantised,
    "XGBoost": xgboost,
    "scikit-learn": scikit_learn,
}
SETS = ["synthetic:1000000", "nyc_flights", "adult", "letter", "spam", "credit_g", "fashion:10000"]
RACES = {
    "boosting": Race(SETS, CONTENDERS),
    "boosting-growth": Race(["synthetic:100000"], {"fenlei": fenlei}),
}
