"""95% intervals hold the truth 92 to 97 times in 100."""

import numpy as np
import pytest

import dhmd_dask as dhmd

CASES = {
    "strong": {"n": 800, "d": 150, "amplitudes": (5, 2, 1)},
    "weak": {"n": 1500, "d": 300, "amplitudes": (0.09, 0.07, 0.055)},
    "slow decay": {"n": 800, "d": 150, "amplitudes": 1 / np.arange(1, 41)},
    "25 columns": {"n": 2000, "d": 25},
    "wide": {"n": 100, "d": 1200, "amplitudes": (1, 0.3, 0.12)},
}


def coverage(estimate, std, truth):
    return np.mean(np.abs(np.asarray(estimate) - truth) < 1.96 * np.asarray(std))


@pytest.mark.parametrize("stated", [False, True], ids=["blind", "ivar"])
@pytest.mark.parametrize("name", CASES)
def test_denoised_std(plant, name, stated):
    covered = []
    for seed in range(3):
        case = plant(**CASES[name], seed=seed)
        result = dhmd.denoise(case.data, ivar=case.ivar if stated else None)
        covered.append(coverage(result["denoised"], result["denoised_std"], case.signal))
    assert 0.92 < np.mean(covered) < 0.97


@pytest.mark.parametrize("stated", [False, True], ids=["blind", "ivar"])
def test_denoised_std_in_and_around_gaps(plant, either_route, stated):
    case = plant(800, 120)
    gap = case.rng.random((800, 120)) < 0.3
    data = np.where(gap, np.nan, case.data)
    result = dhmd.denoise(data, ivar=case.ivar if stated else None).compute()
    for where in (gap, ~gap):
        estimate, std = result["denoised"].values[where], result["denoised_std"].values[where]
        assert 0.92 < coverage(estimate, std, case.signal[where]) < 0.97


@pytest.mark.parametrize("name", ["strong", "weak", "25 columns", "wide"])
def test_scores_std_for_fitted_and_for_new_samples(plant, name):
    """A score is the signal's coordinate along a fitted mode."""
    covered = []
    for seed in range(3):
        size = CASES[name]["n"]
        case = plant(**CASES[name] | {"n": 2 * size}, seed=seed)
        model, halves = dhmd.Denoiser(), (np.s_[:size], np.s_[size:])
        results = model.fit_denoise(case.data[:size]), model.denoise(case.data[size:])
        truth = (case.signal - model.mean_) @ model.components_.T
        covered.append(
            [
                coverage(r["scores"], r["scores_std"], truth[half])
                for r, half in zip(results, halves, strict=True)
            ]
        )
    assert all(0.92 < share < 0.97 for share in np.mean(covered, 0)), np.mean(covered, 0)
