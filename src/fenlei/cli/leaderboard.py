"""A search on a terminal: its leaderboard as it runs, and its results."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from rich.console import Console, Group
from rich.live import Live
from rich.progress_bar import ProgressBar
from rich.text import Text

from fenlei.cli.display import new_table, number, print_findings, print_scores, print_table, safe, say
lazy from fenlei.selection.clock import clock
lazy from fenlei.selection.metrics import METRICS
lazy from fenlei.selection.results import Status

_MOST_LIVE_ROWS = 14


def _cells(metric: str, leaderboard: Sequence[dict[str, Any]]) -> tuple[list[str], list[list[str]]]:
    rows = [
        [
            entry["name"],
            number(entry[metric]),
            number(entry["fit_seconds"], 2),
            number(1000 * entry["predict_seconds"], 1),
            f"{entry['weight']:.0%}" if entry["weight"] else "",
        ]
        for entry in leaderboard
    ]
    return ["Leaderboard", METRICS[metric].title, "Fit, s", "Predict, µs a row", "Blend"], rows


def print_search(model: dict[str, Any]) -> None:
    if model["positive"] is not None:
        say(f"The positive class is {model['positive']}, predicted above a probability of {model['threshold']:.3g}.")
    print_table(*_cells(model["metric"], model["leaderboard"]))
    print()
    say(f"{len(model['trials']):,} candidate(s) tried, by {model['validation']}.")
    print_scores("Expected on new rows", model["estimate"])
    print_findings(model["findings"])


def _view(status: Status) -> Group:
    if clock.is_compiling:
        doing = "Compiling for this CPU, once only; the budget waits."
    else:
        doing = f"{status.tried:,} tried; now {'; '.join(status.running[:3]) or 'the final fit'}"
    lines = [doing, *(f"Failed: {name}" for name in status.failed[-3:]), "Ctrl-C stops, and keeps the best so far."]
    texts = (Text(safe(line), no_wrap=True, overflow="ellipsis") for line in lines)
    table = new_table(*_cells(status.metric, status.leaderboard[:_MOST_LIVE_ROWS]))
    return Group(table, ProgressBar(total=1, completed=status.done, width=60), "", *texts)


@contextlib.contextmanager
def live_leaderboard() -> Iterator[Callable[[Status], None]]:
    """On stderr: redrawn on a terminal, and elsewhere a line for each new leader. A refusal comes before any of it."""
    console, compiled_before = Console(stderr=True), clock.compile_seconds
    latest: list[Status] = []
    live = Live(
        console=console,
        transient=True,
        redirect_stdout=False,
        get_renderable=lambda: _view(latest[-1]) if latest else "",
    )
    leaders = set()

    def watch(status: Status) -> None:
        latest[:] = [status]
        if console.is_terminal:
            live.start()
        elif status.leaderboard and (leader := status.leaderboard[0])["name"] not in leaders:
            leaders.add(leader["name"])
            score = f"{METRICS[status.metric].title} {number(leader[status.metric])}"
            console.out(safe(f"Training, {status.done:.0%}: {score} by {leader['name']}"), highlight=False)

    try:
        yield watch
    finally:
        live.stop()
    if (compiled := clock.compile_seconds - compiled_before) >= 1:
        console.out(f"Compiling took {compiled:.0f} s, which was not charged to the budget.", highlight=False)
