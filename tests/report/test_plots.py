"""The plots show the result's own numbers, and tell a good fit from a bad one."""

import dask.array as da
import matplotlib as mpl
import numpy as np
import pytest
import xarray as xr
from hypothesis import given, settings
from hypothesis import strategies as st

import dhmd_dask as dhmd
from dhmd_dask import plot
from dhmd_dask.report._region import Region, positions


def panel(figure, title):
    return next(axes for axes in figure.axes if axes.get_title("left").startswith(title))


def curve(axes, label):
    return next(line for line in axes.lines if line.get_label() == label).get_ydata()


def test_modes_stand_above_the_edge_and_noise_ends_at_it(result):
    figure = plot.spectrum(result)
    assert panel(figure, "Modes").lines[0].get_ydata() == pytest.approx(result["strength"].values)
    values = panel(figure, "Singular")
    assert np.count_nonzero(curve(values, "data less the mean") > 1.1) == 2
    assert curve(values, "residual")[0] == pytest.approx(1, abs=0.07)


def test_a_mode_left_behind_stands_above_the_edge(result):
    second = result["scores"].sel(mode=2, drop=True) * result["components"].sel(mode=2, drop=True)
    figure = plot.spectrum(result.assign(residual=result["residual"] + second))
    assert np.count_nonzero(curve(panel(figure, "Singular"), "residual") > 1.5) == 1


def test_noise_is_a_standard_deviation_in_the_units_of_the_data(result):
    figure = plot.noise(result)
    features, samples = panel(figure, "Each feature"), panel(figure, "Each sample")
    assert (features.get_xlabel(), features.get_ylabel()) == ("wavelength (nm)", "noise (Jy)")
    x, y = features.lines[0].get_data()
    assert x == pytest.approx(result["wavelength"].values)
    assert y**2 == pytest.approx(result["column_variance"].values)
    assert samples.lines[0].get_ydata() ** 2 == pytest.approx(result["row_variance"].values)


def test_selected_samples_are_drawn_with_their_band(result, survey):
    figure = plot.denoised(result.isel(star=[7, 3]))
    axes, star = figure.axes[1], result.isel(star=3)
    np.testing.assert_allclose(curve(axes, "raw"), survey["flux"][3], atol=1e-5)
    np.testing.assert_allclose(curve(axes, "denoised"), star["denoised"])
    top = axes.collections[0].get_paths()[0].vertices[:, 1].max()
    assert top == pytest.approx(float((star["denoised"] + 1.96 * star["denoised_std"]).max()))
    np.testing.assert_allclose(curve(plot.denoised(star).axes[0], "denoised"), star["denoised"])


def test_other_variables_stand_in_for_missing_ones(result, survey):
    whole = result.isel(star=[3])
    figure = plot.denoised(whole.drop_vars(["denoised", "residual"]))
    np.testing.assert_allclose(curve(figure.axes[0], "raw"), survey["flux"][3], atol=1e-5)
    np.testing.assert_allclose(curve(figure.axes[0], "denoised"), whole["denoised"][0], atol=1e-4)
    assert "rebuilt from the scores" in figure.get_supxlabel()


def test_residuals_show_correlation_along_the_right_dimension(result):
    residual = result["residual"]
    smeared = (residual + residual.shift(star=1)) / 2**0.5
    for field, expected in ((residual, 0), (smeared, 0.45)):
        axes = panel(plot.residuals(result.assign(residual=field)), "Correlation")
        assert curve(axes, "along star")[0] == pytest.approx(expected, abs=0.06)
        assert curve(axes, "along wavelength")[0] == pytest.approx(0, abs=0.06)


def test_residuals_are_measured_against_stated_errors(result, survey):
    for sigma, size in ((1, 1), (2, 0.5)):
        figure = plot.residuals(result, survey["flux"], ivar=survey["ivar"] / sigma**2)
        assert np.mean(panel(figure, "Size").lines[0].get_ydata()) == pytest.approx(size, rel=0.06)


def test_a_field_is_drawn_as_maps_and_time_series(survey):
    values = survey["flux"].values[:, :50].T.reshape(50, 20, 12).copy()
    values[:, :3, :3] = np.nan
    times = xr.date_range("2000", periods=50, calendar="360_day", use_cftime=True)
    field = xr.DataArray(values, {"time": times, "lon": np.arange(20.0), "lat": np.arange(12.0)})
    result = dhmd.denoise(field, max_components=1)
    axes = panel(plot.components(result), "Mode 1")
    assert (axes.get_xlabel(), axes.get_ylabel()) == ("lon", "lat")
    shown = axes.collections[0].get_array().filled(np.nan)
    np.testing.assert_allclose(shown, result["components"][0].T)
    figure = plot.denoised(result)
    assert len(curve(figure.axes[0], "denoised")) == 50
    assert panel(figure, "raw less denoised").collections[0].get_array().shape == (12, 20)


def test_stations_are_drawn_where_they_are(result):
    lon, lat = np.random.default_rng(0).random((2, 60))
    placed = result.assign_coords(lon=("wavelength", lon), lat=("wavelength", lat))
    dots = panel(plot.components(placed, [1]), "Mode 1").collections[0]
    order = np.argsort(dots.get_offsets()[:, 0])
    np.testing.assert_allclose(dots.get_array()[order], result["components"][0][np.argsort(lon)])


def test_a_model_is_drawn_as_far_as_it_can_be(model, tmp_path):
    model.save(tmp_path / "model.zarr")
    drawn = panel(plot.components(tmp_path / "model.zarr"), "Mode 2").lines[0].get_ydata()
    assert drawn == pytest.approx(model.components_[1])
    assert "a model holds no samples" in plot.spectrum(model).get_supxlabel()


def test_plots_change_no_setting_and_show_themselves(result):
    before = mpl.rcParams.copy()
    assert plot.noise(result)._repr_png_().startswith(b"\x89PNG")
    assert dict.__eq__(mpl.rcParams, before)


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda r: plot.components(r, [3]), "there is no mode 3"),
        (lambda r: plot.denoised(r, along="time"), "there is no dimension 'time'"),
        (lambda r: plot.spectrum(r.sel(mode=1)), "no mode dimension"),
        (lambda r: plot.noise(r["denoised"]), "cannot plot a DataArray"),
        (lambda r: plot.noise(r[["chi2"]]), "not a result of dhmd"),
        (lambda r: plot.noise(r.isel(star=[])), "empty along 'star'"),
        (lambda r: plot.residuals(r, r["filled"][1:]), "give the data that were denoised"),
        (lambda r: plot.residuals(r, r["filled"][:, ::-1]), "'wavelength' of the data differs"),
        (lambda r: plot.residuals(r, sigma=1), "give the data too"),
        (lambda r: plot.residuals(r.drop_vars(["residual", "filled"])), "holds no residual"),
    ],
)
def test_refusals(result, draw, message):
    with pytest.raises(dhmd.InputError, match=message):
        draw(result)


def test_a_billion_lazy_rows_cost_a_few_chunks(model, survey, tmp_path):
    rows, reads = 250_000, set()

    def block(block_id=None):
        reads.add(block_id[0])
        assert len(reads) <= 12
        return np.resize(np.nan_to_num(survey["flux"].values), (rows, 60))

    lazy = da.map_blocks(block, chunks=((rows,) * 4000, (60,)), meta=np.empty((0, 0), "f4"))
    result = model.denoise(xr.DataArray(lazy, dims=("star", "wavelength")))
    plot.report(result, tmp_path / "report.html")
    page = (tmp_path / "report.html").read_text()
    assert (page.count("<img"), page.count("of 1,000,000,000 samples")) == (5, 4)
    # Each band takes its margins from the two beside it.
    assert reads == {band + step for band in (500, 1500, 2500, 3500) for step in (-1, 0, 1)}


@settings(deadline=None, max_examples=60)
@given(
    st.lists(st.tuples(st.integers(1, 5000), st.integers(1, 300)), min_size=1, max_size=3),
    st.integers(1, 5000),
)
def test_any_chunking_gives_a_bounded_excerpt(grid, most):
    edges = {dim: np.arange(count + 1) * chunk for dim, (chunk, count) in enumerate(grid)}
    cuts = Region.of(edges).runs(list(edges), most)
    taken = [positions(cuts[dim]) for dim in edges]
    assert 1 <= np.prod([len(along) for along in taken]) <= most
    touched = size = 1
    for along, (chunk, count) in zip(taken, grid, strict=True):
        assert (np.diff([-1, *along, chunk * count]) > 0).all()
        touched, size = touched * len(set(along // chunk)), size * chunk
    assert touched <= max(4, 2**26 / size)
