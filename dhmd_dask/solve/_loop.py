"""The fit: a pass over the rows, a small update, a search for components, and a stop test."""

import logging
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.solve._band import Band
from dhmd_dask.solve._calibration import with_tail
from dhmd_dask.solve._columns import updated
from dhmd_dask.solve._echo import Echo
from dhmd_dask.solve._fit import Fit
from dhmd_dask.solve._gauge import regauged, with_unit_row_noise
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._pace import IN_MEMORY, PILOT, Effort, Pace
from dhmd_dask.solve._progress import change
from dhmd_dask.solve._residual import Residual
from dhmd_dask.solve._schedule import Schedule
from dhmd_dask.solve._search import Searcher
from dhmd_dask.solve._sketch import Sketch
from dhmd_dask.solve._start import UNSEEN_NOISE, Settings, first_model
from dhmd_dask.solve._sums import Request, Summary, sketched, summarise
from dhmd_dask.solve._views import View

logger = logging.getLogger(__name__)


class Matrix(Protocol):
    def summarise(self, request: Request) -> Summary:
        """One pass over all rows."""

    def sketch(self, request: Request) -> Sketch:
        """One pass, for the request's one view alone."""


@dataclass(frozen=True)
class InMemory:
    band: Band

    def summarise(self, request: Request) -> Summary:
        return summarise([self.band], request)

    def sketch(self, request: Request) -> Sketch:
        return sketched([self.band], request)


def fit_in_memory(band: Band, settings: Settings, effort: Effort = IN_MEMORY) -> Fit:
    """The exact use of a covariance takes the signal to be white, and all but hides one that is as
    smooth as the noise. The residual then fails to whiten, and the plain fit is made instead.

    A covariance that is an estimate came from such a fit, which the caller still has.
    """
    fit = converge(InMemory(band), first_model(band, settings), settings, effort)
    if fit.whitens or settings.misfit:
        return fit
    return converge(InMemory(band), first_model(band, settings, exact=False), settings, effort)


def fit_pilot(sample: Band, settings: Settings, n_rows: int) -> Model:
    """A start for `converge`, from a sample of the rows."""
    model = fit_in_memory(sample, settings, PILOT).model
    # A column that the sample missed must neither sway the rows nor be taken for outliers.
    noise = model.columns.noise * np.where(
        (model.columns.count > 0) | model.has_covariance, 1, UNSEEN_NOISE
    )
    model = replace(model, columns=replace(model.columns, noise=noise))
    return replace(model, census=model.census.times(n_rows / len(sample.values)), in_sample=False)


def converge(matrix: Matrix, model: Model, settings: Settings, effort: Effort) -> Fit:
    most = len(model.stated) if settings.most_components is None else settings.most_components
    pace = Pace(effort if effort.rough else effort.tightened(settings.tolerance))
    schedule = Schedule(pace, most, model.rank)
    # An estimated covariance may be wrong along just the directions that have most weight.
    least_excess = effort.least_excess + 2 * settings.misfit * model.has_covariance
    searcher = Searcher(schedule, np.random.default_rng(settings.seed), least_excess)
    echo = Echo.if_useful(model) if effort.costly else None
    while True:
        request = Request(model, searcher.views(model), echo)
        summary = matrix.summarise(request)
        sums = summary.sums
        moved = regauged(updated(model, sums, pace.boldness), model.columns.mean, sums)
        # The step that brings a component to the other columns tells nothing of the rate.
        pace.stepped(change(model, moved, sums), tells_rate=not schedule.half_born)
        model = moved.model
        if summary.texture:
            model = summary.texture.noted_in(model, moved.row_map, stated=settings.stated)
        model = searcher.grown(model, partial(_residual, matrix, request, summary))
        model, noise_factor = with_unit_row_noise(model)
        echo = echo and Echo.of(summary.scores, noise_factor * moved.row_map, pace.boldness)
        model = replace(model, dtype=_working_precision(model))
        logger.debug("rank %d: %s", model.rank, schedule)
        if schedule.finished(model) and not searcher.watching:
            break
    if not effort.rough and (model.quantum or not effort.costly):
        sums = matrix.summarise(Request(model, echo=echo)).sums
        fit = Fit.measured(model, sums, schedule.complete)
    else:
        fit = Fit.predicted(model, request.model, sums, moved.row_map, schedule.complete)
    return replace(with_tail(fit), echo=echo)


def _residual(
    matrix: Matrix, request: Request, summary: Summary, view: View, now: Model
) -> Residual | None:
    def by_another_pass(probe: Array) -> Array:
        return matrix.sketch(replace(request, views=(view.probing(probe),))).image

    sketch = summary.sketches[request.views.index(view)]
    gram = sketch.gram.times if view.probe is None else by_another_pass
    return Residual(view, sketch, gram, request.model, now) if sketch.signal.size > 1 else None


def _working_precision(model: Model) -> str:
    """Single precision is twice as fast, and enough unless the signal dwarfs the noise."""
    signal, precision = model.census.signal, model.column_precision
    loadings = precision @ model.columns.mean[:, model.components] ** 2
    large = signal.size * len(precision) > 2**17
    # Rows' offsets are in the data's units, and their squares must fit too.
    in_range = model.offset != "row" or 1e-20 < np.median(precision) < 1e20
    enough = in_range and loadings.sum() * signal.quantile(0.99) < 1e7
    return "float32" if large and enough else "float64"
