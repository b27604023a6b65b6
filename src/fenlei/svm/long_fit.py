"""A progress bar that appears by itself when a fit keeps someone waiting at a terminal."""

import contextlib
import dataclasses
import functools
import threading
import time
from collections.abc import Iterator

lazy from rich.console import Console

from fenlei.base.context import FitContext
from fenlei.base.progress import shown

PATIENCE = 5.0  # seconds


@contextlib.contextmanager
def shown_if_long(context: FitContext, title: str) -> Iterator[FitContext]:
    due, lock = time.monotonic() + PATIENCE, threading.Lock()
    with contextlib.ExitStack() as stack:
        with_bar = functools.cache(lambda: stack.enter_context(shown(context, title, Console(stderr=True).is_terminal)))

        def report(done: float) -> None:
            if time.monotonic() >= due:
                with lock:
                    with_bar().checkpoint(done)

        yield dataclasses.replace(context, progress=report)
