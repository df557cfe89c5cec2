"""A picture of several estimates of a known signal."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from dhmd_dask.arrays import Array

_LINES_SHOWN = 160
_ERROR_GAIN = 4
_OURS, _OTHERS = "#1b6ca8", "#a0a7ae"


def save_comparison(
    path: Path,
    *,
    data: Array,
    signal: Array,
    estimates: Mapping[str, Array],
    errors: Mapping[str, float],
) -> None:
    """Show a corner of each matrix above what it gets wrong. The last estimate is highlighted.

    `errors` are squared errors as multiples of the limit.
    """
    corner = _sorted_corner(signal)
    truth = signal[corner]
    reach = float(np.quantile(np.abs(truth), 0.97))

    figure = Figure(figsize=(3 * (2 + len(estimates)), 6.9), layout="constrained")
    grid = figure.add_gridspec(2, 2 + len(estimates))
    data_reach = float(np.quantile(np.abs(data[corner]), 0.97))
    title = f"noisy data\ncolour scale {data_reach / reach:.0f} times wider"
    _show(figure.add_subplot(grid[0, 0]), data[corner], data_reach, title)
    _show(figure.add_subplot(grid[0, 1]), truth, reach, "true signal\n")
    for column, (name, estimate) in enumerate(estimates.items(), start=2):
        _show(figure.add_subplot(grid[0, column]), estimate[corner], reach, name)
        error = _ERROR_GAIN * (estimate[corner] - truth)
        _show(figure.add_subplot(grid[1, column]), error, reach, f"its error, times {_ERROR_GAIN}")
    _bars(figure.add_subplot(grid[1, :2]), errors)
    figure.suptitle(
        f"{len(truth)} rows and {truth.shape[1]} columns of a {data.shape[0]:,} x "
        f"{data.shape[1]:,} matrix, sorted by the strongest component\n"
    )
    figure.savefig(path, dpi=110)


def _sorted_corner(signal: Array) -> tuple[Array, ...]:
    left, _, right = np.linalg.svd(signal[:_LINES_SHOWN, :_LINES_SHOWN], full_matrices=False)
    return np.ix_(np.argsort(left[:, 0]), np.argsort(right[0]))


def _show(axes: Axes, image: Array, reach: float, title: str) -> None:
    axes.imshow(image, cmap="RdBu_r", vmin=-reach, vmax=reach, interpolation="nearest")
    axes.set(title=title, xticks=[], yticks=[])


def _bars(axes: Axes, errors: Mapping[str, float]) -> None:
    names = [name.splitlines()[0] for name in errors]
    colours = [_OTHERS] * (len(errors) - 1) + [_OURS]
    bars = axes.barh(names, list(errors.values()), color=colours, height=0.6)
    axes.bar_label(bars, fmt="%.2f", padding=12)
    axes.axvline(
        1, color="black", linestyle="--", linewidth=1, label="the best any method can average"
    )
    axes.set(xlabel="squared error over the whole matrix / limit")
    axes.margins(x=0.15)
    axes.invert_yaxis()
    axes.legend(loc="lower right", frameon=False)
    axes.spines[["top", "right"]].set_visible(False)
