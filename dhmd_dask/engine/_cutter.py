"""Turn N-dimensional blocks into a checked band of rows, and results back into blocks."""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from dhmd_dask.arrays import Array, dense, float_type
from dhmd_dask.engine._plan import Plan
from dhmd_dask.errors import InputError
from dhmd_dask.model import drifting_precision
from dhmd_dask.noise import Covariance
from dhmd_dask.solve import Band

type NoiseKind = Literal["ivar", "sigma"]

_LAGGED, _LAGGED_ENTRIES = 4, 2**21


@dataclass(frozen=True)
class Cutter:
    plan: Plan
    kinds: tuple[NoiseKind, ...]
    dims: tuple[Hashable, ...]
    label: str
    row_covariance: Covariance | None = None
    """If there is one, bands must be cut along the first row axis alone."""
    drift_axis: int | None = None
    """Of the band's axes, the one along which to follow noise of drifting size."""
    reach: int = 0
    """How far along each axis the blocks reach into their neighbours."""

    def band(self, blocks: Sequence[Any], index: tuple[int, ...]) -> Band:
        """From a block of the data and one of each noise array."""
        block = dense(blocks[0])
        values = self._flat(block, block.shape, float_type(block.dtype))
        ivar = [
            self._precision(dense(noise), kind, block.shape, index)
            for kind, noise in zip(self.kinds, blocks[1:], strict=True)
        ]
        seen = np.ones((1, 1), bool)
        with np.errstate(all="ignore"):
            complete = np.isfinite(np.ones(len(values), values.dtype) @ values).all()
        if not complete or any(factor.min() == 0 for factor in ivar):
            weighted = Band(values, tuple(ivar)).observed()
            seen = np.isfinite(values)
            if not complete and (infinite := np.isinf(values)).any():
                problem = f"{self.label} is infinite"
                self._refuse(infinite & weighted, index, problem, "set it to NaN to mark a gap")
            if weighted.size > 1 or not weighted.all():
                seen &= weighted
            # On the bits, because np.where is several times slower on scattered gaps.
            values = (values.view(f"i{values.itemsize}") * seen).view(values.dtype)
        plan, start = self.plan, self.plan.rows_before(index)
        row_shape, column_shape = (
            tuple(self._sizes(axes, index)) for axes in (plan.row_axes, plan.column_axes)
        )
        if self.drift_axis is not None:
            shape = row_shape + column_shape
            observed = np.broadcast_to(seen, values.shape).reshape(shape)
            precision = drifting_precision(values.reshape(shape), observed, self.drift_axis)
            ivar.append(precision.reshape(values.shape))
        stride = max(math.prod(plan.grid) // max(_LAGGED, _LAGGED_ENTRIES // plan.band_entries), 1)
        covariance = self.row_covariance
        return Band(
            *(values, (seen, *ivar), row_shape, column_shape),
            covariance=covariance and covariance.restricted(start, start + len(values)),
            start=start,
            lagged=bool(np.ravel_multi_index(index, plan.grid) % stride == 0),
        )

    def block(self, matrix: Array, index: tuple[int, ...]) -> Array:
        """A band-shaped result in the input's axes."""
        order = self.plan.row_axes + self.plan.column_axes
        block = matrix.reshape(self._sizes(order, index))[self._own(order, index)]
        return block.transpose(np.argsort(order).tolist())

    def per_row(self, table: Array, index: tuple[int, ...]) -> Array:
        """One row of results for each row, with the row axes first."""
        axes = self.plan.row_axes
        return table.reshape(*self._sizes(axes, index), table.shape[1])[self._own(axes, index)]

    def _sizes(self, axes: Sequence[int], index: tuple[int, ...]) -> list[int]:
        return [sum(self._extent(axis, index)) for axis in axes]

    def _own(self, axes: Sequence[int], index: tuple[int, ...]) -> tuple[slice, ...]:
        extents = (self._extent(axis, index) for axis in axes)
        return tuple(slice(before, before + size) for before, size, _ in extents)

    def _extent(self, axis: int, index: tuple[int, ...]) -> tuple[int, int, int]:
        """The margin before a block, its own length, and the margin after it."""
        cut, at = self.plan.chunks[axis], index[axis]
        before, after = (
            min(cut[i], self.reach) if 0 <= i < len(cut) else 0 for i in (at - 1, at + 1)
        )
        return before, cut[at], after

    def _flat(self, block: Array, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Array:
        """As a matrix. A side along which the block is wholly broadcast keeps size 1."""
        sides = self.plan.row_axes, self.plan.column_axes
        full = list(block.shape)
        for axes in sides:
            if any(block.shape[axis] > 1 for axis in axes):
                for axis in axes:
                    full[axis] = shape[axis]
        turned = np.broadcast_to(block, full).transpose(sides[0] + sides[1])
        rows = math.prod(full[axis] for axis in sides[0])
        return np.ascontiguousarray(turned, dtype).reshape(rows, -1)

    def _precision(
        self, block: Array, kind: NoiseKind, shape: tuple[int, ...], index: tuple[int, ...]
    ) -> Array:
        values = self._flat(block, shape, float_type(block.dtype))
        if kind == "sigma":
            problem = "sigma is zero or negative"
            self._refuse(values <= 0, index, problem, "use inf or NaN to mark a gap")
            values = np.square(values, dtype=float) ** -1
        if not (values.min() >= 0 and values.max() < np.inf):
            self._refuse(values < 0, index, "ivar is negative", "use 0 to mark a gap")
            self._refuse(np.isinf(values), index, "ivar is infinite", "give a finite precision")
            values = np.nan_to_num(values)
        return values

    def _refuse(self, bad: Array, index: tuple[int, ...], problem: str, remedy: str) -> None:
        if not bad.any():
            return
        place = {}
        flat = np.unravel_index(bad.argmax(), bad.shape)
        for axes, at in zip((self.plan.row_axes, self.plan.column_axes), flat, strict=True):
            for axis, within in zip(
                axes, np.unravel_index(at, self._sizes(axes, index)), strict=True
            ):
                start = sum(self.plan.chunks[axis][: index[axis]]) - self._extent(axis, index)[0]
                place[axis] = start + within
        where = ", ".join(f"{self.dims[axis]}={place[axis]}" for axis in sorted(place))
        raise InputError(f"{problem} at {where}; {remedy}")
