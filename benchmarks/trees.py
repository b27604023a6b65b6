"""Forests, CART, C4.5 and AdaBoost against scikit-learn, oneDAL and Weka's J48.

fenlei reads each table as it is. The peers that take only numbers get categories as integer codes, coded beforehand.
One row of a table with categories is a dict for fenlei, and an array of those codes for the peers.
"""

import dataclasses
import pickle
import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.racer import Entry, Race, classifier_entry

WEKA = "/usr/share/java/weka.jar"  # Debian's weka
TABLES = ["credit_g", "letter", "adult", "nyc_flights"]


def ours(name, coded=False):
    def entry(data, threads):
        import fenlei

        if coded and not isinstance(data.X, pd.DataFrame):
            return None
        data = as_floats(data) if coded else data
        entry = classifier_entry(getattr(fenlei, name)(n_jobs=threads, random_state=0), data)
        if isinstance(data.X, pd.DataFrame):
            row = data.X_test.iloc[0].to_dict()
            entry.one_row = lambda model: model.predict_proba(row)
        return entry

    return entry


def as_floats(data):
    """float32 is what scikit-learn's trees work in, so this spares them a copy."""
    return data.coded().transformed(lambda X: X.astype(np.float32))


def with_file_size(entry, size):
    return dataclasses.replace(entry, quality=lambda model: entry.quality(model) | {"file MB": size(model) / 1e6})


def our_forest(data, threads):
    import fenlei

    def size(model):
        with tempfile.TemporaryDirectory() as folder:
            fenlei.save(model, path := Path(folder) / "forest")
            return path.stat().st_size

    return with_file_size(ours("RandomForestClassifier")(data, threads), size)


def scikit_learn_forest(data, threads):
    from sklearn.ensemble import RandomForestClassifier

    data = as_floats(data)
    entry = classifier_entry(RandomForestClassifier(n_jobs=threads, random_state=0), data)
    entry.one_row = lambda model: model.set_params(n_jobs=1).predict_proba(data.X_test[:1])  # threads only slow it
    return with_file_size(entry, lambda model: len(pickle.dumps(model)))


def onedal_forest(data, threads):
    from sklearnex.ensemble import RandomForestClassifier

    return classifier_entry(RandomForestClassifier(n_jobs=threads, random_state=0), as_floats(data))


def scikit_learn_cart(data, threads):
    from sklearn.tree import DecisionTreeClassifier

    return classifier_entry(DecisionTreeClassifier(random_state=0), as_floats(data))


def scikit_learn_adaboost(data, threads):
    from sklearn.ensemble import AdaBoostClassifier

    return classifier_entry(AdaBoostClassifier(random_state=0), as_floats(data))


def write_arff(path, X, y, classes):
    frame = pd.DataFrame(X).assign(target=pd.Categorical(y, range(classes)))
    header = ["@relation race"]
    for number, (name, column) in enumerate(frame.items()):
        kind = "numeric"
        if column.dtype == "category":
            kind = "{" + ",".join(map(str, range(len(column.cat.categories)))) + "}"
            frame[name] = column.cat.codes.astype("Int32").where(column.notna())
        header.append(f"@attribute a{number} {kind}")
    path.write_text("\n".join([*header, "@data", frame.to_csv(header=False, index=False, na_rep="?")]))


def j48(data, threads):
    """The JVM ends when this process does, and its memory is not counted."""
    with tempfile.TemporaryDirectory() as folder:
        paths = Path(folder) / "train.arff", Path(folder) / "test.arff"
        for path, X, y in zip(paths, (data.X, data.X_test), (data.y, data.y_test), strict=True):
            write_arff(path, X, y, data.y.max() + 1)
        command = ["java", "-cp", WEKA, Path(__file__).with_name("J48Racer.java"), *paths]
        java = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        java.stdout.readline()

    def ask(question):
        print(question, file=java.stdin, flush=True)
        return float(java.stdout.readline())

    return Entry(lambda: ask("fit"), lambda _: {"accuracy": ask("score")})


RACES = {
    "forest": Race(
        ["credit_g", "letter", "adult", "dna", "fashion:10000"],
        {
            "fenlei": our_forest,
            "fenlei on codes": ours("RandomForestClassifier", coded=True),
            "oneDAL": onedal_forest,
            "scikit-learn": scikit_learn_forest,
        },
        on_python_314=("oneDAL",),
    ),
    # Without scikit-learn, which is slower than oneDAL on each of the smaller tables.
    "large-forest": Race(
        ["nyc_flights", "synthetic:200000"], {"fenlei": our_forest, "oneDAL": onedal_forest}, ("oneDAL",)
    ),
    "cart": Race(
        [*TABLES, "fashion:10000", "synthetic:200000"],
        {
            "fenlei": ours("DecisionTreeClassifier"),
            "fenlei on codes": ours("DecisionTreeClassifier", coded=True),
            "scikit-learn": scikit_learn_cart,
        },
    ),
    "c45": Race([*TABLES, "fashion:2000", "synthetic:20000"], {"fenlei": ours("C45Classifier"), "J48": j48}),
    "adaboost": Race(
        [*TABLES, "fashion:4000", "synthetic:50000"],
        {"fenlei": ours("AdaBoostClassifier"), "scikit-learn": scikit_learn_adaboost},
    ),
}
