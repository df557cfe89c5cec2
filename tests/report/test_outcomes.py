"""The likelihood, smooth dimensions and convergence, in the report and in a notebook."""

from pathlib import Path

import dask
import pytest

from dhmd_dask import Denoiser, io

NOTICE = "The fit has not converged"


def figure(value, name):
    return f'<b>{value}</b> <span class="dhmd-soft">{name}</span>'


def page_of(dhmd, result, name):
    io.write_dataset(result[["row_variance", "column_variance"]], name)
    assert dhmd(f"report {name} report.html")[0] == 0
    return Path("report.html").read_text()


def test_a_notebook_shows_both(model, survey):
    html = model._repr_html_()
    assert figure("Normal", "likelihood") in html
    assert figure("Yes", "converged") in html
    assert NOTICE not in html
    with dask.config.set({"dhmd.most-passes": 2}), pytest.warns(RuntimeWarning):
        assert NOTICE in Denoiser().fit(survey["flux"])._repr_html_()


@pytest.mark.parametrize("name", ["out.nc", "out.zarr"])
def test_the_report_says_that_a_fit_has_not_converged(dhmd, result, name):
    page = page_of(dhmd, result.assign_attrs(converged=0, likelihood="poisson"), name)
    assert figure("Poisson", "likelihood") in page
    assert figure("No", "converged") in page
    assert page.count(NOTICE) == 1


@pytest.mark.parametrize("name", ["out.nc", "out.zarr"])
@pytest.mark.parametrize(
    ("dims", "shown"),
    [
        ("", figure("No", "smooth dimensions")),
        ("time, lat", figure("time, lat", "smooth dimensions")),
        ("<i>x&y", figure("&lt;i&gt;x&amp;y", "smooth dimension")),
    ],
    ids=["none", "two", "markup"],
)
def test_the_report_names_the_smooth_dimensions(dhmd, result, name, dims, shown):
    page = page_of(dhmd, result.assign_attrs(smooth_dims=dims), name)
    assert shown in page
    assert "<i>" not in page


def test_an_output_that_records_none_of_them_is_still_reported(dhmd, result):
    older = result.copy()
    del older.attrs["converged"], older.attrs["likelihood"], older.attrs["smooth_dims"]
    page = page_of(dhmd, older, "out.nc")
    assert figure(2, "modes") in page
    assert "converged" not in page
    assert "likelihood" not in page
    assert "smooth dimension" not in page
