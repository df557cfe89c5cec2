"""Ordinary data on which a low-rank fit tends to be confidently wrong."""

import numpy as np
import pytest
import scipy.ndimage

import dhmd_dask as dhmd

stated_or_not = pytest.mark.parametrize("stated", [False, True], ids=["blind", "ivar"])


def fit(case, stated, data=None):
    data = case.data if data is None else data
    return dhmd.denoise(data, ivar=case.ivar if stated else None).compute()


@stated_or_not
def test_a_rare_class_survives(plant, either_route, stated):
    case = plant(1500, 100)
    case.signal[-12:] += 8 * case.rng.standard_normal(100)
    assert case.error(fit(case, stated), np.s_[-12:]) < 0.5


def test_a_single_odd_object_is_kept_where_errors_are_stated(plant, either_route):
    case = plant()
    case.signal[7] += 5 * case.sigma[7] * case.rng.standard_normal(100)
    assert case.error(fit(case, True), 7) < 1.1


@stated_or_not
@pytest.mark.parametrize("shape", [(400, 100), (100, 400)])
def test_a_narrow_line_survives(plant, either_route, stated, shape):
    case = plant(*shape)
    case.signal[:, 50:53] += 12 * case.rng.standard_normal((shape[0], 1))
    result, line, is_hard = fit(case, stated), np.s_[:, 50:53], shape[1] > 100 and not stated
    assert case.error({"denoised": result["low_rank"]}, line) < (0.8 if is_hard else 0.6)
    # With few samples the three features' levels stay high, and what they share is kept.
    assert case.error(result, line) < (1 if is_hard else 0.6)


def test_a_rare_class_is_kept_by_a_pass_that_also_finds_faint_components(plant, out_of_core):
    case = plant(40_000, 100, (1.0, 0.04))
    case.signal[-12:] += 30 * case.rng.standard_normal((12, 1)) * case.rng.standard_normal(100)
    with out_of_core(pilot=50_000, band=500_000):
        result = dhmd.denoise(case.data)
    assert result.attrs["n_components"] == 3
    assert case.error(result, np.s_[-12:]) < 0.5


@stated_or_not
def test_a_line_in_a_few_spectra_is_not_taken_for_outliers(plant, either_route, stated):
    case = plant(1000, 100)
    case.signal[::20, 50:53] += 30 * case.sigma[::20, 50:53].mean(1, keepdims=True)
    result = fit(case, stated)
    assert case.error(result, np.s_[::20, 50:53]) < 1
    assert result["outlier"].sum() < 5


@stated_or_not
@pytest.mark.parametrize("shape", [(600, 100), (100, 600), (2000, 25)])
@pytest.mark.parametrize("size", [30, 1000])
def test_cosmic_rays_are_reported_and_left_out(plant, either_route, stated, shape, size):
    case = plant(*shape)
    hit = case.rng.random(shape) < 0.002
    result = fit(case, stated, case.data + size * case.sigma * hit)
    assert result.attrs["n_components"] == 3
    assert result["outlier"].values[hit].mean() > (0.8 if shape[1] == 25 else 0.95)
    assert result["outlier"].values[~hit].sum() <= 3
    assert case.error(result) < 1.15 * case.error(fit(case, stated))


def test_constant_and_quiet_columns_do_not_hide_the_signal(plant, either_route):
    case = plant()
    case.signal[:, :2], case.noise[:, 0] = -4, 0
    case.noise[:, 1] *= 0.02
    result = fit(case, False)
    assert case.error(result) < 0.16
    np.testing.assert_allclose(result["denoised"][:, 0], -4, atol=0.01)


def test_a_precise_column_is_not_spoilt(plant, either_route):
    case = plant(d=12)
    case.sigma[:, 0] *= 1e-4
    case.noise[:, 0] *= 1e-4
    assert case.error(fit(case, True), np.s_[:, 0]) < 1.05


def test_the_rank_has_no_low_cap(plant):
    case = plant(900, 250, np.linspace(1, 0.4, 45))
    result = fit(case, False)
    assert result.attrs["n_components"] == 45
    assert case.error(result) < 0.45


@pytest.mark.parametrize("most", [None, 5])
def test_signal_beyond_the_fitted_rank_is_kept_and_counted(plant, most):
    case = plant(300, 60, 50 / np.arange(1, 61))
    result = dhmd.denoise(case.data, ivar=case.ivar, max_components=most).compute()
    assert case.error(result) < 1.03
    miss = np.abs(result["denoised"] - case.signal)
    assert (miss < 1.96 * result["denoised_std"]).mean() > 0.9


@pytest.mark.parametrize("factor", [0.05, 0.8, 1.25, 4])
def test_errors_that_are_off_by_a_factor_are_calibrated(plant, either_route, factor):
    case = plant()
    result = dhmd.denoise(case.data, sigma=case.sigma / factor)
    assert result.attrs["error_scale"] == pytest.approx(factor, rel=0.03)
    assert case.error(result) < 1.05 * case.error(fit(case, True))


@pytest.mark.parametrize("shape", [(1000, 200), (200, 1000)])
@pytest.mark.parametrize("rate", [0.03, 1.0])
def test_counts_keep_their_flux_and_lose_their_noise(either_route, shape, rate):
    rng = np.random.default_rng(1)
    truth = rng.gamma(1.5, size=(shape[0], 3)) @ rng.gamma(1.5, size=(3, shape[1]))
    truth *= rate / truth.mean()
    counts = rng.poisson(truth)
    result = dhmd.denoise(counts).compute()
    totals = np.outer(counts.sum(1), counts.sum(0)) / counts.sum()
    assert float(result["denoised"].sum()) == pytest.approx(counts.sum(), rel=0.01)
    # A factor restores the grand total, but nothing forces that of the faint or the bright lines.
    for axis in (0, 1) if rate == 1 else ():
        true, found = truth.sum(axis), result["denoised"].values.sum(axis)
        for third in np.array_split(np.argsort(true), 3):
            assert found[third].sum() == pytest.approx(true[third].sum(), rel=0.03)
    error = np.mean((result["denoised"].values - truth) ** 2)
    assert error < 0.03 * np.mean((counts - truth) ** 2)
    assert error < (0.3 if rate == 1 else 1.5) * np.mean((totals - truth) ** 2)
    assert result.attrs["n_components"] <= 4
    assert not result["outlier"].any()


def test_nine_entries_in_ten_may_be_missing(plant):
    case = plant(800, 150)
    result = fit(case, True, np.where(case.rng.random((800, 150)) < 0.9, np.nan, case.data))
    assert np.std(result["denoised"].values - case.signal) < 0.6 * case.signal.std()


@pytest.mark.parametrize("seed", range(3))
def test_weights_that_are_far_from_a_product(plant, seed):
    case = plant(seed=seed)
    case.sigma = np.where(np.add.outer(np.arange(400), np.arange(100)) % 2, 2.5, 0.25)
    case.noise = case.sigma * case.rng.standard_normal((400, 100))
    assert fit(case, True).attrs["n_components"] == 3


def test_noise_free_data_come_back(plant, either_route):
    signal = plant().signal
    result = dhmd.denoise(signal)
    assert result.attrs["n_components"] == 3
    np.testing.assert_allclose(result["denoised"], signal, atol=1e-5)


def test_a_line_added_to_blank_sky_is_recovered(survey):
    sky = survey("sdss_sky")
    data, ivar = sky["data"].values, sky["ivar"].values
    line = np.zeros(data.shape)
    sigma = np.nanmedian(np.where(ivar > 0, ivar, np.nan)[:, 2000:2003]) ** -0.5
    line[:, 2000:2003] = 10 * sigma * np.random.default_rng(0).standard_normal((len(data), 1))
    before, after = (dhmd.denoise(x, ivar=ivar)["denoised"].values for x in (data, data + line))
    assert np.nansum((after - before) * line) / np.sum(line**2) > 0.9


def test_real_errors_that_are_far_too_large_are_calibrated(survey):
    result = dhmd.denoise(survey("jwst_hatp18"), var="data", ivar="ivar")
    assert 18 < 1 / result.attrs["error_scale"] < 27


@pytest.mark.parametrize("shape", [(1500, 120), (120, 1500)])
@pytest.mark.parametrize("fill", [-9999, 1e30])
def test_unmarked_fill_values_are_outliers(plant, shape, fill):
    case = plant(*shape)
    case.signal, case.noise = case.signal / 1000, case.noise / 1000
    hit = case.rng.random(shape) < 0.003
    result = dhmd.denoise(np.where(hit, fill, case.data).astype("f4")).compute()
    np.testing.assert_array_equal(result["outlier"], hit)
    assert case.error(result) < 1.05 * case.error(fit(case, False))
    assert result["explained_variance_ratio"].sum() > 0.3


def test_counts_with_stated_errors_are_not_outliers():
    rng = np.random.default_rng(0)
    rate = np.outer(rng.gamma(3, size=600), rng.gamma(3, size=100)) / 40
    result = dhmd.denoise(rng.poisson(rate), ivar=1 / rate).compute()
    assert not result["outlier"].any()
    assert result.attrs["error_scale"] == pytest.approx(1, abs=0.1)
    assert np.mean((result["denoised"].values - rate) ** 2) < 0.05 * rate.mean()


@pytest.mark.parametrize("seed", range(3))
def test_noise_does_not_collapse_on_a_few_columns(plant, seed):
    case = plant(1000, 5, (1, 1), seed, spread=0)
    assert fit(case, False)["column_variance"].min() > 0.85


def test_a_real_field_under_clouds_is_not_taken_for_correlated_noise(survey):
    field = survey("ostia_monthly")["surface_temperature"]
    clouds = scipy.ndimage.gaussian_filter(
        np.random.default_rng(0).normal(size=field.shape), (0, 3, 5)
    )
    seen = field.where(clouds < np.quantile(clouds, 0.8))
    free, capped = (
        float(
            ((dhmd.denoise(seen, max_components=most, smooth=False)["low_rank"] - field) ** 2)
            .where(seen.isnull())
            .mean()
        )
        for most in (None, 10)
    )
    assert free < 0.3**2
    assert free < 0.85 * capped


@pytest.mark.parametrize("stated", [False, True])
def test_a_run_of_fill_values_is_no_feature(plant, stated):
    case = plant(spread=0)
    data = case.data.copy()
    data[7, 20:24] = data[100:105, 50] = -9999
    result = dhmd.denoise(data, ivar=case.ivar if stated else None)
    assert (result["outlier"].values == (data == -9999)).all()
    assert case.error(result) < 1.02 * case.error(dhmd.denoise(case.data))


def test_common_outliers_are_found_at_a_lower_threshold(plant):
    case = plant(spread=0)
    real = case.rng.random(case.data.shape) > 0.12
    result = dhmd.denoise(real * (case.data + 20))
    assert np.std((result["denoised"].values - 20 - case.signal)[real]) < 0.3
