"""Stores whose rows are too long for a search to keep every column."""

import dask.array as da
import numpy as np
import pytest
import zarr

import dhmd_dask as dhmd
from dhmd_dask import engine
from dhmd_dask.simulate import simulate
from dhmd_dask.solve import _sketch


@pytest.fixture
def columns_in_view(monkeypatch):
    """So that a small matrix goes the way of a large one."""

    def limit(count):
        monkeypatch.setattr(_sketch, "WIDEST", count)
        monkeypatch.setattr(_sketch, "_KEPT_ENTRIES", 1)

    return limit


def overlaps(vectors, planted):
    span = np.linalg.qr(np.asarray(vectors))[0]
    return ((span.T @ planted.values) ** 2).sum(0) / (planted.values**2).sum(0)


def test_streaming_the_short_side_loses_no_overlap(out_of_core, columns_in_view):
    truth = simulate(300, 20_000, strengths=(30, 3), row_spread=0.5, seed=1).compute()
    best = overlaps(dhmd.denoise(truth["data"])["scores"], truth["row_factors"])
    columns_in_view(400)
    with out_of_core(pilot=400_000, band=600_000, largest_band=600_000):
        result = dhmd.denoise(truth["data"].chunk(sample=30))
    assert result.attrs["n_passes"] <= 7
    assert overlaps(result["scores"], truth["row_factors"]) == pytest.approx(best, abs=0.01)


@pytest.mark.parametrize(("strengths", "most_passes"), [((30,), 6), ((30, 1.6), 13)])
def test_all_columns_are_watched_for_what_few_cannot_show(
    out_of_core, columns_in_view, strengths, most_passes
):
    spreads = {"row_spread": 0.1, "column_spread": 0.1}
    truth = simulate(2000, 2000, strengths=strengths, chunks=(250, 2000), **spreads).persist()
    columns_in_view(100)
    with out_of_core(pilot=200_000, band=500_000, largest_band=500_000):
        result = dhmd.denoise(truth["data"])
    assert result.sizes["mode"] == len(strengths)
    assert result.attrs["n_passes"] <= most_passes
    reached = overlaps(result["components"].T, truth["column_factors"])
    assert reached == pytest.approx(truth["column_overlap_limit"].values, abs=0.06)


@pytest.mark.parametrize("chunks", [(30, 10, 400), (30, 4, 400)])
def test_each_row_of_a_cube_hears_its_own_echo(out_of_core, tmp_path, chunks):
    """Thick stored chunks are fitted in other bands than they are read out in."""
    truth = simulate(600, 400, strengths=(30, 4), seed=2).compute()
    cube = truth["data"].values.reshape(60, 10, 400)
    zarr.create_array(tmp_path / "cube.zarr", data=cube, chunks=chunks, dimension_names=list("yxw"))
    expected = dhmd.denoise(truth["data"])
    with out_of_core(pilot=40_000, band=12_000, largest_band=20_000):
        result = dhmd.denoise(tmp_path / "cube.zarr", dim=["y", "x"])
    gap = (result["denoised"].values.reshape(600, 400) - expected["denoised"]).values
    assert np.sqrt(np.mean((gap / expected["denoised_std"].values) ** 2)) < 0.15


def test_bands_number_the_rows_without_gap_or_overlap():
    chunks = da.core.normalize_chunks((3, -1, 4), (7, 5, 9))
    plan, count = engine.Plan((0, 2), (1,), chunks, in_memory=False), 0
    for place in np.ndindex(plan.grid):
        assert plan.rows_before(place) == count
        count += chunks[0][place[0]] * chunks[2][place[2]]
