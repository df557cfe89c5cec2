"""Values in the data's own coordinates: a line, a map, stations or dots."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.ticker import MaxNLocator

from dhmd_dask.arrays import Array
from dhmd_dask.report._piece import Axis, plain
from dhmd_dask.report._style import BLUE, GREY, reach

_NAMED_TICKS, _ALL_NAMED = 4, 12
_MOST_PIXELS_ACROSS = 800
_MOST_ELONGATED = 3


def scale_of(axes: Axes, axis: Axis, which: str = "x", *, any_order: bool = False) -> Array:
    """Label one side of the axes, and return where each position lies along it.

    With `any_order`, as for dots, a measured coordinate may double back, as spectral orders do.
    """
    side = axes.xaxis if which == "x" else axes.yaxis
    side.set_label_text(axis.label)
    counted: Array = np.arange(len(axis.positions))
    if len(axis.breaks):
        starts = [0, *axis.breaks]
        side.set_ticks(starts, [plain(axis.text(start), 16) for start in starts], ha="left")
        side.set_label_text(f"{axis.label}, in {len(starts)} runs")
        side.grid(color=GREY, linewidth=0.5)
        return counted
    if axis.values is None:
        side.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
        return axis.positions
    if axis.is_ordered or (any_order and axis.values.dtype.kind == "f"):
        if axis.values.dtype.kind == "M":
            side.set_major_locator(locator := AutoDateLocator(minticks=3, maxticks=7))
            side.set_major_formatter(ConciseDateFormatter(locator, usetex=False))
        return axis.values
    if len(counted) <= _ALL_NAMED:
        side.set_ticks(counted, [plain(axis.text(i), 12) for i in counted], rotation=45, ha="right")
    elif axis.is_time:
        ticks = counted[:: -(-len(counted) // _NAMED_TICKS)]
        side.set_ticks(ticks, [axis.text(tick)[:10] for tick in ticks])
    else:
        side.set_label_text(f"{axis.name}, by position")
        return axis.positions
    return counted


def is_map(values: xr.Variable[Any, Any], labels: Mapping[Hashable, Axis]) -> bool:
    if values.ndim != 1:
        return values.ndim > 1
    axis = labels[values.dims[0]]
    return axis.places is not None and not axis.is_time


def draw(
    axes: Axes,
    values: xr.Variable[Any, Any],
    labels: Mapping[Hashable, Axis],
    *,
    joined: bool,
    label: str = "",
    **colours: Any,
) -> None:
    """`joined` draws a line along a dimension that has no coordinate. `colours` are for maps."""
    if is_map(values, labels):
        picture = draw_map(axes, values, labels, **colours)
        axes.set_anchor("W")
        axes.figure.colorbar(picture, cax=axes.inset_axes((1.02, 0, 0.025, 1)), label=label)
        return
    axes.set_ylabel(label)
    if not values.ndim:
        axes.plot([0], [values.values], "o", color=BLUE)
        return
    axis = labels[values.dims[0]]
    joined = axis.is_time or (joined and (axis.is_ordered or axis.values is None))
    along = scale_of(axes, axis, any_order=not joined)
    if joined:
        axes.plot(along, values.values, color=BLUE, linewidth=0.7 if values.size > 500 else 1)
        axes.margins(x=0)
    else:
        size = float(np.clip(60 / values.size**0.5, 1, 5))
        axes.plot(along, values.values, ".", color=BLUE, markersize=size + 1, markeredgewidth=0)


def draw_map(
    axes: Axes, values: xr.Variable[Any, Any], labels: Mapping[Hashable, Axis], **colours: Any
) -> ScalarMappable:
    axes.spines[:].set_visible(True)
    if values.ndim == 1 and (places := labels[values.dims[0]].places) is not None:
        axes.set(xlabel="longitude", ylabel="latitude")
        middle = np.deg2rad(np.mean(reach(places[1], 0)))
        axes.set_aspect(1 / max(np.cos(middle), 0.2), adjustable="datalim")
        axes.set_box_aspect(0.55)
        axes.locator_params(steps=[1, 2, 5, 10])
        size = float(np.clip(3000 / values.size, 2, 30))
        order = np.argsort(np.abs(np.nan_to_num(values.values)))
        east, north, shade = (array[order] for array in (*places, values.values))
        return axes.scatter(east, north, size, shade, edgecolors=GREY, linewidths=0.3, **colours)
    cut = {dim: values.sizes[dim] // 2 for dim in values.dims[:-2]}
    axes.set_title(place(cut, labels), loc="right", size=8)
    values = values.isel(cut)
    if labels[values.dims[0]].name.lower() in ("x", "lon", "longitude"):
        values = values.T
    thin = [slice(None, None, -(-size // _MOST_PIXELS_ACROSS)) for size in values.shape]
    up, across = (
        scale_of(axes, labels[dim], side)[kept]
        for dim, side, kept in zip(values.dims, "yx", thin, strict=True)
    )
    axes.set_facecolor("#e4e7ea")
    if 1 / _MOST_ELONGATED < (shape := len(up) / len(across)) < _MOST_ELONGATED:
        axes.set_box_aspect(shape)
    shown = values.values[tuple(thin)]
    return axes.pcolormesh(across, up, shown, shading="nearest", rasterized=True, **colours)


def place(indices: Mapping[Hashable, int], labels: Mapping[Hashable, Axis]) -> str:
    return ", ".join(f"{labels[dim].name} {labels[dim].text(i)}" for dim, i in indices.items())


def signed(values: Array) -> dict[str, Any]:
    """Colours that are white at zero."""
    high = reach(np.abs(values), 0.005)[1]
    return {"cmap": "RdBu_r", "vmin": -high, "vmax": high}


def unsigned(values: Array) -> dict[str, Any]:
    low, high = reach(values, 0.01)
    return {"cmap": "viridis", "vmin": low, "vmax": high}
