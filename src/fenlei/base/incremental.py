"""Learning batch by batch: what every `partial_fit` shares."""

import copy
import dataclasses
from typing import Any, ClassVar, Self

import numpy as np

from fenlei.base.context import FitContext
from fenlei.base.estimator import Classifier
from fenlei.base.sample import Sample
from fenlei.base.targets import encode_labels, listed_classes, row_weights
from fenlei.table.cells import Kind
from fenlei.table.encoding import encode
from fenlei.table.schema import infer_schema
from fenlei.table.sources import Source, open_source
from fenlei.table.typed import Table


class IncrementalClassifier(Classifier):
    """A learner also writes `_fit_batch`. The first batch settles the schema, and `classes` the classes."""

    _grows_schema: ClassVar[bool] = False

    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Learn from one more batch. The first call needs `classes`: every label that will ever come."""
        context = self.new_context()
        if self.class_weight == "balanced":
            raise ValueError("class_weight='balanced' needs all rows at once: give partial_fit a dict of weights")
        first = not self.__sklearn_is_fitted__()
        known, source = self._batch_classes(classes, first), open_source(X)
        table = self._first_table(source) if first else self._read_batch(source)
        codes = encode_labels(y, len(table), known)[1]
        weights = None if sample_weight is None else row_weights(sample_weight, len(table))
        sample = self.class_weighted(Sample.of(table, codes, weights, known))
        draft = copy.copy(self)  # a failure leaves this model as it was
        if first:
            draft.schema_, draft.classes_, draft.present_ = table.schema, known, np.arange(len(known))
        elif len(strangers := np.setdiff1d(sample.y, self.present_)):
            raise ValueError(f"the class {known.tolist()[strangers[0]]!r} had no weight in fit, so it cannot be added")
        if not draft._is_constant:
            draft._fit_batch(draft.present_only(sample), context, first)
        self.__dict__.update(vars(draft))
        return self

    def _batch_classes(self, classes: Any, first: bool) -> np.ndarray:
        if classes is None:
            if first:
                raise ValueError("classes must be passed on the first call to partial_fit")
            return self.classes_
        if len(given := listed_classes(classes)[0]) < 2:
            raise ValueError("classes has only one class; a classifier needs at least two")
        if not first and given.tolist() != self.classes_.tolist():
            raise ValueError(f"classes is {given.tolist()}, but the model has the classes {self.classes_.tolist()}")
        return given if first else self.classes_

    def _first_table(self, source: Source) -> Table:
        schema = infer_schema(source, self._given_kinds(source))
        if not self._grows_schema:  # an empty column would be ignored for good, though later batches fill it
            schema = dataclasses.replace(
                schema, kinds=np.where(schema.kinds == Kind.EMPTY, np.int8(Kind.NUMBER), schema.kinds)
            )
        return encode(schema, source, type(self).__name__)

    def _read_batch(self, source: Source) -> Table:
        """A batch after the first. Its new categories count as missing, unless a learner can grow its schema."""
        return self.read_table(source)

    def _fit_batch(self, sample: Sample, context: FitContext, first: bool) -> None:
        """Start, or go on from `fit` or earlier batches. Any of `sample.classes` may have no rows in this batch."""
        raise NotImplementedError
