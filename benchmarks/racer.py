"""The racer: runs each contender in a process and an environment of its own, on the same threads, and compares them.

    python -m benchmarks.racer FAMILY [RACE ...] [--sets A,B] [--only NAME,NAME] [--threads N] [--write [PAGE]]

A family is a module of this package with a dict RACES. Race names are unique across families.
"""

import argparse
import dataclasses
import importlib
import itertools
import json
import os
import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks import datasets

ROOT = Path(__file__).parents[1]
PAGE = ROOT / "docs" / "benchmarks.md"
OURS = "fenlei"
# These have no builds for Python 3.15, and oneDAL needs the older scikit-learn.
OLDER_PEERS = ("scikit-learn-intelex", "scikit-learn<1.10", "catboost", "glum", "pandas", "polars", "pyarrow")


@dataclasses.dataclass
class Entry:
    """What a contender offers for timing. `fit()` returns a model, which the others take."""

    fit: Callable
    quality: Callable  # model → {name: value}
    predict: Callable | None = None
    one_row: Callable | None = None


@dataclasses.dataclass
class Race:
    """A contender is `function(data, threads) → Entry`, or None to sit out. It imports its library itself."""

    sets: list[str]
    contenders: dict[str, Callable]
    on_python_314: tuple[str, ...] = ()
    load: Callable = datasets.load


def classifier_entry(model, data, method="predict_proba"):
    """The entry of a classifier with scikit-learn's interface."""

    def quality(fitted):
        output = getattr(fitted, method)(data.X_test)
        return (
            scores(output, data.y_test) if method == "predict_proba" else {"accuracy": np.mean(output == data.y_test)}
        )

    row = data.X_test[:1]
    return Entry(
        lambda: model.fit(data.X, data.y),
        quality,
        lambda fitted: getattr(fitted, method)(data.X_test),
        lambda fitted: getattr(fitted, method)(row),
    )


def scores(probabilities, y):
    if probabilities.ndim == 1:
        probabilities = np.column_stack([1 - probabilities, probabilities])
    truth = np.clip(probabilities[np.arange(len(y)), y].astype(float), 1e-15, 1)
    return {"log loss": -np.log(truth).mean(), "accuracy": np.mean(probabilities.argmax(axis=1) == y)}


def best_time(action, patience, most):
    """The best of up to `most` runs, starting no more once `patience` seconds are spent; and the last result."""
    times = []
    while len(times) < most and sum(times) < patience:
        start = time.perf_counter()
        result = action()
        times.append(time.perf_counter() - start)
    return min(times), result


def peak_megabytes():
    status = Path("/proc/self/status")  # ru_maxrss would include the parent's peak
    if status.exists():
        return int(re.search(r"VmHWM:\s*(\d+)", status.read_text())[1]) / 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20


def measure(race, contender, set_name, threads):
    entry = race.contenders[contender](race.load(set_name), threads)
    if entry is None:
        return None
    first, model = best_time(entry.fit, 1, 1)
    result = {"fit": first, "memory": peak_megabytes()}
    if first < 4:
        again, model = best_time(entry.fit, 1.5, 7)
        result["fit"] = min(first, again)
    result["quality"] = {name: float(value) for name, value in entry.quality(model).items()}
    if entry.predict:
        result["predict"] = best_time(lambda: entry.predict(model), 0.3, 7)[0]
    if entry.one_row:
        result["one row"] = best_time(lambda: entry.one_row(model), 0.15, 200)[0]
    return result


def python_314():
    if "FENLEI_PEER_PYTHON" in os.environ:
        return os.environ["FENLEI_PEER_PYTHON"]
    python = datasets.SCRATCH / "peers" / "bin" / "python"
    if not python.exists():
        subprocess.run(["python3.14", "-m", "venv", python.parents[1]], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *OLDER_PEERS], check=True)
    return python


def environment_for(threads):
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    environment["PYTHONWARNINGS"] = "ignore"
    return environment | {f"{library}_NUM_THREADS": str(threads) for library in ("OMP", "OPENBLAS", "MKL", "NUMBA")}


def run_apart(family, race_name, race, contender, set_name, threads):
    python = python_314() if contender in race.on_python_314 else sys.executable
    environment = environment_for(threads)
    command = [python, "-m", "benchmarks.racer", family, race_name, "--sets", set_name, "--only", contender]
    command += ["--threads", str(threads), "--in-this-process"]
    output = subprocess.run(command, env=environment, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1])


def duration(seconds):
    unit, scale = ("s", 1) if seconds >= 1 else ("ms", 1e3) if seconds >= 1e-3 else ("µs", 1e6)
    return f"{float(f'{seconds * scale:.3g}'):g} {unit}"


def table_rows(set_name, results):
    """One line for each contender. Ours carries its ratio to the fastest peer, in bold."""
    for name, result in results.items():
        cells = [set_name if name == next(iter(results)) else "", name]
        cells.append(", ".join(f"{metric} {value:.5g}" for metric, value in result["quality"].items()))
        for step in ("fit", "predict", "one row"):
            peers = [other[step] for peer, other in results.items() if not peer.startswith(OURS) and step in other]
            cell = duration(result[step]) if step in result else ""
            cells.append(
                f"{cell} **{min(peers) / result[step]:.1f}x**" if cell and peers and name.startswith(OURS) else cell
            )
        yield "| " + " | ".join([*cells, f"{result['memory']:.0f}"]) + " |"


def markdown(header, rows):
    return [f"| {' | '.join(map(str, row))} |" for row in (header, ["---"] * len(header), *rows)]


def publish(page, name, lines):
    """Update the table between the page's `<!-- name -->` and `<!-- end -->`. Sets that were not run keep their rows.

    `lines` is a Markdown table. A row whose first cell is empty belongs to the set above it.
    """

    def by_set(rows):
        sets = {}
        for row in rows:
            if first_cell := row.split("|")[1].strip():
                group = sets.setdefault(first_cell, [])
            group.append(row)
        return sets

    old = page.read_text().split(f"<!-- {name} -->\n")[1].split("<!-- end -->")[0]
    rows = itertools.chain(*(by_set(old.splitlines()[2:]) | by_set(lines[2:])).values())
    replace_table(page, name, [*lines[:2], *rows])


def replace_table(page, name, lines):
    before, rest = page.read_text().split(f"<!-- {name} -->\n")
    page.write_text(before + "\n".join([f"<!-- {name} -->", *lines, "<!-- end -->"]) + rest.split("<!-- end -->", 1)[1])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("family")
    parser.add_argument("races", nargs="*")
    parser.add_argument("--sets", type=lambda text: text.split(","))
    parser.add_argument("--only", type=lambda text: text.split(","))
    parser.add_argument("--threads", type=int, default=os.process_cpu_count())
    parser.add_argument("--write", nargs="?", const=PAGE, type=Path, help="update the tables of docs/benchmarks.md")
    parser.add_argument("--in-this-process", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    races = importlib.import_module(f"benchmarks.{options.family}").RACES
    for race_name in options.races or races:
        race = races[race_name]
        if options.in_this_process:
            print(json.dumps(measure(race, *options.only, *options.sets, options.threads)))
            return
        lines = ["| Data | Contender | Quality | Fit | Predict | One row | Peak MB |", "| --- " * 7 + "|"]
        print(f"\n{race_name}", *lines, sep="\n", flush=True)
        for set_name in options.sets or race.sets:
            results = {
                contender: result
                for contender in options.only or race.contenders
                if (result := run_apart(options.family, race_name, race, contender, set_name, options.threads))
            }
            rows = list(table_rows(set_name, results))
            print(*rows, sep="\n", flush=True)
            if options.write:
                publish(options.write, race_name, lines + rows)


if __name__ == "__main__":
    main()
