"""TreeSHAP for each model that is a sum of trees. The players are the user's columns, so a text is one."""

import dataclasses
import functools
import weakref
from typing import Any

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.estimator import Classifier, Estimator
from fenlei.compute.threads import parallel_blocks
from fenlei.ensemble.adaboost import AdaBoostClassifier
from fenlei.ensemble.bagging import BaggingClassifier
from fenlei.ensemble.boosting.model import GradientBoosting
from fenlei.ensemble.forests import ExtraTreesClassifier, RandomForestClassifier
from fenlei.ensemble.logitboost import LogitBoostClassifier
from fenlei.reasons.parts import Parts, Scale
from fenlei.reasons.tree_shap import LANES, MOST_ROWS, add_tree_shap, new_path
from fenlei.table.typed import Table
from fenlei.trees.layout import LEAF, SPREAD, Trees
from fenlei.trees.predictor import walker_of
from fenlei.trees.single import SingleTree, SingleTreeClassifier
from fenlei.trees.structure import depths

_MOST_POINTS = 256  # exact for 512 players on a path, and exact to rounding for thousands
_MOST_PATH_CELLS = 1 << 22
_BLOCK_VISITS, _MOST_BLOCK_ROWS = 1 << 22, 512
_Forest = RandomForestClassifier | ExtraTreesClassifier


@functools.cache
def _gauss_legendre(count: int) -> np.ndarray:
    """Points on (0, 1), and their weights."""
    points, weights = np.polynomial.legendre.leggauss(count)
    return np.array([points + 1, weights]) / 2


class _Game:
    """Who plays at each node, and each tree's points. Working this out takes as long as explaining several rows."""

    def __init__(self, trees: Trees, feature_players: np.ndarray) -> None:
        self.feature_players = feature_players
        is_split, self.players = trees.feature != LEAF, np.zeros(len(trees.feature), np.int32)
        self.used, self.players[is_split] = np.unique_inverse(feature_players[trees.feature[is_split]])
        deepest = np.maximum.reduceat(depths(trees), trees.bounds[:-1])
        counts, kinds = np.unique_inverse(((np.minimum(deepest, len(self.used)) + 1) // 2).clip(1, _MOST_POINTS))
        self.rules = np.hstack([_gauss_legendre(count) for count in counts.tolist()])
        self.rule_bounds = np.column_stack([counts.cumsum() - counts, counts.cumsum()])[kinds]
        self.depth, self.points = int(deepest.max()), int(counts[-1])


_games: weakref.WeakKeyDictionary[Trees, _Game] = weakref.WeakKeyDictionary()


def shapley_values(
    trees: Trees,
    table: Table,
    width: int,
    context: FitContext,
    feature_players: np.ndarray | None = None,
    first_output: int = 0,
) -> tuple[np.ndarray, np.ndarray]:
    """The baseline [width] and the values [rows, players, width] of what `add_predictions` adds."""
    if feature_players is None:
        feature_players = table.schema.feature_columns
    game = _games.get(trees)
    if game is None or not np.array_equal(game.feature_players, feature_players):
        game = _games[trees] = _Game(trees, feature_players)
    used, value = game.used, np.ascontiguousarray(trees.value[:, first_output:])
    shape = game.depth, len(used), value.shape[1], game.points
    run = MOST_ROWS if len(table) > LANES and MOST_ROWS * shape[0] * shape[2] * shape[3] < _MOST_PATH_CELLS else LANES
    walker, values = walker_of(trees, table), np.zeros((len(table), table.schema.width, width))
    model = walker.steps, walker.nodes, trees.bounds[:-1], value, game.players, game.rule_bounds, game.rules

    def block(start: int, stop: int) -> np.ndarray:
        context.checkpoint(start / len(table))
        rows, path = stop - start, new_path(*shape, run)
        cells, shapley = np.zeros((walker.width, rows + run)), np.zeros((len(used), width, rows + run))
        cells[:, :rows] = walker.cells(table, start, stop).T
        for first_row in range(0, rows, run):
            add_tree_shap(*model, path, cells, first_row, baseline := np.zeros(width), shapley)
        values[start:stop, used] = shapley[:, :, :rows].transpose(2, 0, 1)
        return baseline

    rows = min(_BLOCK_VISITS // len(value), _MOST_BLOCK_ROWS, len(table) // context.threads) // run * run
    return parallel_blocks(block, len(table), max(rows, run), context.threads)[0], values


def is_sum_of_trees(model: Estimator) -> bool:
    if isinstance(model, BaggingClassifier):
        return all(isinstance(member, SingleTree | _Forest) for member in model.estimators_)
    if isinstance(model, AdaBoostClassifier):  # the vote of a row that C4.5 spreads is no sum over its leaves
        members = model.committee_.members
        return isinstance(members, Trees) or all(
            isinstance(member, SingleTree) and not (member.tree_.missing == SPREAD).any() for member in members
        )
    return isinstance(model, SingleTree | _Forest | GradientBoosting | LogitBoostClassifier)


def tree_parts(model: Estimator, table: Table, context: FitContext) -> Parts:
    if isinstance(model, GradientBoosting):
        scale: Scale = "log prediction" if getattr(model, "loss", None) == "poisson" else "prediction"
        parts = Parts("score" if isinstance(model, Classifier) else scale, *_of_boosting(model, table, context))
    elif isinstance(model, BaggingClassifier):
        parts = Parts("probability", *_of_bagging(model, table, context))
    elif isinstance(model, AdaBoostClassifier | LogitBoostClassifier):
        trees = model.trees_ if isinstance(model, LogitBoostClassifier) else _scoring_trees(model)
        parts = Parts("score", *shapley_values(trees, table, _score_width(model), context))
    elif isinstance(model, _Forest | SingleTreeClassifier):
        trees = model.tree_ if isinstance(model, SingleTreeClassifier) else model.trees_
        parts = Parts("probability", *_of_shares(trees, table, context))
    else:
        assert isinstance(model, SingleTree)
        parts = Parts("prediction", *shapley_values(model.tree_, table, 1, context))
    return parts.by_class(model) if isinstance(model, Classifier) else parts


def _score_width(model: Classifier) -> int:
    return 1 if len(model.present_) == 2 else len(model.present_)


def _of_shares(trees: Trees, table: Table, context: FitContext) -> tuple[np.ndarray, np.ndarray]:
    """The mean of trees whose values are class shares. Of two, one class's says it all."""
    if trees.value.shape[1] != 2:
        baseline, values = shapley_values(trees, table, trees.value.shape[1], context)
        return baseline / len(trees), values / len(trees)
    baseline, values = shapley_values(trees, table, 1, context, first_output=1)
    signs = np.array([-1, 1]) / len(trees)
    return baseline * signs + [1, 0], values * signs


def _of_bagging(model: BaggingClassifier, table: Table, context: FitContext) -> tuple[np.ndarray, np.ndarray]:
    classes, members = len(model.present_), model.estimators_
    baseline, values = np.zeros(classes), np.zeros((len(table), table.schema.width, classes))
    for done, member in enumerate(members):
        context.checkpoint(done / len(members))
        if member._is_constant:
            baseline[member.present_] += 1
        else:
            parts = tree_parts(member, table.narrowed(member.schema_), context.child(done))
            baseline, values = baseline + parts.baseline, values + parts.contributions
    return baseline / len(members), values / len(members)


def _scoring_trees(model: AdaBoostClassifier) -> Trees:
    committee = model.committee_
    if not isinstance(committee.members, Trees):
        members: list[Any] = committee.members
        trees = [dataclasses.replace(one.tree_, value=one.over_all_classes(one.tree_.value)) for one in members]
        committee = dataclasses.replace(committee, members=Trees.joined(trees))
    return committee.scoring_trees


def _of_boosting(model: GradientBoosting, table: Table, context: FitContext) -> tuple[np.ndarray, np.ndarray]:
    """A category's statistics belong to its column. Those of a pair are one player, whose two columns get half each."""
    width, statistics, columns = len(model.baseline_), model.statistics_, table.schema.width
    if statistics is None:
        baseline, values = shapley_values(model.trees_, table, width, context)
        return model.baseline_ + baseline, values
    first, second = statistics.sources.T
    pairs, dense_columns = np.flatnonzero(second >= 0), table.schema.dense_columns
    owners = dense_columns[first]
    owners[pairs] = columns + np.arange(len(pairs))
    players = np.concatenate([np.arange(columns), np.repeat(owners, statistics.values.shape[1])])
    wider = statistics.apply(table, context.threads)
    baseline, values = shapley_values(model.trees_, wider, width, context, players[wider.schema.feature_columns])
    for player, features in enumerate(statistics.sources[pairs], columns):
        values[:, dense_columns[features]] += values[:, [player]] / 2
    return model.baseline_ + baseline, values[:, :columns]
