"""The predictor against a recursive walk, on random trees with every kind of node."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from trees.random_trees import random_table, random_tree

from fenlei.trees.layout import LEAF, SPREAD, STOP, Trees
from fenlei.trees.predictor import add_predictions, decision_paths


def walk(tree, row, node=0, share=1.0):
    """Yields (node, share, whether the row ends there)."""
    branch = STOP
    if tree.feature[node] != LEAF:
        cell, branch = float(row[tree.feature[node]]), tree.missing[node]
        span = slice(*tree.route_bounds[node : node + 2])
        routes = dict(zip(tree.route_level[span].tolist(), tree.route_branch[span], strict=True))
        if not np.isnan(cell):
            branch = routes.get(cell, STOP if branch == SPREAD else branch) if routes else cell > tree.threshold[node]
    yield node, share, branch == STOP
    children = tree.first_child[node] + np.arange(tree.child_count[node])
    if branch == SPREAD:
        for child in children:
            yield from walk(tree, row, child, share * tree.cover[child] / tree.cover[children].sum())
    elif branch != STOP:
        yield from walk(tree, row, children[int(branch)], share)


@pytest.mark.parametrize("layout", ["float32", "float64", "sparse"])
@pytest.mark.parametrize(("features", "missing"), [([3, 4, 5], 0), ([3, 5], 0.2), (range(6), 0.2)])
@pytest.mark.parametrize(("rows", "count", "outputs", "width"), [(1, 40, 1, 1), (90, 9, 1, 3), (600, 2, 6, 6)])
def test_predictions_match_a_recursive_walk(layout, features, missing, rows, count, outputs, width):
    random = np.random.default_rng(rows)
    cells, table = random_table(random, rows, missing, layout)
    parts = [random_tree(random, features, outputs) for _ in range(count)]
    expected, shares = np.ones((rows, width)), np.zeros((rows, len(parts[0].feature)))
    for index, tree in enumerate(parts):
        for row in range(rows):
            for node, share, ends in walk(tree, cells[row]):
                expected[row, index * outputs % width :][:outputs] += ends * share * tree.value[node]
                if index == 0:
                    shares[row, node] = share
    trees, out = Trees.joined(parts), np.ones((rows, width))
    trees.validate()
    add_predictions(trees, table, out, 2)
    assert_allclose(out, expected, atol=1e-12)
    assert_allclose(decision_paths(parts[0], table).toarray(), shares)
