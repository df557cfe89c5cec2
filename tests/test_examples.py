import re
import runpy
import sys
from pathlib import Path

import pytest
from matplotlib.image import imread

EXAMPLES = Path(__file__).parents[1] / "examples"


@pytest.fixture
def run(monkeypatch):
    def run(script, *arguments):
        monkeypatch.syspath_prepend(EXAMPLES)
        monkeypatch.setattr(sys, "argv", [script, "--rows=120", "--seeds=1", *arguments])
        runpy.run_path(str(EXAMPLES / script), run_name="__main__")

    return run


@pytest.mark.parametrize("script", ["singular_values.py", "compare_methods.py"])
def test_figures(run, script, tmp_path):
    run(script, "--points=2", f"--out={tmp_path / 'figure.png'}")
    assert imread(tmp_path / "figure.png").std() > 0


@pytest.mark.parametrize(("arguments", "n_lines"), [((), 13), (("--forms",), 6)])
def test_overlap_tables(run, arguments, n_lines, capsys):
    run("reach_the_limit.py", *arguments)
    assert len(re.findall(r"u 0\.\d+.* v 0\.\d+", capsys.readouterr().out)) == n_lines
