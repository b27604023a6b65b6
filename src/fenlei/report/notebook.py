"""What a notebook shows for an estimator or a result."""

from typing import Any

from fenlei.base.estimator import Estimator
from fenlei.report.templating import render
lazy from fenlei.reasons.explanation import MEANINGS
lazy from fenlei.reasons.outline import outline
lazy from fenlei.selection.assessment import answer_of, readings_of

_MOST_LEAVES = 40


def notebook_html(shown: Any) -> str:
    """Each kind of result has the macro of its class's name in notebook.html."""
    name = "Estimator" if isinstance(shown, Estimator) else type(shown).__name__
    return render("notebook.html", macro=name, parts=_parts(name, shown))


def _parts(name: str, shown: Any) -> list[Any]:
    if name == "Evaluation":
        return [answer_of(shown)]
    if name == "Explanation":
        return [shown, MEANINGS[shown.scale]]
    if name != "Estimator" or not shown.__sklearn_is_fitted__():
        return [shown]
    answer = answer_of(shown) if hasattr(shown, "held_out_") else None
    root = None
    if hasattr(shown, "tree_"):
        outlines = (outline(shown, depth) for depth in (4, 3, 2, 1, 0))
        root = next(root for root in outlines if len(list(root.leaves())) <= _MOST_LEAVES)
    return [shown, readings_of(shown.schema_), answer, root]
