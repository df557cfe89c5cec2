"""Fits of rows that are in memory: a whole small matrix, or the pilot sample of a large one."""

from dataclasses import dataclass, replace

import numpy as np

from dhmd_dask.errors import InputError
from dhmd_dask.model import Likelihood, Model, Normal
from dhmd_dask.solve._band import Band
from dhmd_dask.solve._choice import excerpt, first_poisson, likelier, may_be_counts
from dhmd_dask.solve._fit import Fit
from dhmd_dask.solve._loop import converge
from dhmd_dask.solve._settings import Settings
from dhmd_dask.solve._sketch import Sketch
from dhmd_dask.solve._start import UNSEEN_NOISE, first_model, with_components_of
from dhmd_dask.solve._sums import Request, Summary, sketched, summarise

_ROUGH = 20.0
"""The factor on the tolerance of a fit that is only a start."""


@dataclass(frozen=True)
class InMemory:
    band: Band

    def summarise(self, request: Request) -> Summary:
        return summarise([self.band], request)

    def sketch(self, request: Request) -> Sketch:
        return sketched([self.band], request)


def fit_in_memory(band: Band, settings: Settings) -> Fit:
    likelihood = _likelihood(band, settings)
    model = first_model(band, settings, likelihood, exact=True)
    if model.has_covariance:
        # The exact search is for white signal, and all but hides one as smooth as the noise.
        model = with_components_of(model, settings.plain or _plain(band, settings, likelihood))
    return converge(InMemory(band), _keeping_scores(model, len(band.values)), settings)


def fit_pilot(sample: Band, settings: Settings, n_rows: int) -> Model:
    """A start for `converge` over all `n_rows`."""
    if settings.plain is not None:
        model = first_model(sample, settings, Normal(), exact=True)
        return with_components_of(model, settings.plain)
    model = fit_in_memory(replace(sample, start=0), _rough(settings)).model
    # A column that the sample missed must neither sway the rows nor be taken for outliers.
    unseen = (model.columns.count == 0) & (not model.has_covariance)
    columns = replace(model.columns, noise=model.columns.noise * np.where(unseen, UNSEEN_NOISE, 1))
    histograms = model.histograms.times(n_rows / len(sample.values))
    model = replace(model, columns=columns, histograms=histograms, in_sample=False, damping=1.0)
    return _keeping_scores(model, n_rows)


def _likelihood(sample: Band, settings: Settings) -> Likelihood:
    if settings.likelihood != "poisson" and not may_be_counts(sample, settings):
        return Normal()
    if sample.values.min() < 0:
        raise InputError("the Poisson likelihood needs data that are not negative; leave it out")
    if not sample.values.any():
        raise InputError("the Poisson likelihood found no counts to start from; leave it out")
    part = excerpt(sample)
    own = Settings(settings.offset, seed=settings.seed, outliers=settings.outliers)
    chosen, poisson = likelier(part, _plain(part, own, first_poisson(part)))
    return poisson if settings.likelihood == "poisson" else chosen


def _plain(band: Band, settings: Settings, likelihood: Likelihood) -> Model:
    """A rough fit that uses no covariance exactly."""
    start = first_model(band, settings, likelihood, exact=False)
    return converge(InMemory(band), start, _rough(settings)).model


def _rough(settings: Settings) -> Settings:
    return replace(settings, tolerance=_ROUGH, rough=True)


def _keeping_scores(model: Model, n_rows: int) -> Model:
    """Rows need their scores kept only as the short side, where they take less than the model."""
    short = n_rows <= len(model.stated) and not model.has_covariance
    return replace(model, scores=np.zeros((n_rows, 0)) if short else None)
