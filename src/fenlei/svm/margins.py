"""The base of the SVM classifiers: classes meet in binary contests, whose decision values may be calibrated."""

import collections
import dataclasses
import functools
import itertools
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.utils.metaestimators import available_if

from fenlei.base.context import FitContext
from fenlei.base.estimator import Classifier
from fenlei.base.parameters import fitted
from fenlei.base.progress import shown
from fenlei.base.sample import Sample
from fenlei.compute.threads import serial_blas
from fenlei.records import require_array
from fenlei.svm.probability import against_the_rest_probabilities, coupled_probabilities, fit_sigmoid
from fenlei.svm.problem import Problem, Solution
from fenlei.svm.small import MOST_ROWS
from fenlei.svm.votes import count_votes
from fenlei.table.typed import Table

_CALIBRATION_FOLDS = 5
_BLOCK_CELLS = 1 << 23  # of decision values, which grow with the square of the classes

type Contest = tuple[int, int | None]  # the positive class, and the negative one or None for all the rest
type _Solver = Callable[[list[Problem], FitContext], list[Solution]]
type _Scorer = Callable[[Solution, np.ndarray, FitContext], np.ndarray]  # of some rows, less the intercept


@functools.cache
def contests_of(class_count: int, is_pairwise: bool) -> list[Contest]:
    if is_pairwise:
        return list(itertools.combinations(range(class_count), 2))
    return [(1, None)] if class_count == 2 else [(positive, None) for positive in range(class_count)]


def _entrants(y: np.ndarray, contest: Contest) -> np.ndarray:
    return np.arange(len(y)) if contest[1] is None else np.flatnonzero((y == contest[0]) | (y == contest[1]))


def _meets(contests: list[Contest], sizes: np.ndarray) -> list[list[int]]:
    """Small classes form teams. The contests between two teams are held together, as they share their rows."""
    teams, rows = [0], 0
    for size in sizes.tolist():
        teams.append(teams[-1] + (rows + size > MOST_ROWS // 2))
        rows = size + rows * (teams[-1] == teams[-2])
    meets = collections.defaultdict(list)
    for index, (positive, negative) in enumerate(contests):
        meets[index if negative is None else (teams[positive + 1], teams[negative + 1])].append(index)
    return list(meets.values())


class MarginClassifier(Classifier):
    """A learner calls `_hold_contests` in its fit, and writes `_outputs`."""

    probability: bool = False
    verbose: bool | int | None = False

    sigmoids_: np.ndarray | None = fitted()  # [slope and offset, contests]

    @property
    def _is_pairwise(self) -> bool:
        return False

    @property
    def _breaks_ties(self) -> bool:
        return False

    @property
    def _contest_count(self) -> int:
        classes = len(self.present_)
        return classes * (classes - 1) // 2 if self._is_pairwise or classes == 2 else classes

    def _outputs(self, table: Table, threads: int) -> np.ndarray:
        """float64 [rows, contests]."""
        raise NotImplementedError

    def _hold_contests(
        self,
        sample: Sample,
        costs: np.ndarray,
        solve: _Solver,
        score: _Scorer,
        context: FitContext,
        most_at_once: int | None = None,
    ) -> list[Solution]:
        """Solve each contest on all the rows and, for probabilities, again on each fold.

        Threads beyond `most_at_once` help inside the contests.
        """
        contests = contests_of(sample.class_count, self._is_pairwise)
        folds = context.plan.folds(sample, _CALIBRATION_FOLDS, context.seed) if self.probability else []
        parts = [np.arange(len(sample)), *(training for training, _ in folds)]
        solutions: dict[tuple[int, int], Solution] = {}  # by part and contest
        weights = sample.weights * (sample.repeats.sum() / sample.weights.sum())

        def hold(task: tuple[int, list[int]], context: FitContext) -> None:
            part, meet = task
            own = [contests[index] for index in meet]
            entered = parts[part]
            if self._is_pairwise:
                entered = entered[
                    np.bincount(np.array(own).ravel(), minlength=sample.class_count)[sample.y[entered]] > 0
                ]
            labels, problems = sample.y[entered], []
            for contest in own:
                rows = entered[_entrants(labels, contest)]
                problems.append(Problem.of_sides(rows, sample.y[rows] == contest[0], costs[rows]))
            found = solve(problems, dataclasses.replace(context, threads=threads_each))
            solutions.update(zip([(part, index) for index in meet], found, strict=True))

        def calibrate(index: int, context: FitContext) -> np.ndarray:
            all_rows, scores = [np.empty(0, np.int64)], [np.empty(0)]
            for part, (_, held) in enumerate(folds, 1):
                found = solutions[part, index]
                all_rows.append(held[_entrants(sample.y[held], contests[index])])
                # A fold that lacked one of the classes has no terms, and knows nothing about the contest.
                scores.append(score(found, all_rows[-1], context) + (found.intercept if len(found.terms) else 0.0))
            rows = np.concatenate(all_rows)
            return fit_sigmoid(np.concatenate(scores), sample.y[rows] == contests[index][0], weights[rows])

        tasks = list(itertools.product(range(len(parts)), _meets(contests, np.bincount(sample.y))))
        at_once = min(context.threads, len(tasks), most_at_once or len(tasks))
        threads_each = context.threads // at_once
        with serial_blas, shown(context, type(self).__name__, bool(self.verbose)) as context:
            abreast = dataclasses.replace(context, threads=at_once)
            if len(tasks) > 1:
                abreast.map(hold, tasks)
            else:
                hold(tasks[0], context)
            quiet = dataclasses.replace(context, progress=None)
            self.sigmoids_ = np.column_stack(quiet.map(calibrate, range(len(contests)))) if self.probability else None
        return [solutions[0, index] for index in range(len(contests))]

    def _scores(self, table: Table, threads: int, breaks_ties: bool) -> np.ndarray:
        outputs = self._outputs(table, threads)
        if not self._is_pairwise:
            return outputs
        scores = np.zeros((len(outputs), len(self.present_)))
        count_votes(outputs, breaks_ties, np.empty(len(self.present_)), scores)
        return scores

    def predict_table(self, table: Table, threads: int) -> np.ndarray:
        if self._is_constant or self.sigmoids_ is not None:
            return super().predict_table(table, threads)
        scores = self._in_blocks(lambda part: self._scores(part, threads, self._breaks_ties), table)
        return self.present_[(scores[:, 0] > 0).astype(np.intp) if scores.shape[1] == 1 else scores.argmax(axis=1)]

    def decision_table(self, table: Table, threads: int) -> np.ndarray:
        """[rows, present classes], or one column for two."""
        return self._in_blocks(lambda part: self._scores(part, threads, True), table)

    def decision_function(self, X: Any) -> np.ndarray:
        table = self.read_table(X)
        if self._is_constant:
            return self.constant_scores(len(table), -1.0)
        return self.decision_scores(self.decision_table(table, self.threads))

    def _proba(self, table: Table, threads: int) -> np.ndarray:
        if (sigmoids := self.sigmoids_) is None:
            raise ValueError(f"this {type(self).__name__} has no probabilities: fit it with probability=True")

        def probabilities(part: Table) -> np.ndarray:
            logits = self._outputs(part, threads) * sigmoids[0] + sigmoids[1]
            if self._is_pairwise:
                return coupled_probabilities(logits, len(self.present_))
            return against_the_rest_probabilities(logits)

        return self._in_blocks(probabilities, table)

    @available_if(lambda self: self.probability)
    def predict_proba(self, X: Any) -> np.ndarray:
        return super().predict_proba(X)

    def _in_blocks(self, function: Callable[[Table], np.ndarray], table: Table) -> np.ndarray:
        rows = _BLOCK_CELLS // self._contest_count + 1
        if len(table) <= rows:
            return function(table)
        return np.concatenate([function(table.take(slice(at, at + rows))) for at in range(0, len(table), rows)])

    def _validate_sigmoids(self) -> None:
        if self.sigmoids_ is not None:
            require_array(self.sigmoids_, np.float64, (2, self._contest_count), "sigmoids")
