import numpy as np
import pytest

from dhmd_dask import noise, theory
from dhmd_dask.baselines import plain_svd, whitened_svd
from dhmd_dask.errors import InputError
from dhmd_dask.simulate import simulate


@pytest.mark.parametrize("shape", [(30, 8), (8, 30)])
@pytest.mark.parametrize("rank", [0, 3, 50])
def test_plain_svd_is_the_truncated_svd(shape, rank):
    data = np.random.default_rng(0).normal(size=shape)
    left, values, right = np.linalg.svd(data, full_matrices=False)
    expected = left[:, :rank] * values[:rank] @ right[:rank]
    np.testing.assert_allclose(plain_svd(data, rank), expected, atol=1e-10)


@pytest.mark.parametrize("shape", [(1200, 300), (300, 1200)])
def test_whitened_svd_follows_its_theory_curve(shape):
    ratios = []
    for seed in range(4):
        made = simulate(*shape, strengths=(8, 5, 3), seed=seed).compute()
        given = made.row_variance.values, made.column_variance.values
        expected = sum(
            a**2 * theory.whitening_limit(a * np.sqrt(shape[0]), *given, shape[0] / shape[1]).error
            for a in made.amplitude.values
        )
        error = np.mean((whitened_svd(made.data, *given) - made.signal.values) ** 2)
        ratios.append(error / expected)
    assert np.mean(ratios) == pytest.approx(1, abs=0.07)


@pytest.mark.parametrize("shape", [(60, 20), (20, 60)])
def test_covariances_act_as_whitening_by_hand(shape):
    given = noise.AR(0.8, shape[0]), noise.Toeplitz([2, 0.7], shape[1])
    data = simulate(*shape, row_cov=given[0], column_cov=given[1], dtype="float64").data.values
    left, right = (np.linalg.cholesky(covariance.dense()) for covariance in given)
    white = np.linalg.solve(left, data) @ np.linalg.inv(right).T
    expected = left @ whitened_svd(white, np.ones(shape[0]), np.ones(shape[1])) @ right.T
    assert expected.any()
    np.testing.assert_allclose(whitened_svd(data, *given), expected, atol=1e-9)


def test_gaps_are_refused():
    with pytest.raises(InputError, match="gaps"):
        plain_svd([[1, np.nan]], 1)
