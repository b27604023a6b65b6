"""The telling words of a text: those whose removal moves a row's prediction most. Any model can be asked."""

import re

import numpy as np
import scipy.sparse
import scipy.special

from fenlei.base.context import FitContext
from fenlei.base.estimator import Classifier, Estimator
from fenlei.bayes.classifier import NaiveBayesClassifier
from fenlei.reasons.mixing import mixed, outputs
from fenlei.svm.margins import MarginClassifier
from fenlei.table.typed import Table

type Words = list[tuple[str, float]]  # each with what it adds, the largest first

_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Japanese and Chinese: two characters make a word
_WORD = re.compile(rf"[{_UNSPACED}]{{1,2}}|[^\W{_UNSPACED}]+")
_MOST_WORDS = 200  # distinct ones, from the start of a text
_BLOCK_CHARACTERS = 1 << 19


def _support(model: Estimator, table: Table, predicted: np.ndarray, threads: int) -> np.ndarray:
    """For the predicted class, on a scale that does not saturate as a probability does."""
    if not isinstance(model, Classifier):
        return outputs(model, table, threads)[:, 0]
    if isinstance(model, NaiveBayesClassifier):
        scores = model.model_.score(table, threads)[0]
    elif isinstance(model, MarginClassifier) and not model._is_constant:
        scores = model.decision_table(table, threads)
        scores = model.over_all_classes(scores * [-0.5, 0.5] if scores.shape[1] == 1 else scores, -np.inf)
    else:
        scores = np.log(np.maximum(outputs(model, table, threads), 1e-300))
    is_own = np.equal.outer(predicted, np.arange(scores.shape[1]))
    return scores[is_own] - scipy.special.logsumexp(np.where(is_own, -1e300, scores), axis=1)


def telling_words(
    model: Estimator, table: Table, predicted: np.ndarray, column: int, texts: list[str], context: FitContext
) -> list[Words]:
    """`texts` are the cells of `column`."""
    found: list[Words] = [[] for _ in texts]
    whole = _support(model, table, predicted, context.threads)
    first_feature = table.schema.sparse_columns.searchsorted(column)

    def weigh(removals: list[tuple[int, str, str]]) -> None:
        rows, words, rests = zip(*removals, strict=True)
        own, counts = table.take(np.array(rows)), table.schema.vocabularies[column].count(rests)
        shape = len(rows), len(table.schema.sparse_columns)
        terms = scipy.sparse.csr_array((counts.data, counts.indices + first_feature, counts.indptr), shape)
        without = mixed(own, Table(table.schema, own.dense, terms), lambda _, columns: columns == column)
        effects = whole[list(rows)] - _support(model, without, predicted[list(rows)], context.threads)
        for row, word, effect in zip(rows, words, effects.tolist(), strict=True):
            found[row].append((word, effect))

    removals, characters = [], 0
    for row, text in enumerate(texts):
        spans: dict[str, list[int]] = {}
        for match in _WORD.finditer(text):
            spans.setdefault(match[0].casefold(), []).extend(match.span())
        for cuts in list(spans.values())[:_MOST_WORDS]:
            kept = zip([0, *cuts[1::2]], [*cuts[::2], len(text)], strict=True)
            removals.append((row, text[cuts[0] : cuts[1]], " ".join(text[start:stop] for start, stop in kept)))
            characters += len(text)
            if characters > _BLOCK_CHARACTERS:
                context.checkpoint(row / len(texts))
                weigh(removals)
                removals, characters = [], 0
    if removals:
        weigh(removals)
    return [sorted(words, key=lambda pair: -abs(pair[1])) for words in found]
