"""`dhmd report`, and the summary of a model."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from matplotlib.text import Text

import dhmd_dask
from dhmd_dask import io, plot

OPTIONAL = ("denoised", "denoised_std", "residual", "filled", "was_missing", "chi2")
SCRIPT = "<script>alert(1)</script>"
FORMULA = r"$\nonsense{$"


def report(dhmd, arguments):
    status, out, err = dhmd(f"report {arguments} report.html")
    assert (status, out, err) == (0, "wrote report.html\n", "")
    return Path("report.html").read_text()


def written(result, path, keep, **settings):
    """An output as `dhmd denoise` leaves it."""
    kept = result.drop_vars(set(OPTIONAL) - set(keep))
    io.write_dataset(kept.assign_attrs(dhmd_settings=json.dumps(settings)), path)


def test_default_output_finds_its_input_from_any_folder(dhmd, survey, monkeypatch):
    survey.to_netcdf("in.nc")
    assert dhmd("denoise in.nc out.zarr --var flux --ivar ivar --normalize")[0] == 0
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    page = report(dhmd, "../out.zarr")
    assert page.count("<img") == 5
    assert "σ is the stated error" in page
    assert "No error band: it needs denoised_std" in page
    assert "No raw data" not in page


def test_without_the_input_it_says_what_is_missing(dhmd, result):
    written(result, "out.nc", [], input="gone.nc")
    page = report(dhmd, "out.nc")
    assert page.count("<img") == 4
    assert "rebuilt from the scores" in page
    assert "Not shown: the result holds no residual" in page
    assert "gone.nc does not exist" in page


@pytest.mark.parametrize(
    ("keep", "raw"),
    [(["residual"], False), (["filled", "was_missing"], True), (["denoised", "residual"], True)],
)
def test_any_variables_that_hold_the_data_replace_the_input(result, tmp_path, keep, raw):
    written(result, path := tmp_path / "out.zarr", keep)
    assert "0.9" in plot.residuals(path).axes[3].get_title("left")
    assert ("No raw data" not in plot.denoised(path).get_supxlabel()) == raw


def test_input_that_may_be_wrong_is_read_only_when_named(dhmd, result, survey):
    survey.to_netcdf("in.nc")
    written(result, "url.zarr", ["denoised"], input="memory://in.nc")
    written(result, "out.zarr", ["denoised"], input="in.nc", var="flux")
    os.utime("in.nc", (0, Path("out.zarr").stat().st_mtime + 10))
    for output, reason in (("url.zarr", "URL, which is not followed"), ("out.zarr", "modified")):
        with pytest.raises(dhmd_dask.InputError, match=reason):
            plot.residuals(output)
    assert "fitted noise" in plot.residuals("out.zarr", "in.nc").get_supxlabel()


def test_result_with_no_modes(result):
    bare = result.isel(mode=[])
    assert "no mode stands" in plot.spectrum(bare).axes[0].texts[0].get_text()
    assert plot.components(bare).axes[0].get_title("left") == "Mean"


def test_only_a_report_is_replaced_unasked(dhmd, result):
    io.write_dataset(result[["column_mean"]], "out.zarr")
    Path("report.html").write_text("mine")
    for line, message in (
        ("out.zarr report.html", "is not a report of dhmd"),
        ("out.zarr out.zarr", "should end in .html"),
        ("absent.zarr new.html", "does not exist"),
        ("report.html new.html", "cannot open"),
    ):
        status, _, err = dhmd(f"report {line}")
        assert (status, message in err) == (2, True)
    assert Path("report.html").read_text() == "mine"
    assert report(dhmd, "--overwrite out.zarr") == report(dhmd, "out.zarr")


@pytest.fixture
def odd_names(result):
    result = result.assign_coords(star=[f"{FORMULA}{i}\0\n" for i in range(240)])
    result["denoised"] = result["denoised"].assign_attrs(units=FORMULA)
    result = result.rename(star=SCRIPT, wavelength=FORMULA)
    return result.assign_attrs(dhmd_settings=json.dumps({SCRIPT: SCRIPT}), n_passes=SCRIPT)


def test_names_in_plots_are_not_formulas(odd_names):
    figure = plot.denoised(odd_names.isel({SCRIPT: slice(5)}), along=SCRIPT)
    figure.draw_without_rendering()
    texts = [text for text in figure.findobj(Text) if "$" in text.get_text()]
    assert len(texts) > 5
    assert not any(text.get_parse_math() for text in texts)


def test_names_in_pages_are_not_markup(odd_names, survey, tmp_path):
    plot.report(odd_names[["denoised"]], tmp_path / "report.html", title=SCRIPT)
    model = dhmd_dask.Denoiser(max_components=1).fit(survey["flux"].rename(wavelength=SCRIPT))
    for html in ((tmp_path / "report.html").read_text(), model._repr_html_()):
        assert "<script" not in html
        assert "&lt;script&gt;alert(1)" in html


def test_in_a_browser(page, odd_names, model, tmp_path):
    plot.report(odd_names, tmp_path / "report.html", title=SCRIPT)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.set_viewport_size({"width": 420, "height": 800})
    page.goto(address := (tmp_path / "report.html").as_uri())
    assert [url for url in requests if not url.startswith("data:")] == [address]
    assert page.inner_text("h1") == SCRIPT
    assert FORMULA in page.inner_text("header")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth)") == [1600] * 5
    assert page.evaluate("document.documentElement.scrollWidth") <= 420

    page.set_viewport_size({"width": 900, "height": 800})
    for ink in ("rgb(1, 2, 3)", "rgb(250, 251, 252)"):
        page.set_content(f"<!doctype html><body style='color: {ink}'>{model._repr_html_()}")
        styles = "cells => cells.map(cell => getComputedStyle(cell).color)"
        assert set(page.eval_on_selector_all("td, th, b", styles)) == {ink}
    assert page.locator(".dhmd-summary").bounding_box()["height"] < 220


def test_summary_of_a_model(model):
    html = model._repr_html_()
    assert "fitted to 240 samples of 60 features (wavelength)" in html
    assert f"{model.summary_['predicted_error']:.1%}" in html
    assert all(f"{share:.3g}%" in html for share in 100 * np.array(model.explained_variance_ratio_))
    unfitted = dhmd_dask.Denoiser(3, normalize=True)
    assert repr(unfitted) == "Denoiser(n_components=3, normalize=True)"
    assert unfitted._repr_html_() is None


def test_nothing_imports_matplotlib_until_it_draws():
    check = """
import sys, dhmd_dask, dhmd_dask.cli
assert not {"numpy", "dask", "tqdm", "jinja2"} & set(sys.modules)
dhmd_dask.Denoiser()
assert "matplotlib" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", check], timeout=120).returncode == 0


def test_output_and_report_in_a_bucket(dhmd, result, s3):
    s3.mkdir("reports")
    io.write_dataset(result[["denoised", "residual"]], "s3://reports/out.zarr")
    assert dhmd("report s3://reports/out.zarr s3://reports/out.html")[0] == 0
    assert s3.cat_file("reports/out.html").count(b"<img") == 1
