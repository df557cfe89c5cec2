"""The figures for each sample, and scaling the samples."""

import numpy as np
import pytest
import scipy.stats
import xarray as xr

import dhmd_dask as dhmd


def spectra(n, d, seed=0):
    """Spectra of three smooth modes, whose brightness and so signal-to-noise vary widely."""
    rng = np.random.default_rng(seed)
    modes = np.cos(np.outer([1, 2, 3], np.linspace(0, np.pi, d)))
    brightness = rng.lognormal(0, 0.6, (n, 1))
    signal = brightness * (1 + 0.2 * rng.standard_normal((n, 3)) @ modes)
    sigma = 0.1 * np.outer(rng.lognormal(0, 0.3, n), rng.lognormal(0, 0.2, d))
    return signal, sigma, sigma * rng.standard_normal((n, d))


def ranks(score):
    return scipy.stats.rankdata(-np.asarray(score))


@pytest.mark.parametrize("stated", [False, True])
def test_counts_and_chi2_are_the_dense_ones(plant, shape, either_route, stated):
    case = plant(*shape)
    data = np.where(case.rng.random(shape) < 0.1, np.nan, case.data)
    data[7] = np.nan
    result = dhmd.denoise(data, ivar=case.ivar if stated else None, smooth=False).compute()
    misfit = (
        data - result["scores"].values @ result["components"].values - result["column_mean"].values
    )
    precision = case.ivar if stated else 1 / result["column_variance"].values
    chi2 = np.nansum(misfit**2 * precision, axis=1)
    chi2[7] = np.nan
    np.testing.assert_array_equal(result["n_observed"], np.isfinite(data).sum(1))
    np.testing.assert_allclose(result["chi2"], chi2, rtol=1e-3)
    assert np.flatnonzero(result["outlier_score"].isnull()).tolist() == [7]


def test_odd_spectra_lead_even_where_the_fit_absorbs_them(shape, either_route):
    signal, sigma, noise = spectra(*shape)
    brightest, ordinary = np.argsort(signal.mean(1) / sigma.mean(1))[[-1, shape[0] // 2]]
    signal[brightest, 30:60] *= 0.1
    signal[ordinary, 80:86] *= 3
    data = signal + noise
    data[3, 100] += 500 * sigma[3, 100]
    score = dhmd.denoise(data, sigma=sigma)["outlier_score"].values
    assert sorted(ranks(score)[[brightest, ordinary]]) == [1, 2]
    assert score[3] < 4, "a cosmic ray does not make a spectrum odd"


def test_a_spectrum_that_the_modes_fit_only_with_extreme_scores_is_odd(shape):
    signal, sigma, noise = spectra(*shape)
    signal[7] = 1 + 0.75 * np.cos(np.outer([1, 2, 3], np.linspace(0, np.pi, shape[1]))).sum(0)
    data = signal + noise
    model = dhmd.Denoiser(normalize=True).fit(data[20:], sigma=sigma[20:])
    result = model.denoise(data[:20], sigma=sigma[:20]).compute()
    score = result["outlier_score"].values
    assert result["chi2"][7] < 1.5 * shape[1]
    assert score[7] > 2.5 > np.delete(score, 7).max()


def test_a_saved_model_scores_new_samples(shape, tmp_path):
    signal, sigma, noise = spectra(shape[0] + 20, shape[1])
    signal[0, 30:60] *= 0.3
    data = signal + noise
    model = dhmd.Denoiser(normalize=True).fit(data[20:], sigma=sigma[20:])
    model.save(tmp_path / "model.zarr")
    result = dhmd.Denoiser.load(tmp_path / "model.zarr").denoise(data[:20], sigma=sigma[:20])
    assert ranks(result["outlier_score"])[0] == 1
    assert np.median(result["chi2"] / result["n_observed"]) == pytest.approx(1, abs=0.15)
    assert np.std((result["denoised"].values - signal[:20])[1:]) < 0.3 * noise.std()
    alone = model.denoise(data[:1], sigma=sigma[:1])["outlier_score"]
    np.testing.assert_allclose(alone, result["outlier_score"][:1], rtol=1e-3)


@pytest.mark.parametrize("stated", [False, True])
def test_normalize_makes_brightness_irrelevant(shape, either_route, stated):
    signal, sigma, noise = spectra(*shape)
    gain = np.random.default_rng(1).lognormal(0, 2, (shape[0], 1))
    plain, scaled = (
        dhmd.denoise((signal + noise) * g, sigma=sigma * g if stated else None, normalize=True)
        for g in (1, gain)
    )
    plain, scaled = plain.compute(), scaled.compute()
    np.testing.assert_allclose(scaled["sample_scale"], plain["sample_scale"] * gain[:, 0])
    for name in ("denoised", "denoised_std", "predictive_std"):
        np.testing.assert_allclose(scaled[name], plain[name] * gain, rtol=0.02, atol=1e-3)
    np.testing.assert_array_equal(scaled["filled"], (signal + noise) * gain)
    miss = plain["denoised"].values - signal
    assert miss.std() < 0.3 * noise.std()
    assert abs(plain["components"].values[0].sum()) < 0.2 * np.sqrt(shape[1])
    rebuilt = xr.dot(plain["scores"], plain["components"], dim="mode") + plain["column_mean"]
    np.testing.assert_allclose(rebuilt * plain["sample_scale"], plain["denoised"], atol=0.02)


def test_normalize_refuses_correlated_samples(plant):
    with pytest.raises(dhmd.InputError, match="leave normalize out"):
        dhmd.denoise(plant().data, row_cov=dhmd.noise.AR([0.5], 400), normalize=True)


def test_several_sample_dimensions_in_any_order(plant, either_route):
    data = plant(400, 60).data
    cube = xr.DataArray(data.reshape(20, 20, 60), dims=("y", "x", "band")).transpose(
        "y", "band", "x"
    )
    result = dhmd.denoise(cube, dim=["y", "x"], normalize=True).compute()
    np.testing.assert_allclose(result["sample_scale"], abs(cube).mean("band"))
    chi2 = ((result["residual"] / result["sample_scale"]) ** 2 / result["column_variance"]).sum(
        "band"
    )
    np.testing.assert_allclose(result["chi2"], chi2, rtol=1e-3)


def test_planted_features_stand_out_among_real_quasars(survey):
    quasars = survey("boss_qso_rest")
    flux, wavelength = quasars["data"].values, quasars["rest_wavelength"].values
    odd = [10, 40, 70, 100]
    for index, centre, is_line in zip(odd, [1450, 1700, 2000, 2250], [0, 1, 0, 1], strict=True):
        distance = wavelength - centre
        level = np.nanmedian(flux[index, abs(distance) < 60])
        profile = 3 * np.exp(-((distance / 8) ** 2)) if is_line else -0.8 * (abs(distance) < 30)
        flux[index] += level * profile
    score = dhmd.denoise(flux, ivar=quasars["ivar"].values, normalize=True)["outlier_score"].values
    assert ranks(score)[odd].max() <= 0.15 * len(flux)
    quality = np.nanmean(flux**2 * quasars["ivar"].values, axis=1)
    assert abs(scipy.stats.spearmanr(score, quality).statistic) < 0.3
