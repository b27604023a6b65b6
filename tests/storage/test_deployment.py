"""A loaded model predicts wherever a service may put it."""

import concurrent.futures
import multiprocessing
import os
import subprocess
import sys

import joblib
import numpy as np
import polars as pl
import pytest
from numpy.testing import assert_array_equal
from storage.saved_models import small_model

import fenlei
from contract.estimators import every_estimator, mixed, output

pytestmark = pytest.mark.whole_program

ROWS = mixed(rows=3000)[0].assign(note="a d f i")


def reloaded(kind, folder):
    fenlei.save(small_model(kind), folder / "model")
    return fenlei.load(folder / "model")


def forked(action):
    child = multiprocessing.get_context("fork").Process(target=action)
    child.start()
    child.join(400)
    child.kill()
    return child.exitcode


@every_estimator
def test_many_threads_on_a_model_that_has_never_predicted(kind, tmp_path):
    model = reloaded(kind, tmp_path)
    parts = [ROWS[start : start + size] for start, size in enumerate([1, 3000, 7, 500] * 3)]
    with concurrent.futures.ThreadPoolExecutor(8) as pool:
        results = list(pool.map(lambda part: output(model, part), parts))
    for part, result in zip(parts, results, strict=True):
        assert_array_equal(result, output(model, part))


@pytest.mark.filterwarnings("ignore:.*fork")
@every_estimator
def test_after_a_fork(kind, tmp_path):
    model = reloaded(kind, tmp_path)
    expected = output(model, ROWS)
    assert forked(lambda: assert_array_equal(output(model, ROWS), expected)) == 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_polars_never_hangs_after_a_fork(tmp_path):
    def in_the_child():
        assert_array_equal(model.predict_proba(frame), expected)
        with pytest.raises(RuntimeError, match="spawn"):
            fenlei.read_table(tmp_path / "rows")

    model = reloaded(fenlei.GradientBoostingClassifier, tmp_path)
    pl.from_pandas(ROWS).write_parquet(tmp_path / "rows")
    frame = pl.concat([fenlei.read_table(tmp_path / "rows").with_columns(pl.col("member").shift())] * 40)
    expected = model.predict_proba(frame)
    assert forked(in_the_child) == 0


def test_under_joblib(tmp_path):
    model = reloaded(fenlei.AutoClassifier, tmp_path)
    halves = joblib.Parallel(2)(joblib.delayed(model.predict_proba)(half) for half in (ROWS[:1500], ROWS[1500:]))
    assert_array_equal(np.concatenate(halves), model.predict_proba(ROWS))


def first_runs(folder, environments):
    """Predicts in a new process for each environment, all at once; returns what each said on stderr."""
    model = fenlei.GradientBoostingClassifier(n_estimators=3).fit([[0.0], [1.0]] * 5, [0, 1] * 5)
    fenlei.save(model, folder / "model")
    script = "import sys, fenlei; print(fenlei.load(sys.argv[1]).predict_proba([[1.0]]).tolist())"
    inherited = {name: value for name, value in os.environ.items() if "CACHE" not in name}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    runs = [
        subprocess.Popen([sys.executable, "-B", "-c", script, folder / "model"], env=inherited | environment, **pipes)
        for environment in environments
    ]
    printed = [run.communicate() for run in runs]
    assert [out.strip() for out, _ in printed] == [str(model.predict_proba([[1.0]]).tolist())] * len(runs), printed
    return [errors for _, errors in printed]


def test_without_a_writable_home(tmp_path):
    (tmp_path / "file").touch()  # nothing can be made below a file, even by root
    (errors,) = first_runs(tmp_path, [{"HOME": str(tmp_path / "file" / "home")}])
    assert "compiling" in errors


def test_two_first_runs_at_once_leave_a_cache_that_works(tmp_path):
    cache = {"NUMBA_CACHE_DIR": str(tmp_path / "cache")}
    assert any("compiling" in errors for errors in first_runs(tmp_path, [cache, cache]))
    assert first_runs(tmp_path, [cache]) == [""]
