"""Noise that is correlated along either side, given or found."""

import dask.array as da
import numpy as np
import pytest
import scipy.ndimage
import scipy.signal
import xarray as xr

import dhmd_dask as dhmd
from dhmd_dask import noise
from dhmd_dask.simulate import simulate

N, D = 1500, 240
STRENGTHS = (60, 12, 6, 3)
PAIRS = {
    "rows": (noise.AR([0.8], N), None),
    "columns": (None, noise.AR([0.7], D)),
    "both": (noise.AR([0.6], N), noise.Toeplitz([1, 0.5, 0.1], D)),
}


def error_over_limit(truth, denoised):
    return float(((denoised - truth["signal"].values) ** 2).sum() / truth.attrs["least_error"])


def simulated(pair, seed=0):
    return simulate(
        N, D, strengths=STRENGTHS, row_cov=pair[0], column_cov=pair[1], seed=seed
    ).compute()


def coloured(white, coefficient, axis):
    return scipy.signal.lfilter([np.sqrt(1 - coefficient**2)], [1, -coefficient], white, axis)


@pytest.mark.parametrize("sides", PAIRS)
@pytest.mark.parametrize("given", [True, False], ids=["given", "found"])
@pytest.mark.parametrize("large", [False, True], ids=["in memory", "out of core"])
def test_the_limit_is_reached(out_of_core, sides, given, large):
    rows, columns = PAIRS[sides]
    truth = simulated(PAIRS[sides])
    options = {"row_cov": rows, "column_cov": columns} if given else {}
    with out_of_core(pilot=100_000, band=50_000) if large else np.errstate():
        result = dhmd.denoise(truth["data"].values, center=False, **options)
    assert result.attrs["n_components"] == 4
    assert error_over_limit(truth, result["denoised"].values) < 1.15


@pytest.mark.parametrize("turned", [False, True])
def test_scores_draw_on_neighbours_across_chunk_borders(out_of_core, turned):
    rows, columns = noise.AR([0.95], N), noise.Circulant([1, 0.1, 0.1], D)
    data = simulated((rows, columns))["data"].values + 3
    if turned:
        data, rows, columns = data.T, columns, rows
    expected = dhmd.denoise(data, row_cov=rows, column_cov=columns)
    with out_of_core(pilot=100_000, band=25_000):
        result = dhmd.denoise(da.from_array(data, 100), row_cov=rows, column_cov=columns)
    gap = (result["denoised"].values - expected["denoised"].values) / expected[
        "denoised_std"
    ].values
    assert np.sqrt(np.mean(gap**2, axis=int(not turned))).max() < 0.6


def test_a_dense_covariance_and_its_structure_agree():
    rows, columns = PAIRS["both"]
    data = simulated(PAIRS["both"])["data"].values
    structured = dhmd.denoise(data, row_cov=rows, column_cov=columns)
    dense = dhmd.denoise(data, row_cov=rows.dense(), column_cov=columns.dense())
    np.testing.assert_allclose(dense["denoised"], structured["denoised"], atol=2e-3)


def test_a_few_gaps_and_rays_do_not_spoil_a_given_covariance():
    rows, columns = PAIRS["both"]
    truth, rng = simulated(PAIRS["both"]), np.random.default_rng(0)
    data = truth["data"].values + 500 * (rng.random((N, D)) < 3e-4)
    data[rng.random((N, D)) < 0.003] = np.nan
    result = dhmd.denoise(data, row_cov=rows, column_cov=columns, center=False)
    assert result.attrs["n_components"] == 4
    assert error_over_limit(truth, result["denoised"].values) < 1.25


@pytest.mark.parametrize("n_fitted", [1000, 200], ids=["tall", "wide"])
def test_new_samples_use_the_covariances(n_fitted):
    columns = PAIRS["both"][1]
    truth = simulate(
        N, D, strengths=(9, 7), row_cov=noise.AR([0.8], N), column_cov=columns
    ).compute()
    data, signal = truth["data"].values, truth["signal"].values[n_fitted:]
    model = dhmd.Denoiser(center=False).fit(
        data[:n_fitted], row_cov=noise.AR([0.8], n_fitted), column_cov=columns
    )
    apart = model.denoise(data[n_fitted:])
    together = model.denoise(data[n_fitted:], row_cov=noise.AR([0.8], N - n_fitted))
    errors = [np.std(result["denoised"].values - signal) for result in (apart, together)]
    assert errors[1] < 0.9 * errors[0]


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("form", ["plain", "ivar", "gaps", "resampled"])
def test_correlated_noise_does_not_come_back_as_components(plant, either_route, axis, form):
    case = plant(600, 150, (1.5, 1))
    white = case.noise / case.sigma
    if form == "ivar":
        case.sigma *= case.rng.lognormal(0, 0.3, white.shape)
    case.noise = case.sigma * coloured(white, 0.6, axis)
    if form == "resampled":
        case.noise = case.sigma * scipy.ndimage.convolve1d(white, [0.4, 0.8, 0.4], axis)
    data = np.where(case.rng.random(white.shape) < 0.2 * (form == "gaps"), np.nan, case.data)
    result = dhmd.denoise(data, ivar=case.ivar if form == "ivar" else None)
    assert result.attrs["n_components"] == 2
    miss = np.abs(result["denoised"].values - case.signal)
    assert 0.9 < np.mean(miss < 1.96 * result["denoised_std"].values) < 0.98


@pytest.mark.parametrize("dim", ["time", ["y", "x"]])
@pytest.mark.parametrize("times", [80, 1000])
def test_correlation_between_the_pixels_of_a_cube(plant, dim, times):
    case = plant(times, 900, (1, 0.6), spread=0)
    blurred = scipy.ndimage.gaussian_filter(
        case.noise.reshape(times, 30, 30), (0, 0.8, 0.8), mode="wrap"
    )
    cube = xr.DataArray(
        case.signal.reshape(times, 30, 30) + blurred / blurred.std(), dims=("time", "y", "x")
    )
    assert dhmd.Denoiser().fit(cube, dim=dim).n_components_ == 2


@pytest.mark.parametrize("coefficient", [0, 0.6])
@pytest.mark.parametrize(("d", "rank", "width"), [(100, 3, 8), (600, 18, 15)])
def test_smooth_signal_is_not_taken_for_correlated_noise(d, rank, width, coefficient):
    rng = np.random.default_rng(0)
    centres = np.linspace(0, d, rank + 2)[1:-1]
    signal = (
        3
        * rng.standard_normal((1200, rank))
        @ np.exp(-(((np.arange(d) - centres[:, None]) / width) ** 2) / 2)
    )
    result = dhmd.denoise(signal + coloured(rng.standard_normal(signal.shape), coefficient, 1))
    assert rank <= result.attrs["n_components"] <= rank + 2
    assert np.std(result["denoised"].values - signal) < 0.45


def test_independent_noise_is_left_alone(plant):
    """A second fit, with a covariance, would show in the count of passes."""
    assert all(dhmd.Denoiser().fit(plant(seed=seed).data).n_passes_ == 1 for seed in range(20))


@pytest.mark.parametrize("form", ["covariances", "ivar"])
def test_correlated_noise_is_not_kept_as_signal(form):
    """Variances measured under correlated noise scatter widely, which must not pass for signal."""
    rows = noise.AR([0.9], N)
    truth = simulate(N, D, strengths=(80, 40), row_cov=rows, column_cov=np.ones(D)).compute()
    stated = {"row_cov": rows, "column_cov": np.ones(D)}
    if form == "ivar":
        stated = {"ivar": np.ones((N, D))}
    result = dhmd.denoise(truth["data"].values, center=False, **stated).compute()
    low_rank = result["scores"].values @ result["components"].values
    errors = [error_over_limit(truth, x) for x in (result["denoised"].values, low_rank)]
    assert errors[0] < 1.05 * errors[1]


@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("amplitude", [2, 50])
@pytest.mark.parametrize("axis", [0, 1])
def test_signal_as_smooth_as_the_noise_survives(either_route, given, amplitude, axis):
    rng = np.random.default_rng(1)
    rows, columns = (
        scipy.ndimage.gaussian_filter1d(rng.standard_normal((size, 4)), 6, axis=0)
        for size in (500, 150)
    )
    signal = amplitude * rows @ columns.T / (rows @ columns.T).std()
    data = signal + coloured(rng.standard_normal(signal.shape), 0.8, axis)
    name = ("row_cov", "column_cov")[axis]
    result = dhmd.denoise(data, **({name: noise.AR([0.8], data.shape[axis])} if given else {}))
    assert result.attrs["n_components"] >= 4
    assert np.std(result["denoised"].values - signal) < 0.6


@pytest.mark.parametrize("stated", [False, True])
def test_strongly_correlated_noise_beside_strong_signal(plant, stated):
    case = plant(600, 200, (0.6, 0.6, 0.6), spread=0)
    case.noise = coloured(case.rng.standard_normal((600, 300)), 0.9, 1)[:, 100:]
    result = dhmd.denoise(case.data, ivar=np.ones((600, 200)) if stated else None)
    assert result.attrs["n_components"] == 3
    assert case.error(result) < 0.2


@pytest.mark.parametrize("share", [0.01, 0.1])
def test_gaps_under_a_given_covariance(plant, share):
    common = noise.LowRankPlusDiagonal(np.ones((100, 1)), np.full(100, 0.3))
    for covariance in (noise.AR([0.9], 100), common):
        case = plant(spread=0)
        case.noise = covariance.sample(case.rng, 400).T
        gap = case.rng.random((400, 100)) < share
        result = dhmd.denoise(np.where(gap, np.nan, case.data), column_cov=covariance)
        assert result.attrs["n_components"] == 3
        assert case.error(result, gap) < 0.2
