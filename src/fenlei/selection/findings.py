"""Findings: what a user should know about a table, in plain words, with what was done about it."""

from collections.abc import Sequence
from typing import TypedDict

from fenlei.table.typed import Table

_SMALL_SHARE = 0.1
_FEW_ROWS = 10


class Finding(TypedDict):
    kind: str
    columns: list[str]
    message: str


def id_columns(names: Sequence[str]) -> list[Finding]:
    message = "{!r} identifies rows, so it is not used as a feature."
    return [Finding(kind="id", columns=[name], message=message.format(name)) for name in names]


def unlabelled_rows(count: int, target: str | None) -> list[Finding]:
    message = "1 row has no label and is left out." if count == 1 else f"{count:,} rows have no label and are left out."
    return [Finding(kind="unlabelled", columns=[target] if target else [], message=message)] if count else []


def short_budget(used_rows: int, rows: int) -> list[Finding]:
    message = f"There was time for a fit on {used_rows:,} of the {rows:,} rows; a larger budget would use them all."
    return [Finding(kind="budget", columns=[], message=message)] if used_rows < rows else []


def failed_candidates(causes: dict[str, str]) -> list[Finding]:
    message = "The candidate {!r} failed, and the search went on without it: {}"
    return [Finding(kind="failure", columns=[], message=message.format(*item)) for item in causes.items()]


def interrupted(scored: int) -> list[Finding]:
    message = f"The search was interrupted. The model is the best of the {scored:,} candidate(s) scored by then."
    return [Finding(kind="interrupted", columns=[], message=message)]


def slow_prediction(seconds: float, cap: float) -> list[Finding]:
    message = f"No candidate predicts 1,000 rows in {cap:g} s. The model is the fastest, at {seconds:.2g} s."
    return [Finding(kind="predict_time", columns=[], message=message)] if seconds > cap else []


def class_sizes(labels: Sequence[object], rows: Sequence[int], positive: int, target: str | None) -> list[Finding]:
    """`rows` counts each class's, and `positive` is a position among the `labels`."""
    found, columns, total = [], [target] if target else [], sum(rows)
    if len(labels) == 2 and 0 < min(rows) <= _SMALL_SHARE * total:
        message = (
            f"The positive class is {str(labels[positive])!r}, with {rows[positive] / total:.1%} of the rows. Always "
            f"guessing the commoner class is {max(rows) / total:.1%} accurate, so accuracy says little here. Rows are "
            "not rebalanced, which keeps the probabilities true; --metric f1 or --cost moves the threshold."
        )
        found.append(Finding(kind="imbalance", columns=columns, message=message))
    rare = [f"{str(label)!r} ({count})" for label, count in zip(labels, rows, strict=True) if 0 < count < _FEW_ROWS]
    if rare:
        listed = ", ".join(rare[:10]) + (f" and {len(rare) - 10:,} more" if len(rare) > 10 else "")
        message = f"Some classes have too few rows to learn or score well: {listed}. They are kept."
        found.append(Finding(kind="rare_class", columns=columns, message=message))
    return found


def unseen_categories(table: Table) -> list[Finding]:
    message = "{:,} cell(s) of {!r} hold a category not seen in training, and are treated as missing."
    return [
        Finding(kind="unseen", columns=[name], message=message.format(count, name))
        for name, count in table.unseen.items()
    ]


def unknown_labels(labels: Sequence[object], target: str | None) -> list[Finding]:
    message = f"Rows labelled {', '.join(repr(str(label)) for label in labels)} count as errors: training had none."
    return [Finding(kind="unknown_label", columns=[target] if target else [], message=message)] if labels else []
