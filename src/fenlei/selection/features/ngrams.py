"""The best n-grams of the text columns, for learners that would lose them among a hundred thousand."""

import numpy as np
import scipy.sparse

from fenlei.base.sample import Sample
from fenlei.records import require, require_array, require_indices
from fenlei.selection.features.step import Derived, Step
from fenlei.table.typed import Table

_MOST_TERMS = 300
_MOST_CELLS = 20_000_000


class BestNgrams(Step):
    """In place of the text: the counts of the chosen terms, then each text's number of terms."""

    terms: np.ndarray  # int64: positions among the sparse features

    @classmethod
    def learn(cls, sample: Sample) -> Derived:
        """Each class in turn takes its next term by chi-squared: its excess of the rows that hold the term."""
        table = sample.table
        if table.sparse is None:
            return None
        by_class = scipy.sparse.csr_array((sample.weights, (sample.y, np.arange(len(sample)))))
        seen, shares = (by_class @ (table.sparse > 0)).toarray(), by_class.sum(axis=1) / sample.weights.sum()
        expected = np.outer(shares, seen.sum(axis=0))
        count = int(np.clip(_MOST_CELLS // len(sample), 20, _MOST_TERMS))
        surprise = (seen - expected) / np.sqrt(expected + sample.weights.mean())
        in_turn = np.argsort(-surprise, axis=1, kind="stable")[:, :count].T.ravel()
        terms = np.array(list(dict.fromkeys(in_turn.tolist()))[:count], np.int64)
        step = cls(table.schema, np.array(sorted(table.schema.vocabularies), np.int64), terms)
        return step, step.apply(table, 1)

    @property
    def level_counts(self) -> list[int]:
        return [0] * (len(self.terms) + len(self.retired))

    def _columns(self, table: Table, threads: int) -> np.ndarray:
        assert table.sparse is not None
        lengths = table.sparse @ np.equal.outer(self.schema.sparse_columns, self.retired).astype(np.float32)
        return np.hstack([table.sparse[:, self.terms].toarray(), lengths])

    def _validate(self) -> None:
        require_array(self.terms, np.int64, (None,), "n-grams")
        require_indices(self.terms, len(self.schema.sparse_columns), "n-grams")
        require(len(self.terms) <= _MOST_TERMS and self.retired.tolist() == sorted(self.schema.vocabularies), "n-grams")
