"""From counts to log likelihoods, and from those to the scores of rows."""

import functools
from collections.abc import Callable

import numpy as np
lazy from scipy.ndimage import gaussian_filter1d

from fenlei.bayes.counts import MOST_CODES, BayesCounts, Likelihood, dense_cells, stays_sparse
from fenlei.bayes.kernels import PANEL, Bins, Terms, add_sparse, add_tabled, score_dense
from fenlei.compute.threads import parallel_blocks
from fenlei.records import Record, require, require_array
from fenlei.table.schema import Schema
from fenlei.table.typed import Table

_TINY = 1e-300  # stands in for a smoothing of zero, so that a row which no class explains still gets probabilities
_BLOCK_WORK = 1 << 18


class BayesModel(Record):
    """Counts, and the settings that smooth them."""

    schema: Schema
    counts: BayesCounts
    priors: np.ndarray  # [classes], in any unit
    alpha: float
    var_smoothing: float
    min_categories: int
    norm: bool

    @functools.cached_property
    def log_priors(self) -> np.ndarray:
        """A class without rows is impossible."""
        priors = np.where(self.counts.totals > 0, self.priors, 0)
        with np.errstate(divide="ignore"):
            return np.log(priors / priors.sum())

    def features(self, likelihood: Likelihood) -> np.ndarray:
        return np.flatnonzero(self.counts.likelihoods == likelihood)

    @functools.cached_property
    def pooled(self) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's mean, from its origin, and variance over all classes. A constant's variance is exactly 0."""
        weights = np.maximum(self.counts.seen.sum(axis=0), _TINY)
        means, squares = self.counts.sums[1:].sum(axis=1) / weights
        variances = squares - means * means
        return means, np.where(variances > 1e-13 * squares, variances, 0)

    def moments(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Means, from the origins, and variances [classes, features]. A class without cells gets the pooled ones."""
        seen, pooled_means, pooled_variances = (part[..., features] for part in (self.counts.seen, *self.pooled))
        means, squares = self.counts.sums[1:, :, features] / np.maximum(seen, _TINY)
        variances = np.where(seen > 0, np.maximum(squares - means * means, 0), pooled_variances)
        return np.where(seen > 0, means, pooled_means), variances + max(self.var_smoothing, 1e-30) * pooled_variances

    def log_shares(self, likelihood: Likelihood) -> np.ndarray:
        """[classes, features of this likelihood]: scikit-learn's `feature_log_prob_`."""
        features, alpha = self.features(likelihood), max(self.alpha, _TINY)
        counts = self.counts.sums[1].take(features, axis=1)
        if likelihood == Likelihood.BERNOULLI:
            return np.log(counts + alpha) - np.log(self.counts.seen[:, features] + 2 * alpha)
        if likelihood == Likelihood.COMPLEMENT:
            counts = counts.sum(axis=0) - counts
        counts += alpha
        logs = np.log(counts / counts.sum(axis=1, keepdims=True))
        if likelihood == Likelihood.MULTINOMIAL:
            return logs
        return logs / np.minimum(logs.sum(axis=1, keepdims=True), -_TINY) if self.norm else -logs

    @functools.cached_property
    def terms(self) -> Terms:
        counts = self.counts
        slopes, shifts, constants = np.zeros((3, len(counts.likelihoods), len(counts.totals)))
        if len(features := self.features(Likelihood.GAUSSIAN)):
            features = features[self.pooled[1][features] > 0]
            means, variances = self.moments(features)
            slopes[features] = np.sqrt(0.5 / variances).T
            shifts[features] = -means.T * slopes[features]
            constants[features] = -0.5 * np.log(2 * np.pi * variances).T
            if stays_sparse(self.schema, counts.likelihoods):
                sparse = slice(len(self.schema.dense_columns), None)
                constants[sparse] -= shifts[sparse] ** 2
        if len(features := self.features(Likelihood.BERNOULLI)):
            seen, alpha = counts.seen[:, features], max(self.alpha, _TINY)
            zeros = np.maximum(seen - counts.sums[1][:, features], 0)
            constants[features] = (np.log(zeros + alpha) - np.log(seen + 2 * alpha)).T
            slopes[features] = self.log_shares(Likelihood.BERNOULLI).T - constants[features]
        for likelihood in (Likelihood.MULTINOMIAL, Likelihood.COMPLEMENT):
            if len(features := self.features(likelihood)):
                slopes[features] = self.log_shares(likelihood).T
        base = self.log_priors
        if (counts.likelihoods == Likelihood.COMPLEMENT).all():  # complement naive Bayes on its own uses no priors
            base = np.where(np.isinf(base), base, 0)
        is_gaussian = counts.likelihoods == Likelihood.GAUSSIAN
        base = base + constants.sum(axis=0)
        return Terms(base, slopes, shifts, constants, counts.origins, counts.thresholds, is_gaussian)

    @functools.cached_property
    def log_table(self) -> tuple[Bins, np.ndarray, np.ndarray]:
        """The tabled features' bins, whether each is a density, and log likelihoods [bins, classes]."""
        bins, alpha = self.counts.bins, max(self.alpha, _TINY)
        is_density = self.counts.likelihoods[bins.features] == Likelihood.KERNEL
        tables = [np.empty((0, len(self.priors)))]
        for tabled, dense in enumerate(is_density):
            counts = self.counts.table[bins.bounds[tabled] : bins.bounds[tabled + 1]]
            weights = counts.sum(axis=0)
            if dense and len(counts):
                # Smoothing spreads `alpha` rows evenly over the range, so that no gap is impossible.
                smoothed = np.column_stack([_blurred(column) for column in counts.T]) + alpha / len(counts)
                tables.append(np.log(smoothed) - np.log(weights + alpha) + np.log(bins.scales[tabled]))
            elif len(counts):
                counts = np.pad(counts, ((0, max(0, self.min_categories - len(counts))), (0, 0)))
                tables.append(np.log(counts + alpha) - np.log(weights + alpha * len(counts)))
            else:
                tables.append(counts)
        return bins._replace(bounds=np.cumsum([*map(len, tables)])), is_density, np.concatenate(tables)

    @functools.cached_property
    def _dense_features(self) -> tuple[np.ndarray, np.ndarray]:
        """The Gaussian ones, and the linear ones."""
        likelihoods = self.counts.likelihoods[: len(self.schema.dense_columns)]
        is_gaussian = likelihoods == Likelihood.GAUSSIAN
        return np.flatnonzero(is_gaussian), np.flatnonzero(~is_gaussian & (likelihoods < Likelihood.CATEGORICAL))

    def score(
        self, table: Table, threads: int, finish: Callable[[np.ndarray], object] | None = None
    ) -> tuple[np.ndarray, int]:
        """log P(row, class) as [rows, classes], each block passed to `finish`; and how many codes were unknown."""
        scores = np.empty((len(table), len(self.priors)))
        terms, tables, likelihoods = self.terms, self.log_table, self.counts.likelihoods
        dense, (bounds, columns, values) = dense_cells(table, likelihoods), table.sparse_parts
        gaussian, linear = self._dense_features

        def block(start: int, stop: int) -> int:
            out, unseen = scores[start:stop], 0
            if not self._anything_varies:
                out[:] = self.log_priors
            else:
                if len(gaussian) or len(linear):
                    panel = np.zeros((table.dense_count + 1, PANEL))
                    score_dense(table.dense[start:stop], gaussian, linear, terms, panel, out)
                else:
                    out[:] = terms.base
                if len(tables[1]):
                    unseen = add_tabled(dense[start:stop], *tables, out)
                if stays_sparse(self.schema, likelihoods):
                    add_sparse(bounds[start : stop + 1], columns, values, table.dense_count, terms, out)
            if finish:
                finish(out)
            return unseen

        work = (dense.shape[1] + len(values) // len(table) + 8) * (len(self.priors) + 2) // 4
        return scores, sum(parallel_blocks(block, len(table), (_BLOCK_WORK // work // PANEL + 1) * PANEL, threads))

    @functools.cached_property
    def _anything_varies(self) -> bool:
        return bool(self.pooled[1].any())

    def validate(self) -> None:
        require(isinstance(self.schema, Schema) and isinstance(self.counts, BayesCounts), "naive Bayes model")
        require(len(self.counts.likelihoods) == len(self.schema.feature_columns), "likelihoods")
        require(len(set(self.counts.likelihoods[len(self.schema.dense_columns) :].tolist())) <= 1, "likelihoods")
        require_array(self.priors, np.float64, self.counts.totals.shape, "priors")
        require(all(isinstance(value, float) for value in (self.alpha, self.var_smoothing)), "smoothing")
        require(isinstance(self.min_categories, int) and self.min_categories <= MOST_CODES, "min_categories")


def _blurred(counts: np.ndarray) -> np.ndarray:
    """A histogram under a Gaussian kernel whose width follows Silverman's rule."""
    if not (weight := counts.sum()):
        return counts
    places = np.arange(len(counts))
    deviation = np.sqrt(counts @ (places - counts @ places / weight) ** 2 / weight)
    low, high = np.searchsorted(np.cumsum(counts), np.array([0.25, 0.75]) * weight * (1 - 1e-9))
    spread = min(deviation, (high - low) / 1.34) or deviation
    return gaussian_filter1d(counts, max(0.9 * spread * max(weight, 1) ** -0.2, 0.5), mode="constant")
