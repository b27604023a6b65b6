"""State that lives on the workers between calls: an object for each shard, and one Dask actor for each worker.

A resident follows from its shard and the changes made since. When a worker dies, the others make its residents again
and replay those changes, so a death costs time and alters no result.
"""

import collections
import dataclasses
import pickle
from collections.abc import Callable, Sequence
from typing import Any

lazy import cloudpickle
lazy import distributed

from fenlei.cluster.connection import SECONDS_BETWEEN_CHECKS, Client, Future, live_workers, result
from fenlei.compute.threads import parallel_map, serial_blas

type Call = tuple[str, tuple[Any, ...]]  # a method's name, and its arguments

_MOST_DEATHS_IN_A_ROW = 4


class _Host:
    """The residents of one worker. Messages are pickled already, which spares Dask from searching through them."""

    def __init__(self, *sources: Any) -> None:
        self._residents = list(sources)
        self._threads = distributed.get_worker().state.nthreads

    def build(self, recipes: bytes) -> None:
        waiting = list(zip(pickle.loads(recipes), self._residents, strict=True))
        self._residents = self._each(lambda pair: pair[0](pair[1]), waiting)

    def call(self, changes: list[bytes], question: bytes, adds_up: bool) -> bytes:
        calls: list[Call] = [*map(pickle.loads, changes), pickle.loads(question)]

        def answer(resident: Any) -> Any:
            for name, arguments in calls:
                last = getattr(resident, name)(*arguments)
            return last

        def total(residents: Sequence[Any]) -> Any:
            summed = answer(residents[0]).copy()
            for resident in residents[1:]:
                summed += answer(resident)
            return summed

        if not adds_up:
            return pickle.dumps(self._each(answer, self._residents))
        teams = min(self._threads, len(self._residents))
        return pickle.dumps(self._each(total, [self._residents[team::teams] for team in range(teams)]))

    def _each(self, function: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
        with serial_blas:
            return parallel_map(function, items, self._threads)


@dataclasses.dataclass(eq=False)
class _Home:
    """This side of a host."""

    shards: list[int]
    worker: str
    future: Future
    actor: Any = None
    changes_sent: int = 0

    def start(self, method: str, *arguments: Any) -> Any:
        return None if self.future.status != "finished" else getattr(self.actor, method)(*arguments)


@dataclasses.dataclass
class Traffic:
    round_trips: int = 0
    bytes_out: int = 0
    bytes_back: int = 0


class Residents:
    """Shard s gets `recipes[s](sources[s])`. A question must leave a resident as it was, caches aside."""

    traffic = Traffic()  # of this process so far, building left out

    def __init__(
        self,
        client: Client,
        sources: Sequence[Any],
        recipes: Sequence[Callable[[Any], Any]],
        sizes: Sequence[int],
        checkpoint: Callable[[], object],
    ) -> None:
        self._client, self._sources, self._recipes, self._sizes = client, sources, recipes, sizes
        self._checkpoint = checkpoint
        self._homes: list[_Home] = []
        self._homeless = list(range(len(sources)))
        self._changes: list[bytes] = []

    def change(self, method: str, *arguments: Any) -> None:
        """Call a method of each resident. The call travels with the next question."""
        self._changes.append(pickle.dumps((method, arguments)))

    def each(self, method: str, *arguments: Any) -> list[Any]:
        """Each resident's answer, in the order of the shards."""
        answers: dict[int, Any] = {}
        for home, parts in self._ask((method, arguments), adds_up=False):
            answers |= dict(zip(home.shards, parts, strict=True))
        return [answers[shard] for shard in range(len(answers))]

    def total(self, method: str, *arguments: Any) -> Any:
        """The sum of the answers, which must be arrays of integers, since those add up alike in any order."""
        first, *others = (part for _, parts in self._ask((method, arguments), adds_up=True) for part in parts)
        return sum(others, first)

    def _ask(self, call: Call, adds_up: bool) -> list[tuple[_Home, Any]]:
        question = pickle.dumps(call)
        for _ in range(_MOST_DEATHS_IN_A_ROW):
            if self._homeless:
                self._house()
            started = []
            for home in self._homes:
                changes, home.changes_sent = self._changes[home.changes_sent :], len(self._changes)
                started.append(home.start("call", changes, question, adds_up))
                self.traffic.bytes_out += len(question) + sum(map(len, changes))
            answers = self._finish(list(self._homes), started)
            self.traffic.round_trips += 1
            self.traffic.bytes_back += sum(map(len, answers))
            if not self._homeless:
                return list(zip(self._homes, map(pickle.loads, answers), strict=True))
        raise ConnectionError("the workers keep dying, most likely short of memory: add workers, or use fewer rows")

    def _house(self) -> None:
        homes = []
        for worker, shards in self._share_out().items():
            sources = [self._sources[shard] for shard in shards]
            options = {"workers": [worker], "allow_other_workers": True, "pure": False}
            homes.append(_Home(shards, worker, self._client.submit(_Host, *sources, actor=True, **options)))
        self._homes, self._homeless = self._homes + homes, []
        started: list[Any] = []
        for home in homes:
            try:
                with self._client.as_current():
                    home.actor = result(self._client, home.future, self._checkpoint)
            except RuntimeError:  # Dask's word for an actor whose worker is gone
                started.append(None)
            else:
                started.append(home.start("build", cloudpickle.dumps([self._recipes[at] for at in home.shards])))
        self._finish(homes, started)

    def _share_out(self) -> dict[str, list[int]]:
        """Even out the rows for each thread, and among equals keep a partition with the worker that holds it."""
        threads, rows = live_workers(self._client), collections.Counter[str]()
        for home in self._homes:
            rows[home.worker] += sum(self._sizes[shard] for shard in home.shards)
        fair = sum(self._sizes) / sum(threads.values())
        futures = [source for source in self._sources if isinstance(source, distributed.Future)]
        holders = self._client.who_has(futures) if futures else {}
        shares = collections.defaultdict(list)
        for shard in self._homeless:
            size, held_by = self._sizes[shard], holders.get(getattr(self._sources[shard], "key", None), ())
            near = [worker for worker in held_by if rows[worker] + size / 2 <= fair * threads.get(worker, 0)]
            worker = min(near or threads, key=lambda worker: (rows[worker] + size) / threads[worker])
            shares[worker].append(shard)
            rows[worker] += size
        return shares

    def _finish(self, homes: list[_Home], started: list[Any]) -> list[Any]:
        """The answers of the hosts that live. The shards of the others become homeless."""
        answers = []
        for home, pending in zip(homes, started, strict=True):
            while pending is not None and home.future.status == "finished":
                try:
                    answers.append(pending.result(SECONDS_BETWEEN_CHECKS))
                    break
                except TimeoutError:
                    self._checkpoint()
                except OSError as error:
                    if "Actor's worker" not in str(error):
                        raise
                    pending = None
            else:
                self._homes.remove(home)
                self._homeless += home.shards
        return answers
