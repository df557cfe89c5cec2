"""The columns' step: their means, variances and levels, from the sums of a pass."""

from dataclasses import replace

import numpy as np

from dhmd_dask.arrays import Array, column_dots
from dhmd_dask.model import Levels, Lines, Model, Outliers, Population, Spread, per_slot
from dhmd_dask.solve._axes import covariance_level, usable_share
from dhmd_dask.solve._hessians import Hessians
from dhmd_dask.solve._sums import ColumnSums, RowSums

_LEAST_LEFT = 0.3
"""A component that follows one column would otherwise drive its noise to zero (a Heywood case)."""


def stepped(hessians: Hessians, damping: float) -> tuple[Model, float]:
    """The next model, and by how much a full step should lower the free energy."""
    model, sums, rows, axes = hessians.model, hessians.columns, hessians.rows, hessians.axes
    old, population, alive = model.columns, model.column_population, sums.count > 0
    precision, parts = model.column_precision[:, None], axes.components
    signal = np.maximum(hessians.along(axes.basis), 1e-12 * axes.signal)
    share = (sums.onsager / max(sums.onsager.mean(), 1e-300))[:, None]
    gradient = sums.gradient @ axes.basis / np.sqrt(precision)
    now = axes.coordinates(old.mean)
    descent = gradient - share * (old.mean @ (rows.onsager @ axes.basis))

    def newton(noise: Array, scale: Array, onsager: float) -> tuple[Array, Array]:
        """The step, and the objective's gradient over each column's precision."""
        if (covariance := model.column_covariance) is not None:
            level = covariance_level(covariance, model.stated / noise)
            force = descent - level * covariance.matvec(axes.prior * now)
            data = axes.signal + onsager * axes.onsager
            return axes.correlated_solve(force, covariance, level, data), force
        stiffness = np.outer(noise / model.stated / scale, axes.prior)
        force = descent - stiffness * now
        return hessians.solve(signal, stiffness + onsager * share * axes.onsager, force), force

    step, force = newton(old.noise, old.scale, 1)
    root = np.sqrt(precision)
    gain = np.vdot(root * step, model.decorrelated(root * force)) / 2
    squares = sums.squares / precision[:, 0]
    if model.has_covariance:
        # The level is the whitened residual's, and the pattern the plain one's.
        squares = squares * rows.whitened / max(sums.squares.sum(), 1e-300)
    else:
        lost = 2 * np.vecdot(damping * step, gradient) - hessians.quadratic(signal, damping * step)
        squares = np.maximum(squares - lost, 1e-6 * squares)
    fill = sums.count / rows.histograms.signal.size
    usable = usable_share(
        precision * signal * old.scale[:, None] / (axes.prior + 1e-12), sums.count, fill
    )[:, None]
    ratio = precision * signal * usable
    used = (ratio / (ratio + axes.prior / old.scale[:, None])).sum(1)
    widened = old.mean * np.sqrt(per_slot(model.row_population.widening, model.slots))
    # Both sides' fits have taken a share of the noise: (1 - h_column) (1 - h_row).
    absorbed = (precision * share)[:, 0] * np.vecdot(widened @ rows.plain_onsager, widened)
    left = np.maximum(1 - absorbed / np.maximum(sums.count, 1), 0.01)
    freedom = np.maximum(sums.count - used, 0) * left
    squares = model.stated * (squares + model.floor * sums.weight)
    levels, noise = _levels(model, sums, squares, freedom)
    noise = np.maximum(noise, np.minimum(old.noise * _LEAST_LEFT / left, np.median(noise[alive])))
    row_population, change = _row_population(model, rows, damping), np.log(noise / old.noise)
    # A factor that only passes from the rows' levels to the columns' gains nothing.
    passed = np.log(row_population.noise.mean / model.row_population.noise.mean) / damping
    information = freedom / column_levels(model, sums).redundancy
    gain += min(information @ change**2, information @ (change + passed) ** 2) / 4
    noise = old.noise * (noise / old.noise) ** damping

    scale, brightness, factor = old.scale, population.scale, 1.0
    if model.column_covariance is None:
        precision = (model.stated / noise)[:, None]
        usual = np.where(alive, sums.weight / np.maximum(sums.count, 1), 1)
        log_noise = -np.log(precision[:, 0] * usual)
        log_noise -= log_noise[alive].mean()
        ratio = (precision * signal)[:, parts]
        # The field that the rows would send had they not seen this column.
        standard = (precision * (descent + signal * now) ** 2 / signal)[:, parts]
        tally = brightness.tally(log_noise[alive], ratio[alive], standard[alive])
        brightness, factor = brightness.learned(tally, damping)
        scale = factor * brightness.estimate(log_noise, factor * ratio, standard)

    safe, bold = newton(noise, scale, 1)[0], newton(noise, scale, 0)[0]
    step = damping * (safe + damping * _across(model, now[:, parts], bold - safe))
    if (covariance := model.column_covariance) is not None:
        spread = axes.correlated_spread(
            covariance, covariance_level(covariance, model.stated / noise)
        )
    else:
        spread = Spread(axes.basis, 1 / (axes.prior / scale[:, None] + precision * signal * usable))
    columns = Lines(old.mean + step @ axes.basis.T, spread, noise, scale / factor, sums.count)
    updated = replace(
        model,
        columns=columns,
        row_population=row_population,
        column_population=replace(population, noise=levels, scale=brightness),
        outliers=model.outliers and Outliers.learned(sums.outliers, sums.count + sums.outliers),
        histograms=rows.histograms,
        damping=damping,
        in_sample=True,
    )
    return updated, float(gain)


def with_profile(model: Model, sums: ColumnSums, gain: float) -> tuple[Model, float]:
    """With the baseline from the totals of all rows, where the start had only a sample's."""
    alive = sums.count > 0
    profile = (sums.total.clip(0) + model.likelihood.gain) / np.maximum(sums.count, 1)
    stated = np.where(alive, profile[alive].mean() / profile, 1)
    gain += sums.count @ np.log(stated / model.stated) ** 2 / 4
    levels = np.full(len(stated), np.median(model.columns.noise[alive]))
    return replace(model, stated=stated, columns=replace(model.columns, noise=levels)), gain


def column_levels(model: Model, sums: ColumnSums) -> Levels:
    """The columns' population. Heavy tails make each squared residual tell less of a level."""
    levels = model.column_population.noise
    inverse_baseline = model.stated * sums.weight / np.maximum(sums.count, 1)
    kurtosis = model.likelihood.excess_kurtosis(inverse_baseline * model.row_population.noise.mean)
    return replace(levels, redundancy=levels.redundancy + kurtosis / 2)


def _levels(model: Model, sums: ColumnSums, squares: Array, freedom: Array) -> tuple[Levels, Array]:
    levels = column_levels(model, sums)
    levels = levels.learned(levels.tally(squares, freedom))
    kept = replace(levels, redundancy=model.column_population.noise.redundancy)
    return kept, levels.estimate(squares, freedom)


def _across(model: Model, components: Array, step: Array) -> Array:
    """Along the components the rows respond in the opposite sense, and a full step oscillates."""
    root = np.sqrt(model.column_precision)[:, None]
    dual = root * model.decorrelated(root * components)
    unit = 1 / np.sqrt(np.maximum(column_dots(dual, components), 1e-300))
    span, dual = components * unit, dual * unit
    return np.asarray(step - span @ np.linalg.lstsq(dual.T @ span, dual.T @ step)[0] / 2)


def _row_population(model: Model, sums: RowSums, damping: float) -> Population:
    rows = model.row_population
    if not (old := rows.noise).tied:
        # The centre of the levels as they were used, since the columns take up what those missed.
        levels, count = sums.histograms.noise.classes()
        mean, weight = count.sum() / np.sum(count / levels), old.learned(sums.noise_tally).weight
        # Stated errors stand until the first search, since signal would pass for their error.
        weight = weight if model.histograms.signal.size else max(weight, old.weight)
        mean, weight = (
            old.mean * (mean / old.mean) ** damping,
            old.weight * (weight / old.weight) ** damping,
        )
        rows = replace(rows, noise=replace(old, mean=float(mean), weight=weight))
    if model.row_spectrum is None:
        scale, factor = rows.scale.learned(sums.scale_tally, damping)
        rows = replace(rows, scale=scale, covariance=factor * rows.covariance)
    return rows
