"""Lending one large object to every worker, so that it travels to each once, however many tasks use it."""

import collections
import contextlib
import threading
import uuid
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

import distributed

from fenlei.cluster.connection import Client, Future, live_workers, result


class _Shelf(distributed.WorkerPlugin):
    """A plugin, unlike scattered data, also reaches a worker that starts after the others have died."""

    def __init__(self, lent: Any) -> None:
        self.lent = lent
        self.cancellations: dict[str, threading.Event] = collections.defaultdict(threading.Event)

    def teardown(self, worker: Any) -> None:
        for cancelled in list(self.cancellations.values()):
            cancelled.set()


def _call(shelf_name: str, task: str, function: Callable[..., Any], *arguments: Any) -> Any:
    shelf = distributed.get_worker().plugins[shelf_name]
    return function(shelf.lent, shelf.cancellations[task], *arguments)


def _cancel(shelf_name: str, task: str, dask_worker: Any) -> None:
    dask_worker.plugins[shelf_name].cancellations[task].set()


class Loan:
    """Its tasks are `function(the lent object, an event that is set to cancel the task, *arguments)`."""

    def __init__(self, client: Client, lent: Any) -> None:
        self._client, self._name = client, f"fenlei-{uuid.uuid4().hex}"
        try:
            client.register_plugin(_Shelf(lent), self._name)
        except OSError:  # a worker died meanwhile, and Dask did not wait for the others
            client.register_plugin(_Shelf(lent), self._name)

    def submit(self, function: Callable[..., Any], *arguments: Any) -> Future:
        task = f"fenlei-{uuid.uuid4().hex}"
        return self._client.submit(_call, self._name, task, function, *arguments, key=task)

    def cancel(self, future: Future) -> None:
        """Dask drops a task that waits, but cannot stop one that runs."""
        is_running = not future.done()
        future.cancel()
        if is_running:
            self._client.run(_cancel, self._name, future.key, on_error="ignore")

    def in_order(self, function: Callable[..., Any], items: Iterable[Any]) -> Iterator[Any]:
        """The result for each item. Only a few for each thread are under way at a time, which bounds the memory."""
        most, under_way = 2 * sum(live_workers(self._client).values()), collections.deque[Future]()
        for item in items:
            under_way.append(self.submit(function, item))
            if len(under_way) >= most:
                yield result(self._client, under_way.popleft())
        while under_way:
            yield result(self._client, under_way.popleft())

    def close(self) -> None:
        with contextlib.suppress(OSError):  # a worker died meanwhile; the others are told all the same
            self._client.unregister_worker_plugin(self._name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
