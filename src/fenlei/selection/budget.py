"""The time budget, which does not run while kernels compile."""

import contextlib
import threading
import time
from collections.abc import Callable, Iterator

from numba.core import event


class Budget(event.Listener):
    def __init__(self, seconds: float, spent: float) -> None:
        self.seconds = seconds
        self._lock = threading.Lock()
        self._compilers: list[int] = []  # the threads that hold, or wait for, Numba's compiler
        self._spent, self._since = spent, time.monotonic()

    @classmethod
    @contextlib.contextmanager
    def running(cls, seconds: float, spent: float = 0.0) -> Iterator[Budget]:
        with event.install_listener("numba:compiler_lock", cls(seconds, spent)) as budget:
            yield budget

    @property
    def spent(self) -> float:
        with self._lock:
            return self._advance()

    @property
    def left(self) -> float:
        return self.seconds - self.spent

    def _advance(self) -> float:
        now = time.monotonic()
        self._spent += 0 if self._compilers else now - self._since
        self._since = now
        return self._spent

    def on_start(self, _: event.Event) -> None:
        with self._lock:
            self._advance()
            self._compilers.append(threading.get_ident())

    def on_end(self, _: event.Event) -> None:
        with self._lock, contextlib.suppress(ValueError):  # it may have started before this budget did
            self._advance()
            self._compilers.remove(threading.get_ident())


class Alarm(threading.Event):
    """A cancellation for a fit context, which is set whenever the condition holds."""

    def __init__(self, condition: Callable[[], bool]) -> None:
        super().__init__()
        self._condition = condition

    def is_set(self) -> bool:
        return self._condition()
