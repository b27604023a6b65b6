"""The neural network: its epochs against scikit-learn's and against the machine, and its defaults against LightGBM.

python -m benchmarks.racer neural     # the races
python -m benchmarks.neural [PAGE]    # the default network's quality, which needs no idle machine
"""

import itertools
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import datasets
from benchmarks.racer import Entry, Race, classifier_entry, publish, scores

EPOCHS = 10
WIDE_EPOCHS = 3
WIDE_LAYERS = (1024, 1024)


def load_prepared(name):
    """Standardised and in float32, as scikit-learn's network is fastest and best. Text becomes a sparse matrix."""
    data = datasets.load(name)
    if name == "sms_spam":
        from sklearn.feature_extraction.text import TfidfVectorizer

        words = TfidfVectorizer(dtype=np.float32).fit(data.X["text"])
        return data.transformed(lambda X: words.transform(X["text"]))
    return data.standardised().transformed(lambda X: X.astype(np.float32))


def for_epochs(model, data, epochs):
    warnings.filterwarnings("ignore", ".*(max_iter|Maximum iterations)")
    return classifier_entry(model.set_params(max_iter=epochs, n_iter_no_change=epochs, random_state=0), data)


def plain(layers, epochs):
    def ours(data, threads):
        from fenlei import MLPClassifier

        return for_epochs(MLPClassifier(layers, preset="plain", standardize=False, n_jobs=threads), data, epochs)

    def scikit_learn(data, threads):
        from sklearn.neural_network import MLPClassifier

        return for_epochs(MLPClassifier(layers), data, epochs)

    return {"fenlei": ours, "scikit-learn": scikit_learn}


def bare_product(data, threads):
    """BLAS at its best: one large product with as many multiplications as the wide network's fit."""
    sizes = [data.X.shape[1], *WIDE_LAYERS, data.y.max() + 1]
    weights = [inputs * outputs for inputs, outputs in itertools.pairwise(sizes)]
    multiplications = WIDE_EPOCHS * len(data.y) * (3 * sum(weights) - weights[0])  # no deltas for the inputs
    side = round(multiplications ** (1 / 3))
    a, out = np.random.default_rng(0).random((side, side), np.float32), np.ones((side, side), np.float32)
    return Entry(lambda: np.matmul(a, a, out=out), lambda _: {})


def default_quality():
    """The lines of a table: one seed, beside the results in reference.csv."""
    from fenlei import MLPClassifier

    reference = pd.read_csv(datasets.DATA / "reference.csv").set_index(["peer", "dataset"]).loc["lightgbm"]
    yield "| Data | Log loss | LightGBM's | Accuracy | LightGBM's |"
    yield "| --- " * 5 + "|"
    for name in [*reference.index, "fashion:60000"]:
        data = datasets.load(name)
        model = MLPClassifier(random_state=0).fit(data.X, data.y)
        loss, accuracy = scores(model.predict_proba(data.X_test), data.y_test).values()
        if name not in reference.index:
            yield f"| {name} | {loss:.4f} | | {accuracy:.4f} | |"
            continue
        peer = reference.loc[name]
        bold = "**" * int(loss < peer.log_loss)
        yield f"| {name} | {bold}{loss:.4f}{bold} | {peer.log_loss:.4f} | {accuracy:.4f} | {peer.accuracy:.4f} |"


RACES = {
    "network-epochs": Race(
        ["vehicle", "letter", "synthetic:200000", "fashion:10000", "sms_spam"],
        plain((100,), EPOCHS),
        load=load_prepared,
    ),
    "network-deep": Race(["adult", "fashion:10000"], plain((256, 128, 64), EPOCHS), load=load_prepared),
    "network-wide": Race(
        ["fashion:6000"], plain(WIDE_LAYERS, WIDE_EPOCHS) | {"BLAS product alone": bare_product}, load=load_prepared
    ),
}

if __name__ == "__main__":
    lines = list(default_quality())
    print(*lines, sep="\n")
    for page in sys.argv[1:]:
        publish(Path(page), "network-default", lines)
