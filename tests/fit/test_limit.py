"""With nothing given, the fit reaches what theory says is possible, and no further."""

import numpy as np
import pytest

import dhmd_dask as dhmd
from dhmd_dask.simulate import simulate


def error_over_limit(truth, result, center=False):
    limit = truth.attrs["least_error"] + center * truth.attrs["mean_error"]
    return float(((result["denoised"].values - truth["signal"].values) ** 2).sum() / limit)


@pytest.mark.parametrize("strengths", [(4, 3, 2.5, 2), (20, 8, 5, 3, 2), (3000, 300, 30, 5, 3)])
def test_error_is_within_five_percent_of_the_limit(strengths):
    ratios = []
    for seed in range(5):
        truth = simulate(4000, 600, strengths=strengths, seed=seed).compute()
        ratios.append(error_over_limit(truth, dhmd.denoise(truth["data"], center=False)))
    assert np.mean(ratios) <= 1.05


def test_pure_noise_has_rank_zero(plant):
    ranks = [
        dhmd.Denoiser().fit(plant(500, 120, (), seed).data).n_components_ for seed in range(100)
    ]
    assert ranks.count(0) >= 98


@pytest.mark.parametrize("shape", [(30_000, 200), (200, 30_000)])
def test_a_store_reaches_the_limit_in_few_passes(shape, out_of_core):
    truth = simulate(*shape, strengths=(100, 20, 6, 3), chunks=(50, -1), seed=1).compute()
    with out_of_core(pilot=300_000, band=1_000_000):
        result = dhmd.denoise(truth["data"].chunk(sample=shape[0] // 10), center=False)
    assert result.attrs["n_components"] == 4
    assert result.attrs["n_passes"] <= 5
    assert error_over_limit(truth, result) < 1.1


def test_more_columns_than_a_gram_matrix_holds(out_of_core):
    truth = simulate(600, 40_000, strengths=(30, 6, 3), seed=2).compute()
    with out_of_core(pilot=2_000_000, band=3_000_000, largest_band=4_000_000):
        result = dhmd.denoise(truth["data"].chunk(sample=75), center=False)
    assert result.attrs["n_components"] == 3
    assert error_over_limit(truth, result) < 1.1


def test_noise_strength_and_overlap_are_reported_truly():
    truth = simulate(6000, 500, strengths=(30, 8, 3), seed=3).compute()
    result = dhmd.denoise(truth["data"], center=False).compute()
    found = np.outer(result["row_variance"], result["column_variance"])
    ratio = np.log(found / np.outer(truth["row_variance"], truth["column_variance"]))
    assert abs(ratio.mean()) < 0.02
    assert ratio.std() < 0.08
    np.testing.assert_allclose(result["strength"], truth["strength"], rtol=0.15)
    np.testing.assert_allclose(result["amplitude"], truth["amplitude"], rtol=0.15)
    for side, name in (("row", "scores"), ("column", "components")):
        true, fitted = truth[f"{side}_factors"].values, result[name].transpose(..., "mode").values
        overlap = (np.linalg.qr(fitted)[0].T @ true) ** 2 / (true**2).sum(0)
        np.testing.assert_allclose(result[f"{name}_overlap"], overlap.sum(0), atol=0.06)
    noise = (truth["data"] - truth["signal"]).std()
    error = (result["denoised"] - truth["signal"]).std() / noise
    assert result.attrs["predicted_error"] == pytest.approx(float(error), rel=0.1)


def test_bright_rows_that_are_noisy_lose_nothing_to_whitening(plant):
    from dhmd_dask.baselines import whitened_svd

    case = plant(2000, 300, (0.3, 0.2, 0.12))
    case.signal *= case.sigma
    rows, columns = case.sigma[:, 0] ** 2, (case.sigma[0] / case.sigma[0, 0]) ** 2
    whitened = case.error({"denoised": whitened_svd(case.data, rows, columns)})
    assert case.error(dhmd.denoise(case.data, center=False)) < 1.03 * whitened


@pytest.mark.parametrize("multiple", [2, 5])
@pytest.mark.parametrize("correlated", [False, True], ids=["uneven", "correlated"])
def test_at_rank_one_the_fit_is_the_published_estimator(multiple, correlated):
    """It is not told the strength. The unbiased read-out is a near rival, and must be further."""
    rng = np.random.default_rng(0)
    rows, columns = (dhmd.noise.Diagonal(rng.lognormal(0, 0.5, size)) for size in (1000, 300))
    if correlated:
        rows, columns = dhmd.noise.AR(0.7, 1000), dhmd.noise.AR(0.4, 300)
    noise = {"row_cov": rows, "column_cov": columns}
    truth = simulate(1000, 300, strengths=[multiple], seed=4, **noise).compute()
    data, signal = truth["data"].values, truth["signal"].values
    result = dhmd.denoise(data, center=False, **noise)
    assert result.attrs["n_components"] == 1
    fit = dhmd.published.Estimator(rows, columns, times_critical=multiple).fit(data, units="data")
    ours, theirs = result["denoised"].values, fit.posterior_mean.estimate.compute()
    error, gap = np.sum((theirs - signal) ** 2), np.sum((ours - theirs) ** 2)
    assert gap < 0.02 * error
    assert gap < np.sum((ours - fit.unbiased.estimate.compute()) ** 2) / 2
    assert np.sum((ours - signal) ** 2) < 1.02 * error
