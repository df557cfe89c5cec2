"""The parts of the model: likelihood, outliers, noise levels, correlation, priors, local signal."""

from dhmd_dask.model._correlation import LAGS, Correlation
from dhmd_dask.model._haar import Box
from dhmd_dask.model._histograms import Additive, Histogram, RowHistograms
from dhmd_dask.model._levels import Levels, least_scatter_cost
from dhmd_dask.model._likelihood import LIKELIHOODS, Likelihood, Normal, Poisson
from dhmd_dask.model._local import Local, Patch, local_signal
from dhmd_dask.model._order import neighbour_products, order_scores
from dhmd_dask.model._outliers import Outliers
from dhmd_dask.model._prior import Brightness
from dhmd_dask.model._profile import drifting_axis, drifting_precision
from dhmd_dask.model._screen import box_around
from dhmd_dask.model._smooth import smoothed
from dhmd_dask.model._spread import Spread, per_slot
from dhmd_dask.model._state import Lines, Model, Population, Side

__all__ = [
    "LAGS",
    "LIKELIHOODS",
    "Additive",
    "Box",
    "Brightness",
    "Correlation",
    "Histogram",
    "Levels",
    "Likelihood",
    "Lines",
    "Local",
    "Model",
    "Normal",
    "Outliers",
    "Patch",
    "Poisson",
    "Population",
    "RowHistograms",
    "Side",
    "Spread",
    "box_around",
    "drifting_axis",
    "drifting_precision",
    "least_scatter_cost",
    "local_signal",
    "neighbour_products",
    "order_scores",
    "per_slot",
    "smoothed",
]
