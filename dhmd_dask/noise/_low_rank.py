"""Independent lines plus a few shared modes."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.noise._checks import finite_array, positive_vector
from dhmd_dask.noise._covariance import Covariance, Solver, solver_by_shift
from dhmd_dask.noise._eigen import EXACT_LINES, eigenvalues
from dhmd_dask.theory import Spectrum


class LowRankPlusDiagonal(Covariance):
    """C = factors factorsᵀ + diag(variances), with `factors` of shape (size, rank)."""

    def __init__(self, factors: ArrayLike, variances: ArrayLike) -> None:
        self.factors = finite_array(factors, "factors", 2)
        self.variances = positive_vector(variances, "variances")
        self.size = self.variances.size
        if len(self.factors) != self.size:
            raise InputError(f"factors has shape {self.factors.shape}; give ({self.size}, rank)")

    def diagonal(self) -> Array:
        return np.asarray(self.variances + np.einsum("ij,ij->i", self.factors, self.factors))

    def sample(self, rng: np.random.Generator, k: int) -> Array:
        draws: Array = self.factors @ rng.standard_normal((self.factors.shape[1], k))
        draws += np.sqrt(self.variances)[:, None] * rng.standard_normal((self.size, k))
        return draws

    def _matvec(self, x: Array) -> Array:
        return np.asarray(self.variances[:, None] * x + self.factors @ (self.factors.T @ x))

    def _solve(self, x: Array, shifts: Array) -> Array:
        return solver_by_shift(self._woodbury)(x, shifts)

    def _woodbury(self, x: Array, shift: float) -> Array:
        shifted = self.variances[:, None] + shift
        weighted = self.factors / shifted
        core = np.eye(self.factors.shape[1]) + self.factors.T @ weighted
        return np.asarray((x - self.factors @ np.linalg.solve(core, weighted.T @ x)) / shifted)

    def _scaled_solver(self, deviations: Array) -> Solver:
        factors, variances = self.factors * deviations[:, None], self.variances * deviations**2
        return LowRankPlusDiagonal(factors, variances)._solve

    def _restricted(self, start: int, stop: int) -> Covariance:
        return LowRankPlusDiagonal(self.factors[start:stop], self.variances[start:stop])

    def _arguments(self) -> dict[str, Any]:
        return {"factors": self.factors, "variances": self.variances}

    def _long_spectrum(self) -> Spectrum:
        """Among lines of equal variance, a rotation confines the factors to `rank` of them.

        So lines are grouped by variance, and only a small matrix is left to decompose.
        """
        rank = self.factors.shape[1]
        if rank == 0:
            return Spectrum(self.variances)
        order = np.argsort(self.variances)
        ascending = self.variances[order]
        levels = np.geomspace(ascending[0], ascending[-1], np.clip(EXACT_LINES // rank, 8, 256))
        factors, variances, weights = [], [], np.zeros(self.size)
        for group in np.split(order, np.searchsorted(ascending, levels[1:-1])):
            if group.size <= rank:
                factors.append(self.factors[group])
                variances.append(self.variances[group])
            else:
                factors.append(np.asarray(np.linalg.qr(self.factors[group], mode="r")))
                variances.append(np.full(rank, 1 / np.mean(1 / self.variances[group])))
                weights[group] = 1 - rank / group.size
        core = LowRankPlusDiagonal(np.concatenate(factors), np.concatenate(variances))
        return Spectrum(
            np.append(self.variances, eigenvalues(core.dense())),
            np.append(weights, np.ones(core.size)),
        )
