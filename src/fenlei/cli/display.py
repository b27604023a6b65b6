"""Results on a terminal. Users' text is never taken for markup, and its control characters are shown as escapes."""

import collections
import json
import math
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from rich import box
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

lazy from fenlei.cli.leaderboard import print_search
lazy from fenlei.selection.evaluation import Evaluation
lazy from fenlei.selection.metrics import METRICS

_MOST_LISTED = 40
_WIDEST_CONFUSION = 30


def safe(value: object) -> str:
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(value))


def number(value: float | None, digits: int = 4) -> str:
    return "-" if value is None or math.isnan(value) else f"{value:.{digits}f}"


def listed(items: Sequence[object]) -> str:
    more = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(map(str, items[:_MOST_LISTED])) + more


def say(text: str) -> None:
    print(safe(text))


def new_table(headers: Sequence[object], rows: Iterable[Sequence[object]], justify: Any = "right") -> Table:
    columns = [
        Column(Text(safe(header)), justify=justify if at else "left", overflow="fold")
        for at, header in enumerate(headers)
    ]
    table = Table(*columns, box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(safe(cell)) for cell in row))
    return table


def print_table(headers: Sequence[object], rows: Iterable[Sequence[object]], justify: Any = "right") -> None:
    print()
    # A wide table of numbers is better wrapped by the terminal than squeezed. On a dumb one, Rich needs both sizes.
    console = Console(width=10_000, height=10_000) if justify == "right" else Console()
    console.print(new_table(headers, rows, justify))


def print_scores(title: str, estimate: dict[str, Any]) -> None:
    def row(name: str, scores: dict[str, Any]) -> list[str]:
        value, low, high, baseline = (number(scores[key]) for key in ("value", "low", "high", "baseline"))
        return [METRICS[name].title, value, f"{low} to {high}", baseline]

    print_table([title, "Score", "95% interval", "Guessing the priors"], (row(*item) for item in estimate.items()))


def print_findings(findings: Sequence[Any]) -> None:
    if findings:
        print("\nFindings")
    for finding in findings:
        say(f"- {finding['message']}")


def print_model(model: dict[str, Any]) -> None:
    parameters = ", ".join(f"{name}={value}" for name, value in model["parameters"].items())
    say(f"{model['file']}: {model['model']}({' '.join(parameters.split())})")
    if "rows" in model:
        say(f"Predicts {model['target'] or 'the label'}, from {model['rows']:,} labelled rows.")
    if "classes" in model:
        say(f"Classes: {listed(model['classes'])}")
    if model["holds_training_rows"]:
        say("This file contains training rows: share it only as you would share the data.")
    groups = collections.defaultdict(list)
    for name, kind in model["columns"].items():
        spelling = model["formats"].get(name, kind)
        groups[kind if spelling in (kind, "string") else f"{kind} ({spelling})"].append(name)
    print_table(["Kind", "Columns"], ([kind, listed(names)] for kind, names in groups.items()), "left")
    if "leaderboard" in model:
        print_search(model)


def print_evaluation(result: Evaluation) -> None:
    say(f"{result.rows:,} labelled rows")
    print_scores("On these rows", result.metrics)
    by_class = zip(result.classes, result.precision, result.recall, result.confusion.sum(axis=1), strict=True)
    rows = ([label, number(precision), number(recall), f"{count:,}"] for label, precision, recall, count in by_class)
    print_table(["Class", "Precision", "Recall", "Rows"], rows)
    if len(result.classes) <= _WIDEST_CONFUSION:
        counts = ([label, *row] for label, row in zip(result.classes, result.confusion, strict=True))
        print_table(["Confusion matrix: actual \\ predicted", *result.classes], counts)
    else:
        print("\nThe confusion matrix is too wide to show; --json has it.")
    print_findings(result.findings)


def print_notes(findings: Sequence[Any]) -> None:
    for finding in findings:
        print("fenlei:", safe(finding["message"]), file=sys.stderr)


def _plain(value: Any) -> Any:
    """JSON has no NaN, and no arrays but lists."""
    match value:
        case dict():
            return {str(key): _plain(item) for key, item in value.items()}
        case list() | tuple():
            return [*map(_plain, value)]
        case np.ndarray() | np.generic():
            return _plain(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def print_json(result: dict[str, Any]) -> None:
    print(json.dumps(_plain(result), default=str))
