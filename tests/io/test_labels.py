"""Values stay with their labels, and the labels reach the output."""

import datetime
from decimal import Decimal
from pathlib import Path

import dask.array as da
import h5py
import netCDF4
import numpy as np
import pandas as pd
import pytest
import xarray as xr
import zarr
from astropy.io import fits
from astropy.wcs import WCS
from numpy.testing import assert_allclose, assert_array_equal

from dhmd_dask.api.problem import Problem
from dhmd_dask.errors import InputError
from dhmd_dask.io import check_labels, open_survey, write_dataset

FILES = Path(__file__).parents[3] / "shared" / "data" / "files"
CUBE = np.random.default_rng(0).normal(size=(12, 3, 4))
MATRIX = CUBE.reshape(12, 12)
DAYS = pd.date_range("2024-01-01", periods=12, name="time")
FIELD = xr.DataArray(CUBE, {"time": DAYS, "y": [30.1, 20.1, 10.1], "x": np.arange(4)}, name="v")
TABLE = pd.DataFrame(MATRIX[:, :4], DAYS, list("abcd"))
both_formats = pytest.mark.parametrize("name", ["out.zarr", "out.nc"])


def labelled(data, **options):
    survey = open_survey(data, **options)
    return survey.layout.field(np.asarray(survey.values[(slice(None),) * survey.values.ndim]))


def written(data, path, **options):
    check_labels(open_survey(data, **options).layout, path)
    write_dataset(labelled(data, **options).to_dataset(name="v"), path)
    return xr.load_dataset(path)


@pytest.mark.parametrize("grid", [["y", "x"], []])
def test_daily_files_are_stacked_by_their_scalar_time(tmp_path, grid):
    field = FIELD.drop_vars({"y", "x"} - set(grid))
    for day in range(12):
        dataset = xr.Dataset({"v": field[day], "error": ((), day + 1.0), "area": ("x", np.ones(4))})
        dataset.to_netcdf(tmp_path / f"{11 - day}.nc")
    xr.testing.assert_equal(labelled(f"{tmp_path}/*.nc"), field)
    assert open_survey(f"{tmp_path}/*.nc", area="area").area.shape == (1, 1, 4)
    assert_array_equal(
        open_survey(f"{tmp_path}/*.nc", sigma="error").sigma[:, :, :].ravel(), range(1, 13)
    )


@pytest.mark.parametrize(
    "change",
    [
        lambda part: part.isel(y=slice(None, None, -1)),
        lambda part: part.assign_coords(y=part["y"].astype("f4")),
        lambda part: part.assign_coords(y=part["y"] + 1e-14),
    ],
)
def test_files_on_one_grid_in_another_order_or_precision(tmp_path, change):
    FIELD[:5].to_netcdf(tmp_path / "a.nc")
    change(FIELD[5:]).to_netcdf(tmp_path / "b.nc")
    xr.testing.assert_equal(labelled(f"{tmp_path}/*.nc"), FIELD)


def test_joined_files_are_matched_by_labels_that_are_no_index(tmp_path):
    stations = xr.DataArray(
        MATRIX[:, :4], {"time": DAYS, "id": ("site", list("abcd"))}, ("time", "site")
    )
    stations[:5].assign_coords(run=1).to_netcdf(tmp_path / "a.nc")
    stations[5:, [2, 0, 3, 1]].assign_coords(run=2).to_netcdf(tmp_path / "b.nc")
    expected = stations.assign_coords(run=("time", [1] * 5 + [2] * 7))
    xr.testing.assert_equal(labelled(f"{tmp_path}/*.nc"), expected)
    stations[5:].assign_coords(run=2, id=("site", list("abcz"))).to_netcdf(tmp_path / "b.nc")
    with pytest.raises(InputError, match=r"b\.nc differs .* coordinate 'id'"):
        open_survey(f"{tmp_path}/*.nc")


def test_tables_join_in_the_order_of_their_dates(tmp_path):
    TABLE[:5].to_csv(tmp_path / "january.csv")
    TABLE[5:][list("dcba")].to_csv(tmp_path / "february.csv")
    assert_array_equal(labelled(f"{tmp_path}/*.csv").sortby("feature"), TABLE)


def test_tables_join_by_columns_only_on_the_same_dates(tmp_path):
    TABLE[["a", "b"]].to_csv(tmp_path / "1.csv")
    TABLE[["c", "d"]].to_csv(tmp_path / "2.csv")
    assert_array_equal(labelled(f"{tmp_path}/*.csv"), TABLE)
    TABLE[["c", "d"]].shift(60, "D").to_csv(tmp_path / "2.csv")
    with pytest.raises(InputError, match=r"2\.csv differs .* coordinate"):
        open_survey(f"{tmp_path}/*.csv")


@pytest.mark.parametrize("folder", ["flux[OI]", "a?b#c", "run@2", "x::y"])
def test_odd_names_mean_themselves(tmp_path, folder):
    for name, sign in {folder: 1, "fluxO": -1, "a_b#c": -1}.items():
        (tmp_path / name).mkdir(exist_ok=True)
        np.save(tmp_path / name / "x@1.npy", sign * MATRIX[:5])
        np.save(tmp_path / name / "y@1.npy", sign * MATRIX[5:])
    (tmp_path / folder / "._x@1.npy").write_text("what macOS leaves")
    for name in ("out.nc", "out.zarr"):
        lazy = labelled(f"file://{tmp_path}/{folder}/*.npy").chunk(5)
        write_dataset(lazy.to_dataset(name="v"), tmp_path / folder / name)
        assert_array_equal(labelled(tmp_path / folder / name), MATRIX)


@both_formats
def test_global_settings_of_libraries_change_nothing(tmp_path, name):
    FIELD[:5].to_netcdf(tmp_path / "a.nc"), FIELD[5:].to_netcdf(tmp_path / "b.nc")
    with (
        zarr.config.set({"array.order": "F", "array.write_empty_chunks": True}),
        xr.set_options(keep_attrs=False, use_new_combine_kwarg_defaults=True),
    ):
        write_dataset(labelled(f"{tmp_path}/*.nc").chunk(5).to_dataset(name="v"), tmp_path / name)
        xr.testing.assert_equal(labelled(tmp_path / name), FIELD)
    xr.testing.assert_equal(xr.load_dataset(tmp_path / name)["v"], FIELD)


def test_noise_with_labels_is_matched_by_them():
    by_column, by_row = pd.Series([1.0, 2, 3, 4], TABLE.columns), pd.Series(range(12), DAYS)
    assert_array_equal(open_survey(TABLE, sigma=by_column[::-1]).sigma, [[1, 2, 3, 4]])
    assert_array_equal(open_survey(TABLE, sigma=by_row[::-1]).sigma[:, 0], range(12))
    assert_array_equal(open_survey(TABLE, sigma=TABLE.iloc[::-1, ::-1]).sigma, TABLE)
    assert_array_equal(open_survey(TABLE.values, sigma=by_column[::-1]).sigma, [[4, 3, 2, 1]])
    assert open_survey(CUBE, sigma=xr.DataArray(np.ones(4))).sigma.shape == (1, 1, 4)
    square = pd.DataFrame(np.diag(by_column) + 0.5, TABLE.columns, TABLE.columns)
    for given, variances in [
        (by_column[::-1], by_column),
        (square.iloc[::-1, ::-1], by_column + 0.5),
    ]:
        assert_allclose(
            Problem.of(TABLE, {"column_cov": given}).covariances[1,].diagonal(), variances
        )
    with pytest.raises(InputError, match="labels of sigma"):
        open_survey(TABLE, sigma=by_column.rename({"a": "z"}))
    with pytest.raises(InputError, match="sigma is in 'mK'"):
        open_survey(FIELD.assign_attrs(units="K"), sigma=FIELD.assign_attrs(units="mK"))


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table,
        lambda table: table.convert_dtypes(),
        lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
        lambda table: table.astype(object),
    ],
)
def test_dataframe_acts_as_its_csv(tmp_path, convert):
    table = TABLE.mask(TABLE > 1).reset_index().assign(year=2024, site=list("uvw") * 4)
    table.to_csv(tmp_path / "a.csv", index=False)
    xr.testing.assert_equal(
        labelled(convert(table)).drop_vars("sample"), labelled(tmp_path / "a.csv")
    )
    assert labelled(convert(table), labels=["a", "year"]).shape == (12, 3)
    with pytest.raises(InputError, match="'broken' in row 2, column 3"):
        open_survey(table.assign(b=[1, 2, "broken"] * 4))
    with pytest.raises(InputError, match="'count' of the DataFrame only rises"):
        open_survey(convert(table.assign(count=range(12))))


def test_dataframe_keeps_its_index_and_columns():
    pairs = pd.MultiIndex.from_product([["u", "v"], [1, 2]], names=["site", "probe"])
    for table in (
        TABLE.assign(time=DAYS),
        TABLE.set_axis(pairs, axis=1),
        TABLE.set_axis([0.5, 1, 2, 3], axis=1),
    ):
        back = labelled(table).to_pandas()
        assert (list(back.index), list(back.columns)) == (
            list(table.index),
            list(table.columns[:4]),
        )


@both_formats
@pytest.mark.parametrize(
    ("index", "first"),
    [
        (DAYS.tz_localize("Etc/GMT-2"), np.datetime64("2023-12-31T22")),
        (DAYS.to_period("D"), "2024-01-01"),
        (pd.CategoricalIndex(list("abc") * 4), "a"),
        (pd.interval_range(0, 12), "(0, 1]"),
        (pd.Index([None, *"a" * 11]), ""),
        (pd.Index(range(3, 15), dtype="Int64"), 3),
    ],
)
def test_every_kind_of_index_is_written(tmp_path, name, index, first):
    output = written(TABLE.set_axis(index.rename("key")), tmp_path / name)
    assert output["key"].values[0] == first
    assert_array_equal(output["v"], TABLE)


@both_formats
def test_every_kind_of_label_in_parquet_is_written(tmp_path, name):
    cases = {
        "kind": (pd.Categorical([None, "star"] * 6), ["", "star"]),
        "clock": ([datetime.time(1, 30), None] * 6, ["01:30:00", ""]),
        "day": ([datetime.date(2024, 5, 6)] * 12, np.array(["2024-05-06"] * 2, "M8[s]")),
        "zoned": (DAYS.tz_localize("Etc/GMT-2"), DAYS[:2] - pd.Timedelta(2, "h")),
        "id": ([Decimal(10**20 + 1)] * 12, [str(10**20 + 1)] * 2),
        "index": (pd.array([2**60 + 1, None] * 6, "Int64"), [str(2**60 + 1), ""]),
        "good": ([True, None] * 6, [1, np.nan]),
        "two words": ([b"caf\xc3\xa9"] * 12, ["café"] * 2),
    }
    table = TABLE.set_axis(pd.RangeIndex(100, 124, 2, name="shot"))
    table.assign(**{key: case[0] for key, case in cases.items()}).to_parquet(tmp_path / "a.parquet")
    output = written(tmp_path / "a.parquet", tmp_path / name)
    assert_array_equal(output["shot"], table.index)
    for key, (_, expected) in cases.items():
        assert_array_equal(output[key][:2], expected)


def test_parquet_files_cut_from_one_frame_keep_its_index(tmp_path):
    table = TABLE.reset_index(drop=True)
    table[:5].to_parquet(tmp_path / "1.parquet"), table[5:].to_parquet(tmp_path / "2.parquet")
    for data in (tmp_path, f"{tmp_path}/*.parquet"):
        assert_array_equal(labelled(data)["index"], range(12))


def test_files_on_shifted_grids_are_not_glued_together(tmp_path):
    for day in range(2):
        FIELD[day].assign_coords(y=FIELD["y"] + day).to_netcdf(tmp_path / f"{day}.nc")
    with pytest.raises(InputError, match="overlap along 'y'"):
        open_survey(f"{tmp_path}/*.nc")


def test_folder_of_parquet_parts(tmp_path):
    for site, part in {"a%20b": TABLE[:5], "c": TABLE[5:][list("dcba")]}.items():
        (tmp_path / f"site={site}").mkdir()
        part.to_parquet(tmp_path / f"site={site}" / "part.0.parquet")
    (tmp_path / "_SUCCESS").touch()
    found = labelled(tmp_path)
    assert_array_equal(found, TABLE)
    assert_array_equal(found["time"], DAYS)
    assert_array_equal(found["site"], ["a b"] * 5 + ["c"] * 7)
    TABLE.assign(e=1.0).to_parquet(tmp_path / "site=c" / "part.1.parquet")
    with pytest.raises(InputError, match="differ in column 'e'"):
        open_survey(tmp_path)


@pytest.mark.parametrize("name", ["a.nc", "a.h5", "a.zarr"])
def test_variable_in_a_group_has_the_coordinates_above_it(tmp_path, web, name):
    tree = xr.DataTree.from_dict({"/": FIELD.coords.to_dataset(), "/PRODUCT": FIELD.to_dataset()})
    tree.to_zarr(tmp_path / name, zarr_format=2) if "zarr" in name else tree.to_netcdf(
        tmp_path / name
    )
    for location, var in [(tmp_path / name, None), (f"{web.url}/{name}", "/PRODUCT/v")]:
        xr.testing.assert_equal(labelled(location, var=var), FIELD)


def test_one_unnamed_array_costs_a_zarr_group_no_labels(tmp_path):
    FIELD.to_zarr(tmp_path / "a.zarr", consolidated=False)
    zarr.create_array(tmp_path / "a.zarr", name="notes", data=np.arange(3))
    xr.testing.assert_equal(labelled(tmp_path / "a.zarr"), FIELD)


def test_hdf5_scales_are_decoded_even_if_one_axis_has_none(tmp_path):
    with h5py.File(tmp_path / "a.h5", "w") as file:
        file["v"], file["axes/time"], file["band"] = CUBE, np.arange(12), np.int16([0, 1, 2])
        file["names"] = ["é", "b", "c"]
        file["axes/time"].attrs["units"] = "days since 2024-01-01"
        file["band"].attrs.update(scale_factor=[0.5], add_offset=400.0, units="nm")
        file["names"].attrs["_FillValue"] = np.bytes_("N/A")
        for axis, name in [(0, "axes/time"), (1, "band"), (1, "names")]:
            file[name].make_scale()
            file["v"].dims[axis].attach_scale(file[name])
    found = labelled(tmp_path / "a.h5")
    assert_array_equal(found["time"], DAYS)
    assert (found["band"].values.tolist(), found["band"].units) == ([400, 400.5, 401], "nm")
    assert found["names"].values.tolist() == ["é", "b", "c"]


@both_formats
def test_grid_mapping_reaches_the_output(tmp_path, name):
    crs = (), 0, {"grid_mapping_name": "mercator"}
    dataset = xr.Dataset({"v": FIELD.assign_attrs(grid_mapping="crs"), "crs": crs})
    dataset.to_netcdf(path := tmp_path / "a.nc")
    for number, data in enumerate([path, dataset, xr.load_dataset(path, decode_coords="all")["v"]]):
        output = written(data, tmp_path / f"{number}{name}")
        assert output[output["v"].grid_mapping].grid_mapping_name == "mercator"


def test_decoded_coordinates_lose_the_limits_of_their_stored_numbers(tmp_path):
    hours = "time", 1e6 + np.arange(12), {"units": "hours since 1900-01-01", "valid_min": 1e6}
    packed = "x", np.int16([100, 200, 300, 400]), {"scale_factor": 0.1, "valid_min": np.int16(100)}
    FIELD.assign_coords(time=hours, x=packed).to_netcdf(tmp_path / "a.nc")
    written(tmp_path / "a.nc", tmp_path / "out.nc")
    with netCDF4.Dataset(tmp_path / "out.nc") as file:
        assert np.ma.count(file["time"][:]) == 12
        assert_allclose(file["x"][:].filled(), [10, 20, 30, 40])


@pytest.mark.parametrize(("label", "name"), [("% wet", "out.nc"), ("..", "out.zarr")])
def test_label_that_the_output_cannot_hold_is_refused_unread(label, name):
    lazy = FIELD.copy(data=da.empty(CUBE.shape)).assign_coords({label: ("time", range(12))})
    with pytest.raises(InputError, match=f"{name} cannot hold"):
        check_labels(open_survey(lazy).layout, name)


def test_sky_coordinates_keep_their_distortion(tmp_path):
    header = fits.Header({"CTYPE1": "RA---TAN-SIP", "CTYPE2": "DEC--TAN-SIP", "CRVAL1": 10})
    header.update(
        CRPIX1=1, CRPIX2=1, CD1_1=-1e-3, CD2_2=1e-3, A_ORDER=2, B_ORDER=2, A_0_2=0.01, B_2_0=0.02
    )
    for day in (1, 2):
        header["DATE-OBS"] = f"2024-01-0{day}T00:00:00"
        fits.writeto(tmp_path / f"{day}.fits", MATRIX, header)
    kept = fits.Header.fromstring(labelled(tmp_path / "1.fits")["wcs"].header)
    assert_allclose(*(WCS(h, fix=False).all_pix2world([[9, 9]], 0) for h in (kept, header)), 1e-12)
    assert_array_equal(labelled(f"{tmp_path}/*.fits")["time"], DAYS[:2])


@pytest.mark.parametrize(
    ("unit", "standard"),
    [("nm", "nm"), ("micron", "um"), ("ANGSTROMS", "Angstrom"), ("channels", "channels")],
)
@pytest.mark.parametrize("kind", ["WAVE", "LINEAR"])
def test_spectral_axis_in_any_unit(tmp_path, kind, unit, standard):
    cards = {"CTYPE1": kind, "CUNIT1": unit, "CRVAL1": 2, "CRPIX1": 1, "CDELT1": 0.5}
    fits.writeto(tmp_path / "a.fits", MATRIX, fits.Header(cards))
    found = labelled(tmp_path / "a.fits")
    assert_allclose(found["x"], 2 + np.arange(12) / 2)
    assert (found["x"].units, "CRVAL1" in found["wcs"].header) == (standard, True)


def test_pixel_file_is_read_from_its_table_and_not_its_aperture(tmp_path):
    rows = np.rec.fromarrays(
        [np.arange(12.0), CUBE, abs(CUBE)],
        [("TIME", "f8"), ("FLUX", "f8", (3, 4)), ("ERR", "f8", (3, 4))],
    )
    aperture = fits.ImageHDU(np.ones((3, 4), "i4"), name="APERTURE")
    fits.HDUList([fits.PrimaryHDU(), fits.BinTableHDU(rows), aperture]).writeto(tmp_path / "a.fits")
    with pytest.raises(InputError, match="'FLUX', 'ERR', 'APERTURE'; choose"):
        open_survey(tmp_path / "a.fits")
    assert_array_equal(labelled(tmp_path / "a.fits", var="FLUX", sigma="ERR"), CUBE)
    curve = fits.BinTableHDU(np.rec.fromarrays([np.arange(12.0)], names="FLUX"))
    fits.HDUList([fits.PrimaryHDU(), curve, aperture]).writeto(tmp_path / "b.fits")
    with pytest.raises(InputError, match="'APERTURE' may only describe"):
        open_survey(tmp_path / "b.fits")


def test_rows_of_one_spectrum_are_not_taken_for_spectra(tmp_path):
    for number in range(2):
        fits.writeto(tmp_path / f"{number}.fits", MATRIX[:5], fits.Header({"COEFF0": 3.5}))
    with pytest.raises(InputError, match="one spectrum's flux"):
        open_survey(f"{tmp_path}/*.fits")


@pytest.mark.skipif(not FILES.exists(), reason="the real data sets are not on this machine")
def test_published_fits_files():
    (pixels,) = FILES.glob("ktwo*.fits")
    for data in (pixels, f"{FILES}/lamost/*.fits", f"{FILES}/sdss/*.fits"):
        with pytest.raises(InputError):
            open_survey(data)
    found, table = labelled(pixels, var="FLUX"), fits.getdata(pixels)
    assert_array_equal(found, table["FLUX"])
    assert_array_equal(found["time"], table["TIME"])


@pytest.mark.parametrize(
    ("pattern", "days"), [("d[01]*.nc", 8), ("d?_*.nc", 12), ("d*[a].nc", 12), ("*_[a].nc", 12)]
)
def test_brackets_are_wildcards_unless_names_hold_them(tmp_path, pattern, days):
    for part in range(3):
        FIELD[4 * part : 4 * part + 4].to_netcdf(tmp_path / f"d{part}_[a].nc")
    (-FIELD).to_netcdf(tmp_path / "dta.nc")
    xr.testing.assert_equal(labelled(tmp_path / pattern), FIELD[:days])


def test_scalar_labels_do_not_hinder_a_join_along_time(tmp_path):
    for part in range(3):
        labels = {"issued": DAYS[part]} | ({} if part == 1 else {"height": 2.0})
        piece = FIELD[4 * part : 4 * part + 4].drop_vars("time").assign_coords(labels)
        piece.to_netcdf(tmp_path / f"{part}.nc")
    joined = labelled(tmp_path / "*.nc")
    assert_array_equal(joined, CUBE)
    assert_array_equal(joined["issued"], DAYS[:3].repeat(4))
    assert "height" not in joined.coords


def test_index_level_may_be_named_sample():
    index = pd.MultiIndex.from_product([["a", "b"], range(6)], names=["sample", "repeat"])
    assert_array_equal(labelled(TABLE.set_axis(index))["sample"], index.get_level_values(0))


@pytest.mark.parametrize(("data", "sigma"), [("degC", "K"), ("1e-17 erg/s", "10**-17 erg s-1")])
def test_sigma_in_units_of_the_same_size(data, sigma):
    errors = abs(FIELD).assign_attrs(units=sigma)
    assert_array_equal(open_survey(FIELD.assign_attrs(units=data), sigma=errors).sigma, errors)
