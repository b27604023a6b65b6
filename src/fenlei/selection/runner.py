"""What runs a search's units: this machine's threads, or anything else that keeps to `Runner`."""

import concurrent.futures
import threading
from collections.abc import Collection, Hashable
from typing import Any, Protocol

from fenlei.selection.units import Outcome, Unit, Workload, run_unit

_MOST_THREADS_FOR_A_UNIT = 8


class Runner(Protocol):
    """One thread makes all the calls. A ticket is whatever the runner likes, such as a future."""

    slots: int  # how many units run at once; the search never has more in flight
    threads: int  # for each of them

    def open(self, workload: Workload) -> None:
        """Called once. It may trade `slots` for `threads`, which are then fixed."""

    def submit(self, unit: Unit) -> Hashable:
        """Start `run_unit(workload, unit)`, and return its ticket."""

    def wait(self, tickets: Collection[Any], seconds: float) -> Collection[Any]:
        """Those that have ended, as soon as one has, or none after `seconds`."""

    def result(self, ticket: Any) -> Outcome:
        """Raises what the unit raised."""

    def cancel(self, ticket: Any) -> None:
        """Without waiting. The search does not use the ticket again."""

    def close(self) -> None:
        """Called once, however the search ends."""


class ThreadRunner:
    """Folds run side by side on a thread each, which is the most efficient. A large table's single split gets many."""

    def __init__(self, cores: int) -> None:
        self.slots, self.threads = cores, 1
        self._cancellations: dict[concurrent.futures.Future[Outcome], threading.Event] = {}

    def open(self, workload: Workload) -> None:
        if len(workload.splits) == 1:
            cores, self.slots = self.slots, -(-self.slots // _MOST_THREADS_FOR_A_UNIT)
            self.threads = cores // self.slots
        self._workload = workload
        self._pool = concurrent.futures.ThreadPoolExecutor(self.slots, "fenlei")

    def submit(self, unit: Unit) -> concurrent.futures.Future[Outcome]:
        cancelled = threading.Event()
        ticket = self._pool.submit(run_unit, self._workload, unit, self.threads, cancelled)
        self._cancellations[ticket] = cancelled
        return ticket

    def wait(self, tickets: Collection[Any], seconds: float) -> Collection[Any]:
        return concurrent.futures.wait(tickets, seconds, concurrent.futures.FIRST_COMPLETED).done

    def result(self, ticket: concurrent.futures.Future[Outcome]) -> Outcome:
        del self._cancellations[ticket]
        return ticket.result()

    def cancel(self, ticket: concurrent.futures.Future[Outcome]) -> None:
        self._cancellations.pop(ticket).set()

    def close(self) -> None:
        for cancelled in self._cancellations.values():
            cancelled.set()
        self._pool.shutdown(wait=False, cancel_futures=True)  # a cancelled unit ends at its next checkpoint
