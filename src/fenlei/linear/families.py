"""Families, and the parts of their log likelihoods that depend on the targets alone."""

import dataclasses

import numpy as np
import scipy.special

from fenlei.linear.losses import BINOMIAL, GAUSSIAN, MULTINOMIAL, POISSON


@dataclasses.dataclass(frozen=True)
class Family:
    kind: int  # one of the numbers in losses.py
    outputs: int = 1
    dispersion: float = 0.0  # a negative binomial's variance is μ + dispersion · μ²
    positive: int = 1  # a binomial's class, against all others that are not `excluded`
    excluded: tuple[int, ...] = ()

    @property
    def is_for_counts(self) -> bool:
        return self.kind >= POISSON

    def intercepts(self, target_sums: np.ndarray, exposure: float) -> np.ndarray:
        """The best model without columns; for a negative binomial with offsets, nearly the best."""
        means = target_sums / (exposure or 1)
        if self.kind == GAUSSIAN:
            return means
        if self.kind == BINOMIAL:
            return scipy.special.logit(np.clip(means, 1e-12, 1 - 1e-12))
        logs = np.log(np.maximum(means, 1e-12 if self.kind == MULTINOMIAL else 1e-300))
        return logs - logs.mean() if self.kind == MULTINOMIAL else logs

    def least_losses(self, counts: np.ndarray) -> np.ndarray:
        """The loss of losses.py where μ is the count itself."""
        a = self.dispersion
        first = counts if self.kind == POISSON else (counts + 1 / a) * np.log1p(a * counts)
        return first - scipy.special.xlogy(counts, counts)

    def log_constants(self, counts: np.ndarray) -> np.ndarray:
        """The log likelihood plus the loss of losses.py."""
        constants = -scipy.special.gammaln(counts + 1)
        if self.kind == POISSON:
            return constants
        shape = 1 / self.dispersion
        return constants + scipy.special.gammaln(counts + shape) - scipy.special.gammaln(shape) - counts * np.log(shape)

    def log_constant_slopes(self, counts: np.ndarray) -> np.ndarray:
        """[2, counts]: the first two derivatives of `log_constants` in the logarithm of the dispersion."""
        shape = 1 / self.dispersion
        first = shape * (scipy.special.digamma(counts + shape) - scipy.special.digamma(shape))
        second = shape * shape * (scipy.special.zeta(2, counts + shape) - scipy.special.zeta(2, shape))
        return np.array([counts - first, first + second])
