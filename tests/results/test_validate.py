"""Held-out errors, against what the planted noise allows."""

import dask
import numpy as np
import pytest
import scipy.ndimage

import dhmd_dask as dhmd


def test_errors_are_held_out_and_ranked_as_they_should_be(plant, shape):
    case = plant(*shape, spread=0.8)
    report = dhmd.validate(case.data, ivar=case.ivar)
    assert report["hidden"].values.tolist() == ["scattered", "gaps"]
    for hidden in report["hidden"]:
        error = report["weighted_error"].sel(hidden=hidden).to_series()
        assert 0.97 < error["denoised"] < 1.06
        assert error["denoised"] < 1.01 * error["weighted_pca"] < error["pca"] < error["mean"]
        assert error["mean"] < error["interpolation"]
    np.testing.assert_allclose(report["coverage"], 0.95, atol=0.02)


def test_a_given_mask_gives_the_errors_computed_by_hand(network):
    data = network(200, 40)
    hide = np.zeros(data.shape, bool)
    hide[10:190:10, ::2] = True
    report = dhmd.validate(data.T, hide=data.copy(data=hide), dim="time", max_components=4)
    shown = data.where(~hide)
    estimates = {
        "filled": dhmd.denoise(shown, max_components=4)["filled"],
        "mean": shown.mean("time"),
        "interpolation": (data.shift(time=1) + data.shift(time=-1)) / 2,
    }
    for method, estimate in estimates.items():
        error = np.sqrt(((data - estimate) ** 2).values[hide].mean())
        assert report["rms_error"].sel(estimator=method).item() == pytest.approx(error, rel=1e-3)
    assert report["n_hidden"].item() == hide.sum()


def test_copied_gaps_are_as_hard_as_the_real_ones(network):
    data = network(300, 40)
    errors = []
    for length in (1, 30):
        gaps = np.random.default_rng(0).random((300 // length, 40)).repeat(length, 0) < 0.1
        report = dhmd.validate(data.where(~gaps), max_components=2)
        errors.append(report["rms_error"].sel(estimator="interpolation").values)
    (scattered, short), (_, long) = errors
    assert short == pytest.approx(scattered, rel=0.2)
    assert long > 1.7 * scattered


def test_large_data_are_judged_on_an_excerpt(plant, shape):
    case = plant(*shape)
    with dask.config.set({"dhmd.in-memory-entries": 24_000}):
        report = dhmd.validate(case.data, sigma=case.sigma)
    assert report.attrs["share_of_data"] == 0.5
    np.testing.assert_allclose(report["weighted_error"].sel(estimator="denoised"), 1.03, atol=0.07)


@pytest.mark.parametrize("hide", [np.zeros((400, 100), bool), np.ones(3, bool), "gaps"])
def test_a_useless_mask_is_refused(plant, hide):
    with pytest.raises(dhmd.InputError, match="hide"):
        dhmd.validate(plant().data, hide=hide)


def test_intervals_hold_under_clouds(survey):
    field = survey("ostia_monthly")["surface_temperature"]
    noise = np.random.default_rng(0).standard_normal(field.shape)
    clouds = scipy.ndimage.gaussian_filter(noise, (0, 3, 8))
    report = dhmd.validate(field, hide=clouds > np.quantile(clouds, 0.8)).squeeze()
    assert 0.92 < report["coverage"] < 0.98
    assert report["rms_error"].sel(estimator="filled") < report["rms_error"].sel(
        estimator="interpolation"
    )
