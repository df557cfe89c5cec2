"""A few rows of the residual, kept whole for the driver."""

from dataclasses import dataclass, replace

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.solve._rows import SolvedRows
from dhmd_dask.solve._slab import Slab

_ENTRIES, _ROWS = 2**19, (8, 128)


@dataclass(frozen=True)
class Reservoir:
    """The rows of highest priority, highest first."""

    priority: Array
    residual: Array
    """In units of the columns' noise, with the outliers put back."""
    weight: Array
    """Each entry's precision, leaving out its row's own level."""
    noise: Array
    """That level."""
    scores: Array

    @classmethod
    def empty(cls, width: int, slots: int) -> Reservoir:
        rows = np.zeros((0, width), np.float32)
        return cls(np.zeros(0), rows, rows, np.zeros(0), np.zeros((0, slots)))

    def __add__(self, other: Reservoir) -> Reservoir:
        pairs = zip(vars(self).values(), vars(other).values(), strict=True)
        best = np.argsort(-np.r_[self.priority, other.priority], kind="stable")[: self._size]
        return Reservoir(*(np.concatenate(pair)[best] for pair in pairs))

    def offered(self, slab: Slab, solved: SolvedRows, priority: Array) -> Reservoir:
        bar = self.priority[-1] if len(self.priority) == self._size else -np.inf
        rows = np.flatnonzero((priority > bar) & (solved.lines.count > 0))
        if not len(rows := np.sort(rows[np.argsort(-priority[rows])[: self._size]])):
            return self
        residual, outliers = slab.values[rows].astype(np.float32), solved.outliers
        among = np.isin(outliers.row, rows)
        place = np.searchsorted(rows, outliers.row[among]), outliers.column[among]
        residual[place] = outliers.residual[among]
        weights, lines = solved.weights.of_rows(rows), solved.lines
        weight = weights.times(weights.row[:, None]).astype(np.float32)
        return self + Reservoir(
            priority[rows], residual, weight, lines.noise[rows], lines.mean[rows]
        )

    def after(self, change: Array) -> Reservoir:
        """With the residual that is left once the columns' means have moved by this."""
        return replace(self, residual=self.residual - self.scores.astype(change.dtype) @ change.T)

    @property
    def _size(self) -> int:
        return int(np.clip(_ENTRIES // self.residual.shape[1], *_ROWS))
