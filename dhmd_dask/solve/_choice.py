"""Choose the likelihood, by its evidence on a small part of the data."""

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model import Likelihood, Model, Normal, Outliers, Poisson
from dhmd_dask.solve._band import Band
from dhmd_dask.solve._rows import solve_rows
from dhmd_dask.solve._settings import Settings
from dhmd_dask.solve._slab import Slab
from dhmd_dask.solve._start import mostly_tied

_LINES, _RUN = 320, 8
_INDEPENDENT = 0.2
_WORTH, _WORTH_BY_ENTRY = 0.003, 0.02
"""In nats an entry. A weight for each entry triples the work, so it must gain more."""


def excerpt(sample: Band) -> Band:
    """Rows and columns from across the sample, with their gaps and nothing else of their noise."""
    rows = _runs(sample.live_rows(), 2 * _LINES)
    seen = np.broadcast_to(sample.observed(), sample.values.shape)[rows]
    columns = _runs(np.flatnonzero(seen.any(0)), _LINES)
    return Band(sample.values[rows][:, columns].astype(float), (seen[:, columns],), lagged=False)


def _runs(lines: Array, most: int) -> Array:
    """Evenly spread runs of neighbours."""
    step = -(-len(lines) // most)
    return np.asarray(lines[np.arange(len(lines)) // _RUN % step == 0])


def may_be_counts(sample: Band, settings: Settings) -> bool:
    unstated = all(factor.dtype == bool for factor in sample.ivar)
    return (
        settings.likelihood == "auto"
        and unstated
        and 0 <= sample.values.min() < sample.values.max()
    )


def first_poisson(sample: Band) -> Poisson:
    """In sparse counts the small values are single counts. Otherwise no step is under the gain."""
    values = sample.values
    if not values.any():
        return Poisson()
    if mostly_tied(values, np.broadcast_to(sample.observed(), values.shape)):
        return Poisson(float(np.quantile(values[values > 0], 0.2)))
    return Poisson(float(np.diff(np.unique(np.r_[0, values.ravel()])).min()))


def likelier(sample: Band, fitted: Model) -> tuple[Likelihood, Poisson]:
    """The likelier of the two, and the best Poisson, given a model fitted with a Poisson."""
    mean, baseline, seen = _predicted(sample, fitted)
    values = sample.values
    squares = (values - mean) ** 2 + fitted.floor
    rate = baseline * fitted.likelihood.variance(mean / baseline)
    by_entry = rate * _product_level(squares / rate, seen)
    by_line, normal = (
        baseline * _product_level(squares / baseline, seen),
        _product_level(squares, seen),
    )
    gain = float(np.median((by_line / baseline)[seen]))

    def beats(first: Array, second: Array, margin: float) -> bool:
        """No entry decides alone, and counts that are a gain apart have no probability over 1."""
        least = -(np.log(2 * np.pi * by_entry) + Outliers.threshold**2 / 2) / 2
        most = np.maximum(-np.log(by_entry / rate), least)
        lead = (first.clip(least, most) - second.clip(least, most))[seen]
        return bool(lead.mean() > margin + 3 * lead.std() / np.sqrt(len(lead)))

    # Counting noise is independent. A residual that neighbours share is signal, whatever its size.
    white = np.tanh((values - mean) / np.sqrt(by_entry) / 2)
    white = (white - white[seen].mean()) * seen
    shared = max(np.vdot(z[1:], z[:-1]) for z in (white, white.T)) / max(
        np.vdot(white, white), 1e-300
    )
    sparse, density = mostly_tied(values, seen), Normal().log_density
    worth = beats(density(values, mean, by_entry), density(values, mean, by_line), _WORTH_BY_ENTRY)
    poisson = Poisson(fitted.likelihood.gain) if sparse else Poisson(gain, worth)
    counts = Poisson().log_density(np.maximum(values - mean + rate, 0), rate, by_entry)
    clear = sparse or (
        shared < _INDEPENDENT and beats(counts, density(values, mean, normal), _WORTH)
    )
    return poisson if clear else Normal(), poisson


def _predicted(sample: Band, fitted: Model) -> tuple[Array, Array, Array]:
    """Each entry's fitted mean and baseline, and whether it was used."""
    parts = []
    for slab in Slab.each_of([sample], fitted):
        solved = solve_rows(slab)
        scores, seen = (
            solved.lines.mean,
            np.broadcast_to(slab.band.observed(), slab.values.shape).copy(),
        )
        seen[solved.outliers.row, solved.outliers.column] = False
        mean = scores @ fitted.columns.mean.T + slab.anchor[:, None]
        parts.append((mean, 1 / np.outer(slab.weights.row, fitted.stated), seen))
    mean, baseline, seen = map(np.vstack, zip(*parts, strict=True))
    return mean, baseline, seen


def _product_level(squares: Array, seen: Array) -> Array:
    """The row times column variance that explains these, each pulled a little toward the others."""
    row, column, prior = (
        np.ones((len(squares), 1)),
        np.full(squares.shape[1], squares[seen].mean()),
        4,
    )
    squares, usual = squares * seen, column[0]
    for _ in range(4):
        column = ((squares / row).sum(0) + prior * usual) / (seen.sum(0) + prior)
        row = (((squares / column).sum(1) + prior) / (seen.sum(1) + prior))[:, None]
        usual = np.median(column)
    return np.asarray(row * column)
