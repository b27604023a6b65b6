import shutil
from pathlib import Path

import pytest

from fenlei.cli.main import main

PENGUINS = Path(__file__).parents[2] / "examples" / "penguins.csv"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    """Runs the command in a folder that holds penguins.csv, and returns what it printed."""
    monkeypatch.chdir(tmp_path)
    shutil.copy(PENGUINS, tmp_path)

    def run_command(line, *more, status=0):
        with pytest.raises(SystemExit) as ending:
            main([*line.split(), *map(str, more)])
        printed = capsys.readouterr()
        assert ending.value.code == status, printed.err
        return printed

    return run_command
