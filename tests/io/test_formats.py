import pickle
import subprocess
import sys

import dask.array as da
import h5py
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from astropy.io import fits
from numpy.testing import assert_allclose, assert_array_equal

from dhmd_dask.errors import InputError
from dhmd_dask.io import open_survey

CUBE = np.random.default_rng(0).normal(size=(12, 5, 4)).astype("f4")
MATRIX = CUBE.reshape(12, 20)
FLAGS = np.random.default_rng(1).choice(np.array([0, 0, 1, 4, 5, -(2**15)], "i2"), MATRIX.shape)


def assert_holds(values, expected):
    values = pickle.loads(pickle.dumps(values))
    assert values.shape == expected.shape
    for region in [np.s_[:, :], np.s_[3:11, 1:3], np.s_[11:, 4:]]:
        assert_array_equal(values[region], expected[region])
        assert values[region].dtype == values.dtype


@pytest.mark.parametrize("array", [CUBE, np.asfortranarray(CUBE), MATRIX.astype(">i2")])
def test_npy(tmp_path, array):
    np.save(tmp_path / "a.npy", array)
    assert_holds(open_survey(tmp_path / "a.npy").values, array)


def test_npy_of_objects_is_never_unpickled(tmp_path):
    np.save(tmp_path / "a.npy", MATRIX.astype(object))
    with pytest.raises(InputError, match="dtype object"):
        open_survey(tmp_path / "a.npy")


def test_hdf5_with_groups_scales_and_packing(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        flux = file.create_dataset("night/flux", data=FLAGS, chunks=(4, 20))
        flux.attrs.update(scale_factor=[0.5], _FillValue=np.int16(4), units=np.bytes_("Jy"))
        file["night/weight"] = abs(MATRIX)
        file["wavelength"] = np.arange(20.0)
        file["wavelength"].make_scale()
        flux.dims[0].label = "star"
        flux.dims[1].attach_scale(file["wavelength"])
    survey = open_survey(tmp_path / "a.h5", ivar="night/weight")
    assert_holds(survey.values, np.where(FLAGS == 4, np.nan, FLAGS / 2))
    assert_holds(survey.ivar, abs(MATRIX))
    assert survey.layout.chunks == {"star": 4, "wavelength": 20}
    assert survey.layout.attrs == {"units": "Jy"}
    assert_array_equal(survey.layout.coords["wavelength"], np.arange(20))


@pytest.mark.parametrize("name", ["a.fits", "a.fits.gz"])
def test_fits_cube_with_variance_and_flags(tmp_path, name):
    header = fits.Header({"BUNIT": "Jy", "CTYPE3": "WAVE", "CUNIT3": "nm"})
    header.update(CRPIX3=2, CRVAL3=500, CDELT3=2)
    flags = FLAGS.view("u2").reshape(CUBE.shape)
    extensions = [
        fits.PrimaryHDU(),
        fits.ImageHDU(CUBE, header, "SCI"),
        fits.ImageHDU(np.where(flags, -1, CUBE**2), name="VAR"),
        fits.CompImageHDU(flags, name="DQ"),
    ]
    fits.HDUList(extensions).writeto(tmp_path / name)
    survey = open_survey(tmp_path / name, variance="VAR", mask="DQ", dim=["y", "x"])
    assert_holds(survey.values, CUBE)
    assert_allclose(survey.sigma[:, :, :], np.where(flags, np.nan, abs(CUBE)), rtol=1e-6)
    assert_allclose(survey.layout.coords["z"], 498 + 2 * np.arange(12))
    assert survey.layout.attrs == {"units": "Jy"}


def test_fits_image_of_scaled_integers_with_blanks(tmp_path):
    image = fits.PrimaryHDU(FLAGS)
    image.header.update(BSCALE=0.5, BZERO=10, BLANK=4)
    image.writeto(tmp_path / "a.fits")
    expected = np.where(FLAGS == 4, np.nan, FLAGS / 2 + 10)
    assert_holds(open_survey(tmp_path / "a.fits").values, expected)


def test_parquet_is_read_by_row_groups(tmp_path):
    times = pd.date_range("2024", periods=12, name="when")
    table = pd.DataFrame(MATRIX, times, [f"s{i}" for i in range(20)]).assign(year=2024, site="a")
    table["s1"] = pd.array([None, *[3] * 11], "Int64")
    table.to_parquet(tmp_path / "a.parquet", row_group_size=5)
    survey = open_survey(tmp_path / "a.parquet")
    assert_holds(survey.values, table.iloc[:, :20].astype(float).to_numpy())
    assert survey.values.chunks == (5, 1)
    assert set(survey.layout.coords) == {"when", "year", "site", "feature"}
    assert_array_equal(survey.layout.coords["when"], times)


WRITERS = {
    "npy": np.save,
    "fits": fits.writeto,
    "h5": lambda path, a: xr.DataArray(a).to_netcdf(path, engine="h5netcdf"),
    "nc": lambda path, a: xr.DataArray(a).to_netcdf(path),
    "parquet": lambda path, a: pd.DataFrame(a).rename(columns=str).to_parquet(path),
}


@pytest.mark.parametrize("suffix", WRITERS)
def test_file_cut_short_is_refused(tmp_path, suffix):
    path = tmp_path / f"a.{suffix}"
    WRITERS[suffix](path, np.tile(MATRIX, (50, 1)))
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    with pytest.raises(InputError, match=path.name):
        open_survey(path).values[:, :]


@pytest.mark.parametrize("suffix", WRITERS)
def test_glob_joins_files_in_natural_order(tmp_path, suffix):
    for number, part in zip([2, 9, 10], np.split(MATRIX, [4, 9]), strict=True):
        WRITERS[suffix](tmp_path / f"part{number}.{suffix}", part)
    assert_holds(open_survey(f"{tmp_path}/part*.{suffix}").values, MATRIX)


@pytest.fixture
def months():
    coords = {"time": pd.date_range("2024-01", periods=20, freq="MS"), "x": np.arange(12)}
    return xr.Dataset({"v": (("x", "time"), MATRIX), "error": ("x", abs(MATRIX[:, 0]))}, coords)


def test_glob_joins_along_the_coordinate_that_differs(tmp_path, months):
    months.isel(time=slice(7, None)).to_netcdf(tmp_path / "a.nc")
    months.isel(time=slice(7)).to_netcdf(tmp_path / "b.nc")
    survey = open_survey(f"{tmp_path}/*.nc", sigma="error")
    assert_holds(survey.values, MATRIX)
    assert_array_equal(survey.layout.coords["time"], months["time"])
    assert_array_equal(survey.sigma[:, :], abs(MATRIX[:, :1]))


@pytest.mark.parametrize(
    ("second", "message"),
    [
        (lambda d: d.isel(time=slice(5, None)), "overlap along 'time'"),
        (lambda d: d.isel(time=slice(7)), "same coordinates"),
        (lambda d: d.isel(time=slice(7, None), x=slice(3)), "b.nc differs .* shape"),
        (
            lambda d: d.isel(time=slice(7, None)).assign(v=lambda d: d.v.assign_attrs(units="K")),
            "units",
        ),
        (lambda d: d.isel(time=slice(7, None)).assign(error=d.error * 2), "'error' differs"),
        (lambda d: d.rename(v="w"), "b.nc has no variable 'v'"),
    ],
)
def test_glob_of_files_that_do_not_fit_together(tmp_path, months, second, message):
    months.isel(time=slice(7)).transpose("time", "x").to_netcdf(tmp_path / "a.nc")
    second(months).transpose("time", "x").to_netcdf(tmp_path / "b.nc")
    with pytest.raises(InputError, match=message):
        open_survey(f"{tmp_path}/*.nc", sigma="error")


@pytest.mark.parametrize("form", ["memory", "dask", "file"])
@pytest.mark.parametrize(
    ("mask", "bits", "bad"),
    [
        ("flags", None, FLAGS != 0),
        ("flags", [2, 15], np.isin(FLAGS, [4, 5, -(2**15)])),
        ("dead", None, FLAGS[0] == 1),
    ],
)
def test_mask_makes_gaps(tmp_path, form, mask, bits, bad):
    data = xr.Dataset(
        {"flux": (("t", "w"), MATRIX), "flags": (("w", "t"), FLAGS.T), "dead": ("w", FLAGS[0] == 1)}
    )
    if form == "dask":
        data["flux"] = data["flux"].chunk(5)
    elif form == "file":
        data.to_zarr(data := tmp_path / "a.zarr", zarr_format=2)
    values = open_survey(data, var="flux", mask=mask, mask_bits=bits).values
    assert isinstance(values, da.Array) == (form == "dask")
    assert_array_equal(values[2:, 3:], np.where(bad, np.nan, MATRIX)[2:, 3:])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"mask_bits": [1]}, "give mask"),
        ({"mask": FLAGS, "mask_bits": [16]}, "from 0 to 15"),
        ({"mask": FLAGS, "mask_bits": 4}, "list of bit numbers"),
        ({"mask": FLAGS.T}, "mask of shape"),
        ({"sigma": 1, "variance": 1}, "both sigma and variance"),
    ],
)
def test_bad_masks_and_variances(options, message):
    with pytest.raises(InputError, match=message):
        open_survey(MATRIX, **options)


def test_missing_reader_says_how_to_install_it(tmp_path):
    script = """if True:
        import sys
        sys.modules.update(dict.fromkeys(["astropy", "h5py", "pyarrow", "s3fs"]))
        from dhmd_dask.cli import main
        for name in ["a.fits", "a.h5", "a.parquet", "s3://bucket/a.zarr"]:
            assert main(["denoise", name, "out.zarr", "--scheduler", "unused"]) == 2
    """
    for name in ["a.fits", "a.h5", "a.parquet"]:
        (tmp_path / name).touch()
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True)
    advice = [line.rpartition("run ")[2] for line in done.stderr.decode().splitlines()]
    assert advice == [f"pip install 'dhmd-dask[{x}]'" for x in ("fits", "hdf5", "parquet", "s3")]
