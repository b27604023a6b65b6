"""Random trees with every kind of node, and tables for them."""

import numpy as np
import scipy.sparse

from fenlei.table.categories import Categories
from fenlei.table.cells import Kind
from fenlei.table.schema import Schema
from fenlei.table.typed import Table
from fenlei.trees.layout import LEAF, STOP, Trees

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
