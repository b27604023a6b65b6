"""A chart of fenlei.plot as inline SVG. Its text stays text, so that the browser's fonts cover every script."""

import io
import re
import warnings

import matplotlib.style
from markupsafe import Markup
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure

from fenlei import plot
from fenlei.plot.style import GREY

_INCHES = 3.7, 3.2  # legible at a phone's width, and three fit side by side on a desktop
_STYLE = {"svg.fonttype": "none", "axes.edgecolor": GREY}
_NO_METADATA = dict.fromkeys(("Creator", "Date", "Format", "Type"))


def chart(name: str, result: object, description: str, **options: object) -> Markup:
    with (
        matplotlib.style.context(["default", _STYLE | {"svg.hashsalt": ascii(description)}]),
        warnings.catch_warnings(),
    ):
        warnings.filterwarnings("ignore", "Glyph .* missing from font|Matplotlib currently does not support")
        figure = Figure(_INCHES, layout="constrained")
        getattr(plot, name)(result, ax=figure.add_subplot(), **options)
        FigureCanvasSVG(figure).print_svg(text := io.StringIO(), metadata=_NO_METADATA)
    body = text.getvalue().split("</defs>", 1)[1]  # past the prologue, and a style rule that would reach the whole page
    body = re.sub(r'<g id="[^"]*">', "<g>", re.sub(r">\s+<", "><", body))
    opening = Markup('<svg class="chart" viewBox="0 0 {:g} {:g}" role="img" aria-label="{}">')
    return opening.format(72 * _INCHES[0], 72 * _INCHES[1], description) + Markup(body)
