"""The cache of compiled kernels, on a package of two files that is laid out like ours."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import fenlei

pytestmark = pytest.mark.whole_program
HELPER = "from fenlei.compute.jit import inline\n@inline\ndef step(x):\n    return x + {}\n"
KERNEL = (
    "from fenlei.compute.jit import kernel\nfrom fenlei.helper import step\n"
    "@kernel\ndef twice(x):\n    return step(step(x))\n"
)


def test_a_kernel_is_reused_until_a_helper_in_another_file_changes_or_its_file_is_cut(tmp_path):
    package = tmp_path / "fenlei"
    shutil.copytree(Path(fenlei.__file__).parent / "compute", package / "compute")
    (package / "__init__.py").touch()
    (package / "kernels.py").write_text(KERNEL)
    environment = os.environ | {"PYTHONPATH": str(tmp_path), "NUMBA_CACHE_DIR": str(tmp_path / "cache")}

    def result_and_whether_compiled(increment):
        (package / "helper.py").write_text(HELPER.format(increment))
        command = [sys.executable, "-B", "-c", "from fenlei.kernels import twice; print(twice(0))"]
        ended = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
        return int(ended.stdout), "compiling" in ended.stderr

    assert result_and_whether_compiled(1) == (2, True)
    assert result_and_whether_compiled(1) == (2, False)
    assert result_and_whether_compiled(5) == (10, True)
    for file in (tmp_path / "cache").iterdir():
        file.write_bytes(file.read_bytes()[:100])
    assert result_and_whether_compiled(5) == (10, True)
