"""MᵀM over many bands, kept in whichever form is smaller."""

from dataclasses import dataclass, field

import numpy as np
from scipy.linalg.blas import get_blas_funcs, ssyrk

from dhmd_dask.arrays import Array
from dhmd_dask.linalg._thin import product

WIDEST = 2500
"""The most columns whose Gram matrix is worth forming."""
_BATCH = 512


@dataclass
class Gram:
    upper: Array | None = None
    """Only its upper half counts."""
    rows: list[Array] = field(default_factory=list)
    """Rows of M that `upper` does not hold."""

    def extend(self, rows: Array) -> None:
        self.rows.append(rows.astype(np.float32, copy=False))
        width = rows.shape[1]
        enough = _BATCH if self.upper is not None else max(_BATCH, width // 2)
        if width <= WIDEST and sum(map(len, self.rows)) > enough:
            if self.upper is None:
                self.upper = np.zeros((width, width), np.float32, order="F")
            rows = np.concatenate(self.rows) if len(self.rows) > 1 else self.rows[0]
            turned = rows.flags.f_contiguous
            self.upper = ssyrk(
                1, rows if turned else rows.T, 1, self.upper, turned, overwrite_c=True
            )
            self.rows = []

    def __add__(self, other: Gram) -> Gram:
        uppers = [gram.upper for gram in (self, other) if gram.upper is not None]
        total = Gram(
            np.add(*uppers) if len(uppers) == 2 else uppers[0].copy("F") if uppers else None
        )
        for rows in self.rows + other.rows:
            total.extend(rows)
        return total

    def times(self, thin: Array) -> Array:
        if len(self.rows) > 1:
            self.rows = [np.concatenate(self.rows)]
        image = np.zeros(thin.shape)
        for rows in self.rows:
            image += product(rows.T, product(rows, thin))
        if self.upper is not None:
            image += get_blas_funcs("symm", [self.upper])(1, self.upper, thin)
        return image
