"""Naive Bayes against scikit-learn. Both get the same array, or for `sms_spam` the same counts of character n-grams."""

import dataclasses

import numpy as np

from benchmarks import datasets
from benchmarks.racer import Race, classifier_entry


def load(name):
    """A set is PRESET:DATA."""
    preset, _, name = name.partition(":")
    data = datasets.load(name)
    if name == "sms_spam":
        from sklearn.feature_extraction.text import CountVectorizer

        terms = CountVectorizer(analyzer="char", ngram_range=(1, 4), dtype=float).fit(data.X["text"])
        data = data.transformed(lambda X: terms.transform(X["text"]).sorted_indices())
    elif preset == "Categorical":
        data = data.coded().transformed(lambda X: X.astype(np.int64) + 1)
    data.preset = f"{preset}NB"
    return data


def options(data):
    return {"min_categories": int(data.X_test.max()) + 1} if data.preset == "CategoricalNB" else {}


def entry(model, data):
    """fenlei turns its counts into logarithms at the first prediction, so each contender's fit includes one row."""

    def fit():
        model.fit(data.X, data.y).predict_proba(row)
        return model

    row = data.X_test[:1]
    return dataclasses.replace(classifier_entry(model, data), fit=fit)


def ours(data, threads):
    import fenlei

    return entry(getattr(fenlei, data.preset)(n_jobs=threads, **options(data)), data)


def scikit_learn(data, threads):
    import sklearn.naive_bayes

    return entry(getattr(sklearn.naive_bayes, data.preset)(**options(data)), data)


SETS = [
    *(f"Gaussian:{name}" for name in ("vehicle", "synthetic:1000000", "fashion:10000")),
    *("Multinomial:fashion:10000", "Multinomial:sms_spam"),
    *("Bernoulli:dna", "Bernoulli:sms_spam", "Categorical:mushroom"),
]
RACES = {"naive-bayes": Race(SETS, {"fenlei": ours, "scikit-learn": scikit_learn}, load=load)}
