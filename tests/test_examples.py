import re
import runpy
import shutil
import sys
from pathlib import Path

import nbclient
import nbformat
import numpy as np
import pytest
from matplotlib.figure import Figure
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


@pytest.fixture
def draw(run, tmp_path, monkeypatch):
    """Run a script at its weakest and strongest signal. Gives the panels of the figure it saved."""
    figures, save = [], Figure.savefig

    def savefig(figure, *arguments, **options):
        figures.append(figure)
        save(figure, *arguments, **options)

    def draw(script, *arguments):
        monkeypatch.setattr(Figure, "savefig", savefig)
        run(script, "--points=2", f"--out={tmp_path / 'figure.png'}", *arguments)
        assert imread(tmp_path / "figure.png").std() > 0
        return figures[0].axes

    return draw


def points(axes):
    return {line.get_label(): line.get_ydata() for line in axes.lines}


def test_the_first_singular_value_is_drawn_leaving_the_noise_for_one(draw):
    panels = draw("singular_values.py", "--rows=800")
    assert len(panels) == 2
    for axes in panels:
        first, second = (points(axes)[name] for name in ("first", "second"))
        edge = axes.lines[1].get_ydata()[[0, -1]]
        assert first == pytest.approx([edge[0], 1], rel=0.15)
        assert second == pytest.approx(edge, rel=0.1)
        assert first[1] > 1.15 * second[1]


def test_the_methods_are_drawn_with_the_fit_at_the_published_read_out(draw):
    panels = [points(axes) for axes in draw("compare_methods.py")]
    fit, best, plain = (
        "modes of dhmd.denoise (λ not given)",
        "posterior-mean read-out",
        "plain SVD, rank 1",
    )
    assert len(panels) == 6
    for u, v, error in (panels[:3], panels[3:]):
        for overlap in (u, v):
            assert overlap[fit][1] == pytest.approx(overlap[best][1], abs=0.02)
            assert overlap[fit][1] > 0.9
        assert error[fit][0] < 1.1 < error[plain][0]
        assert error[fit][1] < error[plain][1]


def overlaps(text, name):
    found = re.findall(rf"{name} +u (0\.\d+).* v (0\.\d+)", text)
    return np.array(found, dtype=float)


def test_the_table_of_overlaps_meets_its_limits(run, capsys):
    run("reach_the_limit.py", "--rows=800", "--seeds=2")
    text = capsys.readouterr().out
    limit, given, blind = (overlaps(text, name) for name in ("limit", "λ given", "λ not given"))
    assert len(limit) == len(given) == len(blind) == 4
    assert len(overlaps(text, "whitening")) == 1
    # At twice and four times the critical strength. Nearer to it, a draw of this size says little.
    np.testing.assert_allclose(given[1:3], limit[1:3], atol=0.1)
    np.testing.assert_allclose(blind[1:3], given[1:3], atol=0.02)


def test_every_form_of_the_covariances_gives_the_same_overlaps(run, capsys):
    run("reach_the_limit.py", "--forms")
    found = overlaps(capsys.readouterr().out, "given")
    assert len(found) == 6
    assert found.min() > 0.5
    np.testing.assert_allclose(found, np.tile(found[:2], (3, 1)), atol=0.002)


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
