"""The state of a fit: x_ij = u_i·v_j + noise of variance row_i column_j / ivar_ij.

Rows are the side that is streamed, and nothing is kept about any one of them: a row's posterior
follows from its data and the model. Columns are the side that is held. Either may be the user's
samples.

With an offset, slot 0 of u and v carries it: it is pinned to 1 on one side and has a flat prior on
the other.
"""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.noise import Covariance
from dhmd_dask.noise._levels import LevelPrior
from dhmd_dask.noise._neighbours import Correlation
from dhmd_dask.solve._census import Census
from dhmd_dask.solve._scales import ScalePrior
from dhmd_dask.solve._spread import Spread
from dhmd_dask.theory import Spectrum

Side: TypeAlias = Literal["row", "column"]


@dataclass(frozen=True)
class Lines:
    """The posterior of some rows or columns."""

    mean: Array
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
    noise: LevelPrior = field(default_factory=LevelPrior)
    scale: ScalePrior = field(default_factory=ScalePrior)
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
    """Each column's typical stated precision; 1 where none is stated."""
    floor: Array
    """A variance that each column has at least, so that noise-free data have finite weights."""
    quantum: float = 0.0
    """For counts, the size of one; otherwise 0."""
    robust: bool = True
    """Whether to look for outliers. Among many zeros, any other value would seem one."""
    extreme_rate: float = 1.0
    """The share of a typical line's entries that are extreme."""
    featured_columns: Array = field(default_factory=lambda: np.zeros(0, np.intp))
    """Those whose extreme entries recur, and so are signal."""
    tail: float = 0.0
    """The variance of the components too faint to find, for lines of unit scale."""
    separable: bool = False
    """Whether the noise is a product with few gaps, so that a covariance can be used exactly."""
    column_covariance: Covariance | None = None
    """As given, if the fit uses it exactly."""
    row_spectrum: Spectrum | None = None
    """That of the given row covariance, if the fit uses it exactly. The bands carry the rest."""
    census: Census = field(default_factory=Census)
    """How the rows were distributed in the last pass."""
    dtype: str = "float64"
    """The precision that data-sized arithmetic needs."""
    in_sample: bool = True
    """Whether the rows to be solved helped to fit the columns."""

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
    def short_side(self) -> int:
        """The lesser of the numbers of rows and of columns that have data."""
        return min(round(self.census.signal.size), int(np.count_nonzero(self.columns.count)))

    def free(self, side: Side) -> slice:
        """The slots that this side's lines solve for."""
        return slice(int(self.offset not in (None, side)), None)

    @cached_property
    def column_precision(self) -> Array:
        return self.stated / self.columns.noise

    @property
    def column_signal(self) -> tuple[Array, Array]:
        """The columns' expected signal-to-noise ratios, and how many have each."""
        columns = self.columns
        if self.column_covariance is None:
            signal = (self.column_precision * columns.scale)[columns.count > 0]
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

    def decorrelated(self, vectors: Array) -> Array:
        """The inverse of the columns' correlation matrix, times these vectors."""
        if self.column_covariance is None:
            return vectors
        root = np.sqrt(self.column_covariance.diagonal())[:, None]
        return root * self.column_covariance.solve(root * vectors)
