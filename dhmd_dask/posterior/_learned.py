"""What a fit leaves for later: the modes, and a model that takes new samples as its rows."""

from dataclasses import dataclass, replace

import numpy as np
import scipy.linalg

from dhmd_dask.arrays import Array
from dhmd_dask.model import Histogram, Levels, Model, Normal, Population, Side
from dhmd_dask.noise import Covariance
from dhmd_dask.posterior._calibration import clear_level, signal_share
from dhmd_dask.posterior._feature_model import feature_model, relative_variance
from dhmd_dask.posterior._modes import Moments, principal_axes, relative_area, strengths
from dhmd_dask.posterior._ordering import NoiseOrder
from dhmd_dask.posterior._readout import Readout, Table
from dhmd_dask.solve import Fit, Settings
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
    ceiling: float
    """The most that a line's noise variance may be over the stated."""
    predicted_error: float
    n_outliers: int
    converged: bool
    sample_noise: Spectrum
    """The eigenvalues of the noise covariance of the samples, with a mean of 1."""
    feature_noise: Spectrum
    sample_order: NoiseOrder
    feature_order: NoiseOrder

    @classmethod
    def of(
        cls,
        fit: Fit,
        settings: Settings,
        stated: tuple[float | None, float],
        features: Table | None,
        n_modes: int | None,
        area: Array | None,
    ) -> Learned:
        """`features` is the table of all the fit's rows, if those are the features.

        `stated` is the calibration and the ceiling of the stated errors.
        """
        parts, (level, most) = fit.model.components, stated
        if features is not None:
            lines = features.lines()
            spread = lines.spread.total(1.0 * (lines.count > 0))
            fit = replace(fit, mean_moment=Moments.of(lines, parts).mean, spread_moment=spread)
        size = fit.model.histograms.signal.size
        rows = Moments(fit.mean_moment, fit.spread_moment[parts, parts], size)
        columns = Moments.of(fit.model.columns, parts)
        model = feature_model(fit.model, settings, features)
        samples = rows if features is None else columns
        area = relative_area(model.columns, area)
        score_axes, component_axes = principal_axes(model.columns, parts, samples, area)
        total = _total_squares(model, samples, area)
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
        sides: tuple[Side, Side] = ("row", "column") if features is None else ("column", "row")
        error = _predicted_error(fit, level and most)
        own, other = _noise_spectra(fit.model)[:: 1 if features is None else -1]
        unit = own.mean()
        return cls(
            *(model, score_axes, component_axes, n_modes, modes, level, most, error),
            *(fit.n_outliers, fit.converged, own.scaled(1 / unit), other.scaled(unit)),
            *(NoiseOrder.of(fit.model, side) for side in sides),
        )

    @property
    def components(self) -> Array:
        loadings = self.model.columns.mean[:, self.model.components]
        return self._blanked(loadings @ self.component_axes[:, : self.n_modes]).T

    @property
    def mean(self) -> Array:
        columns = self.model.columns
        return self._blanked(
            self.model.flux * columns.mean[:, 0] if self.model.offset else 0 * columns.noise
        )

    @property
    def typical_sample_variance(self) -> float:
        return self.model.histograms.variance.quantile(0.5)

    @property
    def feature_variance(self) -> Array:
        """The noise variance of each feature in a typical sample."""
        return self._blanked(self.typical_sample_variance / self.model.column_precision)

    def sample_table(self, fitted: Model) -> Table:
        """The samples' results, for a fit that held them as its columns."""
        axes = fitted.flux * self._slot_axes(self.score_axes)
        return Table.of(fitted.widened_columns, relative_variance(fitted), axes)

    def readout(self, fitted: Model, *, rows_are_samples: bool) -> Readout:
        """For the data that `fitted` was fitted to."""
        fitted = replace(fitted, tail=self.model.tail)
        own, other = self.score_axes, self.component_axes
        if not rows_are_samples:
            own, other = other, own
        truncation = None
        if self.n_modes < fitted.rank:
            projector = other[:, : self.n_modes] @ own[:, : self.n_modes].T
            truncation = scipy.linalg.block_diag(np.eye(fitted.components.start), projector)
        return Readout(
            fitted, self._slot_axes(own), self.calibration, truncation, ceiling=self.ceiling
        )

    def readout_for_new_samples(self, covariance: Covariance | None, *, stated: bool) -> Readout:
        """`covariance` is that of the new samples, if they are correlated."""
        model, level = self.model, self.calibration
        prior = model.row_population.noise
        prior = Levels(prior.mean, min(prior.weight, _NEW_ROW_WEIGHT), redundancy=prior.redundancy)
        ones = np.ones_like(model.stated)
        if stated:
            model = replace(model, likelihood=Normal(), flux=1.0)
        if not (stated or model.likelihood.follows_signal):
            columns = replace(model.columns, noise=1 / model.column_precision)
            model = replace(model, columns=columns, stated=ones)
            if level is not None:
                prior, level = Levels(self.typical_sample_variance), None
        elif stated and level is None:
            columns = replace(model.columns, noise=ones)
            model = replace(model, columns=columns, stated=model.column_precision)
            prior, level = Levels(1.0, _NEW_ROW_WEIGHT), 1.0
            model = replace(model, column_population=replace(model.column_population, noise=prior))
        population = replace(model.row_population, noise=prior)
        if covariance is not None:
            level_of_rows = (
                prior.mean
                if stated
                else self.typical_sample_variance / np.median(covariance.diagonal())
            )
            population = Population(population.covariance, Levels(level_of_rows, tied=True))
            model = replace(model, row_spectrum=covariance.spectrum())
        model = replace(model, row_population=population)
        return replace(self.readout(model, rows_are_samples=True), calibration=level)

    def _slot_axes(self, axes: Array) -> Array:
        return np.pad(axes[:, : self.n_modes], ((self.model.components.start, 0), (0, 0)))

    def _blanked(self, per_feature: Array) -> Array:
        return np.where(self.model.columns.count > 0, per_feature.T, np.nan).T


def _total_squares(model: Model, samples: Moments, area: Array) -> float:
    """The data's sum of squares about the mean, by area, as the model has it: signal and noise."""
    alive, parts = model.columns.count > 0, model.components
    moment = np.pad(samples.mean + samples.spread, (parts.start, 0))
    squares = np.vecdot(model.columns.mean @ moment, model.columns.mean)
    squares += model.columns.spread.traces(np.pad(samples.spread, (parts.start, 0)))
    # A level is 1 over a mean precision, which is under the mean variance.
    sides = (model.row_population, model.shape[1]), (model.column_population, model.shape[0])
    bias = np.prod([1 + 2 / (side.noise.weight + n) for side, n in sides if not side.noise.tied])
    squares += bias * model.histograms.variance.sums.sum() / model.column_precision
    return float(area[alive] @ squares[alive])


def _noise_spectra(model: Model) -> tuple[Spectrum, Spectrum]:
    rows = Spectrum(*model.histograms.variance.classes())
    if model.row_spectrum is not None:
        signal, count = model.histograms.signal.classes()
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
    row_mean[: model.free("row").start, :1] = model.histograms.signal.size
    column_spread = columns.spread.total(1.0 * alive)
    column_moment = columns.mean[alive].T @ columns.mean[alive] + column_spread
    error = np.sum(fit.spread_moment * column_moment) + np.sum(row_mean * column_spread)
    error += model.tail * model.histograms.scales.sum() * columns.scale[alive].sum()
    error /= model.histograms.variance.sums.sum() * np.sum(1 / model.column_precision[alive])
    error = min(error, 1.0)  # No entry is known less well than its measurement.
    if level is None:
        return float(np.sqrt(error))
    row, row_count = model.histograms.noise.classes()
    row = clear_level(row, columns.count.sum() / row_count.sum(), model.row_population.noise)
    column = clear_level(columns.noise, columns.count, model.column_population.noise)
    column, column_count = Histogram.of(column[alive]).classes()
    kept = signal_share(level, row[:, None], column)
    relative = (1 - kept) * error + kept
    return float(np.sqrt(np.average(relative, weights=np.outer(row_count, column_count))))
