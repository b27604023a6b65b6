"""One-vs-one voting."""

import numpy as np

from fenlei.compute.jit import kernel


@kernel
def count_votes(outputs: np.ndarray, breaks_ties: bool, leads: np.ndarray, scores: np.ndarray) -> None:
    """`outputs` has a column for each pair i < j, positive for i. A class scores the pairs that it wins.

    To break ties, its summed lead is squeezed into ±⅓ and added. `leads` is scratch and `scores` starts at zero.
    """
    classes = scores.shape[1]
    for row in range(len(outputs)):
        votes, done = scores[row], 0
        for first in range(classes):
            leads[first] = 0.0
        for first in range(classes):
            wins, lead = 0, 0.0
            for second in range(first + 1, classes):
                output = outputs[row, np.uint64(done + second - first - 1)]
                wins, lead = wins + (output > 0), lead + output
                votes[np.uint64(second)] += output <= 0
                leads[np.uint64(second)] -= output
            done += classes - first - 1
            lead += leads[first]
            votes[first] += wins + breaks_ties * lead / (3 * (abs(lead) + 1))
