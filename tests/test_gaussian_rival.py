"""The Gaussian filter of `validate`, against a planted field and SciPy's filter."""

import itertools

import numpy as np
import pytest
import scipy.ndimage
import xarray as xr

import dhmd_dask as dhmd
from dhmd_dask.validation._gaussian import gaussian_filter


def planted(shape, widths, spread=1.0):
    """A smooth field of unit variance, its noisy readings, their ivar, and a tenth to hide."""
    rng = np.random.default_rng(0)
    truth = scipy.ndimage.gaussian_filter(rng.standard_normal(shape), widths, mode="wrap")
    truth /= truth.std()
    sigma = 0.5 * np.exp(spread * rng.standard_normal(shape))
    return truth, truth + sigma * rng.standard_normal(shape), sigma**-2, rng.random(shape) < 0.1


def by_scipy(data, weights, hide, widths):
    weights = weights * ~hide
    top, bottom = (
        scipy.ndimage.gaussian_filter(part, widths, mode="constant")[hide]
        for part in (weights * data, weights)
    )
    return np.divide(top, bottom, out=np.zeros_like(top), where=bottom > 0)


def rms(miss, weights=1):
    return np.sqrt(np.mean(miss**2 * weights))


def filtered(data, ivar, hide, truth):
    shown, places = np.where(hide, np.nan, data), np.flatnonzero(hide)
    return gaussian_filter(shown, ivar * ~hide, (0,), places, lambda x: rms(x - truth[hide]) ** 2)


@pytest.mark.parametrize(
    ("shape", "widths"),
    [((200, 90), (8, 2)), ((200, 90), (0, 5)), ((200, 90), (20, 0)), ((24, 30, 36), (0, 2, 4))],
)
def test_it_finds_the_widths_of_a_full_search(shape, widths):
    truth, data, ivar, hide = planted(shape, widths)
    grid = itertools.product((0, 0.5, 1, 2, 4, 8), repeat=len(shape))
    least = min(rms(by_scipy(data, ivar, hide, each) - truth[hide]) for each in grid)
    assert 0.85 * least < rms(filtered(data, ivar, hide, truth) - truth[hide]) < 1.01 * least < 0.3


def test_it_takes_out_each_features_mean_even_in_single_precision():
    truth, data, ivar, hide = planted((400, 60), (3, 3))
    offsets = 1e4 + 50 * np.random.default_rng(1).standard_normal(60)
    mean = np.average(data, 0, ivar * ~hide)
    least = min(
        rms(by_scipy(data - mean, ivar, hide, width) - (truth - mean)[hide]) for width in (1, 2, 4)
    )
    shifted = filtered((data + offsets).astype("f4"), 1e30 * ivar, hide, truth + offsets)
    assert rms(shifted - (truth + offsets)[hide]) < 1.01 * least < 0.3


def test_it_reaches_across_a_long_gap():
    truth, data, ivar, hide = planted((3000, 8), (60, 0))
    hide[:] = (np.arange(3000) % 300 // 30 == 5)[:, None]
    assert rms(filtered(data, ivar, hide, truth) - truth[hide]) < 0.15


@pytest.mark.parametrize("dim", ["y", "x"])
def test_validate_gives_it_the_stated_noise(dim):
    truth, data, ivar, hide = planted((150, 80), (4, 2))
    field = xr.DataArray(data, dims=("y", "x"))
    report = dhmd.validate(field, ivar=ivar, hide=hide, dim=dim, max_components=8)
    error = report["weighted_error"].squeeze().to_series()
    grid = list(itertools.product((0.5, 1, 2, 4), repeat=2))
    weighted, unweighted = (
        min(rms(by_scipy(data, weights, hide, each) - data[hide], ivar[hide]) for each in grid)
        for weights in (ivar, np.ones_like(ivar))
    )
    assert rms((truth - data)[hide], ivar[hide]) < error["gaussian_filter"] < 1.01 * weighted
    assert error["gaussian_filter"] < 0.9 * min(unweighted, error["interpolation"])


def test_validate_gives_it_the_fitted_noise_if_none_is_stated():
    truth, _, _, hide = planted((300, 60), (30, 6))
    sigma = np.where(np.arange(300) % 2, 5, 0.1)[:, None]
    data = truth + sigma * np.random.default_rng(1).standard_normal(truth.shape)
    report = dhmd.validate(data, hide=hide & (sigma < 1))
    assert 0.09 < report["rms_error"].sel(estimator="gaussian_filter").item() < 0.13
