"""Model files from earlier releases, which every later one must open.

    PYTHONPATH=tests python -m storage.saved_models [FOLDER]

adds a file, and what it predicts, for each case that has none. It never replaces one.
"""

import dataclasses
import json
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import polars as pl
import scipy.sparse

import fenlei
from contract.estimators import CLASSES, make, mixed, output, target_for
from fenlei.selection.features.chain import KINDS
from fenlei.selection.features.step import Step

FOLDER = Path(__file__).with_name("models")
ROWS = "rows.parquet"
NUMBERS = ["amount", "visits", "member"]
SMALL = {"n_estimators": 3, "hidden_layer_sizes": (4,), "n_components": 2}

TWO_MODELS = [
    kind(n_estimators=1, max_depth=2) for kind in (fenlei.ExtraTreesClassifier, fenlei.RandomForestClassifier)
]
DERIVED = {"models": [fenlei.DecisionTreeClassifier(max_depth=2)], "features": list(KINDS), "id_columns": []}


def small_table(rows=45):
    """Each kind of column, a category of many levels, and a number that is a code."""
    X, y = mixed(rows)
    notes = [
        f"{'abc'[label]} {'de'[row % 2]} {'fgh'[row // 2 % 3]} {'ij'[row // 6 % 2]}" for row, label in enumerate(y)
    ]
    codes = {"code": [f"c{row % 36}" for row in range(rows)], "postcode": 1000 + np.arange(rows) * 10 % 47}
    return pl.from_pandas(X.assign(note=notes, **codes)), y


def as_sparse(table):
    return scipy.sparse.csr_array(table.select(NUMBERS).fill_null(0).to_numpy())


def rows_for(model, table):
    return as_sparse(table) if model.schema_.is_sparse else table


def is_blend(model):
    return len(model.model_.members) > 1


def has_every_step(model):
    steps = [step for member in model.model_.members for learner in member.learners for step in learner.steps]
    return set(map(type, steps)) == set(Step.__subclasses__())


@dataclasses.dataclass
class Case:
    kind: type
    parameters: dict = dataclasses.field(default_factory=dict)
    table: str = "mixed"
    classes: int = 3
    rows: int = 45
    has_interaction: bool = False
    shows: Callable = lambda model: True

    def fit(self):
        X, y = small_table(self.rows)
        if self.has_interaction:
            y = np.where(X["postcode"] % 3 == 0, 2, X["amount"].fill_null(0) > X["visits"])
            # Without the number so many rows would make the note a category, and without the word an id.
            X = X.with_columns(pl.format("{} quartz {}", "note", pl.row_index()))
        plain = X.drop("code", "postcode")
        tables = {"codes": X, "mixed": plain, "dense": plain.drop("note"), "numbers": X.select(NUMBERS)}
        X = as_sparse(X) if self.table == "sparse" else tables[self.table]
        model = make(self.kind)
        small = {name: value for name, value in SMALL.items() if name in model.get_params(deep=False)}
        return model.set_params(**small | self.parameters).fit(X, target_for(self.kind, y % self.classes))


# Every estimator as it comes, and then the settings that store other parts or reach other kernels.
CASES = {kind.__name__: Case(kind) for kind in CLASSES} | {
    "AdaBoostClassifier-real": Case(fenlei.AdaBoostClassifier, {"algorithm": "real", "estimator": None}, classes=2),
    "AdaBoostClassifier-bayes": Case(fenlei.AdaBoostClassifier, {"estimator": fenlei.GaussianNB()}, "numbers"),
    "AutoClassifier-blend": Case(
        fenlei.AutoClassifier, {"models": TWO_MODELS, "trials": 2}, "numbers", rows=150, shows=is_blend
    ),
    "AutoClassifier-derived": Case(
        fenlei.AutoClassifier, DERIVED, "codes", rows=600, has_interaction=True, shows=has_every_step
    ),
    "BaggingClassifier-columns": Case(fenlei.BaggingClassifier, {"max_features": 0.6, "oob_score": True}),
    "GradientBoostingClassifier-codes": Case(fenlei.GradientBoostingClassifier, {"min_samples_leaf": 2}, "codes", 2),
    "GradientBoostingClassifier-sparse": Case(fenlei.GradientBoostingClassifier, {"min_samples_leaf": 2}, "sparse"),
    "KNeighborsClassifier-cosine": Case(fenlei.KNeighborsClassifier, {"metric": "cosine"}, "sparse"),
    "KNeighborsClassifier-gower": Case(
        fenlei.KNeighborsClassifier, {"metric": "gower", "n_neighbors": "auto"}, "dense"
    ),
    "KNeighborsClassifier-learned": Case(fenlei.KNeighborsClassifier, {"metric": "learned"}, "numbers"),
    "KNeighborsClassifier-tree": Case(fenlei.KNeighborsClassifier, {"algorithm": "kd_tree", "p": 1}, "numbers"),
    "LogisticRegression-path": Case(fenlei.LogisticRegression, {"alpha": "cv", "alphas": 3, "cv": 2}, "numbers", 2),
    "LogisticRegression-sequential": Case(fenlei.LogisticRegression, {"multi_class": "sequential"}, "sparse"),
    "MLPClassifier-codes": Case(fenlei.MLPClassifier, {}, "codes", 2),
    "MLPClassifier-plain": Case(fenlei.MLPClassifier, {"preset": "plain"}, "sparse"),
    "NaiveBayesClassifier-kernel": Case(fenlei.NaiveBayesClassifier, {"numbers": "kernel"}),
    "SVC-probability": Case(fenlei.SVC, {"probability": True, "kernel": "poly"}, "numbers"),
    "SVC-landmarks": Case(fenlei.SVC, {"n_landmarks": 8, "multi_class": "ovr", "tol": 1e-3}, "sparse"),
}


def small_model(kind):
    return Case(kind).fit()


def add_missing(folder=FOLDER):
    (folder := Path(folder)).mkdir(exist_ok=True)
    if not (folder / ROWS).exists():
        small_table()[0].head(12).write_parquet(folder / ROWS)
    for name, case in CASES.items():
        if not (path := folder / f"{name}.fenlei").exists():
            model = case.fit()
            assert case.shows(model), f"{name} no longer holds the parts that it is kept for"
            predicted = output(model, rows_for(model, pl.read_parquet(folder / ROWS)))
            assert np.isfinite(predicted).all() if predicted.dtype.kind == "f" else len(predicted), name
            path.with_suffix(".json").write_text(json.dumps(predicted.tolist()) + "\n")
            fenlei.save(model, path)
            print(f"added {path.name}, {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    add_missing(*sys.argv[1:])
