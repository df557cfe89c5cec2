"""What a job will take, from shapes alone."""

import math
from dataclasses import dataclass

from dhmd_dask.engine._plan import Chunks, Plan
from dhmd_dask.linalg import WIDEST

_INTERPRETER = 230e6
_SLAB_WORK = 110e6
_USUAL_RANK = 15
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
    """For a worker with one thread, through the fit and the write, at up to `rank` components."""
    rank: int
    component_bytes: int
    """What each further component adds."""

    @classmethod
    def of(cls, plan: Plan, stored: Chunks, itemsize: int, *, has_ivar: bool) -> Cost:
        n, d = plan.matrix_shape
        band, chunk = (itemsize * math.prod(map(max, chunks)) for chunks in (plan.chunks, stored))
        reads = math.prod(-(-max(a) // max(b)) for a, b in zip(stored, plan.chunks, strict=True))
        # The data, its next neighbour, a copy with margins, one with its gaps zeroed and their
        # mask, and the denoised band.
        held = (5.25 + 4.25 * has_ivar) * band + 2 * chunk
        copies = 1 if plan.in_memory else _PARTIAL_SUMS
        # Each line of a band or column has a mean, a variance and their single-precision copies.
        # A column also has a gradient in every partial sum, and with weights a curvature.
        component = 24 * (d + band // itemsize // d) + 4 * d * copies * (1 + has_ivar)
        sums = 8 * min(d, WIDEST) ** 2 + 8 * 8 * d
        peak = _INTERPRETER + _SLAB_WORK + held + copies * sums + (_USUAL_RANK + 1) * component
        passes = (1, 1) if plan.in_memory else (2, 4) if d <= WIDEST and n >= 100 * d else (3, 7)
        return cls(math.prod(plan.grid), band, reads, passes, int(peak), _USUAL_RANK, component)
