"""What the report adds to a search: its time, imports included, and its size."""

import time

from benchmarks import datasets
from benchmarks.racer import Entry, Race

BUDGET = 30


def report(data, threads):
    from fenlei import AutoClassifier

    model = AutoClassifier(BUDGET, random_state=0, n_jobs=threads).fit(data.X, data.y)
    datasets.SCRATCH.mkdir(exist_ok=True)
    page, started = datasets.SCRATCH / "report.html", time.perf_counter()
    model.report(page)
    first = {"first report (s)": round(time.perf_counter() - started, 2), "size (kB)": page.stat().st_size // 1000}
    return Entry(lambda: model.report(page), lambda _: first)


RACES = {"report": Race(["adult"], {"fenlei": report})}
