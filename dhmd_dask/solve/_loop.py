"""The fit: a pass over the rows, a step of the columns and a search, until the objective rests."""

import logging
from dataclasses import dataclass, replace

import numpy as np

from dhmd_dask.errors import InputError
from dhmd_dask.model import Model
from dhmd_dask.solve._correlated import probe_error
from dhmd_dask.solve._fit import Fit
from dhmd_dask.solve._gauge import with_unit_row_noise
from dhmd_dask.solve._point import Matrix, Point
from dhmd_dask.solve._search import Search
from dhmd_dask.solve._settings import Settings
from dhmd_dask.solve._sums import Request

logger = logging.getLogger(__name__)

_TOLERANCE = 0.004
"""The squared error that stopping may add, over the statistical error."""
_RESOLUTION, _STALLED = 0.2, 0.05
"""The objective is approximate. A rise under this share of the statistical error means nothing."""
_ENTRIES_FOR_AN_ERROR = 100
_TRIAL = 3
"""The passes in which new components must make good what they cost."""
_LEAST_DAMPING = 1 / 16


def converge(matrix: Matrix, model: Model, settings: Settings) -> Fit:
    """Lower the free energy until further steps would gain far less than the statistical error.

    A step that raises it, or that fails numerically, is taken back and tried at half its size.
    """
    descent = _Descent(Search(matrix, settings), settings)
    for _ in range(max(settings.most_passes, 1)):
        try:
            request = descent.request(model)
            point = Point(request, matrix.summarise(request))
            descent.best = descent.best or point
            outcome = descent.onward(point)
        except InputError:
            raise
        except ArithmeticError, ValueError:  # LinAlgError is a ValueError.
            if descent.best is None:
                raise
            logger.debug("a step failed", exc_info=True)
            outcome = descent.back()
        if isinstance(outcome, Fit):
            return outcome
        model = with_unit_row_noise(outcome)
        model = replace(model, dtype=_working_precision(model))
    return descent.unfinished()


@dataclass
class _Descent:
    search: Search
    settings: Settings
    best: Point | None = None
    least: float = np.inf
    """The lowest free energy so far. That of `best` is within the resolution of it."""
    slack: float = 0.0
    """How far the free energy may yet rise, since the levels take some steps to follow a change."""
    damping: float = 1.0
    trial: int = 0
    """The passes that the newest components have left."""
    expected: float = np.inf
    """The gain of the last step."""

    def request(self, model: Model) -> Request:
        return Request(model, None if 0 < self.trial < _TRIAL else self.search.due(model))

    def onward(self, point: Point) -> Model | Fit:
        """The next model to read, or the end."""
        error, last = point.statistical_error, self.best
        fall = (
            last.energy - point.energy
            if last and last is not point and last.energy < np.inf
            else np.inf
        )
        logger.debug("rank %d, free energy down %.3g of the error", point.model.rank, fall / error)
        models = (last or point).model, point.model
        slack = self.slack + _shift(*models) + self.search.overcharge(*models)
        accepted = point.energy <= self.least + slack + _RESOLUTION * error
        if not accepted and self.trial <= 1:
            return self.back()
        step = point.step(self.damping, stated=self.settings.stated)
        expected, self.expected = self.expected, max(step.gain, 1e-300)
        if not accepted:
            self.trial -= 1
            return step.model
        least = min(self.least + slack, point.energy)
        self.slack = (slack - max(least - self.least, 0)) * 0.75 if self.least < np.inf else 0
        self.best, self.least, self.trial = point, least, 0

        if fall < np.inf:
            self.search.progress += max(fall, 0) / min(point.size, _ENTRIES_FOR_AN_ERROR * error)
        model = self.search.grown(point, step)
        self.search.progress += step.gain / point.size if point.energy == np.inf else 0
        resting = self._resting(step.gain / error, expected / error, fall / error)
        settled = resting and point.energy < np.inf and not self.search.due(model)
        if settled and model.rank == step.model.rank:
            model = self.search.last_look(point, model)
            if model.rank == step.model.rank:
                return point.fit(step, converged=True, complete=self.search.complete(model))
        if fall < 0 and step.gain > expected / 2:  # The steps go back and forth.
            self.damping = max(self.damping / 2, _LEAST_DAMPING)
        elif fall > step.gain:
            self.damping = min(self.damping * 1.5, 1)
        if model.rank > step.model.rank:
            self.trial, self.damping, self.expected = _TRIAL, 1.0, np.inf
        return model

    def back(self) -> Model | Fit:
        """To the best point, for a step without the new components, or else a shorter one."""
        assert self.best is not None
        if self.trial:
            self.search.taken_back()
            self.slack = 0.0
        else:
            self.damping /= 2
        self.trial, self.expected = 0, np.inf
        try:
            step = self.best.step(self.damping, stated=self.settings.stated)
        except ArithmeticError, ValueError:
            return self.unfinished()
        if self.damping >= _LEAST_DAMPING:
            return step.model
        # No step helps. If the fixed point is nearer than the objective can tell, that is the end.
        near = self.best.energy < np.inf and step.gain < _RESOLUTION * self.best.statistical_error
        return self.best.fit(None, converged=near, complete=False)

    def unfinished(self) -> Fit:
        assert self.best is not None
        return self.best.fit(None, converged=False, complete=False)

    def _resting(self, gain: float, expected: float, fall: float) -> bool:
        """From this step's gain, the last one's, and how far the free energy really fell by it."""
        tolerance = _TOLERANCE * self.settings.tolerance
        rate = np.clip(gain / expected, 0.1, 0.9) if expected < np.inf else 0.5
        # The rows' answer to a step adds to its gain, by as much as it did last time.
        remaining = gain * rate / (1 - rate) * (max(fall / expected, 1) if fall < np.inf else 1)
        stalled = fall < tolerance * self.damping and gain < _STALLED and expected < np.inf
        return remaining < tolerance or stalled


def _shift(old: Model, new: Model) -> float:
    """How far the free energy may rise for no fault of the step.

    The correlation sets what each level costs, and their rate what each outlier does. Under a
    covariance the gain of a component is only estimated.
    """
    before, after = (
        np.array(
            [np.mean(side.noise.redundancy) for side in (m.row_population, m.column_population)]
        )
        for m in (old, new)
    )
    unsure = new.has_covariance * max(new.rank - old.rank, 0) * 3 * probe_error(new.shape[1])
    shift = (np.abs(after - before) + unsure) @ new.shape
    if old.outliers and new.outliers:
        dearer = max(new.outliers.limit**2 - old.outliers.limit**2, 0)
        shift += dearer * new.outliers.rate @ new.columns.count
    return float(shift / 2)


def _working_precision(model: Model) -> str:
    """Single precision is twice as fast, and enough unless the signal dwarfs the noise."""
    signal, precision = model.histograms.signal, model.column_precision
    loadings = precision @ model.columns.mean[:, model.components] ** 2
    large = signal.size * len(precision) > 2**17
    # Rows' offsets are in the data's units, and their squares must fit too.
    in_range = model.offset != "row" or 1e-20 < np.median(precision) < 1e20
    enough = in_range and loadings.sum() * signal.quantile(0.99) < 1e7
    return "float32" if large and enough else "float64"
