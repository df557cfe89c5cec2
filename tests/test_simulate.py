import cloudpickle
import numpy as np
import pytest
import xarray as xr
from scipy import stats

from dhmd_dask import noise, theory
from dhmd_dask.errors import InputError
from dhmd_dask.simulate import simulate


def test_noise_is_normal_and_independent_with_the_stated_variances():
    made = simulate(2000, 301, row_spread=1.5, column_spread=0.5).compute()
    white = ((made.data - made.signal) / np.sqrt(made.row_variance * made.column_variance)).values
    assert stats.kstest(white.ravel(), "norm").pvalue > 0.01
    assert np.linalg.norm(white, 2) == pytest.approx(np.sqrt(2000) + np.sqrt(301), rel=0.02)
    assert np.log(made.row_variance.values).std() == pytest.approx(1.5, rel=0.1)
    assert np.log(made.column_variance.values).std() == pytest.approx(0.5, rel=0.1)


def test_signal_and_limits_are_in_data_units():
    made = simulate(3000, 1000, strengths=(4, 0.5), dtype="float64").compute()
    signal = made.signal.values
    np.testing.assert_allclose(signal, made.row_factors.values @ made.column_factors.values.T)
    faintest = theory.faintest_amplitude(made.row_variance, made.column_variance, 3000, 1000)
    assert np.sqrt(np.mean(signal**2)) == pytest.approx(np.hypot(4, 0.5) * faintest, rel=0.06)
    energies = made.amplitude**2 * signal.size
    missed = energies * (1 - made.row_overlap_limit * made.column_overlap_limit)
    assert made.least_error == pytest.approx(float(missed.sum()))
    assert made.column_overlap_limit[1] == 0


def test_mean_error_is_the_cost_of_weighted_column_means():
    made = simulate(200, 4000, strengths=(), column_spread=0.3).compute()
    means = np.average(made.data, axis=0, weights=1 / made.row_variance)
    assert 200 * np.sum(means**2) == pytest.approx(made.mean_error, rel=0.07)
    assert made.least_error == 0
    assert made.row_factors.shape == (200, 0)
    assert not made.signal.any()


@pytest.mark.parametrize("chunks", [(7, 5), (50, 2), ((1, 49), (3, 1, 17))])
def test_values_do_not_depend_on_chunks(chunks):
    chunked = simulate(50, 21, chunks=chunks)
    assert chunked.data.data.npartitions > 1
    xr.testing.assert_allclose(chunked, simulate(50, 21), atol=1e-5)


@pytest.mark.parametrize("transposed", [False, True])
def test_correlated_noise_continues_across_chunks(transposed):
    variances = np.random.default_rng(0).lognormal(size=400)
    pair = noise.Scaled(noise.AR([0.9, -0.2], 400), variances), noise.Circulant([2, 0.9], 150)
    rows, columns = pair[::-1] if transposed else pair
    options = {"row_cov": rows, "column_cov": columns, "strengths": [3]}
    made = simulate(rows.size, columns.size, chunks=(70, 45), **options).compute()
    xr.testing.assert_allclose(made, simulate(rows.size, columns.size, **options), atol=1e-4)
    left, right = (np.linalg.inv(np.linalg.cholesky(c.dense())) for c in (rows, columns))
    white = left @ (made.data - made.signal).values @ right.T
    assert white.var() == pytest.approx(1, abs=0.02)
    assert np.linalg.norm(white, 2) == pytest.approx(np.sqrt(400) + np.sqrt(150), rel=0.03)
    np.testing.assert_allclose(made.row_variance, rows.diagonal())


def test_seeds_differ_even_in_one_graph():
    assert np.all(simulate(20, 10, seed=1).data != simulate(20, 10, seed=2).data)


def test_a_large_matrix_is_a_small_graph():
    data = simulate(1_000_000, 10_000).data.data
    assert 50e6 < data.blocks[0].nbytes < 70e6
    assert len(cloudpickle.dumps(data.dask)) < 300_000
    assert data.dtype == np.float32


@pytest.mark.parametrize(
    "options", [{"strengths": [-1]}, {"row_spread": np.nan}, {"dtype": "int32"}, {"seed": -1}]
)
def test_bad_options_are_named(options):
    with pytest.raises(InputError, match=next(iter(options))):
        simulate(10, 10, **options)
