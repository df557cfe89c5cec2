"""Filled gaps and their intervals."""

import dask.array as da
import numpy as np
import pytest
import scipy.signal
import xarray as xr

import dhmd_dask as dhmd
from dhmd_dask.filling import filled
from dhmd_dask.filling._spectrum import CrossSpectrum


def hidden_like(data, kind, seed=1):
    rng = np.random.default_rng(seed)
    if kind == "scattered":
        return rng.random(data.shape) < 0.1
    since = np.arange(len(data))[:, None] - rng.integers(len(data) - 24, size=data.shape[1])
    return (since >= 0) & (since < 24)


def linear(data):
    steps = np.arange(len(data))
    return np.column_stack([np.interp(steps, steps[x == x], x[x == x]) for x in data.values.T])


def rms(estimate, data, hidden):
    return np.sqrt(np.nanmean((np.asarray(estimate) - data.values)[hidden] ** 2))


def coverage(result, data, hidden):
    inside = abs(result["filled"] - data) < 1.96 * result["predictive_std"]
    return inside.values[hidden & data.notnull().values].mean()


@pytest.mark.parametrize("kind", ["scattered", "outages"])
def test_filling_beats_both_the_modes_and_interpolation(network, shape, either_route, kind):
    data = network(*shape)
    hidden = hidden_like(data, kind)
    result = dhmd.denoise(data.where(~hidden), max_components=8).compute()
    np.testing.assert_array_equal(result["was_missing"], hidden)
    np.testing.assert_array_equal(result["filled"].values[~hidden], data.values[~hidden])
    error = rms(result["filled"], data, hidden)
    assert error < 0.7 * rms(linear(data.where(~hidden)), data, hidden)
    modes = dhmd.denoise(data.where(~hidden), max_components=8, smooth=False)["low_rank"]
    assert error < rms(modes, data, hidden) * (0.7 if kind == "scattered" else 1)
    assert 0.9 < coverage(result, data, hidden) < 0.98


def test_where_order_means_nothing_filling_is_the_model(plant, shape):
    case = plant(*shape)
    data, hidden = xr.DataArray(case.data), case.rng.random(shape) < 0.2
    result = dhmd.denoise(data.where(~hidden)).compute()
    assert rms(result["filled"], data, hidden) < 1.02 * rms(result["denoised"], data, hidden)
    assert 0.93 < coverage(result, data, hidden) < 0.97
    repeat = case.signal + case.sigma * case.rng.standard_normal(shape)
    inside = abs(result["denoised"] - repeat) < 1.96 * result["predictive_std"]
    assert 0.93 < inside.values[~hidden].mean() < 0.97


def seasonal(n, d, period=24, seed=0):
    """A daily shape for each sensor, weather that all share, and a little noise."""
    rng = np.random.default_rng(seed)
    days = (rng.normal(size=(period, 3)) @ rng.normal(size=(3, d)))[np.arange(n) % period]
    weather = scipy.signal.lfilter([0.3], [1, -0.95], rng.normal(size=(n, 2)), axis=0)
    values = days + weather @ rng.normal(size=(2, d)) + 0.2 * rng.normal(size=(n, d))
    return xr.DataArray(values, dims=("time", "sensor"))


def test_the_gaps_are_those_of_the_dense_gaussian_posterior():
    rng = np.random.default_rng(0)
    series = seasonal(48, 4).values.astype("f4")
    spectrum, missing = CrossSpectrum.of([series]), rng.random(series.shape) < 0.3
    covariance = spectrum.operator(lambda power: power)
    dense = np.array([covariance(e.reshape(48, 4)).ravel() for e in np.eye(192)])
    gap, seen = missing.ravel(), ~missing.ravel()
    weights = np.linalg.solve(dense[np.ix_(seen, seen)], series.ravel()[seen])
    found = spectrum.conditioned(series * ~missing, missing)
    miss = found[missing] - dense[np.ix_(gap, seen)] @ weights
    precision = np.linalg.inv(dense)[np.ix_(gap, gap)]
    assert miss @ precision @ miss < 0.01 * gap.sum()  # Far inside the posterior's own spread.


@pytest.mark.parametrize("period", [7, 24])
def test_a_blackout_is_filled_from_the_seasons_and_doubted_more(period):
    data = seasonal(700, 20, period)
    hidden = np.zeros(data.shape, bool)
    hidden[300:360] = hidden[100::50] = True
    result = dhmd.denoise(data.where(~hidden)).compute()
    assert rms(result["filled"], data, hidden) < 0.6 * rms(
        linear(data.where(~hidden)), data, hidden
    )
    assert result["predictive_std"][330].mean() > 1.5 * result["predictive_std"][100].mean()
    assert coverage(result, data, hidden) > 0.85


def test_intervals_follow_the_level_of_skewed_data():
    data = np.exp(0.6 * seasonal(700, 20))
    hidden = np.random.default_rng(1).random(data.shape) < 0.15
    result = dhmd.denoise(data.where(~hidden)).compute()
    estimate, std = (result[name].values[hidden] for name in ("filled", "predictive_std"))
    low, high = np.quantile(estimate, [0.1, 0.9])
    assert std[estimate > high].mean() > 3 * std[estimate < low].mean()
    assert 0.91 < coverage(result, data, hidden) < 0.98


def test_the_borders_of_chunks_in_time_do_not_show():
    data = seasonal(4400, 6)
    hidden = np.zeros(data.shape, bool)
    hidden[2196:2204, :3] = hidden[::9, 4] = True
    shown = da.from_array(data.where(~hidden).values, (1100, -1))
    whole, cut = (filled(x, 0 * x, 0 * x + 1, 0)[0].compute() for x in (shown.rechunk(-1), shown))
    assert np.sqrt(np.mean((whole - cut)[2196:2204, :3] ** 2)) < 0.1
    assert rms(cut, data, hidden) < 0.35


def test_time_is_found_among_the_features_and_in_new_samples(network, tmp_path):
    data = network(500, 60)
    hidden = hidden_like(data, "scattered")
    shown = data.where(~hidden)
    turned = dhmd.denoise(shown.T, max_components=8)["filled"].T
    dhmd.Denoiser(max_components=8).fit(shown[:250]).save(tmp_path / "model.zarr")
    later = dhmd.Denoiser.load(tmp_path / "model.zarr").denoise(shown[250:])["filled"]
    assert rms(turned, data, hidden) < 0.7 * rms(linear(shown), data, hidden)
    assert rms(later, data[250:], hidden[250:]) < 0.7 * rms(linear(shown), data, hidden)


def test_a_time_without_readings_is_filled_and_a_dead_sensor_is_not(network, shape):
    data = network(*shape)
    shown = data.copy()
    shown[50], shown[:, 3] = np.nan, np.nan
    result = dhmd.denoise(shown, max_components=4).compute()
    alive = np.arange(shape[1]) != 3
    hidden = (np.arange(shape[0]) == 50)[:, None] & alive
    assert rms(result["filled"], data, hidden) < 1.05 * rms(
        linear(data.where(~hidden)), data, hidden
    )
    for name in ("filled", "predictive_std"):
        np.testing.assert_array_equal(result[name].notnull(), np.broadcast_to(alive, shape))


def test_bounds_and_the_limit_on_extrapolation(network, shape, either_route):
    data = network(*shape)
    shown = data.where(~hidden_like(data, "scattered"))
    shown[:, 0] = data[:, 0]
    shown[:30, 0] = shown[-20:, 0] = shown[50:70, 0] = np.nan
    result = dhmd.denoise(shown, bounds=(0, None), max_extrapolation=5, max_components=4).compute()
    assert result["denoised"].min() == result["filled"].where(result["was_missing"]).min() == 0
    assert result["filled"].min() == shown.min() < 0
    np.testing.assert_allclose(result["residual"], shown - result["denoised"])
    for name in ("filled", "predictive_std"):
        assert np.flatnonzero(result[name][:, 0].notnull()).tolist() == [*range(25, shape[0] - 15)]


@pytest.mark.parametrize(
    "option", [{"bounds": (1, 0)}, {"bounds": 0}, {"max_extrapolation": -1}, {"normalize": "max"}]
)
def test_bad_options_are_refused(option):
    with pytest.raises(dhmd.InputError, match=next(iter(option))):
        dhmd.Denoiser(**option)


@pytest.mark.parametrize("kind", ["scattered", "outages"])
def test_smoke_monitors_are_filled_as_well_as_by_interpolation(survey, kind):
    data = survey("campfire_pm25")["data"]
    hidden = hidden_like(data, kind)
    shown = data.where(~hidden)
    data, hidden, shown = (a[:, shown.notnull().any("time").values] for a in (data, hidden, shown))
    result = dhmd.denoise(shown, bounds=(0, None)).compute()
    allowed = 1.02 if kind == "scattered" else 1
    assert rms(result["filled"], data, hidden) < allowed * rms(linear(shown), data, hidden)
    assert 0.9 < coverage(result, data, hidden) < 0.98
