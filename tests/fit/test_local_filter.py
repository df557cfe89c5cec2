import numpy as np
import pytest

from dhmd_dask import noise
from dhmd_dask.linalg import filtered


@pytest.mark.parametrize(("coefficient", "shift"), [(0.7, 0.02), (0.7, 1.0), (0.99, 30.0)])
def test_the_filter_matches_the_dense_solve_however_far_it_reaches(coefficient, shift):
    n, rows = 300, np.random.default_rng(0).standard_normal((300, 130))
    covariance = noise.AR([coefficient], n)
    dense = coefficient ** np.abs(np.subtract.outer(np.arange(n), np.arange(n)))
    expected = np.linalg.solve(dense + shift * np.eye(n), rows)
    result = filtered(lambda thin: covariance.solve(thin, shift), rows)
    assert np.linalg.norm(result - expected) < 2e-3 * np.linalg.norm(expected)
