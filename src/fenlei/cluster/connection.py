"""Reaching a Dask cluster, checking its workers, and waiting for their results."""

import contextlib
import importlib.util
import logging
import time
import weakref
from collections.abc import Callable, Iterator, Sequence
from typing import Any

lazy import distributed

type Client = Any
type Future = Any

_SECONDS_TO_CONNECT = 5
_SECONDS_WITHOUT_WORKERS = 60  # in the middle of a job, when they may be restarting
SECONDS_BETWEEN_CHECKS = 0.5

# By client: our version when the job started, since the files may change later, and the workers that share it.
_checked = weakref.WeakKeyDictionary[Client, tuple[str, set[str]]]()


def require_dask() -> None:
    if importlib.util.find_spec("distributed") is None:
        raise ValueError("a cluster, or a folder of Parquet files, needs Dask: install fenlei with its extra [cluster]")


@contextlib.contextmanager
def connect(address: str) -> Iterator[Client]:
    """A client of the scheduler at `address` or, for "local", of a new cluster on this machine."""
    require_dask()
    options: dict[str, Any] = {"address": address, "timeout": _SECONDS_TO_CONNECT}
    if address == "local":
        options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": logging.CRITICAL}
        options["scheduler_kwargs"] = {"dashboard": False}
    try:
        client = distributed.Client(direct_to_workers=True, **options)
    except (OSError, ValueError) as error:
        raise ConnectionError(f"no Dask scheduler answers at {address} ({error})") from None
    with client:
        check_workers(client)
        yield client


def current_client() -> Client:
    require_dask()
    try:
        return distributed.get_client()
    except ValueError:
        raise ValueError("this table is fitted on a Dask cluster: create a distributed.Client first") from None


def check_workers(client: Client) -> None:
    """Each worker must run this very code: between releases, two checkouts share a version number."""
    _checked.pop(client, None)
    live_workers(client, _SECONDS_TO_CONNECT)


def live_workers(client: Client, patience: float = _SECONDS_WITHOUT_WORKERS) -> dict[str, int]:
    """Each worker's address and threads. Those that have joined since `check_workers` are checked too."""
    deadline = time.monotonic() + patience
    while not (workers := client.nthreads()):
        if time.monotonic() > deadline:
            raise ConnectionError(f"the cluster at {client.scheduler.address} has no workers")
        time.sleep(0.1)
    _check_newcomers(client, set(workers))
    return dict(sorted(workers.items()))


def _check_newcomers(client: Client, workers: set[str]) -> None:
    def installed() -> str:  # nested, so that it travels whole and runs where fenlei is missing
        import hashlib
        import importlib
        from pathlib import Path

        try:
            fenlei = importlib.import_module("fenlei")
        except ImportError:
            return "no fenlei"
        sources = sorted(file.read_text(encoding="utf-8") for file in Path(str(fenlei.__file__)).parent.rglob("*.py"))
        digest = hashlib.sha256("".join(sources).encode()).hexdigest()[:8]
        return f"fenlei {getattr(fenlei, '__version__', '')} (source {digest})"

    ours, passed = _checked.get(client) or _checked.setdefault(client, (installed(), set()))
    if not (newcomers := sorted(workers - passed)):
        return
    for worker, theirs in client.run(installed, workers=newcomers, on_error="return").items():
        if theirs == ours:
            passed.add(worker)
        elif not isinstance(theirs, OSError):  # one that has just died does no harm
            raise ConnectionError(f"the worker at {worker} has {theirs}, and this machine {ours}: install one version")


def results(client: Client, futures: Sequence[Future], checkpoint: Callable[[], object] = lambda: None) -> list[Any]:
    values = [_fetch(client, future, checkpoint) for future in futures]
    live_workers(client)  # a task may have run on a newcomer
    return values


def result(client: Client, future: Future, checkpoint: Callable[[], object] = lambda: None) -> Any:
    return results(client, [future], checkpoint)[0]


def _fetch(client: Client, future: Future, checkpoint: Callable[[], object]) -> Any:
    """Dask runs a dead worker's tasks again, but would wait for ever if no worker came back."""
    while not future.done():
        checkpoint()
        try:
            future.exception(SECONDS_BETWEEN_CHECKS)  # `distributed.wait` knows only the default client
        except TimeoutError:
            live_workers(client)
    try:
        return future.result()
    except distributed.KilledWorker:
        raise ConnectionError("each worker that took one of the tasks died, most likely short of memory") from None
    except Exception:
        live_workers(client)  # a newcomer's other version may be the cause
        raise
