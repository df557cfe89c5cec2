"""Which samples and features are noisy."""

import numpy as np
from matplotlib.axes import Axes

from dhmd_dask.arrays import Array
from dhmd_dask.report._draw import draw, is_map
from dhmd_dask.report._piece import with_units
from dhmd_dask.report._style import BLUE, INK, Plot, log_scale, reach
from dhmd_dask.report._view import View

_WIDE_RANGE, _LEAST_RANGE = 10, 1.1


def noise(view: View) -> Plot:
    view.require("column_variance")
    scaled = view.has("sample_scale")
    label = with_units("noise", "scaled" if scaled else view.units)
    sides = [(view.features, "column_variance", "Each feature, in the median sample", label)]
    if view.has("row_variance"):
        sides.insert(0, (view.samples, "row_variance", "Each sample", "noise over the median's"))
    plot = Plot(2.6 * len(sides))
    rows = plot.subplots(len(sides), 2, squeeze=False, width_ratios=(5, 2))
    for (left, right), (piece, name, title, label) in zip(rows, sides, strict=True):
        variance = piece.variables[name]
        level = variance.where(variance > 0) ** 0.5
        low, high = _range(level.values, 0)
        wide = high > _WIDE_RANGE * low > 0
        colours = dict(zip(("vmin", "vmax"), _range(level.values, 0.01), strict=True))
        draw(left, level, piece.axes, joined=name == "column_variance", label=label, **colours)
        left.set_title(title)
        if not is_map(level, piece.axes):
            left.update_datalim([(0, low), (0, high)], updatex=False)
            left.autoscale(axis="y")
            if wide:
                log_scale(left, "y")
        _histogram(right, level.values[np.isfinite(level.values)], label, logarithmic=wide)
        plot.note(view.extent(piece))
    if scaled:
        plot.note("The noise is that of the normalized samples")
    if not view.has("row_variance"):
        plot.note("The samples' noise is not shown: it needs row_variance, from a result")
    return plot


def _range(level: Array, tail: float) -> tuple[float, float]:
    """Never so narrow that even noise looks uneven."""
    low, high = reach(level, tail)
    middle = (low + high) / 2
    return min(low, middle / _LEAST_RANGE), max(high, middle * _LEAST_RANGE)


def _histogram(axes: Axes, level: Array, label: str, *, logarithmic: bool) -> None:
    span = *_range(level, 0), int(np.clip(2 * level.size**0.5, 8, 50))
    bins = np.geomspace(*span) if logarithmic else np.linspace(*span)
    axes.stairs(*np.histogram(level, bins), fill=True, color=BLUE, alpha=0.75)
    low, high = reach(level, 0.05)
    for percentile in (low, high):
        axes.axvline(percentile, color=INK, linestyle=":", linewidth=0.8)
    axes.set(title=f"90% from {low:.3g} to {high:.3g}", xlabel=label, yticks=[])
    axes.spines["left"].set_visible(False)
    if logarithmic:
        log_scale(axes, "x")
