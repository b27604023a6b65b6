"""TreeSHAP against LightGBM's and XGBoost's. Each library explains its own 100 rounds of boosting.

"Predict" is the time to explain the test rows, and "One row" to explain one. The work follows the count of leaves.
"""

import dataclasses
import functools

from benchmarks import boosting, datasets
from benchmarks.racer import Race

MOST_ROWS = 1000


def load(name):
    data = datasets.load(name)
    return dataclasses.replace(data, X_test=data.X_test[:MOST_ROWS], y_test=data.y_test[:MOST_ROWS])


def explaining(entry, data, explain, leaves):
    row = data.X_test[:1]
    return dataclasses.replace(
        entry,
        quality=lambda model: {"leaves": leaves(model)},
        predict=lambda model: explain(model, data.X_test),
        one_row=lambda model: explain(model, row),
    )


def fenlei(data, threads, leaves):
    from fenlei import explain

    entry = boosting.fenlei(data, threads, leaves)
    return explaining(entry, data, explain, lambda model: (model.trees_.child_count == 0).sum())


def lightgbm(data, threads, leaves):
    return explaining(
        boosting.lightgbm(data, threads, leaves),
        data,
        lambda model, X: model.predict(X, pred_contrib=True, num_threads=threads),
        lambda model: sum(tree["num_leaves"] for tree in model.dump_model()["tree_info"]),
    )


def xgboost(data, threads, leaves):
    from xgboost import DMatrix

    return explaining(
        boosting.xgboost(data, threads, leaves),
        data,
        lambda model, X: model.predict(DMatrix(X, enable_categorical=True, nthread=threads), pred_contribs=True),
        lambda model: sum(tree.count("leaf=") for tree in model.get_dump()),
    )


def race(sets, leaves):
    contenders = {"fenlei": fenlei, "LightGBM": lightgbm, "XGBoost": xgboost}
    return Race(sets, {name: functools.partial(entry, leaves=leaves) for name, entry in contenders.items()}, load=load)


RACES = {"tree-shap": race(["adult", "vehicle", "spam"], 31), "deep-tree-shap": race(["electricity"], 255)}
