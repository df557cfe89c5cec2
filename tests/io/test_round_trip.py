"""Labelled data with gaps, saved by each format's own library, through us and back."""

import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from astropy.io import fits
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from dhmd_dask.io import open_survey, write_dataset

SHAPES = st.tuples(st.integers(2, 9), st.integers(2, 6))
NAMES = st.text("abXYé星 ,;\"'-_0", max_size=6).map(lambda text: f"s{text}z")


@st.composite
def tables(draw):
    """Readings by time and station, on a grid of quarters so that packing loses nothing."""
    rng, shape = np.random.default_rng(draw(st.integers(0, 2**16))), draw(SHAPES)
    values = (rng.integers(-4000, 4000, shape) / 4).astype(draw(st.sampled_from(["f4", "f8"])))
    values[rng.random(shape) < draw(st.sampled_from([0, 0.3, 0.8]))] = np.nan
    times = np.datetime64("1999-12-25", "s") + np.cumsum(rng.integers(1, 10**6, shape[0])).astype(
        "m8[s]"
    )
    stations = draw(st.lists(NAMES, min_size=shape[1], max_size=shape[1], unique=True))
    return xr.DataArray(values, {"time": times, "feature": np.array(stations, object)}, name="v")


def save_cf(data, path, packed, **options):
    packing = {"dtype": "i2", "scale_factor": -0.25, "add_offset": 7.0, "_FillValue": -32000}
    save = data.to_zarr if path.suffix == ".zarr" else data.to_netcdf
    save(path, encoding={"v": packing if packed else {"_FillValue": 1e20}}, **options)


def save_hdf5(data, path, packed):
    with h5py.File(path, "w") as file:
        file.create_dataset(
            "v", data=data.fillna(-9999), fillvalue=-9999, compression=packed or None
        )
        file["time"] = data["time"].values.astype("M8[s]").astype(int)
        file["time"].attrs["units"] = "seconds since 1970-01-01"
        file["feature"] = data["feature"].values.tolist()
        for axis, name in enumerate(data.dims):
            file[name].make_scale()
            file["v"].dims[axis].attach_scale(file[name])


def save_csv(data, path, european):
    data.to_pandas().to_csv(path, **({"sep": ";", "decimal": ","} if european else {}))


def save_fits(data, path, packed):
    image = fits.PrimaryHDU(
        (4 * data).fillna(-32000).values.astype("i2") if packed else data.values
    )
    image.header.update({"BSCALE": 0.25, "BLANK": -32000} if packed else {})
    image.writeto(path)


SAVERS = {
    "two.zarr": lambda *args: save_cf(*args, zarr_format=2),
    "three.zarr": lambda *args: save_cf(*args, zarr_format=3, consolidated=False),
    "four.nc": save_cf,
    "three.nc": lambda *args: save_cf(*args, format="NETCDF3_64BIT"),
    "a.h5": save_hdf5,
    "a.csv": save_csv,
    "a.csv.gz": save_csv,
    "a.parquet": lambda data, path, small: data.to_pandas().to_parquet(
        path, row_group_size=9 - 7 * small
    ),
    "a.fits.gz": save_fits,
    "a.npy": lambda data, path, fortran: np.save(path, np.array(data, order="CF"[fortran])),
}


@pytest.mark.parametrize("name", SAVERS)
@settings(max_examples=8, deadline=None, derandomize=True, database=None)
@given(
    data=tables(),
    variant=st.booleans(),
    split=st.booleans(),
    suffix=st.sampled_from(["nc", "zarr"]),
)
def test_values_and_labels_come_back(tmp_path_factory, name, data, variant, split, suffix):
    folder = tmp_path_factory.mktemp("trip")
    for number, part in enumerate([data[:1], data[1:]] if split else [data]):
        SAVERS[name](part, folder / f"{number}{name}", variant)
    survey = open_survey(f"{folder}/*{name}", labels=["time"])
    field = survey.layout.field(survey.values[:, :]).chunk(3)
    write_dataset(field.to_dataset(name="v"), folder / f"out.{suffix}")

    back = xr.load_dataset(folder / f"out.{suffix}")["v"]
    assert_allclose(back, data, rtol=0, atol=0)
    assert_array_equal(open_survey(folder / f"out.{suffix}").values[:, :], data)
    if not name.endswith((".npy", ".fits.gz")):  # These have no place for names and dates.
        assert list(pd.to_datetime(back["time"])) == list(pd.to_datetime(data["time"]))
        assert list(back["feature"].values) == list(data["feature"].values)
