"""From counts to log likelihoods, and from those to the scores of rows."""

import functools
from collections.abc import Callable

import numpy as np

from fenlei.bayes.counts import MOST_CODES, BayesCounts, Likelihood, dense_cells, stays_sparse
from fenlei.bayes.densities import log_densities
from fenlei.bayes.kernels import PANEL, Bins, Terms, add_dense, add_sparse, add_tabled, repeat_row, smooth_codes
from fenlei.compute.threads import parallel_blocks
from fenlei.records import Record, require, require_array
from fenlei.table.schema import Schema
from fenlei.table.typed import Table

_TINY = 1e-300  # stands in for a smoothing of zero, so that a row which no class explains still gets probabilities
_BLOCK_WORK = 1 << 18
_PANEL_FEATURES = 2048 // PANEL  # half of the first-level cache
_GLANCE = 64  # features that nearly always show that something varies


def _as_slice(features: np.ndarray) -> np.ndarray | slice:
    """The terms of a text are many and lie side by side, so they need no copy."""
    is_run = len(features) and features[-1] - features[0] == len(features) - 1
    return slice(features[0], features[-1] + 1) if is_run else features


def _set_by_class(terms: np.ndarray, features: np.ndarray | slice, by_class: np.ndarray) -> None:
    for k, values in enumerate(by_class):  # much faster than a transpose whose rows are short
        terms[features, k] = values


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
        return np.flatnonzero(self.counts.likelihoods == likelihood.value)

    def _pool(self, features: slice) -> tuple[np.ndarray, np.ndarray]:
        """Means, from the origins, and variances over all classes. A constant's variance is exactly 0."""
        weights = np.maximum(self.counts.seen(features).sum(axis=0), _TINY)
        means, squares = self.counts.sums[1:, :, features].sum(axis=1) / weights
        variances = squares - means * means
        return means, np.where(variances > 1e-13 * squares, variances, 0)

    @functools.cached_property
    def pooled(self) -> tuple[np.ndarray, np.ndarray]:
        return self._pool(slice(None))

    def moments(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Means, from the origins, and variances [classes, features]. A class without cells gets the pooled ones."""
        seen, (pooled_means, pooled_variances) = self.counts.seen(features), (part[features] for part in self.pooled)
        means, squares = self.counts.sums[1:, :, features] / np.maximum(seen, _TINY)
        variances = np.where(seen > 0, np.maximum(squares - means * means, 0), pooled_variances)
        return np.where(seen > 0, means, pooled_means), variances + max(self.var_smoothing, 1e-30) * pooled_variances

    def log_shares(self, likelihood: Likelihood) -> np.ndarray:
        """[classes, features of this likelihood]: scikit-learn's `feature_log_prob_`."""
        features, alpha = _as_slice(self.features(likelihood)), max(self.alpha, _TINY)
        counts = self.counts.sums[1][:, features]
        if likelihood == Likelihood.BERNOULLI:
            return np.log(counts + alpha) - np.log(self.counts.seen(features) + 2 * alpha)
        if likelihood == Likelihood.COMPLEMENT:
            counts = counts.sum(axis=0) - counts
        logs = counts + alpha
        logs *= 1 / logs.sum(axis=1, keepdims=True)
        np.log(logs, out=logs)
        if likelihood == Likelihood.MULTINOMIAL:
            return logs
        return logs / np.minimum(logs.sum(axis=1, keepdims=True), -_TINY) if self.norm else -logs

    @functools.cached_property
    def terms(self) -> Terms:
        counts = self.counts
        slopes, shifts, constants = (np.zeros((len(counts.likelihoods), len(counts.totals))) for _ in range(3))
        base = self.log_priors
        if len(self.features(Likelihood.COMPLEMENT)) == len(slopes):  # on its own it uses no priors
            base = np.where(np.isinf(base), base, 0)
        if len(features := self.features(Likelihood.GAUSSIAN)):
            features = features[self.pooled[1][features] > 0]
            means, variances = self.moments(features)
            slopes[features] = np.sqrt(0.5 / variances).T
            shifts[features] = -means.T * slopes[features]
            constants[features] = -0.5 * np.log(2 * np.pi * variances).T
            if stays_sparse(self.schema, counts.likelihoods):
                sparse = slice(len(self.schema.dense_columns), None)
                constants[sparse] -= shifts[sparse] ** 2
            base = base + np.einsum("fk->k", constants)
        if len(features := self.features(Likelihood.BERNOULLI)):
            own, alpha = _as_slice(features), max(self.alpha, _TINY)
            seen, ones = counts.seen(own), counts.sums[1][:, own]
            zeros = np.maximum(seen - ones, 0) + alpha
            logs = np.log(zeros / (seen + 2 * alpha))
            _set_by_class(constants, own, logs)
            _set_by_class(slopes, own, np.log(ones + alpha) - np.log(zeros))
            base = base + logs.sum(axis=1)
        for likelihood in (Likelihood.MULTINOMIAL, Likelihood.COMPLEMENT):
            if len(features := self.features(likelihood)):
                _set_by_class(slopes, _as_slice(features), self.log_shares(likelihood))
        is_gaussian = counts.likelihoods == Likelihood.GAUSSIAN.value
        return Terms(base, slopes, shifts, constants, counts.origins, counts.thresholds, is_gaussian)

    @functools.cached_property
    def log_table(self) -> tuple[Bins, np.ndarray]:
        """The tabled features' bins for scoring, and their log likelihoods [bins, classes]."""
        counts, bins, alpha = self.counts, self.counts.bins, max(self.alpha, _TINY)
        densities = {}
        for tabled in np.flatnonzero(bins.is_density).tolist():
            own = slice(*bins.bounds[tabled : tabled + 2])
            densities[tabled] = log_densities(bins.lefts[own], counts.widths[tabled], counts.table[own], alpha)
        sizes = np.where(counts.sizes > 0, np.maximum(counts.sizes, self.min_categories), 0)
        sizes[list(densities)] = [len(lefts) for lefts, _ in densities.values()]
        bounds = np.append(0, sizes.cumsum())
        lefts, logs = np.zeros(bounds[-1]), np.empty((bounds[-1], len(counts.totals)))
        smooth_codes(bins, counts.table, alpha, bounds, logs)
        for tabled, parts in densities.items():
            lefts[bounds[tabled] : bounds[tabled + 1]], logs[bounds[tabled] : bounds[tabled + 1]] = parts
        return bins._replace(bounds=bounds, lefts=lefts), logs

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
                repeat_row(terms.base, out)
                for features in (gaussian, linear):
                    if len(features):
                        panel = np.zeros((min(len(features), _PANEL_FEATURES) + 1, PANEL))
                        add_dense(table.dense[start:stop], features, features is gaussian, terms, panel, out)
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
        return bool(self._pool(slice(_GLANCE))[1].any() or self.pooled[1].any())

    def validate(self) -> None:
        require(isinstance(self.schema, Schema) and isinstance(self.counts, BayesCounts), "naive Bayes model")
        require(len(self.counts.likelihoods) == len(self.schema.feature_columns), "likelihoods")
        require(len(set(self.counts.likelihoods[len(self.schema.dense_columns) :].tolist())) <= 1, "likelihoods")
        require_array(self.priors, np.float64, self.counts.totals.shape, "priors")
        require(all(isinstance(value, float) for value in (self.alpha, self.var_smoothing)), "smoothing")
        require(isinstance(self.min_categories, int) and self.min_categories <= MOST_CODES, "min_categories")
