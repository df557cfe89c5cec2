"""The input that features are timed on, and what is timed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
import xarray as xr

import dhmd_dask as dhmd
from dhmd_dask.simulate import simulate

STRENGTHS = 80, 35, 15, 9, 5
DIMS = "sample", "feature"


@dataclass(frozen=True)
class Use:
    read: Callable | None
    """Brings the input into memory with the usual library."""
    python: Callable | None
    line: Sequence[object] = ()
    """The arguments of `dhmd`."""
    alternative: Callable | None = None
    rival: str = ""
    """What the alternative is."""


@dataclass(frozen=True)
class Sample:
    n: int
    d: int

    def simulated(self, **options: object) -> xr.Dataset:
        return simulate(self.n, self.d, **{"strengths": STRENGTHS, "seed": 7, **options})

    @cached_property
    def values(self) -> np.ndarray:
        return self.simulated()["data"].values

    @cached_property
    def model(self) -> dhmd.Denoiser:
        return dhmd.Denoiser().fit(self.values)

    def with_gaps(self) -> np.ndarray:
        gaps = np.random.default_rng(0).random(self.values.shape, "f4") < 0.1
        return np.where(gaps, np.nan, self.values)


def stored(folder: Path, data: np.ndarray, **others: np.ndarray) -> Path:
    """A zarr store in chunks of 32 MB of whole rows."""
    dataset = xr.Dataset({name: (DIMS, array) for name, array in {"data": data, **others}.items()})
    dataset.chunk(sample=2**23 // data.shape[1]).to_zarr(folder / "in.zarr", zarr_format=2)
    return folder / "in.zarr"


def loaded(path: Path | str) -> np.ndarray:
    return xr.open_zarr(path).load()["data"].values


def pca(values: np.ndarray, rank: int = len(STRENGTHS)):
    """scikit-learn's, told the rank."""
    from sklearn.decomposition import PCA

    return PCA(rank, random_state=0).fit(values)


def fit_of(path: Path | str, read: Callable, folder: Path) -> Use:
    return Use(
        read,
        lambda: dhmd.Denoiser().fit(path),
        ("fit", path, folder / "model.zarr"),
        lambda: pca(read()),
        "read, PCA",
    )
