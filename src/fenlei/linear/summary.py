"""A fitted linear model as a table to read."""

import dataclasses
import math
import textwrap
from typing import Any

import numpy as np
import scipy.special
lazy import polars as pl

from fenlei.linear.collinear import reference_levels
from fenlei.linear.inference import Inference, against_first
from fenlei.linear.model import LinearModel

INTERCEPT = "(intercept)"
_MOST_LINES = 60
_MOST_NAMED = 10


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Summary:
    """`table` has a row for each coefficient; what cannot be estimated is null. Printing shows all of it."""

    title: str
    table: pl.DataFrame
    notes: list[str]
    collinear: dict[str, list[str]]  # each column that adds nothing, and those that it is a combination of
    separating: list[str]
    observations: float = math.nan
    deviance: float = math.nan
    null_deviance: float = math.nan
    log_likelihood: float = math.nan
    aic: float = math.nan
    dispersion: float = math.nan
    dispersion_error: float = math.nan

    def __repr__(self) -> str:
        table, cut = self.table, []
        if len(table) > _MOST_LINES:
            sizes = table["z" if "z" in table.columns else "t" if "t" in table.columns else "coefficient"].abs()
            table = table[sizes.fill_null(0).arg_sort(descending=True).head(_MOST_LINES).sort()]
            cut = [f"These are the {_MOST_LINES} largest by {sizes.name} of the {len(self.table):,} rows in `table`."]
        figures = [
            f"{field.name.replace('_', ' ').replace('aic', 'AIC')} {value:.7g}"
            for field in dataclasses.fields(self)
            if isinstance(value := getattr(self, field.name), float) and not math.isnan(value)
        ]
        notes = [textwrap.fill(note, 100) for note in self.notes + cut]
        return "\n".join([self.title, textwrap.fill(", ".join(figures), 100), "", *_lines(table), "", *notes]).rstrip()


def _lines(table: pl.DataFrame) -> list[str]:
    columns = []
    for column in table:
        is_text = column.dtype == pl.String
        cells = [column.name, *(cell if is_text else "" if cell is None else f"{cell:.4g}" for cell in column)]
        width = max(map(len, cells))
        columns.append([cell.ljust(width) if is_text else cell.rjust(width) for cell in cells])
    return ["  ".join(line).rstrip() for line in zip(*columns, strict=True)]


def _listed(names: list[str]) -> str:
    more = len(names) - _MOST_NAMED
    return ", ".join(map(repr, names[:_MOST_NAMED])) + (f" and {more} more" if more > 0 else "")


def _tests(values: np.ndarray, errors: np.ndarray, level: float, spare: float | None) -> dict[str, np.ndarray]:
    """Wald's, or with `spare` degrees of freedom Student's."""
    ratios, tail = values / errors, (1 + level) / 2
    if spare is None:
        tails, reach = scipy.special.ndtr(-np.abs(ratios)), scipy.special.ndtri(tail) * errors
    else:
        tails, reach = scipy.special.stdtr(spare, -np.abs(ratios)), scipy.special.stdtrit(spare, tail) * errors
    named = {"std_error": errors, "z" if spare is None else "t": ratios, "p_value": 2 * tails}
    return named | {"low": values - reach, "high": values + reach}


def _remarks(model: LinearModel, collinear: dict[str, list[str]], separating: list[str]) -> list[str]:
    fits, notes = model.inference_, []
    if not fits:
        notes.append("Fitted batch by batch, so there are no standard errors, deviance or AIC.")
    elif not all(fit.converged for fit in fits):
        notes.append("The fit did not converge, so these are not the best coefficients.")
    elif model.alpha_:
        notes.append(
            f"Penalised (alpha {model.alpha_:.4g}): the coefficients are shrunk towards zero, so ordinary tests and "
            "intervals would mislead; alpha=0 gives them. AIC counts each coefficient that is not zero in full."
        )
    elif any(fit.errors is None for fit in fits):
        notes.append("There are too many coefficients to compute standard errors.")
    if separating:
        notes.append(
            f"Separation by {_listed(separating)}: some rows are predicted perfectly, so the coefficients without an "
            "error have no finite estimate. Leave those columns out, or set alpha above 0."
        )
    fate = "the penalty shares out their effect" if model.alpha_ else "it is left out"
    for name, others in list(collinear.items())[:_MOST_NAMED]:
        is_constant = not set(others) - {INTERCEPT}
        notes.append(
            f"{name!r} is constant." if is_constant else f"{name!r} is collinear with {_listed(others)}: {fate}."
        )
    if len(collinear) > _MOST_NAMED:
        notes.append(f"{len(collinear) - _MOST_NAMED} more collinear columns are named in `collinear`.")
    return notes


def _figures(fits: list[Inference]) -> dict[str, Any]:
    if not fits:
        return {}
    figures = {
        name: sum(getattr(fit, name) for fit in fits) for name in ("deviance", "null_deviance", "log_likelihood")
    }
    aic = 2 * sum(fit.parameters for fit in fits) - 2 * figures["log_likelihood"]
    return figures | {"observations": fits[0].observations, "aic": aic}


def summarise(
    model: LinearModel, title: str, outcomes: list[str], ratio: str | None, level: float, notes: list[str]
) -> Summary:
    """With one outcome fewer than the model has outputs, coefficients are differences from the first output's."""
    if not 0 < level < 1:
        raise ValueError(f"level must be between 0 and 1, not {level!r}")
    recipe, fits = model.hyperplanes_.recipe, model.inference_
    weights, intercepts = model.hyperplanes_.in_user_units()
    values, names = np.vstack([intercepts, weights.T]), [INTERCEPT, *recipe.column_names()]
    values = values if values.shape[1] == len(outcomes) else against_first(values)
    shown = np.ones(len(names), bool)
    shown[0] = model.fit_intercept
    columns: dict[str, Any] = {"coefficient": values}
    if fits and all(fit.errors is not None for fit in fits):
        references = reference_levels(recipe, model.fit_intercept)
        shown[references] = False
        if len(references):
            notes = [f"Levels are compared with {_listed([names[level] for level in references])}.", *notes]
        errors = np.hstack([fit.errors for fit in fits if fit.errors is not None])
        for index, fit in enumerate(fits):
            values[list(fit.collinear), index if len(fits) > 1 else slice(None)] = np.nan
        with np.errstate(divide="ignore", invalid="ignore"):
            columns |= _tests(values, errors, level, None if ratio else fits[0].observations - fits[0].parameters)
    if ratio:
        sources = {ratio.replace(" ", "_"): "coefficient", "ratio_low": "low", "ratio_high": "high"}
        with np.errstate(over="ignore"):
            columns |= {name: np.exp(columns[source]) for name, source in sources.items() if source in columns}
    terms = [name for name, is_shown in zip(names, shown, strict=True) if is_shown]
    labels = {"outcome": np.repeat(outcomes, len(terms))} if len(outcomes) > 1 else {}
    cells = {name: column[shown].T.ravel() for name, column in columns.items()}
    table = pl.DataFrame(labels | {"term": terms * len(outcomes)} | cells, nan_to_null=True)
    collinear = {names[at]: [names[other] for other in others] for fit in fits for at, others in fit.collinear.items()}
    separating = [recipe.schema.feature_name(at) for at in sorted({at for fit in fits for at in fit.separating})]
    title += f": {outcomes[0]}" if len(outcomes) == 1 and outcomes[0] else ""
    return Summary(
        title, table, _remarks(model, collinear, separating) + notes, collinear, separating, **_figures(fits)
    )
