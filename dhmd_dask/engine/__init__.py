"""Passes over chunked arrays on Dask: planning, cutting into bands, and reduction."""

from dhmd_dask.engine._bands import Bands
from dhmd_dask.engine._cluster import Progress, local_step, run
from dhmd_dask.engine._cost import Cost
from dhmd_dask.engine._cutter import Cutter, NoiseKind
from dhmd_dask.engine._gather import gathering
from dhmd_dask.engine._passes import Passes
from dhmd_dask.engine._plan import Axes, Plan, plan, stored_chunks
from dhmd_dask.engine._products import Products

__all__ = [
    "Axes",
    "Bands",
    "Cost",
    "Cutter",
    "NoiseKind",
    "Passes",
    "Plan",
    "Products",
    "Progress",
    "gathering",
    "local_step",
    "plan",
    "run",
    "stored_chunks",
]
