"""The templates, and how they spell numbers. They escape every value unless it is Markup."""

import functools
import math
from typing import Any

import jinja2

lazy from fenlei.report.charts import chart
lazy from fenlei.selection.metrics import METRICS

_NOTHING = "–"


def _is_absent(value: float | None) -> bool:
    return value is None or math.isnan(value)


def percent(share: float, digits: int = 1) -> str:
    """Only all is 100%, and only none is 0%."""
    if _is_absent(share):
        return _NOTHING
    step, value = 10.0**-digits, round(100 * share, 9)
    if 0 < value < step:
        return f"<{step:.{digits}f}%"
    if 100 - step < value < 100:
        return f">{100 - step:.{digits}f}%"
    return f"{value:.{0 if value in (0, 100) else digits}f}%"


def number(value: float) -> str:
    if _is_absent(value):
        return _NOTHING
    return f"{value:.2g}" if 0 < abs(value) < 1e-3 else f"{value:,.{4 if abs(value) < 100 else 1}f}"


def count(rows: float) -> str:
    return f"{rows:,.0f}"


def seconds(value: float) -> str:
    return f"{value:,.1f} s" if value >= 1 else f"{value * 1000:.{0 if value >= 0.01 else 1}f} ms"


def place(value: float, low: float, high: float) -> str:
    """Where `value` lies from `low` to `high`, as a length in CSS."""
    return f"{100 * min(max((value - low) / (high - low), 0), 1) if high > low else 50:.1f}%"


@functools.cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("fenlei.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        extensions=["jinja2.ext.do"],
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {spell.__name__: spell for spell in (percent, number, count, seconds, place)}
    environment.globals |= {
        "metric_named": lambda name: METRICS[name],
        "chart": lambda *parts, **options: chart(*parts, **options),
    }
    return environment


def render(template: str, **values: Any) -> str:
    return _environment().get_template(template).render(values)
