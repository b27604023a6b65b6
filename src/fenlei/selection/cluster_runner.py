"""Runs a search's units on the workers of a Dask cluster, one to a thread."""

import io
import pickle
import threading
import warnings
from collections.abc import Collection
from typing import Any

import cloudpickle
from sklearn.exceptions import ConvergenceWarning

from fenlei.cluster.connection import Client, Future, check_workers, live_workers, result
from fenlei.cluster.lending import Loan
from fenlei.selection.units import Outcome, Unit, Workload, run_unit


def _shared_parts(workload: Workload) -> list[Any]:
    """What every fitted model refers to. An outcome names these and does not copy them, as on one machine."""
    schema = workload.sample.table.schema
    return [schema, *schema.categories.values(), *schema.vocabularies.values()]


def _run(workload: Workload, cancelled: threading.Event, unit: Unit) -> bytes:
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        outcome = run_unit(workload, unit, 1, cancelled)
    places = {id(part): place for place, part in enumerate(_shared_parts(workload))}
    pickler = cloudpickle.Pickler(packed := io.BytesIO())
    pickler.persistent_id = lambda part: places.get(id(part))
    pickler.dump(outcome)
    return packed.getvalue()


class ClusterRunner:
    def __init__(self, client: Client) -> None:
        check_workers(client)
        self._client, self.slots, self.threads = client, sum(live_workers(client).values()), 1
        self._one_ended = threading.Event()  # `distributed.wait` knows only the default client

    def open(self, workload: Workload) -> None:
        self._loan, self._shared = Loan(self._client, workload), _shared_parts(workload)

    def submit(self, unit: Unit) -> Future:
        ticket = self._loan.submit(_run, unit)
        ticket.add_done_callback(lambda _: self._one_ended.set())
        return ticket

    def wait(self, tickets: Collection[Future], seconds: float) -> Collection[Future]:
        self._one_ended.clear()
        if not any(ticket.done() for ticket in tickets):
            self._one_ended.wait(seconds)
        ended = [ticket for ticket in tickets if ticket.done()]
        live_workers(self._client)  # here a fault of the cluster ends the search; in `result` it fails one candidate
        return ended

    def result(self, ticket: Future) -> Outcome:
        unpickler = pickle.Unpickler(io.BytesIO(result(self._client, ticket)))
        unpickler.persistent_load = self._shared.__getitem__  # type: ignore[method-assign]
        return unpickler.load()

    def cancel(self, ticket: Future) -> None:
        self._loan.cancel(ticket)

    def close(self) -> None:
        self._loan.close()
