"""Linear, Poisson and negative binomial regression."""

import dataclasses
from typing import Any, ClassVar, Self

import numpy as np
lazy from sklearn.metrics import d2_tweedie_score

from fenlei.base.context import FitContext
from fenlei.base.estimator import Regressor
from fenlei.base.parameters import NonNegative, fitted
from fenlei.base.sample import Sample
from fenlei.base.targets import finite_numbers
from fenlei.cluster.shards import is_sharded, open_shards
from fenlei.compute.exponentials import exponentiate
from fenlei.linear.families import Family
from fenlei.linear.fitting import Fit
from fenlei.linear.losses import GAUSSIAN, NEGATIVE_BINOMIAL, POISSON
from fenlei.linear.model import LinearModel
from fenlei.linear.summary import Summary, summarise
from fenlei.records import require
from fenlei.table.typed import Table

_LARGEST_LOG = 700


@dataclasses.dataclass(eq=False)
class _OffsetSample(Sample):
    offsets: np.ndarray | None = None


class _LinearRegressor(LinearModel, Regressor):
    """Minimises  the weighted mean of half the deviance + alpha · (l1_ratio · Σ |w| + ½ (1 − l1_ratio) · Σ w²)."""

    _has_log_link: ClassVar[bool] = True

    def fit(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, exposure: Any = None) -> Self:
        """`offset` is added to each row's linear score. `exposure` multiplies a count's mean."""
        X = open_shards(X) if is_sharded(X) else X
        sample = self.read_sample(X, y, sample_weight)
        if offset is not None or exposure is not None:
            offsets = self._read_offsets(offset, exposure, len(X if is_sharded(X) else y))
            sample = _OffsetSample(**vars(sample), offsets=offsets[sample.rows])
        return self.fit_sample(sample, self.new_context())

    def _read_offsets(self, offset: Any, exposure: Any, row_count: int) -> np.ndarray:
        def read(values: Any, what: str) -> np.ndarray:
            return finite_numbers(np.full(row_count, values) if np.isscalar(values) else values, row_count, what)

        offsets = np.zeros(row_count) if offset is None else read(offset, "offset")
        if exposure is not None:
            if not self._has_log_link:
                raise ValueError("exposure multiplies the mean of a count; LinearRegression takes an offset")
            if (exposure := read(exposure, "exposure")).min() <= 0:
                raise ValueError(f"exposure must be above zero, but row {exposure.argmin()} has {exposure.min():g}")
            offsets += np.log(exposure)
        if self._has_log_link and np.abs(offsets).max() > _LARGEST_LOG:
            raise ValueError("offset is on the scale of logarithms, and too large for it: did you mean exposure?")
        return offsets

    def _offsets(self, sample: Sample) -> np.ndarray | None:
        return sample.offsets if isinstance(sample, _OffsetSample) else None

    def predict_table(self, table: Table, threads: int, offsets: np.ndarray | None = None) -> np.ndarray:
        scores = self.hyperplanes_.outputs(table, threads)
        if offsets is not None:
            scores[:, 0] += offsets
        if self._has_log_link:
            exponentiate(scores)
        return scores[:, 0]

    def predict(self, X: Any, *, offset: Any = None, exposure: Any = None) -> np.ndarray:
        """Each row's mean. Without `exposure`, that is the rate for one unit of it."""
        table = self.read_table(X)
        is_plain = offset is None and exposure is None
        return self.predict_table(
            table, self.threads, None if is_plain else self._read_offsets(offset, exposure, len(table))
        )

    def score(self, X: Any, y: Any, sample_weight: Any = None, *, offset: Any = None, exposure: Any = None) -> float:
        """The share of the deviance explained: R², or for counts D² under Poisson's deviance."""
        means = self.predict(X, offset=offset, exposure=exposure)
        return d2_tweedie_score(y, means, sample_weight=sample_weight, power=int(self._has_log_link))

    @property
    def coef_(self) -> np.ndarray:
        """One for each of `coef_names_`, in the user's units."""
        return self.hyperplanes_.in_user_units()[0][0]

    @property
    def intercept_(self) -> float:
        return float(self.hyperplanes_.in_user_units()[1][0])

    def _validate_fitted(self) -> None:
        self._require_planes(1)
        require(len(self.inference_) == 1, "inference")


class LinearRegression(_LinearRegressor):
    """Least squares; with `alpha`, ridge, lasso or the elastic net.

    >>> LinearRegression().fit([[0], [1], [2]], [1, 3, 5]).coef_.round(6).tolist()
    [2.0]
    """

    _has_log_link: ClassVar[bool] = False

    def _families(self) -> list[Family]:
        return [Family(GAUSSIAN)]

    def summary(self, level: float = 0.95) -> Summary:
        """Coefficients; if alpha is 0, with standard errors, t-tests and intervals at `level`."""
        self.require_fitted()
        return summarise(self, "Linear regression", [""], None, level, [])


class _CountRegressor(_LinearRegressor):
    def _fit(self, sample: Sample, context: FitContext) -> None:
        if sample.y.min() < 0:
            raise ValueError(f"y must hold counts, but row {sample.rows[sample.y.argmin()]} is negative")
        if not sample.y.any():
            raise ValueError("y is zero in every row, so no rate can be estimated")
        super()._fit(sample, context)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.positive_only = True
        return tags


class PoissonRegressor(_CountRegressor):
    """Counts whose mean is exposure · exp(linear score), and whose variance equals their mean."""

    def _families(self) -> list[Family]:
        return [Family(POISSON)]

    def summary(self, level: float = 0.95) -> Summary:
        """Coefficients and rate ratios; if alpha is 0, with standard errors, p-values and intervals at `level`."""
        self.require_fitted()
        (fit,), notes = self.inference_, []
        spare = fit.observations - fit.parameters
        if fit.errors is not None and fit.deviance > 1.5 * spare + 10 > 10:
            notes.append(
                f"The deviance is {fit.deviance / spare:.1f} times its degrees of freedom: the counts vary more than "
                "Poisson's, so these errors are too small. Try NegativeBinomialRegressor."
            )
        return summarise(self, "Poisson regression", [""], "rate ratio", level, notes)


class NegativeBinomialRegressor(_CountRegressor):
    """Counts with Poisson regression's mean μ and the variance μ + dispersion · μ². None estimates the dispersion."""

    dispersion: NonNegative | None = None

    dispersion_: float = fitted()

    def _families(self) -> list[Family]:
        return [Family(NEGATIVE_BINOMIAL, dispersion=float(self.dispersion)) if self.dispersion else Family(POISSON)]

    def _estimates_dispersion(self) -> bool:
        return self.dispersion is None

    def _keep_fits(self, fits: list[Fit]) -> None:
        self.dispersion_ = float(fits[0].family.dispersion)

    def summary(self, level: float = 0.95) -> Summary:
        """As Poisson regression's, with the dispersion and its standard error."""
        self.require_fitted()
        is_poisson = self.dispersion is None and not self.dispersion_
        notes = ["The counts vary no more than Poisson's, so this is the Poisson model."] if is_poisson else []
        summary = summarise(self, "Negative binomial regression", [""], "rate ratio", level, notes)
        error = self.inference_[0].dispersion_error
        return dataclasses.replace(summary, dispersion=self.dispersion_, dispersion_error=error)
