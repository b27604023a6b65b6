"""AutoClassifier: try candidates within a time budget, keep the best, and say honestly how well it will do."""

import dataclasses
from collections.abc import Callable
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import clone

from fenlei.base.context import FitContext
from fenlei.base.estimator import Classifier
from fenlei.base.parameters import Positive, fitted
from fenlei.base.sample import Sample
from fenlei.base.splits import SplitPlan
from fenlei.base.targets import encode_labels, finite_numbers, one_per_row
from fenlei.records import require, require_array
from fenlei.selection import findings
from fenlei.selection.budget import Budget
from fenlei.selection.candidates import candidates_for
from fenlei.selection.estimate import Estimate, estimate_of_best
from fenlei.selection.labels import check_class_count, distinct_labels, name_of
from fenlei.selection.metrics import METRICS
from fenlei.selection.search import Search
from fenlei.table.cells import Kind, to_number
from fenlei.table.schema import column_positions
from fenlei.table.series import as_numbers, as_series, declared_kind, factorize, is_from
from fenlei.table.sources import open_source
from fenlei.table.typed import Table


class AutoClassifier(Classifier):
    """Cross-validates candidates for at most `budget` seconds, the final fit included and compiling not.

    `models` limits them to some families, by name, or gives estimators to try. `id_columns` are not used as features;
    by default they are found. Rows without a label are left out. After fitting:

    - `leaderboard_`: the fully scored candidates, the best first. `models_` has each as an unfitted estimator, and
      `model_` is the first, fitted.
    - `estimate_`: for each metric its `value` on new rows, a 95% interval from `low` to `high`, and the `baseline` of
      always guessing the priors. Unlike the leaderboard's scores, it is corrected for having picked the best.
    - `oof_proba_`: the best candidate's probabilities for each row when it was held out, and NaN if it never was.
    - `findings_`: what there is to know about the table, each with its `kind`, `columns` and `message`.
    """

    budget: Positive = dataclasses.field(default=60, kw_only=False)
    models: list | tuple | None = dataclasses.field(default=None, kw_only=False)
    metric: Literal["log_loss", "accuracy", "roc_auc"] = dataclasses.field(default="log_loss", kw_only=False)
    id_columns: Literal["auto"] | list | tuple = "auto"

    model_: Classifier = fitted()
    models_: list[Classifier] = fitted()
    leaderboard_: list[dict[str, Any]] = fitted()
    estimate_: Estimate = fitted()
    oof_proba_: np.ndarray = fitted()
    findings_: list[findings.Finding] = fitted()
    target_: str | None = fitted()
    row_count_: int = fitted()  # those with a label

    _fits_one_class = True

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
        *,
        progress: Callable[[float], object] | None = None,
    ) -> Self:
        """Rows of one of the `groups` are held out together, and with `time` only after those that they follow.

        `progress` is called, from any thread, with the share of the work that is done.
        """
        context, source = self.new_context(), open_source(X)
        rows = source.row_count
        plan = SplitPlan(_read_groups(groups, rows), _read_times(time, rows))
        with Budget.running(self.budget) as typing:
            sample = self.read_sample(source, y, sample_weight)
        if unlabelled := int(np.count_nonzero(sample.y < 0)):
            sample = sample.take(np.flatnonzero(sample.y >= 0))
        if not len(sample):
            raise ValueError("every row that has a label has a weight of zero")
        self.fit_sample(sample, _Context(context.seed, context.threads, plan, progress=progress, spent=typing.spent))
        self.oof_proba_ = np.pad(self.oof_proba_, [(0, rows - len(self.oof_proba_)), (0, 0)], constant_values=np.nan)
        self.target_ = name_of(y)
        self.findings_ = findings.unlabelled_rows(unlabelled, self.target_) + self.findings_
        return self

    def _read_targets(self, y: Any, row_count: int, classes: np.ndarray | None) -> tuple[np.ndarray | None, np.ndarray]:
        """A row without a label gets −1."""
        series = one_per_row(y, row_count, "y")
        codes, labels = distinct_labels(y if name_of(y) else series, row_count)
        labelled = np.flatnonzero(codes >= 0)
        series = series.iloc[labelled] if is_from("pandas", "Series", series) else series[labelled]
        if classes is None:
            check_class_count(y, labels, len(labelled))
        positions = np.full(row_count, -1, np.int32)
        classes, positions[labelled] = encode_labels(series, len(labelled), classes)
        return classes, positions

    def _fit(self, sample: Sample, context: FitContext) -> None:
        candidates, metric = candidates_for(self.models), METRICS[self.metric]
        with Budget.running(self.budget, context.spent if isinstance(context, _Context) else 0) as budget:
            ids = self._ids(sample.table)
            if ids:
                self.schema_ = self.schema_.keeping(np.setdiff1d(np.arange(self.schema_.width), ids))
                sample = sample.with_table(sample.table.narrowed(self.schema_))
            search = Search(sample, candidates, metric, context, budget)
            search.run()
            ranked = [trial.probabilities for trial in search.trials]
            self.estimate_ = estimate_of_best(search.truth, ranked, metric, context.random())
            self.model_, used_rows = search.refit()
        self.models_ = [clone(trial.candidate.estimator) for trial in search.trials]
        self.leaderboard_ = [
            {"name": trial.candidate.name, self.metric: None if np.isnan(trial.score) else trial.score}
            | {"seconds": trial.seconds}
            for trial in search.trials
        ]
        self.oof_proba_ = np.full((sample.rows.max() + 1, len(self.classes_)), np.nan)
        self.oof_proba_[search.sample.rows[search.held_out]] = self.over_all_classes(ranked[0])
        self.findings_ = findings.id_columns([*map(self.schema_.name, ids)])
        self.findings_ += findings.short_budget(used_rows, len(sample))
        self.target_, self.row_count_ = None, len(sample)

    def _ids(self, table: Table) -> list[int]:
        schema = table.schema
        if self.id_columns == "auto":
            ids = list(findings.find_id_columns(table))
        else:
            ids = sorted(set(column_positions(schema.names, schema.width, self.id_columns, "id_columns")))
        if ids and np.isin(schema.feature_columns, ids).all():
            raise ValueError(f"there is nothing to learn from but ids: {', '.join(map(repr, map(schema.name, ids)))}")
        return ids

    def _proba(self, table: Table, threads: int) -> np.ndarray:
        if (schema := self.model_.schema_) is not table.schema and len(schema.feature_columns) < table.feature_count:
            table = table.narrowed(schema)  # an ensemble lends its own table, ids and all
        return self.model_.proba_table(table, threads)

    def _validate_fitted(self) -> None:
        model = self.model_
        require(isinstance(model, Classifier) and model.schema_ is self.schema_, "chosen model")
        require(len(model.classes_) == len(self.present_), "chosen model")
        require_array(self.oof_proba_, np.float64, (None, len(self.classes_)), "held-out probabilities")
        require(isinstance(self.target_, str | None) and isinstance(self.row_count_, int), "description")
        for entry in self.leaderboard_:
            require([type(entry[key]) for key in ("name", "seconds")] == [str, float], "leaderboard")
            require(isinstance(entry[self.metric], float | None), "leaderboard")
        for scores in self.estimate_.values():
            require(
                all(isinstance(scores[key], float | None) for key in ("value", "low", "high", "baseline")), "estimate"
            )
        require(all(isinstance(finding["message"], str) for finding in self.findings_), "findings")


@dataclasses.dataclass(frozen=True)
class _Context(FitContext):
    spent: float = 0.0  # seconds of the budget, on typing the table


def _read_groups(groups: Any, row_count: int) -> np.ndarray | None:
    if groups is None:
        return None
    codes, _ = factorize(one_per_row(groups, row_count, "groups"))
    return np.where(codes < 0, -1 - np.arange(row_count), codes)  # a row of no group is a group of its own


def _read_times(time: Any, row_count: int) -> np.ndarray | None:
    if time is None:
        return None
    series = as_series(time)
    if (kind := declared_kind(series.dtype)) is None:
        try:
            series = np.array([to_number(cell, Kind.DATE) for cell in series])
        except ValueError:
            raise ValueError("time must hold dates or numbers") from None
    return finite_numbers(as_numbers(series) if kind == Kind.DATE else series, row_count, "time")
