import re
import sys
from pathlib import Path

import numpy as np
import pytest
import zarr
from dask.utils import parse_bytes
from distributed import Client

import dhmd_dask
from dhmd_dask.simulate import simulate


def test_plan_reads_no_data(dhmd, tmp_path):
    store = zarr.create_array(
        tmp_path / "in.zarr", shape=(32_768, 32_768), chunks=(4096, 4096), dtype="f4"
    )
    store[0, 0] = 1
    (tmp_path / "in.zarr" / "c" / "0" / "0").write_bytes(b"not a chunk")
    status, out, _ = dhmd("plan in.zarr")
    assert status == 0
    assert "24 bands along sample" in out
    assert "up to 24 in all" in out
    assert "reads each chunk 3 times" in out


@pytest.mark.skipif(sys.platform != "linux", reason="peak memory is read as Linux reports it")
def test_predicted_memory_and_passes_hold(dhmd, tmp_path):
    data = simulate(96_000, 700, chunks=(12_000, 700))["data"].data
    data.map_blocks(lambda x: np.where(np.arange(700) == 3, np.nan, x).astype("f4")).to_zarr(
        tmp_path / "in.zarr"
    )
    _, out, _ = dhmd("plan in.zarr")
    predicted = parse_bytes(re.search(r"up to (\S+ \S+) with one thread", out)[1])
    least, most = map(int, re.search(r"usually (\d) to (\d)", out).groups())

    def peak_memory():
        return 1024 * int(re.search(r"VmHWM:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    with Client(n_workers=1, threads_per_worker=1, dashboard_address="127.0.0.1:0") as client:
        result = dhmd_dask.denoise(tmp_path / "in.zarr")
        result["denoised"].sum().compute()
        (peak,) = client.run(peak_memory).values()
    assert 0.6 * predicted < peak < predicted
    assert peak < 0.8 * parse_bytes(re.search(r"memory limit +(\S+)", out)[1])  # Dask's pause.
    assert least <= result.attrs["n_passes"] <= most
