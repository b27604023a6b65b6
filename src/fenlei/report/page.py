"""The report: one page that opens offline and reads without JavaScript."""

import base64
import hashlib
import os
from typing import Any

from markupsafe import Markup

from fenlei.report.templating import render
from fenlei.selection.assessment import assess
from fenlei.storage.whole import write_whole


def write_report(result: Any, path: str | os.PathLike[str], command: str | None) -> None:
    """`result` is a fitted AutoClassifier or an Evaluation."""
    with write_whole(path) as file:
        script = render("slider.js")
        page = render(
            "page.html",
            **vars(assess(result)),
            command=command,
            script=Markup(script),
            script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        )
        file.write(page.encode(errors="replace"))
