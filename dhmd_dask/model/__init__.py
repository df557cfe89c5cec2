"""The parts of the model: the likelihood, outliers, noise levels, correlation and the prior."""

from dhmd_dask.model._correlation import LAGS, Correlation
from dhmd_dask.model._histograms import Additive, Histogram, RowHistograms
from dhmd_dask.model._levels import Levels, least_scatter_cost
from dhmd_dask.model._likelihood import LIKELIHOODS, Likelihood, Normal, Poisson
from dhmd_dask.model._outliers import Outliers
from dhmd_dask.model._prior import Brightness
from dhmd_dask.model._spread import Spread, per_slot
from dhmd_dask.model._state import Lines, Model, Population, Side

__all__ = [
    "LAGS",
    "LIKELIHOODS",
    "Additive",
    "Brightness",
    "Correlation",
    "Histogram",
    "Levels",
    "Likelihood",
    "Lines",
    "Model",
    "Normal",
    "Outliers",
    "Poisson",
    "Population",
    "RowHistograms",
    "Side",
    "Spread",
    "least_scatter_cost",
    "per_slot",
]
