"""Modes in which each feature counts by its area."""

import numpy as np
import pytest
import xarray as xr

import dhmd_dask as dhmd

LATITUDE = np.linspace(-90, 90, 10)


def globe(plant, shape):
    case = plant(*shape, amplitudes=(8, 6, 4))
    values = case.data.reshape(shape[0], 10, -1)
    values[:, 4, 2] = np.nan
    return xr.DataArray(values, {"lat": LATITUDE}, ("time", "lat", "lon"))


def test_modes_are_those_of_the_weighted_svd(plant, shape, either_route):
    field = globe(plant, shape)
    result = dhmd.denoise(field, use_coslat=True).compute()
    sea = field[0].notnull().values
    area = np.broadcast_to(np.cos(np.deg2rad(LATITUDE))[:, None], sea.shape)[sea]
    root = np.sqrt(area / area.mean())
    _, values, vectors = np.linalg.svd((field - field.mean("time")).values[:, sea] * root, False)
    modes = result["components"].values[:, sea] * root
    np.testing.assert_allclose(modes @ modes.T, np.eye(3), atol=1e-6)
    assert (np.vecdot(modes, vectors[:3]) ** 2 > 0.995).all()
    ratio = values[:3] ** 2 / np.sum(values**2)
    np.testing.assert_allclose(result["explained_variance_ratio"], ratio, rtol=0.02)
    np.testing.assert_allclose(result["denoised"], dhmd.denoise(field)["denoised"], atol=1e-9)


def test_area_is_an_array_or_a_name_and_a_saved_model_keeps_its_modes(plant, shape, tmp_path):
    field = globe(plant, shape)
    area = np.cos(np.deg2rad(field["lat"])).clip(1e-9)
    expected = dhmd.Denoiser(use_coslat=True).fit(field)
    given = dhmd.Denoiser().fit(field, area=7 * area)
    named = dhmd.Denoiser().fit(xr.Dataset({"heat": field, "cell": area}), area="cell")
    named.save(tmp_path / "model.zarr")
    for model in (given, dhmd.Denoiser.load(tmp_path / "model.zarr")):
        np.testing.assert_allclose(model.transform(field), expected.transform(field), atol=1e-5)


def test_bad_areas_are_refused(plant):
    field = globe(plant, (50, 40))
    for options, remedy in [
        ({"area": -np.ones(4)}, "must be positive"),
        ({"area": np.ones(field.shape)}, "one value for each feature"),
        ({"area": np.ones(4), "use_coslat": True}, "give one"),
        ({"use_coslat": True, "dim": "lat"}, "along the features"),
    ]:
        with pytest.raises(dhmd.InputError, match=remedy):
            dhmd.denoise(field, **options)
