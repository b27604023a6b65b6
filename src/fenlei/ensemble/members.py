"""The members of an ensemble: any classifier, ours or another library's, fitted on a sample."""

from typing import Any

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import get_tags
from sklearn.utils.validation import has_fit_parameter

from fenlei.base.context import FitContext
from fenlei.base.estimator import Classifier
from fenlei.base.parameters import fitted
from fenlei.base.sample import Sample
from fenlei.records import require
from fenlei.table.cells import Kind
from fenlei.table.matrix import Matrix, MatrixRecipe
from fenlei.table.schema import Schema
from fenlei.table.typed import Table


class ForeignClassifier(Classifier):
    """Another library's classifier, which gets the matrix view. A model file cannot hold it."""

    estimator: Any = None

    estimator_: Any = fitted()
    recipe_: MatrixRecipe = fitted()

    def _fit(self, sample: Sample, context: FitContext) -> None:
        assert sample.classes is not None
        self.recipe_, matrix = sample.matrix(np.float64, context.threads, standardize=False)
        self.estimator_ = clone(self.estimator)
        seeds = [name for name in self.estimator_.get_params() if name.endswith("random_state")]
        self.estimator_.set_params(**dict.fromkeys(seeds, context.seed % 2**31))
        X, y = self._features(matrix), np.array(sample.classes.tolist())[sample.y]
        if has_fit_parameter(self.estimator_, "sample_weight") and (sample.weights != 1).any():
            self.estimator_.fit(X, y, sample_weight=sample.weights)
        else:
            rows = np.repeat(np.arange(len(sample)), sample.repeats.astype(np.intp))
            self.estimator_.fit(X[rows], y[rows])

    def _features(self, matrix: Matrix) -> Any:
        X: Any = matrix.merged()
        if matrix.sparse is None:
            return X
        if not get_tags(self.estimator).input_tags.sparse:
            return X.toarray()
        return type(X)((X.data, X.indices.astype(np.int32), X.indptr.astype(np.int32)), shape=X.shape)

    def _proba(self, table: Table, threads: int) -> np.ndarray:
        X = self._features(self.recipe_.apply(table, np.float64, threads))
        labels = np.array(self.classes_[self.present_].tolist())
        if not hasattr(self.estimator_, "predict_proba"):
            return np.equal.outer(self.estimator_.predict(X), labels).astype(float)
        return self.estimator_.predict_proba(X) @ np.equal.outer(self.estimator_.classes_, labels).astype(float)


def check_member(estimator: Any, *, needs_weights: bool = False, needs_probabilities: bool = False) -> None:
    name = type(estimator).__name__
    if isinstance(estimator, type) or not hasattr(estimator, "__sklearn_tags__") or not is_classifier(estimator):
        raise ValueError(f"estimator must be a classifier, not {estimator!r}")
    if isinstance(estimator, Classifier) and str(estimator.categorical_features) not in ("from_dtype", "None"):
        raise ValueError(f"the ensemble reads the table, so give categorical_features to it, and not to its {name}")
    if needs_weights and not has_fit_parameter(estimator, "sample_weight"):
        raise ValueError(f"{name} cannot be used here: its rows have weights, and its fit takes no sample_weight")
    if needs_probabilities and not hasattr(estimator, "predict_proba"):
        raise ValueError(f"{name} has no predict_proba, so only algorithm='discrete' can boost it")


def fit_member(estimator: Any, sample: Sample, context: FitContext) -> Classifier:
    """A copy of `estimator`, fitted with the context's seed in place of any of its own."""
    if not isinstance(estimator, Classifier):
        return ForeignClassifier(estimator=estimator).fit_sample(sample, context)
    member = clone(estimator)
    member.random_state = None
    return member.fit_sample(sample, context)


def opinion(member: Classifier, table: Table, threads: int, *, as_vote: bool = False) -> np.ndarray:
    """float64[rows, classes]: a member's probabilities or, if asked for or if it has none, 1 for its class."""
    if len(member.schema_.feature_columns) != table.feature_count:
        table = table.narrowed(member.schema_)
    if as_vote or not hasattr(member, "predict_proba"):
        return np.equal.outer(member.predict_table(table, threads), np.arange(len(member.classes_))).astype(float)
    return member.proba_table(table, threads)


def validate_members(members: object, schema: Schema, class_count: int) -> None:
    """Each member must read a table of `schema`, or of some of its columns."""
    require(isinstance(members, list) and members, "members")
    assert isinstance(members, list)
    for member in members:
        require(isinstance(member, Classifier) and member.__sklearn_is_fitted__(), "members")
        require(len(member.classes_) == class_count and member.schema_.width == schema.width, "members")
        expected = schema.keeping(np.flatnonzero(member.schema_.kinds != Kind.IGNORED))
        for part in ("kinds", "dense_columns", "sparse_columns", "level_counts"):
            require(np.array_equal(getattr(member.schema_, part), getattr(expected, part)), "members")


def tree_models[Model: Classifier](ensemble: Classifier, template: Model, trees: Any) -> list[Model]:
    """Trees that an ensemble holds together, each as a fitted copy of `template`."""
    classes = ensemble.classes_[ensemble.present_]
    shared = {"schema_": ensemble.schema_, "classes_": classes, "present_": np.arange(len(classes))}
    models = [clone(template) for _ in range(len(trees))]
    for index, model in enumerate(models):
        vars(model).update(shared, tree_=trees.sliced(index, index + 1), incomplete_=np.arange(0), ccp_alpha_=0.0)
    return models
