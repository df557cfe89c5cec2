"""The state of a fit: x_ij = u_i·v_j + noise of variance row_i column_j / ivar_ij.

Rows are the side that is streamed, and nothing is kept about any one of them: a row's posterior
follows from its data and the model. Columns are the side that is held. Either may be the user's
samples.

With an offset, slot 0 of u and v carries it: it is pinned to 1 on one side and has a flat prior on
the other.
"""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal, TypeAlias

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.noise._levels import LevelPrior
from dhmd_dask.solve._census import Census
from dhmd_dask.solve._scales import ScalePrior
from dhmd_dask.solve._spread import Spread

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
        return self.columns.mean.shape[1]

    @property
    def components(self) -> slice:
        return slice(int(self.offset is not None), None)

    def free(self, side: Side) -> slice:
        """The slots that this side's lines solve for."""
        return slice(int(self.offset not in (None, side)), None)

    @cached_property
    def column_precision(self) -> Array:
        return self.stated / self.columns.noise
