"""Raw and denoised values side by side."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.figure import SubFigure

from dhmd_dask.errors import InputError
from dhmd_dask.report._draw import draw_map, place, scale_of, signed, unsigned
from dhmd_dask.report._piece import Piece
from dhmd_dask.report._region import Cuts
from dhmd_dask.report._style import BLUE, GREY, Plot, reach
from dhmd_dask.report._view import UnavailableError, View

_LEVELS = {0.98: "high", 0.5: "median", 0.1: "low"}
_ALL_SHOWN = 8
_LONGEST_LINE, _WIDEST_MAP = 2**13, 2**11
_NORMAL_95 = 1.96
_LINE_HEIGHT, _MAP_HEIGHT = 1.7, 2.9

Index = Mapping[Hashable, int]


def denoised(view: View, along: Hashable | None = None) -> Plot:
    view.require_samples()
    if not view.is_rebuilt:
        view.require("denoised")
    along = _direction(view) if along is None else along
    if along not in view.dims:
        raise InputError(f"there is no dimension {along!r}; choose from {list(view.dims)}")
    others = [dim for dim in view.dims if dim != along]
    lines = _chosen_lines(view, along)
    places = [{along: view.region.window(along, _LONGEST_LINE), **_at(view, i)} for i, _ in lines]
    with_maps = len(others) == 2 and min(view.result.sizes[dim] for dim in others) > _ALL_SHOWN
    if with_maps:
        area = {dim: view.region.window(dim, _WIDEST_MAP) for dim in others}
        places.append({**area, **_at(view, {along: _bright_slice(view, along)})})
    pieces = view.fields(places, with_std=True)

    heights = [0.5 + _LINE_HEIGHT * len(lines), *[_MAP_HEIGHT] * with_maps]
    plot = Plot(sum(heights))
    parts = plot.subfigures(len(heights), squeeze=False, height_ratios=heights)[:, 0]
    rows = parts[0].subplots(len(lines), sharex=True, squeeze=False)[:, 0]
    for axes, piece, (_, level) in zip(rows, pieces, lines, strict=False):
        _line(axes, piece, along)
        where = place(dict.fromkeys(others, 0), piece.axes)
        axes.set_title(f"{where}: {level} signal to noise" if level else where)
        axes.label_outer()
    parts[0].supylabel(view.units, size=9)
    rows[0].legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderpad=0, markerscale=2)
    if with_maps:
        _maps(parts[1], pieces[-1], along)
        if not pieces[-1].is_whole(others):
            plot.note("The maps show one part of the area; select another from the result")
    _explain(plot, view, pieces[0], along)
    return plot


def _explain(plot: Plot, view: View, line: Piece, along: Hashable) -> None:
    axis = line.axes[along]
    if len(axis.positions) < axis.size:
        plot.note(f"Each line is {len(axis.positions):,} of {axis.size:,} along {axis.name}")
    if view.is_rebuilt:
        plot.note("The result holds no denoised, so this is rebuilt from the scores and components")
        plot.note("It lacks any local signal")
    if "data" not in line.variables:
        plot.note(f"No raw data: the result does not hold them, and {view.no_survey}")
    if "denoised_std" not in line.variables:
        plot.note("No error band: it needs denoised_std, as from --write denoised,denoised_std")


def _direction(view: View) -> Hashable:
    """Time if there is one, and otherwise the longest of the features' dimensions."""
    long = [dim for dim in view.dims if view.result.sizes[dim] > _ALL_SHOWN]
    times = [dim for dim in long if view.excerpt.axes[dim].is_time]
    return max(times or view.feature_dims or view.dims, key=view.result.sizes.__getitem__)


def _at(view: View, index: Index) -> Cuts:
    """From places in the excerpt to places in the data."""
    starts = {dim: int(view.excerpt.axes[dim].positions[i]) for dim, i in index.items()}
    return {dim: [slice(start, start + 1)] for dim, start in starts.items()}


def _signal_to_noise(view: View, over: list[Hashable]) -> xr.Variable[Any, Any]:
    """NaN for a line that has under half as much data as the fullest."""
    found = view.excerpt.variables
    signal = found["denoised"]
    count = found.get("data", signal).count(over)
    anomaly = signal - signal.sum(over) / signal.count(over).clip(1)
    ratio: xr.Variable[Any, Any] = (anomaly**2).sum(over)
    if "noise" in found:
        ratio = ratio / (found["noise"] ** 2).sum(over).clip(1e-300)
    return ratio.copy(data=np.where((count > 0) & (2 * count >= count.max()), ratio, np.nan))


def _chosen_lines(view: View, along: Hashable) -> list[tuple[Index, str]]:
    """All of a few; otherwise those at set ranks, so that the choice flatters nothing."""
    ratio = _signal_to_noise(view, [along])

    def index(flat: int) -> Index:
        return dict(zip(ratio.dims, map(int, np.unravel_index(flat, ratio.shape)), strict=True))

    if view.count(ratio.dims) <= _ALL_SHOWN:
        return [(index(flat), "") for flat in range(ratio.size)]
    return [(index(flat), level) for flat, level in _ranked(ratio)]


def _ranked(ratio: xr.Variable[Any, Any]) -> list[tuple[int, str]]:
    order = np.argsort(ratio.values, axis=None)[: int(ratio.count())]
    if not order.size:
        raise UnavailableError("the part of the data that was read is all gaps; select another")
    ranks = {int(share * order.size): level for share, level in _LEVELS.items()}
    return [(int(order[rank]), level) for rank, level in ranks.items()]


def _bright_slice(view: View, along: Hashable) -> int:
    ratio = _signal_to_noise(view, [dim for dim in view.dims if dim != along])
    return _ranked(ratio)[0][0]


def _line(axes: Axes, piece: Piece, along: Hashable) -> None:
    values = {name: variable.values.ravel() for name, variable in piece.variables.items()}
    x, estimate = scale_of(axes, piece.axes[along]), values["denoised"]
    low, high = reach(estimate, 0.001)
    if "data" in values:
        size = float(np.clip(110 / len(x) ** 0.5, 2.6, 6.5))
        axes.plot(x, values["data"], ".", color=GREY, ms=size, markeredgewidth=0, label="raw")
        # A few wild readings must not flatten the rest.
        lowest, highest = reach(np.append(values["data"], estimate), 0.003)
        low, high = min(low, lowest), max(high, highest)
    axes.plot(x, estimate, color=BLUE, linewidth=0.6 if len(x) > 1000 else 1, label="denoised")
    if "denoised_std" in values:
        half = _NORMAL_95 * values["denoised_std"]
        band = estimate - half, estimate + half
        axes.fill_between(x, *band, color=BLUE, alpha=0.25, lw=0, zorder=2, label="95% band")
    axes.set_ylim(low - 0.1 * (high - low), high + 0.1 * (high - low))
    axes.margins(x=0)


def _maps(figure: SubFigure, piece: Piece, along: Hashable) -> None:
    fields = {name: variable.isel({along: 0}) for name, variable in piece.variables.items()}
    titles = {"data": "raw", "denoised": "denoised", "residual": "raw less denoised"}
    names = [name for name in titles if name in fields]
    shared = unsigned(fields["denoised"].values)
    row = figure.subplots(1, len(names), squeeze=False, sharey=True)[0]
    for axes, name in zip(row, names, strict=True):
        colours = signed(fields[name].values) if name == "residual" else shared
        picture = draw_map(axes, fields[name], piece.axes, **colours)
        axes.set_title(titles[name])
        axes.label_outer()
        if name != "data":
            figure.colorbar(picture, cax=axes.inset_axes((1.03, 0, 0.04, 1)))
    figure.suptitle(f"At {place({along: 0}, piece.axes)} {piece.axes[along].units}", size=10)
