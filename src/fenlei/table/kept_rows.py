"""Training rows that a model keeps, such as neighbours or support vectors."""

import functools

import numpy as np
import scipy.sparse

from fenlei.records import Record, require, require_array
from fenlei.table.schema import Schema
from fenlei.table.typed import Table


class KeptRows(Record):
    """The typed view in a form that can be saved."""

    schema: Schema
    dense: np.ndarray
    sparse: scipy.sparse.csr_array | None

    def __len__(self) -> int:
        return len(self.dense)

    @functools.cached_property
    def table(self) -> Table:
        return Table(self.schema, self.dense, self.sparse)

    def validate(self) -> None:
        require(isinstance(self.schema, Schema) and isinstance(self.dense, np.ndarray), "rows")
        dtype = np.float32 if self.dense.dtype == np.float32 else np.float64
        require_array(self.dense, dtype, (None, len(self.schema.dense_columns)), "rows")
        counts = self.schema.level_counts
        codes = self.dense[:, counts > 0]
        require(not (np.isinf(self.dense).any() or ((codes < 0) | (codes >= counts[counts > 0])).any()), "rows")
        if self.sparse is None:
            require(not len(self.schema.sparse_columns), "rows")
        else:
            require(isinstance(self.sparse, scipy.sparse.csr_array) and self.sparse.dtype.kind == "f", "rows")
            require(self.sparse.shape == (len(self), len(self.schema.sparse_columns)), "rows")
            require(self.sparse.has_canonical_format, "rows")
