"""What each mode looks like, and how much of it each sample has."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from dhmd_dask.errors import InputError
from dhmd_dask.report._draw import draw, is_map, signed, unsigned
from dhmd_dask.report._piece import Piece
from dhmd_dask.report._style import BLUE, GREY, Plot, percent, reach
from dhmd_dask.report._view import UnavailableError, View

_LEADING = 6


def components(view: View, modes: Sequence[int] | None = None) -> Plot:
    view.require("components")
    known = view.result["mode"].values.tolist()
    chosen = known[:_LEADING] if modes is None else np.ravel(modes).tolist()
    if unknown := [mode for mode in chosen if mode not in known]:
        raise InputError(f"there is no mode {unknown[0]!r}; the result has {len(known)}, from 1")
    features = view.features
    mean = features.variables.get("column_mean")
    if modes is not None or (mean is not None and not np.nan_to_num(mean.values).any()):
        mean = None
    if not chosen and mean is None:
        raise UnavailableError("there is no mode to draw")

    patterns = features.variables["components"]
    samples = view.samples if view.has("scores") and chosen else None
    pattern_map = is_map(patterns.sum("mode"), features.axes)
    score_map = samples is not None and is_map(
        samples.variables["scores"].sum("mode"), samples.axes
    )
    n_rows = len(chosen) + (mean is not None)
    plot = Plot(0.5 + n_rows * (2.0 if pattern_map or score_map else 1.35))
    widths = [1] if samples is None else [1, 1] if pattern_map or _in_time(samples) else [5, 2]
    grid = plot.subplots(n_rows, len(widths), squeeze=False, width_ratios=widths)
    if mean is not None:
        draw(grid[0, 0], mean, features.axes, joined=True, **unsigned(mean.values))
        grid[0, 0].set_title("Mean")
        for axes in grid[0, 1:]:
            axes.set_axis_off()
    for row, mode in zip(grid[n_rows - len(chosen) :], chosen, strict=True):
        at = {"mode": known.index(mode)}
        pattern = patterns.isel(at)
        draw(row[0], pattern, features.axes, joined=True, **signed(pattern.values))
        if not pattern_map:
            row[0].axhline(0, color=GREY, linewidth=0.6, zorder=0)
        row[0].set_title(_title(view.result.isel(at), mode))
        if samples is not None:
            _scores(row[1], samples.variables["scores"].isel(at), samples)
    for axes in grid[:-1].flat:
        axes.set_xlabel("")
    if len(chosen) < len(known) and modes is None:
        plot.note(f"These are the first {len(chosen)} of {len(known)} modes")
    plot.note(view.extent(features))
    if samples is not None:
        grid[n_rows - len(chosen), 1].set_title("Scores")
        if extent := view.extent(samples):
            plot.note(f"Scores: {extent.lower()}")
    return plot


def _title(of_mode: xr.Dataset, mode: int) -> str:
    figures: dict[str, Callable[[float], str]] = {
        "explained_variance_ratio": lambda share: f"{percent(share)} of the variance",
        "components_overlap": lambda overlap: f"predicted overlap {overlap:.2f}",
    }
    parts = [text(float(of_mode[name])) for name, text in figures.items() if name in of_mode]
    return f"Mode {mode}: {', '.join(parts)}".removesuffix(": ")


def _in_time(samples: Piece) -> bool:
    return any(axis.is_time for axis in samples.axes.values())


def _scores(axes: Axes, scores: xr.Variable[Any, Any], samples: Piece) -> None:
    if _in_time(samples) or is_map(scores, samples.axes):
        draw(axes, scores, samples.axes, joined=True, **signed(scores.values))
        return
    counts, edges = np.histogram(scores.values, 40, reach(scores.values, 0))
    axes.stairs(counts, edges, fill=True, color=BLUE, alpha=0.75)
    axes.set(xlabel="score", yticks=[])
    axes.spines["left"].set_visible(False)
