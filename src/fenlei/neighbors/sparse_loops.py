"""Exact search among sparse rows. Distances are as in `tree_loops.py`; rows are CSR with sorted columns.

Σ|x − q|ᵖ = Σ|x|ᵖ + Σ|q|ᵖ − Σ(|x|ᵖ + |q|ᵖ − |x − q|ᵖ), where the last sum needs only the columns that both have. That
form cancels, so it only decides which rows are worth measuring directly.
"""

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.neighbors.nearest import clear_ranking, offer, rank

_ROUNDING = 1e-11


@inline
def _term(difference: float, p: float) -> float:
    return difference * difference if p == 2 else abs(difference) if p == 1 or p == np.inf else abs(difference) ** p


@inline
def _distance(
    points: tuple[np.ndarray, ...], row: int, queries: tuple[np.ndarray, ...], query: int, scales: np.ndarray, p: float
) -> float:
    a, a_stop, b, b_stop = points[0][row], points[0][row + 1], queries[0][query], queries[0][query + 1]
    total = 0.0
    while a < a_stop or b < b_stop:
        a_column = points[1][a] if a < a_stop else len(scales)
        b_column = queries[1][b] if b < b_stop else len(scales)
        in_a, in_b = a_column <= b_column, b_column <= a_column
        difference = (points[2][a] if in_a else 0.0) - (queries[2][b] if in_b else 0.0)
        term = _term(difference * scales[min(a_column, b_column)], p)
        total = max(total, term) if p == np.inf else total + term
        a, b = a + in_a, b + in_b
    return total


@kernel
def search_sparse(
    points: tuple[np.ndarray, ...],
    postings: tuple[np.ndarray, ...],
    norms: np.ndarray,
    scales: np.ndarray,
    p: float,
    queries: tuple[np.ndarray, ...],
    shared: np.ndarray,
    ranking: np.ndarray,
    found: tuple[np.ndarray, ...],
    voters: tuple[np.ndarray, ...],
) -> None:
    """`postings` is the scaled points as CSC, `norms` their Σ|x|ᵖ, and `shared` zeroed scratch, one for each."""
    bounds, rows, values = postings
    for query in range(len(found[0])):
        norm = 0.0
        for at in range(queries[0][query], queries[0][query + 1] if p != np.inf else 0):
            column = queries[1][at]
            cell = queries[2][at] * scales[column]
            term = _term(cell, p)
            norm += term
            start, stop = np.uint64(bounds[column]), np.uint64(bounds[column + 1])
            if p == 2:
                for posting in range(start, stop):
                    shared[np.uint32(rows[posting])] += 2 * cell * values[posting]
            else:
                for posting in range(start, stop):
                    shared[rows[posting]] += term + _term(values[posting], p) - _term(values[posting] - cell, p)
        group, k = found[3][query], found[0].shape[1]
        clear_ranking(ranking)
        for row in range(len(norms) if p != np.inf else 0):
            most = (norm + norms[row]) * (1 + _ROUNDING) - shared[row]
            if most < ranking[k] and (group < 0 or group != voters[2][row]):
                rank(ranking, most)
        last = ranking[k]
        for row in range(len(norms)):
            if not (norm + norms[row]) * (1 - _ROUNDING) - shared[row] > last:
                last = min(last, offer(found, voters, query, row, _distance(points, row, queries, query, scales, p)))
            shared[row] = 0.0
