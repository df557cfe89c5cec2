"""What a fit leaves for later: the modes, and a model that takes new samples as its rows."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from dhmd_dask.arrays import Array
from dhmd_dask.noise._levels import LevelPrior
from dhmd_dask.solve._calibration import calibration, clear_level
from dhmd_dask.solve._census import Census, Histogram
from dhmd_dask.solve._fit import Fit
from dhmd_dask.solve._model import Model
from dhmd_dask.solve._modes import Moments, principal_axes, strengths
from dhmd_dask.solve._readout import Readout, Table
from dhmd_dask.solve._spread import Spread
from dhmd_dask.theory import Spectrum

_NEW_ROW_WEIGHT = 20.0
"""New samples need not be as alike in their noise as the fitted ones were."""


@dataclass(frozen=True)
class Modes:
    """One value for each mode."""

    explained_variance_ratio: Array
    amplitude: Array
    strength: Array
    scores_overlap: Array
    components_overlap: Array


@dataclass(frozen=True)
class Learned:
    model: Model
    """Its columns are the features."""
    score_axes: Array
    component_axes: Array
    n_modes: int
    modes: Modes
    calibration: float | None
    """The real noise variance over the stated, if any was stated."""
    predicted_error: float
    n_outliers: int

    @classmethod
    def of(cls, fit: Fit, features: Table | None, n_modes: int | None, stated: bool) -> "Learned":
        """`features` is the table of all the fit's rows, if those are the features."""
        parts = fit.model.components
        size = fit.model.census.signal.size
        rows = Moments(fit.mean_moment, fit.spread_moment[parts, parts], size)
        columns = Moments.of(fit.model.columns, parts)
        model = (
            _with_diagonal_spread(fit.model) if features is None else _swapped(fit.model, features)
        )
        samples = rows if features is None else columns
        score_axes, component_axes = principal_axes(model.columns, parts, samples)
        score, score_error = samples.along(score_axes)
        loading, loading_error = (columns if features is None else rows).along(component_axes)
        energy = (score + score_error) * (loading + loading_error)
        n_modes = model.rank if n_modes is None else min(n_modes, model.rank)
        modes = Modes(
            explained_variance_ratio=score / max(fit.total_squares, score.sum(), 1e-300),
            amplitude=np.sqrt(energy / (rows.size * columns.size)),
            strength=strengths(fit.model, score_axes if features is None else component_axes),
            scores_overlap=score / (score + score_error),
            components_overlap=loading / (loading + loading_error),
        )
        modes = Modes(*(values[:n_modes] for values in vars(modes).values()))
        level = calibration(fit) if stated else None
        error = _predicted_error(fit, level)
        model = replace(model, in_sample=False)
        return cls(model, score_axes, component_axes, n_modes, modes, level, error, fit.n_outliers)

    @property
    def components(self) -> Array:
        loadings = self.model.columns.mean[:, self.model.components]
        return self._blanked(loadings @ self.component_axes[:, : self.n_modes]).T

    @property
    def mean(self) -> Array:
        columns = self.model.columns
        return self._blanked(columns.mean[:, 0] if self.model.offset else 0 * columns.noise)

    @property
    def typical_sample_variance(self) -> float:
        return self.model.census.variance.quantile(0.5)

    @property
    def feature_variance(self) -> Array:
        """The noise variance of each feature in a typical sample."""
        return self._blanked(self.typical_sample_variance / self.model.column_precision)

    @property
    def noise_spectra(self) -> tuple[Spectrum, Spectrum]:
        variance, count = self.model.census.variance.classes()
        features = self.feature_variance[self.model.columns.count > 0]
        return Spectrum(variance / self.typical_sample_variance, count), Spectrum(features)

    def sample_table(self, fitted: Model) -> Table:
        """The samples' results, for a fit that held them as its columns."""
        return Table.of(
            fitted.columns, _relative_variance(fitted), self._slot_axes(self.score_axes)
        )

    def readout(self, fitted: Model, *, rows_are_samples: bool) -> Readout:
        """For the data that `fitted` was fitted to."""
        own, other = self.score_axes, self.component_axes
        if not rows_are_samples:
            own, other = other, own
        truncation = None
        if self.n_modes < fitted.rank:
            projector = other[:, : self.n_modes] @ own[:, : self.n_modes].T
            truncation = scipy.linalg.block_diag(np.eye(fitted.components.start), projector)
        return Readout(fitted, self._slot_axes(own), self.calibration, truncation)

    def readout_for_new_samples(self, *, stated: bool) -> Readout:
        model, level = self.model, self.calibration
        prior = model.row_population.noise
        prior = LevelPrior(prior.mean, min(prior.weight, _NEW_ROW_WEIGHT))
        ones = np.ones_like(model.stated)
        if not stated:
            columns = replace(model.columns, noise=1 / model.column_precision)
            model = replace(model, columns=columns, stated=ones)
            if level is not None:
                prior, level = LevelPrior(self.typical_sample_variance), None
        elif level is None:
            columns = replace(model.columns, noise=ones)
            model = replace(model, columns=columns, stated=model.column_precision)
            prior, level = LevelPrior(1.0, _NEW_ROW_WEIGHT), 1.0
            model = replace(model, column_population=replace(model.column_population, noise=prior))
        model = replace(model, row_population=replace(model.row_population, noise=prior))
        return replace(self.readout(model, rows_are_samples=True), calibration=level)

    def _slot_axes(self, axes: Array) -> Array:
        return np.pad(axes[:, : self.n_modes], ((self.model.components.start, 0), (0, 0)))

    def _blanked(self, per_feature: Array) -> Array:
        return np.where(self.model.columns.count > 0, per_feature.T, np.nan).T


def _with_diagonal_spread(model: Model) -> Model:
    spread = Spread.independent(model.columns.spread.variances())
    return replace(model, columns=replace(model.columns, spread=spread))


def _relative_variance(model: Model) -> Array:
    """The columns' noise variances, with a geometric mean of 1."""
    logs = -np.log(model.column_precision)
    return np.exp(logs - logs[model.columns.count > 0].mean())


def _swapped(model: Model, rows: Table) -> Model:
    """The same fit with rows and columns exchanged."""
    columns, lines = model.columns, rows.lines()
    alive = columns.count > 0
    unit, stated = (np.exp(np.log(x[alive]).mean()) for x in (columns.noise, model.stated))
    variance = _relative_variance(model)[alive]
    scale = columns.scale[alive]
    samples, features = model.column_population, model.row_population
    return replace(
        model,
        columns=replace(lines, noise=lines.noise * unit),
        row_population=replace(samples, noise=samples.noise.scaled(1 / unit)),
        column_population=replace(features, noise=features.noise.scaled(unit)),
        offset=model.offset and "column",
        stated=stated * np.nan_to_num(lines.noise / rows.noise_variance, nan=1),
        floor=np.full(len(lines.noise), np.median(model.floor)),
        census=Census.of(scale / variance, scale, columns.noise[alive] / unit, variance),
        dtype="float64",
    )


def _predicted_error(fit: Fit, level: float | None) -> float:
    """The rms error of the denoised data over that of the data."""
    model, parts = fit.model, fit.model.components
    columns = model.columns
    alive = columns.count > 0
    row_mean = np.zeros((model.slots, model.slots))
    row_mean[parts, parts] = fit.mean_moment
    row_mean[: model.free("row").start, 0] = model.census.signal.size
    column_spread = columns.spread.total(1.0 * alive)
    column_moment = columns.mean[alive].T @ columns.mean[alive] + column_spread
    error = np.sum(fit.spread_moment * column_moment) + np.sum(row_mean * column_spread)
    error /= model.census.variance.sums.sum() * np.sum(1 / model.column_precision[alive])
    if level is None:
        return float(np.sqrt(error))
    row, row_count = model.census.noise.classes()
    row = clear_level(row, columns.count.sum() / row_count.sum(), model.row_population.noise)
    column = clear_level(columns.noise, columns.count, model.column_population.noise)
    column, column_count = Histogram.of(column[alive]).classes()
    noise_share = np.minimum(level / np.outer(row, column), 1)
    relative = noise_share * error + 1 - noise_share
    return float(np.sqrt(np.average(relative, weights=np.outer(row_count, column_count))))
