import subprocess
import sys

import pytest

from dhmd_dask.cli import main


@pytest.fixture
def dhmd(tmp_path, monkeypatch, capsys):
    """Run a command in this process, from an empty folder. Gives (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run(line):
        return main(line.split()), *capsys.readouterr()

    return run


@pytest.fixture
def dhmd_process(tmp_path):
    """The same in a process of its own, where whatever the workers print is caught too."""

    def run(line):
        command = [sys.executable, "-m", "dhmd_dask", *line.split()]
        done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=180)
        return done.returncode, done.stdout, done.stderr

    return run
