"""What all charts share: axes, colours, and users' text drawn as it is."""

import contextlib
import functools
import unicodedata
from collections.abc import Iterator, Sequence
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.font_manager import fontManager
from matplotlib.text import Text
from matplotlib.transforms import ScaledTranslation
lazy from matplotlib import pyplot

# Okabe and Ito's colours, which colour-blind readers can tell apart.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#000000")
BLUE, RED = PALETTE[:2]
GREY, PALE_GREY = "#8a8f98", "#c4c8ce"
_CJK_FONTS = ("Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC", "Microsoft YaHei", "WenQuanYi Zen Hei")


@functools.cache
def _cjk_font() -> list[str]:
    installed = fontManager.get_font_names()
    return [name for name in _CJK_FONTS if name in installed][:1]


@contextlib.contextmanager
def drawing(ax: Axes | None, size: tuple[float, float] = (5, 4)) -> Iterator[Axes]:
    """`ax`, or new axes of `size` inches. Text written meanwhile is never taken for TeX, and may be Chinese."""
    ax = ax or pyplot.figure(figsize=size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    before = {text: text.get_text() for text in ax.findobj(Text)}
    yield ax
    for text in ax.findobj(Text):
        if text.get_text() != before.get(text, ""):
            text.set(parse_math=False, usetex=False, fontfamily=[*text.get_fontfamily(), *_cjk_font()])


def label(value: object, width: int = 28) -> str:
    """One line of at most `width` cells, of which a Chinese character takes two. The middle gives way."""
    text = "".join(letter if letter.isprintable() else " " for letter in "(missing)" * (value is None) or str(value))
    if sum(1 + (unicodedata.east_asian_width(letter) in "WF") for letter in text) <= width:
        return text
    if not text.isascii():
        width //= 2
    return f"{text[: width * 2 // 3]}…{text[len(text) - (width - 1) // 3 :]}"


def class_colors(count: int) -> list[Any]:
    if count <= len(PALETTE):
        return list(PALETTE[:count])
    return [matplotlib.colormaps["turbo"](0.05 + 0.9 * at / (count - 1)) for at in range(count)]


def legend(ax: Axes, entries: Sequence[tuple[Artist, object]], place: str = "best") -> None:
    """`place` is one of Matplotlib's, or "below"."""
    options: dict[str, Any] = {"loc": place, "ncols": 1 + len(entries) // 14}
    if place == "below":
        under_the_label = ax.transAxes + ScaledTranslation(0, -0.45, ax.figure.dpi_scale_trans)
        options = {"loc": "upper right", "ncols": 2, "bbox_to_anchor": (1, 0), "bbox_transform": under_the_label}
    handles, names = [entry[0] for entry in entries], [label(entry[1], 22) for entry in entries]
    ax.legend(handles, names, fontsize="small", edgecolor="none", handletextpad=0.4, columnspacing=0.6, **options)


def name_rows(ax: Axes, names: Sequence[object], width: int = 28) -> None:
    """Label the rows 0, 1, … of a chart, from the top down."""
    ax.set_yticks(range(len(names)), [label(name, width) for name in names])
    ax.set_ylim(len(names) - 0.4, -0.6)
    ax.tick_params(axis="y", length=0)


def rows_size(count: int) -> tuple[float, float]:
    return 6, 1 + 0.28 * count
