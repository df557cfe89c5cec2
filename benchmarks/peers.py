"""What people run today. Each is told the rank, and returns its column vectors.

The two that are built from Dask's parts also whiten by the true variances, and zero any gaps.
"""

import dask.array as da
import numpy as np
import xarray as xr
from workloads import Workload


def matrix(paths: dict[str, str]) -> da.Array:
    data = da.from_zarr(paths["data"])
    return data.reshape(len(data), -1)


def whitened(workload: Workload, paths: dict[str, str]) -> tuple[da.Array, np.ndarray]:
    """The data over the true noise, and each column's deviation."""
    data = matrix(paths)
    rows, columns = (
        np.sqrt(workload.truth[f"{side}_variance"].values).astype("f4")
        for side in ("row", "column")
    )
    if workload.gaps:
        data = da.nan_to_num(data)
    return data / da.from_array(rows[:, None], (data.chunks[0], 1)) / columns, columns


def svd_compressed(workload: Workload, paths: dict[str, str]) -> np.ndarray:
    data, deviation = whitened(workload, paths)
    rank = len(workload.strengths)
    _, _, right = da.linalg.svd_compressed(data, rank, "QR", n_power_iter=4, compute=True, seed=0)
    return right.compute() * deviation


def block_gram(workload: Workload, paths: dict[str, str]) -> np.ndarray:
    data, deviation = whitened(workload, paths)
    d = data.shape[1]
    if d > 5000:
        raise MemoryError(f"a Gram matrix of {d} columns does not fit")
    grams = data.map_blocks(
        lambda block: (block.T @ block)[None], new_axis=2, chunks=(1, d, d), meta=data
    )
    vectors = np.linalg.eigh(grams.sum(0, split_every=4).compute())[1]
    return vectors[:, ::-1][:, : len(workload.strengths)].T * deviation


def dask_ml(workload: Workload, paths: dict[str, str]) -> np.ndarray:
    from dask_ml.decomposition import PCA

    model = PCA(len(workload.strengths), svd_solver="randomized", random_state=0)
    return model.fit(matrix(paths)).components_


def xeofs(workload: Workload, paths: dict[str, str]) -> np.ndarray:
    from xeofs.single import EOF

    data = xr.DataArray(da.from_zarr(paths["data"]))
    data = data.assign_coords({dim: np.arange(size) for dim, size in data.sizes.items()})
    model = EOF(len(workload.strengths), random_state=0).fit(data, data.dims[0])
    return model.components().transpose("mode", *data.dims[1:]).values


PEERS = {
    "svd_compressed": svd_compressed,
    "block-Gram": block_gram,
    "dask-ml": dask_ml,
    "xeofs": xeofs,
}
LIBRARIES = {"dask-ml": "dask_ml.decomposition", "xeofs": "xeofs"}
"""Imported before the clock starts."""
