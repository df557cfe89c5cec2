import pickle
from pathlib import Path

import numcodecs
import numpy as np
import pytest
import xarray as xr
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from zarr.codecs import BloscCodec, BytesCodec, Crc32cCodec, GzipCodec, TransposeCodec, ZstdCodec

from dhmd_dask.errors import InputError
from dhmd_dask.io import open_survey

MATRIX = np.random.default_rng(0).normal(size=(60, 40)).astype("float32")
WHOLE = np.s_[:, :]
REAL_DATA = Path(__file__).parents[3] / "shared" / "data"
STORAGE = {
    "zstd": {},
    "plain": {"compressors": None},
    "blosc": {"compressors": BloscCodec()},
    "gzip": {"compressors": GzipCodec()},
    "checksum": {"compressors": [ZstdCodec(), Crc32cCodec()]},
    "sharded": {"shards": (14, 18)},
    "transposed": {"filters": [TransposeCodec(order=(1, 0))]},
    "big-endian": {"serializer": BytesCodec(endian="big")},
    "declared big-endian": {"dtype": ">f4"},
    "v2": {"zarr_format": 2},
    "v2 blosc": {"zarr_format": 2, "compressors": numcodecs.Blosc()},
    "v2 fortran": {"zarr_format": 2, "order": "F"},
    "v2 big-endian": {"zarr_format": 2, "dtype": ">f4"},
}


def store(path, **options):
    options = {"chunks": (7, 9), "dtype": "float32", **options}
    array = zarr.create_array(path, shape=MATRIX.shape, **options)
    array[:] = MATRIX
    return array


def save(dataset, path, kind):
    if kind == "netcdf":
        dataset.to_netcdf(path, engine="netcdf4")
    else:
        dataset.to_zarr(path, zarr_format=kind, consolidated=False)
    return path


@pytest.mark.parametrize("storage", STORAGE)
def test_any_region_of_a_bare_array(tmp_path, storage):
    store(tmp_path, **STORAGE[storage])
    values = pickle.loads(pickle.dumps(open_survey(tmp_path).values))
    assert (values.shape, values.chunks) == ((60, 40), (7, 9))
    for region in [WHOLE, np.s_[7:21, 9:18], np.s_[3:59, 8:39], np.s_[5:5, :], np.s_[::7, -3:]]:
        assert_array_equal(values[region], MATRIX[region])


@pytest.mark.parametrize("storage", ["zstd", "plain", "blosc", "gzip", "checksum", "sharded"])
@pytest.mark.parametrize("kept", [0, 0.8])
def test_truncated_chunk_is_named(tmp_path, storage, kept):
    store(tmp_path, **STORAGE[storage])
    chunk = tmp_path / "c" / "2" / "1"
    chunk.write_bytes(chunk.read_bytes()[: int(kept * chunk.stat().st_size)])
    values = open_survey(tmp_path).values
    assert_array_equal(values[:14, :], MATRIX[:14])
    with pytest.raises(InputError, match="chunk c/2/1 of"):
        values[WHOLE]


def test_sound_chunk_of_the_wrong_size_is_named(tmp_path):
    store(tmp_path)
    (tmp_path / "c" / "0" / "0").write_bytes(numcodecs.Zstd().encode(MATRIX[0]))
    with pytest.raises(InputError, match="chunk c/0/0 of"):
        open_survey(tmp_path).values[WHOLE]


def test_corrupt_netcdf_chunk_is_placed(tmp_path):
    path = tmp_path / "a.nc"
    noise = np.random.default_rng(0).normal(size=(400, 100))
    xr.Dataset({"flux": (("t", "w"), noise)}).to_netcdf(path, encoding={"flux": {"zlib": True}})
    with path.open("r+b") as file:
        file.seek(path.stat().st_size // 2)
        file.write(bytes(1000))
    with pytest.raises(InputError, match="'flux' at t 0:400, w 0:100"):
        open_survey(path).values[WHOLE]


@pytest.mark.parametrize(("fill", "expected"), [(0, 0), (-999, np.nan), (np.nan, np.nan)])
def test_v2_fill_value_is_missing_unless_zero(tmp_path, fill, expected):
    group = zarr.open_group(tmp_path, zarr_format=2)
    for name, shape, dims in [("flux", (4, 3), ["t", "w"]), ("t", (4,), ["t"])]:
        group.create_array(name, shape=shape, dtype="f4", fill_value=fill if name == "flux" else 0)
        group[name].attrs["_ARRAY_DIMENSIONS"] = dims
    group["t"][:] = np.arange(4)
    survey = open_survey(tmp_path)
    assert_array_equal(survey.values[WHOLE], np.full((4, 3), expected))
    assert_array_equal(survey.layout.coords["t"], np.arange(4))


@pytest.mark.parametrize("kind", ["netcdf", 2, 3])
@pytest.mark.parametrize(
    "encoding",
    [
        {"dtype": "int16", "scale_factor": -0.001, "add_offset": 2.0, "_FillValue": -32768},
        {"_FillValue": 1e20},
    ],
)
def test_packed_values_are_decoded(tmp_path, kind, encoding):
    gappy = np.where(MATRIX > 1, np.nan, MATRIX)
    dataset = xr.Dataset({"flux": (("t", "w"), gappy, {"units": "K"}, encoding)})
    survey = open_survey(save(dataset, tmp_path / "a", kind))
    block = survey.values[WHOLE]
    assert_allclose(block, gappy, atol=6e-4)
    assert block.dtype == survey.values.dtype
    assert survey.layout.attrs == {"units": "K"}


@pytest.mark.parametrize("kind", ["netcdf", 2, 3])
def test_stored_noise_is_lined_up(tmp_path, kind):
    dataset = xr.Dataset(
        {"flux": (("t", "w"), MATRIX), "ivar": (("w", "t"), MATRIX.T), "sky": ("w", MATRIX[0])}
    )
    path = save(dataset, tmp_path / "a", kind)
    assert_array_equal(open_survey(path, ivar="ivar").ivar[3:9, 1:5], MATRIX[3:9, 1:5])
    sigma = open_survey(path, var="flux", sigma="sky").sigma
    assert sigma.shape == (1, 40)
    assert_array_equal(sigma[:, 1:5], MATRIX[:1, 1:5])


def test_group_without_dimension_names_and_noise_from_another_store(tmp_path):
    store(tmp_path / "a", name="flux")
    store(tmp_path / "a", name="ivar")
    assert open_survey(tmp_path / "a", ivar="ivar").layout.name == "flux"
    survey = open_survey(zarr.open(tmp_path / "a")["flux"], ivar=tmp_path / "a" / "ivar")
    assert_array_equal(survey.ivar[WHOLE], MATRIX)


@pytest.mark.parametrize(("kind", "chunks"), [("netcdf", (1, 1)), (2, (50, 200))])
def test_array_still_in_its_file_is_cheap_to_send(tmp_path, kind, chunks):
    big = np.tile(MATRIX, (5, 5))
    encoding = {} if kind == "netcdf" else {"chunks": chunks}
    path = save(xr.Dataset({"flux": (("t", "w"), big, {}, encoding)}), tmp_path / "a", kind)
    options = (
        {"engine": "netcdf4"} if kind == "netcdf" else {"engine": "zarr", "consolidated": False}
    )
    with xr.open_dataset(path, **options) as dataset:
        values = open_survey(dataset["flux"][3:]).values
        assert values.chunks == chunks
        assert_array_equal(values[WHOLE], big[3:])
        assert len(pickle.dumps(values)) < big.nbytes / 20
        assert isinstance(open_survey(dataset["flux"].load()).values, np.ndarray)


def test_times_that_cannot_be_decoded_stay_numbers(tmp_path):
    months = ("t", np.arange(60), {"units": "months since 1960-01-01"})
    path = save(xr.Dataset({"flux": (("t", "w"), MATRIX)}, {"t": months}), tmp_path / "a", "netcdf")
    assert_array_equal(open_survey(path).layout.coords["t"], np.arange(60))


def test_paths_that_hold_no_data(tmp_path):
    (tmp_path / "notes.nc").write_text("not NetCDF")
    for path, message in [("absent", "does not exist"), ("notes.nc", "as NetCDF"), ("", "zarr")]:
        with pytest.raises(InputError, match=message):
            open_survey(tmp_path / path)


def test_credentials_stay_out_of_messages():
    with pytest.raises(InputError, match=r"memory://bucket/a\.zarr as") as refusal:
        open_survey("memory://user:hunter2@bucket/a.zarr?token=hunter2")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.skipif(not REAL_DATA.exists(), reason="the real data sets are not on this machine")
def test_published_cf_file_opens_with_no_options():
    survey = open_survey(REAL_DATA / "ostia_monthly.nc")
    with xr.open_dataset(REAL_DATA / "ostia_monthly.nc") as dataset:
        assert_array_equal(survey.values[:, :, :], dataset["surface_temperature"])
