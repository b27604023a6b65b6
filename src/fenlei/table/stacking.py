"""Tables of one schema, one below the other."""

from collections.abc import Sequence

import numpy as np
import scipy.sparse

from fenlei.table.schema import Schema
from fenlei.table.typed import Table


def stacked(tables: Sequence[Table], schema: Schema) -> Table:
    sparse = None if tables[0].sparse is None else scipy.sparse.vstack([part.sparse for part in tables], format="csr")
    return Table(schema, np.concatenate([part.dense for part in tables]), sparse)
