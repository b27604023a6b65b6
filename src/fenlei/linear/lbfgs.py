"""L-BFGS steps, which need only gradients, on top of the best preconditioner that has earned its cost.

That is first the Hessian's diagonal, and then each output's own Hessian, once the passes made have cost as much as
building it. Under L1 a step keeps to its orthant: a coefficient that would change its sign stops at zero.
"""

import numpy as np

from fenlei.compute.jit import kernel
from fenlei.linear.objective import Objective, Point

_DIAGONAL_SHARE = 0.1  # the whole diagonal would scatter the many eigenvalues that an L2 penalty holds together
_FAINT = 0.02  # rows with less than this share of the null model's curvature are left out of a preconditioner
_FEWEST_PAIRS, _MOST_PAIRS = 6, 40


@kernel(reorder=True)
def _recur(
    along: np.ndarray, by: np.ndarray, order: np.ndarray, terms: np.ndarray, is_first: bool, q: np.ndarray
) -> None:
    """One of the two loops. terms[0] holds each pair's 1 / (s · y); the first loop leaves its factors in terms[1]."""
    for pair in order:
        left, right, dot = along[pair], by[pair], 0.0
        for at in range(len(q)):
            dot += left[at] * q[at]
        factor = -dot * terms[0, pair]
        if is_first:
            terms[1, pair] = -factor
        else:
            factor += terms[1, pair]
        for at in range(len(q)):
            q[at] += factor * right[at]


@kernel(reorder=True)
def _precondition(factors: np.ndarray, rates: np.ndarray, y: np.ndarray, work: np.ndarray, q: np.ndarray) -> float:
    """q ← M⁻¹ q; returns y · M⁻¹ y. M is L Lᵀ of factors[output] on the first columns, and 1 / rates on the rest."""
    outputs, width, length = len(factors), factors.shape[1], 0.0
    solved, other = work[0], work[1]
    for k in range(outputs):
        for i in range(width):
            line, first, second = factors[k, i], 0.0, 0.0
            for j in range(i):
                first += line[j] * solved[j]
                second += line[j] * other[j]
            solved[i], other[i] = (q[i * outputs + k] - first) / line[i], (y[i * outputs + k] - second) / line[i]
            length += other[i] * other[i]
        for i in range(width - 1, -1, -1):
            line = factors[k, i]
            q[i * outputs + k] = value = solved[i] / line[i]
            for j in range(i):
                solved[j] -= value * line[j]
    rest, rest_y, rest_rates = q[width * outputs :], y[width * outputs :], rates[width * outputs :]
    for at in range(len(rest)):
        rest[at] *= rest_rates[at]
        length += rest_y[at] * rest_y[at] * rest_rates[at]
    return length


class LimitedMemorySteps:
    """`gram` is the first output's Hessian where the search starts, as in `minimise`."""

    def __init__(self, objective: Objective, gram: np.ndarray | None) -> None:
        self.objective, self._gram = objective, None if objective.l1 else gram
        size = len(objective.free) * objective.outputs
        pairs = min(max(int(objective.costs.one_pass / size / 4), _FEWEST_PAIRS), _MOST_PAIRS)
        self._moves, self._turns = np.empty((2, pairs, size))
        self._terms, self._order = np.empty((2, pairs)), np.empty(0, np.int64)  # the latest pair first
        self._count, self._built_at, self._scale, self._gains = 0, 0, 1.0, [0.0]
        self._factors, self._rates = np.empty((objective.outputs, 0, 0)), np.empty(0)

    @property
    def whole_hessian(self) -> np.ndarray | None:
        return self._gram / self._scale if self._gram is not None and self.objective.outputs == 1 else None

    def _affordable_width(self) -> int:
        """How many of the first columns each output's own Hessian can cover."""
        costs = self.objective.costs
        dense_count, budget = costs.dense_width + 1, (self._count - self._built_at + 1) * costs.one_pass
        for sparse_count in () if self.objective.l1 else (costs.width - costs.dense_width, 0):
            width = dense_count + sparse_count
            cycles = costs.gram(dense_count, sparse_count) * costs.outputs**0.5 + costs.outputs * costs.factoring(width)
            if width > 1 and cycles <= budget and costs.outputs * width * width <= 4 * costs.one_pass:
                return width
        return 0

    def _refresh(self, point: Point) -> None:
        objective, outputs = self.objective, self.objective.outputs
        totals = objective.sums.totals()
        shares = np.clip(totals.targets / (totals.weight or 1), 1e-9, 1 - 1e-9)
        variances = shares * (1 - shares) if outputs > 1 else np.ones(1)
        if not self._count and self._gram is not None:
            blocks = self._gram * (variances / variances[0])[:, None, None]
        elif width := self._affordable_width():
            floors = _FAINT * variances / max(1, self._count / 4) if outputs > 1 else np.zeros(1)
            blocks = objective.sums.blocks(point.at, np.arange(width), floors)
            self._gram = blocks[0].copy() if width == len(point.at) else None
        elif self._factors.size or (self._count and self._count < 2 * self._built_at + 12):
            return
        else:
            blocks = self._factors
        width, self._built_at = blocks.shape[1], self._count
        if width < len(point.at):
            diagonal = objective.diagonal(point.at)
            if objective.l2 and not objective.l1:
                diagonal += (1 / _DIAGONAL_SHARE - 1) * objective.l2
            self._rates = (1 / diagonal).ravel()
        if width:
            own = np.arange(width)
            diagonals = blocks[:, own, own] * (1 + 1e-9) + objective.l2 * (own > 0)
            diagonals[:, 0] += 1e-9 * totals.weight
            blocks[:, objective.fixed[objective.fixed < width]] = 0
            blocks[:, :, objective.fixed[objective.fixed < width]] = 0
            blocks[:, own, own] = np.where(diagonals < 1e-300, 1, diagonals)
            self._factors = np.linalg.cholesky(blocks)
        self._work = np.empty((2, width))

    def propose(self, point: Point) -> tuple[np.ndarray, float, float]:
        objective, order = self.objective, self._order
        if not self._count or self._count >= 1.6 * self._built_at + 3:
            self._refresh(point)
        steepest = objective.steepest(point)
        step = -steepest
        flat = step.ravel()
        _recur(self._moves, self._turns, order, self._terms, True, flat)
        length = _precondition(
            self._factors, self._rates, self._turns[order[0]] if len(order) else flat, self._work, flat
        )
        if len(order):
            self._scale = 1 / (self._terms[0, order[0]] * length)
            flat *= self._scale
        _recur(self._turns, self._moves, order[::-1].copy(), self._terms, False, flat)
        if objective.l1:
            step[1:][((point.at == 0) & (step * steepest >= 0))[1:]] = 0
        elif objective.outputs > 1:  # at the optimum, each column sums to 0 over the outputs
            step -= (step @ np.full(objective.outputs, 1 / objective.outputs))[:, None]
        if len(objective.fixed):
            step[objective.fixed] = 0
        gain = -float(np.vdot(steepest, step))
        if not len(order) and gain > 2 * abs(point.value) > 0:  # a diagonal overshoots where columns are correlated
            step, gain = step * (2 * abs(point.value) / gain), 2 * abs(point.value)
        # The slower the search has been, the more is left beside what one step gains; and gains rise and fall.
        self._gains.append(gain)
        usual = max(self._gains[-1 - self._count // 16 :])
        return step, gain, max(self._count / 16, 1 if self._count > 1 else 1000) * usual / gain if gain > 0 else 1

    def move(self, point: Point, step: np.ndarray) -> np.ndarray:
        at = point.at + step
        if self.objective.l1:
            at[1:][at[1:] * point.at[1:] < 0] = 0
        return at

    def learn(self, before: Point, after: Point, length: float) -> None:
        self._count += 1
        kept = self._order[: len(self._moves) - 1]
        slot = self._order[-1] if len(self._order) == len(self._moves) else len(self._order)
        moved = np.subtract(after.at.ravel(), before.at.ravel(), out=self._moves[slot])
        turned = np.subtract(after.gradient.ravel(), before.gradient.ravel(), out=self._turns[slot])
        if self.objective.l1:
            turned[moved == 0] = 0
        if (curvature := moved @ turned) > 0:
            self._terms[0, slot], self._order = 1 / curvature, np.concatenate([[slot], kept])
        else:
            self._order = self._order[:0]
