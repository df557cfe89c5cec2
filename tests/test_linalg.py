import dask
import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Client

import dhmd_dask as dhmd
from dhmd_dask.api import svd as svd_module


@pytest.fixture(autouse=True)
def out_of_core():
    with dask.config.set({"dhmd.in-memory-entries": 0, "scheduler": "synchronous"}):
        yield


@pytest.fixture(params=["gram", "fused"])
def route(request, monkeypatch):
    if request.param == "fused":
        monkeypatch.setattr(svd_module, "_GRAM_COLUMNS", 0)


def planted(shape, values, noise=0.0, seed=0):
    rng = np.random.default_rng(seed)
    left, right = (np.linalg.qr(rng.normal(size=(size, len(values))))[0] for size in shape)
    return left * values @ right.T + noise * rng.normal(size=shape)


def assert_is_svd(triplets, matrix, tol):
    u, s, vt = (part.astype(float) for part in dask.compute(*triplets))
    matrix, identity = matrix.astype(float), np.eye(len(s))
    np.testing.assert_allclose(s, np.linalg.svd(matrix, compute_uv=False)[: len(s)], rtol=tol)
    for gram in (u.T @ u, vt @ vt.T):
        np.testing.assert_allclose(gram, identity, atol=tol)
    for residual in (matrix.T @ u - vt.T * s, matrix @ vt.T - u * s):
        assert np.all(np.linalg.norm(residual / s, axis=0) <= tol)


@pytest.mark.parametrize("seed", range(4))
def test_any_shape_and_chunking(route, seed):
    rng = np.random.default_rng(seed)
    shape = (300, 130)[:: 1 if seed % 2 else -1]
    matrix = planted(shape, [9, 5, 5, 2], noise=0.05, seed=seed)
    cuts = (np.unique([0, size, *rng.integers(size, size=3)]) for size in shape)
    chunks = tuple(tuple(np.diff(cut).tolist()) for cut in cuts)
    assert_is_svd(dhmd.svd(da.from_array(matrix, chunks), 6, tol=1e-7), matrix, 1e-7)


@pytest.mark.parametrize("unit", [1, 1e-24, 1e24])
def test_float32_in_any_units(route, unit):
    matrix = (unit * planted((300, 100), [9, 5, 2], noise=0.05)).astype("f4")
    triplets = dhmd.svd(matrix, 3)
    assert {part.dtype for part in triplets} == {np.dtype("f4")}
    assert_is_svd(triplets, matrix, 1e-3)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_a_large_mean_hides_nothing(route, dtype):
    matrix = (planted((400, 150), [3, 2], noise=0.05) + 100).astype(dtype)
    assert_is_svd(dhmd.svd(matrix, 5), matrix, 1e-3)


@pytest.mark.parametrize("values", [[3.0, 1.0], [0.0, 0.0]])
def test_rank_below_k(route, values):
    matrix = planted((90, 60), values)
    u, s, vt = dask.compute(*dhmd.svd(matrix, 4))
    np.testing.assert_allclose(s, [*values, 0, 0], atol=1e-10)
    np.testing.assert_allclose(u * s @ vt, matrix, atol=1e-10)


def test_every_value_of_a_small_integer_matrix(route):
    matrix = np.random.default_rng(0).integers(9, size=(5, 7))
    assert_is_svd(dhmd.svd(matrix, 5), matrix, 1e-9)


@pytest.mark.parametrize(("gram_columns", "most"), [(2048, 1), (0, 4)])
def test_passes(monkeypatch, gram_columns, most):
    monkeypatch.setattr(svd_module, "_GRAM_COLUMNS", gram_columns)
    matrix, reads = planted((800, 400), [30, 20, 10], noise=0.05), []

    def read(block):
        reads.append(block.size)
        return block

    u, _, _ = dhmd.svd(da.from_array(matrix, (100, 200)).map_blocks(read, meta=matrix[:0, :0]), 3)
    searched = sum(reads)
    assert matrix.size <= searched <= most * matrix.size
    u.compute()
    assert sum(reads) - searched == matrix.size


def test_a_store_on_a_cluster(tmp_path):
    matrix, path = planted((200, 60), [9, 5], noise=0.05), tmp_path / "matrix.zarr"
    stored = zarr.create_array(path, data=matrix, chunks=(50, 25))
    with Client(processes=False, n_workers=1, threads_per_worker=1, dashboard_address=None):
        for source in (stored, path):
            assert_is_svd(dhmd.svd(source, 2), matrix, 1e-3)


@pytest.mark.parametrize("shape", [(700, 90), (90, 700)])
@pytest.mark.parametrize("chunks", [(6, 45), (300, 40), (40, 300)])
def test_a_store_whose_chunks_are_thinner_or_thicker_than_a_band(route, tmp_path, shape, chunks):
    matrix, path = planted(shape, [9, 5], noise=0.05), tmp_path / "matrix.zarr"
    zarr.create_array(path, data=matrix, chunks=chunks)
    with dask.config.set({"dhmd.band-entries": 1000, "dhmd.largest-band-entries": 3000}):
        assert_is_svd(dhmd.svd(path, 2), matrix, 1e-3)


def test_warns_when_it_stops_short(monkeypatch):
    monkeypatch.setattr(svd_module, "_BLOCKS_IN_A_SPACE", 1)
    with pytest.warns(RuntimeWarning, match="stopped short"):
        dhmd.svd(planted((90, 60), [1], noise=1), 2)


@pytest.mark.parametrize(
    ("matrix", "options", "message"),
    [
        (np.ones((6, 4)), {"k": 5}, "1 to 4"),
        (np.ones((6, 4)), {"k": 1, "tol": 0}, "tol is 0"),
        (np.ones((6, 4, 2)), {"k": 1}, "reshape"),
        (np.array([[1, 2], [np.nan, 3]]), {"k": 1}, "gaps"),
    ],
)
def test_refusals(matrix, options, message):
    with pytest.raises(dhmd.InputError, match=message):
        dhmd.svd(matrix, **options)
