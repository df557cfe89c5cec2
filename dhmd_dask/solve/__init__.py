"""The estimator. It knows nothing of storage, and asks a `Matrix` for passes over its rows."""

from dhmd_dask.solve._axes import covariance_level, usable_share
from dhmd_dask.solve._band import Band
from dhmd_dask.solve._design import Design
from dhmd_dask.solve._fit import Fit
from dhmd_dask.solve._loop import converge
from dhmd_dask.solve._point import Matrix
from dhmd_dask.solve._rows import SolvedRows, solve_rows
from dhmd_dask.solve._sample import fit_in_memory, fit_pilot
from dhmd_dask.solve._settings import Settings
from dhmd_dask.solve._sketch import Sketch
from dhmd_dask.solve._slab import Slab
from dhmd_dask.solve._sums import Request, Summary, sketched, summarise

__all__ = [
    "Band",
    "Design",
    "Fit",
    "Matrix",
    "Request",
    "Settings",
    "Sketch",
    "Slab",
    "SolvedRows",
    "Summary",
    "converge",
    "covariance_level",
    "fit_in_memory",
    "fit_pilot",
    "sketched",
    "solve_rows",
    "summarise",
    "usable_share",
]
