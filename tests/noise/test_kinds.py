"""Every kind of covariance against a dense matrix that is built here, independently."""

import json
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import linalg, signal

from dhmd_dask import noise


def diagonal(rng, size):
    variances = rng.lognormal(size=size)
    return noise.Diagonal(variances), np.diag(variances)


def random_matrix(rng, size):
    root = rng.normal(size=(size, size))
    return root @ root.T / size + 0.1 * np.eye(size)


def dense(rng, size):
    matrix = random_matrix(rng, size)
    return noise.Dense(matrix), matrix


def autoregressive(rng, size):
    polynomial = np.poly(rng.uniform(-0.8, 0.8, rng.integers(1, 4)))
    response = signal.lfilter([1], polynomial, signal.unit_impulse(size + 300))
    lags = np.correlate(response, response, "full")[response.size - 1 :][:size]
    return noise.AR(-polynomial[1:], size, 2.5), linalg.toeplitz(2.5 * lags / lags[0])


def toeplitz(rng, size):
    lags = (1.0 + np.arange(size)) ** -rng.uniform(0.3, 2)
    return noise.Toeplitz(lags), linalg.toeplitz(lags)


def moving_average(rng, size, n_taps=4):
    taps = rng.normal(size=n_taps)
    lags = np.correlate(taps, taps, "full")[n_taps - 1 :]
    lags[0] *= 1.05
    return noise.Toeplitz(lags, size), linalg.toeplitz(np.pad(lags, (0, size))[:size])


def long_moving_average(rng, size):
    return moving_average(rng, size, 30)


def circulant(rng, size):
    column = np.fft.irfft(1 / (0.1 + np.sin(np.pi * np.fft.rfftfreq(size)) ** 2), size)
    column[0] += rng.uniform()
    return noise.Circulant(column), linalg.circulant(column)


def banded(rng, size):
    width = rng.integers(4)
    root = np.triu(np.tril(rng.normal(size=(size, size))), -width)
    matrix = root @ root.T + 0.2 * np.eye(size)
    bands = [np.pad(np.diag(matrix, h), (0, size), constant_values=9)[:size] for h in range(4)]
    return noise.Banded(bands[: width + 1]), matrix


def equal_blocks(rng, size):
    width = max(w for w in range(1, 6) if size % w == 0)
    blocks = np.array([random_matrix(rng, width) for _ in range(size // width)])
    return noise.BlockDiagonal(blocks), linalg.block_diag(*blocks)


def mixed_blocks(rng, size):
    matrices = [random_matrix(rng, width) for width in (2, 2, 3)[: (size - 1) // 3]]
    last, matrix = autoregressive(rng, size - sum(map(len, matrices)))
    return noise.BlockDiagonal([*matrices, last]), linalg.block_diag(*matrices, matrix)


def low_rank(rng, size):
    factors, variances = rng.normal(size=(size, rng.integers(6))), rng.lognormal(size=size)
    return noise.LowRankPlusDiagonal(factors, variances), factors @ factors.T + np.diag(variances)


def scaled(make):
    def make_scaled(rng, size):
        correlation, matrix = make(rng, size)
        variances = rng.lognormal(size=size)
        return noise.Scaled(correlation, variances), matrix * np.sqrt(
            np.outer(variances, variances)
        )

    make_scaled.__name__ = f"scaled_{make.__name__}"
    return make_scaled


PLAIN = [
    diagonal,
    dense,
    autoregressive,
    toeplitz,
    moving_average,
    circulant,
    banded,
    equal_blocks,
    mixed_blocks,
    low_rank,
]
KINDS = [*PLAIN, *map(scaled, PLAIN), scaled(scaled(autoregressive))]


def assert_close(found, expected, tolerance=1e-9):
    assert found.shape == expected.shape
    assert np.all(np.abs(found - expected) <= tolerance * np.abs(expected).max(axis=0))


def assert_solves(covariance, matrix, rng):
    x = rng.normal(size=(len(matrix), 6)) * [1, 1, 1, 1, 1, 0]
    shifts = np.array([0, 0.7, 0.7, 10 ** rng.uniform(-9, 9), 1e15, 0])
    assert_close(covariance.matvec(x), matrix @ x)
    solved = covariance.solve(x, shifts)
    assert_close(matrix @ solved + shifts * solved, x)
    assert_close(matrix @ covariance.solve(x[:, 0]), x[:, 0])


@pytest.mark.parametrize("make", KINDS)
@settings(max_examples=15, derandomize=True, deadline=None, database=None)
@given(seed=st.integers(0, 2**32), size=st.integers(1, 40))
def test_agrees_with_its_dense_form(make, seed, size):
    rng = np.random.default_rng(seed)
    covariance, matrix = make(rng, size)
    assert_close(covariance.dense(), matrix)
    assert_close(covariance.diagonal(), matrix.diagonal())
    assert_solves(covariance, matrix, rng)
    for f in (np.log, np.reciprocal, np.square):
        expected = f(np.linalg.eigvalsh(matrix)).mean()
        assert covariance.spectrum().mean(f) == pytest.approx(expected, rel=1e-8, abs=1e-9)

    start, stop = np.sort(rng.choice(size + 1, 2, replace=False))
    part = covariance.restricted(start, stop)
    for original, expected in ((covariance, matrix), (part, matrix[start:stop, start:stop])):
        text = json.dumps({key: a.tolist() for key, a in noise.to_arrays(original).items()})
        for copy in (noise.from_arrays(json.loads(text)), pickle.loads(pickle.dumps(original))):
            assert type(copy) is type(original)
            assert_solves(copy, expected, rng)


@pytest.mark.parametrize("make", KINDS)
def test_samples_have_the_covariance(make):
    rng = np.random.default_rng(0)
    covariance, matrix = make(rng, 12)
    white = np.linalg.solve(np.linalg.cholesky(matrix), covariance.sample(rng, 20_000))
    np.testing.assert_allclose(white @ white.T / 20_000, np.eye(12), atol=0.04)


@pytest.mark.parametrize("make", [toeplitz, long_moving_average])
def test_long_toeplitz_samples_have_the_covariance(make):
    rng = np.random.default_rng(0)
    covariance, matrix = make(rng, 1100)
    white = linalg.solve_triangular(
        np.linalg.cholesky(matrix), covariance.sample(rng, 100), lower=True
    )
    assert white.var() == pytest.approx(1, abs=0.02)


@pytest.mark.parametrize(
    "make",
    [
        toeplitz,
        long_moving_average,
        scaled(toeplitz),
        scaled(long_moving_average),
        scaled(circulant),
    ],
)
def test_iterative_solves_are_exact(make):
    rng = np.random.default_rng(1)
    assert_solves(*make(rng, 1103), rng)


@pytest.mark.parametrize(
    "make",
    [autoregressive, toeplitz, long_moving_average, banded, low_rank, scaled(autoregressive)],
)
def test_long_spectra_are_accurate(make):
    covariance, matrix = make(np.random.default_rng(2), 2100)
    exact = np.linalg.eigvalsh(matrix)
    for f in (np.positive, np.reciprocal, lambda x: x**-2, lambda x: 1 / (1 + x)):
        assert covariance.spectrum().mean(f) == pytest.approx(f(exact).mean(), rel=5e-3)


def test_a_sampled_spectrum_does_not_miss_one_quiet_line():
    size, slope = 200_000, 0.8
    variances = np.random.default_rng(0).lognormal(size=size)
    variances[123_456] = 1e-4
    spectrum = noise.Scaled(noise.AR(slope, size), variances).spectrum()
    on = (1 + slope**2) / (1 - slope**2) / variances
    off = slope / (1 - slope**2) / np.sqrt(variances[1:] * variances[:-1])
    assert spectrum.values.size <= 4096
    assert spectrum.mean(np.reciprocal) == pytest.approx(on.mean(), rel=2e-3)
    assert spectrum.mean(lambda x: x**-2) == pytest.approx(
        np.mean(on**2) + 2 * np.mean(off**2), rel=2e-3
    )


def test_quiet_lines_survive_in_a_dense_matrix_of_wide_range():
    rng = np.random.default_rng(0)
    correlation, scale = random_matrix(rng, 50), 10 ** rng.uniform(-4, 4, 50)
    covariance = noise.Dense(correlation * np.outer(scale, scale))
    inverse = np.linalg.inv(correlation) / np.outer(scale, scale)
    assert covariance.spectrum().mean(np.reciprocal) == pytest.approx(inverse.trace() / 50, 1e-6)
    assert_close(covariance.solve(scale), inverse @ scale, 1e-5)


@pytest.mark.parametrize(
    "covariance",
    [noise.AR(0.9, 10**5), noise.Toeplitz(0.8 ** np.arange(10**5)), noise.Circulant([3, 1], 10**5)],
)
def test_pickles_leave_the_factors_behind(covariance):
    covariance.solve(np.ones(covariance.size), 1.0)
    assert len(pickle.dumps(covariance)) < 5000
    assert len(pickle.dumps(covariance.restricted(10, 50_000))) < 5000
