"""The base of every estimator: it reads a user's table, labels and weights, so that a learner sees only a Sample.

There are two ways in. Users call `fit(X, y)` and `predict(X)`. Ensembles and selection call
`fit_sample(sample, context)` and `predict_table(table, threads)`, on a table that is already typed.
"""

import dataclasses
import functools
import warnings
from pathlib import Path
from typing import Any, ClassVar, Literal, Self, dataclass_transform

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state
from sklearn.utils.metaestimators import available_if

from fenlei.base.context import FitContext
from fenlei.base.display import Displayed
from fenlei.base.parameters import Natural, check_parameters, fitted
from fenlei.base.sample import Sample
from fenlei.base.sharded import lean_sample, sharded_table
from fenlei.base.targets import class_factors, encode_labels, finite_numbers, row_weights
from fenlei.cluster.shards import Shards, is_sharded, open_shards
from fenlei.cluster.summary import Summary
from fenlei.cluster.table import ShardedTable
from fenlei.compute.threads import thread_count
from fenlei.records import require, require_array, require_indices
from fenlei.table.cells import Kind
from fenlei.table.encoding import encode
from fenlei.table.schema import Schema, column_positions, infer_schema
from fenlei.table.sources import open_source
from fenlei.table.typed import Table

_PACKAGE = str(Path(__file__).parents[1])


def _drawn_seed(random_state: Any) -> int:
    return int(check_random_state(random_state).randint(2**31 - 1))


_remembered_seed = functools.lru_cache(_drawn_seed)  # seeding a generator takes a fifth of a small fit


class UnseenCategoryWarning(UserWarning):
    """Some cells held a category that training never saw, and were treated as missing."""


@dataclass_transform(eq_default=False, kw_only_default=True, field_specifiers=(dataclasses.field, fitted))
class _Fields:
    """Makes subclasses data classes. Parameters are keyword-only, unless declared with `field(kw_only=False)`."""

    __dataclass_fields__: ClassVar[dict[str, Any]]

    def __init_subclass__(cls, **options: Any) -> None:
        dataclasses.dataclass(eq=False, repr=False, kw_only=True)(cls)
        super().__init_subclass__(**options)


class Estimator(_Fields, Displayed, BaseEstimator):
    """A learner declares its parameters and `fitted()` attributes, and writes `_fit` and `_validate_fitted`."""

    categorical_features: Any = "from_dtype"
    n_jobs: int | None = None
    random_state: Natural | np.random.RandomState | None = None

    schema_: Schema = fitted()

    fits_shards: ClassVar[bool] = False  # whether `_fit` takes a sample whose table is on a cluster

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        return self.fit_sample(self.read_sample(X, y, sample_weight), self.new_context())

    def fit_sample(self, sample: Sample, context: FitContext) -> Self:
        """The inner fit. A `random_state` or `n_jobs` of this estimator's own outranks the context's."""
        check_parameters(self)
        if sharded_table(sample) and not self.fits_shards:
            raise ValueError(
                f"{type(self).__name__} needs its table in memory; "
                "boosting, forests, the linear family and naive Bayes can learn from one on a cluster"
            )
        if isinstance(self.random_state, int | np.integer):
            context = dataclasses.replace(context, seed=int(self.random_state) % 2**63)
        if self.n_jobs is not None:
            context = dataclasses.replace(context, threads=min(context.threads, thread_count(self.n_jobs)))
        before = dict(vars(self))
        try:
            self._fit_whole(sample, context)
        except BaseException:  # never leave a new schema beside an old model
            self.__dict__.clear()
            self.__dict__.update(before)
            raise
        return self

    def _fit_whole(self, sample: Sample, context: FitContext) -> None:
        self.schema_ = sample.table.schema
        self._fit(sample, context)

    def _fit(self, sample: Sample, context: FitContext) -> None:
        raise NotImplementedError

    def validate(self) -> None:
        """Raise ValueError unless the fitted state is whole and safe for the kernels. `load` calls this."""
        check_parameters(self)
        require(isinstance(self.schema_, Schema), "schema")
        self._validate_fitted()

    def _validate_fitted(self) -> None:
        raise NotImplementedError

    def new_context(self) -> FitContext:
        check_parameters(self)
        if self.n_jobs == 0:
            raise ValueError("n_jobs cannot be 0: None or -1 is every core")
        draw = _remembered_seed if isinstance(self.random_state, int) else _drawn_seed
        return FitContext(draw(self.random_state), thread_count(self.n_jobs))

    def read_sample(self, X: Any, y: Any, sample_weight: Any = None, like: Sample | Self | None = None) -> Sample:
        """Type a user's table anew or, to go on with a fit or to validate it, by the schema and classes of `like`."""
        source: Any = open_shards(X) if is_sharded(X) else open_source(X)
        if in_shards := isinstance(source, Shards):
            source, y, sample_weight = source.without(y, sample_weight), source.column(y), source.column(sample_weight)
        if like is None:
            kinds = self._given_kinds(source)
            schema, classes = infer_schema(Summary(source, kinds) if in_shards else source, kinds), None
        elif isinstance(like, Sample):
            schema, classes = like.table.schema, like.classes
        else:
            schema, classes = like.schema_, getattr(like, "classes_", None)
        name = type(self).__name__
        table: Any = ShardedTable.of(schema, source) if in_shards else encode(schema, source, name, self.threads)
        classes, targets = self._read_targets(y, len(table), classes)
        if in_shards and sample_weight is None:
            return lean_sample(table, targets, classes)
        weights = None if sample_weight is None else row_weights(sample_weight, len(table))
        return Sample.of(table, targets, weights, classes)

    def _given_kinds(self, source: Any) -> dict[int, Kind]:
        """By column, the kinds that the parameters settle."""
        categorical = column_positions(source.names, source.width, self.categorical_features, "categorical_features")
        return dict.fromkeys(categorical, Kind.CATEGORY)

    def _read_targets(self, y: Any, row_count: int, classes: np.ndarray | None) -> tuple[np.ndarray | None, np.ndarray]:
        return None, finite_numbers(y, row_count, "y")

    def read_table(self, X: Any) -> Table:
        """A user's table, read by the schema of training."""
        if "schema_" not in self.__dict__:
            self.require_fitted()
        table = encode(self.schema_, X, type(self).__name__, self.threads)
        if table.unseen:
            counts = ", ".join(f"{count} in {name!r}" for name, count in table.unseen.items())
            message = f"cells with a category not seen in training are treated as missing: {counts}"
            warnings.warn(message, UnseenCategoryWarning, skip_file_prefixes=(_PACKAGE,))
        return table

    def require_fitted(self) -> None:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet: call fit first.")

    @property
    def threads(self) -> int:
        return thread_count(self.n_jobs)

    @property
    def n_features_in_(self) -> int:
        return self.schema_.width

    @property
    def feature_names_in_(self) -> np.ndarray:
        if self.schema_.names is None:
            raise AttributeError("feature_names_in_ exists only after fitting on a table with column names")
        return np.array(self.schema_.names, object)

    def __sklearn_is_fitted__(self) -> bool:
        return "schema_" in vars(self)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.target_tags.required = True
        return tags


class Regressor(RegressorMixin, Estimator):
    """A learner also writes `predict_table`."""

    def predict(self, X: Any) -> np.ndarray:
        return self.predict_table(self.read_table(X), self.threads)

    def predict_table(self, table: Table, threads: int) -> np.ndarray:
        raise NotImplementedError


class Classifier(ClassifierMixin, Estimator):
    """A learner also writes `_proba`.

    It gets weights that include `class_weight`, and only the classes that have some weight, numbered from 0.
    `present_` holds their positions in `classes_`.
    """

    class_weight: Literal["balanced"] | dict[Any, float] | None = None

    classes_: np.ndarray = fitted()
    present_: np.ndarray = fitted()

    # Unless a learner can fit one class, it is not called for that, and the class gets probability 1.
    _fits_one_class: ClassVar[bool] = False

    def _read_targets(self, y: Any, row_count: int, classes: np.ndarray | None) -> tuple[np.ndarray | None, np.ndarray]:
        classes, codes = encode_labels(y, row_count, classes)
        if len(classes) < 2:
            raise ValueError(f"y has only one class, {classes.tolist()[0]!r}; a classifier needs at least two")
        return classes, codes

    def class_weighted(self, sample: Sample) -> Sample:
        if self.class_weight is None:
            return sample
        assert sample.classes is not None
        factors = class_factors(self.class_weight, sample.classes, sample.class_totals())
        return sample.reweighted(sample.weights * factors[sample.y])

    def present_only(self, sample: Sample) -> Sample:
        """The rows of the classes in `present_`, labelled by their positions in it."""
        if len(self.present_) == len(self.classes_):
            return sample
        if not (kept := np.isin(sample.y, self.present_)).all():
            sample = sample.take(np.flatnonzero(kept))
        codes = np.searchsorted(self.present_, sample.y).astype(np.int32)
        return dataclasses.replace(sample, y=codes, classes=self.classes_[self.present_])

    def _fit_whole(self, sample: Sample, context: FitContext) -> None:
        sample = self.class_weighted(sample)
        self.schema_, self.classes_ = sample.table.schema, np.asarray(sample.classes)
        self.present_ = np.flatnonzero(sample.class_totals())
        if self._is_constant:
            self._forget_learner()
        else:
            self._fit(self.present_only(sample), context)

    def _forget_learner(self) -> None:
        """What an earlier fit left would not match the schema, and is neither used nor checked."""
        for field in dataclasses.fields(self):
            if not field.init and field.name not in ("schema_", "classes_", "present_"):
                self.__dict__.pop(field.name, None)

    @property
    def _is_constant(self) -> bool:
        return len(self.present_) == 1 and not self._fits_one_class

    def validate(self) -> None:
        require(isinstance(self.classes_, np.ndarray) and self.classes_.ndim == 1, "classes")
        require(len(set(self.classes_.tolist())) == len(self.classes_), "classes")
        require_array(self.present_, np.int64, (None,), "classes")
        require_indices(self.present_, len(self.classes_), "classes")
        require(
            len(self.present_) and (np.diff(self.present_) > 0).all() and isinstance(self.schema_, Schema), "classes"
        )
        if self._is_constant:
            self._forget_learner()
        else:
            super().validate()

    def _proba(self, table: Table, threads: int) -> np.ndarray:
        """float64[rows, present classes]."""
        raise NotImplementedError

    def over_all_classes(self, by_present: np.ndarray, absent: float = 0.0) -> np.ndarray:
        """Widen [rows, present classes] to [rows, classes]."""
        if len(self.present_) == len(self.classes_):
            return by_present
        widened = np.full((len(by_present), len(self.classes_)), absent)
        widened[:, self.present_] = by_present
        return widened

    def decision_scores(self, scores: np.ndarray) -> np.ndarray:
        """Shape scores over the present classes, one column if those are two, as `decision_function` returns them."""
        if len(self.classes_) == 2:
            return scores[:, 0]
        return self.over_all_classes(np.hstack([-scores, scores]) / 2 if len(self.present_) == 2 else scores, -np.inf)

    def constant_scores(self, rows: int, absent: float = -np.inf) -> np.ndarray:
        """`decision_function` where only one class had any weight."""
        scores = self.over_all_classes(np.zeros((rows, 1)), absent)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def proba_table(self, table: Table, threads: int) -> np.ndarray:
        return self.over_all_classes(np.ones((len(table), 1)) if self._is_constant else self._proba(table, threads))

    def predict_table(self, table: Table, threads: int) -> np.ndarray:
        """Each row's class, as its position in `classes_`."""
        return self.decide(self.proba_table(table, threads))

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        """`predict_table`, from what `proba_table` gave. A model with a threshold overrides this."""
        return probabilities.argmax(axis=1)

    def predict_proba(self, X: Any) -> np.ndarray:
        return self.proba_table(self.read_table(X), self.threads)

    def predict(self, X: Any) -> np.ndarray:
        positions = self.predict_table(self.read_table(X), self.threads)
        return self.classes_[positions]

    @available_if(lambda self: hasattr(self, "predict_proba"))
    def predict_log_proba(self, X: Any) -> np.ndarray:
        with np.errstate(divide="ignore"):
            return np.log(self.predict_proba(X))

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy. scikit-learn's own refuses labels such as 0.5, and numbers beside strings."""
        guesses = self.predict(X)
        labels, truth = encode_labels(y, len(guesses), are_rows=False)
        if {isinstance(label, str) for label in labels}.isdisjoint(isinstance(label, str) for label in self.classes_):
            raise ValueError(
                f"y holds labels such as {labels.tolist()[0]!r}, but the classes are {self.classes_.tolist()}"
            )
        return float(np.average(guesses == labels[truth], weights=row_weights(sample_weight, len(guesses))))

    @property
    def n_classes_(self) -> int:
        return len(self.classes_)
