"""Times one library's cells in a process of its own, and keeps the results on disk.

python -m benchmarks.sweep.timing LIBRARY    # with the cells as JSON on stdin
"""

import json
import subprocess
import sys

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import datasets
from benchmarks.racer import ROOT, best_time, environment_for, python_314
from benchmarks.sweep.contenders import LIBRARIES, ON_PYTHON_314
from benchmarks.sweep.design import Cell

STEPS = "fit", "predict", "one row"
QUICK = 0.15  # seconds. A step that takes longer is run once

# Their optimiser's BLAS and their loss's OpenMP each spin a pool, so they are often faster on one thread.
ALSO_ON_ONE_THREAD = (
    "LogisticRegression",
    "PoissonRegressor",
    "MLPClassifier",
    "VotingClassifier",
    "StackingClassifier",
)


def results_path(library):
    return datasets.SCRATCH / f"sweep-{library}.jsonl"


def stored(library):
    """By cell's key and then by contender, each step's best time over the passes that are kept."""
    path, best = results_path(library), {}
    for key, results in map(json.loads, path.read_text().splitlines() if path.exists() else ()):
        for name, result in results.items():
            known = best.setdefault(key, {}).get(name, result)
            best[key][name] = result | {step: min(result[step], known[step]) for step in STEPS}
    return best


def forget(library, cells):
    keys = {cell.key for cell in cells}
    if kept := stored(library):
        results_path(library).write_text(
            "".join(f"{json.dumps(item)}\n" for item in kept.items() if item[0] not in keys)
        )


def warm_time(action, patience, most):
    first, result = best_time(action, 1, 1)
    return min(first, best_time(action, patience, most)[0]) if first < QUICK else first, result


def score(cell, output, y):
    """Accuracy or R²."""
    if cell.learner.method == "transform":
        return None
    if cell.learner.target != "class":
        return float(1 - np.mean((output - y) ** 2) / y.var())
    if cell.learner.method == "predict_proba":
        output = output.argmax(axis=1) if output.ndim == 2 else output > 0.5
    return float(np.mean(output == y))


def measure(cell, model, data):
    result, row = {}, data.X_test[:1]
    result["fit"], _ = warm_time(lambda: model.fit(data.X, data.y), 0.02, 10)
    method = getattr(model, cell.learner.method)
    result["predict"], output = warm_time(lambda: method(data.X_test), 0.005, 10)
    result["one row"], _ = warm_time(lambda: method(row), 0.004, 100)
    return result | {"score": score(cell, output, data.y_test)}


def warm_up(library, cells):
    """Imports, thread pools and kernels."""
    for name in {cell.name for cell in cells}:
        small = Cell(name, "200 rows", "array", cells[0].threads)
        for model in LIBRARIES[library](small).values():
            model.fit((data := small.data()).X, data.y)
            getattr(model, small.learner.method)(data.X_test)


def time_here(library, cells):
    warm_up(library, cells)
    for cell in cells:
        results = {}
        for name, model in LIBRARIES[library](cell).items():
            data = cell.data()
            results[name] = measure(cell, model, data)
            if library == "scikit_learn" and cell.name in ALSO_ON_ONE_THREAD and cell.threads > 1:
                with threadpool_limits(1):
                    results[f"{name} on one thread"] = measure(cell, model, data)
        with results_path(library).open("a") as file:
            print(json.dumps([cell.key, results]), file=file)


def time_apart(library, cells):
    datasets.SCRATCH.mkdir(exist_ok=True)
    command = [python_314() if library in ON_PYTHON_314 else sys.executable, "-m", __name__, library]
    for threads in sorted({cell.threads for cell in cells}, reverse=True):
        own = json.dumps([vars(cell) for cell in cells if cell.threads == threads])
        subprocess.run(command, input=own, text=True, env=environment_for(threads), cwd=ROOT, check=True)


if __name__ == "__main__":
    time_here(sys.argv[1], [Cell(**fields) for fields in json.load(sys.stdin)])
