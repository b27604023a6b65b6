"""Shapley values against their definition, summed over every coalition."""

import dataclasses
import itertools
import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from trees.random_trees import random_table, random_tree

import fenlei
from contract.estimators import mixed, numbers
from fenlei.base.context import FitContext
from fenlei.reasons.tree_models import shapley_values
from fenlei.trees.layout import LEAF, SPREAD, STOP, Trees


def brute_force(worth, count):
    """The empty coalition's worth, and each player's Shapley value."""
    worths = {
        members: worth(members) for size in range(count + 1) for members in itertools.combinations(range(count), size)
    }
    values = [
        sum(
            (worths[tuple(sorted((*others, player)))] - worths[others]) / (count * math.comb(count - 1, len(others)))
            for others in worths
            if player not in others
        )
        for player in range(count)
    ]
    return worths[()], np.array(values)


def expected_value(tree, row, known, node=0):
    """The row decides the splits on the `known` features, and the training rows' shares the others."""
    feature = tree.feature[node]
    if feature == LEAF:
        return tree.value[node].astype(float)
    branch = SPREAD
    if feature in known:
        cell, branch, span = float(row[feature]), tree.missing[node], slice(*tree.route_bounds[node : node + 2])
        routes = dict(zip(tree.route_level[span].tolist(), tree.route_branch[span], strict=True))
        if not np.isnan(cell):
            branch = routes.get(cell, STOP if branch == SPREAD else branch) if routes else cell > tree.threshold[node]
    if branch == STOP:
        return tree.value[node]
    if branch != SPREAD:
        return expected_value(tree, row, known, tree.first_child[node] + int(branch))
    children = tree.first_child[node] + np.arange(tree.child_count[node])
    return np.average([expected_value(tree, row, known, child) for child in children], 0, tree.cover[children])


def tree_brute_force(trees, row, players):
    def worth(members):
        known = np.flatnonzero(np.isin(players, members)).tolist()
        return np.array([expected_value(trees.sliced(at, at + 1), row, known) for at in range(len(trees))])

    return brute_force(worth, max(players) + 1)


@pytest.mark.parametrize("layout", ["float32", "sparse"])
@pytest.mark.parametrize(("outputs", "width", "players"), [(1, 2, [0, 1, 2, 3, 4, 5]), (3, 3, [0, 1, 2, 3, 3, 0])])
def test_trees_with_every_kind_of_node(layout, outputs, width, players):
    random = np.random.default_rng(outputs)
    cells, table = random_table(random, 70, 0.2, layout)
    trees = Trees.joined([random_tree(random, range(6), outputs) for _ in range(4)])
    baseline, values = shapley_values(trees, table, width, FitContext(threads=2), np.array(players))
    for row in (0, 13, 41, 69):
        empty, expected = tree_brute_force(trees, cells[row], players)
        assert_allclose(baseline, empty.reshape(-1, width).sum(axis=0), atol=1e-12)
        assert_allclose(
            values[row, : len(expected)], expected.reshape(len(expected), -1, width).sum(axis=1), atol=1e-12
        )


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model", [fenlei.C45Classifier(), fenlei.ID3Classifier(), fenlei.RandomForestClassifier(3)], ids=str
)
def test_fitted_trees(model, classes):
    X, y = mixed(80)
    model.fit(X, y % classes)
    rows = X[X.isna().any(axis=1)][:3]
    trees, found = getattr(model, "trees_", None) or model.tree_, fenlei.explain(model, rows)
    for cells, contributions in zip(model.read_table(rows).dense, found.contributions, strict=True):
        assert_allclose(contributions, tree_brute_force(trees, cells, range(6))[1].mean(axis=1), atol=1e-7)


def test_a_path_through_more_players_than_the_points_make_exact():
    """Each column sets one row apart, so the tree is a chain."""
    X, y = np.eye(600), np.random.default_rng(0).normal(size=600) * 1.02 ** np.arange(600)
    model = fenlei.DecisionTreeRegressor().fit(X, y)
    assert model.get_depth() > 520
    assert_allclose(fenlei.explain(model, X[:8]).output[:, 0], y[:8], atol=1e-7)


def test_a_node_without_cover():
    X, y = numbers()
    model = fenlei.DecisionTreeRegressor(max_depth=3).fit(X, y)
    model.tree_ = dataclasses.replace(model.tree_, cover=np.where(model.tree_.feature == LEAF, 0, model.tree_.cover))
    assert_allclose(fenlei.explain(model, X).output[:, 0], model.predict(X), atol=1e-12)


def against_background(ask, row, background):
    def worth(members):
        return ask(background.assign(**{row.index[at]: row.iloc[at] for at in members})).mean(axis=0)

    return brute_force(worth, len(row))


@pytest.mark.parametrize(
    ("model", "ask"),
    [
        (fenlei.LogisticRegression(), "decision_function"),
        (fenlei.LinearSVC(), "decision_function"),
        (fenlei.NaiveBayesClassifier(), "predict_joint_log_proba"),
    ],
    ids=str,
)
def test_additive_models_against_a_background(model, ask):
    X, y = mixed()
    X = X[["amount", "plan", "member", "joined"]]
    found = fenlei.explain(model.fit(X, y), X[:1], background=X)
    baseline, values = against_background(getattr(model, ask), X.iloc[0], X)
    assert found.method == "terms"
    assert_allclose(found.baseline, baseline, atol=1e-9)
    assert_allclose(found.contributions[0], values, atol=1e-9)


@pytest.mark.parametrize(("columns", "samples", "tolerance"), [(2, 6, 1e-5), (4, 1200, 0.01)])
def test_sampling_is_exact_for_two_columns_and_converges_for_more(columns, samples, tolerance):
    X, y = mixed()
    X = X[["amount", "plan", "visits", "member"][:columns]]
    model = fenlei.SVC(probability=True, random_state=0).fit(X, y)
    found = fenlei.explain(model, X[5:6], background=X[:3], samples=samples)
    baseline, values = against_background(model.predict_proba, X.iloc[5], X[:3])
    assert_allclose(found.baseline, baseline, atol=1e-5)
    assert_allclose(found.contributions[0], values, atol=tolerance)
