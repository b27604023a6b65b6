"""AdaBoost: discrete (Freund and Schapire; SAMME for more classes), real and gentle (Friedman, Hastie and Tibshirani).

A member with the class probabilities p adds c to the class scores, and a row of class y has its weight multiplied by
exp(−c_y). With K classes, and the member's weight α:

    discrete   c = 2 α ([k is p's likeliest] − 1/K),   α = rate · ½ (ln((1 − e) / e) + ln(K − 1))
    real       c = α (ln p − mean ln p),               α = rate
    gentle     c = 2 α (p − 1/K),                      α = rate
"""

import dataclasses
import functools
import math
from typing import Any, Literal

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.estimator import Classifier
from fenlei.base.parameters import check_parameters, fitted
from fenlei.base.sample import Sample
from fenlei.ensemble.additive import OVERSHOOTING_RATE, AdditiveClassifier
from fenlei.ensemble.members import check_member, fit_member, opinion, tree_models, validate_members
from fenlei.ensemble.steps import LEAST_WEIGHT, scale_by_leaf
from fenlei.records import Record, require, require_array
from fenlei.table.typed import Table, read_only
from fenlei.trees.binary import Grower, ranks_of
from fenlei.trees.cart import DecisionTreeClassifier
from fenlei.trees.layout import Trees
from fenlei.trees.predictor import predictions
from fenlei.trees.structure import importances, validate_trees

_LEAST_ERROR = 1e-10  # gives a perfect member a finite weight
_LEAST_PROBABILITY = 1e-4  # and a pure leaf a finite vote


def _likeliest(probabilities: np.ndarray) -> np.ndarray:
    """Rounded, so that a tie does not hang on the order in which weights were summed."""
    return np.rint(probabilities * 1e9).argmax(axis=1)


def _votes(probabilities: np.ndarray, algorithm: str) -> np.ndarray:
    """c / α."""
    classes = probabilities.shape[1]
    if algorithm == "real":
        logs = np.log(np.maximum(probabilities, _LEAST_PROBABILITY))
        return logs - logs.mean(axis=1, keepdims=True)
    if algorithm == "discrete":
        probabilities = _likeliest(probabilities)[:, None] == np.arange(classes)
    return 2 * (probabilities - 1 / classes)


def _as_scores(votes: np.ndarray) -> np.ndarray:
    return votes[:, 1:] - votes[:, :1] if votes.shape[1] == 2 else votes


class Committee(Record):
    members: Trees | list[Classifier]
    weights: np.ndarray
    errors: np.ndarray
    algorithm: str

    def first(self, count: int) -> Committee:
        members = self.members.sliced(0, count) if isinstance(self.members, Trees) else self.members[:count]
        return Committee(members, self.weights[:count], self.errors[:count], self.algorithm)

    @functools.cached_property
    def scoring_trees(self) -> Trees:
        trees = self.members
        assert isinstance(trees, Trees)
        weights = np.repeat(self.weights, np.diff(trees.bounds))[:, None]
        return dataclasses.replace(trees, value=weights * _as_scores(_votes(trees.value, self.algorithm)))

    def scores(self, table: Table, threads: int, only: int | None) -> np.ndarray:
        if isinstance(self.members, Trees):
            trees = self.scoring_trees
            return predictions(trees if only is None else trees.sliced(only, only + 1), table, threads)
        total: Any = 0.0
        for index in range(len(self.members)) if only is None else [only]:
            probabilities = opinion(self.members[index], table, threads, as_vote=self.algorithm == "discrete")
            total = total + self.weights[index] * _votes(probabilities, self.algorithm)
        return _as_scores(total)

    def validate(self) -> None:
        require(isinstance(self.members, Trees | list) and self.algorithm in ("discrete", "real", "gentle"), "members")
        for array in (self.weights, self.errors):
            require_array(array, np.float64, (len(self.members),), "members")


class _AnyMembers:
    """Fits each round's member. `fit` returns probabilities, and the weight of each class behind each of them."""

    def __init__(self, estimator: Any, sample: Sample, as_votes: bool) -> None:
        self._estimator, self._sample, self._as_votes = estimator, sample, as_votes
        self._members: list[Classifier] = []

    def fit(self, weights: np.ndarray, context: FitContext) -> tuple[np.ndarray, np.ndarray]:
        sample = self._sample.reweighted(weights.copy())
        self._members.append(fit_member(self._estimator, sample, context.child(len(self._members))))
        by_class = np.equal.outer(sample.y, np.arange(sample.class_count)) * weights[:, None]
        return opinion(self._members[-1], sample.table, context.threads, as_vote=self._as_votes), by_class

    def reweigh(self, weights: np.ndarray, factors: np.ndarray) -> None:
        np.maximum(weights * factors[np.arange(len(weights)), self._sample.y], LEAST_WEIGHT, out=weights)

    def members(self) -> Trees | list[Classifier]:
        return self._members


class _TreeMembers:
    """The same for plain CART trees, which are grown into one set and judged by leaf instead of by row."""

    def __init__(self, tree: DecisionTreeClassifier, sample: Sample, rounds: int, threads: int) -> None:
        check_parameters(tree)
        ranks, self._y, self._nodes = ranks_of(sample, threads), read_only(sample.y), slice(0, 0)
        self._grower = Grower(sample, ranks, tree.rules_for(sample), sample.class_count, rounds, note_leaves=True)

    def fit(self, weights: np.ndarray, context: FitContext) -> tuple[np.ndarray, np.ndarray]:
        nodes = self._nodes = self._grower.grow(weights, context.seed ^ self._nodes.stop << 24, context)
        draft = self._grower.draft
        return draft.value[nodes], draft.value[nodes] * (draft.cover[nodes] * (draft.first_child[nodes] == 0))[:, None]

    def reweigh(self, weights: np.ndarray, factors: np.ndarray) -> None:
        scale_by_leaf(weights, self._grower.leaves, self._nodes.start, self._y, factors)

    def members(self) -> Trees | list[Classifier]:
        return Trees.joined([self._grower.trees()])


class AdaBoostClassifier(AdditiveClassifier):
    """Boosts any classifier that takes weights; by default, stumps.

    It stops early after a perfect member and, if discrete, before one that is no better than chance.
    """

    estimator: Any = dataclasses.field(default=None, kw_only=False)
    algorithm: Literal["discrete", "real", "gentle"] = "discrete"

    committee_: Committee = fitted()

    def _base(self) -> Any:
        return DecisionTreeClassifier(max_depth=1) if self.estimator is None else self.estimator

    def _fit(self, sample: Sample, context: FitContext) -> None:
        base, is_discrete, classes = self._base(), self.algorithm == "discrete", sample.class_count
        check_member(base, needs_weights=True, needs_probabilities=not is_discrete)
        if type(base) is DecisionTreeClassifier and not base.ccp_alpha and base.class_weight is None:
            fitter: _AnyMembers | _TreeMembers = _TreeMembers(base, sample, self.n_estimators, context.threads)
        else:
            fitter = _AnyMembers(base, sample, is_discrete)
        # The weights always add up to the count of rows, as a penalised or pruned member expects.
        rows, alphas, errors = float(sample.repeats.sum()), [], []
        weights = np.maximum(sample.weights * (rows / sample.weights.sum()), LEAST_WEIGHT)
        for done in range(self.n_estimators):
            context.checkpoint(done / self.n_estimators)
            probabilities, by_class = fitter.fit(weights, context)
            error = float(by_class[_likeliest(probabilities)[:, None] != np.arange(classes)].sum() / by_class.sum())
            is_chance = is_discrete and error > 1 - 1 / classes - 1e-9
            if is_chance and done:
                break
            alpha = float(self.learning_rate)
            if is_discrete:
                alpha *= 0 if is_chance else math.log((1 - error) * (classes - 1) / max(error, _LEAST_ERROR)) / 2
            alphas.append(alpha)
            errors.append(error)
            if is_chance or error < _LEAST_ERROR:
                break
            factors = np.exp((-alpha * _votes(probabilities, self.algorithm)).clip(-200, 200))
            fitter.reweigh(weights, factors * (rows / (factors * by_class).sum()))
        self.committee_ = Committee(fitter.members(), np.array(alphas), np.array(errors), self.algorithm).first(
            len(alphas)
        )
        if self.learning_rate >= OVERSHOOTING_RATE:
            self.committee_ = self.committee_.first(self._best_round_count(sample, context.threads))

    def _round_count(self) -> int:
        return len(self.committee_.weights)

    def _scores(self, table: Table, threads: int, only: int | None = None) -> np.ndarray:
        return self.committee_.scores(table, threads, only)

    def _validate_fitted(self) -> None:
        require(isinstance(self.committee_, Committee), "members")
        members = self.committee_.members
        (validate_trees if isinstance(members, Trees) else validate_members)(members, self.schema_, len(self.present_))

    @property
    def estimator_weights_(self) -> np.ndarray:
        """Each round's α."""
        self.require_fitted()
        return self.committee_.weights

    @property
    def estimator_errors_(self) -> np.ndarray:
        """Each round's share of the weight that its member got wrong."""
        self.require_fitted()
        return self.committee_.errors

    @property
    def estimators_(self) -> list[Classifier]:
        self.require_fitted()
        members = self.committee_.members
        return tree_models(self, self._base(), members) if isinstance(members, Trees) else members

    @property
    def feature_importances_(self) -> np.ndarray:
        """The members' importances, averaged by their weights."""
        weights, members = self.estimator_weights_, self.committee_.members
        if isinstance(members, Trees):
            return importances(members, self.schema_, self._base().criterion != "gini", weights)
        return weights @ [member.feature_importances_ for member in members] / (weights.sum() or 1)
