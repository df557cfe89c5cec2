"""Damaged, absent or changed input is noticed, and an outage is not taken for damage."""

import os
import pickle
import shutil
import traceback

import h5py
import netCDF4
import numpy as np
import pandas as pd
import psutil
import pytest
import xarray as xr
import zarr
from astropy.io import fits
from numpy.testing import assert_array_equal

from dhmd_dask.errors import InputError, without_credentials
from dhmd_dask.io import open_survey

MATRIX = np.random.default_rng(0).normal(size=(40, 7))
LABELLED = xr.DataArray(MATRIX, dims=("t", "x"), name="v")


def write_hdf5(path):
    with h5py.File(path, "w") as file:
        file["v"] = MATRIX


def write_zarr(path, **storage):
    array = zarr.create_array(path, shape=MATRIX.shape, dtype="f8", chunks=(5, 7), **storage)
    array[:] = MATRIX
    return array


WRITERS = {
    "a.npy": lambda path: np.save(path, MATRIX),
    "a.fits": lambda path: fits.writeto(path, MATRIX),
    "a.fits.gz": lambda path: fits.writeto(path, MATRIX),
    "a.h5": write_hdf5,
    "four.nc": LABELLED.to_netcdf,
    "three.nc": lambda path: LABELLED.to_netcdf(path, format="NETCDF3_64BIT"),
    "a.parquet": pd.DataFrame(MATRIX).add_prefix("s").to_parquet,
    "a.zarr": lambda path: LABELLED.to_zarr(path, zarr_format=2),
}


@pytest.mark.parametrize("kind", ["CLASSIC", "64BIT_OFFSET", "64BIT_DATA"])
@pytest.mark.parametrize(("length", "names"), [(40, "v"), (None, "v"), (None, "tv")])
def test_classic_netcdf_is_read_whole_and_refused_short(tmp_path, web, kind, length, names):
    path, stored = tmp_path / "a.nc", (100 * MATRIX).astype("i2")
    with netCDF4.Dataset(path, "w", format=f"NETCDF3_{kind}") as file:
        file.createDimension("t", length), file.createDimension("x", 7)
        if "t" in names:
            file.createVariable("t", "f8", "t")[:] = np.arange(40) / 2
        file.createVariable("v", "i2", ("t", "x"))[:] = stored
        file["v"].units = "K"
    for location in (path, f"{web.url}/a.nc"):
        survey = open_survey(location)
        assert_array_equal(survey.values[3:, 2:5], stored[3:, 2:5])
        assert survey.layout.attrs == {"units": "K"}
        assert "t" not in names or survey.layout.coords["t"][-1] == 19.5
    os.truncate(path, path.stat().st_size - 4)
    for location in (path, f"{web.url}/a.nc"):
        with pytest.raises(InputError, match=r"a\.nc is cut short"):
            open_survey(location)


def test_netcdf_file_is_not_held_open(tmp_path):
    LABELLED.assign_coords(x=list("abcdefg")).to_netcdf(tmp_path / "a.nc")
    survey = open_survey(tmp_path / "a.nc")
    assert_array_equal(survey.values[:, :], MATRIX)
    assert str(tmp_path / "a.nc") not in [file.path for file in psutil.Process().open_files()]


def test_rows_of_a_remote_classic_file_cost_only_their_bytes(tmp_path, web):
    big = xr.DataArray(np.ones((4000, 1000), "f4"), name="v")
    big.to_netcdf(tmp_path / "a.nc", format="NETCDF3_64BIT")
    assert_array_equal(open_survey(f"{web.url}/a.nc").values[2000:2002, :], big[:2])
    assert web.sent < big.nbytes / 4


@pytest.mark.parametrize("name", WRITERS)
def test_input_that_changes_after_it_was_opened(tmp_path, name):
    WRITERS[name](tmp_path / name)
    values = open_survey(tmp_path / name).values
    file = tmp_path / name / "v" / "0.0" if name == "a.zarr" else tmp_path / name
    os.utime(file, (0, file.stat().st_mtime + 5))
    with pytest.raises(InputError, match=f"{name}.* was changed"):
        values[:, :]


@pytest.mark.parametrize("name", WRITERS)
def test_outage_is_no_damage_and_shows_no_secret(tmp_path, web, caplog, name):
    WRITERS[name](tmp_path / name)
    url = f"{web.url}/{name}".replace("//", "//me:hush@") + ("?sig=hush" * (name != "a.zarr"))
    survey = open_survey(url)
    assert "hush" not in repr(survey)
    for status in (503, 403):
        web.failure = lambda request, status=status: status if request.command == "GET" else None
        with pytest.raises(ConnectionError, match=f"{name}.*HTTP {status}") as outage:
            survey.values[:, :]
        assert "hush" not in "".join(traceback.format_exception(outage.value))
        assert b"hush" not in pickle.dumps(outage.value)
    web.failure = lambda request: 503
    with pytest.raises(ConnectionError, match="HTTP 503"):
        open_survey(url)
    web.failure, web.ranges = lambda request: None, False
    assert_array_equal(survey.values[5:, 1:], MATRIX[5:, 1:])
    assert "hush" not in caplog.text


def test_a_passing_failure_is_retried(tmp_path, web):
    WRITERS["a.npy"](tmp_path / "a.npy")
    survey, statuses = open_survey(f"{web.url}/a.npy"), [503, 503]
    web.failure = lambda request: request.command == "GET" and statuses and statuses.pop()
    assert_array_equal(survey.values[:, :], MATRIX)
    assert not statuses


@pytest.mark.parametrize(
    ("text", "public"),
    [
        ("see https://me:hush@host/a.nc?sig=hush now", "see https://host/a.nc now"),
        ("https://me:hu/s?h@host/a.nc", "https://host/a.nc"),
        ("https://hush@host:80/a.nc?user=me@hush", "https://host:80/a.nc"),
        ("s3://bucket/run@2/a.nc", "s3://bucket/run@2/a.nc"),
        ("https://me:12/hush@host/a.nc", "https://host/a.nc"),
        ("http://host:9000/a.nc?user=me@hush", "http://host:9000/a.nc"),
        ("https://host/a.nc#token=hush", "https://host/a.nc"),
        ("https://host/a.nc;jsessionid=hush", "https://host/a.nc"),
    ],
)
def test_urls_lose_their_secrets_and_nothing_else(text, public):
    assert without_credentials(text) == public


@pytest.mark.parametrize("storage", [{}, {"shards": (10, 7)}, {"fill_value": np.nan}])
def test_store_that_a_worker_cannot_see(tmp_path, monkeypatch, storage):
    monkeypatch.chdir(tmp_path)
    values = open_survey(write_zarr("a.zarr", **storage)).values
    monkeypatch.chdir(tmp_path.parent)
    assert_array_equal(pickle.loads(pickle.dumps(values))[:, :], MATRIX)
    shutil.rmtree(tmp_path / "a.zarr")
    with pytest.raises(OSError, match="cannot see it"):
        values[:, :]


@pytest.mark.parametrize("storage", [{}, {"shards": (10, 7)}])
def test_lost_chunk_is_named(tmp_path, web, storage):
    write_zarr(tmp_path / "a.zarr", **storage)
    (tmp_path / "a.zarr" / "c" / "2" / "0").unlink()
    for location in (tmp_path / "a.zarr", f"{web.url}/a.zarr"):
        with pytest.raises(InputError, match=r"chunk c/2/0 of .* is absent"):
            open_survey(location).values[:, :]


def test_chunks_that_zarr_left_out_for_being_zero(tmp_path):
    counts, ivar = np.random.default_rng(0).poisson(1, MATRIX.shape), np.ones(MATRIX.shape)
    counts[10:20] = ivar[10:20] = 0
    for name, array in {"counts": counts, "ivar": ivar}.items():
        zarr.create_array(tmp_path, name=name, data=array, chunks=(10, 7))
    survey = open_survey(tmp_path, ivar="ivar")
    assert_array_equal(survey.ivar[:, :], ivar)
    with pytest.warns(UserWarning, match="absent chunks of .*counts are read as 0"):
        assert_array_equal(survey.values[:, :], counts)


@pytest.mark.filterwarnings("ignore:absent chunks")
def test_blank_region_between_the_sampled_chunks(tmp_path):
    image = np.random.default_rng(0).normal(size=(400, 7))
    image[71:98] = 0
    zarr.create_array(tmp_path, data=image, chunks=(5, 7))
    assert_array_equal(open_survey(tmp_path).values[:, :], image)


@pytest.mark.filterwarnings("ignore:absent chunks")
def test_absent_chunk_that_has_no_weight_is_no_loss(tmp_path):
    flux, ivar = MATRIX.copy(), np.ones(MATRIX.shape)
    flux[10:20] = ivar[10:20] = 0
    for name, array in {"flux": flux, "ivar": ivar, "mask": np.zeros(flux.shape, "u1")}.items():
        zarr.create_array(tmp_path, name=name, data=array, chunks=(10, 7))
    assert_array_equal(open_survey(tmp_path, var="flux", ivar="ivar").values[:, :], flux)
    (tmp_path / "flux" / "c" / "2" / "0").unlink()
    with pytest.raises(InputError, match="chunk c/2/0"):
        open_survey(tmp_path, var="flux", ivar="ivar").values[:, :]


@pytest.mark.parametrize("mark", [{"_FillValue": 0}, {"missing_value": 0}, {"valid_min": 1}])
def test_absent_chunk_is_a_gap_where_zero_marks_one(tmp_path, mark):
    counts = np.arange(1, 281, dtype="u2").reshape(40, 7)
    counts[10:20] = 0
    zarr.create_array(tmp_path, data=counts, chunks=(10, 7), attributes=mark)
    assert_array_equal(open_survey(tmp_path).values[:, :], np.where(counts, counts, np.nan))
