"""One answer, in memory or out of core, whatever the container and the order of the rows."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse
import zarr

import dhmd_dask as dhmd
from dhmd_dask import solve
from dhmd_dask.engine import _plan


def squared_error(result, signal, where=...):
    return np.mean((result["denoised"].values - signal)[where] ** 2)


def assert_one_answer(result, expected, signal):
    """The two are far nearer to each other than to the truth, and as near to that."""
    for name in ("n_components", "likelihood"):
        assert result.attrs[name] == expected.attrs[name]
    assert result.attrs["converged"] == expected.attrs["converged"] == 1
    error = squared_error(expected, signal)
    assert squared_error(result, expected["denoised"].values) < 0.05 * error
    assert squared_error(result, signal) == pytest.approx(error, rel=0.05)


@pytest.mark.parametrize("seed", range(10))
def test_random_problems(plant, out_of_core, seed):
    rng = np.random.default_rng([1, seed])
    shape = (rng.integers(600, 1400), rng.integers(50, 130))[:: rng.choice([1, -1])]
    amplitudes = 10 ** rng.uniform(-0.3, 1, rng.integers(1, 6))
    case = plant(*shape, amplitudes, seed, spread=rng.uniform(0, 0.7))
    center, stated, gaps, spikes = (bool(x) for x in rng.random(4) < 0.5)
    signal = case.signal + center * rng.normal(0, 10, shape[1])
    data = signal + case.noise + spikes * 50 * case.sigma * (rng.random(shape) < 0.003)
    data[rng.random(shape) < gaps * rng.uniform(0.05, 0.4)] = np.nan
    options = {"center": center, "ivar": case.ivar if stated else None}
    expected = dhmd.denoise(data, **options).compute()
    chunks = tuple(int(rng.integers(size // 8, size)) for size in shape)
    with out_of_core(pilot=15_000, band=15_000):
        result = dhmd.denoise(da.from_array(data, chunks), **options).compute()
    assert expected.attrs["n_components"] == len(amplitudes)
    assert expected.attrs["n_passes"] == 1 < result.attrs["n_passes"]
    assert_one_answer(result, expected, signal)


@pytest.mark.parametrize("order", ["sorted", "shuffled"])
def test_classes_in_any_order(plant, out_of_core, order):
    """The pilot draws on four bands, so of sorted classes it sees under half."""
    case = plant(3000, 80, (), spread=0.3)
    signal = np.repeat(case.rng.normal(0, 1, (12, 80)), 250, axis=0)
    data = signal + case.noise
    rows = np.arange(3000) if order == "sorted" else case.rng.permutation(3000)
    with out_of_core(pilot=10_000, band=10_000):
        result = dhmd.denoise(data[rows], smooth=False, local=False).compute()
    assert result.attrs["n_components"] == 11
    assert result.attrs["n_outliers"] == 0
    assert squared_error(result, signal[rows]) < 11 / 80 * np.mean(case.noise**2)
    expected = dhmd.denoise(data, smooth=False, local=False).compute()
    expected = expected.isel({expected["denoised"].dims[0]: rows})
    assert_one_answer(result, expected, signal[rows])


@pytest.mark.parametrize(
    ("place", "size", "most"),
    [(np.s_[:10, :], 30, 0.4), (np.s_[:120, 40:43], 25, 0.7)],
    ids=["bright rows", "a line in one stretch"],
)
def test_what_the_pilot_missed_is_found(plant, out_of_core, monkeypatch, place, size, most):
    case = plant(4000, 80, (1.0, 0.6), spread=0.3)
    height, width = case.signal[place].shape
    case.signal[place] += size * np.outer(
        case.rng.uniform(0.5, 1.5, height), case.rng.uniform(0.5, 1.5, width)
    )
    pilots, fit_pilot = [], solve.fit_pilot
    monkeypatch.setattr(
        solve, "fit_pilot", lambda *given: pilots.append(fit_pilot(*given)) or pilots[-1]
    )
    with out_of_core():
        result = dhmd.denoise(case.data).compute()
    assert [pilot.rank for pilot in pilots] == [2]
    assert result.attrs["n_components"] == 3
    assert not result["outlier"].any()
    assert case.error(result, place) < most
    assert_one_answer(result, dhmd.denoise(case.data).compute(), case.signal)


@pytest.mark.parametrize("mean", [0.3, 5])
def test_counts_as_an_array_in_row_chunks_and_as_csr(out_of_core, mean):
    rng = np.random.default_rng(2)
    rate = rng.gamma(0.7, size=(5, 120))[np.repeat(np.arange(5), 300)]
    rate *= rng.lognormal(0, 0.3, (1500, 1)) * mean / rate.mean()
    counts = rng.poisson(rate)
    expected = dhmd.denoise(counts, smooth=False).compute()
    assert (expected.attrs["likelihood"], expected.attrs["n_components"]) == ("poisson", 5)
    for data in (counts, da.from_array(counts, (400, -1)), scipy.sparse.csr_array(counts)):
        with out_of_core(pilot=30_000, band=30_000):
            assert_one_answer(dhmd.denoise(data, smooth=False).compute(), expected, rate)


def test_a_store_whose_bands_cut_across_its_chunks(plant, out_of_core, tmp_path):
    case = plant(2000, 60)
    zarr.create_array(tmp_path / "data.zarr", data=case.data, chunks=(2000, 5))
    with out_of_core(band=20_000, largest_band=40_000):
        assert _plan.plan(((2000,), (5,) * 12), ((0,), (1,))).across
        result = dhmd.denoise(tmp_path / "data.zarr")
        assert result["denoised"].data.numblocks[0] > 4
        result = result.compute()
    assert_one_answer(result, dhmd.denoise(case.data).compute(), case.signal)


@pytest.mark.parametrize("shape", [(600, 50), (50, 600)])
def test_values_are_what_compute_gives(plant, either_route, shape):
    case = plant(*shape)
    result = dhmd.denoise(np.where(case.rng.random(shape) < 0.1, np.nan, case.data))
    assert isinstance(result["denoised"].data, da.Array)
    computed = result.compute()
    assert case.error(computed) < 0.35
    for name, variable in result.data_vars.items():
        np.testing.assert_array_equal(variable.values, computed[name].data, err_msg=name)
