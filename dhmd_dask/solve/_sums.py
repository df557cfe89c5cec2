"""One pass over a band: solve its rows, and fold them into sums for the columns."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from dhmd_dask._thin import own_product, product
from dhmd_dask.arrays import Array, column_dots
from dhmd_dask.solve._band import Band
from dhmd_dask.solve._census import Additive, Census
from dhmd_dask.solve._echo import Echo
from dhmd_dask.solve._lags import Texture
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._rows import SolvedRows, solve_rows
from dhmd_dask.solve._sketch import Sketch, Sketcher, correlated_signal
from dhmd_dask.solve._slab import Slab, column_totals, row_totals
from dhmd_dask.solve._stacks import outer_totals
from dhmd_dask.solve._systems import covariance_level
from dhmd_dask.solve._views import View

_PROBES = 16


@dataclass(frozen=True)
class Request:
    model: Model
    views: tuple[View, ...] = ()
    echo: Echo | None = None
    """If there is one, the pass also returns what makes the next."""


@dataclass(frozen=True)
class Sums(Additive):
    """With w the precision over that of the column, and z the residual over the column's noise."""

    gradient: Array
    """Σ_i w z û, for each column."""
    signal: Array
    """Σ_i w û ûᵀ, for each column or for all."""
    reaction: Array
    """Σ_i w C, likewise."""
    plain_reaction: Array
    """The same for all columns, with only the diagonal of any row covariance."""
    squares: Array
    """Σ_i w z²."""
    weight: Array
    """Σ_i w."""
    count: Array
    outliers: Array
    extremes: Array
    prior_moment: Array
    """Σ_i (û ûᵀ + C) / p."""
    mean_moment: Array
    """Σ_i û ûᵀ."""
    spread_moment: Array
    """Σ_i C."""
    data_moments: Array
    """The unweighted sum and sum of squares of each column, less the rough mean."""
    flux: Array
    """For counts: the data's sum, how many slabs hold a negative value, and the residual's sum."""
    whitened: Array
    """Under a covariance: a sample of the whitened residual's sum of squares, and its count."""
    noise_tally: Array
    scale_tally: Array
    census: Census


@dataclass(frozen=True)
class Summary:
    sums: Sums
    texture: Texture | None
    """None if no band was measured."""
    scores: dict[int, Array]
    """For `Echo.of`."""
    sketches: tuple[Sketch, ...] = ()

    def __add__(self, other: "Summary") -> "Summary":
        first, second = self.texture, other.texture
        return Summary(
            self.sums + other.sums,
            first + second if first and second else first or second,
            self.scores | other.scores,
            tuple(map(operator.add, self.sketches, other.sketches)),
        )


def summarise(bands: Iterable[Band], request: Request) -> Summary:
    sketchers = [Sketcher(view, request.model) for view in request.views]
    parts = map(partial(_summary, request, sketchers), Slab.each_of(bands, request.model))
    total = next(parts)
    for part in parts:
        total += part
        del part  # For long rows it is as large as the slab.
    return replace(total, sketches=tuple(sketcher.sketch() for sketcher in sketchers))


def sketched(bands: Iterable[Band], request: Request) -> Sketch:
    """The sketch of the request's one view, without the sums for the columns."""
    sketcher = Sketcher(request.views[0], request.model)
    for slab in Slab.each_of(bands, request.model):
        sketcher.add(slab, solve_rows(slab, request.model, echo=request.echo))
        del slab  # It holds its whole band.
    return sketcher.sketch()


def _summary(request: Request, sketchers: list[Sketcher], slab: Slab) -> Summary:
    model, rows, data_moments = request.model, slab.band, _data_moments(slab.values)
    solved = solve_rows(slab, model, echo=request.echo)
    if len(solved.outliers.row):
        slots = slice(int(model.offset == "row"), None)
        signal = np.matmul(
            solved.lines.mean[:, slots], slab.design[:, slots].T, dtype=slab.values.dtype
        )
        data_moments = _data_moments(slab.weights.masked(slab.values + signal))
    for sketcher in sketchers:
        sketcher.add(slab, solved)
    textured = rows.textured and solved.lines.count.any()
    texture = Texture.of(slab, solved) if textured else None
    scores = {rows.start: solved.precision[:, None] * solved.lines.mean} if request.echo else {}
    sums = _column_sums(slab, solved, model, data_moments, _flux(slab, model))
    return Summary(sums, texture, scores)


def _data_moments(values: Array) -> Array:
    ones = np.ones(len(values), values.dtype)
    return np.array([values.T @ ones, column_dots(values, values)])


def _flux(slab: Slab, model: Model) -> Array:
    if not model.quantum:
        return np.zeros(3)
    counts = slab.band.values
    residual = column_totals(np.ones(len(counts)), slab.weights.masked(slab.values))
    lost = residual @ model.column_precision**-0.5
    return np.array([row_totals(counts).sum(), counts.min() < 0, lost])


def _whitened(slab: Slab, precision: Array, model: Model) -> Array:
    if not model.has_covariance:
        return np.zeros(2)
    white = np.random.default_rng(0).standard_normal((slab.weights.width, _PROBES))
    filters = model.decorrelated(white)
    image = product(slab.values, filters)
    weighted = precision[:, None] * image
    if slab.covariance:
        weighted = slab.covariance.solve(image) / covariance_level(slab.covariance, precision)
    return np.array(
        [np.vdot(image, weighted), np.vdot(white, filters) * slab.weights.count.sum() / len(white)]
    )


def _column_sums(
    slab: Slab, solved: SolvedRows, model: Model, data_moments: Array, flux: Array
) -> Sums:
    weights, lines = solved.weights, solved.lines
    alive = lines.count > 0
    precision, mean = solved.precision * alive, lines.mean
    census = Census.of(
        solved.signal[alive],
        lines.scale[alive],
        lines.noise[alive],
        np.exp(solved.log_noise[alive]),
    )
    weighted = precision[:, None] * mean
    if slab.covariance:
        level = covariance_level(slab.covariance, solved.precision)
        weighted = slab.covariance.solve(mean) / level
        signal = correlated_signal(model, int(alive.sum()), level)
        census = replace(census, signal=signal, scales=signal.counts)
    # The echo of a row's noise grows with the noise that it really has, not the noise modelled.
    echo = precision * solved.misfit.clip(0.5, 2)
    if weights.entry is None:
        stacks = (weighted.T @ mean)[:, :, None], lines.spread.reaction(echo)[:, :, None]
    else:
        rooted = np.sqrt(precision)[:, None] * mean
        stacks = outer_totals(weights.entry.T, rooted), lines.spread.totals(weights.entry.T, echo)
    seen = slab.weights.seen
    outliers = np.bincount(solved.outliers.column, minlength=weights.width).astype(np.int32)
    count = len(mean) if seen is None else column_totals(np.ones(len(mean)), seen)
    relative = alive / lines.scale
    whitened = _whitened(slab, solved.precision, model)
    scaled = weights.times(slab.values)
    gradient = own_product(scaled.T, weighted)
    # The holes that a correlated fit has filled are no measure of the noise.
    scaled = scaled if weights is slab.weights else slab.weights.masked(scaled)
    # The residual is not needed again, and a temporary of its size costs as much as a product.
    squares = np.multiply(scaled, slab.values, out=slab.values)
    return Sums(
        gradient=gradient,
        signal=stacks[0].astype(float),
        reaction=stacks[1].astype(float),
        plain_reaction=lines.spread.total(precision),
        squares=column_totals(precision, squares),
        weight=weights.down_columns(precision),
        count=np.subtract(count, outliers, dtype=float),
        outliers=outliers,
        extremes=solved.outliers.extremes,
        prior_moment=(mean.T * relative) @ mean + lines.spread.total(relative),
        mean_moment=(mean.T * alive) @ mean,
        spread_moment=lines.spread.total(1.0 * alive),
        data_moments=data_moments,
        flux=flux,
        whitened=whitened,
        noise_tally=solved.noise_tally,
        scale_tally=solved.scale_tally,
        census=census,
    )
