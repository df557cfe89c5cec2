"""Stores of 4 GB of float32, each with a planted signal whose truth is known."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import dask.array as da
import numpy as np
import xarray as xr
import zarr

from dhmd_dask import noise
from dhmd_dask.simulate import simulate

TEN = (300, 100, 30, 20, 12, 8, 6, 4, 3, 2)


@dataclass(frozen=True)
class Workload:
    name: str
    shape: tuple[int, int]
    chunks: tuple[int, int]
    target: float
    """The most scans that a fit may take."""
    strengths: tuple[float, ...] = TEN
    spread: float = 1.0
    feature_shape: tuple[int, ...] | None = None
    gaps: float = 0.0
    has_ivar: bool = False
    covariances: Callable[[int, int], dict] = field(default=lambda n, d: {})
    seed: int = 1

    @cached_property
    def given(self) -> dict:
        """What the fit is told."""
        return self.covariances(*self.shape)

    @cached_property
    def truth(self) -> xr.Dataset:
        spreads = {"row_spread": self.spread, "column_spread": self.spread}
        return simulate(
            *self.shape,
            strengths=self.strengths,
            chunks=self.chunks,
            seed=self.seed,
            **spreads,
            **self.given,
        )

    @property
    def has_limit(self) -> bool:
        """Whether theory gives the least error in closed form."""
        return not (self.gaps or self.has_ivar)

    def scaled(self, share: float) -> Workload:
        """With this share of the entries, in as many chunks."""

        def shrunk(sizes: tuple[int, ...]) -> tuple[int, ...]:
            return tuple(math.ceil(size * share**0.5) for size in sizes)

        shape, chunks = shrunk(self.shape), shrunk(self.chunks)
        if self.feature_shape is None:
            return replace(self, shape=shape, chunks=chunks)
        side = math.isqrt(shape[1])
        shape, chunks = (shape[0], side**2), (chunks[0], side**2)
        return replace(self, shape=shape, chunks=chunks, feature_shape=(side, side))

    def store(self, folder: Path) -> dict[str, str]:
        """The paths of its arrays, which are made on first use."""
        root = folder / f"{self.name}-{self.shape[0]}-{self.seed}"
        arrays = self._arrays()
        if not (root / "finished").exists():
            targets = [
                zarr.create_array(
                    root / f"{name}.zarr",
                    shape=array.shape,
                    chunks=array.chunksize,
                    dtype=array.dtype,
                    overwrite=True,
                )
                for name, array in arrays.items()
            ]
            da.store(list(arrays.values()), targets, lock=False)
            (root / "finished").touch()
        return {name: str(root / f"{name}.zarr") for name in arrays}

    def _arrays(self) -> dict[str, da.Array]:
        truth, rng = self.truth, da.random.default_rng(self.seed)
        data = truth["data"].data
        if self.feature_shape:
            return {"data": data.reshape(-1, *self.feature_shape)}
        seen = rng.random(self.shape, chunks=self.chunks, dtype="f4") >= self.gaps
        if not self.has_ivar:
            return {"data": da.where(seen, data, np.float32("nan")) if self.gaps else data}
        factor = da.exp(0.5 * rng.standard_normal(self.shape, chunks=self.chunks, dtype="f4"))
        signal = truth["signal"].data
        rows, columns = (
            truth[f"{side}_variance"].values.astype("f4") for side in ("row", "column")
        )
        ivar = factor * seen / da.from_array(rows[:, None], (self.chunks[0], 1)) / columns
        return {"data": signal + (data - signal) / da.sqrt(factor), "ivar": ivar}


def drifting_rows_and_dense_columns(n: int, d: int) -> dict:
    rng = np.random.default_rng(0)
    rotation = np.linalg.qr(rng.standard_normal((d, d)))[0]
    dense = (rotation * rng.lognormal(0, 1, d)) @ rotation.T
    return {"row_cov": noise.AR([0.7], n), "column_cov": (dense + dense.T) / 2}


TALL = (1_000_000, 1000), (16_000, 1000)
SQUARE = (32_768, 32_768), (4096, 4096)
WORKLOADS = {
    workload.name: workload
    for workload in (
        Workload("tall", *TALL, 1.8),
        Workload("square", *SQUARE, 5),
        Workload("wide", (4000, 250_000), (64, 250_000), 6, feature_shape=(500, 500)),
        Workload("square-uniform", *SQUARE, 9, spread=0.2),
        Workload("ivar", (250_000, 2000), (8000, 2000), 8, gaps=0.1, has_ivar=True),
        Workload("gaps", *TALL, 6, gaps=0.1),
        Workload("correlated", *TALL, 4, covariances=drifting_rows_and_dense_columns),
        Workload("rank-100", (200_000, 5000), (3200, 5000), 6, tuple(np.geomspace(300, 2, 100))),
    )
}
