"""The fit: a pass over the rows, a small update, a search for components, and a stop test."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Protocol

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.solve._band import Band
from dhmd_dask.solve._columns import updated
from dhmd_dask.solve._fit import Fit
from dhmd_dask.solve._gauge import regauged
from dhmd_dask.solve._model import Model, Side
from dhmd_dask.solve._progress import change
from dhmd_dask.solve._search import Found, Search
from dhmd_dask.solve._start import first_model
from dhmd_dask.solve._sums import Request, Summary, summarise
from dhmd_dask.solve._views import View, loud_view, matched_view

logger = logging.getLogger(__name__)

_WIDEST_GRAM = 3000
_SETTLED = 0.05
_OVERLAP_SLACK = 0.02
_FRUITLESS_SEARCHES = 3


class Matrix(Protocol):
    def summarise(self, request: Request) -> Summary:
        """One pass over all rows."""


@dataclass(frozen=True)
class Settings:
    offset: Side | None = "column"
    most_components: int | None = None
    seed: int | None = 0


@dataclass(frozen=True)
class Effort:
    tolerance: float
    """The excess over the statistical error at which to stop, as a share of it."""
    most_steps: int
    costly: bool = False
    """Whether passes read the data. Each then looks for components too, and the last is not checked."""


IN_MEMORY = Effort(3e-4, 150)
PILOT = Effort(0.02, 60)
OUT_OF_CORE = Effort(0.01, 40, costly=True)


@dataclass(frozen=True)
class InMemory:
    band: Band

    def summarise(self, request: Request) -> Summary:
        return summarise(self.band, request)


def fit_in_memory(band: Band, settings: Settings, effort: Effort = IN_MEMORY) -> Fit:
    return converge(InMemory(band), first_model(band, settings.offset), settings, effort)


def fit_pilot(sample: Band, settings: Settings) -> Model:
    """A start for `converge`, from a sample of the rows."""
    return replace(fit_in_memory(sample, settings, PILOT).model, in_sample=False)


def converge(matrix: Matrix, model: Model, settings: Settings, effort: Effort) -> Fit:
    rng = np.random.default_rng(settings.seed)
    most = settings.most_components if settings.most_components is not None else len(model.stated)
    boldness, last_change, remaining = 1.0, np.inf, np.inf
    since_search, fruitless, highest_rank = 0, 0, model.rank
    quiet, exhausted = effort.costly, False
    for step in range(effort.most_steps):
        searching = not exhausted and model.rank < most and fruitless < _FRUITLESS_SEARCHES
        due = effort.costly or remaining < _SETTLED or since_search > 1 + 2 * quiet
        views = _views(model, effort, quiet) if searching and due else ()
        has_gram = len(model.stated) <= _WIDEST_GRAM
        request = Request(model, views, None if has_gram else np.zeros((len(model.stated), 0)))
        summary = matrix.summarise(request)

        moved = regauged(updated(model, summary.sums, boldness), model.columns.mean, summary.sums)
        made = change(model, moved, summary.sums)
        observed = made.total / last_change
        if observed > 1.2 and made.total > effort.tolerance:
            boldness /= 2
        remaining = made.remaining(max(observed, 0.002 if effort.costly else 0.1))
        last_change, since_search = made.total, since_search + 1
        found = None
        if views:
            found = _first_found(matrix, request, summary, moved.model, most, rng)
            exhausted = found is None and quiet and (remaining < _SETTLED)
            quiet, since_search = effort.costly or found is None, 0
        logger.debug(
            "step %d: rank %d, change %.3g, remaining %.3g, boldness %.2g, views %d, found %s",
            *(step, moved.model.rank, made.total, remaining, boldness, len(views)),
            found and (found.rank, round(found.shortfall, 3)),
        )
        model = moved.model
        if found is not None:
            model = found.added_to(model)
            fruitless = fruitless + 1 if model.rank <= highest_rank else 0
            highest_rank, boldness, last_change = max(highest_rank, model.rank), 1.0, np.inf
            exhausted = effort.costly and found.shortfall < _OVERLAP_SLACK
            remaining = remaining if exhausted else np.inf
        model = replace(model, dtype=_working_precision(model))
        if remaining < effort.tolerance and (exhausted or not searching):
            break
    complete = exhausted or fruitless >= _FRUITLESS_SEARCHES
    if effort is IN_MEMORY:
        return Fit.measured(model, matrix.summarise(Request(model)).sums, complete)
    return Fit.predicted(model, request.model, summary.sums, moved.row_map, complete)


def _views(model: Model, effort: Effort, quiet: bool) -> tuple[View, ...]:
    """The whitened views are tried once the matched one has nothing more to give."""
    column_signal = model.column_precision * model.columns.scale * (model.columns.count > 0)
    matched = matched_view(model, column_signal, thrifty=effort.costly)
    if effort.costly:
        return matched, loud_view(model)
    return (matched, View(), loud_view(model)) if quiet else (matched,)


def _first_found(
    matrix: Matrix,
    request: Request,
    summary: Summary,
    model: Model,
    most: int,
    rng: np.random.Generator,
) -> Found | None:
    def by_another_pass(view: View, probe: Array) -> Array:
        return matrix.summarise(Request(request.model, (view,), probe)).sketches[0].product

    for view, sketch in zip(request.views, summary.sketches, strict=True):
        if sketch.signal.size < 2:
            continue
        exact = request.probe is None
        gram: Callable[[Array], Array] = partial(by_another_pass, view)
        if exact:
            gram = partial(np.matmul, sketch.product.astype(float))
        search = Search(view, sketch, gram, request.model, model)
        if found := search.find(most - model.rank, rng, exact=exact):
            return found
    return None


def _working_precision(model: Model) -> str:
    """Single precision is twice as fast, and enough unless the signal dwarfs the noise."""
    signal = model.census.signal
    loadings = model.column_precision @ model.columns.mean[:, model.components] ** 2
    large = signal.size * len(model.stated) > 2**18
    return "float32" if large and loadings.sum() * signal.quantile(0.99) < 1e7 else "float64"
