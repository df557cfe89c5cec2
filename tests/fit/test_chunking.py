"""The answer does not depend on how the data are cut or ordered, and reads are counted truly."""

from collections import Counter

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
import zarr
from distributed import Client
from hypothesis import given, settings
from hypothesis import strategies as st

import dhmd_dask as dhmd

seeded = settings(max_examples=12, deadline=None, derandomize=True)


@st.composite
def chunkings(draw, shape):
    def axis(size):
        cuts = draw(st.sets(st.integers(1, size - 1), max_size=6))
        return tuple(np.diff([0, *sorted(cuts), size]).tolist())

    return tuple(map(axis, shape))


def assert_well_inside_error_bars(result, expected, share=0.25):
    assert result.attrs["n_components"] == expected.attrs["n_components"]
    gap = (result["denoised"].values - expected["denoised"].values) / expected[
        "denoised_std"
    ].values
    assert np.sqrt(np.mean(gap**2)) < share
    cosines = np.sum(result["components"].values * expected["components"].values, axis=1)
    assert cosines.min() > 0.99


@seeded
@given(chunks=chunkings((60, 40)), ivar_chunks=chunkings((60, 40)))
def test_data_and_ivar_may_each_have_any_chunks(plant, out_of_core, chunks, ivar_chunks):
    """A small array is joined into one block, so it is also sent by the route of large ones."""
    case = plant(60, 40)
    expected = dhmd.denoise(case.data, ivar=case.ivar)
    data, ivar = da.from_array(case.data, chunks), da.from_array(case.ivar, ivar_chunks)
    xr.testing.assert_allclose(
        dhmd.denoise(data, ivar=ivar).compute(), expected.compute(), rtol=1e-7
    )
    with out_of_core(pilot=1200, band=400, largest_band=800):
        streamed = dhmd.denoise(data, ivar=ivar)
    assert streamed["denoised"].data.npartitions > 1
    assert_well_inside_error_bars(streamed, expected, share=0.15)


@seeded
@given(chunks=chunkings((900, 150)), band=st.integers(3000, 60_000), gaps=st.booleans())
def test_large_arrays_agree_for_any_chunks(plant, out_of_core, chunks, band, gaps):
    case = plant(900, 150)
    data = np.where(gaps & (case.rng.random((900, 150)) < 0.2), np.nan, case.data)
    expected = dhmd.denoise(data)
    with out_of_core(pilot=30_000, band=band, largest_band=2 * band):
        assert_well_inside_error_bars(dhmd.denoise(da.from_array(data, chunks)), expected)


@pytest.mark.parametrize("shape", [(300, 80), (150, 150)])
def test_a_matrix_and_its_transpose_agree(plant, shape):
    data = plant(*shape).data
    result, turned = (dhmd.denoise(x, center=False) for x in (data, data.T))
    gap = (result["denoised"].values - turned["denoised"].values.T) / result["denoised_std"].values
    assert np.sqrt(np.mean(gap**2)) < 0.1


@pytest.mark.parametrize("chunks", [{"time": 7}, {"lat": 3}, {"lon": 4, "level": 1, "time": 20}])
@pytest.mark.parametrize("dim", [["time"], ["lon", "lat"]])
def test_dimensions_may_come_in_any_order_and_chunks(plant, out_of_core, chunks, dim):
    sizes = {"level": 2, "lat": 9, "time": 60, "lon": 12}
    features = [name for name in sizes if name not in dim]
    order = [name for name in sizes if name in dim] + features
    case = plant(*(int(np.prod([sizes[name] for name in side])) for side in (dim, features)))
    cube = xr.DataArray(case.data.reshape([sizes[name] for name in order]), dims=order)
    with out_of_core(pilot=6000, band=2000, largest_band=4000):
        result = dhmd.denoise(cube.transpose(*sizes).chunk(chunks), dim=dim)
    assert result["denoised"].dims == tuple(sizes)
    assert result["components"].dims == ("mode", *features)
    flat = result["denoised"].transpose(*order).values.reshape(case.data.shape)
    assert case.error({"denoised": flat}) < 1.05 * case.error(dhmd.denoise(case.data))


@pytest.mark.parametrize("place", [np.s_[-150:, :], np.s_[:, -20:]])
def test_signal_in_one_corner_of_a_store_is_found(plant, out_of_core, place):
    case = plant(6000, 120, (1.5,))
    kept = np.zeros_like(case.signal)
    kept[place] = case.signal[place]
    case.signal = kept
    with out_of_core(pilot=40_000, band=20_000):
        result = dhmd.denoise(da.from_array(case.data, (150, 20)))
    assert result.attrs["n_components"] == 1
    assert case.error(result, place) < 0.35


@pytest.mark.parametrize(
    ("shape", "large"),
    [((2000, 60), True), ((60, 2000), True), ((200, 60), False), ((60, 200), False)],
)
def test_no_chunk_is_read_more_often_than_n_passes(plant, out_of_core, shape, large):
    reads = Counter()

    def read(block, block_id=None):
        reads[block_id] += 1
        return block

    data = da.from_array(plant(*shape).data, (shape[0] // 10, shape[1] // 10))
    counted = data.map_blocks(read, meta=data)
    with out_of_core() if large else np.errstate():
        result = dhmd.denoise(counted)
    assert max(reads.values()) == result.attrs["n_passes"]
    assert min(reads.values()) == result.attrs["n_passes"] - large
    assert len(reads) == 100
    reads.clear()
    result[["denoised", "scores", "row_variance"]].compute()
    assert set(reads.values()) == {1}


def test_tiny_chunks_are_joined_into_bands(plant, out_of_core):
    data = da.from_array(plant(1000, 60).data, (4, 20))
    with out_of_core(band=12_000):
        assert dhmd.denoise(data)["denoised"].data.npartitions <= 10


def test_a_cluster_gives_the_same_answer_as_threads(plant, out_of_core):
    data, seen = plant(1500, 80).data, []
    with out_of_core():
        expected = dhmd.denoise(data).compute()
        with Client(n_workers=2, threads_per_worker=1, dashboard_address="127.0.0.1:0"):
            result = dhmd.denoise(data, progress=lambda label, _: seen.append(label)).compute()
    xr.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5)
    assert seen[:2] == ["pilot", "pass 2"]


@pytest.mark.parametrize(("chunks", "share"), [((40, 90), 1e-3), ((700, 25), 0.25)])
def test_runs_of_stored_bands_agree_with_a_task_for_each(
    plant, out_of_core, tmp_path, chunks, share
):
    """Thick chunks are streamed in thinner bands, which give another pilot sample."""
    case = plant(2000, 90)
    for name, values in {"data": case.data, "ivar": case.ivar}.items():
        zarr.create_array(tmp_path / f"{name}.zarr", data=values, chunks=chunks)
    paths = tmp_path / "data.zarr", tmp_path / "ivar.zarr"
    with out_of_core(band=4000, largest_band=9000):
        result, expected = (
            dhmd.denoise(data, ivar=ivar).compute()
            for data, ivar in (paths, map(da.from_zarr, paths))
        )
    assert_well_inside_error_bars(result, expected, share)


def test_the_default_fit_is_well_inside_the_error_bars_of_a_converged_one(plant, out_of_core):
    data = plant(3000, 100, (1.0, 0.2, 0.1)).data
    with out_of_core():
        result = dhmd.denoise(data)
        with dask.config.set({"dhmd.tolerance": 0.001}):
            converged = dhmd.denoise(data)
    assert converged.attrs["n_passes"] > result.attrs["n_passes"]
    assert_well_inside_error_bars(result, converged)
