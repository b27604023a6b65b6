"""A drawing of one tree."""

import itertools
import textwrap

from matplotlib.axes import Axes
from matplotlib.colors import to_rgb

from fenlei.plot.style import GREY, class_colors, drawing, label
from fenlei.reasons.outline import Branch, outline
from fenlei.trees.single import SingleTree

_MOST_LEAVES = 100


def tree(model: SingleTree, *, max_depth: int = 3, ax: Axes | None = None) -> Axes:
    """A single tree from left to right, in the user's columns and values. `…` marks a branch that goes on."""
    if not isinstance(model, SingleTree):
        raise ValueError(f"tree takes a single tree, such as DecisionTreeClassifier, not a {type(model).__name__}")
    root = outline(model, max_depth)
    if (leaves := len(list(root.leaves()))) > _MOST_LEAVES:
        raise ValueError(f"the drawing would have {leaves:,} leaves, and the limit is {_MOST_LEAVES}: lower max_depth")
    depth, rows = _depth(root), itertools.count()
    with drawing(ax, (2.1 * (depth + 1), 0.3 + 0.72 * leaves)) as ax:

        def draw(branch: Branch, column: str | None, level: int) -> float:
            below = [draw(child, branch.column, level + 1) for child in branch.children]
            row = (below[0] + below[-1]) / 2 if below else next(rows)
            for child_row in below:
                ax.plot(
                    [level, level + 0.5, level + 0.5, level + 1], [row, row, child_row, child_row], color=GREY, lw=1
                )
            box = {"boxstyle": "round,pad=0.35", "facecolor": _fill(branch), "edgecolor": GREY}
            ax.text(level, row, _caption(branch, column), ha="center", va="center", size=8, color="black", bbox=box)
            return row

        draw(root, None, 0)
        ax.set(xlim=(-0.5, depth + 0.5), ylim=(leaves - 0.5, -0.5))
        ax.set_axis_off()
    return ax


def _depth(branch: Branch) -> int:
    return max((1 + _depth(child) for child in branch.children), default=0)


def _caption(branch: Branch, column: str | None) -> str:
    test = "all rows" if column is None else f"{label(column, 24)} {label(branch.test, 28)}"
    best = branch.value.argmax()
    outcome = f"{branch.value[0]:.4g}" if branch.classes is None else label(branch.classes[best], 18)
    outcome += f" {branch.value[best]:.0%}" * (branch.classes is not None)
    goes_on = " …" * (branch.column is not None and not branch.children)
    return "\n".join([*textwrap.wrap(test, 28), outcome, f"{branch.share:.1%} of rows{goes_on}"])


def _fill(branch: Branch) -> list[float]:
    """The leading class's colour, the paler the less it leads."""
    if branch.classes is None:
        return [1.0] * 3
    strength = 0.45 * branch.value.max() ** 2
    return [1 - strength * (1 - part) for part in to_rgb(class_colors(len(branch.value))[branch.value.argmax()])]
