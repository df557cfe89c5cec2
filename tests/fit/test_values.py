"""The same numbers in another form give the same result, and impossible ones a clear error."""

import dask.array as da
import numpy as np
import pytest
import scipy.sparse

import dhmd_dask as dhmd


def denoised(data, **options):
    return dhmd.denoise(data, **options)["denoised"].values


def assert_close(found, expected, tolerance):
    assert np.sqrt(np.nanmean((found - expected) ** 2)) < tolerance
    np.testing.assert_array_equal(np.isnan(found), np.isnan(expected))


@pytest.mark.parametrize("shape", [(1500, 120), (120, 1500)])
def test_single_precision_about_a_large_mean(plant, shape):
    data = (plant(*shape).data + 1e5).astype("f4")
    found = denoised(data)
    assert found.dtype == np.float32
    assert_close(found, denoised(data.astype("f8")), 0.01)


@pytest.mark.parametrize("shape", [(1500, 120), (120, 1500)])
@pytest.mark.parametrize("unit", [1e-17, 1e12])
@pytest.mark.parametrize("stated", [False, True])
def test_units_do_not_matter(plant, shape, unit, stated):
    case = plant(*shape)
    ivar = case.ivar * case.rng.uniform(0.5, 1, shape) if stated else None
    scaled = None if ivar is None else (ivar / unit**2).astype("f4")
    found = denoised((case.data * unit).astype("f4"), ivar=scaled)
    assert_close(found.astype("f8") / unit, denoised(case.data, ivar=ivar), 0.005)


@pytest.mark.parametrize("dtype", [">f4", ">f8", "f2", "i2", "i8", "u1"])
def test_any_real_dtype(plant, dtype):
    data = np.round(plant().data * 4 + 128).clip(1, 255)
    assert_close(denoised(data.astype(dtype)), denoised(data), 0.01)


def test_big_endian_blocks_under_a_native_dtype(plant):
    data = plant().data
    lying = da.from_array(data, 100).map_blocks(lambda block: block.astype(">f8"), dtype="f8")
    assert_close(denoised(lying), denoised(data), 1e-9)


def test_every_way_to_mark_a_gap(plant):
    case = plant()
    gap = case.rng.random(case.data.shape) < 0.1
    expected = denoised(np.where(gap, np.nan, case.data), ivar=case.ivar)
    garbage = np.where(gap, np.resize([1e30, np.inf, np.nan], gap.shape), case.data)
    assert np.isfinite(expected).all()
    assert_close(denoised(np.ma.array(garbage, mask=gap), ivar=case.ivar), expected, 1e-9)
    assert_close(denoised(garbage, ivar=case.ivar * ~gap), expected, 1e-9)
    assert_close(denoised(garbage, ivar=np.where(gap, np.nan, case.ivar)), expected, 1e-9)
    assert_close(denoised(garbage, sigma=np.where(gap, np.inf, case.sigma)), expected, 1e-6)


def test_every_way_to_state_the_same_noise(plant):
    case = plant()
    rows, columns = case.sigma[:, 0] ** 2, (case.sigma[0] / case.sigma[0, 0]) ** 2
    expected = denoised(case.data, ivar=case.ivar)
    assert_close(denoised(case.data, sigma=case.sigma), expected, 1e-6)
    assert_close(denoised(case.data, row_cov=rows, column_cov=np.diag(columns)), expected, 0.003)
    for axis in (0, 1):
        sigma = case.sigma.mean(axis, keepdims=True)
        full = np.broadcast_to(sigma, case.data.shape)
        assert_close(denoised(case.data, sigma=sigma), denoised(case.data, sigma=full), 0.003)


@pytest.mark.parametrize("shape", [(400, 100), (100, 400)])
def test_lines_with_no_data_stay_nan(plant, either_route, shape):
    case = plant(*shape)
    data = case.data
    data[:, 10:40] = data[:25] = np.nan
    result = dhmd.denoise(data).compute()
    for name in ("denoised", "denoised_std", "residual"):
        np.testing.assert_array_equal(np.isnan(result[name]), np.isnan(data))
    for name in ("scores", "scores_std", "row_variance"):
        assert np.isnan(result[name][:25]).all()
        assert np.isfinite(result[name][25:]).all()
    for name in ("components", "column_mean", "column_variance"):
        np.testing.assert_array_equal(
            np.isnan(result[name]).values.reshape(-1, shape[1])[0], np.isnan(data[-1])
        )
    assert case.error(result, np.isfinite(data)) < 0.2


def test_columns_that_the_pilot_never_sees(plant, out_of_core):
    case = plant(4000, 60)
    case.signal += 50 * np.arange(60)
    data = case.data
    data[:-300, :5] = np.nan
    with out_of_core(pilot=12_000, band=6000):
        result = dhmd.denoise(data)
    assert case.error(result, np.s_[:, :5]) < 0.3
    assert result.attrs["n_outliers"] == 0


def test_a_store_that_is_mostly_empty(plant, out_of_core):
    case = plant(4000, 60)
    data = case.data
    data[200:] = np.nan
    with out_of_core(pilot=12_000, band=6000):
        assert case.error(dhmd.denoise(data), np.s_[:200]) < 0.25


@pytest.mark.parametrize("shape", [(2, 2), (2, 50), (50, 2), (3, 3), (50, 20)])
@pytest.mark.parametrize("center", [False, True])
@pytest.mark.parametrize("kind", ["noise", "constant", "zero", "rank one"])
def test_tiny_and_degenerate_matrices_give_finite_results(shape, center, kind):
    rng = np.random.default_rng(0)
    data = {
        "noise": rng.standard_normal(shape),
        "constant": np.full(shape, 3.0),
        "zero": np.zeros(shape),
        "rank one": np.outer(rng.standard_normal(shape[0]), rng.standard_normal(shape[1])),
    }[kind]
    result = dhmd.denoise(data, center=center, n_components=5).compute()
    assert all(np.isfinite(result[name]).all() for name in result.data_vars)
    if kind != "noise" and min(shape) > 10:
        np.testing.assert_allclose(result["denoised"], data, atol=1e-4)


def test_sparse_counts_match_dense_ones(either_route):
    rng = np.random.default_rng(0)
    counts = rng.poisson(rng.gamma(1, size=(600, 2)) @ rng.gamma(1, size=(2, 90)) / 4)
    assert_close(denoised(scipy.sparse.csr_array(counts)), denoised(counts), 0.02)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (
            lambda data, ivar: ivar.__setitem__((350, 7), -1),
            "ivar is negative at sample=350, feature=7",
        ),
        (
            lambda data, ivar: ivar.__setitem__((9, 7), np.inf),
            "ivar is infinite at sample=9, feature=7",
        ),
        (
            lambda data, ivar: data.__setitem__((399, 3), np.inf),
            "infinite at sample=399, feature=3",
        ),
        (lambda data, ivar: data.fill(np.nan), "fewer than two rows"),
        (lambda data, ivar: ivar[:, 1:].fill(0), "fewer than two rows"),
    ],
)
def test_impossible_values_are_refused_by_place(plant, either_route, spoil, message):
    case = plant()
    data, ivar = case.data, case.ivar
    spoil(data, ivar)
    with pytest.raises(dhmd.InputError, match=message):
        dhmd.denoise(data, ivar=ivar)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"row_cov": np.ones(7)}, "row_cov has shape"),
        ({"column_cov": np.ones((100, 100))}, "column_cov"),
        ({"sigma": 0.0}, "sigma is zero"),
        ({"n_components": -1}, "n_components is -1"),
        ({"max_components": 2.5}, "max_components is 2.5"),
    ],
)
def test_impossible_options_are_refused(plant, options, message):
    with pytest.raises(dhmd.InputError, match=message):
        dhmd.denoise(plant().data, **options)
