"""Model files from earlier releases, which every later one must open.

    PYTHONPATH=tests python -m storage.saved_models

adds a file, and what it predicts, for each estimator that has none. It never replaces one.
"""

import json
from pathlib import Path

import polars as pl

import fenlei
from contract.estimators import CLASSES, make, mixed, output, target_for

FOLDER = Path(__file__).with_name("models")
ROWS = FOLDER / "rows.parquet"


def small_table():
    """Each kind of column."""
    X, y = mixed(rows=45)
    notes = [
        f"{'abc'[label]} {'de'[row % 2]} {'fgh'[row // 2 % 3]} {'ij'[row // 6 % 2]}" for row, label in enumerate(y)
    ]
    return pl.from_pandas(X.assign(note=notes)), y


def small_model(kind):
    X, y = small_table()
    model = make(kind)
    parameters = model.get_params(deep=False)
    model.set_params(**{name: small for name, small in SMALL.items() if name in parameters})
    return model.fit(X, target_for(kind, y))


SMALL = {"n_estimators": 3, "hidden_layer_sizes": (4,)}


def add_missing():
    FOLDER.mkdir(exist_ok=True)
    if not ROWS.exists():
        small_table()[0].head(12).write_parquet(ROWS)
    for kind in CLASSES:
        if not (path := FOLDER / f"{kind.__name__}.fenlei").exists():
            model = small_model(kind)
            path.with_suffix(".json").write_text(json.dumps(output(model, pl.read_parquet(ROWS)).tolist()) + "\n")
            fenlei.save(model, path)
            print(f"added {path.name}, {path.stat().st_size:,} bytes")


if __name__ == "__main__":
    add_missing()
