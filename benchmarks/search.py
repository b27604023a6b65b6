"""AutoClassifier against the peers' recorded results and FLAML; and whether it keeps its promises.

    python -m benchmarks.search TABLE [--sets A,B] [--write [PAGE]]

These tables compare with recorded figures, or with the truth of a simulation, so they are not races.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from sklearn.metrics import roc_auc_score

import fenlei
from benchmarks import datasets
from benchmarks.racer import PAGE, ROOT, best_time, duration, markdown, publish, scores
from fenlei.selection.clock import clock

SETS = [  # by rows
    *("sonar", "pd_speech", "soybean", "vehicle", "credit_g", "dna", "spam", "sms_spam", "higgs_sample", "mushroom"),
    *("lending_club", "mammography", "letter", "amazon_access", "bank_marketing", "electricity", "adult", "shuttle"),
    "nyc_flights",
]
TIE = 0.002
TABLE_COUNT = 100


def peers_on(name):
    reference = pd.read_csv(datasets.DATA / "reference.csv")
    return reference[reference.dataset == name].set_index("peer").log_loss


def verdict(ours, theirs):
    return "tie" if abs(ours - theirs) < TIE else f"{'win' if ours < theirs else '**loss**'}, {ours / theirs - 1:+.1%}"


def timed_fit(model, data):
    """Without any compiling, which has a table of its own."""
    start = clock.now()
    model.fit(data.X, data.y)
    return clock.now() - start


def one_row_time(model, data):
    row = data.X_test.iloc[0].to_dict() if isinstance(data.X_test, pd.DataFrame) else data.X_test[:1]
    model.predict_proba(row)
    return duration(best_time(lambda: model.predict_proba(row), 0.1, 200)[0])


def against_recorded(budget, peer=None):
    def row(name):
        data, model, peers = datasets.load(name), fenlei.AutoClassifier(budget, random_state=0), peers_on(name)
        seconds, rival = timed_fit(model, data), peer or peers.idxmin()
        ours, estimate = scores(model.predict_proba(data.X_test), data.y_test)["log loss"], model.estimate_["log_loss"]
        return {
            "Data": name,
            "fenlei": f"{ours:.4f}",
            "Peer": f"{rival} {peers[rival]:.4f}" if rival in peers else "none",
            "Result": verdict(ours, peers[rival]) if rival in peers else "",
            "Its own estimate": f"{estimate['low']:.3f} to {estimate['high']:.3f}",
            "Seconds": f"{seconds:.1f}",
            "Trials": len(model.trials_),
            "One row": one_row_time(model, data),
            "Heaviest member": max(model.leaderboard_, key=lambda entry: entry["weight"])["family"],
        }

    return row


def flaml_row(name):
    """To set beside the table for 30 s."""
    from flaml import AutoML

    # Its default learners but lrl1, which fails on scikit-learn 1.10.
    learners = ["lgbm", "rf", "xgboost", "extra_tree", "xgb_limitdepth", "sgd"]
    data, model = datasets.load(name), AutoML(estimator_list=learners)
    start = time.perf_counter()
    model.fit(data.X, data.y, task="classification", metric="log_loss", time_budget=60, seed=0, verbose=0)
    seconds, loss = time.perf_counter() - start, scores(model.predict_proba(data.X_test), data.y_test)["log loss"]
    return {"Data": name, "FLAML": f"{loss:.4f}", "Seconds": f"{seconds:.0f}", "Its choice": model.best_estimator}


def overrun_row(name):
    data, model = datasets.load(name), fenlei.AutoClassifier(5, random_state=0)
    seconds = timed_fit(model, data)
    loss = scores(model.predict_proba(data.X_test), data.y_test)["log loss"]
    return {"Data": name, "Seconds": f"{seconds:.2f}", "Of the budget": f"{seconds / 5:.0%}", "Log loss": f"{loss:.4f}"}


def first_run_row(name):
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "fenlei", "train", ROOT / "examples" / f"{name}.csv", "--target", "1"]
        command += ["--budget", "5", "--json", "--out", Path(folder) / "model"]
        environment, start = os.environ | {"NUMBA_CACHE_DIR": folder}, time.perf_counter()
        done = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    return {
        "Data": name,
        "Seconds in all": f"{time.perf_counter() - start:.0f}",
        "Families scored": len({entry["family"] for entry in json.loads(done.stdout)["leaderboard"]}),
        "Its last line": done.stderr.splitlines()[-1],
    }


def simulated(seed):
    """200 to 1,000 rows whose log odds have linear terms, a product and a step; and 10,000 more to tell the truth."""
    random = np.random.default_rng(seed)
    rows, slopes = int(random.integers(200, 1000)), random.normal(size=7)
    X = random.normal(size=(rows + 10_000, 8))
    logits = (
        0.7 * X[:, :4] @ slopes[:4] + 0.5 * slopes[4] * X[:, 0] * X[:, 4] + slopes[5] * (X[:, 5] > 0) + slopes[6] / 2
    )
    y = (random.random(len(X)) < expit(logits)).astype(int)
    return datasets.Data(X[:rows], y[:rows], X[rows:], y[rows:])


def noise(seed):
    random = np.random.default_rng(seed)
    X, y = random.normal(size=(200, 10)), random.integers(2, size=200)
    return datasets.Data(X, y, None, None)


def coverage_row(name):
    make, trials = {"simulated": (simulated, 5), "noise": (noise, 12)}[name]
    covered, widths, errors = {"log_loss": 0, "roc_auc": 0}, [], []
    for seed in range(TABLE_COUNT):
        data = make(seed)
        model = fenlei.AutoClassifier(trials=trials, random_state=seed).fit(data.X, data.y)
        if name == "noise":  # whatever is said, each label has half the chance
            said = model.predict_proba(np.random.default_rng(seed + 1).normal(size=(2000, 10)))
            losses, area = -np.log(said).ravel(), 0.5
        else:
            said = model.predict_proba(data.X_test)
            losses, area = -np.log(said[np.arange(len(said)), data.y_test]), roc_auc_score(data.y_test, said[:, 1])
        for metric, truth in (("log_loss", losses.mean()), ("roc_auc", area)):
            covered[metric] += model.estimate_[metric]["low"] <= truth <= model.estimate_[metric]["high"]
        estimate = model.estimate_["log_loss"]
        widths.append([estimate["high"] - estimate["low"], 2 * 1.96 * losses.std() / np.sqrt(len(data.y))])
        errors.append(model.estimate_["roc_auc"]["value"] - area)
    return {
        "Tables": name,
        "Trials": trials,
        "Log loss covered": covered["log_loss"],
        "ROC AUC covered": covered["roc_auc"],
        "Width, to a test set's": f"{np.divide(*np.mean(widths, axis=0)):.2f}",
        "Mean error of the AUC": f"{np.mean(errors):+.3f}",
    }


TABLES = {
    "search-5": (against_recorded(5, "catboost"), SETS),
    "search-30": (against_recorded(30), SETS),
    "search-flaml": (flaml_row, SETS),
    "search-overrun": (overrun_row, [f"synthetic:{rows}" for rows in (200, 2000, 20_000, 200_000, 1_000_000)]),
    "search-first-run": (first_run_row, ["penguins"]),
    "search-coverage": (coverage_row, ["simulated", "noise"]),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("table", choices=TABLES)
    parser.add_argument("--sets", type=lambda text: text.split(","))
    parser.add_argument("--write", nargs="?", const=PAGE, type=Path, help="update the table in docs/benchmarks.md")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    row_of, sets = TABLES[options.table]
    for name in options.sets or sets:
        row = row_of(name)
        lines = markdown(row, [row.values()])
        print(lines[-1], flush=True)
        if options.write:
            publish(options.write, options.table, lines)


if __name__ == "__main__":
    main()
