"""The list of nearest rows that every search fills, and the vote that is taken on it.

`found` is (distances [queries, k], rows [queries, k], tied [queries, classes + 1], groups [queries]). A query's list is
sorted by distance and then by row. `tied` holds the weight, by class, of the rows that are as near as its last but did
not fit, and then their number. `voters` is the training rows' (classes, weights, groups); a query does not see the
rows of its own group. A search may use any increasing function of the distance.
"""

import numpy as np

from fenlei.compute.jit import inline, kernel
from fenlei.compute.vectors import load, maximum, minimum, store

NO_ROW = 2**62

_LANES = 16


@kernel(allocates=True)
def nothing_found(groups: np.ndarray, count: int, k: int, class_count: int) -> tuple[np.ndarray, ...]:
    """`groups` may be empty, for queries that belong to none."""
    distances, rows, own_groups = np.empty((count, k)), np.empty((count, k), np.int64), np.empty(count, np.int64)
    for query in range(count):
        own_groups[query] = groups[query] if len(groups) else -1
        for place in range(k):
            distances[query, place], rows[query, place] = np.inf, NO_ROW
    return distances, rows, np.zeros((count, class_count + 1)), own_groups


@kernel
def take_roots(distances: np.ndarray, root: float) -> None:
    cells = distances.flat
    for at in range(distances.size):
        cells[at] = np.sqrt(cells[at]) if root == 2 else cells[at] ** (1 / root)


@inline
def ranking_width(k: int) -> int:
    """Of a row for `rank`, whose element k is the k-th smallest score that it has been given since it was cleared."""
    return 1 + -(-k // _LANES) * _LANES


@inline
def clear_ranking(ranking: np.ndarray) -> None:
    for at in range(len(ranking)):
        ranking[at] = np.inf if at else -np.inf


@inline
def rank(ranking: np.ndarray, score: float) -> None:
    """Insert into a sorted row, without a branch."""
    for at in range(len(ranking) - _LANES, 0, -_LANES):
        store(ranking, at, minimum(maximum(load(ranking, at - 1, _LANES), score), load(ranking, at, _LANES)))


@inline
def offer(
    found: tuple[np.ndarray, ...], voters: tuple[np.ndarray, ...], query: int, row: int, distance: float
) -> float:
    """Consider a row for a query's list, and return the distance of the last in it."""
    distances, rows, tied, query_groups = found
    classes, weights, groups = voters
    place = distances.shape[1] - 1
    last, left_out = distances[query, place], row
    if not distance <= last or (query_groups[query] >= 0 and query_groups[query] == groups[row]):
        return last
    if distance < last or row < rows[query, place]:
        left_out = rows[query, place]
        while place and (
            distance < distances[query, place - 1]
            or (distance == distances[query, place - 1] and row < rows[query, place - 1])
        ):
            distances[query, place], rows[query, place] = distances[query, place - 1], rows[query, place - 1]
            place -= 1
        distances[query, place], rows[query, place] = distance, row
    if distances[query, -1] < last:
        for column in range(tied.shape[1] if tied[query, -1] else 0):
            tied[query, column] = 0.0
    elif left_out != NO_ROW:
        tied[query, classes[left_out]] += weights[left_out]
        tied[query, -1] += 1
    return distances[query, -1]


@inline
def _closeness(distances: np.ndarray, place: int, by_distance: bool) -> float:
    """Relative to the nearest, so that rows at distance zero take the whole vote."""
    return distances[0] / distances[place] if by_distance and distances[place] > distances[0] else 1.0


@inline
def _vote(
    found: tuple[np.ndarray, ...],
    voters: tuple[np.ndarray, ...],
    query: int,
    k: int,
    by_distance: bool,
    inside: int,
    settled: np.ndarray,
    votes: np.ndarray,
) -> int:
    """The votes of the k nearest. Rows tied for the last places share them equally.

    `settled` holds the votes of the first `inside` rows, which are nearer than the k-th. It is brought up to date, and
    the new `inside` returned, so that the next k can go on from there.
    """
    distances, rows, tied = found[0][query], found[1][query], found[2][query]
    classes, weights, _ = voters
    edge, reach = distances[k - 1], k
    while distances[inside] < edge:
        settled[classes[rows[inside]]] += weights[rows[inside]] * _closeness(distances, inside, by_distance)
        inside += 1
    while reach < len(distances) and distances[reach] == edge:
        reach += 1
    overflows = reach == len(distances)
    # Scaled to whole numbers, so that rounding cannot decide between classes with equal votes.
    share, whole = (k - inside) * _closeness(distances, k - 1, by_distance), reach - inside + overflows * tied[-1]
    for label in range(len(votes)):
        votes[label] = whole * settled[label] + overflows * share * tied[label]
    for place in range(inside, reach):
        if rows[place] != NO_ROW:
            votes[classes[rows[place]]] += weights[rows[place]] * share
    return inside


@kernel
def take_votes(
    found: tuple[np.ndarray, ...], voters: tuple[np.ndarray, ...], by_distance: bool, shares: np.ndarray
) -> None:
    """shares[query], which starts at zero, becomes each class's share of the vote of the whole list."""
    for query in range(len(shares)):
        votes, total = shares[query], 0.0
        _vote(found, voters, query, found[0].shape[1], by_distance, np.int64(0), votes, votes)
        for label in range(len(votes)):
            total += votes[label]
        for label in range(len(votes)):
            votes[label] /= total


@kernel
def score_every_k(
    found: tuple[np.ndarray, ...],
    voters: tuple[np.ndarray, ...],
    selves: np.ndarray,
    by_distance: bool,
    scratch: np.ndarray,
    scores: np.ndarray,
) -> None:
    """scores[k − 1] += the weight of each of the queries, the rows `selves`, whose class the first k would elect."""
    settled, votes = scratch[0], scratch[1]
    for query in range(len(selves)):
        inside = np.int64(0)
        for label in range(len(settled)):
            settled[label] = 0.0
        for k in range(1, len(scores) + 1):
            inside = _vote(found, voters, query, k, by_distance, inside, settled, votes)
            winner, most = 0, votes[0]
            for label in range(1, len(votes)):
                winner, most = label if votes[label] > most else winner, max(votes[label], most)
            scores[k - 1] += (winner == voters[0][selves[query]]) * voters[1][selves[query]]
