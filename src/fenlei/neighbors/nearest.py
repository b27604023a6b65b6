"""The list of nearest rows that every search fills, and the vote that is taken on it.

`found` is (distances [queries, k], rows [queries, k], tied [queries, classes + 1], groups [queries]). A query's list is
sorted by distance and then by row. `tied` holds the weight, by class, of the rows that are as near as its last but did
not fit, and then their number. `voters` is the training rows' (classes, weights, groups); a query does not see the
rows of its own group. A search may use any increasing function of the distance.
"""

import numpy as np

from fenlei.compute.jit import inline, kernel

NO_ROW = 2**62


@kernel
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
def _vote(
    found: tuple[np.ndarray, ...],
    voters: tuple[np.ndarray, ...],
    query: int,
    k: int,
    by_distance: bool,
    votes: np.ndarray,
) -> None:
    """The votes of the k nearest. Rows tied for the last places share them equally."""
    distances, rows, tied = found[0][query], found[1][query], found[2][query]
    classes, weights, _ = voters
    edge = distances[k - 1]
    inside, reach = k - 1, k
    while inside and distances[inside - 1] == edge:
        inside -= 1
    while reach < len(distances) and distances[reach] == edge:
        reach += 1
    overflows = reach == len(distances)
    # Scaled to whole numbers, so that rounding cannot decide between classes with equal votes.
    share, whole = float(k - inside), reach - inside + overflows * tied[-1]
    if by_distance:  # relative to the nearest, so that rows at distance zero take the whole vote
        share *= distances[0] / edge if edge > distances[0] else 1.0
    for label in range(len(votes)):
        votes[label] = overflows * share * tied[label]
    for place in range(reach):
        if rows[place] != NO_ROW:
            closeness = distances[0] / distances[place] if by_distance and distances[place] > distances[0] else 1.0
            votes[classes[rows[place]]] += weights[rows[place]] * (closeness * whole if place < inside else share)


@kernel
def take_votes(
    found: tuple[np.ndarray, ...], voters: tuple[np.ndarray, ...], k: int, by_distance: bool, shares: np.ndarray
) -> None:
    """shares[query] = each class's share of the vote of the first k in the list; zeros if the list is empty."""
    for query in range(len(shares)):
        votes, total = shares[query], 0.0
        _vote(found, voters, query, k, by_distance, votes)
        for label in range(len(votes)):
            total += votes[label]
        for label in range(len(votes) if total else 0):
            votes[label] /= total
