"""Read each real data set as a matrix of samples by features."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import xarray as xr

NAMES = (
    "boss_qso",
    "boss_qso_rest",
    "sdss_sky",
    "jwst_hatp18",
    "campfire_pm25",
    "ostia_monthly",
    "muse",
    "ingan_counts",
)
MUSE_PLANES = slice(1800, 2100)  # 7000 to 7374 Å, around the cube's brightest line
FEWEST_ENTRIES = 20


@dataclass(frozen=True)
class Grid:
    """Where a matrix lies in its set's own axes, of which the last are the features."""

    kept: np.ndarray
    sample_axes: tuple[int, ...]

    def unfolded(self, matrix: np.ndarray, fill: float) -> np.ndarray:
        array = np.full(self.kept.shape, fill, float)
        array[self.kept] = matrix.ravel()
        return array


@dataclass(frozen=True)
class Matrix:
    grid: Grid
    data: np.ndarray  # NaN in the gaps
    ivar: np.ndarray | None = None  # 0 in the gaps
    is_counts: bool = False

    @property
    def present(self) -> np.ndarray:
        return np.isfinite(self.data)

    @property
    def weights(self) -> np.ndarray:
        if self.is_counts:
            # A Poisson variance is its mean, and the margins estimate that with little noise.
            row_totals, column_totals = self.data.sum(axis=1) + 1, self.data.sum(axis=0) + 1
            return row_totals.sum() / np.outer(row_totals, column_totals)
        return self.present.astype(float) if self.ivar is None else self.ivar


def read(name: str, folder: Path, cube: Path) -> Matrix:
    data, ivar = _muse(cube) if name == "muse" else _netcdf(folder / f"{name}.nc")
    shape, sample_axes = data.shape, (0, 1) if name in ("muse", "ingan_counts") else (0,)
    data = data.reshape(np.prod(shape[: len(sample_axes)]), -1)
    ivar = None if ivar is None else ivar.reshape(data.shape)
    present = np.isfinite(data) if ivar is None else np.isfinite(data) & (ivar > 0)
    rows = present.sum(axis=1) >= FEWEST_ENTRIES
    columns = present.sum(axis=0) >= FEWEST_ENTRIES
    return Matrix(
        Grid(np.outer(rows, columns).reshape(shape), sample_axes),
        np.where(present, data, np.nan)[rows][:, columns],
        None if ivar is None else np.where(present, ivar, 0)[rows][:, columns],
        is_counts=name == "ingan_counts",
    )


def _netcdf(path: Path) -> tuple[np.ndarray, np.ndarray | None]:
    with xr.open_dataset(path) as file:
        if "surface_temperature" in file:
            return file["surface_temperature"].to_numpy().astype(float), None
        data = file["data"].to_numpy().astype(float)
        return data, file["ivar"].to_numpy().astype(float) if "ivar" in file else None


def _muse(path: Path) -> tuple[np.ndarray, np.ndarray]:
    from astropy.io import fits

    def spectra(extension: str) -> np.ndarray:
        return np.moveaxis(fits.getdata(path, extension)[MUSE_PLANES].astype(float), 0, -1)

    return spectra("DATA"), np.where(spectra("DQ") == 0, 1 / spectra("STAT"), 0)
