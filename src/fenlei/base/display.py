"""How objects reach report/, which renders them. This is the package's one import that points up."""

import os
from typing import Any

from sklearn import get_config

lazy from fenlei import report


class Displayed:
    """Shows as HTML in a notebook, unless scikit-learn's `display` is set to "text"."""

    def _repr_html_(self) -> str | None:
        return report.notebook_html(self) if get_config()["display"] == "diagram" else None

    def _repr_mimebundle_(self, **_: Any) -> dict[str, str]:
        html = self._repr_html_()
        return {"text/plain": repr(self)} | ({"text/html": html} if html else {})


class Reportable(Displayed):
    def report(self, path: str | os.PathLike[str], *, command: str | None = None) -> None:
        """Write one HTML page that opens offline and holds no rows. It shows `command` as the way to repeat the run."""
        report.write_report(self, path, command)
