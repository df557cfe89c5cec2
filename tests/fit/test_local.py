"""Local signal, and the noise that must not pass for it, judged against the planted signal."""

import dask
import dask.array as da
import numpy as np
import pytest
import xarray as xr
from scipy.ndimage import gaussian_filter, gaussian_filter1d
from scipy.signal import lfilter

import dhmd_dask as dhmd

SHAPES = [(500, 150), (150, 500)]


@pytest.fixture
def thin_tiles():
    with dask.config.set({"dhmd.tile-entries": 1}):
        yield


def low_rank(shape, seed=0):
    """A signal of rank 2 whose order means nothing, and unit noise."""
    rng = np.random.default_rng(seed)
    signal = rng.standard_normal((shape[0], 2)) @ rng.standard_normal((2, shape[1]))
    return signal, rng.standard_normal(shape)


def bump(shape, centre, widths, ratio):
    """A Gaussian with this total signal-to-noise ratio under unit noise."""
    axes = zip(np.indices(shape, sparse=True), centre, widths, strict=True)
    values = np.exp(-sum(((grid - at) / width) ** 2 for grid, at, width in axes) / 2)
    return ratio * values / np.linalg.norm(values)


def lines(shape, every=10, seed=1):
    """One line in every so many samples, each at a place of its own."""
    rng = np.random.default_rng(seed)
    places = [(row, rng.uniform(10, shape[1] - 10)) for row in range(0, shape[0], every)]
    return sum(bump(shape, place, (0.1, 2.5), 15) for place in places)


def denoised(data, **options):
    return dhmd.denoise(data, **options)["denoised"].values


def rms(values):
    return float(np.sqrt(np.mean(values**2)))


def kept(estimate, feature):
    """The share of a feature's amplitude that is in the estimate."""
    return float(np.vdot(estimate, feature) / np.vdot(feature, feature))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.usefixtures("either_route", "thin_tiles")
def test_the_parts_add_up(shape):
    signal, noise = low_rank(shape)
    waves = np.outer(*(np.sin(np.arange(size) / 9) for size in shape))
    result = dhmd.denoise(5 + signal + waves + lines(shape) + noise).compute()
    assert result["local"].max() > 3
    np.testing.assert_allclose(result["denoised"], result["low_rank"] + result["local"], atol=1e-5)
    product = result["scores"].values @ result["components"].values + result["column_mean"].values
    np.testing.assert_allclose(result["low_rank"], product, atol=1e-4)


@pytest.mark.parametrize("shape", SHAPES)
def test_local_false_leaves_the_low_rank_part(shape):
    data = sum(low_rank(shape)) + lines(shape)
    without = dhmd.denoise(data, local=False)
    assert not without["local"].values.any()
    np.testing.assert_allclose(without["denoised"], dhmd.denoise(data)["low_rank"], atol=1e-6)


@pytest.mark.parametrize("shape", SHAPES)
def test_local_keeps_to_the_named_dimensions(shape):
    feature = lines(shape, every=70)  # So few that they make no component.
    data = sum(low_rank(shape)) + feature
    shares = [
        kept(dhmd.denoise(data, smooth=named)["local"].values, feature)
        for named in ("feature", False, "sample")
    ]
    assert min(shares[:2]) > 0.7
    assert shares[2] < 0.1


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("stated", "gaps"), [(False, 0), (False, 0.2), (True, 0)])
def test_a_white_residual_has_no_local_part(plant, shape, stated, gaps):
    case = plant(*shape)
    data = np.where(case.rng.random(shape) < gaps, np.nan, case.data)
    assert not dhmd.denoise(data, ivar=case.ivar if stated else None)["local"].values.any()


@pytest.mark.parametrize("stated", [False, True])
def test_a_faint_source_in_a_cube_keeps_its_flux(stated):
    shape = 30, 30, 120
    signal, noise = (part.reshape(shape) for part in low_rank((900, 120)))
    source = bump(shape, (11.3, 18.6, 70.4), (1.5, 1.5, 2), 15)
    cube = xr.DataArray(signal + source + noise, dims=("y", "x", "wavelength"))
    found = denoised(cube, dim=["y", "x"], sigma=1.0 if stated else None) - signal
    core = source > 0.05 * source.max()
    assert found[core].sum() / source[core].sum() == pytest.approx(1, abs=0.25)
    assert rms(found[~core]) < 0.2


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("stated", [False, True])
def test_a_bright_line_in_one_sample_keeps_its_flux(shape, stated):
    signal, noise = low_rank(shape)
    line = bump(shape, (40, 77.5), (0.1, 4), 300)
    found = denoised(signal + line + noise, sigma=1.0 if stated else None) - signal
    assert found[40, 62:94].sum() / line.sum() == pytest.approx(1, abs=0.1)
    assert rms(np.delete(found, 40, axis=0)) < 0.2


@pytest.mark.parametrize("shape", SHAPES)
def test_lone_spikes_are_removed_beside_local_signal(shape):
    signal, noise = low_rank(shape)
    signal += lines(shape)
    spikes = (np.random.default_rng(2).random(shape) < 0.002) & (lines(shape) < 0.01)
    miss = denoised(signal + noise + 50 * spikes) - signal
    assert rms(miss[spikes]) < 0.5


@pytest.mark.usefixtures("thin_tiles")
def test_features_across_chunk_borders_do_as_well_as_inside(out_of_core):
    shape = 800, 100
    signal, noise = low_rank(shape)
    places = np.column_stack([100 * np.arange(1, 8) - 0.5, np.arange(14, 90, 12)])
    feature = sum(bump(shape, place, (4, 1.5), 15) for place in places)
    data, errors = signal + feature + noise, []
    for heights in (100,) * 8, (50, *(100,) * 7, 50):
        with out_of_core(band=10_000):
            result = dhmd.denoise(da.from_array(data, (heights, -1)))["denoised"]
        assert result.chunks[0] == heights
        errors.append(rms((result.values - signal - feature)[feature > 0.1]))
    across, inside = errors
    assert across < 1.1 * inside < 0.5 * rms(feature[feature > 0.1])


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("stated", [False, True])
def test_short_range_correlated_noise_is_removed(shape, axis, stated):
    signal, noise = low_rank(shape)
    noise = lfilter([0.75**0.5], [1, -0.5], noise, axis)
    sigma = np.random.default_rng(1).uniform(0.8, 1.2, shape)
    assert rms(denoised(signal + sigma * noise, sigma=sigma if stated else None) - signal) < 0.25


@pytest.mark.parametrize("stated", [False, True])
def test_noise_that_is_blurred_across_the_sky_is_removed(stated):
    signal, noise = (part.reshape(30, 30, 120) for part in low_rank((900, 120)))
    noise = gaussian_filter(noise, (0.6, 0.6, 0))
    cube = xr.DataArray(signal + noise / noise.std(), dims=("y", "x", "wavelength"))
    assert rms(denoised(cube, dim=["y", "x"], sigma=1.0 if stated else None) - signal) < 0.25


def test_a_smooth_field_of_high_rank_is_kept_under_stated_errors():
    rng = np.random.default_rng(0)
    field = gaussian_filter(rng.standard_normal((200, 150)), 3)
    field *= 10 / field.std()
    assert rms(denoised(rng.normal(field), sigma=1.0) - field) < 0.5


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(
    "factors", [(0.3, 3), (1, 3), (0.3, 1)], ids=["either way", "overstated", "understated"]
)
def test_errors_misstated_in_each_sample_are_calibrated(shape, factors):
    signal, noise = low_rank(shape)
    sigma = np.exp(np.random.default_rng(1).uniform(*np.log(factors), (shape[0], 1)))
    right, wrong = (denoised(signal + noise, sigma=each) - signal for each in (1.0, sigma))
    assert rms(wrong) < 1.15 * rms(right)


def drifting(n_samples, seed=0):
    """Smooth spectra whose noise is loud in a stretch that differs from one to the next."""
    shapes = gaussian_filter1d(np.random.default_rng(9).standard_normal((3, 600)), 15)
    rng = np.random.default_rng(seed)
    signal = rng.standard_normal((n_samples, 3)) @ (shapes / shapes.std())
    offset = (np.arange(600) - rng.uniform(0, 600, (n_samples, 1))) / 50
    sigma = 1 + 9 * np.exp(-(offset**2) / 2)
    return signal, rng.normal(signal, sigma), sigma


def test_unstated_noise_that_drifts_is_followed():
    signal, data, sigma = drifting(100)
    result = dhmd.denoise(data)
    assert result.attrs["n_components"] == 3
    assert rms(result["denoised"].values - signal) < 1.3 * rms(denoised(data, sigma=sigma) - signal)


def test_intervals_widen_over_local_signal():
    shape = 500, 150
    signal, noise = low_rank(shape)
    feature = lines(shape)
    result = dhmd.denoise(signal + feature + noise)
    covered = abs(result["denoised"] - signal - feature) < 1.96 * result["denoised_std"]
    assert covered.values[feature > 1].mean() > 0.85
    assert 0.92 < covered.mean() < 0.995


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("sigma", [None, 1.0])
def test_new_samples_keep_their_lines_also_under_a_saved_model(shape, sigma, tmp_path):
    signal, noise = low_rank((shape[0] + 50, shape[1]))
    feature = lines((50, shape[1]))
    model = dhmd.Denoiser().fit((signal + noise)[50:], sigma=sigma)
    model.save(tmp_path / "model.zarr")
    result, loaded = (
        each.denoise((signal + noise)[:50] + feature, sigma=sigma)
        for each in (model, dhmd.Denoiser.load(tmp_path / "model.zarr"))
    )
    assert kept(result["denoised"].values - signal[:50], feature) > 0.8
    for name in "denoised", "local", "denoised_std":
        np.testing.assert_allclose(loaded[name], result[name], atol=1e-5)


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize(("scale", "dtype"), [(1e-40, "f8"), (1e40, "f8"), (1e-17, "f4")])
def test_the_scale_of_the_data_does_not_matter(shape, scale, dtype):
    data = sum(low_rank(shape)) + lines(shape)
    scaled = dhmd.denoise((scale * data).astype(dtype))["local"].values / scale
    assert rms(scaled - dhmd.denoise(data)["local"].values) < 0.05 * rms(lines(shape))


@pytest.mark.parametrize("shape", SHAPES)
@pytest.mark.parametrize("decades", [1, 6])
def test_events_are_kept_where_each_feature_has_its_own_units(shape, decades):
    signal, noise = low_rank(shape)
    signal += lines(shape[::-1]).T
    units = 10 ** np.random.default_rng(2).uniform(-decades, decades, shape[1])
    mixed = denoised((signal + noise) * units) / units
    assert rms(mixed - signal) < 1.2 * rms(denoised(signal + noise) - signal)
