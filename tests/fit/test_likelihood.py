"""The kind of noise is chosen by evidence, and results do not jump as the data change a little."""

import numpy as np
import pytest

import dhmd_dask as dhmd

SHAPE = 500, 100


def rates(mean):
    rng = np.random.default_rng(0)
    rate = rng.gamma(0.8, size=(SHAPE[0], 3)) @ rng.gamma(0.8, size=(3, SHAPE[1]))
    return rate * mean / rate.mean(), rng


def squared_error(result, truth):
    return float(np.mean((np.asarray(result["denoised"]) - truth) ** 2))


@pytest.mark.parametrize("kind", ["signed", "positive", "whole numbers"])
def test_normal_noise_is_taken_as_normal(kind):
    signal, rng = rates(10)
    data = signal + 2 * rng.standard_normal(SHAPE)
    if kind != "signed":
        data -= data.min()
    data = data.round() if kind == "whole numbers" else data
    assert dhmd.denoise(data).attrs["likelihood"] == "normal"


@pytest.mark.parametrize(
    ("mean", "gain", "shape"),
    [(20, 1, None), (20, 3.7, None), (5, 1, 5), (0.3, 1, None)],
    ids=["plain", "with a gain", "overdispersed", "sparse"],
)
def test_counts_are_taken_as_poisson_and_gain_by_it(either_route, mean, gain, shape):
    rate, rng = rates(mean)
    data = gain * rng.poisson(rate * (rng.gamma(shape, 1 / shape, SHAPE) if shape else 1))
    chosen, normal = dhmd.denoise(data), dhmd.denoise(data, likelihood="normal")
    assert (chosen.attrs["likelihood"], normal.attrs["likelihood"]) == ("poisson", "normal")
    error = squared_error(chosen, gain * rate)
    assert error < squared_error(normal, gain * rate)
    assert error < 0.2 * np.mean((data - gain * rate) ** 2)


def test_poisson_can_be_asked_for():
    signal, rng = rates(10)
    data = signal + 20 + 2 * rng.standard_normal(SHAPE)
    assert dhmd.denoise(data).attrs["likelihood"] == "normal"
    result = dhmd.denoise(data, likelihood="poisson")
    assert result.attrs["likelihood"] == "poisson"
    assert squared_error(result, signal + 20) < 0.1 * 2**2


def test_poisson_refuses_negative_data(plant, either_route):
    with pytest.raises(dhmd.InputError, match="not negative"):
        dhmd.denoise(plant().data, likelihood="poisson")


def test_the_search_for_outliers_can_be_turned_off(plant):
    case = plant()
    data = case.data
    data[7, 9] += 40 * case.sigma[7, 9]
    assert np.argwhere(dhmd.denoise(data)["outlier"].values).tolist() == [[7, 9]]
    result = dhmd.denoise(data, outliers=False)
    assert result.attrs["n_outliers"] == 0
    assert not result["outlier"].any()


@pytest.mark.parametrize(
    ("line", "one_in"),
    [(np.s_[30, :], 5), (np.s_[:, 30], 7)],
    ids=["a fifth of a row", "a seventh of a column"],
)
def test_much_of_a_line_may_be_outliers(plant, either_route, line, one_in):
    case = plant(*SHAPE, spread=0.3)
    hit = np.zeros(SHAPE, bool)
    hit[line] = case.rng.permutation(hit[line].size) < hit[line].size // one_in
    spikes = hit * case.sigma * case.rng.uniform(30, 60, SHAPE) * case.rng.choice([-1, 1], SHAPE)
    result = dhmd.denoise(case.data + spikes).compute()
    masked = dhmd.denoise(np.where(hit, np.nan, case.data))
    assert result["outlier"].values[hit].mean() > 0.95
    assert not result["outlier"].values[~hit].any()
    assert case.error(result, line) < 1.1 * case.error(masked, line)


def test_nothing_jumps_as_zeros_pass_a_tenth():
    rate, rng = rates(9)
    counts = rng.poisson(rate)
    ones = rng.permutation(np.flatnonzero(counts <= 1))
    errors = []
    for share in (0.095, 0.099, 0.101, 0.105):
        data = counts.copy()
        # The entries that hold nothing or one count, with as many zeros as give this share.
        ones = ones[np.argsort(counts.flat[ones], kind="stable")]
        data.flat[ones] = np.arange(len(ones)) >= share * data.size
        assert np.mean(data == 0) == pytest.approx(share, abs=1e-4)
        result = dhmd.denoise(data)
        assert result.attrs["likelihood"] == "poisson"
        errors.append(squared_error(result, rate))
    assert max(errors) < 1.02 * min(errors)


@pytest.mark.parametrize("side", ["row_cov", "column_cov"])
def test_nothing_jumps_as_gaps_under_a_covariance_pass_fifteen_percent(plant, side):
    case, axis = plant(300, 100, (0.5, 0.3), spread=0), int(side == "column_cov")
    covariance = dhmd.noise.AR(0.8, case.noise.shape[axis])
    root = np.linalg.cholesky(covariance.dense())
    case.noise = case.noise @ root.T if axis else root @ case.noise
    lottery = case.rng.permutation(case.noise.size).reshape(case.noise.shape) / case.noise.size
    errors = [
        case.error(dhmd.denoise(np.where(lottery < share, np.nan, case.data), **{side: covariance}))
        for share in (0.14, 0.149, 0.151, 0.16)
    ]
    assert max(errors) < 1.03 * min(errors)
    assert max(errors) < 0.25
