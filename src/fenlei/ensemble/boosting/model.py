"""What the boosting classifier and regressor share: parameters, the course of a fit, and raw scores."""

import dataclasses
from collections.abc import Iterator, Mapping
from typing import Annotated, Any, ClassVar, Literal, Self

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.estimator import Estimator
from fenlei.base.parameters import Between, Count, NonNegative, OpenShare, Positive, Share, fitted
from fenlei.base.sample import Sample
from fenlei.base.sharded import sharded_table
from fenlei.ensemble.boosting.defaults import MOST_ROUNDS, Defaults, fold_count, plain_defaults, tuned_defaults
from fenlei.ensemble.boosting.losses import Loss
from fenlei.ensemble.boosting.problem import Problem
from fenlei.ensemble.boosting.statistics import CategoryStatistics, choose_sources
from fenlei.ensemble.boosting.stopping import StoppingRule
from fenlei.ensemble.boosting.targets import Recipe
from fenlei.records import require, require_array
from fenlei.table.bins import MOST_BINS
from fenlei.table.cells import Kind
from fenlei.table.schema import Schema, column_positions
from fenlei.table.typed import Table
from fenlei.trees.layout import Trees
from fenlei.trees.predictor import add_predictions

Auto = Literal["auto"]
_NO_LIMIT = 2**31 - 1


class GradientBoosting(Estimator):
    n_estimators: Count | Auto = "auto"
    learning_rate: Positive | Auto = "auto"
    max_leaf_nodes: Annotated[int, Between(2)] | Auto | None = "auto"
    max_depth: Count | None = None
    min_samples_leaf: Count | Auto = "auto"
    l1_regularization: NonNegative = 0.0
    l2_regularization: NonNegative | Auto = "auto"
    min_split_gain: NonNegative = 0.0
    subsample: Share | Auto = "auto"
    max_features: Count | Share | Literal["auto", "sqrt", "log2"] | None = "auto"
    split_noise: Annotated[float, Between(0, 1, "[]")] | Auto = "auto"
    max_bins: Annotated[int, Between(2, MOST_BINS, "[]")] | Auto = "auto"
    category_pairs: bool | Auto = "auto"
    monotonic_cst: Any = None
    early_stopping: bool | Auto = "auto"
    validation_fraction: OpenShare = 0.1
    n_iter_no_change: Count | Auto | None = "auto"
    tol: NonNegative = 1e-5
    warm_start: bool = False

    baseline_: np.ndarray = fitted()  # float64[outputs]
    trees_: Trees = fitted()  # round by round, and within a round output by output
    statistics_: CategoryStatistics | None = fitted()
    learning_rate_: float = fitted()
    gains_: np.ndarray = fitted()  # by column: how far its splits lowered the training loss
    validation_loss_: np.ndarray = fitted()  # after each round, if held-out rows decided their number

    fits_shards: ClassVar[bool] = True

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        *,
        X_val: Any = None,
        y_val: Any = None,
        sample_weight_val: Any = None,
    ) -> Self:
        """With `X_val` and `y_val`, the fit keeps the number of rounds that does best on them."""
        sample = self.read_sample(X, y, sample_weight, like=self if self._continues else None)
        if (X_val is None) != (y_val is None):
            raise ValueError("X_val and y_val must be given together")
        if X_val is not None:
            if self.early_stopping is False:
                raise ValueError("X_val is for early stopping, but early_stopping is False")
            sample.validation = self.read_sample(X_val, y_val, sample_weight_val, like=sample)
        return self.fit_sample(sample, self.new_context())

    @property
    def n_estimators_(self) -> int:
        return len(self.trees_) // len(self.baseline_)

    @property
    def feature_importances_(self) -> np.ndarray:
        """Each column's share of the gain of all splits."""
        return self.gains_ / (self.gains_.sum() or 1)

    def _loss(self, class_count: int) -> Loss:
        raise NotImplementedError

    @property
    def _continues(self) -> bool:
        return bool(self.warm_start) and "trees_" in vars(self)

    def _fit(self, sample: Sample, context: FitContext) -> None:
        is_tuned = self.n_estimators == "auto" and self.early_stopping is not False
        settings = self._settings(sample, is_tuned)
        problem = self._problem(sample, settings)
        rounds = self._rounds_to_add(problem, is_tuned)
        if not rounds:
            return
        rule = StoppingRule(
            rounds, settings.n_iter_no_change, self.tol * problem.loss.typical_size(sample, problem.baseline)
        )
        held, losses, share_done = sample.validation, np.empty(0), 0.0
        asked = self.early_stopping is True or (
            self.early_stopping == "auto" and isinstance(self.n_iter_no_change, int)
        )
        if held is None and asked:
            train, held_rows = context.plan.holdout(sample, self.validation_fraction, context.seed)
            if len(held_rows):
                sample, held = sample.take(train), sample.take(held_rows)
        if held is None and is_tuned:
            rounds, losses = _cross_validate(problem, rule, sample, context)
            share_done = 0.7

        if held is not None and sharded_table(held) and not sharded_table(sample):
            raise ValueError("X_val is on a cluster, but X is not")
        booster, statistics = problem.start(sample, held, context)
        if held is not None:
            rounds, losses = rule.run(
                [booster], context, lambda done: context.checkpoint(done / min(rounds, done + 300))
            )
        for done in range(0, rounds if held is None else 0, booster.rounds_per_call):
            context.checkpoint(share_done + (1 - share_done) * done / rounds)
            booster.advance(min(booster.rounds_per_call, rounds - done))

        trees, node_gains = booster.trees(rounds)
        schema = statistics.wider_schema if statistics else self.schema_
        gains = schema.sum_by_column(np.bincount(trees.feature + 1, node_gains, len(schema.feature_columns) + 1)[1:])
        gains = statistics.credit_columns(gains) if statistics else gains
        if self._continues:
            trees, gains = Trees.joined([self.trees_, trees]), self.gains_ + gains
        self.baseline_, self.trees_, self.statistics_ = problem.baseline, trees, statistics
        self.learning_rate_, self.gains_, self.validation_loss_ = problem.recipe.rate, gains, losses

    def _rounds_to_add(self, problem: Problem, is_tuned: bool) -> int:
        if isinstance(self.n_estimators, str):
            if self._continues:
                raise ValueError(f"to continue this fit, set n_estimators above its {self.n_estimators_} rounds")
            return MOST_ROUNDS if is_tuned else 100
        if self.n_estimators < problem.rounds_so_far:
            raise ValueError(f"with warm_start, n_estimators must be at least the {self.n_estimators_} rounds so far")
        return self.n_estimators - problem.rounds_so_far

    def _settings(self, sample: Sample, is_tuned: bool) -> Defaults:
        """The parameters, with each "auto" decided."""
        defaults = tuned_defaults(sample) if is_tuned else plain_defaults(sample)
        given = {name: getattr(self, name) for name in vars(defaults) if getattr(self, name) != "auto"}
        features = max(sample.table.feature_count, 2)
        shares = {None: 1.0, "sqrt": features**-0.5, "log2": np.log2(features) / features}
        if isinstance(self.max_features, int | np.integer):
            given["max_features"] = min(self.max_features / sample.table.feature_count, 1.0)
        elif "max_features" in given:
            given["max_features"] = shares.get(given["max_features"], given["max_features"])
        if self.max_leaf_nodes is None:
            given["max_leaf_nodes"] = min(2 ** min(self.max_depth or 31, 31), _NO_LIMIT)
        if self.n_iter_no_change is None:
            del given["n_iter_no_change"]
        if self._continues:
            given.setdefault("learning_rate", self.learning_rate_)
        return dataclasses.replace(defaults, **given)

    def _problem(self, sample: Sample, settings: Defaults) -> Problem:
        loss = self._loss(sample.class_count)
        recipe = Recipe(
            rate=float(settings.learning_rate),
            most_leaves=settings.max_leaf_nodes,
            most_depth=self.max_depth or _NO_LIMIT,
            fewest_rows=min(settings.min_samples_leaf, _NO_LIMIT),
            l1=self.l1_regularization,
            l2=settings.l2_regularization,
            least_gain=self.min_split_gain,
            row_share=settings.subsample,
            feature_share=settings.max_features,
            gain_noise=settings.split_noise,
        )
        baseline = loss.baseline(sample.y, sample.weights, sample.class_count)
        sources = choose_sources(self.schema_, sample.repeats.sum(), len(baseline), settings.category_pairs)
        problem = Problem(
            loss, recipe, settings.max_bins, sources, _directions(self.monotonic_cst, self.schema_), baseline
        )
        if not self._continues:
            return problem
        return dataclasses.replace(
            problem,
            sources=self.statistics_.sources if self.statistics_ else sources[:0],
            baseline=self.baseline_,
            rounds_so_far=self.n_estimators_,
            add_scores_so_far=lambda table, scores: add_predictions(self.trees_, table, scores, self.threads),
        )

    def _start_scores(self, table: Table, threads: int) -> tuple[Table, np.ndarray]:
        scores = np.empty((len(table), len(self.baseline_)))
        scores[:] = self.baseline_
        return self.statistics_.apply(table, threads) if self.statistics_ else table, scores

    def scores_table(self, table: Table, threads: int) -> np.ndarray:
        """float64[rows, outputs]: the baseline plus all trees."""
        table, scores = self._start_scores(table, threads)
        add_predictions(self.trees_, table, scores, threads)
        return scores

    def _staged_scores(self, X: Any) -> Iterator[np.ndarray]:
        table, scores = self._start_scores(self.read_table(X), self.threads)
        for first in range(0, len(self.trees_), len(self.baseline_)):
            add_predictions(self.trees_.sliced(first, first + len(self.baseline_)), table, scores, self.threads)
            yield scores.copy()

    def _validate_fitted(self) -> None:
        outputs = _outputs(len(getattr(self, "present_", ())))
        require_array(self.baseline_, np.float64, (outputs,), "baseline")
        require_array(self.gains_, np.float64, (self.schema_.width,), "importances")
        require(isinstance(self.trees_, Trees) and len(self.trees_) % outputs == 0, "trees")
        schema = self.schema_
        if self.statistics_ is not None:
            require(
                isinstance(self.statistics_, CategoryStatistics) and self.statistics_.schema is schema, "statistics"
            )
            schema = self.statistics_.wider_schema
        self.trees_.validate_for(schema.level_counts, len(schema.feature_columns), 1)


def _outputs(class_count: int) -> int:
    return class_count if class_count > 2 else 1


def _cross_validate(
    problem: Problem, rule: StoppingRule, sample: Sample, context: FitContext
) -> tuple[int, np.ndarray]:
    """The number of rounds for a fit on all rows, and the held-out loss after each round."""
    if (count := fold_count(len(sample))) > 1:
        splits = context.plan.folds(sample, 4, context.seed)[-count:]
    else:
        splits = [context.plan.holdout(sample, 0.2, context.seed)]
    splits = [(train, held) for train, held in splits if len(held)]
    if not splits:
        return 100, np.empty(0)
    boosters = dataclasses.replace(context, progress=None).map(
        lambda split, own: problem.start(sample.take(split[0]), sample.take(split[1]), own)[0], splits
    )
    for booster in boosters:
        booster.keeps_trees = False
    best, losses = rule.run(boosters, context, lambda done: context.checkpoint(0.7 * done / (done + 300)))
    # More rows bear more rounds.
    return round(best * 1.15), losses


def _directions(constraints: Any, schema: Schema) -> np.ndarray:
    """`monotonic_cst`, a dict by column or one value for each column, as an array."""
    directions = np.zeros(schema.width)
    if isinstance(constraints, Mapping):
        directions[column_positions(schema.names, schema.width, list(constraints), "monotonic_cst")] = [
            *constraints.values()
        ]
    elif constraints is not None:
        if np.shape(constraints) != (schema.width,):
            raise ValueError(f"monotonic_cst must have one value for each of the {schema.width} columns")
        directions[:] = constraints
    if not np.isin(directions, (-1, 0, 1)).all():
        raise ValueError("monotonic_cst must hold only -1, 0 and 1")
    for column in np.flatnonzero(directions):
        if schema.kinds[column] in (Kind.CATEGORY, Kind.TEXT):
            raise ValueError(f"monotonic_cst needs an ordered column, but {schema.name(column)!r} is not a number")
    return directions
