"""The clock that budgets and costs are measured on. It stands still while kernels compile."""

import contextlib
import threading
import time
from collections.abc import Iterator

from numba.core import event


class _WorkingClock(event.Listener):
    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._compilations = 0  # they nest
        self._stopped_at = 0.0
        self.compile_seconds = 0.0  # of the compilations that have ended

    @property
    def is_compiling(self) -> bool:
        return self._compilations > 0

    def now(self) -> float:
        with self._lock:
            return (self._stopped_at if self._compilations else time.monotonic()) - self.compile_seconds

    @contextlib.contextmanager
    def compiling(self) -> Iterator[None]:
        """While other processes do."""
        self.on_start(None)
        try:
            yield
        finally:
            self.on_end(None)

    def on_start(self, _: object) -> None:
        with self._lock:
            if not self._compilations:
                self._stopped_at = time.monotonic()
            self._compilations += 1

    def on_end(self, _: object) -> None:
        with self._lock:
            if self._compilations == 1:
                self.compile_seconds += time.monotonic() - self._stopped_at
            self._compilations = max(self._compilations - 1, 0)  # one may have begun before this module was imported


clock = _WorkingClock()
event.register("numba:compile", clock)
