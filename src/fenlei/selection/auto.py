"""AutoClassifier: try every family, blend the best, and say honestly how well the result will do."""

import copy
import dataclasses
import math
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal, Self

import numpy as np
from sklearn.base import clone

from fenlei.base.context import FitContext
from fenlei.base.display import Reportable
from fenlei.base.estimator import Classifier
from fenlei.base.parameters import Count, Positive, fitted
from fenlei.base.sample import Sample
from fenlei.base.sharded import sharded_table
from fenlei.base.splits import SplitPlan
from fenlei.base.targets import encode_labels, finite_numbers, one_per_row
from fenlei.cluster.shards import Shards, is_sharded, open_shards
from fenlei.records import require, require_array, require_indices
from fenlei.selection import findings, results, sampled
from fenlei.selection.blend import Blend
from fenlei.selection.candidates import Candidate
from fenlei.selection.clock import clock
from fenlei.selection.decisions import positive_position, stakes_of_costs
from fenlei.selection.drift import DriftWarning, Profile, findings_for
from fenlei.selection.estimate import Estimate, estimate_of_one
from fenlei.selection.first_run import compile_side_by_side
from fenlei.selection.held_out import HeldOut, Probe
from fenlei.selection.ids import find_id_columns
from fenlei.selection.inspection import inspect
from fenlei.selection.labels import check_class_count, describe, distinct_labels, name_of
from fenlei.selection.launch import Request, SearchContext, run_search
from fenlei.selection.metrics import METRICS
from fenlei.selection.runner import Runner
from fenlei.selection.search import Limits, Search, standings_of
from fenlei.selection.units import some_rows
from fenlei.svm.margins import MarginClassifier
from fenlei.table.cells import Kind, to_number
from fenlei.table.schema import column_positions
from fenlei.table.series import as_numbers, as_series, declared_kind, factorize, is_from
from fenlei.table.sources import Source, open_source
from fenlei.table.typed import Table
lazy from fenlei.selection.cluster_runner import ClusterRunner

_PACKAGE = str(Path(__file__).parents[1])
_PROBE_ROWS = 20_000, 5000  # to learn from, and held out

MetricName = Literal["log_loss", "accuracy", "balanced_accuracy", "f1", "roc_auc", "average_precision"]


class AutoClassifier(Reportable, Classifier):
    """Cross-validates candidates of every family for at most `budget` seconds, and blends the best.

    With `trials` it tries that many, however long they take, and a seed then always gives the same model. After
    fitting, `estimate_` says how the model will do on new rows, `leaderboard_` how each family did, and `findings_`
    what there is to know about the table. docs/search.md describes the parameters and the method.
    """

    budget: Positive = dataclasses.field(default=60, kw_only=False)
    models: list | tuple | None = dataclasses.field(default=None, kw_only=False)
    metric: MetricName = dataclasses.field(default="log_loss", kw_only=False)
    trials: Count | None = None
    positive: Any = None
    costs: dict[Any, float] | None = None
    max_predict_time: Positive | None = None
    features: Literal["auto"] | list | tuple = "auto"
    ignore: list | tuple | None = None
    id_columns: Literal["auto"] | list | tuple = "auto"
    find_groups: bool = True

    model_: Blend = fitted()
    stakes_: np.ndarray = fitted()  # by class: `predict` gives the highest probability times its stake
    positive_: Any = fitted()
    models_: list[Classifier] = fitted()
    leaderboard_: list[dict[str, Any]] = fitted()
    trials_: list[dict[str, str]] = fitted()
    estimate_: Estimate = fitted()
    validation_: str = fitted()
    held_out_: HeldOut = fitted()
    findings_: list[findings.Finding] = fitted()
    profile_: Profile = fitted()
    id_columns_: list[str] = fitted()
    target_: str | None = fitted()
    row_count_: int = fitted()  # those with a label
    table_length_: int = fitted()  # with or without

    fits_shards = True
    _fits_one_class = True

    def fit(
        self,
        X: Any,
        y: Any,
        sample_weight: Any = None,
        groups: Any = None,
        time: Any = None,
        *,
        client: Any = None,
        watch: Callable[[results.Status], object] | None = None,
        runner: Runner | None = None,
    ) -> Self:
        """Rows of one of the `groups` are held out together, and with `time` only after those that they follow.

        A Dask `client` runs the fits on its workers. X may then also be a Dask frame or a folder of Parquet files, and
        the other arguments names of its columns. `watch` is called several times a second. `runner` runs the fits in
        place of this machine's threads.
        """
        context, source = self.new_context(), open_shards(X, client) if is_sharded(X) else open_source(X)
        if isinstance(source, Shards):
            client, shards = source.client, source
            source = shards.without(y, sample_weight, groups)
            y, sample_weight, groups, time = map(shards.column, (y, sample_weight, groups, time))
        runner = runner or (client and ClusterRunner(client))
        started, rows = clock.now(), source.row_count
        plan = SplitPlan(_read_groups(groups, rows), _read_times(time, rows))
        if name_of(sample_weight):
            sample_weight = finite_numbers(sample_weight, rows, describe(sample_weight, "sample_weight", "weight"))
        sample = self.read_sample(source, y, sample_weight)
        if unlabelled := int(np.count_nonzero(sample.y < 0)):
            sample = sample.take(np.flatnonzero(sample.y >= 0))
        if not len(sample):
            raise ValueError("every row that has a label has a weight of zero")
        extras: dict[str, Any] = {"started": started, "watch": watch, "runner": runner, "target": name_of(y)}
        self.fit_sample(sample, SearchContext(context.seed, context.threads, plan, **extras))
        self.findings_ = findings.unlabelled_rows(unlabelled, self.target_) + self.findings_
        self.table_length_ = rows
        return self

    def _given_kinds(self, source: Source) -> dict[int, Kind]:
        ignored = column_positions(source.names, source.width, self.ignore, "ignore")
        if len(set(ignored)) == source.width:
            raise ValueError("there is nothing to learn from: every column is ignored")
        return super()._given_kinds(source) | dict.fromkeys(ignored, Kind.IGNORED)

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
        context = SearchContext.of(context)
        if not sharded_table(sample):
            self._search(sample, self.models, self.features, context)
            return
        part = sampled.searched_part(sample, context.seed)
        context = dataclasses.replace(context, started=clock.now())  # the table has only now been read
        if len(part) == len(sample):
            self._search(part, self.models, self.features, context)
            return
        self._search(part, sampled.models_for_shards(self.models), [], context)
        self.model_ = sampled.refitted(self.model_, sample.with_table(sample.table.narrowed(self.schema_)), context)
        self.findings_ = [finding for finding in self.findings_ if finding["kind"] != "budget"]
        self.findings_.append(sampled.sample_finding(len(part), len(sample)))
        self.row_count_ = len(sample)

    def _search(self, sample: Sample, models: Any, features: Any, context: SearchContext) -> None:
        labels, schema, present = self.classes_.tolist(), sample.table.schema, self.present_
        class_rows = self.over_all_classes(np.bincount(sample.y, sample.repeats)[None])[0].astype(int).tolist()
        positive = positive_position(self.positive, labels, class_rows)
        stakes = None if self.costs is None else stakes_of_costs(self.costs, labels)[present]
        if not (context.runner or self.trials):  # a few trials need few of the learners
            compile_side_by_side(models, context.threads)
        # Inside an ensemble, the table still has these columns.
        unwanted = column_positions(schema.names, schema.width, self.ignore, "ignore")
        inspection = inspect(sample, self._ids(sample.table), unwanted, self.find_groups, context)
        sample, context = inspection.sample, dataclasses.replace(context, plan=inspection.plan)
        self.schema_, self.id_columns_ = sample.table.schema, [*map(schema.name, inspection.id_columns)]
        leaks = [name for finding in inspection.findings if finding["kind"] == "leak" for name in finding["columns"]]
        self.profile_ = Profile.of(
            sample.table, [at for at in range(schema.width * bool(leaks)) if schema.name(at) in leaks]
        )

        inner_positive = int(positive == present[-1]) if len(labels) == 2 else 1
        cap, limits = self.max_predict_time or math.inf, Limits(self.trials, context.started, self.budget)
        request = Request(models, features, self.metric, inner_positive, stakes, cap, limits)
        search, was_interrupted = run_search(sample, request, context)

        self.positive_, self.target_ = labels[positive] if len(labels) == 2 else None, context.target
        self.row_count_, self.table_length_ = len(sample), int(sample.rows.max()) + 1
        self.validation_ = search.layout.sentence(inspection.kept_together)
        self.findings_ = inspection.findings + findings.class_sizes(labels, class_rows, positive, self.target_)
        self._keep_leaderboard(search, context.random())
        self._keep_estimate(search, context.random())
        self._keep_model(search, context.seed)
        if was_interrupted:
            self.findings_ += findings.interrupted(len(search.leaders[0]))
            warnings.warn(self.findings_[-1]["message"], skip_file_prefixes=(_PACKAGE,))

    def _ids(self, table: Table) -> list[int]:
        if self.id_columns == "auto":
            return sorted(find_id_columns(table))
        return sorted(set(column_positions(table.schema.names, table.schema.width, self.id_columns, "id_columns")))

    def _keep_leaderboard(self, search: Search, random: np.random.Generator) -> None:
        leaders = results.leaders(search)
        self.leaderboard_ = [entry | results.interval_of(search, trial, random) for trial, entry in leaders]
        self.models_ = [self._as_estimator(trial.candidate) for trial, _ in leaders]
        self.trials_ = [
            {"name": results.name_of_trial(trial), "family": trial.candidate.family, "state": trial.state}
            for trial in search.trials
        ]
        self.findings_ += findings.failed_candidates({t.candidate.name: t.cause for t in search.trials if t.cause})
        fastest = min(entry["predict_seconds"] for entry in self.leaderboard_)
        self.findings_ += findings.slow_prediction(fastest, self.max_predict_time or math.inf)

    def _as_estimator(self, candidate: Candidate) -> Classifier:
        """One that needs derived features is a search of itself alone, which derives them."""
        estimator = clone(candidate.estimator)
        if candidate.features:
            return clone(self).set_params(models=[estimator], features=list(candidate.features), trials=1)
        return estimator.set_params(probability=True) if isinstance(estimator, MarginClassifier) else estimator

    def _keep_estimate(self, search: Search, random: np.random.Generator) -> None:
        (scored, choice), truth = search.leaders, search.judge.truth
        assert choice is not None
        probabilities, predicted = search.judge.nested(standings_of(scored), choice)
        self.estimate_ = estimate_of_one(
            truth, probabilities, random, predicted=predicted, reach=results.reach_of(search)
        )
        self.stakes_ = self.over_all_classes(choice.stakes[None])[0]
        rows, present = search.layout.sample.rows[search.layout.held], self.present_
        self.held_out_ = HeldOut(
            rows, present[truth.y], truth.weights, self.over_all_classes(probabilities), present[predicted]
        )

    def _keep_model(self, search: Search, seed: int) -> None:
        self.model_, of_first_split, learned_rows = results.blends_of(search)
        self.findings_ += findings.short_budget(learned_rows, self.row_count_)
        rehearsal, sample = copy.copy(self), search.layout.sample
        rehearsal.model_, rehearsal.held_out_ = of_first_split, dataclasses.replace(self.held_out_)
        parts = (
            sample.take(some_rows(sample.y, rows, count, seed))
            for rows, count in zip(search.layout.splits[0], _PROBE_ROWS, strict=True)
        )
        relabelled = (
            dataclasses.replace(p, y=self.present_[p.y].astype(np.int32), classes=self.classes_) for p in parts
        )
        vars(self.held_out_)["probe"] = Probe(rehearsal, *relabelled)

    @property
    def oof_proba_(self) -> np.ndarray:
        """Each row's probabilities from fits and choices made without it; NaN if it was never held out.

        The one exception is boosting's number of rounds, which the held-out rows of one split decide.
        """
        probabilities = np.full((self.table_length_, len(self.classes_)), np.nan)
        probabilities[self.held_out_.rows] = self.held_out_.probabilities
        return probabilities

    @property
    def threshold_(self) -> float | None:
        """With two classes, `predict` gives `positive_` where its probability is above this."""
        if len(self.classes_) != 2:
            return None
        return float(1 - self.stakes_[self.classes_.tolist().index(self.positive_)] / self.stakes_.sum())

    def typical_rows(self, count: int, seed: int) -> Table:
        """A reference for explanations, which needs no training rows."""
        return self.profile_.typical_rows(self.schema_, count, seed)

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities * self.stakes_).argmax(axis=1)

    def read_table(self, X: Any) -> Table:
        table = super().read_table(X)
        for finding in findings_for(self, table):
            warnings.warn(finding["message"], DriftWarning, skip_file_prefixes=(_PACKAGE,))
        return table

    def _proba(self, table: Table, threads: int) -> np.ndarray:
        if len(self.schema_.feature_columns) < table.feature_count:
            table = table.narrowed(self.schema_)  # an ensemble lends its own table, ids and all
        return self.model_.proba_table(table, threads)

    def _validate_fitted(self) -> None:
        parts = (self.model_, Blend), (self.profile_, Profile), (self.held_out_, HeldOut), (self.validation_, str)
        require(all(isinstance(part, kind) for part, kind in parts), "search")
        self.model_.validate_for(self.schema_, len(self.present_))
        self.profile_.validate_for(self.schema_)
        require_array(self.stakes_, np.float64, self.classes_.shape, "stakes")
        require(self.positive_ in (self.classes_.tolist() if len(self.classes_) == 2 else [None]), "positive class")
        require(self.held_out_.probabilities.shape[1] == len(self.classes_), "held-out rows")
        require([type(self.row_count_), type(self.table_length_)] == [int, int], "description")
        require_indices(self.held_out_.rows, self.table_length_, "held-out rows")
        texts = [self.target_ or "", *self.id_columns_, *(finding["message"] for finding in self.findings_)]
        texts += [entry["name"] for entry in self.leaderboard_] + [trial["state"] for trial in self.trials_]
        require(all(isinstance(text, str) for text in texts), "description")
        keys = self.metric, "low", "high", "fit_seconds", "predict_seconds", "weight"
        numbers = [entry[key] for entry in self.leaderboard_ for key in keys]
        numbers += [scores[key] for scores in self.estimate_.values() for key in ("value", "low", "high", "baseline")]
        require(all(isinstance(number, float | None) for number in numbers), "scores")
        require(set(self.estimate_) <= set(METRICS), "scores")


def _read_groups(groups: Any, row_count: int) -> np.ndarray | None:
    if groups is None:
        return None
    codes, _ = factorize(one_per_row(groups, row_count, "groups"))
    return np.where(codes < 0, -1 - np.arange(row_count), codes)  # a row of no group is a group of its own


def _read_times(time: Any, row_count: int) -> np.ndarray | None:
    if time is None:
        return None
    series, what = as_series(time), describe(time, "time", "time")
    if (kind := declared_kind(series.dtype)) is None:
        try:
            series = np.array([to_number(cell, Kind.DATE) for cell in series])
        except ValueError:
            raise ValueError(f"{what} must hold dates or numbers") from None
    return finite_numbers(as_numbers(series) if kind == Kind.DATE else series, row_count, what)
