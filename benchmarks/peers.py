"""What people run today. Each is told the true noise and rank, and returns its column vectors."""

import dask.array as da
import numpy as np
from workloads import Workload


def whitened(workload: Workload, paths: dict[str, str]) -> tuple[da.Array, np.ndarray]:
    """The data over the true noise, and each column's deviation."""
    data = da.from_zarr(paths["data"])
    data = data.reshape(len(data), -1)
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


PEERS = {"svd_compressed": svd_compressed, "block Gram": block_gram}
