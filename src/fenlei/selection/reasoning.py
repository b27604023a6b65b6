"""A model's predictions with their main reasons, for any number of rows, as the table that the command writes."""

from collections.abc import Callable, Iterable, Iterator

import polars as pl

from fenlei.reasons.explainer import Explainer
from fenlei.reasons.explanation import MEANINGS
from fenlei.selection.findings import Finding
from fenlei.selection.prediction import Predictor
from fenlei.table.encoding import encode
from fenlei.table.sources import open_source

_MOST_CONTRIBUTIONS = 1 << 22  # of one step


class Reasoner:
    def __init__(self, explainer: Explainer) -> None:
        self._explainer, self._predictor, self._scale = explainer, Predictor(explainer.model), "probability"

    def explain(
        self, frames: Iterable[pl.DataFrame], count: int, progress: Callable[[float], object]
    ) -> Iterator[pl.DataFrame]:
        """The columns of `Predictor.predict`, then `count` reasons. `progress` gets the share done of each frame."""
        step = _MOST_CONTRIBUTIONS // self._explainer.contributions_per_row + 1

        def explain_part(frame: pl.DataFrame, start: int) -> pl.DataFrame:
            def report(done: float) -> None:
                progress((start + done * len(part)) / len(frame))

            part = frame.slice(start, step)
            predictions, source = pl.concat(self._predictor.predict([part])), open_source(part)
            result = self._explainer.explain(source, encode(self._explainer.model.schema_, source), report)
            self._scale, reasons = getattr(result, "scale", self._scale), result.to_frame(count)
            taken = {name: f"input_{name}" for name in predictions.columns if name in reasons.columns}
            return predictions.rename(taken).hstack(reasons)

        for frame in frames:
            for start in range(0, len(frame), step):
                yield explain_part(frame, start)

    def findings(self) -> list[Finding]:
        message = f"Each effect is a change in {MEANINGS[self._scale]}."
        return [*self._predictor.findings(), {"kind": "scale", "columns": [], "message": message}]
