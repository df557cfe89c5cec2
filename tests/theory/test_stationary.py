import numpy as np
import pytest

from dhmd_dask.errors import InputError
from dhmd_dask.theory import Spectrum, critical_strength, fixed_point, stationary_limit


def test_a_flat_spectrum_gives_the_white_limit():
    rows, columns = Spectrum([0.3, 2.0], [1, 3]), [0.5, 1.0, 1.5]
    limit = stationary_limit(3, rows, columns, 4, row_power=7, column_power=[2, 2, 2])
    white = fixed_point(3, rows, columns, 4)
    assert limit.critical_strength == pytest.approx(critical_strength(rows, columns, 4))
    for name in "row_overlap", "column_overlap", "least_error":
        assert getattr(limit, name) == pytest.approx(getattr(white, name))


@pytest.mark.parametrize("strength", [0.5, 1, 30])
def test_a_component_in_a_tenth_of_the_frequencies_is_a_white_one_of_a_smaller_matrix(strength):
    limit = stationary_limit(strength, 1, 1, 4, column_power=np.arange(100) < 10)
    smaller = fixed_point(strength * np.sqrt(10), 1, 1, 40)
    assert limit.critical_strength == pytest.approx(critical_strength(1, 1, 4) / 10**0.25)
    assert limit.least_error == pytest.approx(smaller.least_error)


def test_the_error_is_that_of_the_posterior_mean_in_the_datas_own_metric():
    """In the shared eigenvectors, where the priors and the noise are diagonal."""
    rng, n, d, strength = np.random.default_rng(0), 1200, 600, 1.3
    row_power, column_power = (1 / (1 + (8 * np.arange(m) / m) ** 2) for m in (n, d))
    k, t = row_power / row_power.mean(), column_power / column_power.mean()
    xi, sigma = np.linspace(1.5, 0.5, n), np.linspace(0.7, 1.3, d)
    errors = []
    for _ in range(6):
        u, v = rng.choice([-1, 1], n) * np.sqrt(k), rng.choice([-1, 1], d) * np.sqrt(t)
        v *= strength / np.sqrt(n)
        weighted = rng.normal(np.outer(u, v), np.sqrt(np.outer(xi, sigma))) / np.outer(xi, sigma)
        left, right, row_variance = np.zeros(n), v.copy(), np.zeros(n)
        column_variance = np.zeros(d)
        for _ in range(40):  # Message passing, with the Onsager terms.
            row_variance = 1 / (1 / k + (right**2 @ (1 / sigma)) / xi)
            left = row_variance * (weighted @ right - (column_variance @ (1 / sigma)) / xi * left)
            column_variance = 1 / (n / strength**2 / t + (left**2 @ (1 / xi)) / sigma)
            right = column_variance * (left @ weighted - (row_variance @ (1 / xi)) / sigma * right)
        errors.append(np.sum((np.outer(left, right) - np.outer(u, v)) ** 2) / (u @ u) / (v @ v))
    powers = {"row_power": row_power, "column_power": column_power}
    limit = stationary_limit(strength, xi, sigma, n / d, **powers)
    assert np.mean(errors) == pytest.approx(limit.least_error, rel=0.05)
    assert limit.least_error == pytest.approx(1 - limit.row_overlap * limit.column_overlap)


@pytest.mark.parametrize("power", [[], [0, 0], [1, -1], [1, np.nan], [[1, 2]], [1, 2, 3]])
def test_bad_spectra_are_refused(power):
    with pytest.raises(InputError, match="power spectrum"):
        stationary_limit(1, [1, 2], 1, 1, row_power=power)
