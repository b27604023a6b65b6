"""A progress bar for `verbose=True`."""

import contextlib
import dataclasses
from collections.abc import Iterator

lazy from rich.console import Console
lazy from rich.progress import Progress

from fenlei.base.context import FitContext


@contextlib.contextmanager
def shown(context: FitContext, title: str, verbose: bool | int) -> Iterator[FitContext]:
    """If `verbose`, a context whose progress also goes to a bar on stderr."""
    if not verbose:
        yield context
        return
    with Progress(console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=1)

        def report(done: float) -> None:
            bar.update(task, completed=done)
            if context.progress:
                context.progress(done)

        yield dataclasses.replace(context, progress=report)
        report(1)
