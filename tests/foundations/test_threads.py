import threading

import pytest
import threadpoolctl

from fenlei.base.context import FitContext, Stopped
from fenlei.compute.threads import parallel_blocks, parallel_map, run_team, serial_blas, thread_count


def test_nested_work_finishes_and_keeps_its_order():
    table = parallel_map(lambda row: parallel_map(lambda column: row * column, range(7), 3), range(9), 4)
    assert table == [[row * column for column in range(7)] for row in range(9)]


def test_a_team_runs_at_the_same_time():
    everyone, arrived = threading.Barrier(5, timeout=600), []
    run_team(lambda member: arrived.append((member, everyone.wait())), 5)
    assert sorted(member for member, _ in arrived) == list(range(5))


@pytest.mark.parametrize("threads", [1, 2, 5])
def test_blocks_do_not_depend_on_the_threads(threads):
    assert parallel_blocks(lambda *ends: ends, 10, 4, threads) == [(0, 4), (4, 8), (8, 10)]


def test_a_failure_stops_the_other_parts_and_is_the_one_raised():
    def part(index, context):
        if index:
            raise KeyError("the cause")
        while True:
            context.checkpoint()

    with pytest.raises(KeyError, match="the cause"):
        FitContext(threads=2).map(part, [0, 1])


def test_a_deadline_stops_a_fit():
    with pytest.raises(Stopped):
        FitContext(deadline=0).checkpoint()


def test_blas_gets_its_threads_back_after_the_last_user():
    def counts():
        return [pool["num_threads"] for pool in threadpoolctl.threadpool_info() if pool["user_api"] == "blas"]

    with serial_blas:
        pass
    before = counts()
    with serial_blas:
        with serial_blas:
            pass
        assert min(counts()) == 1
    assert counts() == before


def test_n_jobs_counts_as_in_scikit_learn():
    cores = thread_count(None)
    assert [thread_count(n_jobs) for n_jobs in (-1, -2, -999, 3)] == [cores, max(cores - 1, 1), 1, 3]
