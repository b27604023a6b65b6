"""The thread pool. A task never waits for a free thread, so nested and concurrent use cannot deadlock."""

import contextlib
import functools
import os
import queue
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

lazy import joblib
lazy import threadpoolctl

type _Inbox = queue.SimpleQueue[tuple[Callable[[], object], queue.SimpleQueue[None]]]

_idle: list[_Inbox] = []
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_idle.clear)


@functools.cache
def _usable_cores() -> int:
    # joblib's workers are told their share of the cores through this variable.
    share = os.environ.get("NUMBA_NUM_THREADS", "")
    return min(joblib.cpu_count(), int(share)) if share.isdigit() else joblib.cpu_count()


def thread_count(n_jobs: int | None) -> int:
    """None and -1 mean every core that this process may use, -2 all but one, and so on."""
    if n_jobs is None:
        return _usable_cores()
    return n_jobs if n_jobs > 0 else max(1, _usable_cores() + 1 + n_jobs)


def _serve(inbox: _Inbox) -> None:
    while True:
        task, finished = inbox.get()
        task()
        del task  # or an idle thread would keep the caller's arrays alive
        _idle.append(inbox)
        finished.put(None)


def _idle_thread() -> _Inbox:
    try:
        return _idle.pop()
    except IndexError:
        inbox: _Inbox = queue.SimpleQueue()
        threading.Thread(target=_serve, args=(inbox,), name="fenlei", daemon=True).start()
        return inbox


def run_team(member: Callable[[int], object], size: int, abort: Callable[[], object] | None = None) -> None:
    """Run `member(0)` … `member(size - 1)` at the same time, each on a thread of its own, the first on this one.

    The first exception, Ctrl-C included, calls `abort` so that the others can end early, and is then raised here.
    """
    failures: list[BaseException] = []
    finished: queue.SimpleQueue[None] = queue.SimpleQueue()

    @contextlib.contextmanager
    def guard() -> Iterator[None]:
        try:
            yield
        except BaseException as failure:
            failures.append(failure)
            if abort:
                abort()

    started = 0
    with guard():
        for index in range(1, size):
            _idle_thread().put((functools.partial(guard()(member), index), finished))
            started += 1
        member(0)
    while started:
        with guard():
            finished.get()
            started -= 1
    if failures:
        raise next((failure for failure in failures if isinstance(failure, KeyboardInterrupt)), failures[0])


def parallel_map[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], threads: int, abort: Callable[[], object] | None = None
) -> list[Result]:
    """`[function(item) for item in items]`, each thread taking the next item when it is free."""
    if threads == 1 or len(items) <= 1:
        return [function(item) for item in items]
    results: list[Any] = [None] * len(items)
    waiting = list(reversed(range(len(items))))

    def work(_: int) -> None:
        while True:
            try:
                index = waiting.pop()
            except IndexError:
                return
            results[index] = function(items[index])

    def stop() -> None:
        waiting.clear()
        if abort:
            abort()

    run_team(work, min(threads, len(items)), stop)
    return results


def parallel_blocks[Result](
    function: Callable[[int, int], Result], count: int, block: int, threads: int
) -> list[Result]:
    """`function(start, stop)` on each block of `range(count)`. Blocks, and so sums, do not depend on `threads`."""
    if count <= block:
        return [function(0, count)]
    return parallel_map(lambda start: function(start, min(start + block, count)), range(0, count, block), threads)


class _SerialBlas(contextlib.ContextDecorator):
    """Holds BLAS to one thread while any caller is inside, because its results vary with its thread count."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._users = 0

    @functools.cached_property
    def _libraries(self) -> Any:
        import scipy.linalg  # noqa: F401  SciPy has a BLAS of its own, which must be loaded to be found

        return threadpoolctl.ThreadpoolController().select(user_api="blas")

    def __enter__(self) -> None:
        with self._lock:
            if not self._users:
                self._limit = self._libraries.limit(limits=1)
            self._users += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._users -= 1
            if not self._users:
                self._limit.restore_original_limits()


serial_blas = _SerialBlas()
