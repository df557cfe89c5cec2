"""Filled gaps and their intervals."""

import dask.array as da
import numpy as np
import pytest
import xarray as xr

import dhmd_dask as dhmd
from dhmd_dask.filling import filled
from dhmd_dask.filling._series import REACH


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
    assert error < rms(result["low_rank"], data, hidden) * (0.7 if kind == "scattered" else 1)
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


def test_predictions_that_share_readings_show_no_false_link_between_neighbours():
    rng = np.random.default_rng(0)
    scores, hidden = rng.standard_normal((30, 14)).cumsum(0), np.arange(30) % 5 == 2
    data = xr.DataArray(scores @ rng.standard_normal((14, 600)) + rng.standard_normal((30, 600)))
    hat = scores @ np.linalg.pinv(scores * ~hidden[:, None])
    left_out = data.values - (data.values - hat @ data.values) / (1 - hat.diagonal()[:, None])
    deviation = np.broadcast_to((left_out - data.values).std(1)[:, None], data.shape)
    fields = np.where(hidden[:, None], np.nan, data), left_out, deviation, 0 * deviation
    estimate, _ = filled([da.from_array(field) for field in fields], 0)
    assert rms(estimate, data, hidden) < 1.01 * rms(left_out, data, hidden)


@pytest.mark.parametrize("start", [0, 200, 400])
def test_a_block_is_filled_from_its_neighbours_as_far_as_they_reach(start):
    rng = np.random.default_rng(0)
    data = rng.normal(size=(5, 600)).cumsum(1)
    data[rng.random(data.shape) < 0.1] = np.nan
    data[0, 180:230] = data[1, 390:500] = np.nan
    fields = [data, np.zeros_like(data), np.full_like(data, 20), np.ones_like(data)]
    first, stop = max(start - REACH, 0), start + 200 + REACH
    cut = filled([da.from_array(field, (-1, 200)) for field in fields], 1)
    alone = filled([da.from_array(field[:, first:stop], -1) for field in fields], 1)
    for ours, expected in zip(cut, alone, strict=True):
        np.testing.assert_allclose(ours[:, start:][:, :200], expected[:, start - first :][:, :200])


def test_time_is_found_among_the_features_and_in_new_samples(network, tmp_path):
    data = network(500, 60)
    hidden = hidden_like(data, "scattered")
    shown = data.where(~hidden)
    turned = dhmd.denoise(shown.T, max_components=8)["filled"].T
    dhmd.Denoiser(max_components=8).fit(shown[:250]).save(tmp_path / "model.zarr")
    later = dhmd.Denoiser.load(tmp_path / "model.zarr").denoise(shown[250:])["filled"]
    assert rms(turned, data, hidden) < 0.7 * rms(linear(shown), data, hidden)
    assert rms(later, data[250:], hidden[250:]) < 0.7 * rms(linear(shown), data, hidden)


def test_a_time_without_readings_is_interpolated_and_a_dead_sensor_is_not(network, shape):
    data = network(*shape)
    shown = data.copy()
    shown[50], shown[:, 3] = np.nan, np.nan
    result = dhmd.denoise(shown, max_components=4).compute()
    alive = np.arange(shape[1]) != 3
    np.testing.assert_allclose(result["filled"][50, alive], data[[49, 51], alive].mean("time"))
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
