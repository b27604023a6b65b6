import os
import signal
import socket
import threading
import time

import dask.dataframe as dd
import distributed
import pytest
from numpy.testing import assert_array_equal

from fenlei import AutoClassifier, GradientBoostingClassifier
from fenlei.cluster import connection
from fenlei.cluster.lending import Loan
from fenlei.cluster.residents import Residents
from fenlei.selection.cluster_runner import ClusterRunner

pytestmark = pytest.mark.whole_program


def kill_a_worker(client):
    client.wait_for_workers(2)
    os.kill(min(client.run(os.getpid).values()), signal.SIGKILL)


@pytest.mark.parametrize("is_frame", [False, True])
def test_a_worker_killed_in_the_middle_of_a_tree_changes_nothing(is_frame, client, folder, table, monkeypatch):
    model = GradientBoostingClassifier(n_estimators=4, max_leaf_nodes=7, subsample=0.8, random_state=0)
    expected = model.fit(table.drop("grade"), table["grade"]).predict_proba(table)
    ask, asked = Residents.total, []

    def ask_and_kill(self, *question):
        asked.append(question)
        if len(asked) == 30:
            kill_a_worker(client)
        return ask(self, *question)

    monkeypatch.setattr(Residents, "total", ask_and_kill)
    client.wait_for_workers(2)
    model.fit(dd.from_pandas(table.to_pandas(), npartitions=4) if is_frame else folder, "grade")
    assert len(asked) > 30
    assert_array_equal(model.predict_proba(table), expected)


def test_a_loan_outlasts_workers_that_die_as_it_starts_and_ends(client):
    def kill_a_worker_before_it_answers():
        client.wait_for_workers(2)
        worker = min(client.run(os.getpid).values())
        os.kill(worker, signal.SIGSTOP)
        threading.Timer(0.5, os.kill, (worker, signal.SIGKILL)).start()

    kill_a_worker_before_it_answers()
    with Loan(client, 10) as loan:
        assert list(loan.in_order(lambda lent, _, item: lent + item, range(3))) == [10, 11, 12]
        kill_a_worker_before_it_answers()
    client.wait_for_workers(2)
    plugins = client.run(lambda dask_worker: list(dask_worker.plugins))
    assert "fenlei" not in str(plugins)


def test_a_worker_with_another_version_is_named(client):
    def pretend(version):
        import fenlei

        fenlei.__version__, before = version, fenlei.__version__
        return before

    worker = min(client.nthreads())
    version = client.run(pretend, "9.9", workers=[worker])[worker]
    try:
        with (
            pytest.raises(ConnectionError, match=f"{worker} has fenlei 9.9 .* this machine fenlei {version}"),
            connection.connect(client.scheduler.address),
        ):
            pass
    finally:
        client.run(pretend, version, workers=[worker])


@pytest.fixture
def replace_a_worker(client):
    """Its first call kills a worker, and waits for the next, which has another version."""
    client.wait_for_workers(2)
    known = set(client.nthreads())

    class Upgrade(distributed.WorkerPlugin):
        def setup(self, worker):
            import fenlei

            self.before = fenlei.__version__
            fenlei.__version__ = self.before if worker.address in known else "9.9"

        def teardown(self, worker):
            import fenlei

            fenlei.__version__ = self.before

    def replace():
        if set(client.nthreads()) == known:
            kill_a_worker(client)
        while set(client.nthreads()) <= known:
            time.sleep(0.1)

    client.register_plugin(Upgrade(), "upgrade")
    yield replace
    client.unregister_worker_plugin("upgrade")


@pytest.mark.parametrize("is_search", [False, True])
def test_a_worker_that_joins_with_another_version_is_named(is_search, client, folder, table, replace_a_worker):
    owner, name = (ClusterRunner, "submit") if is_search else (Residents, "total")
    method = getattr(owner, name)

    def replace_and_call(*arguments):
        replace_a_worker()
        return method(*arguments)

    with pytest.MonkeyPatch.context() as patch, pytest.raises(ConnectionError, match=r"^the worker .* has fenlei 9\.9"):
        patch.setattr(owner, name, replace_and_call)
        if is_search:
            AutoClassifier(models=["bayes"], trials=1).fit(table[::20, :3], table[::20]["grade"], client=client)
        else:
            GradientBoostingClassifier(n_estimators=2).fit(folder, "grade")


def test_many_results_share_one_check_of_the_workers(client, monkeypatch):
    futures, checks = client.map(abs, range(-5, 0)), []
    distributed.wait(futures)
    monkeypatch.setattr(connection, "live_workers", checks.append)
    assert connection.results(client, futures) == [5, 4, 3, 2, 1]
    assert len(checks) == 1


def test_a_task_that_fails_on_a_newcomer_is_blamed_on_its_version(client, replace_a_worker):
    replace_a_worker()
    with pytest.raises(ConnectionError, match=r"has fenlei 9\.9"):
        connection.results(client, [client.submit(int, "x")])


def test_an_unreachable_scheduler_and_one_without_workers(monkeypatch):
    monkeypatch.setattr(connection, "_SECONDS_TO_CONNECT", 0.3)
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswered.getsockname()[1]}"
        with (
            pytest.raises(ConnectionError, match=f"no Dask scheduler answers at {address}"),
            connection.connect(address),
        ):
            pass
    with (
        distributed.LocalCluster(n_workers=0, dashboard_address="127.0.0.1:0") as empty,
        distributed.Client(empty, set_as_default=False) as client,
        pytest.raises(ConnectionError, match="has no workers"),
    ):
        connection.check_workers(client)
