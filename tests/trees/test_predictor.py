"""The predictor against a recursive walk, on random trees with every kind of node."""

import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_allclose

from fenlei.table.categories import Categories
from fenlei.table.cells import Kind
from fenlei.table.schema import Schema
from fenlei.table.typed import Table
from fenlei.trees.layout import LEAF, SPREAD, STOP, Trees
from fenlei.trees.predictor import add_predictions, decision_paths

LEVELS = [3, 70, 4000, 0, 0, 0]
STRIDES = [1, 5, 256]  # the levels that occur lie this far apart, so that some share a bit of a small bitset


def random_tree(random, features, outputs):
    nodes, levels, branches, size = [], [], [], 1
    while len(nodes) < size:
        if size > 60 or random.random() < 0.2:
            nodes.append((LEAF, 0, 0, 0, 0))
            continue
        feature = random.choice(features)
        routed = []
        if LEVELS[feature]:
            routed = np.unique(random.integers(0, min(LEVELS[feature], 12), random.integers(1, 9))) * STRIDES[feature]
        children = random.choice([2, 2, 3]) if len(routed) else 2
        nodes.append((feature, size, children, random.integers(STOP, children), len(routed)))
        levels += list(routed)
        branches += list(random.integers(0, children, len(routed)))
        size += children
    feature, *links = np.array(nodes, np.int32).T.copy()
    threshold = random.choice([-np.inf, -1, 0, 0.1, 1, np.inf], size)
    pure = np.eye(outputs)[random.integers(0, outputs, size)]
    value = np.where(random.random((size, 1)) < 0.5, pure, random.normal(size=(size, outputs)))
    routes = np.array(levels, np.int32), np.array(branches, np.int32)
    return Trees(np.array([0, size]), feature, threshold, *links, *routes, random.uniform(1, 9, size), value)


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


def random_table(random, rows, missing, layout):
    cells = np.column_stack([random.integers(0, [3, 14, 14], (rows, 3)), random.choice([-1, 0, 0.1, 2], (rows, 3))])
    cells[:, :3] *= STRIDES
    cells[random.random(cells.shape) < missing] = np.nan
    kinds = np.array([Kind.CATEGORY if count else Kind.NUMBER for count in LEVELS], np.int8)
    categories = {column: Categories(list(map(str, range(LEVELS[column])))) for column in range(3)}
    schema = Schema(None, kinds, categories, {}, layout == "sparse")
    if layout == "sparse":
        return cells, Table(schema, cells[:, :3], scipy.sparse.csr_array(cells[:, 3:]))
    return cells.astype(layout), Table(schema, cells.astype(layout), None)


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
