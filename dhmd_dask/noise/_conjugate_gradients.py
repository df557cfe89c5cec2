"""Preconditioned conjugate gradients, for the solves that have no direct method."""

from collections.abc import Callable

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.errors import InputError
from dhmd_dask.noise._checks import not_positive_definite

_TOLERANCE = 1e-12
_MAX_STEPS = 5000


def conjugate_gradients(
    multiply: Callable[[Array], Array], precondition: Callable[[Array], Array], x: Array
) -> Array:
    """M⁻¹ x for each column of x, given functions that apply M and an approximate inverse."""
    solution, residual = np.zeros_like(x), x.copy()
    direction = precondition(residual)
    # Measured through the preconditioner, the residual is fair to quiet and noisy lines alike.
    energy = _dots(residual, direction)
    goal = _TOLERANCE**2 * energy
    for _ in range(_MAX_STEPS):
        active = energy > goal
        if not active.any():
            return np.where(np.isfinite(energy), solution, np.nan)
        image = multiply(direction)
        curvature = np.where(active, _dots(direction, image), np.inf)
        if np.any(curvature <= 0):
            raise not_positive_definite("the covariance")
        solution += energy / curvature * direction
        residual -= energy / curvature * image
        improvement = precondition(residual)
        previous, energy = np.where(active, energy, np.inf), _dots(residual, improvement)
        direction = improvement + energy / previous * direction
    raise InputError("the covariance is too close to singular; add variance on the diagonal")


def _dots(x: Array, y: Array) -> Array:
    return np.asarray(np.einsum("ij,ij->j", x, y))
