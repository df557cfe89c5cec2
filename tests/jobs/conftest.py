import json
import subprocess

import dask
import pytest
import xarray as xr

from dhmd_dask.cli import main
from dhmd_dask.simulate import simulate

# Sizes at which a small store is fitted out of core.
OUT_OF_CORE = {"dhmd.in-memory-entries": 1000, "dhmd.pilot-entries": 30000}


@pytest.fixture(autouse=True)
def out_of_core(monkeypatch):
    for key, value in OUT_OF_CORE.items():
        monkeypatch.setenv(f"DASK_{key.upper().replace('.', '__').replace('-', '_')}", str(value))
    with dask.config.set(OUT_OF_CORE):
        yield


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    """With gaps, so that the fit takes several passes."""
    path = tmp_path_factory.mktemp("jobs") / "in.zarr"
    data = simulate(4000, 150, strengths=(30, 3, 1.5), chunks=(250, 150))[["data"]]
    gaps = dask.array.random.default_rng(0).random((4000, 150), chunks=(250, 150)) < 0.1
    data.where(~xr.DataArray(gaps, dims=data["data"].dims)).to_zarr(path, zarr_format=2)
    return path


@pytest.fixture(scope="session")
def assert_clean(store):
    """Check that an output holds, bit for bit, what an undisturbed run gives."""
    with dask.config.set(OUT_OF_CORE):
        assert main(["denoise", str(store), str(store.with_name("clean.zarr")), "--quiet"]) == 0
    clean = xr.load_dataset(store.with_name("clean.zarr"))
    assert clean.attrs["n_passes"] > 1

    def check(path):
        xr.testing.assert_equal(xr.load_dataset(path), clean)

    return check


@pytest.fixture
def cluster(start, tmp_path, wait_until):
    """Start `dask scheduler`. Gives its address, and a function that starts a `dask worker`."""

    def cluster():
        file = tmp_path / "scheduler.json"
        local = "--host 127.0.0.1 --dashboard-address 127.0.0.1:0 --no-dashboard"
        start(f"dask scheduler {local} --port 0 --scheduler-file {file}", subprocess.DEVNULL)
        wait_until(lambda: file.exists() and file.read_text().rstrip().endswith("}"))
        address = json.loads(file.read_text())["address"]
        worker = f"dask worker {address} {local} --nthreads 1 --no-nanny"
        return address, lambda: start(worker, subprocess.DEVNULL)

    return cluster
