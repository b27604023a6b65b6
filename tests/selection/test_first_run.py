import os
import subprocess
import sys

import pytest

from fenlei.selection.first_run import LEARNERS, exercise

SCRIPT = """
from fenlei.selection.clock import clock
from fenlei.selection.first_run import LEARNERS, compile_side_by_side
started = clock.now()
compile_side_by_side(["knn", "SVC"], 2)
print([name for name, (_, kernel) in LEARNERS.items() if kernel.has_been_compiled() and not kernel.overloads])
print(clock.compile_seconds > clock.now() - started)
"""


@pytest.mark.whole_program
def test_other_processes_fill_the_cache_while_the_clock_stands_still(tmp_path):
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", SCRIPT], env=environment, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == ["['KNeighborsClassifier', 'SVC']", "True"]


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("name", LEARNERS)
def test_each_exercise_runs_the_kernel_that_stands_for_it(name):
    """Or every search would start the processes again."""
    called = set()
    sys.setprofile(lambda frame, event, _: called.update(frame.f_code.co_names if event == "call" else ()))
    try:
        exercise(name)
    finally:
        sys.setprofile(None)
    assert LEARNERS[name][1].__name__ in called
