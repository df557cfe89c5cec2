"""The estimator for given Ξ, Σ and λ, and its use on a matrix."""

import math
from functools import cached_property
from typing import Any

import dask.array as da
import numpy as np
from numpy.typing import ArrayLike

from dhmd_dask import engine, theory
from dhmd_dask.api import svd
from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.noise import Covariance, as_covariance
from dhmd_dask.published._fit import Fit, Readout
from dhmd_dask.published._functions import MatrixFunction, Side
from dhmd_dask.published._units import Units, paper_scale
from dhmd_dask.theory.spikes import Bulk, Scaling


class Estimator:
    """Takes the top singular pair of A* = G1(Ξ) A F1(Σ), and reads it out through G2 and F2.

    Args:
        row_cov: Ξ, as variances, a matrix or a `noise` object. It has no 1/n in either units.
        column_cov: Σ, likewise.
        strength: λ. In data units the signal's rms per entry is λ/√n.
        times_critical: λ/λ_c, in place of `strength`. `simulate` and `denoise` use this scale.
    """

    def __init__(
        self,
        row_cov: Covariance | ArrayLike,
        column_cov: Covariance | ArrayLike,
        *,
        strength: float | None = None,
        times_critical: float | None = None,
    ) -> None:
        given = [value for value in (strength, times_critical) if value is not None]
        if len(given) != 1 or not 0 < given[0] < math.inf:
            raise InputError("give one positive number: strength (λ) or times_critical (λ/λ_c)")
        xi, sigma = _covariance(row_cov, "row_cov"), _covariance(column_cov, "column_cov")
        self.shape = xi.size, sigma.size
        noise = xi.spectrum(), sigma.spectrum(), xi.size / sigma.size
        self.critical_strength = theory.critical_strength(*noise)
        self.strength = given[0] * (self.critical_strength if strength is None else 1)
        self.limit = limit = theory.fixed_point(self.strength, *noise)
        self._rows = Side(xi, self.strength, limit.row_shift, limit.row_signal, limit.row_alignment)
        self._columns = Side(
            sigma, self.strength, limit.column_shift, limit.column_signal, limit.column_alignment
        )

    @property
    def recoverable(self) -> bool:
        """Whether λ is above the threshold. If not, a fit has singular values but no read-outs."""
        return self.limit.row_signal > 0

    @property
    def G1(self) -> MatrixFunction:
        """λ^½ (Ξ (α + Ξ))^-½."""
        return self._rows.first

    @property
    def F1(self) -> MatrixFunction:
        """λ^½ (Σ (β + Σ))^-½."""
        return self._columns.first

    def G2(self, *, unbiased: bool = False) -> MatrixFunction:
        """Ξ^½ (α + Ξ)^-½ for the posterior mean; times a + Ξ for the unbiased read-out."""
        return self._rows.second_unbiased if unbiased else self._rows.second

    def F2(self, *, unbiased: bool = False) -> MatrixFunction:
        """Σ^½ (β + Σ)^-½ for the posterior mean; times b + Σ for the unbiased read-out."""
        return self._columns.second_unbiased if unbiased else self._columns.second

    @cached_property
    def noise_edge(self) -> float:
        """The limit of the second singular value of A*, and below the threshold of the first."""

        def scaling(side: Side) -> Scaling:
            spectrum = side.covariance.spectrum()
            weight = self.strength / (side.shift + spectrum.values)
            return Scaling(weight, 1 / spectrum.values, spectrum.weights * side.covariance.size)

        return math.sqrt(Bulk(scaling(self._rows), scaling(self._columns)).edge / self.shape[0])

    def preprocessed(self, data: Any, *, units: Units, var: str | None = None) -> da.Array:
        """The lazy matrix A*. Correlation along the long side makes computing it a rechunk."""
        _, matrix, scale = self._opened(data, units, var)
        weighted = self._rows.weighted(matrix * np.float64(scale))
        both: da.Array = self._columns.weighted(weighted.T).T
        return both

    def fit(
        self,
        data: Any,
        *,
        units: Units,
        n_values: int = 1,
        tol: float = 1e-3,
        var: str | None = None,
        random_state: int = 0,
    ) -> Fit:
        """The top `n_values` singular values of A* and both read-outs, without forming A*.

        `units` is "data" if the noise covariance is Ξ ⊗ Σ, and "paper" if it is that over n.
        The other arguments are those of `svd`.
        """
        products, matrix, scale = self._opened(data, units, var)
        sides = self._rows, self._columns
        streamed, held = sides[::-1] if products.transposed else sides
        metric = streamed.metric
        values, vectors = svd.leading_pairs(
            products,
            n_values,
            tol,
            random_state,
            metric(np.ones(streamed.covariance.size)) if streamed.independent else metric,
            held.metric,
        )
        readouts = None
        if self.recoverable:
            if not values[0]:
                raise InputError("the data are all zero, so they have no component to read out")
            # The singular vectors are G1 A F1² x and F1 x, and G2 G1 ∝ (α + Ξ)⁻¹: no root is left.
            field = products.times(held.metric(vectors[:, :1]))
            means = streamed.posterior_mean(field[:, 0]), held.posterior_mean(vectors[:, 0])
            u, v = means[::-1] if products.transposed else means
            readouts = self._readouts(u, v, self.strength / self.shape[0] / scale, matrix)
        multiple = self.strength / self.critical_strength
        return Fit(scale * values, products.n_passes, multiple, readouts)

    def _readouts(
        self, u: Array, v: Array, amplitude: float, like: da.Array
    ) -> tuple[Readout, Readout]:
        shrunk = amplitude * self.limit.unbiased_row_overlap * self.limit.unbiased_column_overlap
        unbiased = Readout.of(self._rows.unbiased(u), self._columns.unbiased(v), shrunk, like)
        return Readout.of(u, v, amplitude, like), unbiased

    def _opened(
        self, data: Any, units: Units, var: str | None
    ) -> tuple[engine.Products, da.Array, float]:
        """The engine, the matrix as it was given, and the factor that makes it the paper's A."""
        products = svd.open_products(data, var)
        matrix = products.matrix.T if products.transposed else products.matrix
        if matrix.shape != self.shape:
            raise InputError(f"the data have shape {matrix.shape} but the noise has {self.shape}")
        return products, matrix, paper_scale(matrix, units, self._rows, self._columns)


def _covariance(value: Covariance | ArrayLike, name: str) -> Covariance:
    if isinstance(value, Covariance):
        return value
    if not np.ndim(value):
        raise InputError(f"{name} is {value!r}; give a variance for each line, or a covariance")
    return as_covariance(value, np.shape(value)[0], name)
