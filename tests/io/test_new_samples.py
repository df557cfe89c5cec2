"""A model takes the same features in any form, and no others."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from dhmd_dask import Denoiser, InputError, denoise

RNG = np.random.default_rng(0)
MATRIX = 3 * RNG.normal(size=(80, 2)) @ RNG.normal(size=(2, 20)) + RNG.normal(size=(80, 20))
COORDS = {
    "time": pd.date_range("2001", periods=80),
    "lat": np.linspace(-1.1, 60, 4),
    "lon": range(5),
}
FIELD = xr.DataArray(MATRIX.reshape(80, 4, 5), COORDS, name="v", attrs={"units": "degC"})
NEW = FIELD[70:]


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.zarr"
    Denoiser().fit(FIELD[:70]).save(path)
    return path


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data.isel(lat=slice(None, None, -1), lon=[2, 0, 1, 4, 3]),
        lambda data: data.assign_coords(lat=data["lat"].astype("f4")),
        lambda data: data.transpose("lon", "lat", "time"),
        lambda data: data.isel(time=3),
        lambda data: data.assign_attrs(units="degree_Celsius"),
    ],
)
def test_same_grid_in_another_form(saved, dhmd, change):
    model = Denoiser.load(saved)
    expected = change(model.denoise(NEW, sigma=1 + 0 * NEW + np.arange(5))["denoised"])
    sigma = change(1 + 0 * NEW + np.arange(5))
    xr.testing.assert_allclose(
        model.denoise(change(NEW), sigma=sigma)["denoised"].squeeze(), expected
    )
    xr.Dataset({"v": change(NEW), "error": sigma}).to_netcdf("new.nc")
    assert dhmd(f"denoise new.nc out.nc --sigma error --model {saved} --quiet") == (0, "", "")
    xr.testing.assert_allclose(xr.load_dataset("out.nc")["denoised"].squeeze(), expected)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ((NEW + 273.15).assign_attrs(units="K"), "in 'K' but the model was fitted in 'degC'"),
        (NEW.assign_coords(lat=NEW["lat"] + 0.01), "coordinate 'lat'"),
        (NEW[:, :3], "'lat': 3"),
    ],
)
def test_other_features_are_refused(saved, data, message):
    with pytest.raises(InputError, match=message):
        Denoiser.load(saved).transform(data)


@pytest.mark.parametrize(
    "columns", [np.linspace(400, 500, 20), pd.interval_range(0, 20), ["a", *range(19)]]
)
def test_model_of_a_table_takes_its_csv_its_frame_and_its_values(tmp_path, columns):
    table = pd.DataFrame(MATRIX, columns=columns)
    table.to_csv(tmp_path / "a.csv", index=False)
    Denoiser().fit(table).save(tmp_path / "model")
    model = Denoiser.load(tmp_path / "model")
    expected = model.transform(table).values
    for data in (tmp_path / "a.csv", table.iloc[:, ::-1], MATRIX):
        assert_allclose(model.transform(data, header=True), expected)
    for one in (MATRIX[0], table.iloc[0].iloc[::-1]):
        assert_allclose(model.transform(one), expected[:1])


def test_label_named_like_a_result_is_refused_before_the_fit():
    unfit = FIELD.copy(data=np.full(FIELD.shape, np.nan))
    with pytest.raises(InputError, match="named 'amplitude'"):
        denoise(unfit.assign_coords(amplitude=("time", range(80))))
