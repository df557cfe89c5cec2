import numpy as np
import pytest

from dhmd_dask import noise
from dhmd_dask.errors import InputError


@pytest.mark.parametrize("value", [[1, 2], np.diag([1, 2]), noise.Diagonal([1, 2])])
def test_independent_lines_become_diagonal(value):
    assert noise.as_covariance(value, 2, "row_cov").variances.tolist() == [1, 2]


def test_a_matrix_that_is_symmetric_up_to_rounding_is_accepted():
    matrix = noise.as_covariance([[2, 1], [1 + 1e-7, 2]], 2, "row_cov").dense()
    assert matrix[0, 1] == matrix[1, 0] == pytest.approx(1)


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ([1, 2, 3], "shape"),
        (noise.AR(0.5, 3), "3 lines"),
        ([1, 0], r"positive; found 0.0 at \[1\]"),
        (np.ma.array([1, 2], mask=[0, 1]), "finite"),
        ([[1, np.nan], [0, 1]], r"finite; found nan at \[0, 1\]"),
        ([[1, 0.5], [0, 1]], "symmetric"),
        ([[1, 2], [2, 1]], "positive definite"),
        ([[2, 2], [2, 2]], "positive definite"),
        (np.array([1j, 1]), "real"),
        ("white", "real"),
    ],
)
def test_bad_covariances_get_one_line_with_the_name(value, reason):
    with pytest.raises(InputError, match=f"^column_cov.*{reason}.*$"):
        noise.as_covariance(value, 2, "column_cov")


@pytest.mark.parametrize(
    ("make", "reason"),
    [
        (lambda: noise.AR([0.6, 0.5], 10), "stationary"),
        (lambda: noise.AR(0.5, 0), "size"),
        (lambda: noise.Toeplitz([1, 0.6], 10), "definite"),
        (lambda: noise.Toeplitz([1, 0.5001], 10**6), "definite"),
        (lambda: noise.Toeplitz(np.append(np.ones(4999), 2)), "definite"),
        (lambda: noise.Circulant([1, 0.5], 10), "definite"),
        (lambda: noise.Circulant([1, 0.2, 0, 0]), "symmetric"),
        (lambda: noise.Banded([[1, 1], [2, 0]]), "definite"),
        (lambda: noise.BlockDiagonal([np.eye(2), -np.eye(2)]), "definite"),
        (lambda: noise.BlockDiagonal([]), "empty"),
        (lambda: noise.LowRankPlusDiagonal(np.ones((1, 3)), np.ones(3)), "shape"),
        (lambda: noise.Scaled(np.eye(2), np.ones(3)), "3 lines"),
        (lambda: noise.AR(0.5, 3).solve(np.ones(3), -1), "shift"),
        (lambda: noise.AR(0.5, 3).matvec(np.ones(4)), "shape"),
        (lambda: noise.AR(0.5, 3).restricted(2, 4), "run"),
        (lambda: noise.from_arrays({"variances": [1.0]}), "damaged"),
    ],
)
def test_bad_arguments_are_refused(make, reason):
    with pytest.raises(InputError, match=reason):
        make()
