"""A gap is a gap, however its format or its library marks it."""

import dask.array as da
import h5py
import netCDF4
import numpy as np
import pytest
import xarray as xr
import zarr
from astropy.io import fits
from astropy.nddata import CCDData, NDData
from astropy.utils.masked import Masked
from numpy.testing import assert_allclose, assert_array_equal

from dhmd_dask.errors import InputError
from dhmd_dask.io import open_survey

RNG = np.random.default_rng(0)
COUNTS = RNG.integers(2, 100, (30, 8))
GAPS = RNG.random(COUNTS.shape) < 0.2
EXPECTED = np.where(GAPS, np.nan, COUNTS)

# The stored type, what is stored in the gaps, and the attributes.
MARKS = {
    "range": ("i2", 101, {"valid_range": np.int16([2, 99])}),
    "minimum": ("f4", -5, {"valid_min": 0.0}),
    "maximum": ("u1", 250, {"valid_max": np.uint8(200)}),
    "double on single": ("f4", -999.9, {"missing_value": -999.9}),
    "single on double": ("f8", -999.9, {"missing_value": np.float32(-999.9)}),
    "float on integer": ("i4", -99, {"missing_value": -99.0}),
    "text": ("f4", -99, {"missing_value": "-99"}),
    "several": ("i2", -2, {"missing_value": np.int16([-1, -2])}),
    "packed": ("i2", 500, {"scale_factor": 0.5, "add_offset": 3.0, "valid_max": np.int16(99)}),
    "negative scale": ("i2", 500, {"scale_factor": -2.0, "valid_max": np.int16(99)}),
    "physical range": ("i2", 900, {"scale_factor": 0.5, "valid_range": np.float32([0, 60])}),
    "unsigned": ("i1", -6, {"_Unsigned": "true", "valid_range": np.int8([0, -56])}),
}


def read(data, **options):
    return np.asarray(open_survey(data, **options).values[:, :])


def write_netcdf(path, stored, attrs, **options):
    with netCDF4.Dataset(path, "w", **options) as file:
        file.createDimension("t", len(stored)), file.createDimension("x", stored.shape[1])
        file.createVariable("v", stored.dtype, ("t", "x"))[:] = stored
        file["v"].setncatts(attrs)
    return path


def netcdf_by_every_route(path, web):
    yield read(path)
    yield read(f"{web.url}/{path.name}")
    for options in ({}, {"chunks": 7}, {"decode_cf": False}):
        with xr.open_dataset(path, **options) as dataset:
            yield read(dataset)
    with netCDF4.Dataset(path) as file:
        yield read(file["v"])
        assert file["v"].mask


@pytest.mark.filterwarnings("ignore:variable 'v' has multiple fill values")
@pytest.mark.parametrize("case", MARKS)
def test_attributes_mark_gaps_in_every_container(tmp_path, web, case):
    dtype, mark, attrs = MARKS[case]
    stored = np.where(GAPS, mark, COUNTS).astype(dtype)
    expected = EXPECTED * attrs.get("scale_factor", 1) + attrs.get("add_offset", 0)
    found = list(netcdf_by_every_route(write_netcdf(tmp_path / "a.nc", stored, attrs), web))
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("v", data=stored).attrs.update(attrs)
        found.append(read(file["v"]))
    plain = {key: np.asarray(value).tolist() for key, value in attrs.items()}
    if case == "single on double":
        plain["missing_value"] = -999.9
    zarr.create_array(tmp_path / "a.zarr", data=stored, attributes=plain)
    for values in (*found, read(tmp_path / "a.h5"), read(tmp_path / "a.zarr")):
        assert_array_equal(values, expected)


@pytest.mark.parametrize("kind", ["NETCDF4", "NETCDF3_CLASSIC"])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i2", "i4"])
def test_default_fill_of_netcdf(tmp_path, web, kind, dtype):
    masked = np.ma.array(COUNTS, dtype, mask=GAPS)
    path = write_netcdf(tmp_path / "a.nc", masked, {"scale_factor": np.float32(0.1)}, format=kind)
    for values in netcdf_by_every_route(path, web):
        assert_allclose(values, EXPECTED / 10, rtol=1e-6)


def test_bytes_have_no_default_fill_and_wide_flags_keep_every_bit(tmp_path):
    flags = np.where(GAPS, 2**60 + 1, 2**60)
    saturated = np.full(GAPS.shape, 255, "u1")
    xr.Dataset({"v": (("t", "x"), saturated), "q": (("t", "x"), flags)}).to_netcdf(
        tmp_path / "a.nc"
    )
    assert_array_equal(
        read(tmp_path / "a.nc", mask="q", mask_bits=[0]), np.where(GAPS, np.nan, 255)
    )


def test_scale_given_as_text():
    assert_array_equal(read(xr.DataArray(COUNTS, attrs={"scale_factor": "0.5"})), COUNTS / 2)
    with pytest.raises(InputError, match="scale_factor is 'n/a'"):
        read(xr.DataArray(COUNTS, attrs={"scale_factor": "n/a"}))


def test_valid_range_does_not_outlive_arithmetic(tmp_path):
    write_netcdf(tmp_path / "a.nc", COUNTS + 273.0, {"valid_min": 200.0})
    with xr.set_options(keep_attrs=True):
        assert_array_equal(read(xr.load_dataarray(tmp_path / "a.nc") - 273), COUNTS)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda: Masked(COUNTS, GAPS),
        lambda: NDData(COUNTS, mask=GAPS),
        lambda: CCDData(COUNTS, mask=GAPS, unit="adu"),
        lambda: list(np.ma.array(COUNTS, mask=GAPS)),
        lambda: da.from_array(np.ma.array(COUNTS, mask=GAPS), 7),
    ],
)
def test_masks_of_other_libraries(wrap):
    assert_array_equal(read(wrap()), EXPECTED)


@pytest.mark.parametrize(("fill", "is_gap"), [(-9999, True), (0, False), (1, False)])
def test_fill_value_of_a_container(tmp_path, fill, is_gap):
    stored = np.where(GAPS, fill, COUNTS)
    with h5py.File(tmp_path / "a.h5", "w") as file:
        found = [read(file.create_dataset("v", data=stored, fillvalue=fill))]
    for version in (2, 3):
        found.append(read(zarr.create_array({}, data=stored, fill_value=fill, zarr_format=version)))
    for values in (*found, read(tmp_path / "a.h5")):
        assert_array_equal(values, EXPECTED if is_gap else stored)


@pytest.mark.parametrize(("blank", "zero"), [(0, 0), (-32768, 32768)])
def test_blank_in_fits(tmp_path, blank, zero):
    image = fits.PrimaryHDU(np.where(GAPS, blank, COUNTS - zero).astype("i2"))
    image.header.update(BLANK=blank, BZERO=zero, BSCALE=1)
    image.writeto(tmp_path / "a.fits")
    assert_array_equal(read(tmp_path / "a.fits"), EXPECTED)


@pytest.mark.parametrize(("fill", "read"), [(0.5, 0.5), (-1.0, np.nan), (9999.0, np.nan)])
def test_fill_value_of_errors_is_a_gap_only_if_it_is_no_likely_error(tmp_path, fill, read):
    zarr.full(COUNTS.shape, fill, store=tmp_path / "sigma.zarr")
    with h5py.File(tmp_path / "sigma.h5", "w") as file:
        file.create_dataset("sigma", COUNTS.shape, "f8", fillvalue=fill)
    for name in ("sigma.zarr", "sigma.h5"):
        assert_array_equal(open_survey(COUNTS, sigma=tmp_path / name).sigma[:, :], read)
