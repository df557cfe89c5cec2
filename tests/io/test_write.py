import shutil
import time
import warnings

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from distributed import Client, wait
from numpy.testing import assert_array_equal

from dhmd_dask.errors import InputError
from dhmd_dask.io import check_output, load_model, open_survey, save_model, write_dataset

MATRIX = np.random.default_rng(0).normal(size=(12, 6)).astype("float32")
both_formats = pytest.mark.parametrize("name", ["out.zarr", "out.nc"])


def result(values=MATRIX):
    return xr.Dataset({"denoised": (("t", "w"), values)})


def labelled():
    stations = pd.MultiIndex.from_product([["a", "é"], [1, 2, 3]], names=["site", "probe"])
    dataset = result(da.from_array(MATRIX, chunks=5)).assign_coords(
        xr.Coordinates.from_pandas_multiindex(stations, "w")
    )
    dataset["denoised"].attrs["units"] = "K"
    return dataset.assign_coords(
        t=xr.date_range("2000-02-25", periods=12, calendar="360_day", use_cftime=True),
        observer=("t", list("abcdefghijkl")),
        lag=("t", pd.to_timedelta(np.arange(12), "h")),
        taken=("t", da.from_array(pd.date_range("2020", periods=12).values, chunks=5)),
        depth=3,
    )


def read(path):
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        return xr.load_dataset(path)


@pytest.fixture(scope="module")
def cluster_client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "set_as_default": False}
    with Client(n_workers=2, threads_per_worker=1, **options) as client:
        yield client


@both_formats
def test_labels_survive(tmp_path, name):
    dataset = labelled().assign_attrs(center=True, rank=np.int64(3), limit=None)
    write_dataset(dataset, tmp_path / name)
    xr.testing.assert_equal(read(tmp_path / name), dataset.reset_index("w"))
    assert read(tmp_path / name).attrs["rank"] == 3
    layout = open_survey(tmp_path / name).layout
    xr.testing.assert_equal(layout.field(MATRIX), dataset["denoised"])
    assert layout.attrs == {"units": "K"}
    assert [path.name for path in tmp_path.iterdir()] == [name]


@both_formats
def test_irregular_chunks_flags_and_rank_zero(tmp_path, name):
    values = da.from_array(MATRIX, chunks=((1, 5, 2, 4), (2, 4)))
    dataset = result(values).assign(
        outlier=(("t", "w"), values > 1),
        count=(("t", "w"), (values > 9).astype("int32")),
        scores=(("t", "mode"), da.zeros((12, 0))),
        total=values.max(),
    )
    write_dataset(dataset, tmp_path / "new" / "folder" / name)
    written = read(tmp_path / "new" / "folder" / name)
    xr.testing.assert_equal(written, dataset)
    assert written["denoised"].encoding["preferred_chunks"] == {"t": 5, "w": 4}
    assert written["outlier"].dtype == bool


@both_formats
def test_storage_of_the_input_is_not_inherited(tmp_path, name):
    packing = {"dtype": "int16", "scale_factor": 0.5, "_FillValue": -1, "chunks": (5, 6)}
    result().to_zarr(tmp_path / "in.zarr", zarr_format=2, encoding={"denoised": packing})
    sliced = xr.open_zarr(tmp_path / "in.zarr").isel(t=slice(3, None))
    sliced["denoised"].data = sliced["denoised"].data + 0.01
    write_dataset(sliced, tmp_path / name)
    xr.testing.assert_equal(read(tmp_path / name), sliced)


@both_formats
def test_processes_compute_shared_work_once(tmp_path, name, cluster_client):
    log = tmp_path / "log"

    def logged(block):
        with log.open("a") as file:
            file.write(".")
        return block

    shared = da.from_array(MATRIX, chunks=(3, 6)).map_blocks(logged, meta=MATRIX[:0])
    dataset = result(shared).assign(residual=(("t", "w"), -shared), scores=("t", shared[:, 0]))
    passes = []

    def progress(label, futures):
        passes.append((label, len(wait(futures).done)))

    with cluster_client.as_current():
        write_dataset(dataset, tmp_path / name, progress=progress)
    assert log.read_text() == "...."
    assert passes == [("write", 12)]
    assert_array_equal(read(tmp_path / name)["residual"], -MATRIX)


@both_formats
def test_failure_keeps_the_old_output_and_leaves_nothing(tmp_path, name, cluster_client):
    def fail_while_others_run(block, block_id):
        if block_id == (0, 0):
            raise InputError("negative ivar")
        time.sleep(0.3)
        return block

    write_dataset(result(), tmp_path / name)
    failing = da.zeros((12, 6), chunks=6).map_blocks(fail_while_others_run, meta=MATRIX[:0])
    with cluster_client.as_current(), pytest.raises(InputError, match="negative ivar"):
        write_dataset(result(failing), tmp_path / name, overwrite=True)
    time.sleep(0.5)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert_array_equal(read(tmp_path / name)["denoised"], MATRIX)


def test_output_being_written_is_refused_as_input(tmp_path):
    def copy_what_a_crash_would_leave(block):
        (stage,) = (tmp_path / "work").iterdir()
        shutil.copytree(stage, tmp_path / stage.name)
        shutil.copytree(stage / "new", tmp_path / "moved.zarr")
        return block

    (tmp_path / "work").mkdir()
    values = da.from_array(MATRIX).map_blocks(copy_what_a_crash_would_leave, meta=MATRIX[:0])
    write_dataset(result(values), tmp_path / "work" / "out.zarr")
    (stage,) = tmp_path.glob("out.zarr.*")
    for path in (stage / "new", stage / "new" / "denoised", tmp_path / "moved.zarr"):
        with pytest.raises(InputError, match="never finished"):
            open_survey(path)


@both_formats
def test_overwrite_must_be_asked_for(tmp_path, name):
    write_dataset(result(), tmp_path / name)
    with pytest.raises(InputError, match="--overwrite"):
        write_dataset(result(-MATRIX), tmp_path / name)
    write_dataset(result(-MATRIX), tmp_path / name, overwrite=True)
    assert_array_equal(read(tmp_path / name)["denoised"], -MATRIX)


def test_overwrite_never_deletes_what_is_not_ours(tmp_path):
    result().to_zarr(tmp_path / "theirs.zarr", zarr_format=2)
    result().to_netcdf(tmp_path / "theirs.nc")
    (tmp_path / "text.nc").write_text("notes")
    write_dataset(result(), tmp_path / "added.zarr")
    for folder in ("folder.zarr", "added.zarr"):
        (tmp_path / folder).mkdir(exist_ok=True)
        (tmp_path / folder / "thesis.tex").write_text("notes")
    for path in list(tmp_path.iterdir()):
        with pytest.raises(InputError, match="never overwritten"):
            write_dataset(result(), path, overwrite=True)


def test_output_may_not_overlap_an_input(tmp_path):
    source = tmp_path / "in.zarr"
    write_dataset(result(), source)
    (tmp_path / "link.zarr").symlink_to(source)
    for output, given in [
        (source, source),
        (source / "inner.zarr", source),
        (source, source / "denoised"),
        (tmp_path / "link.zarr", str(source)),
    ]:
        with pytest.raises(InputError, match="inside the input"):
            check_output(output, overwrite=True, inputs=[MATRIX, None, given])


def test_other_outputs_that_are_refused(tmp_path):
    (tmp_path / "file").touch()
    for path, message in [
        (tmp_path / "out.csv", r"\.zarr or \.nc"),
        (tmp_path / "file" / "out.nc", "no writable folder"),
    ]:
        with pytest.raises(InputError, match=message):
            check_output(path)


def test_model_round_trip(tmp_path):
    model = labelled().assign_attrs(center=False, max_components=None, dims=["t"])
    model["strength"] = ("mode", np.zeros(0))
    save_model(model, tmp_path / "model")
    xr.testing.assert_identical(load_model(tmp_path / "model"), model)
    assert "pickle" not in (tmp_path / "model" / ".zmetadata").read_text()


def test_newer_models_and_other_stores_are_refused(tmp_path):
    save_model(result(), tmp_path / "model.zarr")
    zarr.open_group(tmp_path / "model.zarr").attrs["dhmd_model_format"] = 3
    with pytest.raises(InputError, match=r"format 2.*upgrade"):
        load_model(tmp_path / "model.zarr")
    write_dataset(result(), tmp_path / "out.zarr")
    with pytest.raises(InputError, match="not a saved model"):
        load_model(tmp_path / "out.zarr")
