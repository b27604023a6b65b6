"""What the sweep times besides fits and predictions.

python -m benchmarks.sweep.tasks [TABLE ...] [--write [PAGE]]
"""

import argparse
import dataclasses
import functools
import pickle
import subprocess
import sys
import tempfile
import tracemalloc
import warnings
from pathlib import Path

import polars as pl

import fenlei
from benchmarks import datasets
from benchmarks.racer import OURS, PAGE, ROOT, best_time, duration, markdown, replace_table
from benchmarks.sweep import contenders, shapes
from benchmarks.sweep.design import LEARNERS, Cell
from benchmarks.sweep.tables import ratio_text

GROWTH_SHAPE = shapes.Shape(1_000_000, 10)
# The rows of the larger table, where that is not all of GROWTH_SHAPE's; and how time should grow with rows n.
GROWTH = {
    **dict.fromkeys(("SVC", "SVR"), (10_000, "n²")),
    **dict.fromkeys(("NCA", "LMNN"), (5000, "n²")),
    "KNeighborsClassifier": (50_000, "n²"),
    **dict.fromkeys(("ID3Classifier", "C45Classifier", "BaggingClassifier"), (200_000, "n log n")),
    **dict.fromkeys(("DecisionTreeRegressor", "ExtraTreesClassifier"), (200_000, "n log n")),
    **dict.fromkeys(("DecisionTreeClassifier", "RandomForestClassifier"), (1_000_000, "n log n")),
    **dict.fromkeys(("MLPClassifier", "VotingClassifier", "StackingClassifier"), (200_000, "n")),
}
PEER_SCRIPT = """
import sys, lightgbm, polars as pl
model, table = lightgbm.Booster(model_file=sys.argv[1]), pl.read_csv(sys.argv[2]).drop("label")
X = table.with_columns(pl.col(pl.String).str.slice(6).cast(pl.Int32)).to_numpy()
pl.DataFrame(model.predict(X, pred_contrib=sys.argv[3] == "explain")).write_csv(sys.argv[4])
"""


def seconds(action, most=3):
    return min(best_time(action, 1, 1)[0], best_time(action, 0.1, most)[0])


def beside(ours, theirs):
    ours, theirs = seconds(ours), seconds(theirs)
    return duration(ours), duration(theirs), ratio_text(theirs / ours)


def labelled_frame(shape_name):
    shape = shapes.SHAPES[shape_name]
    data = shapes.make(shape, shape.rows, "Polars")
    return data.X.with_columns(label=data.y)


def reading(folder):
    """Against Polars' own reader, which infers less."""

    def row(shape_name, suffix):
        path = folder / f"table.{suffix}"
        getattr(labelled_frame(shape_name), f"write_{suffix}")(path)
        return shape_name, suffix, *beside(lambda: fenlei.read_table(path), lambda: getattr(pl, f"read_{suffix}")(path))

    names = "200 rows", "1M rows", "20k columns", "categories", "missing"
    rows = [row(name, suffix) for name in names for suffix in ("csv", "parquet")]
    return markdown(("Table", "Format", "read_table", "Polars", "Ratio"), rows)


def storing(folder):
    """Against a pickle of scikit-learn's model, which is neither checked nor flushed to the disk."""

    def row(name, shape_name):
        cell = Cell(name, shape_name, "array", 2, share=0.3)
        data, path, peer_path = cell.data(), folder / "model.fenlei", folder / "model.pickle"
        ours, theirs = (next(iter(library(cell).values())) for library in (contenders.fenlei, contenders.scikit_learn))
        ours, theirs = ours.fit(data.X, data.y), theirs.fit(data.X, data.y)
        saving = beside(lambda: fenlei.save(ours, path), lambda: peer_path.write_bytes(pickle.dumps(theirs)))
        loading = beside(lambda: fenlei.load(path), lambda: pickle.loads(peer_path.read_bytes()))
        return name, shape_name, f"{path.stat().st_size / 1e6:.2f}", *saving, *loading

    rows = [
        row("RandomForestClassifier", "100 classes"),
        row("GradientBoostingClassifier", "float64"),
        row("LogisticRegression", "text"),
        row("GaussianNB", "20k columns"),
        row("KNeighborsClassifier", "float64"),
    ]
    return markdown(("Model", "Table", "MB", "save", "pickle", "Ratio", "load", "pickle", "Ratio"), rows)


def explaining(folder):
    """200 rows, against LightGBM's TreeSHAP."""

    def row(shape_name):
        cell = Cell("GradientBoostingClassifier", shape_name, "array", 2, share=0.3)
        data, ours, theirs = cell.data(), contenders.fenlei(cell)[OURS], contenders.LightGBM(cell)
        for model in (ours, theirs):
            model.fit(data.X, data.y)
        X = data.X_test[:200]
        return shape_name, *beside(lambda: fenlei.explain(ours, X), lambda: theirs.model.predict(X, pred_contrib=True))

    rows = map(row, ("200 rows", "text", "missing", "100 classes", "float64"))
    return markdown(("Table", "explain", "LightGBM", "Ratio"), rows)


def commands(folder):
    """From start to exit, with boosted trees; against a script of Polars and LightGBM where one does the same."""
    cell = Cell("GradientBoostingClassifier", "categories", "Polars", 2)
    model, peer_model, table, out = (folder / name for name in ("model.fenlei", "model.txt", "table.csv", "out.csv"))
    frame, peer = labelled_frame(cell.shape_name), contenders.LightGBM(cell)
    frame.write_csv(table)
    fenlei.save(contenders.fenlei(cell)[OURS].fit(frame.drop("label"), frame["label"]), model)
    peer.fit(contenders.as_codes(frame.drop("label")), frame["label"].to_numpy())
    peer.model.save_model(peer_model)

    def python(*arguments):
        return lambda: subprocess.run([sys.executable, *arguments], cwd=ROOT, capture_output=True, check=True)

    ours = functools.partial(python, "-m", "fenlei")
    training = "--target", "label", "--budget", "1", "--out", folder / "trained.fenlei"
    alone = {
        "--help": ours("--help"),
        "show": ours("show", model),
        "evaluate": ours("evaluate", model, table, "--target", "label"),
        "train --budget 1": ours("train", table, *training),
    }
    rows = [(name, duration(seconds(command)), "", "") for name, command in alone.items()]
    for name in ("predict", "explain"):
        script = python("-c", PEER_SCRIPT, peer_model, table, name, out)
        rows.append((name, *beside(ours(name, model, table, "--out", out), script)))
    return markdown(("Command", "fenlei", "Script", "Ratio"), rows)


def one_row_times(folder):
    """From an array, on 28 columns of numbers; from a dict of raw values, on `adult`."""
    numbers, adult = datasets.load("higgs_sample"), datasets.load("adult")
    array, mapping = numbers.X_test[:1], adult.X_test.iloc[0].to_dict()

    def row(name, **options):
        model = getattr(fenlei, name)(**options, random_state=0)
        method = model.predict_proba if hasattr(model, "predict_proba") else model.predict
        model.fit(numbers.X, numbers.y)
        from_array = seconds(lambda: method(array), 500)
        model.fit(adult.X[:10_000], adult.y[:10_000])
        return name, duration(from_array), duration(seconds(lambda: method(mapping), 500))

    rows = [row("GradientBoostingClassifier", n_estimators=100, early_stopping=False)]
    rows += [row(f"{name}Classifier", n_estimators=100) for name in ("RandomForest", "ExtraTrees", "AdaBoost")]
    rows += map(row, ("LogisticRegression", "LinearRegression", "LinearSVC", "NaiveBayesClassifier"))
    return markdown(("Model", "From an array", "From a dict"), rows)


def growth(folder):
    """A fit and a prediction. Memory is the peak that Python, NumPy and the kernels allocate."""

    def cost(name, rows):
        learner, model = LEARNERS[name], contenders.fenlei(Cell(name, "1M rows", "array", 2))[OURS]
        data = shapes.make(GROWTH_SHAPE, rows, target=learner.target, positive=learner.positive)
        data = dataclasses.replace(data, X_test=data.X[::-1].copy())
        tracemalloc.start()
        taken, _ = best_time(lambda: getattr(model.fit(data.X, data.y), learner.method)(data.X_test), 0.1, 2)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return taken, peak

    def row(name):
        rows, order = GROWTH.get(name, (GROWTH_SHAPE.rows, "n"))
        _, small, large = cost(name, rows // 10), cost(name, rows // 10), cost(name, rows)
        time_growth, memory_growth = (f"{after / before:.1f}x" for before, after in zip(small, large, strict=True))
        return name, f"{rows:,}", order, duration(large[0]), time_growth, f"{large[1] / 1e6:.0f}", memory_growth

    return markdown(("Estimator", "Rows", "Order", "Time", "Of a tenth's", "MB", "Of a tenth's"), map(row, LEARNERS))


TABLES = {table.__name__: table for table in (reading, storing, explaining, commands, one_row_times, growth)}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("tables", nargs="*", choices=TABLES)
    parser.add_argument("--write", nargs="?", const=PAGE, type=Path, help="update the tables of docs/benchmarks.md")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for name in options.tables or TABLES:
        with tempfile.TemporaryDirectory() as folder:
            lines = TABLES[name](Path(folder))
        print("", *lines, sep="\n", flush=True)
        if options.write:
            replace_table(options.write, f"sweep-{name.replace('_', '-')}", lines)


if __name__ == "__main__":
    main()
