"""The estimator. It knows nothing of storage, and asks a `Matrix` for passes over its rows."""

from dhmd_dask.solve._band import Band
from dhmd_dask.solve._catalogue import Catalogue, score_distance
from dhmd_dask.solve._fit import Fit
from dhmd_dask.solve._gram import WIDEST
from dhmd_dask.solve._krylov import Eigenpairs, leading_eigenpairs
from dhmd_dask.solve._learned import Learned
from dhmd_dask.solve._loop import Matrix, converge, fit_in_memory, fit_pilot
from dhmd_dask.solve._model import Model, Side
from dhmd_dask.solve._pace import OUT_OF_CORE
from dhmd_dask.solve._readout import Readout, Table
from dhmd_dask.solve._sketch import Sketch
from dhmd_dask.solve._start import Settings
from dhmd_dask.solve._stored import from_arrays, to_arrays
from dhmd_dask.solve._sums import Request, Summary, sketched, summarise

__all__ = [
    "OUT_OF_CORE",
    "WIDEST",
    "Band",
    "Catalogue",
    "Eigenpairs",
    "Fit",
    "Learned",
    "Matrix",
    "Model",
    "Readout",
    "Request",
    "Settings",
    "Side",
    "Sketch",
    "Summary",
    "Table",
    "converge",
    "fit_in_memory",
    "fit_pilot",
    "from_arrays",
    "leading_eigenpairs",
    "score_distance",
    "sketched",
    "summarise",
    "to_arrays",
]
