"""The state of a fit: x_ij = u_i·v_j + noise of variance row_i column_j / ivar_ij.

Rows are the side that is streamed: a row's posterior follows from its data and the model. Columns
are the side that is held. Either may be the user's samples.

u and v have one slot for each component. With an offset, slot 0 carries it: it is pinned to 1 on
one side and has a flat prior on the other.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model._correlation import Correlation
from dhmd_dask.model._histograms import RowHistograms
from dhmd_dask.model._levels import Levels
from dhmd_dask.model._likelihood import Likelihood, Normal
from dhmd_dask.model._outliers import Outliers
from dhmd_dask.model._prior import Brightness
from dhmd_dask.model._spread import Spread
from dhmd_dask.noise import Covariance
from dhmd_dask.theory import Spectrum

type Side = Literal["row", "column"]


@dataclass(frozen=True)
class Lines:
    """The posterior of some rows or columns."""

    mean: Array
    """Of shape (lines, slots)."""
    spread: Spread
    noise: Array
    """The line's factor in the noise variance."""
    scale: Array
    """The line's factor in the prior variance of its signal."""
    count: Array
    """How many of its entries were observed."""


@dataclass(frozen=True)
class Population:
    """What the lines of one side have in common."""

    covariance: Array
    """P or T, over the components."""
    noise: Levels = field(default_factory=Levels)
    scale: Brightness = field(default_factory=Brightness)
    stated_correlation: Spectrum | None = None
    """The eigenvalues of a given noise correlation that the fit cannot use exactly."""
    correlation: Correlation = field(default_factory=Correlation)
    """What the residual shows, where none is given."""
    widening: Array = field(default_factory=lambda: np.ones(0))
    """For each slot, the factor by which that correlation widens these lines' variances."""

    @property
    def ignored_correlation(self) -> Spectrum | None:
        if self.stated_correlation is not None or not self.correlation.lags.any():
            return self.stated_correlation
        return self.correlation.spectrum()


@dataclass(frozen=True)
class Model:
    columns: Lines
    row_population: Population
    column_population: Population
    offset: Side | None
    """The side whose lines each have a mean of their own."""
    stated: Array
    """Each column's typical precision as stated, or as the likelihood has it; else 1."""
    floor: Array
    """A variance that each column has at least, so that noise-free data have finite weights."""
    likelihood: Likelihood = field(default_factory=Normal)
    outliers: Outliers | None = None
    flux: float = 1.0
    """The factor that restores the total of counts. Weights that come from a row's own total favour
    the rows that happened to get few, and cost each about one count."""
    tail: float = 0.0
    """The variance of the components too faint to find, for lines of unit scale."""
    separable: bool = False
    """Whether the noise is a product of two sides, so that a covariance can be used exactly."""
    correlation_is: Literal["noise", "doubtful", "signal"] = "noise"
    """That of the residual. In doubt it is noise until nothing stands above it, and then signal."""
    heavy_tailed: bool = False
    """Whether the standardised residual is."""
    column_covariance: Covariance | None = None
    """As given, if the fit uses it exactly."""
    row_spectrum: Spectrum | None = None
    """That of the given row covariance, if the fit uses it exactly. The bands carry the rest."""
    log_determinant: float = 0.0
    """Of the correlation that those two give the noise, for each entry."""
    histograms: RowHistograms = field(default_factory=RowHistograms)
    """How the rows were distributed in the last pass."""
    scores: Array | None = None
    """Where the rows are the short side, their last scores times their precision."""
    damping: float = 1.0
    """The share of a full step of message passing that is taken."""
    dtype: str = "float64"
    """The precision that data-sized arithmetic needs."""
    in_sample: bool = True
    """Whether the rows to be solved helped to fit the columns, and so need the Onsager term."""

    @property
    def rank(self) -> int:
        return len(self.row_population.covariance)

    @property
    def slots(self) -> int:
        return int(self.columns.mean.shape[1])

    @property
    def components(self) -> slice:
        return slice(int(self.offset is not None), None)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and of columns that have data."""
        return round(self.histograms.signal.size), int(np.count_nonzero(self.columns.count))

    def free(self, side: Side) -> slice:
        """The slots that this side's lines solve for."""
        return slice(int(self.offset not in (None, side)), None)

    def population(self, side: Side) -> Population:
        return self.row_population if side == "row" else self.column_population

    @cached_property
    def column_precision(self) -> Array:
        return self.stated / self.columns.noise

    @cached_property
    def column_fill(self) -> Array:
        """The share of each column that is observed, over that of the fullest."""
        return np.asarray(self.columns.count / max(self.columns.count.max(), 1))

    @cached_property
    def further_column_scale(self) -> Array:
        log_noise = -np.log(self.column_precision)
        log_noise -= log_noise[self.columns.count > 0].mean()
        return self.column_population.scale.of_further(log_noise, self.columns.scale)

    @property
    def column_signal(self) -> tuple[Array, Array]:
        """The columns' expected signal-to-noise ratios, and how many have each."""
        columns = self.columns
        if self.column_covariance is None:
            signal = (self.column_precision * self.further_column_scale)[columns.count > 0]
            return signal, np.ones(len(signal))
        spectrum, variance = self.column_covariance.spectrum(), self.column_covariance.diagonal()
        level = np.median(self.column_precision * variance)
        return level / spectrum.values, len(variance) * spectrum.weights

    @property
    def widened_columns(self) -> Lines:
        return replace(
            self.columns, spread=self.columns.spread.widened(self.column_population.widening)
        )

    @property
    def has_covariance(self) -> bool:
        return self.column_covariance is not None or self.row_spectrum is not None

    @property
    def largest_correlation(self) -> float:
        """Of those that the residual has shown."""
        sides = self.row_population, self.column_population
        return float(max(np.abs(side.correlation.lags).max(initial=0) for side in sides))

    def with_correlation_as_signal(self) -> Model:
        rows, columns = (
            replace(side, correlation=Correlation())
            for side in (self.row_population, self.column_population)
        )
        return replace(
            self, row_population=rows, column_population=columns, correlation_is="signal"
        )

    def decorrelated(self, vectors: Array) -> Array:
        """The inverse of the columns' correlation matrix, times these vectors."""
        if self.column_covariance is None:
            return vectors
        root = np.sqrt(self.column_covariance.diagonal())[:, None]
        return root * self.column_covariance.solve(root * vectors)
