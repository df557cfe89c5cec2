"""The components as users know them from PCA: orthonormal, in order, and with fixed signs."""

from dataclasses import dataclass

import numpy as np

from dhmd_dask.arrays import Array, column_dots
from dhmd_dask.errors import InputError
from dhmd_dask.model import Lines, Model


@dataclass(frozen=True)
class Moments:
    """Unweighted sums over one side's lines, over the components."""

    mean: Array
    spread: Array
    size: float

    @classmethod
    def of(cls, lines: Lines, parts: slice) -> Moments:
        alive = lines.count > 0
        mean = lines.mean[alive, parts]
        return cls(mean.T @ mean, lines.spread.total(1.0 * alive)[parts, parts], int(alive.sum()))

    def along(self, axes: Array) -> tuple[Array, Array]:
        """The sums of squared means and of variances, along each of these axes."""
        mean, spread = (column_dots(axes, m @ axes) for m in (self.mean, self.spread))
        return mean, spread


def principal_axes(
    features: Lines, parts: slice, samples: Moments, area: Array
) -> tuple[Array, Array]:
    """A and B, such that u A holds a sample's scores, and v B a feature's entries in the modes.

    The modes are orthonormal when each feature counts by its area.
    """
    loadings = features.mean[:, parts] * np.sqrt(area)[:, None]
    if not loadings.shape[1]:
        return np.zeros((0, 0)), np.zeros((0, 0))
    orthonormal, triangle = np.linalg.qr(loadings)
    unit = np.sqrt(np.maximum(np.diag(samples.mean), 1e-300))
    values, vectors = np.linalg.eigh(samples.mean / np.outer(unit, unit))
    turn = np.linalg.svd(triangle @ (unit[:, None] * vectors * np.sqrt(values.clip(0))))[0]
    # The sign of the third moment is steadier than that of the largest entry.
    turn *= np.where(((orthonormal @ turn) ** 3).sum(0) < 0, -1, 1)
    return triangle.T @ turn, np.linalg.solve(triangle, turn)


def strengths(model: Model, row_axes: Array) -> Array:
    """The strength of the component along each axis, over the least that can be recovered."""
    column_axes = np.linalg.inv(row_axes).T
    energy = column_dots(row_axes, model.row_population.covariance @ row_axes)
    energy *= column_dots(column_axes, model.column_population.covariance @ column_axes)
    signal, count = model.histograms.signal.classes()
    columns, column_count = model.column_signal
    return np.asarray(
        np.sqrt(energy * np.sqrt(count @ signal**2) * np.sqrt(column_count @ columns**2))
    )


def relative_area(features: Lines, area: Array | None) -> Array:
    """With a mean of 1 over the features that have data, and 0 at the others."""
    alive = features.count > 0
    area = np.where(alive, 1.0 if area is None else area, 0)
    if not (np.isfinite(area).all() and area[alive].min() > 0):
        raise InputError("area must be positive at every feature that has data; mask the others")
    return np.asarray(area / area[alive].mean())
