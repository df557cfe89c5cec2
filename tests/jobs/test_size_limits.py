import time

import dask
import pytest
import zarr

from dhmd_dask.api.problem import Problem


def unreadable_store(path, shape, chunks):
    """To read its first chunk is to get another message."""
    zarr.create_array(path, shape=shape, chunks=chunks, dtype="f4", zarr_format=2)
    (path / "0.0").write_bytes(b"corrupt")


@pytest.mark.parametrize(
    ("shape", "chunks", "options", "message"),
    [
        ((10**10 + 1, 1000), (1, 1000), "", "limit is 10,000,000,000,000"),
        ((10, 10**8 + 1), (10, 1000), "", "limit is 100,000,000"),
        ((10**6, 1000), (10**5, 1000), "--workers 1 --memory-limit 500MB", "chunks of at most"),
    ],
)
def test_oversized_input_is_refused_unread(dhmd_process, tmp_path, shape, chunks, options, message):
    unreadable_store(tmp_path / "in.zarr", shape, chunks)
    started = time.monotonic()
    status, _, err = dhmd_process(f"denoise in.zarr out.zarr {options}")
    assert time.monotonic() - started < 30
    assert (status, err.count("\n"), message in err) == (2, 1, True), err
    assert [path.name for path in tmp_path.iterdir()] == ["in.zarr"]


def test_oversized_csv_is_refused_unread(dhmd, tmp_path):
    with (tmp_path / "in.csv").open("wb") as file:
        file.truncate(2**30 + 1)
    assert "convert it to Parquet" in dhmd("denoise in.csv out.zarr --scheduler unused")[2]


def test_largest_input_is_planned_even_in_chunks_of_one_row(tmp_path):
    unreadable_store(tmp_path, (10**10, 1000), (1, 1000))
    with dask.config.set(dhmd={}):
        plan = Problem.of(tmp_path, {}).plan
    assert plan.shape == (10**10, 1000)
    assert len(plan.chunks[0]) < 1.1e6
