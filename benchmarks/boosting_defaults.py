"""Default boosting against the default LightGBM and CatBoost of reference.csv, and the time from a cold start.

python -m benchmarks.boosting_defaults [PAGE]
"""

import subprocess
import sys
from pathlib import Path

import pandas as pd

from benchmarks import datasets
from benchmarks.racer import best_time, duration, publish, scores

FIRST_FIT = "import numpy as np; from {} as Model; X = np.random.rand(300, 5); Model().fit(X, X[:, 0] > 0.5).predict(X)"
IMPORTS = {
    "fenlei": "fenlei import GradientBoostingClassifier",
    "scikit-learn": "sklearn.ensemble import HistGradientBoostingClassifier",
}


def default_quality():
    from fenlei import GradientBoostingClassifier

    reference = pd.read_csv(datasets.DATA / "reference.csv").pivot(index="dataset", columns="peer")
    yield "| Data | Log loss | LightGBM's | CatBoost's | Seconds | CatBoost's |"
    yield "| --- " * 6 + "|"
    for name, peers in reference.dropna(subset=[("log_loss", "lightgbm")]).iterrows():
        data, model = datasets.load(name), GradientBoostingClassifier(random_state=0)
        seconds, proba = best_time(lambda: model.fit(data.X, data.y).predict_proba(data.X_test), 0.5, 2)  # noqa: B023
        losses = [scores(proba, data.y_test)["log loss"], *peers["log_loss"][["lightgbm", "catboost"]]]
        cells = [f"**{loss:.4f}**" if loss == min(losses) else f"{loss:.4f}" for loss in losses]
        cells += [f"{seconds:.2f}", f"{peers['seconds']['catboost']:.1f}"]
        yield f"| {name} | {' | '.join(cells).replace('nan', '')} |"


def start_up():
    yield "| Library | From a new process to the first prediction |"
    yield "| --- | --- |"
    for name, source in IMPORTS.items():
        command = [sys.executable, "-c", FIRST_FIT.format(source)]
        yield f"| {name} | {duration(best_time(lambda: subprocess.run(command, check=True), 30, 4)[0])} |"  # noqa: B023


if __name__ == "__main__":
    for table, lines in {"boosting-default": list(default_quality()), "start-up": list(start_up())}.items():
        print(*lines, sep="\n")
        for page in sys.argv[1:]:
            publish(Path(page), table, lines)
