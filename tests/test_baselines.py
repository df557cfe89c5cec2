import numpy as np
import pytest

from dhmd_dask import theory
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
        noise = made.row_variance.values, made.column_variance.values
        expected = sum(
            a**2 * theory.whitening_limit(a * np.sqrt(shape[0]), *noise, shape[0] / shape[1]).error
            for a in made.amplitude.values
        )
        error = np.mean((whitened_svd(made.data, *noise) - made.signal.values) ** 2)
        ratios.append(error / expected)
    assert np.mean(ratios) == pytest.approx(1, abs=0.07)


def test_gaps_are_refused():
    with pytest.raises(InputError, match="gaps"):
        plain_svd([[1, np.nan]], 1)
