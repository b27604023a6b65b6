"""The sums of sums.py, added up over shards on a cluster. Each costs one round trip."""

import dataclasses
import functools
from typing import Any

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.sample import Sample
from fenlei.base.sharded import settle
from fenlei.cluster.residents import Residents
from fenlei.linear.families import Family
from fenlei.linear.shard import Design, Shard, ShardSums
from fenlei.linear.sums import Totals
from fenlei.table.matrix import MatrixRecipe


class _Resident:
    """Lives on a worker. Problems come one after another, so it keeps the sums of the latest."""

    def __init__(self, recipe: MatrixRecipe, offsets: np.ndarray | None, sample: Sample) -> None:
        own_offsets = None if offsets is None else offsets[sample.rows]
        self._shard = Shard(Design(recipe, sample.table, 1), sample, own_offsets, FitContext())
        self._latest: tuple[Family, int] | None = None
        self._sums: ShardSums | None = None

    def ask(self, family: Family, stride: int, method: str, *arguments: Any) -> Any:
        """None if the stride passes over all of this shard."""
        if self._latest != (family, stride):
            kept = np.flatnonzero(self._shard.sample.rows % stride == 0)
            self._sums = (self._shard.take(kept) if stride > 1 else self._shard).under(family) if len(kept) else None
            self._latest = family, stride
        return self._sums and getattr(self._sums, method)(*arguments)


@dataclasses.dataclass(eq=False)
class ShardedData:
    residents: Residents
    stride: int = 1

    @classmethod
    def of(cls, recipe: MatrixRecipe, sample: Sample, offsets: np.ndarray | None, context: FitContext) -> ShardedData:
        return cls(settle(context, (sample, functools.partial(_Resident, recipe, offsets))))

    def under(self, family: Family) -> _SumsOverShards:
        return _SumsOverShards(self, family)

    def thinned(self, stride: int) -> ShardedData:
        return ShardedData(self.residents, self.stride * stride)


class _SumsOverShards:
    def __init__(self, data: ShardedData, family: Family) -> None:
        self._data, self._family = data, family
        self.totals = functools.cache(lambda: Totals(*self._total("totals")))

    def _total(self, method: str, *arguments: Any) -> Any:
        """In the order of the shards, so that it does not depend on the workers."""
        answers = self._data.residents.each("ask", self._family, self._data.stride, method, *arguments)
        answers = [answer for answer in answers if answer is not None]
        return tuple(map(sum, zip(*answers, strict=True))) if isinstance(answers[0], tuple) else sum(answers)

    gradient = functools.partialmethod(_total, "gradient")
    hessian = functools.partialmethod(_total, "hessian")
    blocks = functools.partialmethod(_total, "blocks")
    diagonal = functools.partialmethod(_total, "diagonal")
    saturated_log_likelihood = functools.partialmethod(_total, "saturated_log_likelihood")
    dispersion_slopes = functools.partialmethod(_total, "dispersion_slopes")
