"""Scalings of the residual in which to look for further components.

The matched view is G1(Ξ) R F1(Σ) at the critical strength, which is best for signal that follows
the prior. The others are whitened: they find signal that was taken for the noise of its own rows
or columns, and that the matched view therefore ignores.
"""

from dataclasses import dataclass, replace

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.solve._gram import WIDEST
from dhmd_dask.solve._model import Model

_LEAD_LINES = 4
_KEPT_INFORMATION, _ENOUGH_INFORMATION = 0.95, 0.3
_GLANCE, _COLUMNS_FOR_A_SLOT = 0.65, 8
"""Keeping this share of the information raises the threshold by a ninth."""
_AIM, _TALL = 2, 10
"""A tall view's rows are weighted for this multiple of the critical strength. That raises the
threshold by a few percent at most, and measures all that is above it well enough to save a pass."""
_LOUD_SHARE, _LOUD_LEAST = 0.03, 40
_LOUD_LEVEL = 1.2
_KEPT_ENTRIES, _MOST_COLUMNS = 2**24, 12_000


@dataclass(frozen=True, eq=False)
class View:
    matched: bool = False
    row_shift: float = 0.0
    most_signal: float = np.inf
    least_signal: float = 0.0
    least_noise: float = 0.0
    columns: Array | None = None
    """The only columns in view, where all are too many to keep."""
    information: float = 1.0
    """The share that those hold of what all columns tell about a faint component."""
    correlated: bool = False
    thrifty: bool = False
    """Whether another look would cost a read of the data."""
    probe: Array | None = None
    """Vectors to multiply by the Gram matrix. Without them the matrix itself is gathered."""

    @property
    def partial(self) -> bool:
        """Whether it would miss components that are worth further reads of the data."""
        return self.thrifty and self.information < _ENOUGH_INFORMATION

    def row_signal(self, signal: Array) -> Array:
        return np.minimum(signal, self.most_signal) if self.matched else np.ones_like(signal)

    def row_weight(self, signal: Array) -> Array:
        """G1² for rows of unit variance."""
        if self.correlated:
            # (α/2 + Ξ)⁻² is close to (Ξ (α + Ξ))⁻¹, and its root is one shifted solve.
            return np.asarray(signal / (1 + self.row_shift / 2 * signal) ** 2)
        return saturated(self.row_signal(signal), self.row_shift)

    def probing(self, probe: Array) -> "View":
        """The same view of all columns, one product at a time."""
        return replace(self, columns=None, information=1.0, probe=probe)


def saturated(signal: Array, shift: float) -> Array:
    return signal / (1 + shift * signal)


def capped(signal: Array) -> Array:
    """A few very quiet lines would set the edge alone, so they count like the next quietest."""
    lead = min(_LEAD_LINES, 1 + len(signal) // 4)
    return np.asarray(np.minimum(signal, np.partition(signal, -lead)[-lead]))


def critical_shifts(
    rows: Array, row_count: Array, columns: Array, column_count: Array
) -> tuple[float, float]:
    """α and β at the critical strength, from each side's signal-to-noise ratios."""
    critical = 1 / np.sqrt((row_count @ rows**2) * (column_count @ columns**2))
    return critical * (column_count @ columns), critical * (row_count @ rows)


def matched_view(
    model: Model, *, thrifty: bool, glance: bool = False, probe: Array | None = None
) -> View:
    """A thrifty view leaves out the noisy rows, which cost as much as any and tell little.

    A `glance` leaves out more columns. One with a `probe` keeps all columns, at the price of a
    pass for each product.
    """
    histogram, independent = model.census.signal, model.row_spectrum is None
    most = histogram.quantile(1 - np.clip(_LEAD_LINES / histogram.size, 1e-4, 0.25))
    most = most if independent else np.inf
    signal, count = histogram.classes()
    signal = np.minimum(signal, most)
    columns, column_count = model.column_signal
    columns = columns if model.column_covariance else capped(columns)
    shift = critical_shifts(signal, count, columns, column_count)[0]
    information = np.cumsum(count * signal * saturated(signal, shift))
    first = np.searchsorted(information, (1 - _KEPT_INFORMATION) * information[-1])
    first = first if thrifty and independent else 0
    view = View(
        True,
        shift,
        most,
        0.95 * signal[first] if first else 0.0,
        correlated=not independent,
        thrifty=thrifty,
    )

    width = len(model.stated)
    if probe is not None:
        return view.probing(probe)
    # Solving correlated rows for every column is worth it only to save reading them again.
    if (not independent and not thrifty) or (model.column_covariance and width > WIDEST):
        return view.probing(np.zeros((width, 0)))
    merit = np.zeros(width)
    merit[model.columns.count > 0] = 0 if model.column_covariance else columns
    kept = _best(merit, count[first:].sum() if independent else np.inf)
    if kept is not None and glance:
        falling = kept[np.argsort(-merit[kept])]
        shares = np.cumsum(merit[falling] ** 2) / np.sum(merit**2)
        enough = np.searchsorted(shares, max(_GLANCE * shares[-1], _ENOUGH_INFORMATION)) + 1
        kept = np.sort(falling[: max(enough, _COLUMNS_FOR_A_SLOT * (model.slots + 24))])
    if kept is not None:
        shift = critical_shifts(signal, count, merit[kept], np.ones(len(kept)))[0]
        share = np.sum(merit[kept] ** 2) / np.sum(merit**2)
        view = replace(view, columns=kept, information=share)
    tall = histogram.size > _TALL * (width if kept is None else len(kept))
    return replace(view, row_shift=shift * (_AIM**2 if thrifty and tall else 1))


def white_view(model: Model) -> View:
    """All lines alike."""
    return View(columns=_best_alive(model.columns.noise, model, model.census.noise.size))


def loud_columns_view(model: Model) -> View:
    """The columns that seem noisiest, among which a narrow line is no longer narrow."""
    noise = np.where(model.columns.count > 0, model.columns.noise, 0)
    count = np.clip(int(_LOUD_SHARE * len(noise)), _LOUD_LEAST + model.slots, WIDEST // 5)
    return View(columns=np.sort(np.argsort(noise)[-count:]))


def loud_rows_view(model: Model) -> View:
    """The rows that seem noisiest, among which a rare class of objects is no longer rare."""
    noise = model.census.noise
    share = max(_LOUD_SHARE, _LOUD_LEAST / noise.size)
    columns = _best_alive(model.column_precision, model, np.inf)
    return View(
        least_noise=max(noise.quantile(1 - share), _LOUD_LEVEL * noise.quantile(0.5)),
        columns=columns,
    )


def _best(merit: Array, n_rows: float) -> Array | None:
    """As many columns as a Gram matrix can hold, or as the rows themselves can."""
    count = int(
        np.clip(_KEPT_ENTRIES / n_rows, WIDEST, min(_MOST_COLUMNS, max(WIDEST, 10 * n_rows)))
    )
    return None if len(merit) <= count else np.sort(np.argpartition(merit, -count)[-count:])


def _best_alive(merit: Array, model: Model, n_rows: float) -> Array | None:
    return _best(np.where(model.columns.count > 0, merit, 0), n_rows)
