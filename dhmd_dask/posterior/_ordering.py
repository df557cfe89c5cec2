"""Along which axes the estimate may draw on neighbours."""

from dataclasses import dataclass, field, replace

import numpy as np

from dhmd_dask.arrays import Array
from dhmd_dask.model import Model, Side, neighbour_products, order_scores, smoothed
from dhmd_dask.solve import Fit

_NEARLY_WHITE = 0.1
_CLEARLY_ORDERED = 4.5


@dataclass(frozen=True)
class NoiseOrder:
    """What neighbours on one side share that is noise."""

    lags: Array = field(default_factory=lambda: np.zeros((0, 0)))
    """The correlation by axis and lag."""
    is_given: bool = False
    """Whether it is a covariance of any form, which nothing local can be told from."""

    @classmethod
    def of(cls, model: Model, side: Side) -> NoiseOrder:
        population = model.population(side)
        exact = model.row_spectrum if side == "row" else model.column_covariance
        given = exact is not None or population.stated_correlation is not None
        return cls(population.correlation.lags * (model.correlation_is == "noise"), given)

    def along(self, n_axes: int) -> list[Array]:
        """New samples may have other axes than the fitted ones."""
        return [*[np.zeros(1)] * n_axes, *self.lags][-n_axes:]


@dataclass(frozen=True)
class Ordering:
    """For each axis of a band, with the row axes first."""

    smooth: Array
    local: Array | None
    """None if there is to be no local term at all."""
    lags: list[Array]
    is_white: bool
    across_rows: bool
    """Whether a row draws on its neighbours."""

    @classmethod
    def of(
        cls, sides: list[tuple[NoiseOrder, list[bool]]], *, smooth: bool, local: bool
    ) -> Ordering:
        """Each side comes with whether the user lets the order of each of its axes count."""
        lags = [each for noise, axes in sides for each in noise.along(len(axes))]
        free = np.array([axis and not noise.is_given for noise, axes in sides for axis in axes])
        white = np.array([np.abs(each).max() < _NEARLY_WHITE for each in lags])
        across_rows = bool(free[: len(sides[0][1])].any()) and (smooth or local)
        is_white = bool(white.all()) and not any(noise.is_given for noise, _ in sides)
        return cls(free & smooth, free if local else None, lags, is_white, across_rows)


def with_smooth_columns(fit: Fit, ordering: Ordering, shape: tuple[int, ...]) -> Fit:
    """The rows follow when they are next solved."""
    model, own = fit.model, slice(-len(shape), None)
    allowed, lags = ordering.smooth[own], ordering.lags[own]
    columns = smoothed(model.columns, model, "column", shape, allowed, lags)
    return replace(fit, model=replace(model, columns=columns, scores=None))


def ordered_axes(
    fit: Fit, ordering: Ordering, row_shape: tuple[int, ...], column_shape: tuple[int, ...]
) -> Array:
    """Along which axes some component, or the mean, is clearly like its neighbours."""
    model = fit.model
    loadings, alive = model.columns.mean[:, model.free("column")], model.columns.count[:, None] > 0
    sides = fit.row_neighbours, neighbour_products(loadings, alive, column_shape)
    scores = [
        order_scores(sums).max(1, initial=0) if sums.ndim else np.zeros(len(shape))
        for sums, shape in zip(sides, (row_shape, column_shape), strict=True)
    ]
    return np.asarray(ordering.smooth & (np.concatenate(scores) > _CLEARLY_ORDERED))
