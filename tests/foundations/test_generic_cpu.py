"""The vector code without x86's extensions: what Arm users run."""

import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.whole_program
def test_vectors_tiles_and_products_are_right_on_a_generic_cpu():
    tests = [Path(__file__).with_name(f"test_{name}.py") for name in ("vectors", "tiles", "product")]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", *tests]
    done = subprocess.run(command, env=os.environ | {"NUMBA_CPU_NAME": "generic"}, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout
