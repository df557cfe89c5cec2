"""What a fit leaves for later: the modes, and a model that takes new samples as its rows."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from dhmd_dask.arrays import Array
from dhmd_dask.noise import Covariance
from dhmd_dask.noise._levels import LevelPrior
from dhmd_dask.solve._calibration import calibration, clear_level, signal_share
from dhmd_dask.solve._census import Histogram
from dhmd_dask.solve._feature_model import feature_model, relative_variance
from dhmd_dask.solve._fit import Fit
from dhmd_dask.solve._model import Model, Population
from dhmd_dask.solve._modes import Moments, principal_axes, relative_area, strengths
from dhmd_dask.solve._readout import Readout, Table
from dhmd_dask.solve._start import Settings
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
    gain: float
    sample_noise: Spectrum
    """The eigenvalues of the noise covariance of the samples, with a mean of 1."""
    feature_noise: Spectrum

    @classmethod
    def of(
        cls,
        fit: Fit,
        settings: Settings,
        features: Table | None,
        n_modes: int | None,
        area: Array | None,
    ) -> "Learned":
        """`features` is the table of all the fit's rows, if those are the features."""
        parts = fit.model.components
        size = fit.model.census.signal.size
        rows = Moments(fit.mean_moment, fit.spread_moment[parts, parts], size)
        columns = Moments.of(fit.model.columns, parts)
        model = feature_model(fit.model, settings, features)
        samples = rows if features is None else columns
        area = relative_area(model.columns, area)
        score_axes, component_axes = principal_axes(model.columns, parts, samples, area)
        total = fit.total_squares * _weighted_share(model, samples, area)
        score, score_error = samples.along(score_axes)
        loading, loading_error = (columns if features is None else rows).along(component_axes)
        energy = (score + score_error) * (loading + loading_error)
        n_modes = model.rank if n_modes is None else min(n_modes, model.rank)
        modes = Modes(
            explained_variance_ratio=score / max(total, score.sum(), 1e-300),
            amplitude=np.sqrt(energy / (rows.size * columns.size)),
            strength=strengths(fit.model, score_axes if features is None else component_axes),
            scores_overlap=score / (score + score_error),
            components_overlap=loading / (loading + loading_error),
        )
        modes = Modes(*(values[:n_modes] for values in vars(modes).values()))
        level = calibration(fit) if settings.stated else None
        error = _predicted_error(fit, level)
        own, other = _noise_spectra(fit.model)[:: 1 if features is None else -1]
        unit = own.mean()
        return cls(
            *(model, score_axes, component_axes, n_modes, modes, level, error),
            *(fit.n_outliers, fit.gain, own.scaled(1 / unit), other.scaled(unit)),
        )

    @property
    def components(self) -> Array:
        loadings = self.model.columns.mean[:, self.model.components]
        return self._blanked(loadings @ self.component_axes[:, : self.n_modes]).T

    @property
    def mean(self) -> Array:
        columns = self.model.columns
        return self._blanked(
            self.gain * columns.mean[:, 0] if self.model.offset else 0 * columns.noise
        )

    @property
    def typical_sample_variance(self) -> float:
        return self.model.census.variance.quantile(0.5)

    @property
    def feature_variance(self) -> Array:
        """The noise variance of each feature in a typical sample."""
        return self._blanked(self.typical_sample_variance / self.model.column_precision)

    def sample_table(self, fitted: Model) -> Table:
        """The samples' results, for a fit that held them as its columns."""
        axes = self.gain * self._slot_axes(self.score_axes)
        return Table.of(fitted.widened_columns, relative_variance(fitted), axes)

    def readout(self, fitted: Model, *, rows_are_samples: bool) -> Readout:
        """For the data that `fitted` was fitted to."""
        own, other = self.score_axes, self.component_axes
        if not rows_are_samples:
            own, other = other, own
        truncation = None
        if self.n_modes < fitted.rank:
            projector = other[:, : self.n_modes] @ own[:, : self.n_modes].T
            truncation = scipy.linalg.block_diag(np.eye(fitted.components.start), projector)
        return Readout(fitted, self._slot_axes(own), self.calibration, truncation, self.gain)

    def readout_for_new_samples(self, covariance: Covariance | None, *, stated: bool) -> Readout:
        """`covariance` is that of the new samples, if they are correlated."""
        model, level = self.model, self.calibration
        prior = model.row_population.noise
        prior = LevelPrior(prior.mean, min(prior.weight, _NEW_ROW_WEIGHT), bool(model.quantum))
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
        population = replace(model.row_population, noise=prior)
        if covariance is not None:
            level_of_rows = (
                prior.mean
                if stated
                else self.typical_sample_variance / np.median(covariance.diagonal())
            )
            population = Population(population.covariance, LevelPrior(level_of_rows, tied=True))
            model = replace(model, row_spectrum=covariance.spectrum())
        model = replace(model, row_population=population)
        return replace(self.readout(model, rows_are_samples=True), calibration=level)

    def _slot_axes(self, axes: Array) -> Array:
        return np.pad(axes[:, : self.n_modes], ((self.model.components.start, 0), (0, 0)))

    def _blanked(self, per_feature: Array) -> Array:
        return np.where(self.model.columns.count > 0, per_feature.T, np.nan).T


def _weighted_share(model: Model, samples: Moments, area: Array) -> float:
    """The features' variances summed by area, over their plain sum, as the model has them."""
    alive = model.columns.count > 0
    loadings = model.columns.mean[alive, model.components]
    squares = np.vecdot(loadings @ (samples.mean + samples.spread), loadings)
    squares += model.census.variance.sums.sum() / model.column_precision[alive]
    return float(np.average(area[alive], weights=squares))


def _noise_spectra(model: Model) -> tuple[Spectrum, Spectrum]:
    rows = Spectrum(*model.census.variance.classes())
    if model.row_spectrum is not None:
        signal, count = model.census.signal.classes()
        rows = Spectrum(1 / signal, count)
    columns = Spectrum(1 / model.column_precision[model.columns.count > 0])
    if model.column_covariance is not None:
        signal, count = model.column_signal
        columns = Spectrum(1 / signal, count)
    return rows, columns.compressed()


def _predicted_error(fit: Fit, level: float | None) -> float:
    """The rms error of the denoised data over that of the data."""
    model, parts = fit.model, fit.model.components
    columns = model.columns
    alive = columns.count > 0
    row_mean = np.zeros((model.slots, model.slots))
    row_mean[parts, parts] = fit.mean_moment
    row_mean[: model.free("row").start, :1] = model.census.signal.size
    column_spread = columns.spread.total(1.0 * alive)
    column_moment = columns.mean[alive].T @ columns.mean[alive] + column_spread
    error = np.sum(fit.spread_moment * column_moment) + np.sum(row_mean * column_spread)
    error += model.tail * model.census.scales.sum() * columns.scale[alive].sum()
    error /= model.census.variance.sums.sum() * np.sum(1 / model.column_precision[alive])
    error = min(error, 1.0)  # No entry is known less well than its measurement.
    if level is None:
        return float(np.sqrt(error))
    row, row_count = model.census.noise.classes()
    row = clear_level(row, columns.count.sum() / row_count.sum(), model.row_population.noise)
    column = clear_level(columns.noise, columns.count, model.column_population.noise)
    column, column_count = Histogram.of(column[alive]).classes()
    kept = signal_share(level, row, column)
    relative = (1 - kept) * error + kept
    return float(np.sqrt(np.average(relative, weights=np.outer(row_count, column_count))))
