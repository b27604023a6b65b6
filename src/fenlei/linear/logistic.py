"""Logistic regression."""

import math
import warnings
from typing import Any, ClassVar, Literal

import numpy as np
import scipy.special
from sklearn.exceptions import ConvergenceWarning

from fenlei.base.context import FitContext
from fenlei.base.incremental import IncrementalClassifier
from fenlei.base.parameters import NonNegative, OpenShare, check_parameters, fitted
from fenlei.base.sample import Sample
from fenlei.compute.exponentials import softmax_rows
from fenlei.compute.jit import kernel
from fenlei.compute.probabilities import softmax
from fenlei.compute.threads import serial_blas
from fenlei.linear.families import Family
from fenlei.linear.fitting import Fit
from fenlei.linear.losses import BINOMIAL, MULTINOMIAL
from fenlei.linear.memory import LossMemory, WithMemory
from fenlei.linear.model import LinearModel
from fenlei.linear.shard import Design, Shard
from fenlei.linear.solver import minimise
from fenlei.linear.summary import Summary, summarise
from fenlei.records import require
from fenlei.table.typed import Table


@kernel
def _multiply_out(scores: np.ndarray, order: np.ndarray, logs: np.ndarray) -> None:
    """logs[row, order[s]] = ln σ(scores[row, s]) + Σ ln σ(−scores[row, t]) over the stages t before s."""
    for row in range(len(scores)):
        passed = 0.0
        for stage in range(scores.shape[1]):
            score = scores[row, stage]
            passed -= math.log1p(math.exp(-abs(score)))
            logs[row, order[stage]] = passed + min(score, 0.0)
            passed -= max(score, 0.0)
        logs[row, order[-1]] = passed


class LogisticRegression(LinearModel, IncrementalClassifier):
    """Minimises  Σ weight · log loss + alpha · (l1_ratio · Σ |w| + ½ (1 − l1_ratio) · Σ w²).

    With more than two classes, "multinomial" fits a softmax and "ovr" each class against the rest. "sequential" asks
    whether a row is of the first class in `class_order`; among the rest, whether it is of the second; and so on.

    >>> LogisticRegression().fit([[0], [1], [4], [5]], ["low", "low", "high", "high"]).predict([[3.5]]).tolist()
    ['high']
    """

    alpha: NonNegative | Literal["cv"] = 1.0
    multi_class: Literal["multinomial", "ovr", "sequential"] = "multinomial"
    class_order: Any = None
    threshold: OpenShare | None = None

    scheme_: str = fitted()  # "binary", or `multi_class` as it was in fitting
    order_: list[int] = fitted()  # positions in `present_`, in the order of the sequence
    memories_: list[LossMemory] = fitted()

    _alpha_is_per_weight: ClassVar[bool] = False

    def _settle_scheme(self) -> None:
        self._require_two_classes_for_threshold()
        labels = self.classes_[self.present_].tolist()
        self.scheme_ = "binary" if len(labels) == 2 else self.multi_class
        given = [] if self.class_order is None else list(self.class_order)
        if self.class_order is not None and self.multi_class != "sequential":
            raise ValueError("class_order is only for multi_class='sequential'")
        if len(set(given)) < len(given):
            raise ValueError("class_order names a class twice")
        known = self.classes_.tolist()
        # As in class_weight, a class that this fold lacks is harmless as long as every class here is named.
        if (unknown := [label for label in given if label not in known]) and not set(known) <= set(given):
            raise ValueError(f"class_order names {unknown[0]!r}, which is not among the classes {known}")
        named = [labels.index(label) for label in given if label in labels]
        self.order_ = named + [position for position in range(len(labels)) if position not in named]

    def _require_two_classes_for_threshold(self) -> None:
        if self.threshold is not None and len(self.classes_) != 2:
            raise ValueError(f"a threshold needs two classes, but there are {len(self.classes_)}")

    def _families(self) -> list[Family]:
        self._settle_scheme()
        return self._fitted_families()

    def _fitted_families(self) -> list[Family]:
        order = self.order_
        match self.scheme_:
            case "binary":
                return [Family(BINOMIAL)]
            case "multinomial":
                return [Family(MULTINOMIAL, len(order))]
            case "ovr":
                return [Family(BINOMIAL, positive=label) for label in range(len(order))]
        return [Family(BINOMIAL, positive=label, excluded=tuple(order[:at])) for at, label in enumerate(order[:-1])]

    def _keep_fits(self, fits: list[Fit]) -> None:
        self.memories_ = [LossMemory.after(fit.objective, fit.solution) for fit in fits]

    def _fit_batch(self, sample: Sample, context: FitContext, first: bool) -> None:
        if first and isinstance(self.alpha, str):
            raise ValueError("alpha='cv' needs all rows at once: give partial_fit a number, or call fit first")
        if first:
            design = self._design(sample, context.threads)
        else:
            design, before = Design(self.hyperplanes_.recipe, sample.table, context.threads), self._fitted_families()
        shard, alpha = Shard(design, sample, None, context), self.alpha_ if isinstance(self.alpha, str) else self.alpha
        problems = self._problems(design.recipe, alpha)
        if first:
            self.memories_ = [LossMemory.blank((design.recipe.width + 1, each.family.outputs)) for each in problems]
        elif before != [problem.family for problem in problems]:
            raise ValueError("multi_class and class_order cannot change between batches")
        memories, self.n_iter_ = [], 0
        with serial_blas:
            for problem, memory in zip(problems, self.memories_, strict=True):
                objective = problem.objective(WithMemory(shard.under(problem.family), memory))
                solution = minimise(objective, objective.point(memory.at), problem.settings)
                if not solution.converged:
                    warnings.warn("this batch did not converge: raise max_iter", ConvergenceWarning, stacklevel=3)
                memories.append(LossMemory.after(objective, solution))
                self.n_iter_ = max(self.n_iter_, solution.steps)
        self._keep(design.recipe, alpha, [memory.at for memory in memories])
        self.memories_, self.inference_ = memories, []

    def _logits(self, table: Table, threads: int) -> np.ndarray:
        """[rows, present classes], whose softmax is the probabilities."""
        scores = self.hyperplanes_.outputs(table, threads)
        if self.scheme_ == "multinomial":
            return scores
        if self.scheme_ == "ovr":
            return scipy.special.log_expit(scores)
        logits = np.zeros((len(scores), len(self.order_)))
        if self.scheme_ == "binary":
            logits[:, 1:] = scores
        else:
            _multiply_out(scores, np.array(self.order_), logits)
        return logits

    def _proba(self, table: Table, threads: int) -> np.ndarray:
        if self.scheme_ == "binary":
            return softmax(self.hyperplanes_.outputs(table, threads))
        if self.scheme_ == "multinomial":
            return self.hyperplanes_.outputs(table, threads, softmax_rows)
        softmax_rows(logits := self._logits(table, threads))
        return logits

    def decide(self, probabilities: np.ndarray) -> np.ndarray:
        if self.threshold is None:
            return super().decide(probabilities)
        check_parameters(self)
        self._require_two_classes_for_threshold()
        return (probabilities[:, 1] >= self.threshold).astype(np.intp)

    def predict_log_proba(self, X: Any) -> np.ndarray:
        table = self.read_table(X)
        logits = np.zeros((len(table), 1)) if self._is_constant else self._logits(table, self.threads)
        return self.over_all_classes(scipy.special.log_softmax(logits, axis=1), -np.inf)

    def decision_function(self, X: Any) -> np.ndarray:
        """The linear scores; for "sequential", whose stages are not classes, the log probabilities."""
        table = self.read_table(X)
        if self._is_constant:
            return self.constant_scores(len(table))
        read = self._logits if self.scheme_ == "sequential" else self.hyperplanes_.outputs
        return self.decision_scores(read(table, self.threads))

    @property
    def coef_(self) -> np.ndarray:
        """[outcomes_, coef_names_], in the user's units."""
        return self.hyperplanes_.in_user_units()[0]

    @property
    def intercept_(self) -> np.ndarray:
        return self.hyperplanes_.in_user_units()[1]

    @property
    def outcomes_(self) -> np.ndarray:
        """The class that each row of `coef_` speaks for."""
        labels = self.classes_[self.present_]
        return {"binary": labels[1:], "sequential": labels[self.order_[:-1]]}.get(self.scheme_, labels)

    def summary(self, level: float = 0.95) -> Summary:
        """Coefficients and odds ratios; if alpha is 0, with standard errors, p-values and intervals at `level`."""
        self.require_fitted()
        if self._is_constant:
            raise ValueError("only one class had any weight, so there are no coefficients")
        labels = [str(label) for label in self.outcomes_]
        first = self.classes_[self.present_[0]]
        notes = []
        if self.scheme_ == "multinomial" and not self.alpha_ and self.inference_:
            outcomes = [f"{label} against {first}" for label in labels[1:]]
        else:
            others = {"binary": first, "sequential": "the later classes"}.get(self.scheme_, "the rest")
            outcomes = labels if self.scheme_ == "multinomial" else [f"{label} against {others}" for label in labels]
        if self.class_weight is not None:
            notes.append(
                "Class weights count as repeated rows, so intercepts and errors describe the reweighted table."
            )
        return summarise(self, "Logistic regression", outcomes, "odds ratio", level, notes)

    def _validate_fitted(self) -> None:
        count = len(self.present_)
        require(self.scheme_ in (("binary",) if count == 2 else ("multinomial", "ovr", "sequential")), "scheme")
        require(isinstance(self.order_, list) and sorted(self.order_) == list(range(count)), "class order")
        families = self._fitted_families()
        self._require_planes(sum(family.outputs for family in families))
        require(len(self.inference_) in (0, len(families)), "inference")
        shapes = [(self.hyperplanes_.recipe.width + 1, family.outputs) for family in families]
        require([isinstance(memory, LossMemory) and memory.at.shape for memory in self.memories_] == shapes, "memory")
