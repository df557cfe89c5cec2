import re
import runpy
import shutil
import sys
from pathlib import Path

import nbclient
import nbformat
import pytest
from matplotlib.image import imread

EXAMPLES = Path(__file__).parents[1] / "examples"
MUSE_CUBE = EXAMPLES.parent / ".venv" / "data" / "minicube.fits"
NOTEBOOKS = {
    "quick_start": (2, r"1/1 tasks.*noise left: [45]\.\d%, predicted [45]\.\d%"),
    "survey_spectra": (3, r"oddest: \[100, 200, 300\]"),
    "spectral_cube": (3, r"fitted to 1,600 samples of 300 features"),
    "sensor_network": (2, r"readings: 7\.\d+\s+error of denoised: +[01]\.\d+"),
}
"""The number of plots in each, and what it should find."""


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


def test_notebooks_are_stored_without_output():
    notebooks = {path.stem: nbformat.read(path, 4) for path in EXAMPLES.glob("*.ipynb")}
    assert set(notebooks) == set(NOTEBOOKS)
    assert not any(cell.get("outputs") for book in notebooks.values() for cell in book.cells)


@pytest.mark.parametrize("name", NOTEBOOKS)
def test_notebooks_run(name, tmp_path, monkeypatch):
    if name == "spectral_cube":
        if not MUSE_CUBE.exists():
            pytest.skip("no MUSE cube; run make test-extras")
        (tmp_path / "dhmd-demo").mkdir()
        shutil.copy(MUSE_CUBE, tmp_path / "dhmd-demo")
    # The kernel must be this environment's, whatever others the user has.
    monkeypatch.setenv("JUPYTER_DATA_DIR", str(tmp_path))
    monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
    notebook = nbclient.execute(nbformat.read(EXAMPLES / f"{name}.ipynb", 4), tmp_path, timeout=300)
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    shown = [output.get("data", {}) for output in outputs]
    text = "".join(output.get("text", "") for output in outputs)
    html = "".join(data.get("text/html", "") for data in shown)
    n_plots, finding = NOTEBOOKS[name]
    assert sum("image/png" in data for data in shown) == n_plots
    assert "dhmd-summary" in html
    assert re.search(finding, text + html, re.DOTALL)
    assert not re.search(r"\wWarning: ", text)
