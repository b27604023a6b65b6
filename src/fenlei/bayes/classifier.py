"""The naive Bayes estimator."""

import copy
import warnings
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np
import scipy.special

from fenlei.base.context import FitContext
from fenlei.base.estimator import UnseenCategoryWarning
from fenlei.base.incremental import IncrementalClassifier
from fenlei.base.parameters import Between, NonNegative, fitted
from fenlei.base.sample import Sample
from fenlei.base.sharded import map_shards, sharded_table
from fenlei.base.targets import listed_classes
from fenlei.bayes.counts import MOST_CODES, BayesCounts, Likelihood
from fenlei.bayes.merging import Part, add_counts, grown_schema, united_schema
from fenlei.bayes.model import BayesModel
from fenlei.compute.exponentials import softmax_rows
from fenlei.records import require
from fenlei.table.cells import Kind
from fenlei.table.encoding import encode
from fenlei.table.schema import Schema, column_positions
from fenlei.table.sources import Source
from fenlei.table.typed import Table

LikelihoodName = Literal["gaussian", "kernel", "categorical", "bernoulli", "multinomial", "complement"]


class NaiveBayesClassifier(IncrementalClassifier):
    """Takes the columns as independent within a class, each with a likelihood that suits its kind.

    `numbers` names the likelihood of number columns, `counts` that of text and of a sparse matrix, and `likelihoods`
    that of single columns, by name or position. A missing cell is left out of the product.
    """

    numbers: LikelihoodName = "gaussian"
    counts: LikelihoodName = "multinomial"
    likelihoods: dict[Any, str] | None = None
    alpha: NonNegative = 1.0
    var_smoothing: NonNegative = 1e-9
    binarize: float | None = 0.0
    norm: bool = False
    min_categories: Annotated[int, Between(1, MOST_CODES, "[]")] | None = None
    fit_prior: bool = True
    class_prior: Any = None

    model_: BayesModel = fitted()

    fits_shards: ClassVar[bool] = True
    _fits_one_class: ClassVar[bool] = True
    _grows_schema: ClassVar[bool] = True

    def _fit_whole(self, sample: Sample, context: FitContext) -> None:
        # Classes without weight keep their place in the counts, since a later batch may bring them.
        self.classes_, self.present_ = np.asarray(sample.classes), np.arange(sample.class_count)
        self._fit_batch(self.class_weighted(sample), context, first=True)

    def _fit_batch(self, sample: Sample, context: FitContext, first: bool) -> None:
        schema = sample.table.schema
        plan = self._choose_likelihoods(schema)
        if sharded_table(sample):
            by_shard = map_shards(sample, context, lambda shard: BayesCounts.of(shard, *plan, FitContext()))
            parts = [Part(counts, schema, self.present_) for counts in by_shard]
            counts = add_counts(parts, schema, *plan, len(self.classes_))
        else:
            counts = BayesCounts.of(sample, *plan, context)
        if not first:
            parts = [Part(self.model_.counts, self.schema_, self.present_), Part(counts, schema, self.present_)]
            counts = add_counts(parts, schema, *plan, len(self.classes_))
        self._keep(schema, counts)

    def _read_batch(self, source: Source) -> Table:
        names, width = self.schema_.names, self.schema_.width
        categorical = column_positions(names, width, self.categorical_features, "categorical_features")
        return encode(grown_schema(self.schema_, source, categorical), source, type(self).__name__)

    def merge(self, other: NaiveBayesClassifier) -> Self:
        """A new model, as if fitted on the rows of both, with this one's settings."""
        self.require_fitted()
        other.require_fitted()
        if self.class_weight != other.class_weight or self.class_weight == "balanced":
            raise ValueError("to be merged, two models need the same class_weight, and it cannot be 'balanced'")
        schema = united_schema(self.schema_, other.schema_)
        alike = self.classes_.dtype.kind == other.classes_.dtype.kind
        labels = np.concatenate([self.classes_, other.classes_], dtype=None if alike else object)
        merged = copy.copy(self)
        merged.classes_, positions = listed_classes(labels)
        merged.present_ = np.arange(len(merged.classes_))
        ours, theirs = np.split(positions, [len(self.classes_)])
        parts = [Part(self.model_.counts, self.schema_, ours), Part(other.model_.counts, other.schema_, theirs)]
        merged._keep(schema, add_counts(parts, schema, *self._choose_likelihoods(schema), len(merged.classes_)))
        return merged

    def _choose_likelihoods(self, schema: Schema) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's likelihood and threshold."""
        numbers, counts = Likelihood[self.numbers.upper()], Likelihood[self.counts.upper()]
        by_kind = np.full(len(Kind), counts if schema.is_sparse else numbers, np.int8)
        by_kind[[Kind.DATE, Kind.CATEGORY, Kind.TEXT, Kind.EMPTY]] = (
            Likelihood.KERNEL if numbers == Likelihood.KERNEL else Likelihood.GAUSSIAN,
            Likelihood.CATEGORICAL,
            Likelihood.BERNOULLI if counts >= Likelihood.CATEGORICAL else counts,
            by_kind[Kind.EMPTY] if schema.is_sparse else Likelihood.GAUSSIAN,
        )
        if not schema.is_sparse and self._booleans_are_bernoulli():
            by_kind[Kind.BOOLEAN] = Likelihood.BERNOULLI
        by_column = by_kind.take(schema.kinds)
        for key, name in (self.likelihoods or {}).items():
            (column,) = column_positions(schema.names, schema.width, [key], "likelihoods")
            if str(name).upper() not in Likelihood.__members__:
                raise ValueError(f"likelihoods gives {key!r} the unknown likelihood {name!r}")
            chosen = Likelihood[name.upper()]
            is_fixed = schema.is_sparse or schema.kinds[column] in (Kind.CATEGORY, Kind.TEXT)
            if is_fixed and chosen != by_column[column]:
                raise ValueError(f"{key!r} cannot be {name!r}: categories are 'categorical', and text follows `counts`")
            by_column[column] = chosen
        likelihoods = by_column.take(schema.feature_columns)
        thresholds = np.full(len(likelihoods), np.nan)
        if len(binary := np.flatnonzero(likelihoods == Likelihood.BERNOULLI.value)):
            if schema.is_sparse and (self.binarize or 0) < 0:
                raise ValueError("binarize cannot be negative for a sparse matrix")
            is_number = schema.is_sparse or schema.kinds[schema.feature_columns[binary]] == Kind.NUMBER
            thresholds[binary] = np.where(is_number, np.nan if self.binarize is None else self.binarize, 0)
        return likelihoods, thresholds

    def _booleans_are_bernoulli(self) -> bool:
        """In a preset they are numbers, as in scikit-learn."""
        return type(self) is NaiveBayesClassifier

    def _given_priors(self) -> Any:
        return self.class_prior

    def _keep(self, schema: Schema, counts: BayesCounts) -> None:
        priors = counts.totals if self.fit_prior else np.ones(len(counts.totals))
        if (given := self._given_priors()) is not None:
            priors = np.array(given, np.float64)
            if priors.shape != counts.totals.shape:
                raise ValueError(f"the priors must be one number for each of the {len(counts.totals)} classes")
            if not ((priors >= 0).all() and np.isclose(priors.sum(), 1) and priors @ counts.totals > 0):
                raise ValueError("the priors must sum to 1, not be negative, and allow some class that has rows")
        smoothing = float(self.alpha), float(self.var_smoothing), int(self.min_categories or 0), bool(self.norm)
        self.schema_, self.model_ = schema, BayesModel(schema, counts, priors, *smoothing)

    def _scores(self, table: Table, threads: int, finish: Any = None) -> np.ndarray:
        scores, unseen = self.model_.score(table, threads, finish)
        if unseen:
            message = f"{unseen} cells with a code not seen in training are treated as missing"
            warnings.warn(message, UnseenCategoryWarning, stacklevel=2)
        return scores

    def _proba(self, table: Table, threads: int) -> np.ndarray:
        return self._scores(table, threads, softmax_rows)

    def predict_table(self, table: Table, threads: int) -> np.ndarray:
        return self._scores(table, threads).argmax(axis=1)

    def predict_joint_log_proba(self, X: Any) -> np.ndarray:
        """log P(row, class)."""
        return self._scores(self.read_table(X), self.threads)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        return scipy.special.log_softmax(self.predict_joint_log_proba(X), axis=1)

    @property
    def likelihoods_(self) -> dict[str, str]:
        """The likelihood of each column."""
        by_column = dict(zip(self.schema_.feature_columns.tolist(), self.model_.counts.likelihoods, strict=True))
        return {self.schema_.name(column): Likelihood(by_column[column]).name.lower() for column in sorted(by_column)}

    @property
    def class_count_(self) -> np.ndarray:
        return self.model_.counts.totals

    @property
    def class_log_prior_(self) -> np.ndarray:
        return self.model_.log_priors

    @property
    def class_prior_(self) -> np.ndarray:
        return np.exp(self.model_.log_priors)

    @property
    def theta_(self) -> np.ndarray:
        """The means [classes, Gaussian features]."""
        features = self.model_.features(Likelihood.GAUSSIAN)
        return self.model_.moments(features)[0] + self.model_.counts.origins[features]

    @property
    def var_(self) -> np.ndarray:
        return self.model_.moments(self.model_.features(Likelihood.GAUSSIAN))[1]

    def _validate_fitted(self) -> None:
        require(isinstance(self.model_, BayesModel) and self.model_.schema is self.schema_, "naive Bayes model")
        require(len(self.model_.priors) == len(self.present_) == len(self.classes_), "classes")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = self.numbers in ("multinomial", "complement", "categorical")
        tags.input_tags.categorical = self.numbers == "categorical"
        tags.classifier_tags.poor_score = self.numbers not in ("gaussian", "kernel")
        return tags
