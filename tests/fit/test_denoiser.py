"""The results, the fitted attributes, and a model applied to new samples."""

import numpy as np
import pytest
import xarray as xr

import dhmd_dask as dhmd

both_shapes = pytest.mark.parametrize("shape", [(500, 90), (90, 500)], ids=["tall", "wide"])


@both_shapes
def test_modes_rebuild_the_denoised_data(plant, shape):
    data = plant(*shape).data + np.arange(shape[1])
    model = dhmd.Denoiser()
    result = model.fit_denoise(data).compute()
    assert result["mode"].values.tolist() == [1, 2, 3]
    np.testing.assert_allclose(model.components_ @ model.components_.T, np.eye(3), atol=1e-9)
    rebuilt = result["scores"].values @ model.components_ + model.mean_
    np.testing.assert_allclose(rebuilt, result["denoised"], atol=1e-6)
    np.testing.assert_allclose(model.inverse_transform(result["scores"]), rebuilt, atol=1e-9)
    np.testing.assert_allclose(result["residual"], data - result["denoised"].values, atol=1e-9)
    assert (np.diff(result["scores"].values.var(0)) < 0).all()


@both_shapes
def test_explained_variance_ratio_is_unbiased(plant, shape):
    """Its total is the expected one, which a single draw of the noise misses by about 1%."""
    found = []
    for seed in range(6):
        data = plant(*shape, seed=seed).data
        result = dhmd.denoise(data)
        share = result["scores"].values.var(0) / data.var(0).sum()
        found.append(result["explained_variance_ratio"].values / share)
    np.testing.assert_allclose(np.mean(found, 0), 1, rtol=0.01)
    np.testing.assert_allclose(found, 1, rtol=0.03)


@both_shapes
def test_n_components_keeps_the_leading_modes(plant, shape):
    case = plant(*shape)
    whole = dhmd.denoise(case.data, ivar=case.ivar).compute().sel(mode=[1, 2])
    leading = dhmd.denoise(case.data, ivar=case.ivar, n_components=2).compute()
    xr.testing.assert_allclose(leading["components"], whole["components"])
    xr.testing.assert_allclose(leading["scores"], whole["scores"])
    rebuilt = xr.dot(whole["scores"], whole["components"], dim="mode") + whole["column_mean"]
    np.testing.assert_allclose(leading["denoised"], rebuilt, atol=1e-6)


def test_max_components_bounds_the_rank(plant):
    assert [dhmd.Denoiser(max_components=k).fit(plant().data).n_components_ for k in (0, 2, 9)] == [
        0,
        2,
        3,
    ]


def test_inverse_transform_takes_any_modes(plant):
    model = dhmd.Denoiser()
    scores = model.fit_denoise(plant().data)["scores"].compute()
    second = np.outer(scores.sel(mode=2), model.components_[1]) + model.mean_
    np.testing.assert_allclose(model.inverse_transform(scores.sel(mode=[2])), second)
    np.testing.assert_allclose(model.inverse_transform(scores.sel(mode=2)), second)
    np.testing.assert_allclose(
        model.inverse_transform(scores.values), model.inverse_transform(scores)
    )
    with pytest.raises(dhmd.InputError, match="the model has 3"):
        model.inverse_transform(np.ones((5, 4)))


@pytest.mark.parametrize("n_fitted", [600, 120], ids=["tall", "wide"])
@pytest.mark.parametrize("stated_in_fit", [False, True])
@pytest.mark.parametrize("stated_now", [False, True])
def test_new_samples_are_denoised(plant, n_fitted, stated_in_fit, stated_now):
    case = plant(n_fitted + 300, 200)
    case.signal, case.sigma, case.noise = (
        1e-3 * case.signal + 5,
        1e-3 * case.sigma,
        1e-3 * case.noise,
    )
    old, new = np.s_[:n_fitted], np.s_[n_fitted:]
    model = dhmd.Denoiser().fit(case.data[old], ivar=case.ivar[old] if stated_in_fit else None)
    ivar = case.ivar[new] if stated_now else None
    result = model.denoise(case.data[new], ivar=ivar).compute()
    miss = result["denoised"].values - case.signal[new]
    assert np.sqrt(np.mean(miss**2) / np.mean(case.noise[new] ** 2)) < 0.16
    assert 0.91 < np.mean(np.abs(miss) < 1.96 * result["denoised_std"].values) < 0.98
    np.testing.assert_allclose(model.transform(case.data[new], ivar=ivar), result["scores"])
    first = model.transform(case.data[new][:1], ivar=None if ivar is None else ivar[:1])
    np.testing.assert_allclose(first, result["scores"][:1], rtol=1e-4)


@both_shapes
@pytest.mark.parametrize("kind", ["plain", "ivar", "covariance", "rank 0", "no mean"])
def test_a_saved_model_gives_the_same_results(plant, tmp_path, shape, kind):
    case = plant(*shape, amplitudes=() if kind == "rank 0" else (1, 0.5))
    data = xr.DataArray(case.data, {"band": np.linspace(1, 2, shape[1])}, ("star", "band"))
    options = {
        "ivar": {"ivar": case.ivar},
        "covariance": {"column_cov": dhmd.noise.AR([0.1], shape[1])},
    }.get(kind, {})
    model = dhmd.Denoiser(center=kind != "no mean").fit(data, **options)
    model.save(tmp_path / "model.zarr")
    loaded = dhmd.Denoiser.load(tmp_path / "model.zarr")
    xr.testing.assert_identical(
        loaded.denoise(data, **options).compute(), model.denoise(data, **options).compute()
    )
    assert loaded.center == model.center


def test_new_data_may_order_its_feature_dimensions_differently(plant):
    cube = xr.DataArray(plant(200, 120).data.reshape(200, 10, 12), dims=("time", "y", "x"))
    model = dhmd.Denoiser().fit(cube)
    turned = model.denoise(cube.transpose("x", "time", "y"), dim="time")["denoised"]
    assert turned.dims == ("x", "time", "y")
    xr.testing.assert_allclose(turned.transpose(*cube.dims), model.denoise(cube)["denoised"])


def test_results_keep_labels_and_stay_lazy(plant):
    coords = {"star": [f"s{i}" for i in range(400)], "band": np.linspace(1, 2, 100)}
    data = xr.DataArray(plant().data, coords, attrs={"units": "Jy"})
    result = dhmd.denoise(data)
    for name in ("denoised", "denoised_std", "residual", "outlier"):
        assert result[name].chunks is not None
    xr.testing.assert_equal(result["denoised"].coords.to_dataset(), data.coords.to_dataset())
    assert result["denoised"].attrs["units"] == "Jy"


def test_the_input_is_not_changed_and_may_be_changed_afterwards(plant):
    case = plant()
    data = case.data
    result = dhmd.denoise(data)
    np.testing.assert_array_equal(data, case.data)
    data[:] = 0
    assert case.error(result) < 0.2


def test_an_unfitted_model_says_so():
    assert not hasattr(dhmd.Denoiser(), "components_")
    with pytest.raises(dhmd.InputError, match="call fit or load"):
        dhmd.Denoiser().transform(np.ones((3, 3)))
