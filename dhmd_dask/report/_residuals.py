"""Whether what was removed looks like noise."""

import math
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from dhmd_dask.arrays import Array
from dhmd_dask.report._piece import Piece, with_units
from dhmd_dask.report._style import BLUE, GREY, INK, ORANGE, Plot, log_scale
from dhmd_dask.report._view import EXTREME, UnavailableError, View

_LAGS, _LEVELS, _CORNER = 12, 15, 150
_EXPECTED: dict[str, Any] = {"color": INK, "linestyle": "--", "linewidth": 0.8}


def residuals(view: View) -> Plot:
    field, matrix = view.residual, view.matrix(view.residual)
    values = matrix[np.isfinite(matrix)]
    if not values.size:
        raise UnavailableError("the part of the data that was read is all gaps; select another")
    # Outliers would swamp every average, and the histogram tells of them.
    tame = field.where(abs(field) < EXTREME)
    plot = Plot(5.6)
    (corner, histogram), (lags, levels) = plot.subplots(2, 2)
    _corner(corner, matrix)
    _histogram(histogram, values)
    _correlations(lags, tame, view.excerpt)
    if "denoised" in view.excerpt.variables:
        _by_level(levels, tame.values, view.excerpt.variables["denoised"].values, view.units)
    else:
        levels.set_axis_off()
    stated = view.survey and (view.survey.ivar is not None or view.survey.sigma is not None)
    plot.note(
        f"Here σ is the stated error times {view.result.attrs.get('error_scale', 1):.3g}"
        if stated
        else "Here σ is the fitted noise of each entry's sample and feature"
    )
    if view.is_rebuilt and not view.has("residual"):
        plot.note("The result holds no denoised, so this is the data less the modes")
    plot.note(view.extent(view.excerpt))
    return plot


def _corner(axes: Axes, matrix: Array) -> None:
    seen = np.isfinite(matrix)
    alive = matrix[np.ix_(seen.any(1), seen.any(0))]
    rows, columns = (
        slice(max(0, size - most) // 2, (size + most) // 2)
        for size, most in zip(alive.shape, (_CORNER // 2, _CORNER), strict=True)
    )
    axes.set_facecolor(GREY)
    picture = axes.imshow(
        alive[rows, columns], cmap="RdBu_r", vmin=-4, vmax=4, aspect="auto", interpolation="nearest"
    )
    axes.figure.colorbar(picture, label="residual / σ", pad=0.02)
    height, width = alive[rows, columns].shape
    axes.set(title="A patch, which should show no pattern", xticks=[], yticks=[])
    axes.set(xlabel=f"{width} features", ylabel=f"{height} samples")
    axes.spines[:].set_visible(False)


def _histogram(axes: Axes, values: Array) -> None:
    counts, edges = np.histogram(values.clip(-EXTREME, EXTREME), 61, (-EXTREME, EXTREME))
    step = edges[1] - edges[0]
    axes.stairs(counts / values.size / step, edges, fill=True, color=BLUE, alpha=0.75)
    grid = np.linspace(-EXTREME, EXTREME, 200)
    axes.plot(grid, np.exp(-(grid**2) / 2) / math.sqrt(2 * math.pi), scalex=False, **_EXPECTED)
    far = np.mean(np.abs(values) > 3)
    axes.set(title=f"{far:.2%} beyond 3σ; normal noise (dashed) has 0.27%")
    axes.set(xlabel="residual / σ; the end bins hold all beyond", ylabel="density")
    axes.set_ylim(
        min(0.5 / values.size / step, 1e-2), max(1, 1.5 * counts.max() / values.size / step)
    )
    log_scale(axes, "y")


def _correlations(axes: Axes, field: xr.Variable[Any, Any], piece: Piece) -> None:
    colours = [BLUE, ORANGE, "#2e8b57", "#8e5ea2"]
    largest = 0.0
    for axis, dim in enumerate(field.dims):
        labels = piece.axes[dim]
        found = _correlation(np.moveaxis(field.values, axis, 0), labels.positions)
        style: dict[str, Any] = {"color": colours[axis % len(colours)], "markersize": 3.5}
        axes.plot(list(found), list(found.values()), "o-", label=f"along {labels.name}", **style)
        largest = max(largest, *map(abs, found.values()), 0)
    axes.axhline(0, **_EXPECTED)
    low, high = axes.get_ylim()
    axes.set(ylim=(min(low, -0.1), max(high, 0.1)), xlabel="lag", ylabel="correlation")
    axes.set_title(f"Correlation between neighbours: at most {largest:.2f}")
    axes.xaxis.set_major_locator(MaxNLocator("auto", integer=True))
    if field.ndim:
        axes.legend()


def _correlation(values: Array, positions: Array) -> dict[int, float]:
    """Along the first axis, by lag. Entries of different runs are not neighbours."""
    rows = values.reshape(len(values), -1)
    seen, filled = np.isfinite(rows).astype(float), np.nan_to_num(rows)
    squares, found = filled**2, {}
    for lag in range(1, min(_LAGS, len(rows) // 2) + 1):
        paired = positions[lag:] - positions[:-lag] == lag
        product, first, second = (
            np.vecdot(a[lag:], b[:-lag])[paired].sum()
            for a, b in ((filled, filled), (squares, seen), (seen, squares))
        )
        if first * second > 0:
            found[lag] = float(product / np.sqrt(first * second))
    return found


def _by_level(axes: Axes, residual: Array, signal: Array, units: str) -> None:
    """Noise that grows with the signal, as counts do, shows as a slope."""
    seen = np.isfinite(residual) & np.isfinite(signal)
    step = 1 + np.count_nonzero(seen) // 2**19
    residual, signal = residual[seen][::step], signal[seen][::step]
    groups = [group for group in np.array_split(np.argsort(signal), _LEVELS) if group.size]
    rms = [np.sqrt(np.mean(residual[group] ** 2)) for group in groups]
    axes.plot([np.median(signal[group]) for group in groups], rms, "o-", color=BLUE, markersize=3.5)
    axes.axhline(1, **_EXPECTED)
    axes.set(xlabel=with_units("denoised value", units), ylabel="rms of residual / σ")
    axes.set_ylim(0, 1.15 * max([1.3, *rms]))
    if residual.size:
        axes.set_title(f"Size against the signal: {np.sqrt(np.mean(residual**2)):.2f}σ overall")
