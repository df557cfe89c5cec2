"""The priors that components learn along their axes, judged against the planted signal."""

import dask
import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter1d

import dhmd_dask as dhmd
from dhmd_dask.model._haar import haar_depths, shrunk

SHAPES = [(600, 120), (120, 600)]


def white(rng, size):
    return rng.standard_normal((size, 2))


def smooth(rng, size):
    return gaussian_filter1d(white(rng, size), size / 30, axis=0)


def periodic(rng, size):
    """Too fast for a spectrum that only falls."""
    return np.sin(2 * np.pi * (np.arange(size)[:, None] / [4.3, 7] + rng.random(2)))


def piecewise(rng, size):
    return white(rng, size)[np.cumsum(rng.random((size, 2)) < 8 / size, axis=0), [0, 1]]


def planted(shape, samples=white, features=white, seed=0):
    """The signal, and the data under unit noise."""
    rng = np.random.default_rng(seed)
    left, right = samples(rng, shape[0]), features(rng, shape[1])
    signal = 0.5 * (left / left.std(0)) @ (right / right.std(0)).T
    return signal, signal + rng.standard_normal(shape)


def error(result, signal):
    return float(np.mean((result["denoised"].values - signal) ** 2))


def gain(data, signal, **options):
    """The squared error under white priors, over that under these options."""
    plain = dhmd.denoise(data, smooth=False, local=False)
    return error(plain, signal) / error(dhmd.denoise(data, **options), signal)


@pytest.mark.parametrize("shape", [(37,), (16, 11), (5, 8, 7)])
@pytest.mark.parametrize("shift", [0, 5])
def test_haar_transform_inverts_and_keeps_the_weighted_energy(shape, shift):
    rng = np.random.default_rng(0)
    values = rng.standard_normal(shape)
    precision = rng.lognormal(size=shape) * (rng.random(shape) > 0.3)
    energies = []

    def keep(_, coefficients, weights):
        energies.append(np.sum(weights * coefficients**2))
        return coefficients, np.zeros_like(weights)

    depths = haar_depths(shape, tuple(range(len(shape))), 9)
    restored, _ = shrunk(values, precision, depths, [shift] * len(shape), keep)
    np.testing.assert_allclose(restored, values, atol=1e-12)
    if len(shape) == 1:  # Along several axes it is orthogonal only under a product of weights.
        assert sum(energies) == pytest.approx(np.sum(precision * values**2))


@pytest.mark.parametrize("shift", [0, 3])
def test_haar_coefficients_of_noise_have_their_stated_precision(shift):
    rng = np.random.default_rng(0)
    precision = rng.lognormal(size=(13, 10, 1)) * (rng.random((13, 10, 1)) > 0.3)
    draws = rng.standard_normal((13, 10, 4000))
    noise = np.where(precision > 0, draws / np.sqrt(precision + 1e-300), 1e6)
    ratios = []

    def measure(_, coefficients, weights):
        ratios.extend(np.mean(weights * coefficients**2, axis=2)[weights[..., 0] > 1e-9])

    shrunk(noise, np.broadcast_to(precision, noise.shape), (3, 3, 0), [shift] * 3, measure)
    assert len(ratios) > 50
    np.testing.assert_allclose(ratios, 1, atol=0.1)


@pytest.mark.parametrize(
    ("shape", "kind", "least"),
    [
        *((shape, smooth, 4) for shape in SHAPES),
        *((shape, piecewise, 2.5) for shape in SHAPES),
        ((120, 600), periodic, 2.5),
    ],
)
def test_ordered_components_gain(shape, kind, least):
    signal, data = planted(shape, kind, kind)
    assert gain(data, signal) > least


@pytest.mark.parametrize("shape", SHAPES)
def test_smooth_components_gain_out_of_core(shape, out_of_core):
    signal, data = planted(shape, smooth, smooth)
    with out_of_core(), dask.config.set({"dhmd.tile-entries": 1}):
        assert gain(data, signal) > 3


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("kind", [white, smooth, piecewise])
def test_shuffled_data_lose_nothing(shape, kind):
    signal, data = planted(shape, kind, kind)
    order = np.ix_(*map(np.random.default_rng(1).permutation, shape))
    assert gain(data[order], signal[order]) > 0.99


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    ("samples", "features", "dims"),
    [
        (white, white, ""),
        (smooth, white, "sample"),
        (white, periodic, "feature"),
        (piecewise, smooth, "sample, feature"),
    ],
)
def test_smooth_dims_names_the_ordered_dimensions(shape, samples, features, dims):
    assert dhmd.denoise(planted(shape, samples, features)[1]).attrs["smooth_dims"] == dims


def test_smooth_dims_tells_apart_the_axes_of_one_side():
    rng = np.random.default_rng(0)
    pattern = gaussian_filter1d(rng.standard_normal((12, 40)), 3, axis=1)
    values = rng.normal(3 * rng.standard_normal((150, 1, 1)) * pattern)
    cube = xr.DataArray(values, dims=("star", "filter", "phase"))
    assert dhmd.denoise(cube).attrs["smooth_dims"] == "phase"


@pytest.mark.parametrize("shape", SHAPES)
def test_only_the_order_of_the_named_dimensions_counts(shape):
    signal, data = planted(shape, smooth, smooth)
    results = [dhmd.denoise(data, smooth=named) for named in ("auto", "feature", False)]
    assert [each.attrs["smooth_dims"] for each in results] == ["sample, feature", "feature", ""]
    both, one, neither = (error(each, signal) for each in results)
    assert both < 0.95 * one < 0.95**2 * neither

    order = np.random.default_rng(1).permutation(len(data))
    shuffled = dhmd.denoise(data[order], smooth="feature")
    assert error(shuffled, signal[order]) == pytest.approx(one, rel=0.1)


@pytest.mark.parametrize("shape", SHAPES)
def test_intervals_cover_smooth_signal(shape):
    covered = []
    for seed in range(4):
        signal, data = planted(shape, smooth, smooth, seed)
        result = dhmd.denoise(data)
        covered.append(abs(result["denoised"] - signal) < 1.96 * result["denoised_std"])
    assert 0.91 < np.mean(covered) < 0.99


def test_predicted_error_counts_the_priors():
    signal, data = planted((120, 600), smooth, smooth)
    result = dhmd.denoise(data)
    assert result.attrs["predicted_error"] == pytest.approx(error(result, signal) ** 0.5, rel=0.4)


@pytest.mark.parametrize("shape", [(1200, 120), (240, 600)])
def test_new_samples_gain_also_from_a_saved_model(shape, tmp_path):
    signal, data = planted(shape, smooth, smooth)
    old, new, truth = data[::2], data[1::2], signal[1::2]
    model = dhmd.Denoiser().fit(old)
    model.save(tmp_path / "model.zarr")
    result, loaded = model.denoise(new), dhmd.Denoiser.load(tmp_path / "model.zarr").denoise(new)

    plain = dhmd.Denoiser(smooth=False, local=False).fit(old).denoise(new)
    assert error(result, truth) < error(plain, truth) / 3
    assert loaded.attrs["smooth_dims"] == "sample, feature"
    for name in "denoised", "denoised_std", "scores":
        np.testing.assert_allclose(loaded[name], result[name], atol=1e-5)
    np.testing.assert_allclose(model.transform(new), result["scores"], atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("scale", "dtype"), [(1e-40, "f8"), (1e40, "f8"), (1e-17, "f4")])
def test_the_scale_of_the_data_does_not_matter(shape, scale, dtype):
    signal, data = planted(shape, smooth, smooth)
    scaled = dhmd.denoise((scale * data).astype(dtype))
    expected = error(dhmd.denoise(data), signal)
    assert error(scaled, scale * signal) / scale**2 == pytest.approx(expected, rel=0.05)


@pytest.mark.parametrize("shape", SHAPES)
def test_smooth_scores_gain_where_each_feature_has_its_own_units(shape):
    signal, data = planted(shape, smooth)
    units = 10 ** np.random.default_rng(1).uniform(-1, 1, shape[1])
    mixed = dhmd.denoise(data * units)["denoised"].values / units
    assert np.mean((mixed - signal) ** 2) < 1.2 * error(dhmd.denoise(data), signal)
