"""What a job will take, from shapes alone."""

import math
from dataclasses import dataclass

from dhmd_dask.engine._plan import Chunks, Plan
from dhmd_dask.solve import WIDEST

_INTERPRETER = 230e6
_SLAB_WORK = 110e6
_USUAL_SLOTS = 16
_PARTIAL_SUMS = 6
"""A worker holds this many while the reduction catches up."""


@dataclass(frozen=True)
class Cost:
    bands: int
    band_bytes: int
    reads: int
    """How many bands share a stored chunk."""
    passes: tuple[int, int]
    """The usual least and most."""
    peak_bytes: int
    """For a worker with one thread, through the fit and the write."""

    @classmethod
    def of(cls, plan: Plan, stored: Chunks, itemsize: int, *, has_ivar: bool) -> "Cost":
        n, d = plan.matrix_shape
        band, chunk = (itemsize * math.prod(map(max, chunks)) for chunks in (plan.chunks, stored))
        reads = math.prod(-(-max(a) // max(b)) for a, b in zip(stored, plan.chunks, strict=True))
        # The data, a copy with its gaps zeroed and their mask, and the denoised band.
        held = (3.25 + 1.25 * has_ivar) * band + 2 * chunk
        sums = 8 * min(d, WIDEST) ** 2 + 8 * d * (_USUAL_SLOTS + 8 + has_ivar * _USUAL_SLOTS**2)
        peak = _INTERPRETER + _SLAB_WORK + held + (1 if plan.in_memory else _PARTIAL_SUMS) * sums
        passes = (1, 1) if plan.in_memory else (2, 3) if d <= WIDEST and n >= 100 * d else (3, 6)
        return cls(math.prod(plan.grid), band, reads, passes, int(peak))
