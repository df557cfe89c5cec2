import dask
import dask.array as da
import numpy as np
import pytest

from dhmd_dask import InputError, noise
from dhmd_dask.published import Estimator

KINDS = {
    "diagonal": lambda size: noise.Diagonal(np.geomspace(0.2, 5, size)),
    "dense": lambda size: noise.Dense(noise.AR([0.5, 0.2], size).dense()),
    "ar": lambda size: noise.AR(0.9, size),
    "circulant": lambda size: noise.Circulant([1, 0.1, 0.1], size),
    "steep": lambda size: noise.Scaled(noise.AR(0.5, size), np.geomspace(1e-2, 1e2, size)),
}


@pytest.fixture(autouse=True)
def one_thread():
    with dask.config.set(scheduler="synchronous"):
        yield


def function_of(covariance, f):
    values, vectors = np.linalg.eigh(covariance.dense())
    return vectors * f(values) @ vectors.T


def dense_functions(covariance, strength, shift, signal):
    """G1, and G2 for each read-out."""
    return (
        function_of(covariance, lambda x: np.sqrt(strength / (x * (shift + x)))),
        function_of(covariance, lambda x: np.sqrt(x / (shift + x))),
        function_of(covariance, lambda x: np.sqrt(x / (shift + x)) * (signal + x)),
    )


def both_sides(estimator, rows, columns):
    limit = estimator.limit
    return (
        dense_functions(rows, estimator.strength, limit.row_shift, limit.row_signal),
        dense_functions(columns, estimator.strength, limit.column_shift, limit.column_signal),
    )


def paper_matrix(rows, columns, strength, rng):
    n = rows.size
    u, v = rng.normal(size=n), rng.normal(size=columns.size)
    u, v = u / np.sqrt(np.mean(u**2)), v / np.sqrt(np.mean(v**2))
    coloured = rows.sample(rng, columns.size) @ np.linalg.cholesky(columns.dense()).T
    return strength / n * np.outer(u, v) + coloured / np.sqrt(n), u, v


def overlap(a, b):
    return (a @ b) ** 2 / (a @ a) / (b @ b)


@pytest.mark.parametrize("multiple", [0.01, 2, 1000])
@pytest.mark.parametrize("kind", KINDS)
def test_functions_match_their_formulas(kind, multiple):
    rows, columns = KINDS[kind](40), KINDS[kind](25)
    e = Estimator(rows, columns, times_critical=multiple)
    found = e.G1, e.G2(), e.G2(unbiased=True), e.F1, e.F2(), e.F2(unbiased=True)
    for function, expected in zip(found, sum(both_sides(e, rows, columns), ()), strict=True):
        np.testing.assert_allclose(function.dense(), expected, atol=1e-7 * expected.max())


def test_a_root_on_an_axis_too_long_for_a_matrix():
    rows = noise.AR(0.9, 100_000)
    e = Estimator(rows, np.ones(10), times_critical=2)
    x = np.random.default_rng(0).normal(size=rows.size)
    expected = e.strength * rows.solve(rows.solve(x, e.limit.row_shift))
    np.testing.assert_allclose(e.G1 @ (e.G1 @ x), expected, atol=1e-8 * expected.max())


@pytest.mark.parametrize("shape", [(90, 50), (50, 90)])
@pytest.mark.parametrize(
    "kinds", [("diagonal", "diagonal"), ("ar", "circulant"), ("dense", "diagonal")]
)
def test_matches_the_dense_recipe_for_any_chunking(shape, kinds):
    rng = np.random.default_rng([*shape, len(kinds[0])])
    rows, columns = (KINDS[kind](size) for kind, size in zip(kinds, shape, strict=True))
    e = Estimator(rows, columns, times_critical=3)
    matrix, _, _ = paper_matrix(rows, columns, e.strength, rng)
    (g1, *g2), (f1, *f2) = both_sides(e, rows, columns)
    left, values, right = np.linalg.svd(g1 @ matrix @ f1)

    chunked = da.from_array(matrix, tuple(rng.integers(7, 40, size=2).tolist()))
    with dask.config.set({"dhmd.in-memory-entries": 0}):
        fit = e.fit(chunked, units="paper", n_values=2, tol=1e-8)
        np.testing.assert_allclose(
            e.preprocessed(chunked, units="paper"), g1 @ matrix @ f1, atol=1e-9
        )
    np.testing.assert_allclose(fit.singular_values, values[:2])
    for readout, g, f in zip((fit.posterior_mean, fit.unbiased), g2, f2, strict=True):
        expected, found = np.outer(g @ left[:, 0], f @ right[0]), readout.estimate.compute()
        for product in (found, np.outer(readout.u, readout.v)):
            np.testing.assert_allclose(
                product / np.linalg.norm(product), expected / np.linalg.norm(expected), atol=1e-7
            )


def test_reaches_the_limits():
    rows, columns = noise.AR(0.7, 2400), KINDS["diagonal"](800)
    e = Estimator(rows, columns, times_critical=3)
    matrix, u, v = paper_matrix(rows, columns, e.strength, np.random.default_rng(1))
    fit, limit = e.fit(matrix, units="paper", n_values=2, tol=1e-2), e.limit
    np.testing.assert_allclose(fit.singular_values, [1, e.noise_edge], rtol=0.04)
    signal = e.strength / len(u) * np.outer(u, v)
    for readout, on_u, on_v in (
        (fit.posterior_mean, limit.row_overlap, limit.column_overlap),
        (fit.unbiased, limit.unbiased_row_overlap, limit.unbiased_column_overlap),
    ):
        error = np.sum((readout.estimate.compute() - signal) ** 2) / np.sum(signal**2)
        found = overlap(readout.u, u), overlap(readout.v, v), error
        np.testing.assert_allclose(found, [on_u, on_v, 1 - on_u * on_v], atol=0.04)
    assert abs(fit.unbiased.u @ u) / (u @ u) == pytest.approx(1, abs=0.06)


def test_units_change_only_the_estimate_and_wrong_ones_are_refused():
    rows, columns = KINDS["ar"](100), KINDS["diagonal"](60)
    e = Estimator(rows.dense(), columns.diagonal(), strength=3.0)
    matrix, _, _ = paper_matrix(rows, columns, 3.0, np.random.default_rng(0))
    paper, data = e.fit(matrix, units="paper"), e.fit(10 * matrix, units="data")
    np.testing.assert_allclose(data.singular_values, paper.singular_values)
    np.testing.assert_allclose(data.posterior_mean.estimate, 10 * paper.posterior_mean.estimate)
    with pytest.raises(InputError, match="agrees with units='paper'"):
        e.fit(matrix, units="data")
    with pytest.raises(InputError, match="agrees with units='data'"):
        e.preprocessed(10 * matrix, units="paper")


def test_below_the_threshold_there_is_only_the_noise_edge():
    rows, columns = KINDS["ar"](600), KINDS["circulant"](300)
    e = Estimator(rows, columns, times_critical=0.6)
    matrix, _, _ = paper_matrix(rows, columns, e.strength, np.random.default_rng(0))
    fit = e.fit(matrix, units="paper", tol=1e-2)
    assert not e.recoverable
    assert fit.singular_values[0] == pytest.approx(e.noise_edge, rel=0.02)
    with pytest.raises(InputError, match=r"0\.6 times the critical strength"):
        _ = fit.posterior_mean
    assert Estimator(rows, columns, times_critical=1).noise_edge == pytest.approx(1)


def test_refusals():
    ones = np.ones(5), np.ones(4)
    for strengths in ({}, {"strength": 1, "times_critical": 1}, {"strength": -1}):
        with pytest.raises(InputError, match="one positive number"):
            Estimator(*ones, **strengths)
    e = Estimator(*ones, times_critical=2)
    for matrix, units, message in (
        (np.ones((4, 5)), "data", "shape"),
        (np.ones((5, 4)), "si", "units is"),
        (np.zeros((5, 4)), "data", "all zero"),
    ):
        with pytest.raises(InputError, match=message):
            e.fit(matrix, units=units)
