"""The noise edge of a scaled matrix, and what an eigenvalue above it says about the signal."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import brentq

from dhmd_dask.arrays import Array


@dataclass(frozen=True)
class Scaling:
    """One side of M = Ω^½ (W + t (√a u)(√b v)ᵀ) F^½, for white W and standard normal u, v."""

    weight: Array
    """Ω or F, by class of line."""
    signal: Array
    """a or b: the signal-to-noise ratio that a line is expected to have, up to t²."""
    count: Array
    """How many lines each class holds."""

    def gain(self, feedback: float) -> Array:
        return self.weight / (1 - feedback * self.weight)

    def total(self, values: Array) -> float:
        return float(self.count @ values)

    @property
    def most_feedback(self) -> float:
        return (1 - 1e-12) / float(self.weight.max())


@dataclass(frozen=True)
class Spike:
    """An eigenvector y gives the field h = (y / √F) (1 - feedback F) ∝ √b v + noise."""

    energy: float
    """t²."""
    feedback: float
    field_noise: float
    """The variance of the noise in h, once h is scaled to hold √b v."""


@dataclass(frozen=True)
class Bulk:
    """The eigenvalues of MᵀM, from the Dyson equation of a separable variance profile."""

    rows: Scaling
    columns: Scaling

    @cached_property
    def edge(self) -> float:
        """The largest eigenvalue that noise alone gives, in the limit."""
        return self._state(self._edge_feedback)[0]

    @cached_property
    def fluctuation(self) -> float:
        """The Tracy-Widom scale of the largest noise eigenvalue."""
        at_edge = self._edge_feedback
        inside = at_edge - 0.01 * min(at_edge, self.columns.most_feedback - at_edge)
        rise = self._state(inside)[0] - self.edge
        return float(np.cbrt(rise / (self._trace(inside) - self._trace(at_edge)) ** 2))

    def spike(self, eigenvalue: float) -> Spike:
        """The signal that puts an eigenvalue here, above the edge."""
        rows, columns, at_edge = self.rows, self.columns, self._edge_feedback
        least = 0.5 * rows.total(rows.weight) / eigenvalue
        feedback = brentq(lambda s: self._state(s)[0] - eigenvalue, least, at_edge, xtol=1e-300)
        _, left, right = self._state(feedback)
        right_alignment = columns.total(right * columns.signal)
        energy = 1 / (rows.total(left * rows.signal) * right_alignment)
        noise = energy * right_alignment**2 * rows.total(left**2 * rows.signal)
        noise += rows.total(left**2) * columns.total(right**2 * columns.signal)
        return Spike(energy, feedback, noise / (1 - self._loop_gain(feedback)))

    @cached_property
    def _edge_feedback(self) -> float:
        most = self.columns.most_feedback
        return float(brentq(lambda s: self._loop_gain(s) - 1, 1e-12 * most, most, xtol=1e-300))

    def _state(self, feedback: float) -> tuple[float, Array, Array]:
        """The eigenvalue at which the columns have this feedback, and both sides' gains there."""
        rows, right = self.rows, self.columns.gain(feedback)
        shared = feedback * self.columns.total(right)
        row_feedback = rows.most_feedback

        def excess(value: float) -> float:
            return value * rows.total(rows.gain(value)) - shared

        if excess(row_feedback) > 0:
            row_feedback = brentq(excess, 0, row_feedback, xtol=1e-300, maxiter=200)
        left = rows.gain(row_feedback)
        eigenvalue = rows.total(left) / feedback
        return eigenvalue, left, right / eigenvalue

    def _loop_gain(self, feedback: float) -> float:
        """How much noise grows in one round of message passing; 1 at the edge."""
        _, left, right = self._state(feedback)
        return self.rows.total(left**2) * self.columns.total(right**2)

    def _trace(self, feedback: float) -> float:
        """The trace of the resolvent of MᵀM."""
        return self.columns.total(self._state(feedback)[2] / self.columns.weight)


def critical_shifts(
    rows: Array, row_count: Array, columns: Array, column_count: Array
) -> tuple[float, float]:
    """α and β at the critical strength, from each side's signal-to-noise ratios."""
    critical = 1 / np.sqrt((row_count @ rows**2) * (column_count @ columns**2))
    return critical * (column_count @ columns), critical * (row_count @ rows)
