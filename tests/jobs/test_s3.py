import json
import os
import uuid

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from astropy.io import fits
from distributed import Client
from numpy.testing import assert_allclose

from dhmd_dask.io import open_survey, write_dataset

MATRIX = np.random.default_rng(0).normal(size=(30, 8))


@pytest.fixture
def bucket(s3, store):
    name = uuid.uuid4().hex
    s3.mkdir(name)
    s3.put(str(store), f"{name}/in.zarr", recursive=True)
    return f"s3://{name}"


def test_job_from_s3_to_s3_is_killed_and_resumed(
    s3, bucket, cluster, start, assert_clean, wait_until
):
    address, add_worker = cluster()
    add_worker(), add_worker()
    with Client(address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=60)
    line = f"dhmd_dask denoise {bucket}/in.zarr {bucket}/out.zarr --scheduler {address} --resume"
    # Once while the chunks are written, and once while they are copied into place.
    for sign in ("out.zarr.dhmd-unfinished/new/denoised/0.0", "out.zarr/.zattrs"):
        job = start(line)
        wait_until(lambda sign=sign: s3.isfile(f"{bucket}/{sign}"))
        job.kill()
        with pytest.raises(FileNotFoundError):
            xr.open_zarr(f"{bucket}/out.zarr", storage_options={"use_listings_cache": False})
    out, err = start(line).communicate()
    assert ("pass 2: done earlier" in out, err) == (True, "")
    assert_clean(f"{bucket}/out.zarr")
    assert [path.split("/")[1] for path in s3.ls(bucket)] == ["in.zarr", "out.zarr"]
    metadata = s3.cat(f"{bucket}/out.zarr/.zmetadata").decode()
    assert os.environ["AWS_SECRET_ACCESS_KEY"] not in metadata


def test_model_and_netcdf_output(s3, bucket, dhmd, store):
    assert dhmd(f"fit {store} {bucket}/model.zarr")[0] == 0
    for output in (f"{bucket}/out.nc", "local.nc"):
        assert dhmd(f"denoise {store} {output} --model {bucket}/model.zarr")[0] == 0
    s3.get(f"{bucket}/out.nc", "fetched.nc")
    xr.testing.assert_identical(xr.load_dataset("fetched.nc"), xr.load_dataset("local.nc"))
    assert "--overwrite" in dhmd(f"denoise {store} {bucket}/out.nc")[2]


def test_overwrite_leaves_nothing_of_the_old_output(s3, bucket):
    first = xr.Dataset({"old": (("t", "w"), MATRIX), "both": (("t", "w"), MATRIX)}).chunk(4)
    write_dataset(first, f"{bucket}/out.zarr")
    write_dataset(-first[["both"]].chunk(-1), f"{bucket}/out.zarr", overwrite=True)
    assert_allclose(open_survey(f"{bucket}/out.zarr").values[:, :], -MATRIX)
    chunks = [path.split("/", 2)[2] for path in s3.find(f"{bucket}/out.zarr") if "/." not in path]
    assert chunks == ["both/0.0"]


def test_every_format_is_read_from_a_url(s3, bucket, tmp_path):
    np.save(tmp_path / "c.npy", MATRIX)
    np.save(tmp_path / "fortran.npy", np.asfortranarray(MATRIX))
    fits.writeto(tmp_path / "a.fits", MATRIX)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["flux"] = MATRIX
    array = xr.DataArray(MATRIX, {"t": np.arange(30), "w": np.arange(8)}, name="flux")
    array.to_netcdf(tmp_path / "four.nc")
    array.to_netcdf(tmp_path / "three.nc", format="NETCDF3_CLASSIC")
    table = pd.DataFrame(MATRIX, columns=list("abcdefgh"))
    table.to_csv(tmp_path / "a.csv")
    table.to_parquet(tmp_path / "a.parquet")
    for path in tmp_path.iterdir():
        s3.put(str(path), f"{bucket}/{path.name}")
        assert_allclose(open_survey(f"{bucket}/{path.name}").values[3:20, 2:7], MATRIX[3:20, 2:7])
    assert_allclose(open_survey(f"{bucket}/*.npy").values[:, :], np.tile(MATRIX, (2, 1)))


def test_signed_url_works_and_its_signature_is_kept_nowhere(s3, bucket, dhmd):
    np.save("a.npy", MATRIX)
    s3.put("a.npy", f"{bucket}/a.npy")
    url = s3.sign(f"{bucket}/a.npy")
    status, out, err = dhmd(f"denoise {url} out.zarr --summary-json {bucket}/summary.json")
    assert status == 0
    summary = s3.cat(f"{bucket}/summary.json").decode()
    assert json.loads(summary)["input"] == url.partition("?")[0]
    key = os.environ["AWS_ACCESS_KEY_ID"]
    assert key in url
    assert key not in out + err + summary + str(xr.load_dataset("out.zarr").attrs)


def test_refusals(s3, bucket, dhmd, store):
    s3.pipe(f"{bucket}/theirs.zarr/thesis.tex", b"notes")
    before = s3.find(bucket)
    for line, message in [
        (f"{bucket}/absent.nc out.zarr", "does not exist"),
        (f"{bucket}/in.zarr {bucket}/in.zarr/out.zarr", "inside the input"),
        (f"{store} {bucket}/theirs.zarr --overwrite", "never overwritten"),
        (f"{store} s3://absent-bucket/out.zarr", "cannot reach s3://absent-bucket/out.zarr"),
    ]:
        status, _, err = dhmd(f"denoise {line}")
        assert (status, err.count("\n"), message in err) == (2, 1, True), err
    assert s3.find(bucket) == before
