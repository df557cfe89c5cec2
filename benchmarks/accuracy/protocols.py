"""Ways to score an estimate when nobody knows the noise-free matrix."""

from dataclasses import dataclass

import numpy as np
from matrices import Matrix

SEED = 1
HIDDEN_SHARE = 0.1
TIMES_STATED_ERROR = 4
ROW_LOG_SPREAD = 0.5
COLUMN_LOG_SPREAD = 0.3


@dataclass(frozen=True)
class Trial:
    given: Matrix
    target: np.ndarray
    target_weights: np.ndarray  # 0 where an entry is not scored

    def error(self, estimate: np.ndarray) -> float:
        scored = self.target_weights > 0
        misses = estimate.reshape(scored.shape)[scored] - self.target[scored]
        return float(self.target_weights[scored] @ misses**2 / misses.size)


def trials(matrix: Matrix) -> dict[str, Trial]:
    if matrix.is_counts:
        return {"split": split_counts(matrix)}
    return {
        "hidden": hide_entries(matrix),
        "stated": add_noise(matrix, stated=True),
        "unstated": add_noise(matrix, stated=False),
        **({"even": add_even_noise(matrix)} if len(matrix.grid.sample_axes) > 1 else {}),
    }


def hide_entries(matrix: Matrix) -> Trial:
    shown = np.random.default_rng(SEED).uniform(size=matrix.data.shape) >= HIDDEN_SHARE
    given = Matrix(
        matrix.grid,
        np.where(shown, matrix.data, np.nan),
        None if matrix.ivar is None else np.where(shown, matrix.ivar, 0),
    )
    return Trial(given, matrix.data, np.where(shown, 0, matrix.weights))


def add_noise(matrix: Matrix, *, stated: bool) -> Trial:
    random = np.random.default_rng(SEED)
    n_rows, n_columns = matrix.data.shape
    if matrix.ivar is None:
        typical = np.sqrt(np.nanvar(matrix.data, axis=0).mean())
    else:
        typical = TIMES_STATED_ERROR / np.sqrt(np.where(matrix.present, matrix.ivar, 1))
    sigma = typical * np.outer(
        random.lognormal(sigma=ROW_LOG_SPREAD, size=n_rows),
        random.lognormal(sigma=COLUMN_LOG_SPREAD, size=n_columns),
    )
    ivar = matrix.present / sigma**2 if stated else None
    given = Matrix(matrix.grid, random.normal(matrix.data, sigma), ivar)
    return Trial(given, matrix.data, matrix.weights)


def add_even_noise(matrix: Matrix) -> Trial:
    """One stated level for all entries, as BM4D assumes."""
    sigma = TIMES_STATED_ERROR / np.sqrt(np.median(matrix.ivar[matrix.present]))
    noisy = np.random.default_rng(SEED).normal(matrix.data, sigma)
    return Trial(Matrix(matrix.grid, noisy, matrix.present / sigma**2), matrix.data, matrix.weights)


def split_counts(matrix: Matrix) -> Trial:
    # The two halves of a thinned Poisson count are independent and have the same mean.
    first = np.random.default_rng(SEED).binomial(matrix.data.astype(int), 0.5).astype(float)
    given = Matrix(matrix.grid, first, is_counts=True)
    return Trial(given, matrix.data - first, 2 * matrix.weights)
